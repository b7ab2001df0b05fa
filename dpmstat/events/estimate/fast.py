"""Running the kernels from Python: a score, a hill climb, and a Markov chain.

Kernels cannot be interrupted, so each is called for short turns, with a check for Ctrl-C between.
"""

from typing import NamedTuple

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.estimate.problem import EventProblem
from dpmstat.events.kernels import greedy, metropolis
from dpmstat.events.kernels.scoring import first_score
from dpmstat.events.kernels.workspace import parameters_at, target_of, workspace_of
from dpmstat.events.model.orders import log_prior_of_length
from dpmstat.events.model.parameters import Parameters
from dpmstat.parallel.threads import raise_if_cancelled

_TURN = 3e8
"""The `cost` of one turn: about a tenth of a second."""
_OVERHEAD = 256
"""What a proposal costs before any subject is scored, in visits."""
_LINKED_COST = 12
"""How many times more a visit costs when time must pass before it."""


class ScoredParameters(NamedTuple):
    score: float
    """The fast log-likelihood, which lacks a constant."""
    parameters: Parameters


def cost(problem: EventProblem) -> float:
    """The work of scoring one order, in stages of one visit."""
    visits, stages = problem.packed.blocks.elapsed.size + _OVERHEAD, problem.layout.n_events + 1
    return visits * stages * (_LINKED_COST if problem.timed else 1)


class KernelState:
    """Parameters as the kernels hold them, with every subject scored.

    `log_prior[K]` is that of an order with K positions; `cached` is as for `workspace_of`.
    """

    def __init__(
        self, problem: EventProblem, start: Parameters, log_prior: Floats, cached: bool = False
    ) -> None:
        self._start = start
        self.target = target_of(problem.packed, start, problem.ties, log_prior)
        self.work = workspace_of(self.target, start, cached)
        self.start_score = first_score(self.target, self.work)
        self.proposals_per_turn = max(int(_TURN / cost(problem)), 1)

    @property
    def parameters(self) -> Parameters:
        """Where the kernels have left them."""
        return parameters_at(self.work, self._start)


def score(problem: EventProblem, parameters: Parameters) -> float:
    """The fast log-likelihood, less the base."""
    return KernelState(problem, parameters, np.zeros(problem.layout.n_events + 1)).start_score


def climb(
    problem: EventProblem, start: Parameters, least_gain: float, rng: np.random.Generator
) -> ScoredParameters:
    """Move single events for as long as one gains `least_gain`, after BIC's penalty for stages."""
    n_subtypes, n_events = start.position.shape
    state = KernelState(problem, start, -problem.stage_penalty(start) * np.arange(n_events + 1.0))
    subtypes = rng.permutation(n_subtypes)
    tour = np.concatenate([c * n_events + rng.permutation(n_events) for c in subtypes])
    reached, n_done, n_idle, members = state.start_score, 0, 0, np.zeros(n_subtypes)
    while n_idle < len(tour):
        raise_if_cancelled()
        reached, n_done, n_idle = greedy.climb(
            state.target, state.work, tour, n_done, n_idle,
            least_gain, state.proposals_per_turn, members,
        )  # fmt: skip
    return ScoredParameters(reached, state.parameters)


def order_prior(problem: EventProblem, start: Parameters) -> Floats:
    """[K]: the samplers' log-prior of an order with K positions.

    All orders have the same, unless there are ties and stages have parameters. Then all numbers of
    stages have.
    """
    n_events, by_length = problem.layout.n_events, start.stage_prior.has_free_weights
    return log_prior_of_length(n_events) if problem.ties and by_length else np.zeros(n_events + 1)


class MarkovChain(KernelState):
    """One chain of `metropolis`, in which the markers are held."""

    def __init__(
        self,
        problem: EventProblem,
        start: Parameters,
        rng: np.random.Generator,
        cached: bool = False,
    ) -> None:
        super().__init__(problem, start, order_prior(problem, start), cached)
        self._rng = rng

    def sample(self, n_draws: int, every: int) -> tuple[Ints, Floats]:
        """position[draw, subtype, event] and the score of each draw, `every` samples apart."""
        shape = self.work.current.position.shape
        orders, trace = np.empty((n_draws, *shape), np.int16), np.empty(n_draws)
        samples_per_turn = max(self.proposals_per_turn // shape[0], 1)
        draws_per_turn = max(samples_per_turn // every, 1)
        for low in range(0, n_draws, draws_per_turn):
            turn = slice(low, low + draws_per_turn)
            for done in range(0, every, samples_per_turn):
                raise_if_cancelled()
                n_samples = min(samples_per_turn, every - done)
                metropolis.sample(
                    self.target, self.work, n_samples, self._rng, orders[turn], trace[turn]
                )
        return orders, trace
