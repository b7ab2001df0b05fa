"""The result of a curve model, and the tables that come from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dpmstat.arrays import Bools, Floats
from dpmstat.curves.classic import Mixture, Spans, memberships
from dpmstat.curves.description import Z_95, Description, IntervalEstimate, Outline
from dpmstat.curves.parameters import CurveParameters
from dpmstat.curves.placement import Placer, Places, log_likelihoods
from dpmstat.curves.residuals import curve_residuals
from dpmstat.curves.scales import Scales, elapsed
from dpmstat.curves.visits import CurveVisits
from dpmstat.data.cohort import Cohort
from dpmstat.data.formula.syntax import Call, parse
from dpmstat.data.prepare.readings import Reading
from dpmstat.errors import DataError
from dpmstat.markers.residuals import Residuals
from dpmstat.results.base import Fit
from dpmstat.results.meanings import event_meanings
from dpmstat.serialise.tags import stored_as

_EQUAL = 1e-9
"""Subtypes fit equally where the data move no probability by more than this."""
_SAME_SCALE = ("(", "I", "as.numeric", "na_if")


@stored_as("CurveFit")
@dataclass(frozen=True, kw_only=True, eq=False)
class CurveFit(Fit):
    """Monotone curves on a disease time."""

    family = "curves"

    scales: Scales
    parameters: CurveParameters
    description: Description
    split_probability: Floats
    """[marker]"""
    split_frequency: Floats | None = None
    """[marker]: the share of bootstrap resamples that split it."""
    mixture: Mixture | None = None
    """The paper's two-level mixture, where that was fitted."""
    submodels: tuple["CurveFit", ...] = ()

    @property
    def names(self) -> list[str]:
        pairs = zip(self.design.markers, self.design.readings, strict=True)
        return [_label(marker.name, reading) for marker, reading in pairs]

    @property
    def subtypes(self) -> list[int]:
        return list(range(1, len(self.fractions) + 1))

    def event_table(self) -> pd.DataFrame:
        """Each marker's time of fastest change."""
        table = _grid(subtype=self.subtypes, event=self.names)
        table["marker"] = table["event"]
        positions = _columns("position", self.description.position)
        table = table.assign(**positions, **_columns("time", self.description.fastest))
        changes = [f"{meaning} fastest" for meaning in event_meanings(self.design).values()]
        table["meaning"] = changes * len(self.subtypes)
        whole = dict.fromkeys(positions, "Int64") | {"position": "int64"}
        return table.astype(whole).sort_values(["subtype", "position"], ignore_index=True)

    def marker_table(self) -> pd.DataFrame:
        unit, variances = np.abs(self.scales.unit), self.parameters.variances
        noise, offset, drift = np.sqrt(variances.T).round(12) * unit
        change = self.fractions @ np.ptp(self.description.curves.value, axis=2)
        columns = {
            "marker": self.names,
            "kind": "sigmoid" if self.parameters.shape == "sigmoid" else "gaussian process",
            "worse": np.where(self.scales.unit > 0, "higher", "lower"),
            "observed": self.design.account.observed,
            "separation": change / np.hypot(noise, offset),
            "noise_sd": noise,
            "offset_sd": offset,
            "drift_sd": drift / np.sqrt(self.scales.time_unit),
        }
        return pd.DataFrame(columns | self._split_columns())

    def trajectory_table(self, times: ArrayLike | None = None) -> pd.DataFrame:
        """Each curve with its 95% band, which is missing beyond the cohort's times."""
        known, band = self.description.times, self.description.curves
        at = known if times is None else _times(times)
        table = _grid(subtype=self.subtypes, marker=self.names, time=at)
        table["value"] = Outline.of(self.parameters, self.scales, at).curves.ravel()
        for name, end in (("lower", band.lower), ("upper", band.upper)):
            margins = (end - band.value).reshape(-1, len(known))
            between = [np.interp(at, known, margin, np.nan, np.nan) for margin in margins]
            table[name] = table["value"] + np.ravel(between)
        return table

    def log_likelihoods(self, cohort: Cohort) -> Floats:
        """[subject], of the values in their own units."""
        return log_likelihoods(self.parameters, self.scales, self.scales.visits(cohort))

    def places(self, cohort: Cohort, retrospective: bool) -> Places:
        """Missing until a subject has had a marker measured."""
        visits = self.scales.visits(cohort)
        places = Placer(self.parameters).places(visits, retrospective)
        if self.mixture is not None:
            places = places._replace(
                subtypes=self._memberships(self.mixture, visits, places, retrospective)
            )
        for part in places:
            part[~_measured(cohort, retrospective)] = np.nan
        return places

    def residuals(self, cohort: Cohort, retrospective: bool = False) -> Iterator[Residuals]:
        return curve_residuals(Placer(self.parameters), self.scales.visits(cohort), retrospective)

    def prediction_table(self, cohort: Cohort, retrospective: bool) -> pd.DataFrame:
        """A row for each visit of `cohort`."""
        places = self.places(cohort, retrospective)
        decided = np.abs(places.subtypes - self.fractions).max(axis=1) > _EQUAL
        if len(self.fractions) == 1:
            decided = ~np.isnan(places.entry)
        columns = self._time_columns(cohort, places) | {
            "subtype": pd.arrays.IntegerArray(places.subtypes.argmax(axis=1) + 1, ~decided),
            "subtype_probability": np.where(decided, places.subtypes.max(axis=1), np.nan),
            "n_markers": cohort.observed.sum(axis=0),
        }
        return pd.DataFrame(columns)

    def forecast_table(self, cohort: Cohort, horizons: Floats, effects: Floats) -> pd.DataFrame:
        """A row for each subject, marker and horizon. `effects` [marker, visit] are covariates'."""
        last, unit = cohort.starts[1:] - 1, self.scales.unit[:, None]
        future = Placer(self.parameters).future(
            self.scales.visits(cohort), horizons / self.scales.time_unit, self.scales.worst
        )
        centre = self.scales.centre + _latest(effects, cohort).T
        centre[~_measured(cohort, False)[last]] = np.nan
        mean, margin = centre[..., None] + unit * future.mean, Z_95 * np.abs(unit) * future.sd
        table = _grid(subject=cohort.subjects, marker=self.names, horizon=horizons)
        table["time"] = np.repeat(cohort.time[last], mean[0].size) + table["horizon"]
        ends = {"forecast": mean, "lower": mean - margin, "upper": mean + margin}
        return table.assign(**{name: values.ravel() for name, values in ends.items()})

    def _split_columns(self) -> dict[str, Any]:
        columns = {}
        if self.model == "DPMoSt":
            columns["split_probability"] = self.split_probability
        if self.split_frequency is not None and len(self.fractions) > 1:
            columns["split_frequency"] = self.split_frequency
        if self.mixture is not None:
            columns["zero"] = (
                self.scales.centre + self.scales.unit * self.mixture.coefficients[0, :, 0]
            )
            columns["scale"] = self.scales.unit
        return columns

    def _time_columns(self, cohort: Cohort, places: Places) -> dict[str, Any]:
        """Doubt about the curves and the length of the axis widens the intervals."""
        duration = self.scales.duration(self.parameters)
        entry = self.scales.disease_time(self.parameters, places.entry)
        time = entry + elapsed(cohort) if self.scales.shifted else cohort.time + 0 * entry
        doubt = self.description.doubt(entry)
        below, above = (duration * (end - places.entry) for end in (places.lower, places.upper))
        return {
            "disease_time": time,
            "disease_time_lower": time - np.hypot(below, Z_95 * doubt),
            "disease_time_upper": time + np.hypot(above, Z_95 * doubt),
            "disease_time_sd": np.hypot(duration * places.sd, doubt),
        }

    def _memberships(
        self, mixture: Mixture, visits: CurveVisits, places: Places, retrospective: bool
    ) -> Floats:
        subject, moved = (
            visits.subject_of,
            visits._replace(time=visits.time * self.parameters.speed),
        )
        if retrospective:
            whole = Spans(visits.starts[:-1], visits.starts[1:], places.entry[visits.starts[:-1]])
            return memberships(moved, whole, mixture, self.fractions)[subject]
        so_far = Spans(visits.starts[subject], np.arange(len(subject)) + 1, places.entry)
        return memberships(moved, so_far, mixture, self.fractions)


def _label(name: str, reading: Reading) -> str:
    """Curves and forecasts of log(x) must not go by the name of x."""
    node = parse(reading.inputs[0])
    while isinstance(node, Call) and node.function in _SAME_SCALE:
        node = node.arguments[0]
    return node.text if isinstance(node, Call) and name in reading.columns else name


def _grid(**keys: Any) -> pd.DataFrame:
    """Every combination, the last key changing fastest."""
    return pd.MultiIndex.from_product(list(keys.values()), names=list(keys)).to_frame(index=False)


def _times(given: ArrayLike) -> Floats:
    times = np.ravel(given)
    if not (len(times) and times.dtype.kind in "iuf" and np.isfinite(times).all()):
        raise DataError("times= is not valid: give one or more disease times, as finite numbers.")
    return times.astype(float)


def _columns(name: str, estimate: IntervalEstimate) -> dict[str, Floats]:
    ends = {"": estimate.value, "_lower": estimate.lower, "_upper": estimate.upper}
    return {name + end: values.ravel() for end, values in ends.items()}


def _measured(cohort: Cohort, retrospective: bool) -> Bools:
    """[visit]: whether the subject has any marker by then or, if `retrospective`, at all."""
    counts, subject = np.r_[0, cohort.observed.any(axis=0).cumsum()], cohort.subject_of
    until = counts[cohort.starts[subject + 1]] if retrospective else counts[1:]
    return np.asarray(until > counts[cohort.starts[subject]])


def _latest(values: Floats, cohort: Cohort) -> Floats:
    """From [marker, visit] to [marker, subject]: the last value that is not missing."""
    return np.asarray(pd.DataFrame(values.T).groupby(cohort.subject_of).last().to_numpy().T)
