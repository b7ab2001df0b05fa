"""The data under a `Noise`: each *cell*, one marker at one visit, as normal scores at each level.

The likelihood of a visit is the product of its markers' own, times the copula's ratio: the joint
Gaussian density of the scores, or probability of their ranges, over the product of marginal ones.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.data.cohort import is_observed
from dpmstat.events.model.features import Features
from dpmstat.events.model.layout import EventLayout, stage_levels, z_means
from dpmstat.jit.kernel import subroutine
from dpmstat.markers.marker_models import LOG_ROOT_2PI, MarkerModel, log_normal_mass
from dpmstat.markers.normal_scores import normal_scores

UNSCORED, EXACT, RANGE = 0, 1, 2
"""The kinds of cell. An unscored one is missing, or holds the user's own likelihoods."""
_FAR_TAIL = 30.0
"""Beyond so many SDs, where erfc soon underflows, a Gaussian's tail is taken as exponential."""
_ROUNDING = 1e-9
"""A range of scores no wider than this is a point."""
_NARROW = 1e-4
"""Across a range of so few SDs, a Gaussian density is taken as level."""


class CellScores(NamedTuple):
    """A *row* is one level of one marker; a z-score has a single row."""

    kind: Ints
    """[visit, marker]"""
    log_weight: Floats
    """[visit, row]: the marker's own log-likelihood, less its part of `Features.base`. For an exact
    cell, that is already divided by exp(-score^2 / 2)."""
    low: Floats
    """[visit, row]: the score, or the lower end of its range."""
    high: Floats
    log_mass: Floats
    """[visit, row]: the marginal log-probability of a range."""

    def take(self, visits: slice) -> "CellScores":
        return CellScores(self.kind[visits], *(each[visits] for each in self[1:]))


class StageCells(NamedTuple):
    """[stage, marker]: where its score is in `CellScores`, and what is to be taken from that."""

    row: Ints
    mean: Floats
    """That of a z-score; otherwise 0."""


def cells_of(
    features: Features, models: Sequence[MarkerModel], columns: tuple[Floats, ...]
) -> CellScores:
    """From each marker's values, and the features that were made of them."""
    layout, first = features.layout, _first_rows(features.layout)
    kind = np.full((layout.n_markers, features.n_visits), UNSCORED, np.int8)
    log_weight, low, high, log_mass = tables = np.zeros((4, first[-1], features.n_visits))
    for marker, (model, column) in enumerate(zip(models, columns, strict=True)):
        rows, seen = slice(first[marker], first[marker + 1]), np.flatnonzero(is_observed(column))
        if not layout.is_zscore[marker]:
            log_weight[rows][1:] = features.values[layout.rows_of(marker)].cumsum(axis=0)
        scores = normal_scores(model, column[seen])
        if scores is None:
            continue
        is_point = scores.high <= scores.low + _ROUNDING
        is_exact = (is_point & np.isfinite(scores.low)).all(axis=0)
        kind[marker, seen] = np.where(is_exact, EXACT, RANGE)
        ruled_out = is_point & ~is_exact  # such a reading says nothing of the other markers
        low[rows, seen] = np.where(ruled_out, -np.inf, scores.low)
        high[rows, seen] = np.where(ruled_out, np.inf, scores.high)
        exact, ranges = seen[is_exact], seen[~is_exact]
        log_weight[rows, exact] += low[rows, exact] ** 2 / 2
        log_mass[rows, ranges] = log_normal_mass(low[rows, ranges], high[rows, ranges])
    return CellScores(kind.T.copy(), *(table.T.copy() for table in tables))


def stage_cells(layout: EventLayout, position: Ints) -> StageCells:
    """Under one order, for the stages that it has."""
    n_stages = position.max() + 1
    levels = stage_levels(layout, position)[:n_stages] * ~layout.is_zscore
    mean = np.zeros(levels.shape)
    for marker in np.flatnonzero(layout.is_zscore).tolist():
        mean[:, marker] = z_means(layout, position, marker)[:n_stages]
    return StageCells(levels + _first_rows(layout)[:-1], mean)


def _first_rows(layout: EventLayout) -> Ints:
    return np.cumsum([0, *np.where(layout.is_zscore, 1, layout.n_levels)])


@subroutine
def truncated_normal(low: float, high: float) -> tuple[float, float, float]:
    """Of a standard normal kept to a range: the range's log-probability, the mean, and one less
    the variance."""
    sign = 1.0
    if low < -high:
        sign, low, high = -1.0, -high, -low
    width, middle = high - low, (low + high) / 2
    if width < _NARROW:
        return math.log(max(width, 1e-300)) - middle**2 / 2 - LOG_ROOT_2PI, sign * middle, 1.0
    if low > _FAR_TAIL:
        inside = -math.expm1(-width * middle) / (low + 1 / low)
        return math.log(inside) - low**2 / 2 - LOG_ROOT_2PI, sign * min(low + 1 / low, middle), 1.0
    if low == -np.inf:
        return 0.0, 0.0, 0.0
    mass, first = math.erfc(low / math.sqrt(2)) / 2, math.exp(-(low**2) / 2 - LOG_ROOT_2PI)
    second = low * first
    if high < np.inf:
        density = math.exp(-(high**2) / 2 - LOG_ROOT_2PI)
        mass -= math.erfc(high / math.sqrt(2)) / 2
        first, second = first - density, second - high * density
    mean = first / mass
    return math.log(mass), sign * mean, min(max(mean**2 - second / mass, 0.0), 1.0)
