"""Real cohorts, in five folds by subject: the CSF panel, PBC and, if its file is given, paquid.

auc: how well the held-out stage separates cases from controls. prognosis: how well a timeline's
held-out baseline stage predicts death (PBC) or dementia (paquid), as Harrell's concordance.
timeline: the timelines of the whole cohorts. Repeats differ in their folds.
"""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

import dpmstat as dpm
from benchmarks import study
from benchmarks.cohorts import LABELS, VISITS, Real, csf, paquid, pbc


def held_out(model: Any, data: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Each subject's first row, with the stages from a model fitted without that subject."""
    first, parts = data.drop_duplicates("id"), []
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    for _, rows in folds.split(first, first["dx"] == "control"):
        test = first.iloc[rows]
        fitted = clone(model).fit(data[~data["id"].isin(test["id"])])
        stages = fitted.predict(test.drop(columns="dx"))[["stage", "expected_stage"]]
        parts.append(test.assign(**stages.astype(float)))
    return pd.concat(parts).dropna(subset="stage")


def separation(options: study.Options, seed: int, method: str, cohort: Real) -> study.Scores:
    model = dpm.EBM(cohort.formula, **LABELS, method=method, **study.quiet(options))
    rows = held_out(model, cohort.single, seed).query("dx != 'other'")
    return {
        f"AUC of {score}": roc_auc_score(rows["dx"] == "case", rows[score])
        for score in ("stage", "expected_stage")
    }


def concordance(options: study.Options, seed: int, method: str, cohort: Real) -> study.Scores:
    rows = held_out(_tebm(cohort, method, options), cohort.visits, seed).query("event_years > 0")
    time, stage = rows["event_years"].to_numpy(), rows["stage"].to_numpy()
    comparable = rows["event"].to_numpy()[:, None] & np.less.outer(time, time)
    agreement = np.sign(np.subtract.outer(stage, stage))[comparable].mean()
    return {"concordance": (1 + agreement) / 2, "events": rows["event"].sum()}


def _tebm(cohort: Real, method: str, options: study.Options) -> Any:
    return dpm.TEBM(cohort.formula, **VISITS, method=method, **study.quiet(options))


def _followed(options: study.Options) -> dict[str, dict[str, Real]]:
    extra = {"paquid": {"cohort": paquid(options.paquid)}} if options.paquid else {}
    return {"PBC": {"cohort": pbc()}, **extra}


def auc(options: study.Options) -> None:
    cases = {"CSF": {"cohort": csf()}, **_followed(options)}
    study.show(study.means(study.repeat(separation, cases, options)))


def prognosis(options: study.Options) -> None:
    study.show(study.means(study.repeat(concordance, _followed(options), options)))


def timeline(options: study.Options) -> None:
    for name, case in _followed(options).items():
        for method in options.methods:
            events = _tebm(case["cohort"], method, options).fit(case["cohort"].visits).events_
            study.show(events[["event", "time", "time_lower", "time_upper"]], f"{name}, {method}")


PARTS = {part.__name__: part for part in (auc, prognosis, timeline)}

if __name__ == "__main__":
    parser = study.parser(__doc__, cohorts=5, methods=study.METHODS, parts=PARTS)
    parser.add_argument("--paquid", help="paquid of the R package lcmm, as a CSV file")
    study.run_parts(parser, PARTS)
