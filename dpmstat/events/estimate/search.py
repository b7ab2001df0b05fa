"""Finding the best orders: many starts for one subtype, then splitting a subtype at a time.

Every model begins with serial orders of unlinked visits, which are cheap to score. Time and then
ties are added to the best few, the *finalists*.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.estimate import fast, linking, refine, starts
from dpmstat.events.estimate.fast import ScoredParameters
from dpmstat.events.estimate.problem import EventProblem
from dpmstat.events.model.parameters import Parameters
from dpmstat.parallel.threads import SeededPool

_FINALISTS = 4
"""How many distinct local maxima get the costly steps."""
_SAME_FIT = 0.25
"""Scores this close count as the same fit."""


@dataclass(frozen=True, eq=False)
class SearchResult:
    """The best fit that was found with one number of subtypes."""

    parameters: Parameters
    starts_at_best: int = 1
    n_starts: int = 1
    rivals: tuple[Parameters, ...] = ()
    """The next best local maxima."""
    serial: Parameters | None = None
    """Where ties are allowed, the best fit without them."""


@dataclass(frozen=True, eq=False)
class _Finalists:
    """The serial, unlinked fits with one number of subtypes."""

    fits: list[Parameters]
    """The best first."""
    start_scores: Floats
    """What each start climbed to."""


def search(
    problem: EventProblem, model: Parameters, n_subtypes: int, n_starts: int, pool: SeededPool
) -> Iterator[SearchResult]:
    """The best fit with 1, 2, ... subtypes. `model` gives the first markers, and the priors."""
    smaller, serial = None, problem.serial()
    for finalists in _add_subtypes(problem.cross_sectional(), model, n_subtypes, n_starts, pool):
        fits, scores = finalists.fits, finalists.start_scores
        if problem.timed:
            fits = _add_time(serial, fits, smaller, pool)
            smaller = fits[0]
        if problem.ties:
            result = _add_ties(problem, fits, pool)
        else:
            result = SearchResult(fits[0], rivals=tuple(fits[1:]))
        at_best = int((scores > scores.max() - _SAME_FIT).sum())
        yield replace(result, n_starts=len(scores), starts_at_best=at_best)


def at_fixed_orders(problem: EventProblem, model: Parameters, position: Ints) -> SearchResult:
    """In place of a search: the rest of the model, made ready for orders that the user gave."""
    fit = model.restarted_at(position)
    if problem.timed:
        fit = linking.first_timeline(problem, fit, linking.stated_prior_length(problem))
        # Subtypes given one order must start at different paces, or EM would keep them alike.
        fit = linking.slowed(fit, np.geomspace(1, 2, len(position)))
        fit = linking.with_pooled_prior(problem, fit)
    return SearchResult(fit)


def _add_subtypes(
    problem: EventProblem, model: Parameters, n_subtypes: int, n_starts: int, pool: SeededPool
) -> list[_Finalists]:
    """Up by splitting, then down again: a larger fit may hold a better smaller one, and must not
    win a comparison of counts for that reason alone."""
    found = [_finalists(problem, starts.climb_from_random(problem, model, n_starts, pool), pool)]
    while len(found) < n_subtypes:
        climbed = starts.climb_from_splits(problem, found[-1].fits[0], n_starts, pool)
        found.append(_finalists(problem, climbed, pool))
    for at in range(n_subtypes - 2, 0, -1):
        found[at] = _checked_against(problem, found[at], found[at + 1].fits[0], pool.rng())
    return found


def _finalists(
    problem: EventProblem, climbed: list[ScoredParameters], pool: SeededPool
) -> _Finalists:
    crossed = starts.climb_from_crossovers(problem, climbed, pool)
    fits = starts.best_distinct(climbed + crossed, _FINALISTS)
    return _Finalists(_ascend_all(problem, fits, pool), np.array([each.score for each in climbed]))


def _checked_against(
    problem: EventProblem, finalists: _Finalists, larger: Parameters, rng: np.random.Generator
) -> _Finalists:
    """Drop from `larger` the subtype that it misses least, and keep the result if it is better."""
    kept = combinations(range(larger.n_subtypes), larger.n_subtypes - 1)
    fewer = max((larger.take(list(each)) for each in kept), key=partial(fast.score, problem))
    found = refine.ascend(problem, fewer, rng)
    if found.objective < refine.rough_fit(problem, finalists.fits[0]).objective + _SAME_FIT:
        return finalists
    return replace(finalists, fits=[found.parameters])


def _ascend_all(
    problem: EventProblem, fits: Sequence[Parameters], pool: SeededPool
) -> list[Parameters]:
    """Each fit after coordinate ascent, the best first."""
    ascended = pool.map(partial(refine.ascend, problem), fits)
    return [each.parameters for each in sorted(ascended, key=lambda each: -each.objective)]


def _add_time(
    problem: EventProblem, unlinked: list[Parameters], smaller: Parameters | None, pool: SeededPool
) -> list[Parameters]:
    """Link the visits. Subtypes may differ in order, as found already, or only in pace.

    `smaller` is the best timeline with one subtype fewer, whose prior sojourn is kept.
    """
    if smaller is None:
        stated = linking.stated_prior_length(problem)
        best = linking.with_pooled_prior(
            problem, linking.first_timeline(problem, unlinked[0], stated)
        )
        length = best.required_transitions.prior.length
        fits = [best, *(linking.first_timeline(problem, each, length) for each in unlinked[1:])]
    else:
        length = smaller.required_transitions.prior.length
        fits = [linking.first_timeline(problem, each, length) for each in unlinked]
        fits += [linking.split_by_pace(smaller, c) for c in range(smaller.n_subtypes)]
    pool.begin("Fitting the timeline", 1)
    return _ascend_all(problem, fits, pool)


def _add_ties(problem: EventProblem, serial: list[Parameters], pool: SeededPool) -> SearchResult:
    """With free weights each try runs a chain, so only the best serial fit is tried."""
    tried = serial[:1] if serial[0].stage_prior.has_free_weights else serial
    fits = pool.map(partial(refine.find_ties, problem), tried)
    best = max(fits, key=partial(refine.penalised, problem))
    return SearchResult(best.parameters, serial=serial[0])
