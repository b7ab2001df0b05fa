"""An event model's likelihood, parted into its z-score markers' margins and their copula.

A z-score term says how its values are distributed, and is wrong about a floor, a skew or a heavy
tail. A subtype can make up for that. By Sklar's theorem a density is the product of its margins and
a copula, which reads only the values' ranks. So the margins can be exchanged for better ones, and
what a subtype then gains comes from how the markers go together.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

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
    cells = {m: cohort.values[m] for m, marker in enumerate(markers) if marker.at}
    by_visit = sum(_each_alone(fit, cohort, cells).values(), np.zeros(cohort.n_visits))
    return np.add.reduceat(by_visit, cohort.starts[:-1])


def log_copula(
    fit: Model, training: Cohort, cohort: Cohort, score: Callable[[Cohort], Floats]
) -> Floats:
    """[subject]: the log-likelihood `score` of `fit`, less its `log_margins`.

    Each z-score marker's value is first moved to the quantile of the fit's own margin that its rank
    has among the first visits of `training`. Ties share their middle rank.
    """
    markers, values = fit.result_.design.markers, list(cohort.values)
    grids = {m: _grid(marker) for m, marker in enumerate(markers) if marker.at}
    for m, log_density in _each_alone(fit, cohort, grids).items():
        firsts = training.values[m][training.first_where(~np.isnan(training.values[m]))]
        seen, counts = np.unique(firsts, return_counts=True)
        ranks = np.interp(values[m], seen, _middle_shares(counts.astype(float)))
        values[m] = np.interp(ranks, _middle_shares(np.exp(log_density)), grids[m])
    moved = replace(cohort, values=tuple(values))
    return score(moved) - log_margins(fit, markers, moved)


def _middle_shares(weights: Floats) -> Floats:
    return np.asarray((weights.cumsum() - weights / 2) / weights.sum())


def _grid(marker: Marker) -> Floats:
    """Rising values, in the marker's units."""
    assert marker.mean is not None and marker.sd is not None and marker.max is not None
    z = np.linspace(-_BEYOND, marker.max + _BEYOND, _GRID_POINTS)
    return np.sort(marker.mean + marker.sign * marker.sd * z)


def _each_alone(fit: Model, like: Cohort, values: Mapping[int, Floats]) -> dict[int, Floats]:
    """For each marker, the log density of each of its `values` as a subject's only measurement."""
    found = {}
    for marker, own in values.items():
        row, nobody = np.arange(len(own)), np.zeros(len(own), bool)
        blank = [np.full((len(own), *column.shape[1:]), np.nan) for column in like.values]
        subjects = Cohort(
            values=(*blank[:marker], own, *blank[marker + 1 :]),
            rows=row,
            starts=np.arange(len(own) + 1),
            time=np.zeros(len(own)),
            subjects=row,
            labels=np.full(len(own), ""),
            is_control=nobody,
            is_case=nobody,
        )
        found[marker] = fit._log_likelihoods(subjects)
    return found
