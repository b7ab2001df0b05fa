"""The distribution of each marker at a subject's later visits, forecast from the first alone."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import ndtr

from dpmstat.arrays import Floats
from dpmstat.curves.description import Z_95
from dpmstat.data.cohort import Cohort
from dpmstat.events.model.layout import stage_levels, z_means
from dpmstat.events.predict import staging
from dpmstat.markers.normal_scores import normal_scores
from dpmstat.results.base import Fit
from dpmstat.results.curves import CurveFit
from dpmstat.results.events import EventFit

_MOST_NUMBERS = 2**21
"""Of the transition matrices that are held at once."""
_HORIZONS = 25
"""At which curves are forecast; between them, forecasts are interpolated."""


class Predictive(ABC):
    """A marker's values are rounded to a `grid`, which runs from healthy to ill. A *cut* lies
    between each two points of it."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort
        self.first = cohort.select_visits(cohort.is_first)
        self.elapsed = cohort.time - self.first.time[cohort.subject_of]

    @abstractmethod
    def beyond(self, marker: int, grid: Floats) -> Floats:
        """[visit, cut]: the chance of a value on the ill side."""

    @abstractmethod
    def thresholds(self, marker: int, grid: Floats) -> dict[str, int]:
        """For each of the marker's events, the cut beyond which a value looks as if it had
        happened."""


def predictive_of(fit: Fit, cohort: Cohort) -> Predictive:
    if isinstance(fit, CurveFit):
        return _OnCurves(fit, cohort)
    assert isinstance(fit, EventFit)
    return _OnTimeline(fit, cohort)


def _nearest_cut(grid: Floats, value: float) -> int:
    return int(np.abs((grid[1:] + grid[:-1]) / 2 - value).argmin())


class _OnTimeline(Predictive):
    """The first visit's stage is carried forward by exp(tQ). A subject's lasting offsets are left
    out: they average to nothing, and cancel from a change."""

    def __init__(self, fit: EventFit, cohort: Cohort) -> None:
        super().__init__(cohort)
        self.fit = fit
        parts = staging.stage(fit.marker_models, fit.parameters, self.first, noise=fit.noise)
        start = np.concatenate([part.probability for part in parts], axis=1)[:, cohort.subject_of]
        transitions, size = (
            fit.parameters.required_transitions,
            _MOST_NUMBERS // start.shape[2] ** 2,
        )
        runs = np.array_split(np.arange(cohort.n_visits), cohort.n_visits // max(size, 1) + 1)
        carried = (
            np.einsum("cvk,cvkl->cvl", start[:, run], transitions.matrices(self.elapsed[run]))
            for run in runs
        )
        self.probability = np.concatenate(list(carried), axis=1)
        """[subtype, visit, stage]"""

    def beyond(self, marker: int, grid: Floats) -> Floats:
        fit, scores = self.fit, self._scores(marker, grid)
        if fit.layout.is_zscore[marker]:
            means = np.array([z_means(fit.layout, position, marker) for position in fit.position])
            by_stage = _beyond(scores[:, 0, None, None] - means[..., None])
            return np.asarray((self.probability @ by_stage).sum(axis=0))
        levels = np.array([stage_levels(fit.layout, p)[:, marker] for p in fit.position])
        beyond = (self.probability @ _beyond(scores)[levels]).sum(axis=0)
        if fit.noise is not None and (drift := fit.noise.drift[marker]):
            abnormal = np.einsum("cvk,ck->v", self.probability, levels > 0)
            beyond += self._drifted(abnormal, scores[:, 1], drift)
        return np.asarray(beyond)

    def thresholds(self, marker: int, grid: Floats) -> dict[str, int]:
        """A z-score has its own; otherwise the cut that best parts two levels (Youden's index)."""
        term, scores = self.fit.design.markers[marker], self._scores(marker, grid)
        if term.at:
            cuts = [int(np.abs(scores[:, 0].mean(axis=0) - z).argmin()) for z in term.at]
        elif term.levels:
            cuts = list(range(term.n_events))
        else:
            cuts = np.diff(_beyond(scores), axis=0).argmax(axis=1).tolist()
        return dict(zip(term.events, cuts, strict=True))

    def _scores(self, marker: int, grid: Floats) -> Floats:
        """[(below, above), level, cut]: the normal scores next to each cut."""
        scores = normal_scores(self.fit.marker_models[marker], grid)
        assert scores is not None
        return np.array([scores.high[:, :-1], scores.low[:, 1:]])

    def _drifted(self, abnormal: Floats, scores: Floats, drift: float) -> Floats:
        """[visit, cut]: what drift adds, summed over the visit at which the marker turned."""
        cohort, visit = self.cohort, np.arange(self.cohort.n_visits)
        turned = np.where(cohort.is_first, abnormal, np.diff(abnormal, prepend=0))
        number = visit - cohort.starts[cohort.subject_of]
        added = np.zeros((cohort.n_visits, scores.shape[1]))
        for lag in range(1, number.max() + 1):
            now = visit[number >= lag]
            shift = drift * (cohort.time[now] - cohort.time[now - lag])
            rise = _beyond(scores[:, None] - shift[:, None]) - _beyond(scores)
            added[now] += turned[now - lag, None] * rise
        return added


def _beyond(scores: Floats) -> Floats:
    return np.asarray(ndtr(-scores).mean(axis=0))


class _OnCurves(Predictive):
    """The Gaussian forecasts that `forecast` gives, of values adjusted for covariates."""

    def __init__(self, fit: CurveFit, cohort: Cohort) -> None:
        super().__init__(cohort)
        self.fit = fit
        horizons = self.elapsed.max() * np.linspace(0, 1, _HORIZONS) ** 2
        no_effects = np.zeros((len(fit.names), cohort.n_subjects))
        table = fit.forecast_table(self.first, horizons, no_effects)
        moments = np.array([table["forecast"], (table["upper"] - table["forecast"]) / Z_95])
        moments = moments.reshape(2, cohort.n_subjects, len(fit.names), _HORIZONS)
        place = np.interp(self.elapsed, horizons, np.arange(_HORIZONS))
        low = np.minimum(place.astype(int), _HORIZONS - 2)
        before, after = (moments[:, cohort.subject_of, :, step] for step in (low, low + 1))
        self.mean, self.sd = (before + (place - low)[:, None, None] * (after - before)).swapaxes(
            0, 1
        )
        """[visit, marker]"""

    def beyond(self, marker: int, grid: Floats) -> Floats:
        cuts, sign = (grid[1:] + grid[:-1]) / 2, np.sign(grid[-1] - grid[0])
        return np.asarray(ndtr(sign * (self.mean[:, [marker]] - cuts) / self.sd[:, [marker]]))

    def thresholds(self, marker: int, grid: Floats) -> dict[str, int]:
        """Halfway along the mean curve's rise."""
        curve = self.fit.fractions @ self.fit.description.curves.value[:, marker]
        return {self.fit.names[marker]: _nearest_cut(grid, (curve[0] + curve[-1]) / 2)}
