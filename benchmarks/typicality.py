"""Is typicality uniform on new subjects like the training ones, and low for the right ones?

Each model is fitted to half of a cohort's subjects. `KS` is the largest gap between the other
half's typicalities, pooled over cohorts, and the uniform distribution: as they are, with half their
values missing, with two markers left, and at first and last visits. `low` is the share under 0.05.
A `reversed` patient has the first half of the events' markers at the controls' median, and the
second half at the cohort's 99th percentile. A `very ill` one has every marker there, and an
`extreme` one half as far again from the controls.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import kstest

import dpmstat as dpm
from benchmarks import cohorts, realistic, study

QUICK = {"n_samples": 0, "n_starts": 4}
LOW = 0.05


class Case(NamedTuple):
    model: Any
    data: pd.DataFrame


def _simulated(kind: Any, simulate: Any, fit: dict[str, Any], **population: Any) -> Any:
    def make(seed: int) -> Case:
        sim = simulate(600, random_state=seed, **population)
        return Case(kind(sim.formula, **sim.roles, **fit), sim.data)

    return make


def _planted(seed: int) -> Case:
    data, formula, _ = realistic.planted(seed, realistic.csf_noise(), gap=2)
    return Case(dpm.EBM(formula, **realistic.ROLES, **QUICK), data)


def _wider(kind: Any, term: str, fit: dict[str, Any]) -> Callable[[int], Case]:
    """Abnormal values are spread two and a half times as widely, and units differ."""

    def make(seed: int) -> Case:
        rng, n = np.random.default_rng(seed), 600
        stage = np.where(np.arange(n) < n / 3, 0, rng.integers(1, 7, n))[:, None]
        stage = np.minimum(stage + (stage > 0) * (rng.random((n, 3)) < 0.5).cumsum(axis=1), 6)
        abnormal = stage.reshape(-1, 1) > np.arange(6)
        values = rng.normal(4 * abnormal, 1 + 1.5 * abnormal) * 10.0 ** np.arange(-2, 4)
        data = pd.DataFrame(values).add_prefix("m")
        formula = " + ".join(map(term.format, data))
        dx = np.where(stage.ravel() > 0, "AD", "CN")
        data = data.assign(id=np.arange(n).repeat(3), years=np.tile([0, 1, 2], n), dx=dx)
        if kind is dpm.EBM:
            data = data.drop_duplicates("id")
        return Case(kind(formula, **realistic.TIMED, **fit), data)

    return make


def _lasting(seed: int) -> Case:
    data, formula, *_ = realistic.lasting(seed, gap=2)
    return Case(dpm.TEBM(formula, **realistic.TIMED, **QUICK), data)


_cohort, _visits = dpm.simulate.cohort, dpm.simulate.visits
SIMULATED: dict[str, Callable[[int], Case]] = {
    "EBM": _simulated(dpm.EBM, _cohort, QUICK, binary=6),
    "EBM, classic": _simulated(dpm.EBM, _cohort, QUICK | {"method": "classic"}, binary=6),
    "EBM, CSF noise": _planted,
    "EBM, ordinal": _simulated(dpm.EBM, _cohort, QUICK, binary=0, ordinal=6),
    "EBM, wider when abnormal": _wider(dpm.EBM, "{}", QUICK),
    "EBM, z-scores, wider": _wider(dpm.EBM, "zscore({})", QUICK),
    "SuStaIn, z-scores": _simulated(
        dpm.SuStaIn, _cohort, QUICK | {"n_subtypes": 2}, binary=0, zscore=5, subtypes=2
    ),
    "TEBM, lasting noise": _lasting,
    "GPPM, wider": _wider(dpm.GPPM, "{}", {"n_starts": 1}),
    "DPMoSt": _simulated(dpm.DPMoSt, _visits, {"n_starts": 1}, binary=6, subtypes=2),
}


def _halves(data: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    subject = pd.factorize(data["id"])[0] if "id" in data else np.arange(len(data))
    trains = np.random.default_rng(seed).permutation(subject.max() + 1)[subject] % 2 == 0
    return data[trains], data[~trains]


def _patients(model: Any, training: pd.DataFrame, columns: list[str]) -> dict[str, pd.DataFrame]:
    design, values = model.result_.design, training[columns].astype(float)
    is_control = training[design.roles.diagnosis].astype(str).isin(design.roles.control)
    healthy, rises = values[is_control].quantile(0.5, interpolation="nearest"), _rises(model)
    ill = values.quantile(0.99, interpolation="nearest")
    ill = ill.where(rises, values.quantile(0.01, interpolation="nearest"))
    is_ordinal = np.array([marker.kind == "ordinal" for marker in design.markers])
    extreme = ill.where(is_ordinal | (ill.gt(0) & ~rises), ill + (ill - healthy) / 2)
    place = model.events_.query("subtype == 1").groupby("marker")["position"].mean()
    is_late = place[model.markers_["marker"]].rank(method="first").to_numpy() > len(columns) / 2
    rows = {"reversed": ill.where(is_late, healthy), "very ill": ill, "extreme": extreme}
    return {name: training.head(1).assign(**row) for name, row in rows.items()}


def _rises(model: Any) -> np.ndarray:
    return np.asarray(model.markers_["worse"] == "higher")


def _typicalities(case: Case, seed: int, options: study.Options) -> Iterator[pd.DataFrame]:
    (training, new), rng = _halves(case.data, seed), np.random.default_rng(seed)
    model = case.model.set_params(**study.quiet(options)).fit(training)
    columns = [reading.columns[0] for reading in model.result_.design.readings]
    draws = rng.random(new[columns].shape)
    tables = {
        "as is": new,
        "half missing": new.assign(**new[columns].mask(draws < 0.5)),
        "two markers": new.assign(**new[columns].mask(draws.argsort(axis=1) > 1)),
        **_patients(model, training, columns),
    }
    found = {name: model.predict(t, accept_scale=True)["typicality"] for name, t in tables.items()}
    if "id" in new and new["id"].duplicated().any():
        found["first visit"] = found["as is"][~new["id"].duplicated()]
        found["last visit"] = found["as is"][~new["id"].duplicated(keep="last")]
    for name, values in found.items():
        yield pd.DataFrame({"who": name, "typicality": values.dropna()})


def _row(make: Callable[[int], Case], options: study.Options) -> study.Scores:
    seeds = range(options.seed, options.seed + options.cohorts)
    parts = [part for seed in seeds for part in _typicalities(make(seed), seed, options)]
    row: study.Scores = {}
    for who, values in pd.concat(parts).groupby("who", sort=False)["typicality"]:
        if who in ("reversed", "very ill", "extreme"):
            row[f"low, {who}"] = (values < LOW).mean()
        else:
            row[f"KS, {who}"] = kstest(values, "uniform").statistic
        if who in ("as is", "half missing"):
            row[f"low, {who}"] = (values < LOW).mean()
    return row


def _show(cases: dict[str, Callable[[int], Case]], options: study.Options) -> None:
    names = [name for name in cases if any(word in name for word in options.cases)]
    rows = [{"case": name, **_row(cases[name], options)} for name in study.counted(names)]
    table = pd.DataFrame(rows)
    study.show(table[["case", *table.filter(like="KS"), *table.filter(like="low")]])


def simulated(options: study.Options) -> None:
    _show(SIMULATED, options)


def _real(kind: Any, cohort: cohorts.Real) -> Callable[[int], Case]:
    if kind is dpm.EBM:
        return lambda _: Case(kind(cohort.formula, **cohorts.LABELS, **QUICK), cohort.single)
    is_timeline = kind is dpm.TEBM
    formula = cohort.formula if is_timeline else cohort.formula.replace("ordinal", "marker")
    settings = QUICK if is_timeline else {"n_starts": 1}
    return lambda _: Case(kind(formula, **cohorts.VISITS, **settings), cohort.visits)


def real(options: study.Options) -> None:
    followed, single = {"PBC": cohorts.pbc()}, {"CSF": cohorts.csf()}
    if options.data:
        followed["paquid"] = cohorts.paquid(options.data / "paquid.csv")
        single["IXI"] = cohorts.ixi(options.data / "ixi_thickness.csv")
    cases = {f"{name}, EBM": _real(dpm.EBM, cohort) for name, cohort in (single | followed).items()}
    for name, cohort in followed.items():
        cases |= {f"{name}, {k.__name__}": _real(k, cohort) for k in (dpm.TEBM, dpm.GPPM)}
    _show(cases, options)


PARTS = {part.__name__: part for part in (simulated, real)}

if __name__ == "__main__":
    parser = study.parser(__doc__, seed=1000, cohorts=10, parts=PARTS)
    parser.add_argument("--data", type=Path, help="holds paquid.csv and ixi_thickness.csv")
    parser.add_argument("--cases", nargs="+", default=[""], help="words of the cases to run")
    study.run_parts(parser, PARTS)
