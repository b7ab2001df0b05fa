"""`validate`: the fits behind the checks, shared out as tasks."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from dpmstat.arrays import Floats, Ints
from dpmstat.data.cohort import Cohort
from dpmstat.data.prepare.design import Design
from dpmstat.data.tables.frames import as_table
from dpmstat.errors import DataError
from dpmstat.events.estimate.set_up import without_controls
from dpmstat.models.agreement import assignment_agreement
from dpmstat.models.base import Model, Table, design_of
from dpmstat.models.event_base import EventModel
from dpmstat.models.folds import assign_folds, fit_fold, redirected
from dpmstat.resampling.runner import Failure, Folder, run_tasks, split_failures
from dpmstat.serialise.tags import stored_as
from dpmstat.validation import forecasts, halves, likelihoods, staging
from dpmstat.validation.result import Validation, recipe_of
from dpmstat.validation.verdicts import Verdict, table_of
from dpmstat.validation.wording import CHECKS


def validate(
    model: Model,
    data: Table,
    folds: int = 3,
    *,
    random_state: int | None = None,
    n_jobs: int | None = None,
    checkpoint: Folder = None,
) -> Validation:
    """Check a model against subjects that it was not fitted on.

    The model is refitted to two disjoint halves of the subjects, and without each fold, data
    preparation included. The checks ask whether the halves agree; whether held-out subjects are
    better explained without a common course, without an order, or with another number of
    subtypes; whether stages rank them as well as the mean z-score does; and, for a model with
    time, whether its forecasts from a first visit come true.

    Parameters
    ----------
    model : EBM, SuStaIn, TEBM, GPPM or DPMoSt
        The settings to fit with; it need not be fitted, and is left as it is. Its `progress`
        applies to the refits.
    data : table
        A row a visit, as the model's `fit` takes it.
    folds : int, default 3
        The number of folds. They hold whole subjects, and are stratified by diagnosis.
    random_state : int, optional
        The seed of the folds, the halves and their fits; by default the model's.
    n_jobs : int, optional
        How many refits run at once, or -1 for one a core; by default the model's.
    checkpoint : str or path, optional
        A folder in which finished refits are kept, so that an interrupted call can resume.

    Returns
    -------
    Validation
        A row a check in `table`. Print it for what each failure means. A cohort that `fit` refuses,
        such as one whose subjects do not change, has the one failed check "fit".

    Raises
    ------
    DataError
        If the table cannot be read as the formula asks, or if the whole cohort can be fitted but
        no more than half of the folds can. Fewer failures are a warning.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> sim = dpm.simulate.cohort(150, binary=3, random_state=0)
    >>> model = dpm.EBM(sim.formula, **sim.roles, method="classic", n_samples=400, n_jobs=1)
    >>> dpm.validate(model, sim.data).table[["check", "passed"]]
               check  passed
    0         halves    True
    1     likelihood    True
    2          order    True
    3  more subtypes    True
    4        staging    True
    """
    table = as_table(data)
    design = design_of(model, table)
    running = {"random_state": random_state, "n_jobs": n_jobs}
    model = clone(model).set_params(**{k: v for k, v in running.items() if v is not None})
    fold_of_row = assign_folds(table, design, folds, model.random_state)
    about = partial(
        Validation, n_subjects=design.account.n_subjects, n_folds=folds, **recipe_of(model)
    )
    try:
        design_of(model, table, whole=True)
        if model._may_refuse_fit:
            _try_whole(model, table, design)
    except DataError as refusal:
        return _refused(about, refusal)
    half_of_row = assign_folds(table, design, 2, model.random_state)
    no_halves = halves.why_not_halves(model, design)
    results = run_tasks(
        partial(_task, model, table, design, fold_of_row, half_of_row, folds),
        folds + (0 if no_halves else 2),
        seed=model.random_state,
        n_jobs=model.n_jobs,
        progress=model.progress,
        label="Validating",
        checkpoint=checkpoint,
        identity=(model, table, fold_of_row, half_of_row),
    )
    if any(isinstance(result, Failure) for result in results[:folds]):
        try:
            _try_whole(model, table, design)
        except DataError as refusal:
            return _refused(about, refusal)
    tried, failures = split_failures(results[:folds], least=max(2, folds // 2 + 1), what="folds")
    failures += split_failures(results[folds:], least=0, what="halves")[1]
    pair = [half for half in results if isinstance(half, halves.Half)]
    checks, calibration = _judge(model, design, [f for f in tried if isinstance(f, _HeldOutFold)])
    checks.append(
        Verdict.not_run("halves", no_halves)
        if no_halves
        else halves.check_halves(pair, design.account.n_subjects)
    )
    return about(
        table=table_of(sorted(checks, key=lambda check: list(CHECKS).index(check.name))),
        calibration=calibration,
        subtype_agreement=assignment_agreement(*(half.subtypes for half in pair))
        if len(pair) == 2
        else np.nan,
        failures=failures,
    )


def _try_whole(model: Model, table: pd.DataFrame, design: Design) -> None:
    """Raise what `fit` would, from a quick fit to everyone."""
    whole = fit_fold(model, table, design, model.random_state or 0, n_samples=0)
    whole._check_fit(whole.result_)


def _refused(about: partial[Validation], refusal: DataError) -> Validation:
    return about(
        table=table_of([Verdict("fit", estimate=0, reference=1, least=1)]),
        calibration=forecasts.calibration_table([]),
        subtype_agreement=np.nan,
        failures=(str(refusal),),
    )


@stored_as("ValidationFold")
class _HeldOutFold(NamedTuple):
    """What the subjects of one fold say of a fit to the others."""

    gains: dict[str, Floats]
    rankings: staging.Rankings | None
    changes: forecasts.Changes | None


def _task(
    model: Model,
    table: pd.DataFrame,
    like: Design,
    fold_of_row: Ints,
    half_of_row: Ints,
    n_folds: int,
    task: int,
    seed: int,
) -> _HeldOutFold | halves.Half:
    """The folds, then the two halves."""
    if task >= n_folds:
        return halves.fit_half(model, table[half_of_row == task - n_folds], table, like, seed)
    training, held_out = table[fold_of_row != task], table[fold_of_row == task]
    fits = likelihoods.FoldFits(model, training, redirected(like, design_of(model, training)), seed)
    learned, cohort = (_modelled(fits.model, part) for part in (training, held_out))
    reasons = likelihoods.rivals_of(model, like, _is_timed(model))
    rivals = [name for name, reason in reasons.items() if reason is None]
    return _HeldOutFold(
        dict(likelihoods.gains_over(rivals, fits, held_out, cohort, learned)),
        staging.rank(fits.model, training, held_out) if _gives_stages(model) else None,
        forecasts.changes(fits.model.result_, learned, cohort) if _is_timed(model) else None,
    )


def _modelled(model: Model, table: pd.DataFrame) -> Cohort:
    """The visits that a fitted model claims to explain, each once."""
    cohort = model.result_.design.apply(table, diagnosis=True)
    if isinstance(model, EventModel):
        cohort = model._fitted_visits(cohort if model.fit_controls else without_controls(cohort))
    return cohort.select_visits(~cohort.is_repeat)


def _is_timed(model: Model) -> bool:
    return hasattr(model, "forecast")


def _gives_stages(model: Model) -> bool:
    """Curves on a known time take their stage from the table."""
    return bool(getattr(model, "time_shift", True))


def _judge(
    model: Model, design: Design, folds: list[_HeldOutFold]
) -> tuple[list[Verdict], pd.DataFrame]:
    """The checks on held-out subjects, and each event's calibration."""
    checks = []
    for name, reason in likelihoods.rivals_of(model, design, _is_timed(model)).items():
        gains = np.concatenate([fold.gains.get(name, []) for fold in folds])
        checks.append(
            Verdict.not_run(name, reason) if reason else likelihoods.check_gain(name, gains)
        )
    if _gives_stages(model):
        checks.append(staging.check_staging([fold.rankings for fold in folds if fold.rankings]))
    changes = [fold.changes for fold in folds if fold.changes]
    calibration = forecasts.calibration_table(changes)
    if _is_timed(model):
        checks += [forecasts.check_change(changes), forecasts.check_calibration(calibration)]
    return checks, calibration
