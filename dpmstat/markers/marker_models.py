"""Marker models: immutable objects that give the likelihood of a value at each level."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.markers.axis import Axis
from dpmstat.markers.grid import SIZE, Grid
from dpmstat.markers.smoothing import gaussian_table
from dpmstat.serialise.tags import stored_as

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)
_NEAR_SHARE = 0.99
"""Of the values beyond a warp's last knot, so many lie evenly within its `reach`. The density of
the rest falls as the square of the distance."""
_CUTS = 200
"""Places at which a `WarpedMixture` tries its cut."""


def _scores(values: Floats, mean: float, sd: float) -> Floats:
    """Bounded far beyond any real value, so that squares keep the other markers' digits."""
    return np.clip((values - mean) / sd, -1e4, 1e4)


def log_normal(values: Floats, mean: float, sd: float) -> Floats:
    density: Floats = -0.5 * _scores(values, mean, sd) ** 2 - np.log(sd) - LOG_ROOT_2PI
    return density


def log_normal_mass(low: Floats, high: Floats) -> Floats:
    """log(Phi(high) - Phi(low)), from whichever tail is the more accurate."""
    near, far = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
    return np.asarray(near + np.log(-np.expm1(far - near)))


def _split(log_pooled: Floats, log_ratio: Floats, weight: float) -> Floats:
    """The two densities that have this ratio and, mixed, this pooled density."""
    normal = log_pooled - np.logaddexp(np.log1p(-weight), np.log(weight) + log_ratio)
    return np.array([normal, normal + log_ratio])


def _chance_of_worse(probability: Floats) -> float:
    """The chance that a draw from the last row exceeds one from the first; ties count half."""
    best, worst = (row / row.sum() for row in probability[[0, -1]])
    return float(worst @ (np.cumsum(best) - best / 2))


@stored_as("GaussianMixture")
@dataclass(frozen=True)
class GaussianMixture:
    """Normal and abnormal (mean, SD) in the marker's units; `weight` is the share abnormal."""

    normal: tuple[float, float]
    abnormal: tuple[float, float]
    weight: float
    sign: int
    monotone: bool = True
    """Hold the likelihood ratio level where unequal SDs would turn it back. Gaussians that the
    formula fixes are used as given."""
    converged: bool = True
    """False if the classic method's EM ran out of rounds."""

    kind: ClassVar[str] = "gmm"

    def log_likelihood(self, values: Floats) -> Floats:
        """[level, visit], for observed values."""
        if not self.monotone:
            return np.array([log_normal(values, *self.normal), log_normal(values, *self.abnormal)])
        (mean, sd), table = self.normal, np.empty((2, len(values)))
        parts = np.array(
            [(0, 1), (self.sign * (self.abnormal[0] - mean) / sd, self.abnormal[1] / sd)]
        )
        gaussian_table(self.sign * _scores(values, mean, sd), parts, table)
        return np.asarray(table - np.log(sd))

    @property
    def separation(self) -> float:
        gap = self.sign * (self.abnormal[0] - self.normal[0])
        return float(ndtr(gap / np.hypot(self.normal[1], self.abnormal[1])))


@stored_as("KernelMixture")
@dataclass(frozen=True, eq=False)
class KernelMixture:
    """Two kernel densities on a grid, as their pooled probability and their ratio."""

    grid: Grid
    log_pooled: Floats
    log_ratio: Floats
    weight: float
    converged: bool = True

    kind: ClassVar[str] = "kde"

    def log_likelihood(self, values: Floats) -> Floats:
        """[level, visit], for observed values. Off the grid the ratio stays level."""
        place, steps = self.grid.place(values), np.arange(SIZE)
        beyond = np.abs(place - np.clip(place, 0, SIZE - 1))
        pooled = np.interp(place, steps, self.log_pooled) - beyond * self.grid.step
        pooled += self.grid.log_steps_per_unit(values)
        return _split(pooled, np.interp(place, steps, self.log_ratio), self.weight)

    @property
    def separation(self) -> float:
        return _chance_of_worse(np.exp(_split(self.log_pooled, self.log_ratio, self.weight)))


@stored_as("Warp")
@dataclass(frozen=True, kw_only=True, eq=False)
class Warp:
    """A map from values, the worse the higher, to a scale on which both levels are Gaussian.

    The knots cut the axis into *pieces*. In a *coarse* piece only the piece itself is evidence:
    such are the two beyond the outer knots, and each that holds a single value of a score.
    """

    sign: int
    knots: Floats
    """[knot]: in the terms of `place`, rising."""
    warped: Floats
    """[knot]: where each is mapped to."""
    is_coarse: Bools
    """[piece]: one more than there are knots."""
    reach: tuple[float, float]
    """About how far values go below the first knot, and above the last."""
    axis: Axis | None = None
    """Where the values are very skewed."""

    def place(self, values: Floats) -> Floats:
        """Where they are among the knots."""
        return self.sign * (values if self.axis is None else self.axis.place(values))

    def value(self, places: Floats) -> Floats:
        """The inverse of `place`."""
        return self.sign * places if self.axis is None else self.axis.value(self.sign * places)

    @property
    def is_straight(self) -> bool:
        """Whether it is linear, to rounding."""
        slope = np.diff(self.warped) / np.diff(self.knots)
        return self.axis is None and bool(np.allclose(slope / slope[0], 1))

    def piece(self, values: Floats) -> Ints:
        """[value]: 0 below the first knot."""
        return np.searchsorted(self.knots, self.place(values))

    def range(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Each value's lowest and highest place on the warped scale, and the log of the factor that
        turns its density or, if they differ, its probability there into a density of values."""
        x, piece = self.place(values), self.piece(values)
        inner = np.clip(piece - 1, 0, len(self.knots) - 2)
        width, ends = np.diff(self.knots)[inner], np.r_[-np.inf, self.warped, np.inf]
        place, slope = self._spline(inner, np.clip((x - self.knots[inner]) / width, 0, 1))
        is_below, is_above = piece == 0, piece == len(self.knots)
        reach = np.where(is_below, *self.reach)
        beyond = np.maximum(self.knots[0] - x, x - self.knots[-1]) / reach
        far = np.log1p(-_NEAR_SHARE) - 2 * np.log(np.maximum(beyond, 1))
        tail = np.where(beyond <= 1, np.log(_NEAR_SHARE), far) - np.log(reach)
        coarse = self.is_coarse[piece]
        factor = np.where(is_below | is_above, tail, np.log(np.where(coarse, 1 / width, slope)))
        return (
            np.where(coarse, ends[piece], place),
            np.where(coarse, ends[piece + 1], place),
            factor if self.axis is None else factor + self.axis.log_slope(values),
        )

    def _spline(self, piece: Ints, t: Floats) -> tuple[Floats, Floats]:
        """The value and slope, at share t of a piece, of the cubic Hermite spline through the
        knots. Its slopes there are harmonic means, which keeps it rising (Butland 1980)."""
        secant = np.diff(self.warped) / np.diff(self.knots)
        at_knots = 2 / (1 / np.r_[secant[0], secant] + 1 / np.r_[secant, secant[-1]])
        a, b = at_knots[piece] / secant[piece] - 1, at_knots[piece + 1] / secant[piece] - 1
        rise = t + t * (1 - t) * (a * (1 - t) - b * t)
        slope = 1 + a * (1 - t) * (1 - 3 * t) - b * t * (2 - 3 * t)
        return self.warped[piece] + rise * np.diff(self.warped)[piece], slope * secant[piece]


@stored_as("WarpedMixture")
@dataclass(frozen=True, eq=False)
class WarpedMixture:
    """Two Gaussians on a warped scale: the binormal model of ROC analysis (Metz et al. 1998).

    With unequal SDs their ratio turns back in one tail. So beyond a cut the two levels keep their
    probabilities, but share one shape. That is the ROC curve's concave hull, and is monotone.
    """

    warp: Warp
    parts: Floats
    """[level, (mean, SD)], on the warped scale."""
    weight: float
    """The share abnormal."""

    @property
    def kind(self) -> str:
        """Under a straight warp it is a plain Gaussian mixture."""
        return "gmm" if self.warp.is_straight else "warped"

    def score_range(self, values: Floats) -> tuple[Floats, Floats]:
        """[level, value]: the lowest and the highest normal score."""
        low, high, _ = self.warp.range(values)
        return self._scores(low), self._scores(high)

    def log_likelihood(self, values: Floats) -> Floats:
        """[level, visit], for observed values."""
        low, high, factor = self.warp.range(values)
        coarse, out = low < high, -0.5 * self._standard(low) ** 2
        out -= np.log(self.parts[:, 1:]) + LOG_ROOT_2PI
        out[:, coarse] = log_normal_mass(self._standard(low[coarse]), self._standard(high[coarse]))
        side, cut = self._cut()
        held = np.maximum(side * low, side * high) <= side * cut
        out[:, held] = self._shared(out[:, held], side, cut)
        return np.asarray(out + factor)

    def _cut(self) -> tuple[int, Floats]:
        """1 if the ratio turns back at the low end, and -1 at the high. And the first place from
        there, outside the coarse pieces, at which it has passed the ratio of the two tails."""
        knots, side = self.warp.warped, 1 if self.parts[1, 1] >= self.parts[0, 1] else -1
        fine = np.linspace(knots[0], knots[-1], _CUTS)
        cuts = np.union1d(knots, fine[~self.warp.is_coarse[np.searchsorted(knots, fine)]])[::side]
        z = self._standard(cuts)
        hazard = -0.5 * z**2 - np.log(self.parts[:, 1:]) - log_ndtr(side * z)
        return side, np.r_[cuts[side * (hazard[1] - hazard[0]) >= 0], side * np.inf][:1]

    def _shared(self, log_chance: Floats, side: int, cut: Floats) -> Floats:
        """log_chance[level, ...] beyond the cut, pooled, and split as the whole tail is."""
        weights, tail = np.log([[1 - self.weight], [self.weight]]), self._log_tail(side, cut)
        pooled = np.logaddexp(*(weights + log_chance)) - np.logaddexp(*(weights + tail))
        return np.asarray(tail + pooled)

    def _log_tail(self, side: int, warped: Floats) -> Floats:
        return np.asarray(log_ndtr(side * self._standard(warped)))

    def _scores(self, warped: Floats) -> Floats:
        (side, cut), scores = self._cut(), self._standard(warped)
        held = side * warped < side * cut
        tail = self._shared(self._log_tail(side, warped[held]), side, cut)
        scores[:, held] = side * ndtri_exp(np.minimum(tail, -1e-300))
        return scores

    def _standard(self, warped: Floats) -> Floats:
        return np.asarray((warped - self.parts[:, :1]) / self.parts[:, 1:])

    @property
    def separation(self) -> float:
        return float(ndtr((self.parts[1, 0] - self.parts[0, 0]) / np.hypot(*self.parts[:, 1])))


@stored_as("Ordinal")
@dataclass(frozen=True, eq=False)
class Ordinal:
    """probability[true level, reading], both counted from the best."""

    probability: Floats

    kind: ClassVar[str] = "ordinal"

    def log_likelihood(self, values: Floats) -> Floats:
        """[level, visit], for observed values."""
        with np.errstate(divide="ignore"):
            return np.log(self.probability)[:, values.astype(int)]

    @property
    def separation(self) -> float:
        return _chance_of_worse(self.probability)


@stored_as("Given")
@dataclass(frozen=True)
class Given:
    """The user's own likelihoods."""

    n_levels: int

    kind: ClassVar[str] = "likelihood"
    separation = np.nan

    def log_likelihood(self, values: Floats) -> Floats:
        """[level, visit], for observed values."""
        with np.errstate(divide="ignore"):
            return np.log(values.T)


@stored_as("ZScore")
@dataclass(frozen=True)
class ZScore:
    """A Gaussian of the controls' SD, whose mean moves with the stage, to `top` in the end."""

    mean: float
    sd: float
    sign: int
    top: float

    kind: ClassVar[str] = "zscore"

    def scores(self, values: Floats) -> Floats:
        return self.sign * _scores(values, self.mean, self.sd)

    @property
    def separation(self) -> float:
        return float(ndtr(self.top / np.sqrt(2)))


MarkerModel: TypeAlias = GaussianMixture | KernelMixture | WarpedMixture | Ordinal | Given | ZScore


def has_zeros(model: MarkerModel) -> bool:
    """Whether a value may rule a level out altogether."""
    return not model.probability.all() if isinstance(model, Ordinal) else isinstance(model, Given)
