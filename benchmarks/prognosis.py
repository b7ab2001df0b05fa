"""Does baseline stage predict an outcome in held-out subjects, and can the interval be trusted?

real: death in PBC, with transplant competing, and, if its file is given, dementia in paquid.
coverage: simulated timelines with censoring; the truth is the AUC of a fit in a large new cohort.
chains: a timeline's AUC with the short chains that folds run, and with those of a default fit.
"""

from functools import partial
from typing import Any
from unittest.mock import patch

import pandas as pd
from sklearn.metrics import roc_auc_score

import dpmstat as dpm
from benchmarks import realistic, study
from benchmarks.clock import timed
from benchmarks.cohorts import VISITS, Real, paquid, pbc

_ESTIMATES = ["model", "measure", "predictor", "estimate", "lower", "upper"]
_ESTIMATES += ["difference", "difference_lower", "difference_upper"]
_TIMELINE: dict[str, Any] = {"sojourns": [3, 2, 1, 2, 1.5], "orders": [[f"b{i}" for i in range(5)]]}


def real(options: study.Options) -> None:
    ends = {"subject": "id", "time": "years", "end": "event_years"}
    liver = pbc()
    deaths = dpm.event_times(liver.visits, **ends, status="status", event=2, competing=1)
    _report("PBC, death", liver, deaths, options)
    if options.paquid:
        elderly = paquid(options.paquid)
        dementia = dpm.event_times(elderly.visits, **ends, status="dem")
        _report("paquid, dementia", elderly, dementia, options)


def _report(name: str, cohort: Real, outcome: pd.DataFrame, options: study.Options) -> None:
    running = {"random_state": options.seed, "n_jobs": options.n_jobs}
    models = [kind(cohort.formula, **VISITS) for kind in (dpm.TEBM, dpm.EBM)]
    models.append(dpm.GPPM(_plain(cohort), **VISITS))
    found = dpm.prognosis(models, cohort.visits, outcome, horizon=options.horizon, **running)
    study.show(found.table[_ESTIMATES], f"{name}: {found.counts}")
    scores = dpm.baseline_scores(models[0], cohort.visits, keep="age", **running)
    study.show(dpm.cox("severity + age", scores, outcome).table, "Cox model on TEBM's stage")


def _plain(cohort: Real) -> str:
    """Curve models take a score as it is."""
    return cohort.formula.replace("ordinal", "marker")


def _simulate(n: int, seed: int) -> dpm.simulate.Simulation:
    return dpm.simulate.visits(n, binary=5, gaps=1, **_TIMELINE, random_state=seed)


def _conversions(visits: pd.DataFrame) -> pd.DataFrame:
    return dpm.conversion_times(visits, subject="id", time="years", diagnosis="dx", to="AD")


def _true_auc(model: Any, visits: pd.DataFrame, horizon: int) -> float:
    """Among those followed to the horizon; follow-up does not depend on the disease."""
    followed = visits[visits.groupby("id")["years"].transform("max") >= horizon]
    outcome = _conversions(followed)
    first = followed.drop_duplicates("id").set_index("id").loc[outcome["subject"]]
    converts = outcome["event"] & (outcome["time"] <= horizon)
    return float(roc_auc_score(converts, model.predict(first)["expected_stage"]))


def coverage(options: study.Options) -> None:
    population, rows = _simulate(40_000, 10**6).data, []
    for seed in study.counted(range(options.seed, options.seed + options.cohorts)):
        sim = _simulate(options.subjects, seed)
        model = dpm.EBM(sim.formula, **sim.roles, n_samples=0, n_starts=4, n_jobs=options.n_jobs)
        found = dpm.prognosis(
            model, sim.data, _conversions(sim.data), horizon=3, n_jobs=options.n_jobs
        )
        auc, truth = found.table.iloc[0], _true_auc(model.fit(sim.data), population, 3)
        covered = auc["lower"] <= truth <= auc["upper"]
        rows.append({"true AUC": truth, "bias": auc["estimate"] - truth, "coverage": covered})
    study.show(pd.DataFrame(rows).agg(["mean", "sem"]).reset_index(names=""))


def chains(options: study.Options) -> None:
    rows = []
    for seed in study.counted(range(options.seed, options.seed + options.cohorts)):
        data, formula, *_ = realistic.lasting(seed, n=options.subjects)
        model = dpm.TEBM(formula, **realistic.TIMED)
        running = {"horizon": 3, "random_state": seed, "n_jobs": 1}
        run = partial(dpm.prognosis, model, data, _conversions(data), **running)
        short, short_cost = timed(run)
        with patch("dpmstat.outcomes.scores._short_chains", return_value={}):
            full, full_cost = timed(run)
        gain = short.table["estimate"][0] - full.table["estimate"][0]
        rows.append({"AUC, short - full": gain, "CPU s": short_cost.cpu, "in full": full_cost.cpu})
    study.show(pd.DataFrame(rows).agg(["mean", "sem"]).reset_index(names=""))


PARTS = {part.__name__: part for part in (real, coverage, chains)}

if __name__ == "__main__":
    parser = study.parser(__doc__, cohorts=100, subjects=400, parts=PARTS)
    parser.add_argument("--paquid", help="paquid of the R package lcmm, as a CSV file")
    parser.add_argument("--horizon", type=float, default=5, help="years, for the real cohorts")
    study.run_parts(parser, PARTS)
