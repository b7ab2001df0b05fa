"""The likelihood of visits given tabulated curves, summed over subtypes and entries.

A subject's residuals on a marker are noise around a level of their own, which starts at a random
offset and drifts as a random walk. A Kalman filter whitens them in one pass, and the disturbance
smoother (Durbin and Koopman 2012, 4.5 and 7.3) gives the derivatives in another. The gains depend
on neither subtype nor entry, so all entries are filtered at once, in loops that vectorise.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy import uint64

from dpmstat.arrays import Bools, Floats
from dpmstat.curves.visits import CurveCells, CurveVisits
from dpmstat.jit.kernel import lean_kernel, subroutine

NOISE, OFFSET, DRIFT = range(3)
LOG_2PI = float(np.log(2 * np.pi))
_NEGLIGIBLE = -25.0
"""Entries whose log posterior is this far below the best are left out of sums."""
_LANES = 8

_Place: TypeAlias = tuple[int, int, float]
"""One visit's `CurveCells.first`, `stride` and `along`."""


class Tables(NamedTuple):
    """A model, tabulated on a lattice."""

    curves: Floats
    """[subtype, marker, node]"""
    split: Bools
    """[marker]: whether subtypes differ. If not, `score` reads only the first subtype's curve."""
    variances: Floats
    """[marker, 3]: of the noise, of the offset, and of the drift in a unit of time."""
    log_prior: Floats
    """[subtype, entry]"""


class Score(NamedTuple):
    """The log-likelihood, and its derivatives by each of `Tables` and by the speed."""

    value: float
    speed: float
    curves: Floats
    variances: Floats
    log_prior: Floats


class Filtered(NamedTuple):
    """What is known of a subject at each visit, from that visit and earlier ones."""

    log_joint: Floats
    """[visit, subtype, entry]: log P(subtype, entry, values so far)."""
    level: Floats
    """[subject, marker, subtype, entry]: the mean of the subject's level at the last visit."""
    level_variance: Floats
    """[subject, marker]"""


class _Filter(NamedTuple):
    """Room for one subject's filters."""

    precision: Floats
    """[marker, visit]: of the innovation; zero where the value is missing."""
    gain: Floats
    surprise: Floats
    """[marker, subtype, visit, entry]: the innovation times its precision."""
    level: Floats
    """[entry]"""
    totals: Floats
    """[subtype + 1, entry]: log-likelihoods, then posteriors; unsplit markers go last."""


def score(visits: CurveVisits, cells: CurveCells, tables: Tables) -> Score:
    """The log-likelihood of all subjects, and its derivatives."""
    curves, _, variances, log_prior = tables
    slopes = Score(0.0, 0.0, *map(np.zeros_like, (curves, variances, log_prior)))
    return Score(*_score(visits, cells, tables, _room(visits, tables), slopes), *slopes[2:])


def follow(visits: CurveVisits, cells: CurveCells, tables: Tables) -> Filtered:
    """Filter each subject's visits in order of time."""
    series, states = (visits.n_subjects, len(visits.values)), tables.log_prior.shape
    found = Filtered(
        np.zeros((len(visits.time), *states)), np.zeros(series + states), np.zeros(series)
    )
    _follow(visits, cells, tables, _room(visits, tables), found)
    return found


def _room(visits: CurveVisits, tables: Tables) -> _Filter:
    (n_subtypes, n_entries), n_markers = tables.log_prior.shape, len(visits.values)
    longest = (visits.starts[1:] - visits.starts[:-1]).max()
    return _Filter(
        precision=np.empty((n_markers, longest)),
        gain=np.empty((n_markers, longest)),
        surprise=np.empty((n_markers, n_subtypes, longest, n_entries)),
        level=np.empty(n_entries),
        totals=np.empty((n_subtypes + 1, n_entries)),
    )


@lean_kernel
def _score(
    visits: CurveVisits, cells: CurveCells, tables: Tables, room: _Filter, slopes: Score
) -> tuple[float, float]:
    """Add to the arrays of `slopes`; give the log-likelihood and its derivative by the speed."""
    (n_subtypes, n_entries), split = tables.log_prior.shape, tables.split
    value = by_speed = 0.0
    for s in range(len(visits.starts) - 1):
        first, last = visits.starts[s], visits.starts[s + 1]
        room.totals[:] = 0.0
        for m in range(len(split)):
            _gains(visits, first, last, m, tables.variances[m], room)
            value += _determinant(visits.time[first:last], m, room, slopes.variances[m])
            for k in range(n_subtypes if split[m] else 1):
                room.level[:] = 0.0
                curve, total = tables.curves[k, m], room.totals[k if split[m] else n_subtypes]
                for v in range(first, last):
                    at = cells.first[v], cells.stride, cells.along[v]
                    step = m, k, v - first
                    _observe(visits.values[m, v], curve, at, step, room, room.level, total)
        value += _normalise(room.totals, tables.log_prior)
        for k in range(n_subtypes):
            for g in range(n_entries):
                slopes.log_prior[k, g] += room.totals[k, g]
        for m in range(len(split)):
            for k in range(n_subtypes if split[m] else 1):
                posterior = room.totals[k if split[m] else n_subtypes]
                series = first, last, m, k
                by_speed += _smooth(visits.time, cells, series, posterior, tables, room, slopes)
    return value, by_speed


@lean_kernel
def _follow(
    visits: CurveVisits, cells: CurveCells, tables: Tables, room: _Filter, found: Filtered
) -> None:
    n_subtypes, n_entries = tables.log_prior.shape
    for s in range(len(visits.starts) - 1):
        first, last = visits.starts[s], visits.starts[s + 1]
        for m in range(len(visits.values)):
            found.level_variance[s, m] = _gains(visits, first, last, m, tables.variances[m], room)
        for v in range(first, last):
            at, constant = (cells.first[v], cells.stride, cells.along[v]), 0.0
            for precision in room.precision[:, v - first]:
                constant += 0.5 * (np.log(precision) - LOG_2PI) if precision > 0 else 0.0
            before = tables.log_prior if v == first else found.log_joint[v - 1]
            for k in range(n_subtypes):
                total = found.log_joint[v, k]
                for g in range(n_entries):
                    total[g] = before[k, g] + constant
                for m in range(len(visits.values)):
                    curve, level = tables.curves[k, m], found.level[s, m, k]
                    _observe(visits.values[m, v], curve, at, (m, k, v - first), room, level, total)


@subroutine
def _gains(
    visits: CurveVisits, first: int, last: int, m: int, variances: Floats, room: _Filter
) -> float:
    """Fill marker `m`'s precisions and gains; give the variance of its level at the last visit."""
    variance: float = variances[OFFSET]
    for v in range(first, last):
        variance += variances[DRIFT] * (visits.time[v] - visits.time[max(v - 1, first)])
        precision = 0.0 if np.isnan(visits.values[m, v]) else 1 / (variance + variances[NOISE])
        room.precision[m, v - first], room.gain[m, v - first] = precision, variance * precision
        variance *= 1 - variance * precision
    return variance


@subroutine
def _determinant(time: Floats, m: int, room: _Filter, by_variances: Floats) -> float:
    """The part of a series' log-likelihood that no curve affects; adds its derivatives."""
    value, product, expected = 0.0, 1.0, 0.0
    for i in range(len(time) - 1, -1, -1):
        precision, gain = room.precision[m, i], room.gain[m, i]
        if precision > 0:
            product *= precision / (2 * np.pi)
            by_variances[NOISE] -= 0.5 * (precision + gain**2 * expected)
            expected = precision + (1 - gain) ** 2 * expected
        by_variances[DRIFT] -= 0.5 * expected * (time[i] - time[max(i - 1, 0)])
        if i % _LANES == 0:  # one logarithm serves several visits
            value, product = value + 0.5 * np.log(product), 1.0
    by_variances[OFFSET] -= 0.5 * expected
    return value


@subroutine
def _taps(at: _Place) -> tuple[uint64, uint64, uint64, float, float, float]:
    """Three nodes, unsigned so that indexing needs no test for negatives, and their weights."""
    first, stride, along = at
    a, b, c = uint64(first), uint64(first + stride), uint64(first + 2 * stride)
    return a, b, c, 0.5 * (1 - along) ** 2, 0.5 + along * (1 - along), 0.5 * along**2


@subroutine
def _observe(
    value: float,
    curve: Floats,
    at: _Place,
    step: tuple[int, int, int],
    room: _Filter,
    level: Floats,
    total: Floats,
) -> None:
    """One step (marker, subtype, visit) of the filter: update `level` and `total` by entry."""
    m, k, i = step
    precision, gain, surprise = room.precision[m, i], room.gain[m, i], room.surprise[m, k, i]
    a, b, c, wa, wb, wc = _taps(at)
    for entry in range(len(level) if precision > 0 else 0):
        g = uint64(entry)
        error = value - wa * curve[a + g] - wb * curve[b + g] - wc * curve[c + g] - level[g]
        surprise[g] = error * precision
        level[g] += gain * error
        total[g] -= 0.5 * precision * error * error


@subroutine
def _normalise(totals: Floats, log_prior: Floats) -> float:
    """Turn log-likelihoods into posteriors, the last row into their sum; give the log evidence."""
    n_subtypes, n_entries = log_prior.shape
    top, mass = -np.inf, 0.0
    for k in range(n_subtypes):
        for g in range(n_entries):
            totals[k, g] += totals[n_subtypes, g] + log_prior[k, g]
            top = max(top, totals[k, g])
    for k in range(n_subtypes):
        for g in range(n_entries):
            totals[k, g] = np.exp(totals[k, g] - top) if totals[k, g] - top > _NEGLIGIBLE else 0.0
            mass += totals[k, g]
    totals[n_subtypes] = 0.0
    for k in range(n_subtypes):
        for g in range(n_entries):
            totals[k, g] /= mass
            totals[n_subtypes, g] += totals[k, g]
    return float(top + np.log(mass))


@subroutine
def _window(posterior: Floats) -> tuple[int, int]:
    """Whole vectors of entries, outside which the posterior is zero."""
    low, high = 0, len(posterior)
    while low < high and posterior[low] == 0:
        low += 1
    while low < high and posterior[high - 1] == 0:
        high -= 1
    return low - low % _LANES, min(high + -high % _LANES, len(posterior))


@subroutine
def _smooth(
    time: Floats,
    cells: CurveCells,
    series: tuple[int, int, int, int],
    posterior: Floats,
    tables: Tables,
    room: _Filter,
    slopes: Score,
) -> float:
    """Run one series backwards, adding to `slopes`; give its derivative by the speed."""
    first, last, m, k = series
    curve, by_curve, by_variances = tables.curves[k, m], slopes.curves[k, m], slopes.variances[m]
    (low, high), carried = _window(posterior), room.level
    carried[:] = 0.0
    by_speed = onward = 0.0
    for v in range(last - 1, first - 1, -1):
        if room.precision[m, v - first] > 0:
            surprise, gain = room.surprise[m, k, v - first], room.gain[m, v - first]
            along, own, onward, rise = cells.along[v], 0.0, 0.0, 0.0
            a, b, c, wa, wb, wc = _taps((cells.first[v], cells.stride, along))
            for entry in range(low, high):
                g = uint64(entry)
                residual = surprise[g] - gain * carried[g]
                carried[g] += residual
                pull = posterior[g] * residual
                own += pull * residual
                onward += posterior[g] * carried[g] * carried[g]
                before, after = curve[b + g] - curve[a + g], curve[c + g] - curve[b + g]
                rise += pull * (before + along * (after - before))
                by_curve[a + g] += wa * pull
                by_curve[b + g] += wb * pull
                by_curve[c + g] += wc * pull
            by_variances[NOISE] += 0.5 * own
            by_speed += rise * cells.gain[v]
        by_variances[DRIFT] += 0.5 * onward * (time[v] - time[max(v - 1, first)])
    by_variances[OFFSET] += 0.5 * onward
    return by_speed
