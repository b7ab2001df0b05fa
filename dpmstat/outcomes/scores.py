"""Each subject's baseline stage, severity, subtype and risk, from a fit that never saw them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.cohort import Cohort
from dpmstat.data.prepare.design import Design
from dpmstat.data.tables.frames import as_table
from dpmstat.data.visits.arrangement import Visits
from dpmstat.display.text import listing
from dpmstat.engines import allowed_jobs, require_engine
from dpmstat.errors import DataError
from dpmstat.models import settings
from dpmstat.models.base import Model, Table, design_of, refit
from dpmstat.models.folds import assign_folds, fit_fold, redirected
from dpmstat.models.temporal import TEBM
from dpmstat.outcomes.pace import cox_risk, mean_pace
from dpmstat.outcomes.tables import (
    longest_follow_up,
    read_visits,
    require_followed,
    require_horizon,
)
from dpmstat.resampling.runner import Folder, run_tasks, split_failures
from dpmstat.serialise.tags import stored_as

SCORES = ("stage", "severity", "disease_time", "subtype", "risk", "n_markers")
_SAMPLES_AN_EVENT = 300


def baseline_scores(
    model: Model,
    data: Table,
    *,
    horizon: float | None = None,
    keep: str | Sequence[str] = (),
    folds: int = 5,
    engine: str = "statsmodels",
    random_state: int | None = 0,
    n_jobs: int = -1,
    progress: bool | None = None,
    checkpoint: Folder = None,
) -> pd.DataFrame:
    """Score each subject's first visit with the model refitted on other subjects.

    The scores use neither the subject's later visits nor a fit that saw the subject, so they can be
    tested against what happened later with `cox`, `kaplan_meier`, `stage_correlation` and
    `progressors`. Only the markers' levels and thresholds, spline knots and the numbering of
    subtypes come from the whole cohort.

    Parameters
    ----------
    model : model
        Any estimator, fitted or not. It is refitted in each fold with its own settings, but a joint
        `TEBM` that leaves `n_samples` open runs short chains.
    data : table
        A row a visit, as the model's `fit` takes it.
    horizon : float, optional
        The length of time that `risk` covers, in the unit of the model's `time`, or in years for
        dates. By default, the median time between consecutive visits.
    keep : str or list of str, default ()
        Columns of `data` whose value at the first visit is added, such as age or a clinical score.
    folds : int, default 5
        The number of folds. They hold whole subjects, and are stratified by diagnosis.
    engine : {"statsmodels", "r"}, default "statsmodels"
        What fits the Cox model of `risk`. "r" needs R and rpy2, and gives the same tables.
    random_state : int or None, default 0
        Seeds the folds and their fits. None gives other folds at each call.
    n_jobs : int, default -1
        How many folds are fitted at once; -1 uses every core. Results do not depend on it.
    progress : bool, optional
        Whether to show a progress bar. By default, long work shows one in a terminal or notebook.
    checkpoint : str or path, optional
        A folder in which finished folds are kept, so that an interrupted call can resume.

    Returns
    -------
    pandas.DataFrame
        A row a subject. What a model does not give is missing, as are the scores of a first visit
        without markers.

        - `subject`, and the `fold` that held the subject out, from 1.
        - `stage`: an event model's stage, as `predict` gives it.
        - `severity`: the expected stage, or a curve model's disease time.
        - `disease_time`: the place on the timeline of a model that has one.
        - `subtype`: numbered as in the fit to all subjects.
        - `risk`: the probability of advancing a stage within `horizon`; missing at the last stage.
          `TEBM` reads it from its timeline. For `EBM` and `SuStaIn` it comes from a Cox model of
          the training subjects' follow-up, as in Wijeratne et al. (2023).
        - `n_markers`: how many markers the visit has.
        - The columns in `keep`.

    Raises
    ------
    DataError
        If there are follow-up visits and `horizon` lies beyond all of them; if `keep` names one of
        the scores' own columns; or if a fold cannot be fitted.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> sim = dpm.simulate.visits(200, binary=4, controls=0.4, sojourns=2)
    >>> model = dpm.EBM(sim.formula, **sim.roles, n_starts=2, n_samples=0)
    >>> scores = dpm.baseline_scores(model, sim.data, keep="true_stage", folds=3, n_jobs=1)
    >>> len(scores)
    200
    >>> bool(scores["severity"].corr(scores["true_stage"]) > 0.8)
    True
    """
    plan = FoldPlan(folds, horizon, engine, random_state, n_jobs, progress, checkpoint)
    validation = CrossValidation.of(model, data, plan)
    if horizon is not None and (longest := longest_follow_up(validation.visits.cohort)):
        require_followed(horizon, longest)
    names = [keep] if isinstance(keep, str) else keep
    read_visits(data, model.subject, model.time, names)  # A visit's rows must agree in these too.
    kept = validation.at_baseline(names)
    return pd.concat([validation.held_out(validation.cross_fit(model)), kept], axis=1)


@dataclass(frozen=True)
class FoldPlan:
    """The settings of a cross-validation, as `baseline_scores` documents them."""

    folds: int
    horizon: float | None
    engine: str
    seed: int | None
    n_jobs: int
    progress: bool | None
    checkpoint: Folder


@stored_as("FoldFit")
class FoldFit(NamedTuple):
    """The baseline scores and the table of events from the model fitted without one fold."""

    scores: pd.DataFrame
    """A row for every subject, whether trained on or held out."""
    events: pd.DataFrame
    pace: float
    """Stages a unit of time, for a model without time."""
    design: Design


@dataclass(frozen=True)
class CrossValidation:
    """A cohort split into folds, on which any number of models can be refitted."""

    visits: Visits
    fold_of_row: Ints
    plan: FoldPlan
    dated: bool

    @classmethod
    def of(cls, model: Model, data: Table, plan: FoldPlan) -> "CrossValidation":
        """Read the visits, and deal their subjects into folds."""
        settings.check(n_jobs=plan.n_jobs, progress=plan.progress)
        require_engine(plan.engine)
        if plan.horizon is not None:
            require_horizon(plan.horizon)
        table = as_table(data)
        design = design_of(model, table)
        visits = read_visits(table, model.subject, model.time, design.columns)
        plan = replace(plan, horizon=plan.horizon or _median_gap(visits.cohort))
        return cls(visits, assign_folds(table, design, plan.folds, plan.seed), plan, design.dated)

    @property
    def table(self) -> pd.DataFrame:
        """The input, with the rows of each visit merged."""
        return self.visits.columns.table

    @property
    def first_rows(self) -> Ints:
        """[subject]: where the first visit stands in the table."""
        return self.visits.cohort.rows[self.visits.cohort.starts[:-1]]

    @property
    def fold(self) -> Ints:
        """[subject]"""
        return self.fold_of_row[self.first_rows]

    def at_baseline(self, names: Sequence[str]) -> pd.DataFrame:
        """[subject]: these columns at the first visit."""
        if taken := set(names) & {"subject", "fold", *SCORES}:
            raise DataError(f"The scores have their own {listing(taken)}: rename yours to keep it.")
        rows, series = self.first_rows, self.visits.columns.series
        return pd.DataFrame({name: series(name).array[rows] for name in names}, range(len(rows)))

    def cross_fit(self, model: Model) -> list[FoldFit]:
        """[fold]: `model` refitted without it. A fold that fails is an error, not a gap."""
        plan = self.plan
        results = run_tasks(
            partial(_fit_without, self, model, design_of(model, self.table, whole=True)),
            plan.folds,
            seed=plan.seed,
            n_jobs=allowed_jobs(plan.engine, plan.n_jobs),
            progress=plan.progress,
            label=f"Cross-validating {type(model).__name__}",
            checkpoint=plan.checkpoint,
            identity=(model, self.table, self.fold_of_row, plan.horizon, plan.engine),
        )
        fits, _ = split_failures(results, least=plan.folds, what="folds")
        return self._aligned(model, fits) if getattr(model, "n_subtypes", 1) > 1 else fits

    def held_out(self, fits: Sequence[FoldFit]) -> pd.DataFrame:
        """[subject]: the scores from the fit that left the subject out."""
        own = [fit.scores[self.fold == fold] for fold, fit in enumerate(fits)]
        who = pd.DataFrame({"subject": self.visits.cohort.subjects, "fold": self.fold + 1})
        scores = pd.concat(own).sort_index()
        return who.join(scores.astype({"stage": "Int64", "subtype": "Int64", "n_markers": "Int64"}))

    def scored(self, fits: Iterable[Sequence[FoldFit]]) -> Bools:
        """[subject]: whether every fit of every model has a severity for the first visit."""
        severities = [fit.scores["severity"] for of_model in fits for fit in of_model]
        return np.asarray(~np.isnan(np.sum(severities, axis=0)))

    def _aligned(self, model: Model, fits: list[FoldFit]) -> list[FoldFit]:
        """Number each fold's subtypes as the fit to all subjects does; only names come from it."""
        if not hasattr(model, "result_"):
            like = design_of(model, self.table)
            model = refit(model, self.table, like, n_jobs=self.plan.n_jobs, progress=False)
        reference = _floats(model.predict(self.table.iloc[self.first_rows]), "subtype")
        return [_renumbered(fit, reference, len(model.fractions_)) for fit in fits]


def _fit_without(
    validation: CrossValidation, model: Model, whole: Design, fold: int, seed: int
) -> FoldFit:
    training, plan = validation.table[validation.fold_of_row != fold], validation.plan
    like = redirected(whole, design_of(model, training))
    fitted = fit_fold(model, training, like, seed, **_short_chains(model, like))
    design = fitted.result_.design
    timed = plan.horizon is not None and _has_risk(fitted)
    options = {"horizon": plan.horizon} if timed else {}
    scores = _scores(fitted.predict(validation.table.iloc[validation.first_rows], **options))
    if plan.horizon is None or model.time is None or scores["disease_time"].notna().any():
        return FoldFit(scores, fitted.events_, np.nan, design)
    risk, pace = _risk_and_pace(fitted, training, plan.horizon, plan.engine)
    scores = scores.assign(risk=scores["stage"].map(pd.Series(risk)))
    return FoldFit(scores, fitted.events_, pace, design)


def _short_chains(model: Model, design: Design) -> dict[str, int]:
    """A joint timeline predicts from posterior means alone, which settle long before its intervals
    do. The other event models average over draws of the order, and lose AUC with fewer."""
    if not (isinstance(model, TEBM) and model.method == "joint" and model.n_samples is None):
        return {}
    return {"n_samples": _SAMPLES_AN_EVENT * sum(marker.n_events for marker in design.markers)}


def _has_risk(model: Model) -> bool:
    return "horizon" in signature(model.predict).parameters and "time" in model.events_


def _scores(predictions: pd.DataFrame) -> pd.DataFrame:
    scores = pd.DataFrame({name: _floats(predictions, name) for name in SCORES})
    severity = "expected_stage" if "expected_stage" in predictions else "disease_time"
    return scores.assign(
        severity=np.where(scores["n_markers"], _floats(predictions, severity), np.nan)
    )


def _floats(table: pd.DataFrame, name: str) -> Floats:
    if name not in table:
        return np.full(len(table), np.nan)
    return table[name].to_numpy(float, na_value=np.nan)


def _risk_and_pace(
    fitted: Model, training: pd.DataFrame, horizon: float, engine: str
) -> tuple[Floats, float]:
    """The risk at each stage and the mean pace, from the training subjects' follow-up."""
    cohort = read_visits(training, fitted.subject, fitted.time).cohort
    staged = _scores(fitted.predict(training.iloc[cohort.rows]))
    last_stage = int(fitted.events_["position"].max())
    risk = np.full(last_stage + 1, np.nan)
    if cohort.n_visits > cohort.n_subjects:
        risk = cox_risk(cohort, staged["stage"].to_numpy(), last_stage, horizon, engine)
    return risk, mean_pace(cohort, staged["severity"].to_numpy())


def _median_gap(cohort: Cohort) -> float | None:
    gaps = np.diff(cohort.time)[np.diff(cohort.subject_of) == 0]
    return float(np.median(gaps)) if len(gaps) else None


def _renumbered(fit: FoldFit, reference: Floats, n_subtypes: int) -> FoldFit:
    names = np.arange(1, n_subtypes + 1)
    own: Any = fit.scores["subtype"].to_numpy()[:, None] == names
    shared = own.T.astype(int) @ (reference[:, None] == names)
    renamed = dict(zip(names, names[linear_sum_assignment(-shared)[1]], strict=True))
    scores, events = (t.assign(subtype=t["subtype"].map(renamed)) for t in (fit.scores, fit.events))
    return fit._replace(scores=scores, events=events)
