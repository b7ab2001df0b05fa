"""Where a joint fit starts each continuous marker: the knots of its warp, and two Gaussians."""

from dataclasses import replace

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data import disclosure
from dpmstat.data.cohort import Marker
from dpmstat.data.limits import LEAST_CELL
from dpmstat.markers.axis import fitted_axis
from dpmstat.markers.grid import Grid
from dpmstat.markers.marker_models import Warp, WarpedMixture
from dpmstat.markers.priors import MarkerPriors

_ROUNDING = 1 / 64
"""Knots are multiples of this on the grid's standard scale, so that none is a subject's value."""


def first_mixture(
    marker: Marker,
    values: Floats,
    subject: Ints,
    is_control: Bools,
    is_case: Bools,
    priors: MarkerPriors,
) -> WarpedMixture:
    """Controls are normal, and cases in the worse part of the observed values abnormal."""
    warp = _first_warp(marker, values, subject, priors)
    slope = (warp.warped[-1] - warp.warped[0]) / (warp.knots[-1] - warp.knots[0])

    def straight(value: Floats | float) -> Floats:
        return np.asarray(warp.warped[0] + (warp.place(np.asarray(value)) - warp.knots[0]) * slope)

    y, fewest = straight(values).clip(*warp.warped[[0, -1]]), priors.fewest_labelled
    worse = y > np.clip(y, *np.quantile(y, [0.1, 0.9])).mean()
    normal = is_control if is_control.sum() >= fewest else ~worse
    abnormal = (is_case if is_case.sum() >= fewest else ~is_control) & worse
    weights = np.array([normal, abnormal]) + 1 / len(y)
    mean = weights @ y / weights.sum(axis=1)
    sd = max(np.sqrt((weights * (y - mean[:, None]) ** 2).sum() / weights.sum()), 0.2)
    mean[1] = max(mean[1], mean[0] + sd / 2)
    parts = np.column_stack([mean, [sd, sd]])
    for level, stated in enumerate((marker.normal, marker.abnormal)):
        if stated:
            parts[level] = straight(stated[0]), stated[1] * slope
            if parts[1, 0] <= parts[0, 0]:
                parts[1 - level, 0] = parts[level, 0] + (1 - 2 * level) * sd
    return WarpedMixture(warp, parts, 0.5)


def _first_warp(marker: Marker, values: Floats, subject: Ints, priors: MarkerPriors) -> Warp:
    """Straight on its axis. A floor that adjustment has blurred is one value again."""
    blur = np.zeros(2)
    if marker.blurred_end is not None:
        low, high = marker.blurred_end
        is_floor = np.mean(values < low) < np.mean(values > high)
        values = np.maximum(values, high) if is_floor else np.minimum(values, low)
        blur[int(is_floor == (marker.sign < 0))] = high - low
    is_free = marker.kind != "gmm" and not (marker.normal or marker.abnormal or blur.any())
    axis = fitted_axis(values, subject, marker.sign, priors) if is_free else None
    warp = straight_warp(marker, values if axis is None else axis.place(values), subject, priors)
    return replace(warp, axis=axis, reach=(warp.reach[0] + blur[0], warp.reach[1] + blur[1]))


def straight_warp(marker: Marker, values: Floats, subject: Ints, priors: MarkerPriors) -> Warp:
    """A linear map to mean 0 and SD 1, with knots at quantiles and about each common value."""
    grid = Grid.covering(values, marker.sign, priors.fence)
    x = grid.fenced(values, np.inf).round(9)
    distinct, which, counts = np.unique(x, return_inverse=True, return_counts=True)
    is_rare = disclosure.cell_sizes(which, subject) < LEAST_CELL
    is_common = (counts >= priors.coarse_share * len(x)) & ~is_rare
    between = _between(distinct, is_common, is_rare)
    ends, reach = _outer_knots(x, subject, distinct, between, is_common)
    knots = [*ends, *between[is_common[1:] | is_common[:-1]]]
    n_pieces = min(disclosure.n_subjects(subject) // priors.subjects_per_piece, priors.most_pieces)
    for at in np.searchsorted(counts.cumsum(), len(x) * np.arange(1, n_pieces) / max(n_pieces, 1)):
        if at < len(between) and np.abs(np.subtract(knots, between[at])).min() > _ROUNDING / 2:
            knots.append(between[at])
    kept = np.unique(np.clip(knots, ends[0], ends[1]))
    is_coarse = np.zeros(len(kept) + 1, bool)
    is_coarse[[0, -1, *np.searchsorted(kept, distinct[is_common])]] = True
    piece = np.searchsorted(kept, x)
    middle = (kept[np.maximum(piece - 1, 0)] + kept[np.minimum(piece, len(kept) - 1)]) / 2
    typical = middle if len(kept) > 2 and middle.std() > 1e-9 else x.clip(ends[0], ends[1])
    scale = abs(grid.scale)
    return Warp(
        sign=marker.sign,
        knots=marker.sign * grid.centre + kept * scale,
        warped=(kept - typical.mean()) / (typical.std() or 1),
        is_coarse=is_coarse,
        reach=(reach[0] * scale, reach[1] * scale),
    )


def _between(distinct: Floats, is_common: Bools, is_rare: Bools) -> Floats:
    """[value - 1]: a place for a knot after each distinct value.

    The midpoint would give a rare value away. So it is rounded or, beside a common value, which
    must keep a piece of its own, its distance from that is rounded to a power of two.
    """
    low, high = distinct[:-1], distinct[1:]
    middle, step = (low + high) / 2, 2 ** np.rint(np.log2((high - low) / 2))
    cases = [~(is_rare[:-1] | is_rare[1:]), is_common[:-1], is_common[1:]]
    rounded = np.rint(middle / _ROUNDING) * _ROUNDING
    return np.asarray(np.select(cases, [middle, low + step, high - step], rounded))


def _outer_knots(
    x: Floats, subject: Ints, distinct: Floats, between: Floats, is_common: Bools
) -> tuple[list[float], list[float]]:
    """The first and last knot, and the reach of the values beyond each.

    A floor or ceiling lies just beyond its knot. Otherwise the knot is where the values end, judged
    without the most extreme subjects.
    """
    ends, reach, usual = [], [], disclosure.usual_range(x, subject)
    for side, end in zip((-1, 1), usual, strict=True):
        inward, common = distinct[::-side], is_common[::-side]
        at = int(np.argmax(common))
        if common[at] and inward[at] == end and at + 2 < len(inward):
            ends.append(float(between[::-side][at]))
            reach.append(2 * abs(ends[-1] - end))
        else:
            ends.append(side * float(np.floor(side * end * 8) + 1.5) / 8)
            reach.append(0.5)
    if ends[1] - ends[0] < 1e-6:
        ends = [ends[0] - 0.25, ends[0] + 0.25]
    return ends, reach
