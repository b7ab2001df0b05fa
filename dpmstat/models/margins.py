"""An event model's likelihood, parted into its z-score markers' margins and their copula.

A z-score term says how its values are distributed, and is wrong about a floor, a skew or a heavy
tail. A subtype can make up for that. By Sklar's theorem a density is the product of its margins and
a copula, which reads only the values' ranks. So the margins can be exchanged for better ones, and
what a subtype then gains comes from how the markers go together.
"""

from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from dpmstat.arrays import Floats
from dpmstat.data.cohort import Cohort, Marker
from dpmstat.data.prepare.design import Design
from dpmstat.models.base import Model

_GRID_POINTS = 200
_BEYOND = 5.0
"""The grid of a margin reaches so many SDs beyond the marker's lowest and highest mean."""


def has_z_scores(design: Design) -> bool:
    return any(marker.at for marker in design.markers)


def log_margins(fit: Model, markers: tuple[Marker, ...], cohort: Cohort) -> Floats:
    """[subject]: the summed log densities under `fit` of the values of those `markers` that are
    z-scores, each value taken as all that is known of a new subject."""
    by_visit = np.zeros(cohort.n_visits)
    for m in (m for m, marker in enumerate(markers) if marker.at):
        by_visit += _log_margin(fit, cohort, m, cohort.values[m])
    return np.add.reduceat(by_visit, cohort.starts[:-1])


class _Margin(NamedTuple):
    """One z-score marker's distribution, in the training subjects and under a fit."""

    seen: Floats
    """The distinct values of first visits."""
    seen_share: Floats
    """The share below each; ties count half."""
    grid: Floats
    log_density: Floats
    """[grid]: under the fit."""

    @classmethod
    def of(cls, fit: Model, training: Cohort, m: int) -> Self:
        values, grid = training.values[m], _grid(fit.result_.design.markers[m])
        firsts = values[training.first_where(~np.isnan(values))]
        seen, counts = np.unique(firsts, return_counts=True)
        shares = _middle_shares(counts.astype(float))
        return cls(seen, shares, grid, _log_margin(fit, training, m, grid))

    def moved(self, values: Floats) -> Floats:
        """The fit's quantiles at the ranks of `values`."""
        ranks = np.interp(values, self.seen, self.seen_share)
        return np.asarray(np.interp(ranks, _middle_shares(np.exp(self.log_density)), self.grid))


@dataclass(frozen=True, eq=False)
class ZScoreCopula:
    """What a fit says beyond the margins of its z-score markers."""

    fit: Model
    margins: dict[int, _Margin]

    @classmethod
    def of(cls, fit: Model, training: Cohort) -> Self:
        """With each path's end, `max`, lowered by whole SDs for as long as that fits better.

        The default end is a high quantile of the values, noise included. Where it overshoots, a
        second subtype that passes the last threshold later would make up for it.
        """
        markers, firsts = fit.result_.design.markers, training.select_visits(training.is_first)
        z_scores = (m for m, marker in enumerate(markers) if marker.at)
        best = cls(fit, {m: _Margin.of(fit, training, m) for m in z_scores})
        highest = best.log_densities(firsts).sum()
        for m in best.margins:
            while (lower := best._lowered(m, training)) is not None:
                if (score := lower.log_densities(firsts).sum()) <= highest:
                    break
                best, highest = lower, score
        return best

    def log_densities(self, cohort: Cohort, predictive: bool = False) -> Floats:
        """[subject]: the log-likelihood of the moved values, less that of their margins. With
        `predictive` it is the likelihood by which folds are judged."""
        values, by_visit = list(cohort.values), np.zeros(cohort.n_visits)
        for m, margin in self.margins.items():
            values[m] = margin.moved(values[m])
            by_visit += np.nan_to_num(np.interp(values[m], margin.grid, margin.log_density))
        score = self.fit._log_predictive if predictive else self.fit._log_likelihoods
        whole = score(replace(cohort, values=tuple(values)))
        return np.asarray(whole - np.add.reduceat(by_visit, cohort.starts[:-1]))

    def _lowered(self, m: int, training: Cohort) -> Self | None:
        """With the path of marker `m` ending one SD lower, if that is above its last threshold."""
        result = self.fit.result_
        markers = list(result.design.markers)
        top = markers[m].max
        if top is None or top - 1 <= markers[m].at[-1]:
            return None
        markers[m] = replace(markers[m], max=top - 1)
        fit = copy(self.fit)
        fit.result_ = replace(result, design=replace(result.design, markers=tuple(markers)))
        return replace(self, fit=fit, margins=self.margins | {m: _Margin.of(fit, training, m)})


def _middle_shares(weights: Floats) -> Floats:
    return np.asarray((weights.cumsum() - weights / 2) / weights.sum())


def _grid(marker: Marker) -> Floats:
    """Rising values, in the marker's units."""
    assert marker.mean is not None and marker.sd is not None and marker.max is not None
    z = np.linspace(-_BEYOND, marker.max + _BEYOND, _GRID_POINTS)
    return np.sort(marker.mean + marker.sign * marker.sd * z)


def _log_margin(fit: Model, like: Cohort, marker: int, values: Floats) -> Floats:
    """The log density of each of a marker's `values`, as a subject's only measurement."""
    row, nobody = np.arange(len(values)), np.zeros(len(values), bool)
    blank = [np.full((len(values), *column.shape[1:]), np.nan) for column in like.values]
    subjects = Cohort(
        values=(*blank[:marker], values, *blank[marker + 1 :]),
        rows=row,
        starts=np.arange(len(values) + 1),
        time=np.zeros(len(values)),
        subjects=row,
        labels=np.full(len(values), ""),
        is_control=nobody,
        is_case=nobody,
    )
    return fit._log_likelihoods(subjects)
