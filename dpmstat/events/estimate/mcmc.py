"""Posterior draws of the orders: several Markov chains, run side by side from a classic fit.

A *sample*, as `n_samples` counts them, is one Metropolis proposal for each subtype. A *draw* is a
state that is kept after thinning.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.estimate import fast
from dpmstat.events.estimate.order_summaries import matching
from dpmstat.events.estimate.problem import EventProblem
from dpmstat.events.model.parameters import Parameters
from dpmstat.parallel.threads import SeededPool

N_CHAINS = 4
_N_SEGMENTS = 16
"""A chain runs so many segments after one of burn-in. Each ends in a draw of all parameters."""
_KEPT_POSITIONS = 400_000
"""Chains are thinned to about so many numbers."""
_FEWEST_DRAWS = 2_000
"""But no further than to about so many draws."""
_LEAST_APART = 4
"""The fewest samples between draws."""
_DEFAULT_COST = 2e9
"""The `fast.cost` of the default number of samples, within the bounds below."""
_LEAST_PER_EVENT, _LEAST_PER_TIMED_EVENT = 500, 100
_MOST, _MOST_TIMED = 500_000, 48_000


@dataclass(frozen=True, eq=False)
class PosteriorSamples:
    """What is kept of the chains, with subtypes numbered as in the fit that they started from."""

    position: Ints
    """[chain, draw, subtype, event]"""
    trace: Floats
    """[chain, draw]: the log-likelihood, up to a constant."""
    parameters: tuple[Parameters, ...]
    """A few draws of everything."""
    n_samples: int

    @property
    def orders(self) -> Ints:
        """[draw, subtype, event]: of all chains."""
        return self.position.reshape(-1, *self.position.shape[2:])


class _Segment(NamedTuple):
    position: Ints
    trace: Floats
    parameters: Parameters


def default_samples(problem: EventProblem, n_subtypes: int) -> int:
    """As many as a second or two allow, and never so few that an event hardly moves."""
    least = (
        _LEAST_PER_TIMED_EVENT if problem.timed else _LEAST_PER_EVENT
    ) * problem.layout.n_events
    most = _MOST_TIMED // n_subtypes if problem.timed else _MOST
    return int(max(min(_DEFAULT_COST / fast.cost(problem), most), least))


def sample(
    problem: EventProblem,
    start: Parameters,
    n_samples: int,
    pool: SeededPool,
) -> PosteriorSamples:
    """Share `n_samples`, each a proposal for every subtype, among chains from this fit."""
    per_segment = -(-n_samples // (N_CHAINS * _N_SEGMENTS))
    n_kept = max(_KEPT_POSITIONS // start.position.size, _FEWEST_DRAWS)
    most_draws = n_kept // (N_CHAINS * _N_SEGMENTS)
    n_draws = min(max(per_segment // _LEAST_APART, 1), most_draws)
    every = -(-per_segment // n_draws)

    def run(first: Parameters, rng: np.random.Generator) -> list[_Segment]:
        chain, segments = fast.MarkovChain(problem, first, rng, cached=True), []
        for _ in range(_N_SEGMENTS + 1):
            position, trace = chain.sample(n_draws, every)
            segments.append(_Segment(position, trace, chain.parameters))
            pool.tick()
        return segments[1:]

    pool.begin("Sampling", N_CHAINS * (_N_SEGMENTS + 1))
    chains = pool.map(run, [start] * N_CHAINS)
    segments = [segment for chain in chains for segment in chain]
    position = np.concatenate([segment.position for segment in segments])
    parameters = [segment.parameters for segment in segments]
    # Undo label switching. Timelines may share an order, and their chains do not swap subtypes.
    if not problem.timed:
        matches = matching(position, start.position)
        position = np.take_along_axis(position, matches[:, :, None], axis=1)
        at_ends = matches[n_draws - 1 :: n_draws]
        parameters = [each.take(match) for each, match in zip(parameters, at_ends, strict=True)]
    return PosteriorSamples(
        position=position.reshape(N_CHAINS, -1, *start.position.shape),
        trace=np.concatenate([segment.trace for segment in segments]).reshape(N_CHAINS, -1),
        parameters=tuple(parameters),
        n_samples=n_samples,
    )
