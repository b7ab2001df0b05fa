"""The likelihood of a visit that stands alone, with the factors of its noise integrated out.

Given factors f ~ N(0, I), the scores s[m] ~ N(loading[m] . f, variance[m]) are independent. Exact
cells give f the precision P = I + sum of loading loading' / variance, at every stage, and the
information h = sum of loading s / variance. By Woodbury's identity their log-density is

    (h' P^-1 h - sum of s^2 / variance - sum of log variance - log |P|) / 2.

From one stage to the next few scores change, so the sums are kept running. The probability of the
ranges, given the exact cells, is by expectation propagation (Minka 2001): each range is replaced by
a Gaussian *site* in loading . f, which is refitted in turn against all the others.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.model.cells import EXACT, RANGE, CellScores, StageCells, truncated_normal
from dpmstat.events.model.noise import Noise
from dpmstat.jit.kernel import lean_kernel, subroutine

_SETTLED = 0.03
"""Sites are refitted until none moves the mean or SD of its cell by more than so many SDs."""
_MOST_SWEEPS = 30
_NEGLIGIBLE, _SLACK = 25.0, 2.0
"""A stage keeps the ranges' ratio of the one before if that leaves it so far below the best yet in
log-likelihood, and by the second further for each marker that has changed since the ratio did."""


class DistinctStages(NamedTuple):
    """The stages of some orders, each once, as a list of what changes from one to the next."""

    row: Ints
    """[distinct stage, marker]: see `StageCells`."""
    mean: Floats
    changed: Ints
    """The markers that differ from the stage before, stage by stage; at the first, all."""
    first_change: Ints
    """[distinct stage + 1]: where its part of `changed` starts."""

    @classmethod
    def among(cls, orders: Sequence[StageCells]) -> tuple[Self, list[Ints]]:
        """Also, for each order, [stage]: its number among the distinct ones."""
        row, mean = (np.concatenate(each) for each in zip(*orders, strict=True))
        numbers: dict[bytes, int] = {}
        keys = (r.tobytes() + m.tobytes() for r, m in zip(row, mean, strict=True))
        number = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        first = np.unique(number, return_index=True)[1]
        row, mean = row[first], mean[first]
        differs = np.ones(row.shape, bool)
        differs[1:] = (row[1:] != row[:-1]) | (mean[1:] != mean[:-1])
        changes = np.nonzero(differs)[1].copy(), np.r_[0, differs.sum(axis=1).cumsum()]
        ends = np.cumsum([len(order.row) for order in orders])
        return cls(row, mean, *changes), np.split(number, ends[:-1])


class _Sites(NamedTuple):
    """Working space for one visit's ranges. Factors are whitened: given the exact cells alone,
    their covariance is I."""

    marker: Ints
    """[range]"""
    precision: Floats
    """[range]: its site is exp(information t - precision t^2 / 2), in t = loading . f."""
    information: Floats
    covariance: Floats
    """[factor, factor]: given the sites too."""
    mean: Floats
    """[factor]"""
    column: Floats
    """[factor]: its covariance with one t."""


def log_densities(
    cells: CellScores, stages: DistinctStages, noise: Noise, sequence: Ints
) -> Floats:
    """[visit, distinct stage]: log p(visit | stage), less `Features.base`.

    Sites are refitted in this `sequence` of the markers.
    """
    loading, variance = noise.loading, 1 - noise.common_share
    (n_markers, n_factors), n_stages = loading.shape, len(stages.row)
    out, square = np.empty((len(cells.kind), n_stages)), (n_factors, n_factors)
    sites = _Sites(
        marker=np.empty(n_markers, np.int64),
        precision=np.empty(n_markers),
        information=np.empty(n_markers),
        covariance=np.empty(square),
        mean=np.empty(n_factors),
        column=np.empty(n_factors),
    )
    _log_densities(
        cells, stages, loading, variance, sequence, np.empty(square),
        np.empty(loading.shape), np.empty((n_stages, n_factors)), sites, out,
    )  # fmt: skip
    return out


@lean_kernel
def _log_densities(
    cells: CellScores,
    stages: DistinctStages,
    loading: Floats,
    variance: Floats,
    sequence: Ints,
    root: Floats,
    whitened: Floats,
    centre: Floats,
    sites: _Sites,
    out: Floats,
) -> None:
    for v in range(len(out)):
        log_determinant = _whiten(cells.kind[v], loading, variance, root, whitened)
        _exact_cells(cells, v, stages, whitened, variance, -log_determinant / 2, centre, out[v])
        n_ranges = 0
        for m in sequence:
            if cells.kind[v, m] == RANGE:
                sites.marker[n_ranges] = m
                n_ranges += 1
        if n_ranges:
            _add_ranges(cells, v, stages, whitened, variance, centre, sites, n_ranges, out[v])


@subroutine
def _whiten(kind: Ints, loading: Floats, variance: Floats, root: Floats, whitened: Floats) -> float:
    """Fill `root` with the Cholesky factor of P, and `whitened` with root^-1 loading[marker].

    Returns the log-determinant of the exact scores' covariance.
    """
    n_factors, log_determinant = len(root), 0.0
    for f in range(n_factors):
        for g in range(f + 1):
            rest = 1.0 if f == g else 0.0
            for m in range(len(kind)):
                if kind[m] == EXACT:
                    rest += loading[m, f] * loading[m, g] / variance[m]
            for j in range(g):
                rest -= root[f, j] * root[g, j]
            root[f, g] = math.sqrt(rest) if f == g else rest / root[g, g]
        log_determinant += 2 * math.log(root[f, f])
    for m in range(len(kind)):
        if kind[m] == EXACT:
            log_determinant += math.log(variance[m])
        for f in range(n_factors):
            rest = loading[m, f]
            for j in range(f):
                rest -= root[f, j] * whitened[m, j]
            whitened[m, f] = rest / root[f, f]
    return log_determinant


@subroutine
def _exact_cells(
    cells: CellScores,
    v: int,
    stages: DistinctStages,
    whitened: Floats,
    variance: Floats,
    total: float,
    centre: Floats,
    out: Floats,
) -> None:
    """Fill out[stage] as if the ranges were independent of all else, and centre[stage, factor] with
    the factors' mean given the exact cells."""
    n_factors = whitened.shape[1]
    for k in range(len(out)):
        for f in range(n_factors):
            centre[k, f] = centre[k - 1, f] if k else 0.0
        for change in range(stages.first_change[k], stages.first_change[k + 1]):
            m = stages.changed[change]
            row, before = stages.row[k, m], stages.row[k - 1, m]
            total += cells.log_weight[v, row] - (cells.log_weight[v, before] if k else 0.0)
            if cells.kind[v, m] == EXACT:
                new = cells.low[v, row] - stages.mean[k, m]
                old = cells.low[v, before] - stages.mean[k - 1, m] if k else 0.0
                step = (new - old) / variance[m]
                total -= step * (new + old) / 2
                for f in range(n_factors):
                    centre[k, f] += whitened[m, f] * step
        out[k] = total
        for f in range(n_factors):
            out[k] += centre[k, f] ** 2 / 2


@subroutine
def _add_ranges(
    cells: CellScores,
    v: int,
    stages: DistinctStages,
    whitened: Floats,
    variance: Floats,
    centre: Floats,
    sites: _Sites,
    n_ranges: int,
    out: Floats,
) -> None:
    """Add the ranges' log-ratio to out[stage]. Each stage starts from the sites of the last."""
    n_factors, best = whitened.shape[1], -np.inf
    for i in range(n_ranges):
        sites.precision[i] = sites.information[i] = 0.0
    for f in range(n_factors):
        for g in range(n_factors):
            sites.covariance[f, g] = 1.0 if f == g else 0.0
    log_determinant = log_ratio = 0.0
    refitted = 0
    for k in range(len(out)):
        n_changed = stages.first_change[k + 1] - stages.first_change[refitted + 1]
        if out[k] + log_ratio + _SLACK * n_changed > best - _NEGLIGIBLE:
            refitted = k
            log_integral = log_determinant / 2 + _recentre(whitened, centre[k], sites, n_ranges)
            for _ in range(_MOST_SWEEPS):
                log_ratio = moved = 0.0
                for i in range(n_ranges):
                    m = sites.marker[i]
                    row = stages.row[k, m]
                    log_scale, gain, log_shrinkage, move = _refit_site(
                        sites, i, whitened[m], variance[m], cells.low[v, row], cells.high[v, row]
                    )
                    log_ratio += log_scale - cells.log_mass[v, row]
                    log_integral += gain
                    log_determinant += log_shrinkage
                    moved = max(moved, move)
                if moved < _SETTLED or n_ranges == 1:
                    break
            log_ratio += log_integral
        out[k] += log_ratio
        best = max(best, out[k])


@subroutine
def _recentre(whitened: Floats, centre: Floats, sites: _Sites, n_ranges: int) -> float:
    """Set the factors' mean given the sites, under the prior N(centre, I).

    Returns the log of the sites' expected product under that prior, less log |covariance| / 2.
    """
    information, exponent = sites.column, 0.0
    for f in range(len(centre)):
        information[f] = centre[f]
        for i in range(n_ranges):
            information[f] += sites.information[i] * whitened[sites.marker[i], f]
    for f in range(len(centre)):
        mean = 0.0
        for g in range(len(centre)):
            mean += sites.covariance[f, g] * information[g]
        sites.mean[f] = mean
        exponent += mean * information[f] - centre[f] ** 2
    return exponent / 2


@subroutine
def _refit_site(
    sites: _Sites, i: int, loading: Floats, noise: float, low: float, high: float
) -> tuple[float, float, float, float]:
    """One step of expectation propagation, for the range of a score t + N(0, noise).

    Returns the log of the scale at which the site has the range's probability; the changes in the
    log of the sites' expected product, and in log |covariance|; and how far t moved, in SDs.
    """
    mean = variance = 0.0
    for f in range(len(loading)):
        covariance = 0.0
        for g in range(len(loading)):
            covariance += sites.covariance[f, g] * loading[g]
        sites.column[f] = covariance
        mean += loading[f] * sites.mean[f]
        variance += loading[f] * covariance
    left = 1 - sites.precision[i] * variance
    cavity_mean, cavity_variance = (mean - sites.information[i] * variance) / left, variance / left
    sd = math.sqrt(cavity_variance + noise)
    log_mass, shift, lost = truncated_normal((low - cavity_mean) / sd, (high - cavity_mean) / sd)
    slope, curvature = shift / sd, lost / sd**2
    kept = 1 - curvature * cavity_variance
    precision, information = curvature / kept, (slope + cavity_mean * curvature) / kept
    more_precision = precision - sites.precision[i]
    more_information = information - sites.information[i]
    sites.precision[i], sites.information[i] = precision, information

    shrinkage = 1 / (1 + more_precision * variance)
    step = (more_information - more_precision * mean) * shrinkage
    for f in range(len(loading)):
        sites.mean[f] += sites.column[f] * step
        scaled = sites.column[f] * more_precision * shrinkage
        for g in range(len(loading)):
            sites.covariance[f, g] -= scaled * sites.column[g]
    log_shrinkage = math.log(shrinkage)
    return (
        log_mass - _exponent(cavity_mean, cavity_variance, precision, information)
        - math.log(kept) / 2,
        _exponent(mean, variance, more_precision, more_information) + log_shrinkage / 2,
        log_shrinkage,
        max(abs(step) * math.sqrt(variance), abs(log_shrinkage) / 2),
    )  # fmt: skip


@subroutine
def _exponent(mean: float, variance: float, precision: float, information: float) -> float:
    """For t ~ N(mean, variance), a site's expectation is exp(this) over
    sqrt(1 + precision variance)."""
    quadratic = information * (information * variance + 2 * mean) - precision * mean**2
    return quadratic / (2 + 2 * precision * variance)
