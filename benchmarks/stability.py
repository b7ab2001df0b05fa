"""Whether the event models' answers on real cohorts hold up. No truth is known there.

seeds: events whose position intervals are disjoint between any two of several seeds and a reordered
formula. halves: the share of events with disjoint intervals in two halves of the subjects.
bootstrap: the share of positions, in fresh fits of resamples, within `bootstrap`'s intervals.
held_out: the log-likelihood and AUC of subjects held out in five folds. change: the change over
follow-up that a timeline implies from first visits alone, against the change observed.
"""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

import dpmstat as dpm
from benchmarks import cohorts, study
from benchmarks.cohorts import LABELS, VISITS, Real
from dpmstat.validation.forecasts import changes

COHORTS: dict[str, Callable[[Path], Real]] = {
    "CSF": lambda folder: cohorts.csf(),
    "PBC": lambda folder: cohorts.pbc(),
    "paquid": lambda folder: cohorts.paquid(folder / "paquid.csv"),
    "kidney": lambda folder: cohorts.kidney(folder / "kidney.csv"),
    "ADAS": lambda folder: cohorts.adas(folder / "adas_items.csv"),
    "IXI": lambda folder: cohorts.ixi(folder / "ixi_thickness.csv"),
    "IXI-68": lambda folder: cohorts.ixi(folder / "ixi_thickness.csv", every_region=True),
    "IXI-zscore": lambda folder: cohorts.ixi(
        folder / "ixi_thickness.csv", term="zscore({}, at=c(1, 2), max=3)"
    ),
}
USUAL = ["CSF", "PBC", "paquid", "kidney", "ADAS", "IXI"]
FOLLOWED = ["PBC", "paquid", "ADAS"]


def _unfitted(
    options: study.Options, method: str, cohort: Real, timed: bool
) -> tuple[Any, pd.DataFrame]:
    """The model, and the table that it is fitted on."""
    settings = {"method": method, **study.quiet(options)}
    if timed:
        return dpm.TEBM(cohort.formula, **VISITS, **settings), cohort.visits
    return dpm.EBM(cohort.formula, **LABELS, **settings), cohort.single


def _events(model: Any, data: pd.DataFrame, **settings: Any) -> pd.DataFrame:
    return clone(model).set_params(**settings).fit(data).events_.set_index("event")


def _folds(data: pd.DataFrame, n_folds: int, seed: int) -> list[pd.Series]:
    """For each fold, which rows it holds: whole subjects, with controls spread evenly."""
    first = data.drop_duplicates("id")
    folds = StratifiedKFold(n_folds, shuffle=True, random_state=seed)
    splits = folds.split(first, first["dx"] == "control")
    return [data["id"].isin(first["id"].iloc[rows]) for _, rows in splits]


def disjoint(tables: Sequence[pd.DataFrame]) -> pd.Series:
    """For each event, whether its position intervals in some two of these tables do not meet."""
    events = pd.concat(tables).groupby(level=0)
    return events["position_lower"].max() > events["position_upper"].min()


def seeds(options: study.Options, seed: int, method: str, **case: Any) -> study.Scores:
    model, data = _unfitted(options, method, **case)
    states = range(5 * seed, 5 * seed + 5)
    reordered = " + ".join(reversed(model.formula.split(" + ")))
    tables = [_events(model, data, random_state=state) for state in states]
    tables.append(_events(model, data, random_state=states[0], formula=reordered))
    return {
        "events": len(tables[0]),
        "disjoint events": disjoint(tables).sum(),
        "interval width": _width(pd.concat(tables)),
    }


def _width(events: pd.DataFrame) -> float:
    """Shown beside each share, since wide enough intervals hold anything."""
    return float((events["position_upper"] - events["position_lower"]).mean())


def halves(options: study.Options, seed: int, method: str, **case: Any) -> study.Scores:
    model, data = _unfitted(options, method, **case)
    splits = range(options.splits * seed, options.splits * (seed + 1))
    pairs = [[_events(model, data[rows]) for rows in _folds(data, 2, split)] for split in splits]
    return {
        "disjoint share": np.mean([disjoint(pair).mean() for pair in pairs]),
        "interval width": np.mean([_width(pd.concat(pair)) for pair in pairs]),
    }


def resample(data: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Subjects drawn with replacement within their last diagnosis, each under a new identifier."""
    drawn = data.drop_duplicates("id", keep="last").groupby("dx")["id"]
    drawn = drawn.sample(frac=1, replace=True, random_state=rng).reset_index(drop=True)
    return (
        drawn.reset_index().merge(data, on="id").drop(columns="id").rename(columns={"index": "id"})
    )


def bootstrap(options: study.Options, seed: int, method: str, **case: Any) -> study.Scores:
    model, data = _unfitted(options, method, **case)
    events = clone(model).fit(data).bootstrap(data, options.resamples).events_.set_index("event")
    rng = np.random.default_rng([seed, 1])
    refits = [_events(model, resample(data, rng), random_state=n) for n in range(options.refits)]
    found = pd.concat(refits)["position"].rename("true_position")
    return {
        "positions held": study.covers(events.join(found, how="inner"), "position"),
        "interval width": _width(events),
    }


def held_out(options: study.Options, seed: int, method: str, **case: Any) -> study.Scores:
    """The AUC is of each subject's row in `Real.single`; a timeline sees the visits up to it."""
    model, data = _unfitted(options, method, **case)
    scores, stages = [], []
    for rows in _folds(data, 5, seed):
        fitted, test = clone(model).fit(data[~rows]), data[rows].drop(columns="dx")
        scores.append(fitted.score_samples(test))
        stages.append(fitted.predict(test)[["stage", "expected_stage"]].astype(float))
    labelled = case["cohort"].single[["dx"]].query("dx != 'other'").join(pd.concat(stages)).dropna()
    aucs = {
        f"AUC of {column}": roc_auc_score(labelled["dx"] == "case", labelled[column])
        for column in ("stage", "expected_stage")
    }
    return {"score": pd.concat(scores).mean(), **aucs}


def _compared(observed: pd.Series, implied: pd.Series, unit: str) -> study.Scores:
    low, high = stats.ttest_1samp(observed.dropna(), 0).confidence_interval()
    return {
        f"implied, {unit}": implied.mean(),
        f"observed, {unit}": observed.mean(),
        f"lower, {unit}": low,
        f"upper, {unit}": high,
    }


def change(options: study.Options, seed: int, method: str, **case: Any) -> study.Scores:
    model, data = _unfitted(options, method, **case)
    fit = model.set_params(random_state=seed).fit(data).result_
    cohort = fit.design.apply(data)
    found, names = changes(fit, cohort, cohort), [marker.name for marker in fit.design.markers]
    implied, observed = (pd.DataFrame(side, columns=names) for side in found.values)
    scores = _compared(*((side / found.sd).mean(axis=1) for side in (observed, implied)), "SDs")
    if set(cohorts.ADAS_TOTAL) <= set(observed):
        totals = (table[cohorts.ADAS_TOTAL].sum(axis=1) for table in (observed, implied))
        scores |= _compared(*(total / found.follow_up.mean() for total in totals), "points a year")
    return {"duration": model.events_["time"].max(), **scores}


def _part(trial: Callable[..., study.Scores]) -> Callable[[study.Options], None]:
    def run(options: study.Options) -> None:
        cases = {
            f"{name}, {model}": {"cohort": COHORTS[name](options.data), "timed": model == "TEBM"}
            for name in options.on
            for model in options.models
            if (name in FOLLOWED if model == "TEBM" else trial is not change)
        }
        if cases:
            table = study.means(study.repeat(trial, cases, options))
            if "score" in table:  # Two versions may differ only in its third decimal.
                table["score"] = table["score"].map("{:.3f}".format)
            study.show(table, trial.__name__)

    return run


PARTS = {trial.__name__: _part(trial) for trial in (seeds, halves, bootstrap, held_out, change)}

if __name__ == "__main__":
    parser = study.parser(__doc__, cohorts=1, methods=["joint"], parts=PARTS)
    parser.add_argument("data", type=Path, help="the folder of the files that COHORTS names")
    parser.add_argument("--on", nargs="+", choices=list(COHORTS), default=USUAL, help="cohorts")
    parser.add_argument("--models", nargs="+", choices=["EBM", "TEBM"], default=["EBM", "TEBM"])
    parser.add_argument("--splits", type=int, default=3, help="into halves")
    parser.add_argument("--resamples", type=int, default=100, help="of bootstrap")
    parser.add_argument("--refits", type=int, default=10, help="fresh fits of resamples")
    warnings.filterwarnings("ignore", "Set aside as wrong")  # Each refit names the same cells.
    study.run_parts(parser, PARTS)
