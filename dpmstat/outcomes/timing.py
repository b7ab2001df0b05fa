"""Cross-validated prediction of converters' age at conversion, and of their time to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.visits.arrangement import Visits
from dpmstat.display.text import listing
from dpmstat.engines import fit_lm
from dpmstat.errors import DataError
from dpmstat.models.base import Model, Table, design_of
from dpmstat.outcomes.comparison import (
    PLAIN,
    Comparison,
    Models,
    estimates,
    named,
    resampled,
    stacked,
)
from dpmstat.outcomes.exclusions import LeftOut, exclude, exclusion_counts
from dpmstat.outcomes.pace import mean_pace
from dpmstat.outcomes.scores import CrossValidation, FoldFit, FoldPlan
from dpmstat.outcomes.tables import with_outcome
from dpmstat.resampling.runner import Folder

_PER_YEAR = {"days": 365.25, "weeks": 365.25 / 7, "months": 12.0, "years": 1.0}
_NOTE = (
    "A residual is observed minus predicted. Only subjects seen to convert are used, so late "
    "conversions are under-represented. Differences are from the first row."
)


def conversion_age(
    models: Models,
    data: Table,
    outcome: Table,
    *,
    age: str,
    time_unit: str | None = None,
    folds: int = 5,
    engine: str = "statsmodels",
    random_state: int | None = 0,
    n_jobs: int = -1,
    progress: bool | None = None,
    checkpoint: Folder = None,
) -> Comparison:
    """Cross-validate a prediction of converters' age at conversion.

    The prediction is a linear regression on baseline severity and baseline age, which is refitted
    in each fold like the model. Age explains most of it, so a row "Age alone" shows what the model
    adds. Only subjects seen to convert are used, so late conversions are under-represented.

    Parameters
    ----------
    models : model, list of models or dict of str to model
        Estimators, fitted or not, that name the same `subject` column. Each is refitted as by
        `baseline_scores`, on the same folds. Results are labelled by a dict's keys, or by class.
    data : table
        A row a visit, as the models' `fit` takes it. Subjects without an outcome still help to fit
        the models.
    outcome : table
        A row for each subject at risk, from `conversion_times` or `event_times`: `subject`, `time`
        since the first visit, `event` and, optionally, `competing`.
    age : str
        The column of ages, in years. It is read at the first visit.
    time_unit : {"days", "weeks", "months", "years"}, optional
        The unit of the outcome's `time`. It is needed unless the visits' times are dates, or `age`
        advances from visit to visit and so shows their unit.
    folds : int, default 5
        The number of folds. They hold whole subjects, and are stratified by diagnosis.
    engine : {"statsmodels", "r"}, default "statsmodels"
        What fits the regressions. "r" needs R and rpy2, and gives the same tables.
    random_state : int or None, default 0
        Seeds the folds, their fits and the bootstrap. None gives other folds at each call.
    n_jobs : int, default -1
        How many folds are fitted at once; -1 uses every core. Results do not depend on it.
    progress : bool, optional
        Whether to show a progress bar. By default, long work shows one in a terminal or notebook.
    checkpoint : str or path, optional
        A folder in which finished folds are kept, so that an interrupted call can resume.

    Returns
    -------
    Comparison
        Its `table` has the measures "rmse" (root mean square error) and "mean_residual" (observed
        minus predicted), in years.

    Raises
    ------
    DataError
        If the unit of time is unknown; if fewer than twice `folds` subjects convert and have their
        baseline values; or if a fold cannot be fitted.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> sim = dpm.simulate.visits(200, binary=4, controls=0.4, sojourns=2)
    >>> model = dpm.EBM(sim.formula, **sim.roles, n_starts=2, n_samples=0)
    >>> outcome = dpm.conversion_times(
    ...     sim.data, subject="id", time="years", diagnosis="dx", start="MCI", to="AD"
    ... )
    >>> visits = sim.data.assign(age=65 + sim.data["id"] % 15 + sim.data["years"])
    >>> found = dpm.conversion_age(model, visits, outcome, age="age", folds=2, n_jobs=1)
    >>> found.table[["model", "measure"]]
           model        measure
    0        EBM           rmse
    1  Age alone           rmse
    2        EBM  mean_residual
    3  Age alone  mean_residual
    """
    by_name = named(models)
    plan = FoldPlan(folds, None, engine, random_state, n_jobs, progress, checkpoint)
    validation = CrossValidation.of(next(iter(by_name.values())), data, plan)
    ages = validation.visits.columns.numbers(age)[validation.visits.cohort.starts[:-1]]
    unit = "years" if time_unit is None and validation.dated else time_unit
    per_year = _per_year(validation.visits, age, unit)
    group = _Converters.of(validation, by_name, outcome, ~np.isnan(ages))
    observed = ages[group.found] + group.time / per_year
    regress = partial(_regress, observed, ages[group.found], engine)
    alone = group.by_fold(lambda _, held: regress(None, held))
    return group.compare("Age at conversion", regress, observed, {"Age alone": alone})


def time_to_event(
    models: Models,
    data: Table,
    outcome: Table,
    *,
    events: str | Sequence[str],
    folds: int = 5,
    engine: str = "statsmodels",
    random_state: int | None = 0,
    n_jobs: int = -1,
    progress: bool | None = None,
    checkpoint: Folder = None,
) -> Comparison:
    """Compare converters' observed times with the model's time until given events have happened.

    Nothing is learned from the outcome. The predicted time is read from each fold's timeline or,
    for `EBM` and `SuStaIn`, is the stages to go over the training subjects' mean rate of
    progression. It is zero for a subject who is past the events. Only subjects seen to convert are
    used, so late conversions are under-represented.

    Parameters
    ----------
    models : model, list of models or dict of str to model
        Estimators, fitted or not, that name the same `subject` column. Each is refitted as by
        `baseline_scores`, on the same folds. Results are labelled by a dict's keys, or by class.
    data : table
        A row a visit, as the models' `fit` takes it. Subjects without an outcome still help to fit
        the models.
    outcome : table
        A row for each subject at risk, from `conversion_times` or `event_times`: `subject`, `time`
        since the first visit, `event` and, optionally, `competing`. Its `time` must be in the unit
        of the models'.
    events : str or list of str
        The events that stand for conversion, named as in `events_`. A marker's name stands for all
        its events. The prediction is the time to the last of them.
    folds : int, default 5
        The number of folds. They hold whole subjects, and are stratified by diagnosis.
    engine : {"statsmodels", "r"}, default "statsmodels"
        What fits the Cox model of the `risk` in `subjects`. "r" needs R and rpy2, and gives the
        same tables.
    random_state : int or None, default 0
        Seeds the folds, their fits and the bootstrap. None gives other folds at each call.
    n_jobs : int, default -1
        How many folds are fitted at once; -1 uses every core. Results do not depend on it.
    progress : bool, optional
        Whether to show a progress bar. By default, long work shows one in a terminal or notebook.
    checkpoint : str or path, optional
        A folder in which finished folds are kept, so that an interrupted call can resume.

    Returns
    -------
    Comparison
        Its `table` has the measures "rmse" (root mean square error) and "mean_residual" (observed
        minus predicted), in the unit of the outcome's `time`.

    Raises
    ------
    DataError
        If a model lacks one of `events`, or has neither a timeline nor stages that rise at
        follow-up; if fewer than twice `folds` subjects convert and have their baseline values; or
        if a fold cannot be fitted.

    Examples
    --------
    In this simulation, the diagnosis changes at the third event.

    >>> import dpmstat as dpm
    >>> sim = dpm.simulate.visits(200, binary=4, controls=0.4, sojourns=2)
    >>> model = dpm.EBM(sim.formula, **sim.roles, n_starts=2, n_samples=0)
    >>> outcome = dpm.conversion_times(
    ...     sim.data, subject="id", time="years", diagnosis="dx", start="MCI", to="AD"
    ... )
    >>> found = dpm.time_to_event(model, sim.data, outcome, events=sim.order[2], folds=2, n_jobs=1)
    >>> found.table["measure"].tolist()
    ['rmse', 'mean_residual']
    """
    by_name, wanted = named(models), [events] if isinstance(events, str) else list(events)
    plan = FoldPlan(folds, None, engine, random_state, n_jobs, progress, checkpoint)
    validation = CrossValidation.of(next(iter(by_name.values())), data, plan)
    for model in by_name.values():
        _check_events(model, validation.table, wanted)
    group = _Converters.of(validation, by_name, outcome, np.ones(len(validation.fold), bool))
    return group.compare(f"Time to {listing(wanted)}", partial(_time_to_go, wanted), group.time, {})


Predictor = Callable[[FoldFit, Bools], Floats]
"""From a fold's fit, scoring the converters, and which are held out, to their predictions."""


@dataclass(frozen=True)
class _Converters:
    validation: CrossValidation
    fits: dict[str, list[FoldFit]]
    left_out: LeftOut
    found: Ints
    """[converter]: the subject's number."""
    time: Floats

    @classmethod
    def of(
        cls, validation: CrossValidation, models: Mapping[str, Model], outcome: Table, usable: Bools
    ) -> "_Converters":
        found, follow, unmatched = with_outcome(validation.visits.cohort.subjects, outcome)
        fits = {name: validation.cross_fit(model) for name, model in models.items()}
        reasons = {
            "not seen to convert": ~follow.event,
            "lacking baseline values": ~(usable & validation.scored(fits.values()))[found],
        }
        chosen, left_out = exclude(reasons)
        if chosen.sum() < 2 * validation.plan.folds:
            raise DataError(
                f"Only {chosen.sum()} subjects convert and have the baseline values; "
                f"{validation.plan.folds} folds need {2 * validation.plan.folds}. Use fewer folds."
            )
        return cls(validation, fits, unmatched | left_out, found[chosen], follow.time[chosen])

    @property
    def fold(self) -> Ints:
        return self.validation.fold[self.found]

    def by_fold(self, predict: Callable[[int, Bools], Floats]) -> Floats:
        """[converter]: `predict(fold, held)` gathered over the folds."""
        predicted = np.empty(len(self.found))
        for fold in np.unique(self.fold):
            predicted[self.fold == fold] = predict(fold, self.fold == fold)
        return predicted

    def predict(self, fits: list[FoldFit], predictor: Predictor) -> pd.DataFrame:
        own = [fit._replace(scores=fit.scores.iloc[self.found]) for fit in fits]
        predicted = self.by_fold(lambda fold, held: predictor(own[fold], held))
        return self.validation.held_out(fits).iloc[self.found].assign(predicted=predicted)

    def compare(
        self,
        title: str,
        predictor: Predictor,
        observed: Floats,
        yardsticks: Mapping[str, Floats],
    ) -> Comparison:
        subjects = {name: self.predict(fits, predictor) for name, fits in self.fits.items()}
        predicted = {(name, "stage"): t["predicted"].to_numpy() for name, t in subjects.items()}
        predicted |= {(name, PLAIN): values for name, values in yardsticks.items()}
        table = stacked({name: t.assign(observed=observed) for name, t in subjects.items()})
        table["residual"] = table["observed"] - table["predicted"]
        return Comparison(
            title=title,
            table=_errors(predicted, observed, self.fold, self.validation.plan.seed),
            subjects=table,
            counts={"Converters": len(observed)} | exclusion_counts(self.left_out),
            left_out=self.left_out,
            notes=(_NOTE,),
            pictures={"predictions": table[["model", "predicted", "observed"]]},
        )


def _errors(
    predicted: Mapping[tuple[str, str], Floats], observed: Floats, fold: Ints, seed: int | None
) -> pd.DataFrame:
    residuals = observed - np.array(list(predicted.values()))

    def statistic(counts: Floats) -> list[float]:
        return [*np.sqrt(residuals**2 @ counts / len(counts)), *(residuals @ counts / len(counts))]

    rows = [(model, measure, x) for measure in ("rmse", "mean_residual") for model, x in predicted]
    return estimates(rows, resampled(statistic, fold, seed))


def _regress(
    observed: Floats, age: Floats, engine: str, fit: FoldFit | None, held: Bools
) -> Floats:
    terms = [age] if fit is None else [age, fit.scores["severity"].to_numpy()]
    x = np.column_stack([np.ones(len(age)), *(term for term in terms if np.ptp(term[~held]))])
    return x[held] @ fit_lm(observed[~held], x[~held], engine=engine).coefficients


def _per_year(visits: Visits, age: str, unit: str | None) -> float:
    """How many units of the visits' time make a year."""
    if unit is None:
        ageing = mean_pace(visits.cohort, visits.columns.numbers(age))
        unit = next((u for u, n in _PER_YEAR.items() if 0.7 < ageing * n < 1.4), None)
    if unit not in _PER_YEAR:
        raise DataError(
            f"To add follow-up to {age!r}, name its unit with time_unit=: {', '.join(_PER_YEAR)}."
        )
    return _PER_YEAR[unit]


def _check_events(model: Model, table: pd.DataFrame, wanted: list[str]) -> None:
    markers = design_of(model, table).markers
    known = dict.fromkeys(name for marker in markers for name in (marker.name, *marker.events))
    if not wanted or set(wanted) - set(known):
        raise DataError(f"events={wanted} must name some of: {listing(known, 30)}.")


def _time_to_go(wanted: list[str], fit: FoldFit, held: Bools) -> Floats:
    scores, events = fit.scores[held], fit.events
    events = events[events["event"].isin(wanted) | events["marker"].isin(wanted)]
    timed = "time" in events
    if not (timed or fit.pace > 0):
        raise DataError(
            "This model has no timeline and its stages are not seen to rise, so it predicts no "
            "time. Give it subject= and time=, and data with follow-up visits."
        )
    targets = events.groupby("subtype")["time" if timed else "position"].max()
    target = scores["subtype"].map(targets).fillna(targets.mean())
    to_go = target - scores["disease_time"] if timed else (target - scores["severity"]) / fit.pace
    return np.asarray(to_go.clip(lower=0), float)
