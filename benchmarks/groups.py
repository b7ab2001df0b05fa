"""How often `compare_groups` rejects "one course serves all groups" at the 5% level.

events, nuisances, which, timelines, curves: cohorts with a known truth. Where they have one course,
each is split into groups many times. real: splits of real cohorts that ignore the course. examples:
their real groups. timing: CPU seconds. Without --data, only the package's own cohorts are used.
"""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import zscore

import dpmstat as dpm
from benchmarks import cohorts, realistic, study
from benchmarks.clock import timed
from dpmstat.groups.hypotheses import course_tests
from dpmstat.groups.pooled import PooledCourse

N_PERMUTATIONS = 199
Split = Callable[[pd.DataFrame, np.random.Generator], Any]
"""From each subject's first row to the subjects' groups."""


def at_random(first: pd.DataFrame, rng: np.random.Generator) -> Any:
    return rng.random(len(first)) < 0.5


def uneven(first: pd.DataFrame, rng: np.random.Generator) -> Any:
    return rng.choice(3, len(first), p=[0.6, 0.3, 0.1])


def by_controls(first: pd.DataFrame, rng: np.random.Generator) -> Any:
    return rng.random(len(first)) < np.where(first["dx"].isin(["CN", "control"]), 0.2, 0.6)


def by_severity(first: pd.DataFrame, rng: np.random.Generator) -> Any:
    """Each SD of true stage multiplies the odds of the second group by 4.5."""
    return rng.random(len(first)) < expit(1.5 * zscore(first["true_stage"]) - 0.5)


def column(name: str) -> Split:
    return lambda first, _: first[name]


SAME_COURSE = {"random": at_random, "controls": by_controls}
PLANTED = SAME_COURSE | {"60:30:10": uneven, "severity": by_severity}


def tested(
    model: Any, data: pd.DataFrame, splits: Mapping[str, Split], repeats: int, seed: int
) -> Iterator[study.Scores]:
    """The tests of `compare_groups`, with one fit serving every split."""
    cohort, rng = model.fit(data)._prepare(data)[1], np.random.default_rng([seed, 2])
    pooled = PooledCourse.of(model, data, cohort, np.ones(cohort.n_subjects, bool))
    first = data.iloc[cohort.rows[cohort.starts[:-1]]]
    for name in [*splits] * repeats:
        group = np.unique(splits[name](first, rng), return_inverse=True)[1]
        tests = course_tests(pooled, group, N_PERMUTATIONS, rng)
        flagged = tests.aspects["order"].item_p_adjusted <= 0.05
        yield {
            "groups": name,
            "rejected": tests.p_value <= 0.05,
            **{aspect: test.p_value <= 0.05 for aspect, test in tests.aspects.items()},
            "an event": flagged.any(),
            "with free levels": tests.p_value_free_levels <= 0.05,
            "flagged": flagged,
        }


def show(rows: list[study.Scores]) -> None:
    table = pd.DataFrame(rows).drop(columns="flagged").set_index(["case", "groups"]).astype(float)
    cases = table.groupby(["case", "groups"], sort=False)
    study.show(cases.size().to_frame("tests").join(cases.mean()).reset_index())


def seeds(options: study.Options) -> Any:
    return study.counted(range(options.seed, options.seed + options.cohorts))


def noises(options: study.Options) -> dict[str, pd.DataFrame]:
    found = {"IXI": realistic.ixi_noise(options.data)} if options.data else {}
    return found | {"CSF": realistic.csf_noise()}


def ebm(formula: str, options: study.Options) -> Any:
    return dpm.EBM(formula, **realistic.ROLES, **study.quiet(options))


def events_part(options: study.Options) -> None:
    """One order, split four ways; and two random orders, split by the truth."""
    rows = []
    for name, healthy in noises(options).items():
        for gap, seed in ((gap, seed) for gap in (2, 1.25) for seed in seeds(options)):
            case = {"case": f"{name}, steps of {gap} SDs"}
            data, formula, _ = realistic.planted(seed, healthy, gap=gap)
            found = list(tested(ebm(formula, options), data, PLANTED, options.splits, seed))
            data, formula, _ = realistic.planted(seed, healthy, gap=gap, subtypes=2)
            found += tested(
                ebm(formula, options), data, {"two orders": column("true_subtype")}, 1, seed
            )
            rows += [case | row for row in found]
    show(rows)


def _with_carriers(seed: int, healthy: pd.DataFrame) -> tuple[pd.DataFrame, str, np.ndarray]:
    data, formula, position = realistic.planted(seed, healthy, gap=2)
    carrier = by_severity(data, np.random.default_rng([seed, 1]))
    return data.assign(carrier=carrier.astype(int)), formula, position[0]


def nuisances_part(options: study.Options) -> None:
    """One order. Carriers are sicker, and differ in one more way."""
    rows, healthy = [], next(iter(noises(options).values()))
    for seed in seeds(options):
        data, formula, _ = _with_carriers(seed, healthy)
        rng, values = np.random.default_rng([seed, 3]), data[formula.split(" + ")]
        carrier = data[["carrier"]].to_numpy()
        offsets = rng.normal(size=values.shape[1]) * carrier
        cases = {
            "30% missing": (values.mask(rng.random(values.shape) < 0.3 * carrier), formula),
            "10% missing": (values.mask(rng.random(values.shape) < 0.1 * carrier), formula),
            "levels, SD 0.15": (values + 0.15 * offsets, formula),
            "levels, SD 0.5": (values + 0.5 * offsets, formula),
            "levels, SD 0.5, adjusted": (values + 0.5 * offsets, f"{formula} ~ carrier"),
        }
        for name, (changed, text) in cases.items():
            found = tested(
                ebm(text, options), data.assign(**changed), {name: column("carrier")}, 1, seed
            )
            rows += [{"case": "one order"} | row for row in found]
        data, formula, _ = realistic.planted(seed, healthy, gap=2, subtypes=2)
        model, split = (
            ebm(f"{formula} ~ true_subtype", options),
            {"adjusted": column("true_subtype")},
        )
        rows += [{"case": "two orders"} | row for row in tested(model, data, split, 1, seed)]
    show(rows)


def which_part(options: study.Options) -> None:
    """The sixth event of eight is third in half the subjects. Four events keep their places."""
    rows, healthy = [], next(iter(noises(options).values()))
    for seed in seeds(options):
        data, formula, position = realistic.planted(seed, healthy, gap=2)
        flat = realistic.planted(seed, healthy, gap=0)[0]
        names = formula.split(" + ")
        steps = (data[names] - flat[names]).max().to_numpy()
        carrier = at_random(data, np.random.default_rng([seed, 1]))
        moved = np.array([0, 1, 2, 4, 5, 6, 3, 7, 8])[position[0]]
        own = np.where(carrier[:, None], moved, position[0])
        values = flat[names] + steps * (data[["true_stage"]].to_numpy() >= own)
        data, split = data.assign(**values, carrier=carrier), {"one event moved": column("carrier")}
        (row,) = tested(ebm(formula, options), data, split, 1, seed)
        row["the moved event"] = row["flagged"][position[0] == 6].any()
        row["an unmoved event"] = row["flagged"][moved == position[0]].any()
        rows.append({"case": "steps of 2 SDs"} | row)
    show(rows)


def _shortened(data: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Carriers are sicker, and have only their first three visits."""
    first = data.drop_duplicates("id").set_index("id")
    carrier = data["id"].map(
        pd.Series(by_severity(first, np.random.default_rng([seed, 1])), first.index)
    )
    return data.assign(carrier=carrier)[~carrier | (data.groupby("id").cumcount() < 3)]


def _swapped(data: pd.DataFrame, one: str, other: str) -> pd.DataFrame:
    """Two markers, each standardised by the controls, change places in the carriers."""
    pair, is_carrier = data[[one, other]].to_numpy(), data[["carrier"]].to_numpy(bool)
    return data.assign(
        **dict(zip([one, other], np.where(is_carrier, pair[:, ::-1], pair).T, strict=True))
    )


def _timed_cases(
    model: Any, one: Any, others: dict[str, Any], options: study.Options, seed: int
) -> list[study.Scores]:
    found = list(tested(model, one, PLANTED, options.splits, seed))
    for name, data in {"severity, follow-up": _shortened(one, seed), **others}.items():
        found += tested(model, data, {name: column("carrier")}, 1, seed)
    return [{"case": type(model).__name__} | row for row in found]


def timelines_part(options: study.Options) -> None:
    """`realistic.lasting`, with 300 subjects, 5 markers and steps of 2 SDs."""
    rows = []
    for seed in seeds(options):
        data, formula, position, _ = realistic.lasting(seed, 300, 5, gap=2)
        second, fourth = (f"m{m}" for m in np.argsort(position)[[1, 3]])
        others = {
            "twice the pace": realistic.lasting(seed, 300, 5, gap=2, ratio=2)[0],
            "two events swapped": _swapped(data, second, fourth),
        }
        model = dpm.TEBM(formula, **realistic.TIMED, **study.quiet(options))
        rows += _timed_cases(model, data, others, options, seed)
    show(rows)


def sigmoids(seed: int, ratio: float = 1.0, n: int = 200) -> pd.DataFrame:
    """Four sigmoids of height 4 that are two years apart, in correlated noise that partly lasts."""
    rng = np.random.default_rng(seed)
    entry, carrier = rng.uniform(-8, 6, n), rng.integers(2, size=n)
    subject, years = np.repeat(np.arange(n), 5), np.tile(np.arange(5.0), n)
    time = entry[subject] + years * ratio ** carrier[subject]
    lasting, passing = (rng.normal(size=(k, 4)) + 0.6 * rng.normal(size=(k, 1)) for k in (n, 5 * n))
    values = 4 * expit(0.7 * (time[:, None] - [-3, -1, 1, 3])) + 0.4 * (lasting[subject] + passing)
    return pd.DataFrame(values).add_prefix("m").assign(
        id=subject, years=years, carrier=carrier[subject], true_stage=entry[subject],
        dx=np.where(entry < -5, "CN", "AD")[subject],
    )  # fmt: skip


def curves_part(options: study.Options) -> None:
    rows = []
    for seed in seeds(options):
        data = sigmoids(seed)
        others = {
            "twice the pace": sigmoids(seed, 2),
            "two events swapped": _swapped(data, "m1", "m2"),
        }
        model = dpm.GPPM(
            "m0 + m1 + m2 + m3", **realistic.TIMED, n_starts=2, n_jobs=1, progress=False
        )
        rows += _timed_cases(model, data, others, options, seed)
    show(rows)


def real_part(options: study.Options) -> None:
    real = {"CSF": cohorts.csf(), "PBC": cohorts.pbc()}
    if options.data:
        real["IXI"] = cohorts.ixi(options.data / "ixi_thickness.csv")
        real["kidney"] = cohorts.kidney(options.data / "kidney.csv")
    quiet, pbc = study.quiet(options), real["PBC"]
    cases = {
        f"{name}, EBM": (dpm.EBM(each.formula, **cohorts.LABELS, **quiet), each.single)
        for name, each in real.items()
    }
    cases["PBC, SuStaIn"] = dpm.SuStaIn(pbc.formula, **cohorts.LABELS, **quiet), pbc.single
    cases["PBC, TEBM"] = dpm.TEBM(pbc.formula, **cohorts.VISITS, **quiet), pbc.visits
    blood = "log(bili) + albumin + log(protime) + platelet"
    for kind in (dpm.GPPM, dpm.DPMoSt):
        cases[f"PBC, {kind.__name__}"] = kind(blood, **cohorts.VISITS, n_starts=2), pbc.visits
    repeats = options.cohorts * options.splits
    show(
        [
            {"case": name} | row
            for name, (model, data) in study.counted(cases.items())
            for row in tested(model, data, SAME_COURSE, repeats, options.seed)
        ]
    )


def examples_part(options: study.Options) -> None:
    """Real groups in real cohorts."""
    csf, pbc, quiet = cohorts.csf(), cohorts.pbc(), study.quiet(options)
    carrier = dpm.datasets.load_csf()["Genotype"].str.contains("4")
    timeline = dpm.TEBM(pbc.formula, **cohorts.VISITS, **quiet).fit(pbc.visits)
    cases = {
        "CSF": (
            dpm.EBM(csf.formula, **cohorts.LABELS, **quiet),
            csf.single.assign(apoe=carrier),
            ["apoe"],
        ),
        "PBC": (timeline, pbc.visits, ["trt", "sex"]),
    }
    if options.data:
        ixi = cohorts.ixi(options.data / "ixi_thickness.csv")
        cases["IXI"] = dpm.EBM(ixi.formula, **cohorts.LABELS, **quiet), ixi.single, ["sex"]
    for name, (model, data, columns) in cases.items():
        for by in columns:
            found = dpm.compare_groups(model, data, by)
            print(name, found, f"With free levels, p = {found.p_value_free_levels}\n", sep="\n")


def timing_part(options: study.Options) -> None:
    """Of a fitted model. The time includes each group's own fit."""
    rows, quiet = [], study.quiet(options)
    for n, markers in ((300, 8), (10_000, 12), (1_000, 100)):
        sim = dpm.simulate.cohort(n, binary=markers, missing=0.05, random_state=0)
        rows.append((dpm.EBM(sim.formula, **sim.roles, **quiet), sim.data, n, markers))
    data, formula, *_ = realistic.lasting(0, 2_000, 12)
    rows.append((dpm.TEBM(formula, **realistic.TIMED, **quiet), data, 2_000, 12))
    curves = dpm.GPPM("m0 + m1 + m2 + m3", **realistic.TIMED, n_starts=2, n_jobs=1)
    rows.append((curves, sigmoids(0, n=2_000), 2_000, 4))
    table = []
    for model, data, n, markers in rows:
        fit = timed(model.fit, data)[1].cpu
        cost = timed(dpm.compare_groups, model, data.assign(half=data["id"] % 2), "half")[1].cpu
        table.append((type(model).__name__, n, markers, fit, cost))
    study.show(pd.DataFrame(table, columns=["model", "subjects", "markers", "fit", "comparison"]))


PARTS = {
    "events": events_part,
    "nuisances": nuisances_part,
    "which": which_part,
    "timelines": timelines_part,
    "curves": curves_part,
    "real": real_part,
    "examples": examples_part,
    "timing": timing_part,
}

if __name__ == "__main__":
    parser = study.parser(__doc__, seed=1000, cohorts=40, parts=PARTS)
    parser.add_argument("--splits", type=int, default=5, help="of each cohort, for each case")
    parser.add_argument("--data", type=Path, help="holds ixi_thickness.csv and kidney.csv")
    study.run_parts(parser, PARTS)
