"""An event model's residuals: each value's normal score at a visit's likely stages."""

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.events.model.cells import EXACT, RANGE, UNSCORED, CellScores, stage_cells
from dpmstat.events.model.features import Features
from dpmstat.events.model.noise import Noise
from dpmstat.events.model.parameters import Parameters
from dpmstat.markers.marker_models import LOG_ROOT_2PI
from dpmstat.markers.residuals import Residuals, States

_FARTHEST = 40.0
"""Stands for the open end of a range."""


class StageResiduals:
    """Holds, by [subtype, stage, marker], what is the same for every batch of visits."""

    def __init__(self, parameters: Parameters, noise: Noise | None) -> None:
        layout = parameters.emissions.layout
        shape = (*parameters.exists.shape, layout.n_markers)
        self._row, self._mean = np.zeros(shape, np.int64), np.zeros(shape)
        self._progress = np.zeros(shape)
        for subtype, position in enumerate(parameters.position):
            row, mean = stage_cells(layout, position)
            stages = np.arange(shape[1]).clip(max=len(row) - 1)
            self._row[subtype], self._mean[subtype] = row[stages], mean[stages]
            change = (row - row[0] + mean - mean[0])[stages]
            self._progress[subtype] = change / change[-1]
        self._first_row, self._n_rows = row[0], row[-1] - row[0] + 1
        self._drift = np.zeros(layout.n_markers) if noise is None else noise.drift
        self._loading = np.zeros((layout.n_markers, 0)) if noise is None else noise.loading

    def of(
        self,
        batch: Features,
        cells: CellScores,
        observed: Bools,
        filtered: Floats,
        smoothed: Floats | None,
    ) -> Residuals:
        """From observed[visit, marker], and the posteriors [subtype, visit, stage] of `States`."""
        measured = np.asarray(observed.any(axis=1))
        whole = None if smoothed is None else smoothed.swapaxes(0, 1)
        states = States.of(filtered.swapaxes(0, 1), whole, batch.starts, measured)
        at: tuple[Ints, Ints] = states.subtype, states.place
        means, variances = self._moments(cells, observed)
        cell = self._row[at] + means.shape[1] * np.arange(batch.n_visits)[:, None, None]
        progress, expected = self._progress[at], self._mean[at]
        if self._drift.any():
            expected += progress * (self._drift * self._time_abnormal(batch, filtered))[:, None]
        return Residuals(
            states=states,
            mean=(means.take(cell) - expected) * observed[:, None],
            variance=variances.take(cell),
            progress=progress,
            observed=observed,
            is_exact=cells.kind == EXACT,
            loading=self._loading,
        )

    def _moments(self, cells: CellScores, observed: Bools) -> tuple[Floats, Floats]:
        """[visit, row]: the mean and variance of the score."""
        mean, variance = cells.low.copy(), np.zeros(cells.low.shape)
        ranges = np.repeat(cells.kind == RANGE, self._n_rows, axis=1)
        low, high = (end[ranges].clip(-_FARTHEST, _FARTHEST) for end in (cells.low, cells.high))
        log_scale = LOG_ROOT_2PI + np.maximum(cells.log_mass[ranges], -600)
        first, second = np.exp(-(low**2) / 2 - log_scale), np.exp(-(high**2) / 2 - log_scale)
        mean[ranges] = inside = np.clip(first - second, low, high)
        variance[ranges] = np.clip(1 + low * first - high * second - inside**2, 0, 1)
        for marker in np.flatnonzero((observed & (cells.kind == UNSCORED)).any(axis=0)):
            rows = self._first_row[marker] + np.arange(self._n_rows[marker])
            mean[:, rows] = _deviance_residuals(cells.log_weight[:, rows])
        return mean, variance

    def _time_abnormal(self, batch: Features, probability: Floats) -> Floats:
        """[visit, marker]: about how long it has drifted, if it is abnormal now."""
        abnormal = (probability @ self._progress).sum(axis=0)
        total = (np.roll(abnormal, 1, axis=0) * batch.elapsed[:, None]).cumsum(axis=0)
        first = batch.starts[batch.subject_of]
        followed = (batch.time - batch.time[first])[:, None]
        return np.asarray(np.minimum((total - total[first]) / np.maximum(abnormal, 0.01), followed))


def _deviance_residuals(log_likelihood: Floats) -> Floats:
    """[visit, level], for the user's own likelihoods, which have no scores."""
    side = np.sign(log_likelihood.argmax(axis=1)[:, None] - np.arange(log_likelihood.shape[1]))
    return np.asarray(side * np.sqrt(2 * (log_likelihood.max(axis=1)[:, None] - log_likelihood)))
