"""Data preparation: learned once from a table and a formula, then replayed on new data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from dpmstat.arrays import Bools, Floats
from dpmstat.data.checks import guards
from dpmstat.data.checks.mixed_units import refuse_mixed_units
from dpmstat.data.checks.outliers import Screened, screen
from dpmstat.data.checks.profiles import (
    Profile,
    Scale,
    learn_profiles,
    scale_of,
    widened,
    with_directions,
)
from dpmstat.data.cohort import Cohort, Marker, Roles
from dpmstat.data.formula.predictors import Predictors
from dpmstat.data.formula.syntax import columns_of, parse_formula
from dpmstat.data.formula.terms import Term, check_events, read_terms
from dpmstat.data.prepare.account import Account, take_account
from dpmstat.data.prepare.direction import Direction
from dpmstat.data.prepare.notes import write_doubts, write_notes
from dpmstat.data.prepare.readings import UNADJUSTED, Reading, plan_readings, settle_kind
from dpmstat.data.prepare.request import Request, formulas
from dpmstat.data.prepare.severity import learn_markers
from dpmstat.data.prepare.training import Measured, Training
from dpmstat.data.tables.frames import as_table
from dpmstat.data.visits.arrangement import (
    Visits,
    arrange_every_row,
    arrange_for_fit,
    check_labels,
    diagnose,
    fill,
)
from dpmstat.data.wording import listing
from dpmstat.errors import DataError, FormulaError
from dpmstat.serialise.tags import stored_as


@stored_as("Design")
@dataclass(frozen=True, kw_only=True)
class Design:
    """How a table becomes a Cohort. It holds no subject's data."""

    formula: tuple[str, ...]
    roles: Roles
    markers: tuple[Marker, ...]
    readings: tuple[Reading, ...]
    """[marker]"""
    directions: tuple[Direction, ...]
    """[marker]"""
    covariates: tuple[Predictors, ...]
    filled: tuple[str, ...]
    """Covariate columns that are constant within subjects."""
    profiles: tuple[Profile, ...]
    gaps: Scale | None
    """Of the time between visits, where the model links them."""
    dated: bool
    """Whether the time column held dates or durations, which become years."""
    account: Account
    notes: tuple[str, ...]
    """Sentences for the summary."""

    @property
    def time_unit(self) -> str:
        """What to call the unit of time: "years" for dates, else the time column's name."""
        return "years" if self.dated else self.roles.time or ""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that markers and covariates read."""
        return _columns(self.readings, self.covariates)

    def apply(
        self, data: Any, *, diagnosis: bool = False, accept_scale: bool = False, warn: bool = False
    ) -> Cohort:
        """Replay on new data, keeping every row. No visit's values depend on a later visit.

        Where the model links visits, an exact copy of a row is kept but adds no evidence. With
        `warn`, the cells that are set aside are named in a warning.
        """
        screened = self.screen(data, accept_scale=accept_scale, diagnosis=diagnosis)
        if warn:
            screened.warn("predict with accept_scale=True, or fit with accept(x) in the formula")
        visits = screened.visits
        matrices = self._matrices(visits)
        pairs = zip(self.markers, self.readings, strict=True)
        values = tuple(r.adjust(r.read(m, visits.columns), matrices) for m, r in pairs)
        if self.gaps is not None:
            values = _counted_once(values, visits.cohort.is_repeat)
        return replace(diagnose(visits, self.roles) if diagnosis else visits.cohort, values=values)

    def screen(self, data: Any, *, accept_scale: bool = False, diagnosis: bool = False) -> Screened:
        """Every row of new data, checked against training and without its wrong cells."""
        measured = [reading.columns for reading in self.readings]
        linked = self.gaps is not None or any(side.reads_baseline for side in self.covariates)
        visits = arrange_every_row(
            as_table(data), self.roles, self.columns, measured, linked=linked, diagnosis=diagnosis
        )
        screened = self._screened(visits, accept_scale)
        if not accept_scale:
            guards.check_gaps(self.gaps, visits.cohort, self.roles.time)
        return screened

    def screen_training(self, data: Any) -> Screened:
        """The table that this design was learned from, without its wrong cells."""
        return screen(self.profiles, arrange_for_fit(as_table(data), self.roles, self.columns))

    def covariate_effects(self, visits: Visits) -> Floats:
        """[marker, visit]: what adjustment takes from each value, measured or not."""
        zero, matrices = np.zeros(visits.cohort.n_visits), self._matrices(visits)
        return -np.array([reading.adjust(zero, matrices) for reading in self.readings])

    def _matrices(self, visits: Visits) -> list[Floats]:
        covariates = fill(visits, self.filled, backwards=False)
        return [predictors.matrix(covariates) for predictors in self.covariates]

    def _screened(self, visits: Visits, accept_scale: bool) -> Screened:
        guards.check_codes(self.profiles, visits.columns)
        guards.check_covariates(_columns((), self.covariates), visits)
        if accept_scale:
            return Screened(visits)
        screened = screen(self.profiles, visits, is_new=True)
        guards.check_new_data(
            self.profiles, visits.distinct, screened.visits.distinct, self._describe
        )
        return screened

    def _describe(self, column: str) -> str:
        for marker, reading in zip(self.markers, self.readings, strict=True):
            if column in reading.columns:
                return f"Marker {marker.name!r}" + f" (column {column!r})" * (marker.name != column)
        return f"Covariate {column!r}"


def _counted_once(values: tuple[Floats, ...], repeats: Bools) -> tuple[Floats, ...]:
    return tuple(np.where(repeats, np.nan, v.T).T for v in values) if repeats.any() else values


def prepare(
    data: Any,
    formula: str | Sequence[str],
    roles: Roles,
    *,
    visits: Literal["all", "baseline"] = "all",
    baseline_window: float | None = None,
    like: Design | None = None,
    fixed: Design | None = None,
    disease_time: bool = False,
    curves: bool = False,
    warn: bool = False,
) -> tuple[Design, Cohort]:
    """Learn a design from a table, and return it with the cohort of all visits.

    With `visits="baseline"`, the account describes `cohort.baseline(baseline_window)`, and the
    visits that represent controls and cases take missing markers from within the window too.
    `like` keeps a design's kinds, directions, levels and thresholds and refits the rest;
    `fixed` refits nothing. `disease_time` says that time compares between subjects. `warn`
    names the cells that are set aside.
    """
    request = Request(
        formula=formulas(formula),
        roles=roles,
        one_visit=visits == "baseline",
        window=baseline_window if visits == "baseline" else None,
        disease_time=disease_time,
        curves=curves,
        warn=warn,
    )
    if fixed is not None:
        return _replay(as_table(data), request, fixed)
    return (
        _learn(as_table(data), request) if like is None else _refit(as_table(data), request, like)
    )


def _learn(table: pd.DataFrame, request: Request) -> tuple[Design, Cohort]:
    headers = [str(header) for header in table.columns if header not in table.index.names]
    terms = read_terms(request.formula, headers, request.roles)
    used = columns_of(*(node for term in terms for node in (*term.inputs, term.right) if node))
    visits = _diagnosed(table, request, used, [columns_of(*term.inputs) for term in terms])
    _check_roles(visits, request)
    open_ended = [node for term in terms if not term.marker.levels for node in term.inputs]
    sides = [term.right for term in terms if term.right and term.marker.kind not in UNADJUSTED]
    profiles = learn_profiles(open_ended, dict.fromkeys(sides), visits, [request.roles.time])
    refuse_mixed_units(profiles, visits)
    doubted = screen(profiles, visits)
    training, measured, directions = _learn_markers(terms, Training(request, doubted.visits))
    # Only now is it known which way is worse, and so which far values are those of the really ill.
    profiles = with_directions(profiles, _rising(measured, directions), doubted.visits)
    screened = screen(profiles, visits)
    if screened.cells != doubted.cells:
        training, measured, directions = _learn_markers(terms, Training(request, screened.visits))
    check_events(sum(m.marker.n_events for m in measured))
    design, cohort = _assemble(training, measured, directions, profiles, screened)
    return replace(design, notes=(*design.notes, *write_doubts(training, profiles))), cohort


def _learn_markers(
    terms: list[Term], training: Training
) -> tuple[Training, tuple[Measured, ...], tuple[Direction, ...]]:
    columns, curves = training.visits.columns, training.request.curves
    markers = [settle_kind(term, columns, curves) for term in terms]
    readings, sides = plan_readings(terms, markers)
    training = training.with_covariates(sides)
    measured, directions = zip(*learn_markers(training, markers, readings), strict=True)
    return training, measured, directions


def _rising(measured: Sequence[Measured], directions: Sequence[Direction]) -> dict[str, Floats]:
    """For each column, the marker that reads it with the fewest others, rising with disease.
    Markers whose direction is in doubt are left out."""
    clear = (m for m, direction in zip(measured, directions, strict=True) if direction.is_clear)
    plainest_last = sorted(clear, key=lambda m: -len(m.reading.columns))
    return {
        name: m.marker.rising(m.values)
        for m in plainest_last
        if m.values.ndim == 1
        for name in m.reading.columns
    }


def _refit(table: pd.DataFrame, request: Request, like: Design) -> tuple[Design, Cohort]:
    screened = screen(like.profiles, _visits_like(like, table, request))
    training = Training(request, screened.visits, like.covariates, like.filled)
    measured = list(map(training.refit, like.markers, like.readings))
    return _assemble(training, measured, like.directions, like.profiles, screened)


def _replay(table: pd.DataFrame, request: Request, fixed: Design) -> tuple[Design, Cohort]:
    visits = _visits_like(fixed, table, request)
    _check_roles(visits, request)
    fixed._screened(visits, accept_scale=False)
    profiles = tuple(widened(profile, visits) for profile in fixed.profiles)
    screened = screen(profiles, visits)
    training = Training(request, screened.visits, fixed.covariates, fixed.filled)
    measured = list(map(training.replay, fixed.markers, fixed.readings))
    design, cohort = _assemble(training, measured, fixed.directions, profiles, screened)
    origin = "The markers and their adjustment come from another fit, unchanged."
    return replace(design, notes=(origin, *design.notes)), cohort


def _visits_like(design: Design, table: pd.DataFrame, request: Request) -> Visits:
    if list(map(parse_formula, request.formula)) != list(map(parse_formula, design.formula)):
        raise FormulaError(f"Reused markers need their own formula: {listing(design.formula)}.")
    return _diagnosed(table, request, design.columns, [r.columns for r in design.readings])


def _diagnosed(
    table: pd.DataFrame, request: Request, used: tuple[str, ...], markers: list[tuple[str, ...]]
) -> Visits:
    visits = arrange_for_fit(table, request.roles, used, markers)
    return replace(visits, cohort=diagnose(visits, request.roles))


def _check_roles(visits: Visits, request: Request) -> None:
    check_labels(visits.cohort, request.roles)
    time = request.roles.time
    if time and request.disease_time and visits.columns.kind(time) == "dates":
        raise DataError(f"Dates in {time!r} cannot be disease times; give the time since onset.")


def _is_dated(visits: Visits, time: str | None) -> bool:
    return time is not None and visits.columns.kind(time) in ("dates", "durations")


def _columns(readings: Sequence[Reading], covariates: Sequence[Predictors]) -> tuple[str, ...]:
    parts: list[Reading | Predictors] = [*readings, *covariates]
    return tuple(dict.fromkeys(name for part in parts for name in part.columns))


def _assemble(
    training: Training,
    measured: Sequence[Measured],
    directions: tuple[Direction, ...],
    profiles: tuple[Profile, ...],
    screened: Screened,
) -> tuple[Design, Cohort]:
    request, readings = training.request, tuple(m.reading for m in measured)
    if request.warn:
        screened.warn()
    cohort = replace(training.cohort, values=tuple(m.values for m in measured))
    account = take_account(training, cohort, measured, _columns(readings, training.covariates))
    design = Design(
        formula=request.formula,
        roles=request.roles,
        markers=tuple(m.marker for m in measured),
        readings=readings,
        directions=directions,
        covariates=training.covariates,
        filled=training.filled,
        profiles=profiles,
        gaps=None if request.one_visit else scale_of(cohort.gaps),
        dated=_is_dated(training.visits, request.roles.time),
        account=account,
        notes=(*screened.notes, *write_notes(training, measured, directions, account)),
    )
    return design, cohort.pooled(request.window, cohort.is_control | cohort.is_case)
