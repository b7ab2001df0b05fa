"""Normal scores: where a value stands in its marker's distribution at each level.

With F the distribution function at a level, counted from the healthy end, the score is
Phi^-1(F(value)). A reading that stands for a range of values, as an ordinal's or a floor does, has
a range of scores.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from dpmstat.arrays import Floats
from dpmstat.markers.grid import SIZE
from dpmstat.markers.marker_models import (
    GaussianMixture,
    Given,
    KernelMixture,
    MarkerModel,
    Ordinal,
    WarpedMixture,
    ZScore,
)

FARTHEST = 6.0
"""A Gaussian or kernel mixture's score counts as no farther out, so that one wild value says
little of the other markers."""
_POINTS = 4096
"""Of the trapezoidal rule."""


class NormalScores(NamedTuple):
    """[level, value]: the ends of each score's range. They are equal for an exact value, and for a
    reading that the level rules out."""

    low: Floats
    high: Floats


def normal_scores(model: MarkerModel, values: Floats) -> NormalScores | None:
    """Of observed values; None for the user's own likelihoods, which have no values.

    A z-score has one row, from which the stage's mean is still to be taken.
    """
    if isinstance(model, Given):
        return None
    if isinstance(model, WarpedMixture):
        return NormalScores(*model.score_range(values))
    if isinstance(model, Ordinal):
        return _of_readings(model.probability, values.astype(int))
    if isinstance(model, ZScore):
        scores = model.scores(values)[None]
    else:
        scores = _of_mixture(model, values).clip(-FARTHEST, FARTHEST)
    return NormalScores(scores, scores)


def _of_readings(probability: Floats, reading: np.ndarray) -> NormalScores:
    below = np.pad(probability.cumsum(axis=1), ((0, 0), (1, 0)))
    above = np.pad(probability[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))[:, ::-1]
    cuts = np.where(below < above, ndtri(below), -ndtri(above))  # each from its smaller tail
    return NormalScores(cuts[:, reading], cuts[:, reading + 1])


def _of_mixture(model: GaussianMixture | KernelMixture, values: Floats) -> Floats:
    if isinstance(model, KernelMixture):
        grid = model.grid
        margin = SIZE * grid.step / 2
        warped = np.linspace(grid.low - margin, grid.high + margin, _POINTS)
        return _by_integration(model, grid.centre + grid.scale * np.sinh(warped), values)
    parts = np.array([model.normal, model.abnormal])
    if not model.monotone:
        return np.asarray(model.sign * (values - parts[:, :1]) / parts[:, 1:])
    points = parts[:, :1] + parts[:, 1:] * np.linspace(-8, 8, _POINTS // 2)
    return _by_integration(model, np.sort(points, axis=None)[:: model.sign], values)


def _by_integration(
    model: GaussianMixture | KernelMixture, points: Floats, values: Floats
) -> Floats:
    """`points` run from the healthy end, and span both densities."""
    sign, density = np.sign(points[-1] - points[0]), np.exp(model.log_likelihood(points))
    mass = (density[:, 1:] + density[:, :-1]) * np.abs(np.diff(points))
    below = np.pad(mass.cumsum(axis=1), ((0, 0), (1, 0)))
    scores = ndtri(below / below[:, -1:]).clip(-FARTHEST, FARTHEST)
    return np.array([np.interp(sign * values, sign * points, row) for row in scores])
