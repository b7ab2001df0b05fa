"""Summaries of many orders, from the sampler or the bootstrap: draws[draw, subtype, event]."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.model.layout import EventLayout
from dpmstat.events.model.orders import ranks
from dpmstat.events.model.parameters import Parameters
from dpmstat.events.model.priors import EventPriors


def matching(draws: Ints, reference: Ints, paces: tuple[Floats, Floats] | None = None) -> Ints:
    """[draw, subtype]: which of the draw's subtypes is closest to each of the reference's.

    The distance is Spearman's footrule, and a conflict is settled by optimal assignment. To it
    is added the difference in `paces`: the draws' [draw, subtype], and the reference's [subtype].
    """
    if len(reference) == 1:
        return np.zeros((len(draws), 1), np.int64)
    from scipy.optimize import linear_sum_assignment

    drawn = ranks(draws)
    distance = np.stack([np.abs(drawn - order).mean(axis=2) for order in ranks(reference)], axis=1)
    if paces is not None:
        distance += np.abs(paces[0][:, None] - paces[1][:, None])
    matches = distance.argmin(axis=2)
    for draw in np.flatnonzero((np.diff(np.sort(matches, axis=1)) == 0).any(axis=1)):
        matches[draw] = linear_sum_assignment(distance[draw])[1]
    return np.asarray(matches)


def log_duration(sojourn: Floats, position: Ints) -> Floats:
    """[..., subtype]: of the time from the first event to the last; with one position, to that."""
    stage, last = np.arange(sojourn.shape[-1]), position.max(axis=-1)[..., None]
    is_inner = (stage < last) & ((stage > 0) | (last == 1))
    return np.asarray(np.log(np.where(is_inner, sojourn, 0).sum(axis=-1)))


def matching_courses(position: Ints, sojourn: Floats, reference: Parameters) -> Ints:
    """`matching`, in which timelines that share an order are told apart by their pace."""
    if reference.transitions is None:
        return matching(position, reference.position)
    own = log_duration(reference.transitions.sojourn, reference.position)
    return matching(position, reference.position, (log_duration(sojourn, position), own))


def relabelled(parameters: Parameters, reference: Parameters) -> Parameters:
    """With the subtypes numbered as those of `reference` that they most resemble."""
    sojourn = np.zeros(0) if parameters.transitions is None else parameters.transitions.sojourn
    return parameters.take(matching_courses(parameters.position[None], sojourn[None], reference)[0])


def nearest(draws: Sequence[Parameters], position: Ints) -> int:
    """Which of these has the orders most like `position`, by Spearman's footrule."""
    return int(np.argmin([np.abs(ranks(draw.position) - ranks(position)).sum() for draw in draws]))


def position_probability(draws: Ints) -> Floats:
    """[subtype, event, position - 1]: the share of draws with the event there."""
    n_draws, n_subtypes, n_events = draws.shape
    cells = draws - 1 + n_events * np.arange(n_subtypes * n_events).reshape(n_subtypes, n_events)
    counts = np.bincount(cells.ravel(), minlength=n_subtypes * n_events**2)
    return np.asarray(counts.reshape(n_subtypes, n_events, n_events) / n_draws)


def tie_probability(draws: Ints) -> Floats:
    """[subtype, event, other event]: the share of draws in which they are simultaneous."""
    n_subtypes, n_events = draws.shape[1:]
    if (draws.max(axis=2) == n_events).all():
        return np.tile(np.eye(n_events), (n_subtypes, 1, 1))
    by_event = np.ascontiguousarray(draws.transpose(1, 2, 0))
    return np.array([[(events == own).mean(axis=1) for own in events] for events in by_event])


def consensus(layout: EventLayout, draws: Ints, priors: EventPriors) -> Ints:
    """position[subtype, event]: events by mean rank, with neighbours simultaneous if they are so
    more often than not, or if the order would otherwise be longer than nearly all the draws."""
    longest = np.quantile(draws.max(axis=2), priors.length_quantile, axis=0, method="higher")
    each = zip(ranks(draws).mean(axis=0), tie_probability(draws), longest, strict=True)
    return np.array([_grouped(layout, *subtype, priors.tie_probability) for subtype in each])


def _grouped(layout: EventLayout, rank: Floats, tied: Floats, longest: int, enough: float) -> Ints:
    """Agglomerate neighbours by their mean probability of a tie, never levels of one marker.

    This is average-linkage clustering, which goes on past `enough` while there are over `longest`.
    """
    groups = [[event] for event in np.argsort(rank, kind="stable")]
    tied = np.where(np.equal.outer(layout.marker, layout.marker), -np.inf, tied)
    while len(groups) > 1:
        links = [tied[np.ix_(*pair)].mean() for pair in pairwise(groups)]
        at = int(np.argmax(links))
        is_short_enough = len(groups) <= longest
        if links[at] == -np.inf or (is_short_enough and links[at] <= enough):
            break
        groups[at : at + 2] = [groups[at] + groups[at + 1]]
    position = np.empty(len(rank), np.int64)
    for number, group in enumerate(groups, 1):
        position[group] = number
    return position


def interval(probability: Floats, position: int, level: float = 0.95) -> tuple[int, int]:
    """The shortest run of positions that holds `position` and `level` of the probability."""
    below = np.concatenate([[0], probability.cumsum()])
    lower = np.arange(1, position + 1)
    upper = np.maximum(np.searchsorted(below, below[lower - 1] + level - 1e-9), position)
    lower, upper = lower[upper < len(below)], upper[upper < len(below)]
    best = np.lexsort((below[lower - 1] - below[upper], upper - lower))[0]
    return int(lower[best]), int(upper[best])
