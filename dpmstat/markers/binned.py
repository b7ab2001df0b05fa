"""One continuous marker of a classic fit: its values on a grid, and mixtures made of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.data import disclosure
from dpmstat.data.cohort import Marker
from dpmstat.markers.grid import SIZE, Grid
from dpmstat.markers.marker_models import GaussianMixture, KernelMixture
from dpmstat.markers.priors import MarkerPriors
from dpmstat.markers.smoothing import kernel_table


@dataclass(frozen=True, eq=False)
class Binned:
    """The observed values of a marker, one for each subject."""

    marker: Marker
    values: Floats
    priors: MarkerPriors
    margin: float = 0.0
    """Added to each end of the grid, on its asinh scale."""

    @cached_property
    def grid(self) -> Grid:
        grid = Grid.covering(self.values, self.marker.sign, self.priors.fence)
        return replace(grid, low=grid.low - self.margin, high=grid.high + self.margin)

    @cached_property
    def fenced(self) -> Floats:
        """The values on the grid's standard scale, with outliers drawn in."""
        return self.grid.fenced(self.values, self.priors.fence)

    @cached_property
    def codes(self) -> Ints:
        return self.grid.codes(self.values, self.priors.fence)

    @cached_property
    def least_sd(self) -> float:
        """No component may collapse onto a ceiling, or between the values of a coarse score."""
        standard = self.fenced
        distinct, counts = np.unique(standard.round(9), return_counts=True)
        spacing = np.median(np.diff(distinct)) if len(distinct) > 1 else 1.0
        priors, commonest = self.priors, counts.max() / len(standard)
        share = max(priors.least_sd_share, priors.least_sd_at_ceiling * commonest)
        return float(max(priors.least_sd_in_steps * spacing, standard.std() * share))

    def counts(self, levels: Floats) -> Floats:
        """[level, bin] from the probabilities levels[level, value]."""
        return np.array([np.bincount(self.codes, level, SIZE) for level in levels])

    def table(self, counts: Floats, bandwidth: float) -> Floats:
        """The `kernel_table` of these counts. The bandwidth is in steps of the grid."""
        return kernel_table(self.grid.points, counts, bandwidth, self.least_sd, self.priors)

    def is_gaussian(self, levels: Floats) -> bool:
        """Whether two components, weighted by levels[level, value], pass the Jarque-Bera test."""
        statistic = sum(_jarque_bera(self.fenced, level, self.priors.fence) for level in levels)
        return not statistic > self.priors.not_normal

    def top_coded(self) -> Self:
        """With the most extreme subjects drawn in, and a grid that ends near the others."""
        return replace(self, values=disclosure.top_coded(self.values))

    def kernels(self, levels: Floats, bandwidth: float) -> KernelMixture:
        """The two KDEs, given the probabilities levels[level, value].

        A model file keeps them, and smoothing can be undone, so the bins are pooled before it.
        """
        weight = float((levels[1].sum() + 0.5) / (levels.sum() + 1))
        kept = replace(self.top_coded(), margin=0.5)  # room for the outermost kernels
        old, new = (abs(each.grid.scale) * each.grid.step for each in (self, kept))
        bandwidth = float(bandwidth * old / new)  # the same width, in the new grid's steps
        codes = disclosure.pooled(kept.codes, np.arange(len(self.values)))
        counts = np.array([np.bincount(codes, level, SIZE) for level in levels], float)
        table = kept.table(counts, bandwidth)
        log_pooled, log_ratio = kept._log_pooled(counts, bandwidth), table[1] - table[0]
        mass = np.exp(log_pooled)
        mass[[0, -1]] *= 1 / kept.grid.step + 0.5  # with the tails beyond the grid
        return KernelMixture(kept.grid, log_pooled, log_ratio, _balanced(mass, log_ratio, weight))

    def gaussians(self, parts: Floats, weight: float) -> GaussianMixture:
        """The mixture whose components are parts[level, (mean, SD)] on the standard scale."""
        centre, scale = self.grid.centre, self.grid.scale
        normal, abnormal = ((float(centre + m * scale), float(s * abs(scale))) for m, s in parts)
        marker = self.marker
        return GaussianMixture(
            marker.normal or normal, marker.abnormal or abnormal, weight, marker.sign
        )

    def _log_pooled(self, counts: Floats, bandwidth: float) -> Floats:
        """A KDE of all values, with a few subjects spread thinly over and beyond the grid."""
        least = max(self.least_sd / self.grid.step / 2, self.priors.least_bandwidth)
        steps, width = np.arange(SIZE), max(bandwidth, least)
        spread = np.exp(-0.5 * (np.subtract.outer(steps, steps) / width) ** 2)
        pooled = (spread / spread.sum(axis=0)) @ counts.sum(axis=0)
        pooled += self.priors.thin_subjects / (SIZE + 2 / self.grid.step)
        tails = (pooled[0] + pooled[-1]) * (1 / self.grid.step - 0.5)
        return np.asarray(np.log(pooled / (pooled.sum() + tails)))


def _balanced(mass: Floats, log_ratio: Floats, weight: float) -> float:
    """The weight at which a pooled `mass` splits, in this ratio, into two that each sum to 1.
    Where the ratio is so flat that there is none, any `weight` nearly does."""
    from scipy.optimize import brentq

    excess = np.expm1(log_ratio)

    def difference(share: float) -> float:
        return float(mass @ (excess / (1 + share * excess)))

    low, high = 1e-6, 1 - 1e-6
    return (
        float(brentq(difference, low, high)) if difference(low) > 0 > difference(high) else weight
    )


def _jarque_bera(x: Floats, weights: Floats, fence: float) -> float:
    """n (skewness^2 / 6 + excess kurtosis^2 / 24), of weighted values. Both need three values."""
    n = weights.sum()
    if n < 3:  # a lone value far out is an outlier, not a component
        return np.inf if n > 0.5 and (weights @ np.abs(x)) / n > fence / 2 else 0.0
    centred = x - weights @ x / n
    squares = centred * centred
    variance = max(weights @ squares / n, 1e-12)
    skew = weights @ (squares * centred) / n / variance**1.5
    excess = weights @ (squares * squares) / n / variance**2 - 3
    return float(n * (skew**2 / 6 + excess**2 / 24))
