"""The papers' marker models: each fitted alone, on controls and cases, and then frozen."""

import math
from dataclasses import replace

import numpy as np

from dpmstat.arrays import Bools, Floats
from dpmstat.data.cohort import Cohort, Marker
from dpmstat.data.limits import LEAST_CELL, SMALLEST_COARSENED
from dpmstat.errors import DataError
from dpmstat.jit.kernel import kernel
from dpmstat.markers.binned import Binned
from dpmstat.markers.marker_models import (
    GaussianMixture,
    Given,
    MarkerModel,
    Ordinal,
    ZScore,
    log_normal,
)
from dpmstat.markers.priors import MarkerPriors

MOST_ROUNDS = 5000
"""Of a mixture's EM. One that uses them all is marked as not converged."""


def stated_model(marker: Marker, priors: MarkerPriors) -> MarkerModel:
    """The model of a marker that needs no fitting; for an ordinal one, its default."""
    if marker.kind == "zscore":
        assert marker.mean is not None and marker.sd is not None and marker.max is not None
        return ZScore(marker.mean, marker.sd, marker.sign, marker.max)
    if marker.kind == "likelihood":
        return Given(marker.n_events + 1)
    if marker.normal and marker.abnormal:
        return GaussianMixture(marker.normal, marker.abnormal, 0.5, marker.sign, monotone=False)
    levels = np.arange(marker.n_events + 1)
    distance = np.abs(np.subtract.outer(levels, levels))
    if marker.accuracy is not None:
        return Ordinal(np.where(distance, (1 - marker.accuracy) / marker.n_events, marker.accuracy))
    chance = np.exp(-priors.ordinal_decay * distance)
    return Ordinal(chance / chance.sum(axis=1, keepdims=True))


def classic_models(
    markers: tuple[Marker, ...], cohort: Cohort, priors: MarkerPriors
) -> tuple[MarkerModel, ...]:
    """Every marker's classic model."""
    return tuple(
        _mixture(marker, values[cohort.is_control], values[cohort.is_case], priors)
        if marker.is_learned and marker.kind != "ordinal"
        else stated_model(marker, priors)
        for marker, values in zip(markers, cohort.values, strict=True)
    )


def _mixture(marker: Marker, controls: Floats, cases: Floats, priors: MarkerPriors) -> MarkerModel:
    controls, cases = controls[~np.isnan(controls)], cases[~np.isnan(cases)]
    for group, values in (("controls", controls), ("cases", cases)):
        if len(values) < priors.fewest_labelled:
            raise DataError(
                f"Marker {marker.name!r} was measured in {len(values)} {group}, and a classic "
                f"mixture needs {priors.fewest_labelled}. Name the groups with diagnosis=, "
                'control= and case=, drop the marker, or use method="joint".'
            )
    binned = Binned(marker, np.concatenate([controls, cases]), priors)
    is_case = np.arange(len(binned.values)) >= len(controls)
    is_small = len(is_case) < SMALLEST_COARSENED  # a KDE would be a bump at each one's value
    if marker.kind == "kde" and not is_small:
        return _kernel_mixture(binned, is_case)
    gaussians, abnormal = _constrained_gaussians(binned, is_case)
    levels = np.array([1 - abnormal, abnormal])
    if marker.kind == "auto" and not is_small and not binned.is_gaussian(levels):
        return _kernel_mixture(binned, is_case)
    if levels.sum(axis=1).min() < LEAST_CELL:  # a component would follow a few subjects
        return _constrained_gaussians(binned.top_coded(), is_case)[0]
    return gaussians


def _constrained_gaussians(binned: Binned, is_case: Bools) -> tuple[GaussianMixture, Floats]:
    """Each component is no wider than its group, and its mean no less extreme."""
    x, grid, floor, priors = binned.fenced, binned.grid, binned.least_sd, binned.priors
    parts = np.array(
        [(x[group].mean(), max(x[group].std(), floor)) for group in (~is_case, is_case)]
    )
    low = np.array([(-np.inf, floor), (parts[1, 0], floor)])
    high = np.array([parts[0], (np.inf, parts[1, 1])])
    for level, stated in enumerate((binned.marker.normal, binned.marker.abnormal)):
        if stated:  # its bounds leave it no room
            mean, sd = grid.standard(np.array(stated[0])), stated[1] / abs(grid.scale)
            parts[level] = low[level] = high[level] = mean, sd
    # Beside the papers' start, one for each component being rare, which that start can miss.
    ends, spread = np.quantile(x, [0.05, 0.95]), parts[:, 1].min()
    starts = [
        (parts, 0.5),
        (np.array([parts[0], (ends[1], spread)]).clip(low, high), priors.least_weight),
        (np.array([(ends[0], spread), parts[1]]).clip(low, high), priors.most_weight),
    ]
    bounds = np.append(low, priors.least_weight), np.append(high, priors.most_weight)
    runs = [_bounded_em(x, *bounds, np.append(start, weight)) for start, weight in starts]
    fits = [(found[:4].reshape(2, 2), float(found[4])) for found, _ in runs]
    terms = [_log_terms(x, *fit) for fit in fits]
    best = int(np.argmax([np.logaddexp(*pair).sum().round(3) for pair in terms]))
    mixture = replace(binned.gaussians(*fits[best]), converged=runs[best][1])
    return mixture, np.exp(terms[best][1] - np.logaddexp(*terms[best]))


def _log_terms(x: Floats, parts: Floats, weight: float) -> Floats:
    each = zip(parts, (1 - weight, weight), strict=True)
    return np.array([log_normal(x, *part) + np.log(share) for part, share in each])


@kernel
def _bounded_em(x: Floats, low: Floats, high: Floats, now: Floats) -> tuple[Floats, bool]:
    """EM for two Gaussians within bounds, and whether it converged.

    The parameters are (mean, SD, mean, SD, weight). Where the components overlap, plain EM needs
    tens of thousands of steps, so each two are extrapolated (SQUAREM; Varadhan and Roland 2008).
    """
    longest = 1.0
    for _ in range(MOST_ROUNDS):
        once, _ = _em_step(x, low, high, now)
        twice, at_once = _em_step(x, low, high, once)
        step, bend = once - now, twice - 2 * once + now
        if np.abs(step).sum() < 1e-7:
            return twice, True
        length = min(max(math.sqrt((step**2).sum() / ((bend**2).sum() + 1e-300)), 1.0), longest)
        leap = np.minimum(np.maximum(now + 2 * length * step + length**2 * bend, low), high)
        ahead, at_leap = _em_step(x, low, high, leap)
        if at_leap >= at_once:
            now, longest = ahead, max(longest, 2 * length)
        else:
            now, longest = twice, max(length / 4, 1.0)
    return now, False


@kernel
def _em_step(x: Floats, low: Floats, high: Floats, now: Floats) -> tuple[Floats, float]:
    """The next parameters, and the log-likelihood of these, up to a constant."""
    offsets = math.log((1 - now[4]) / now[1]), math.log(now[4] / now[3])
    sums, log_likelihood = np.zeros((2, 3)), 0.0
    for value in x:
        normal = offsets[0] - 0.5 * ((value - now[0]) / now[1]) ** 2
        abnormal = offsets[1] - 0.5 * ((value - now[2]) / now[3]) ** 2
        odds = math.exp(-abs(normal - abnormal))
        log_likelihood += max(normal, abnormal) + math.log1p(odds)
        for level in range(2):
            share = (1.0 if (abnormal > normal) == level else odds) / (1 + odds)
            sums[level, 0] += share
            sums[level, 1] += share * value
            sums[level, 2] += share * value**2
    after = np.empty(5)
    for level in range(2):
        n, at = sums[level, 0] + 1e-12, 2 * level
        mean = after[at] = min(max(sums[level, 1] / n, low[at]), high[at])
        variance = (sums[level, 2] - 2 * mean * sums[level, 1]) / n + mean**2
        after[at + 1] = min(max(math.sqrt(max(variance, 0.0)), low[at + 1]), high[at + 1])
    after[4] = min(max(sums[1, 0] / len(x), low[4]), high[4])
    return after, log_likelihood


def _kernel_mixture(binned: Binned, is_case: Bools) -> MarkerModel:
    """Controls stay normal; cases are shared between the components by EM.

    Any weight above the true one fits as well, with normal cases left in the abnormal component.
    So it is fixed first: cases in the healthier half of the controls' values are taken as normal.
    """
    healthy = binned.codes <= np.median(binned.codes[~is_case])
    normal = healthy[is_case].mean() / healthy[~is_case].mean()
    weight = np.clip(1 - normal, binned.priors.least_weight, binned.priors.most_weight)
    scott = binned.codes.std() * len(is_case) ** -0.2
    bandwidth = max(float(scott), binned.priors.least_bandwidth)
    labelled = binned.counts(np.array([~is_case, is_case], float))
    chance = np.ones(labelled.shape[1])
    for _ in range(MOST_ROUNDS):
        counts = np.array([labelled[0] + labelled[1] * (1 - chance), labelled[1] * chance])
        table = binned.table(counts, bandwidth)
        odds = np.exp(table[1] - table[0]) * weight / (1 - weight)
        chance, before = odds / (1 + odds), chance
        if converged := bool(np.abs(chance - before).max() < 1e-3):
            break
    abnormal = is_case * chance[binned.codes]
    model = binned.kernels(np.array([1 - abnormal, abnormal]), bandwidth)
    return replace(model, converged=converged)
