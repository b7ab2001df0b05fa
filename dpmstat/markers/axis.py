"""The axis on which a skewed marker's warp is laid: about the logarithm of a shifted value.

A warp is linear between its knots. On the raw values of a very skewed marker its outer pieces would
pile their scores up at one end, which passes for a tight level or for lasting noise.
"""

from dataclasses import dataclass

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.data import disclosure
from dpmstat.data.limits import SMALLEST_COARSENED
from dpmstat.markers.grid import Grid
from dpmstat.markers.priors import MarkerPriors
from dpmstat.serialise.tags import stored_as

_UNITS = 2.0 ** -np.arange(15)
"""Those tried, on the grid's standard scale."""
_MOST_COUNTED = 200
"""Of the values, as evidence for an axis. A skew that needs more is left to the warp's knots."""
_QUANTILES, _EM_STEPS = 80, 25


@stored_as("Axis")
@dataclass(frozen=True)
class Axis:
    """unit * asinh((value - origin) / unit + 1). A negative unit is for a long lower tail."""

    origin: float
    unit: float

    def place(self, values: Floats) -> Floats:
        return np.asarray(self.unit * np.arcsinh((values - self.origin) / self.unit + 1))

    def log_slope(self, values: Floats) -> Floats:
        return np.asarray(-np.log(np.hypot(1, (values - self.origin) / self.unit + 1)))

    def value(self, places: Floats) -> Floats:
        """The inverse of `place`."""
        return np.asarray(self.origin + self.unit * (np.sinh(places / self.unit) - 1))


def fitted_axis(values: Floats, subject: Ints, sign: int, priors: MarkerPriors) -> Axis | None:
    """That on which two Gaussians fit best; None unless it is clearly better than the raw values.

    Common values, such as a floor, are left out, since any axis could flatter them.
    """
    grid = Grid.covering(values, sign, priors.fence)
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_kept = (counts[which] < priors.coarse_share * len(values)) | (counts[which] == 1)
    n_subjects = disclosure.n_subjects(subject[is_kept])
    if n_subjects < SMALLEST_COARSENED or is_kept.mean() < 0.25:
        return None
    x = disclosure.top_coded(grid.standard(values[is_kept]), subject[is_kept])
    if x.min() == x.max():
        return None
    # Origins are rounded to their unit, so that none is a subject's value.
    axes = [
        Axis(float(np.floor(end / unit * 2) * unit / 2), float(unit))
        for end, units in ((x.min(), _UNITS), (x.max(), -_UNITS))
        for unit in units
    ]
    inside = x[(x > x.min()) & (x < x.max())]
    points = np.quantile(inside if len(inside) else x, (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    fits = _mixture_fit(np.array([points, *(axis.place(points) for axis in axes)]))
    gains = fits[1:] + [axis.log_slope(points).mean() for axis in axes] - fits[0]
    if min(len(inside), _MOST_COUNTED) * gains.max() < priors.axis_evidence:
        return None
    best = axes[int(gains.argmax())]
    return Axis(grid.centre + best.origin * grid.scale, best.unit * grid.scale)


def _mixture_fit(points: Floats) -> Floats:
    """[axis]: the mean log-likelihood of points[axis, point], which rise, under two Gaussians.

    EM starts from the lower and the upper half. Neither SD may be under half the other's.
    """
    upper = np.arange(points.shape[1]) >= points.shape[1] / 2
    shares = np.array([~upper, upper], float)[:, None] * np.ones(points.shape)
    for _ in range(_EM_STEPS):
        weight = shares.mean(axis=2, keepdims=True) + 1e-12
        squares = (points - (shares * points).mean(axis=2, keepdims=True) / weight) ** 2
        variance = (shares * squares).mean(axis=2, keepdims=True) / weight + 1e-300
        variance = np.maximum(variance, variance[::-1] / 4)
        logs = np.log(weight) - (squares / variance + np.log(variance)) / 2
        mixed = np.logaddexp(*logs)
        shares = np.exp(logs - mixed)
    return np.asarray(mixed.mean(axis=1))
