"""Who converts by a horizon: baseline scores against plain comparators, cross-validated."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpmstat.arrays import Floats, Ints
from dpmstat.display.text import listing
from dpmstat.errors import DataError
from dpmstat.models.base import Table
from dpmstat.outcomes.accuracy import Accuracy
from dpmstat.outcomes.comparators import (
    COX,
    MEAN_Z,
    Prediction,
    Split,
    plain_predictions,
    read_columns,
)
from dpmstat.outcomes.comparison import PLAIN, Comparison, Models, named, stacked
from dpmstat.outcomes.exclusions import exclude, exclusion_counts
from dpmstat.outcomes.scores import CrossValidation, FoldFit, FoldPlan
from dpmstat.outcomes.survival import FollowUp
from dpmstat.outcomes.tables import read_visits, require_followed, require_horizon, with_outcome
from dpmstat.resampling.runner import Folder

_STAGE, _WITH_RISK = "stage", "stage + risk"
_NOTE = (
    "Stage is the expected stage, or a curve model's disease time. Concordance covers all "
    "follow-up; the other measures are at the horizon, weighted for censoring. A lower Brier score "
    "is better, and the best calibration slope is 1. Each difference is its row less the first row."
)
_NO_SLOPE = "A calibration slope is left out where the risks vary too little to measure it."
_CONTRASTS = {
    "auc": ("a higher AUC", "a lower AUC"),
    "concordance": ("a higher concordance", "a lower concordance"),
    "brier": ("a higher (worse) Brier score", "a lower (better) Brier score"),
}


def prognosis(
    models: Models,
    data: Table,
    outcome: Table,
    *,
    horizon: float,
    compare: str | Sequence[str] = (),
    folds: int = 5,
    engine: str = "statsmodels",
    random_state: int | None = 0,
    n_jobs: int = -1,
    progress: bool | None = None,
    checkpoint: Folder = None,
) -> Comparison:
    """Cross-validate how well the first visit tells who has the event by a horizon.

    Four measures are given. "auc" is the time-dependent area under the ROC curve: the probability
    that a subject with the event by `horizon` scores above one without it. A competing event counts
    as without. Subjects censored earlier are neither, and the rest are weighted by the inverse
    probability of censoring, which assumes that dropout is unrelated to the disease. "concordance"
    is Harrell's, over all follow-up. Only subjects of one fold are paired, since two fits need not
    share a scale. "brier" is the mean squared error of the predicted risks, with the AUC's weights.
    "calibration_slope" is 1 for risks that can be taken as they are, and less for too extreme ones.
    It is fitted with an intercept for each fold, and is missing where the risks barely vary.

    A model has two predictors. "stage" is the `severity` of `baseline_scores`. "stage + risk", for
    models that have a risk, uses both. Beside them stand plain comparators: the mean z-score of the
    first model's markers, a ridge Cox model on its markers and covariates, and each column in
    `compare`. A score becomes a risk by a ridge logistic regression in the training folds.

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
    horizon : float
        The time since the first visit by which the event counts. It, the outcome's `time` and the
        models' `time` must share a unit, which is years for dates.
    compare : str or list of str, default ()
        Columns of `data`, such as age or a clinical score, whose value at the first visit is a
        further comparator. Subjects who lack one are left out of every row, and counted.
    folds : int, default 5
        The number of folds. They hold whole subjects, and are stratified by diagnosis.
    engine : {"statsmodels", "r"}, default "statsmodels"
        What fits the Cox model of `risk`. "r" needs R and rpy2, and gives the same tables.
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
        The measures with their intervals and paired differences in `table`, the models' held-out
        scores in `subjects`, and every row's held-out predictions in `risks`.

    Raises
    ------
    DataError
        Unless at least two folds have subjects with the event by `horizon`, and at least two have
        subjects still followed without it then; if the tables share no subject; if a column in
        `compare` is absent, blank, constant or has codes for missing; or if a fold cannot be
        fitted.

    Examples
    --------
    Death within five years in primary biliary cholangitis, with transplant competing:

    >>> import dpmstat as dpm
    >>> pbc = dpm.datasets.load_pbc().eval("followed = futime / 365.25")
    >>> deaths = dpm.event_times(
    ...     pbc, subject="id", time="years", duration="followed", status="status",
    ...     event=2, competing=1,
    ... )
    >>> model = dpm.EBM(
    ...     "log(bili) + albumin + log(protime) + log(ast)", subject="id", time="years",
    ...     diagnosis="stage", control=[1, 2], case=4, n_starts=2, n_samples=0,
    ... )
    >>> found = dpm.prognosis(model, pbc, deaths, horizon=5, compare="age", folds=2, n_jobs=1)
    >>> found.table.query("measure == 'auc'")[["model", "predictor"]]
              model     predictor
    0           EBM         stage
    1           EBM  stage + risk
    4           age          none
    5  Mean z-score          none
    6     Cox model          none
    >>> bool(found.table["estimate"][0] > 0.75)
    True
    """
    require_horizon(horizon)
    by_name, names = named(models), [compare] if isinstance(compare, str) else list(compare)
    first = next(iter(by_name.values()))
    plan = FoldPlan(folds, horizon, engine, random_state, n_jobs, progress, checkpoint)
    validation = CrossValidation.of(first, data, plan)
    if names:
        read_visits(data, first.subject, first.time, names)  # A visit's rows must agree in these.
    columns = read_columns(validation, names)
    found, follow, left_out = with_outcome(validation.visits.cohort.subjects, outcome)
    _check_groups(follow, horizon, validation.fold[found])
    fits = {name: validation.cross_fit(model) for name, model in by_name.items()}
    gaps = {f"missing {name}": np.isnan(x[found, 0]) for name, x in columns.items()}
    scored, unscored = exclude(
        {"lacking baseline values": ~validation.scored(fits.values())[found], **gaps}
    )
    found, follow, left_out = found[scored], follow.select(scored), left_out | unscored
    _check_groups(follow, horizon, validation.fold[found])
    predictions = _predictions(validation, fits, columns, found, follow, horizon)
    accuracy = Accuracy(predictions, follow, horizon, validation.fold[found])
    table = accuracy.table(random_state)
    return Comparison(
        title=f"Prognosis from baseline, to a horizon of {horizon:g}",
        table=table,
        subjects=_subjects(validation, fits, found, accuracy),
        risks=_risks(validation, found, predictions),
        counts=_counts(follow, horizon) | exclusion_counts(left_out),
        left_out=left_out,
        notes=(*_verdicts(table), _NOTE, *[_NO_SLOPE] * bool(table["estimate"].isna().any())),
        pictures={"roc": accuracy.roc(), "calibration": accuracy.calibration()},
    )


def _check_groups(follow: FollowUp, horizon: float, fold: Ints) -> None:
    """Competing events alone are no controls: they show nothing of who would have stayed well."""
    require_followed(horizon, follow.time.max())
    cases = follow.cases(horizon)
    for group, what, advice in (
        (cases, "have the event by", "Lengthen"),
        (~cases & (follow.time >= horizon), "are still followed without the event at", "Shorten"),
    ):
        if len(set(fold[group])) < 2:
            raise DataError(
                f"Too few subjects ({group.sum()}) {what} horizon={horizon:g}; follow-up runs from "
                f"{follow.time.min():g} to {follow.time.max():g}. {advice} the horizon."
            )


def _predictions(
    validation: CrossValidation,
    fits: Mapping[str, list[FoldFit]],
    columns: Mapping[str, Floats],
    found: Ints,
    follow: FollowUp,
    horizon: float,
) -> dict[tuple[str, str], Prediction]:
    """By model and predictor, for the subjects `found`. The comparators use the first model's
    markers and covariates."""
    risks = {name: validation.held_out(own)["risk"].iloc[found] for name, own in fits.items()}
    predictions: dict[tuple[str, str], Prediction] = {}
    for fold in np.unique(validation.fold[found]).tolist():
        split, parts = Split(follow, horizon, validation.fold[found] == fold), {}
        for name, own in fits.items():
            severity, risk = own[fold].scores.iloc[found][["severity", "risk"]].to_numpy().T
            parts[name, _STAGE] = split.ranked(severity)
            if risks[name].notna().any():
                terms = [severity, np.nan_to_num(risk), np.isnan(risk)]
                parts[name, _WITH_RISK] = split.learned(np.column_stack(terms))
        plain = plain_predictions(validation, fold, next(iter(fits.values()))[fold], found, split)
        plain = {name: split.learned(x[found]) for name, x in columns.items()} | plain
        for key, part in (parts | {(name, PLAIN): own for name, own in plain.items()}).items():
            whole = predictions.setdefault(key, Prediction(*np.empty((2, len(found)))))
            whole.score[split.held], whole.probability[split.held] = part
    return predictions


def _subjects(
    validation: CrossValidation, fits: Mapping[str, list[FoldFit]], found: Ints, accuracy: Accuracy
) -> pd.DataFrame:
    tables = {}
    for name, own in fits.items():
        with_risk = accuracy.predictions.get((name, _WITH_RISK))
        probability = np.nan if with_risk is None else with_risk.probability
        scores = validation.held_out(own).iloc[found].reset_index(drop=True)
        tables[name] = scores.assign(**accuracy.follow._asdict(), probability=probability)
    return stacked(tables)


def _risks(
    validation: CrossValidation, found: Ints, predictions: Mapping[tuple[str, str], Prediction]
) -> pd.DataFrame:
    who = {"subject": validation.visits.cohort.subjects[found], "fold": validation.fold[found] + 1}
    tables = [
        pd.DataFrame({"model": model, "predictor": predictor, **who, **own._asdict()})
        for (model, predictor), own in predictions.items()
    ]
    return pd.concat(tables, ignore_index=True)


def _verdicts(table: pd.DataFrame) -> Iterator[str]:
    """For each comparator: how the first model's stage stands to it in AUC, and in the other
    measures where they clearly differ."""
    stage, plain = table.iloc[0], table[table["predictor"] == PLAIN]
    for name in plain.loc[plain["measure"] == "auc", "model"]:
        rows = plain[plain["model"] == name].set_index("measure", drop=False)
        auc, *others = (_contrast(rows.loc[measure]) for measure in _CONTRASTS)
        rival = {COX: "the Cox model", MEAN_Z: "the mean z-score"}.get(name, name)
        if auc:
            said = f"has {auc[0]} than {rival}, {auc[1]}."
        else:
            both = f"{stage['estimate']:.3f} against {rows.loc['auc', 'estimate']:.3f}"
            said = f"does not clearly differ from {rival} in AUC ({both})."
        if clear := [" ".join(other) for other in others if other]:
            said += f" {'It' if auc else 'But it'} has {listing(clear)}."
        yield f"The stage of {stage['model']} {said}"


def _contrast(row: Any) -> tuple[str, str] | None:
    """What the first row has against this one, and by how much, if the interval excludes 0."""
    ends = row["difference_lower"], row["difference_upper"]
    if not ends[0] * ends[1] > 0:
        return None
    least, most = sorted(map(abs, ends))
    size = f"by {abs(row['difference']):.3f} ({least:.3f} to {most:.3f})"
    return _CONTRASTS[row["measure"]][int(ends[0] > 0)], size


def _counts(follow: FollowUp, horizon: float) -> dict[str, int]:
    cases, controls = follow.cases(horizon), follow.controls(horizon)
    rivals = follow.competing & (follow.time <= horizon)
    groups = {
        "Event by the horizon": cases,
        "Event-free at the horizon": controls & ~rivals,
        "Competing event first": rivals,
        "Censored before the horizon": ~cases & ~controls,
    }
    return {"Subjects": len(cases)} | {name: int(group.sum()) for name, group in groups.items()}
