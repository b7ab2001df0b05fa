"""What is learned of the covariates and of each marker from a training cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.cohort import Cohort, Marker, is_observed
from dpmstat.data.disclosure import usual_range
from dpmstat.data.formula.predictors import Predictors, learn_predictors
from dpmstat.data.formula.syntax import Node, columns_of
from dpmstat.data.prepare import adjustment, thin_cells
from dpmstat.data.prepare.direction import (
    Direction,
    change_over_time,
    find_direction,
    group_difference,
)
from dpmstat.data.prepare.readings import Reading
from dpmstat.data.prepare.request import Request
from dpmstat.data.visits.arrangement import Visits, constant_within_subjects, fill
from dpmstat.errors import DataError, FormulaError


class Measured(NamedTuple):
    marker: Marker
    reading: Reading
    values: Floats
    n_lost: int
    """Values that a missing covariate cost."""
    n_atypical: int = 0
    """Controls left out of the adjustment and the z-score scale."""


@dataclass(frozen=True)
class Training:
    """A diagnosed cohort with its covariates."""

    request: Request
    visits: Visits
    covariates: tuple[Predictors, ...] = ()
    filled: tuple[str, ...] = ()

    @property
    def cohort(self) -> Cohort:
        return self.visits.cohort

    @cached_property
    def reference(self) -> Bools:
        """[visit]: where covariate effects are estimated."""
        return self.cohort.is_control if self.request.roles.control else self.cohort.is_first

    @cached_property
    def matrices(self) -> list[Floats]:
        columns = fill(self.visits, self.filled, backwards=True)
        return [predictors.matrix(columns) for predictors in self.covariates]

    def with_covariates(self, sides: Sequence[Node]) -> "Training":
        """Learn each right side's levels and knots."""
        if sides and not (self.request.roles.control or self.request.curves):
            raise DataError(
                f"The effects of {sides[0].text} are estimated on controls, since in patients they "
                "mix with the disease. Name the controls with diagnosis= and control=, or drop the "
                "covariates."
            )
        filled = constant_within_subjects(self.visits, columns_of(*sides))
        columns = fill(self.visits, filled, backwards=True)
        covariates = tuple(learn_predictors(side, columns, self.reference) for side in sides)
        for predictors in covariates:
            if () not in predictors.terms:
                raise FormulaError(
                    f"Adjustment needs the intercept that ~ {predictors.text} removes."
                )
            adjustment.check_collinearity(predictors.matrix(columns), predictors.names)
        return replace(self, covariates=covariates, filled=filled)

    def replay(self, marker: Marker, reading: Reading) -> Measured:
        """Learn nothing."""
        return self._adjusted(marker, reading, reading.read(marker, self.visits.columns))

    def refit(self, marker: Marker, reading: Reading) -> Measured:
        """Learn the adjustment and the z-score scale."""
        return self._fit(marker, reading, reading.read(marker, self.visits.columns))

    def learn(self, marker: Marker, reading: Reading) -> tuple[Measured, Direction]:
        """Learn direction and thresholds too, refusing a marker that cannot be used."""
        raw = reading.read(marker, self.visits.columns)
        _check_varies(marker, raw)
        self._check_controls(marker, reading, raw)
        measured = self._fit(marker, reading, raw)
        if np.nanstd(measured.values) < 1e-9 * np.nanstd(raw):
            raise DataError(
                f"Its covariates determine marker {marker.name!r}; remove it from them."
            )
        measured, direction = self._orient(measured)
        values = self._fitted(measured)
        if marker.kind == "zscore":  # `max` is stored, so must not be one subject's score
            subject = None if self.request.one_visit else self.cohort.subject_of
            values = values.clip(*usual_range(values, subject))
        marker = adjustment.settle_thresholds(measured.marker, values)
        return measured._replace(marker=marker), direction

    def _visits_of(self, group: Bools, usable: Bools) -> Ints:
        """The visits at which the members of a group have a marker."""
        if not self.request.window:
            return np.flatnonzero(group & usable)
        found = self.cohort.next_where(usable, self.request.window)[group]
        return found[found >= 0]

    def _sample(self, group: Bools, values: Floats) -> Floats:
        return values[self._visits_of(group, is_observed(values))]

    def _usable(self, raw: Floats, covariates: int) -> Bools:
        matrix = self.matrices[covariates]
        return is_observed(raw + matrix @ np.ones(matrix.shape[1]))

    def _adjusted(self, marker: Marker, reading: Reading, raw: Floats) -> Measured:
        values = reading.adjust(raw, self.matrices)
        return Measured(marker, reading, values, int(np.isnan(values).sum() - np.isnan(raw).sum()))

    def _fit(self, marker: Marker, reading: Reading, raw: Floats) -> Measured:
        index = reading.covariates
        if index is None and not (reading.learns_mean or reading.learns_sd):
            return self._adjusted(marker, reading, raw)
        usable = is_observed(raw) if index is None else self._usable(raw, index)
        controls = self._visits_of(self.reference, usable)
        adjustment.require_controls(marker.name, len(controls))
        matrix = np.ones((len(controls), 1)) if index is None else self.matrices[index][controls]
        typical = adjustment.typical_controls(raw[controls], matrix)
        if index is not None:
            side, matrix = self.covariates[index], self.matrices[index]
            reading = thin_cells.with_coefficients(
                reading, raw, matrix, side, controls[typical], self.cohort
            )
        measured = self._adjusted(marker, reading, raw)
        marker = adjustment.standardise(marker, reading, measured.values[controls[typical]])
        if index is not None and marker.kind in ("auto", "gmm", "kde"):
            blurred = adjustment.blurred_end(raw, measured.values, self.cohort.subject_of)
            marker = replace(marker, blurred_end=blurred)
        return measured._replace(marker=marker, n_atypical=int((~typical).sum()))

    def _check_controls(self, marker: Marker, reading: Reading, raw: Floats) -> None:
        named = self.request.roles.control
        if (reading.learns_mean or reading.learns_sd) and not named:
            raise DataError(
                f"The z-score of {marker.name!r} is measured against controls. Name them with "
                "diagnosis= and control=, or give mean= and sd= (0 and 1 for ready z-scores)."
            )
        if (index := reading.covariates) is not None:
            usable = self._usable(raw, index)
            matrix, names = self.matrices[index], self.covariates[index].names
            controls = matrix[self._visits_of(self.reference, usable)]
            adjustment.check_estimable(marker.name, names, controls, matrix[usable])
        elif (
            named
            and marker.kind in ("auto", "gmm", "kde")
            and not (self.request.curves or marker.normal)
        ):
            adjustment.require_controls(marker.name, len(self._sample(self.reference, raw)))

    def _orient(self, measured: Measured) -> tuple[Measured, Direction]:
        """Settle which way is worse, and count ordinal levels from the best."""
        marker, values = measured.marker, measured.values
        if marker.kind == "likelihood":
            return measured, Direction(source="formula")
        rising = -values if marker.kind == "ordinal" and marker.sign < 0 else values
        groups = (self._sample(g, rising) for g in (self.cohort.is_control, self.cohort.is_case))
        trend = change_over_time(rising, self.cohort, self.request.disease_time)
        sign, direction = find_direction(marker.name, marker.sign, group_difference(*groups), trend)
        if marker.kind == "ordinal" and sign < 0 and not marker.sign:
            marker, values = replace(marker, levels=marker.levels[::-1]), marker.n_events - values
        return measured._replace(marker=replace(marker, sign=sign), values=values), direction

    def _fitted(self, measured: Measured) -> Floats:
        """The values that the model will be fitted on."""
        if not self.request.one_visit:
            return measured.values
        values = self._sample(self.cohort.is_first, measured.values)
        if not len(values):
            raise DataError(
                f"No subject has {measured.marker.name!r} at baseline; widen baseline_window=."
            )
        return values


def _check_varies(marker: Marker, raw: Floats) -> None:
    seen = raw[is_observed(raw)]
    if not len(seen):
        raise DataError(
            f"Marker {marker.name!r} is missing in every row; remove it from the formula."
        )
    if marker.kind != "likelihood" and np.ptp(seen) == 0:
        value = marker.levels[int(seen[0])] if marker.levels else f"{seen[0]:g}"
        raise DataError(
            f"Marker {marker.name!r} is constant (always {value}), so it says nothing about "
            "progression. Remove it from the formula."
        )
