"""Which orders and weights are reported, of all that the search and the sampler have seen."""

from dataclasses import replace

import numpy as np

from dpmstat.arrays import Ints
from dpmstat.events.estimate import refine
from dpmstat.events.estimate.mcmc import PosteriorSamples
from dpmstat.events.estimate.order_summaries import consensus, nearest
from dpmstat.events.estimate.problem import EventProblem
from dpmstat.events.estimate.search import SearchResult
from dpmstat.events.model.features import Features
from dpmstat.events.model.parameters import Parameters
from dpmstat.parallel.threads import SeededPool


def point_estimate(
    problem: EventProblem, found: SearchResult, samples: PosteriorSamples, pool: SeededPool
) -> SearchResult:
    """Of a classic fit: the most likely orders seen or, for a timeline with ties, the consensus."""
    if problem.timed and problem.ties:
        position = consensus(problem.layout, samples.orders, problem.priors)
        return replace(
            found,
            parameters=samples.parameters[nearest(samples.parameters, position)].carried_to(
                position
            ),
        )
    best = samples.orders[samples.trace.argmax()].astype(np.int64)
    if np.array_equal(best, found.parameters.position):
        return found
    sampled = refine.ascend(problem, found.parameters.carried_to(best), pool.rng())
    is_better = sampled.objective > refine.rough_fit(problem, found.parameters).objective
    return replace(found, parameters=sampled.parameters) if is_better else found


def pooled(features: Features, parameters: Parameters) -> Parameters:
    """With one set of stage weights for all groups, since prediction never reads a diagnosis."""
    return replace(parameters, stage_prior=parameters.stage_prior.pooled(features.group))


def renumbered(features: Features, samples: PosteriorSamples, subtypes: Ints) -> PosteriorSamples:
    """The samples with their subtypes in this sequence, and their draws fit to predict with."""
    draws = (draw.take(subtypes) for draw in samples.parameters)
    identified = (replace(d, stage_prior=d.stage_prior.identified(features.group)) for d in draws)
    return replace(
        samples,
        position=samples.position[:, :, subtypes],
        parameters=tuple(pooled(features, draw) for draw in identified),
    )
