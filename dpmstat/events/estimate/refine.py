"""Improving one fit: coordinate ascent, and the search for ties."""

import numpy as np

from dpmstat.events.estimate import em, fast
from dpmstat.events.estimate.em import EStep
from dpmstat.events.estimate.fast import MarkovChain
from dpmstat.events.estimate.order_summaries import consensus
from dpmstat.events.estimate.problem import EventProblem
from dpmstat.events.model.parameters import Parameters

ROUGH = 0.05
"""EM's tolerance while orders are still compared, in log-likelihood. The search's other
tolerances are multiples of it."""
_ROUNDING = 1e-3
"""The least gain that is more than the fast likelihood's rounding error."""
_FAILED_MERGES = 3
"""For each subtype, so many merges in a row may fail before the rest are taken to fail too."""
_TIE_SWEEPS = 250
"""Of the chain that has the last word on ties. The first fifth are burn-in."""


def rough_fit(problem: EventProblem, start: Parameters) -> EStep:
    """EM at these orders, far enough to compare them with others."""
    return em.converge(problem.features, start, ROUGH)


def penalised(problem: EventProblem, fit: EStep) -> float:
    """EM's objective, less BIC's penalty for the stages."""
    n_stages = int(fit.parameters.n_stages.sum())
    return fit.objective - problem.stage_penalty(fit.parameters) * n_stages


def ascend(problem: EventProblem, start: Parameters, rng: np.random.Generator) -> EStep:
    """Coordinate ascent: EM and a hill climb of the orders in turn, until the orders stay."""
    best = rough_fit(problem, start)
    least_gain = 4 * ROUGH if start.stage_prior.has_free_weights else _ROUNDING
    while True:
        climbed = fast.climb(problem, best.parameters, least_gain, rng).parameters
        if np.array_equal(climbed.position, best.parameters.position):
            return best
        moved = rough_fit(problem, climbed)
        gain = penalised(problem, moved) - penalised(problem, best)
        if gain < 10 * ROUGH:
            return moved if gain > 0 else best
        best = moved


def find_ties(problem: EventProblem, serial: Parameters, rng: np.random.Generator) -> EStep:
    """Backward elimination: remove stages for as long as BIC gains, moving events in between.

    Where stages have parameters, BIC is only a start: it ties too much in a small cohort, so the
    last word goes to a short chain, which weighs each stage by its marginal likelihood.
    """
    best, before = rough_fit(problem, serial), -np.inf
    while penalised(problem, best) > before + ROUGH:
        before = penalised(problem, best)
        best = ascend(problem, _merge_stages(problem, best).parameters, rng)
    if not serial.stage_prior.has_free_weights:
        return best
    chain = MarkovChain(problem, best.parameters, rng)
    draws, _ = chain.sample(_TIE_SWEEPS, problem.layout.n_events)
    position = consensus(problem.layout, draws[_TIE_SWEEPS // 5 :], problem.priors)
    return rough_fit(problem, best.parameters.carried_to(position))


def _merge_stages(problem: EventProblem, best: EStep) -> EStep:
    """Try the emptiest stages first, and stop when several in a row are worth keeping."""
    while True:
        now = best.parameters
        for subtype, stage in _removable_stages(problem, now)[: _FAILED_MERGES * now.n_subtypes]:
            position = now.position.copy()
            position[subtype] -= position[subtype] > stage
            merged = rough_fit(problem, now.carried_to(position))
            if penalised(problem, merged) > penalised(problem, best):
                best = merged
                break
        else:
            return best


def _removable_stages(problem: EventProblem, parameters: Parameters) -> list[tuple[int, int]]:
    """Each (subtype, stage) between events of different markers, those with fewest visits first."""
    visits, marker = parameters.smoothed(problem.features).sum(axis=1), problem.layout.marker
    removable = [
        (c, k)
        for c, position in enumerate(parameters.position)
        for k in range(1, position.max())
        if not set(marker[position == k]) & set(marker[position == k + 1])
    ]
    return sorted(removable, key=visits.item)
