"""Cohorts with a known truth and the noise of real ones: correlated, lasting and not Gaussian.

planted: steps added to the rows of real healthy people. lasting: timelines in which most of a
subject's noise stays from visit to visit. Without --data, planted has the CSF panel's noise alone.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dpmstat as dpm
from benchmarks import cohorts, study

ROLES = {"diagnosis": "dx", "control": "CN", "case": "AD"}
TIMED = {"subject": "id", "time": "years", **ROLES}


def _table(values: np.ndarray, dx: np.ndarray) -> tuple[pd.DataFrame, str]:
    names = [f"m{m}" for m in range(values.shape[1])]
    return pd.DataFrame(values, columns=names).assign(dx=dx), " + ".join(names)


def planted(
    seed: int, healthy: pd.DataFrame, markers: int = 8, gap: float = 1.25, subtypes: int = 1
) -> tuple[pd.DataFrame, str, np.ndarray]:
    """Steps of about `gap` SDs, added to real healthy people's rows, each row used once.

    Returns the table, its formula, and the true positions as (subtypes, markers).
    """
    rng = np.random.default_rng(seed)
    noise = np.asarray(healthy, float)[:, rng.choice(healthy.shape[1], markers, replace=False)]
    noise = rng.permutation((noise - noise.mean(axis=0)) / noise.std(axis=0))
    n = len(noise)
    position = np.array([rng.permutation(markers) + 1 for _ in range(subtypes)])
    is_control = np.arange(n) < 0.35 * n
    stage = np.where(is_control, 0, rng.integers(1, markers + 1, n))
    subtype = rng.integers(subtypes, size=n)
    steps = gap * rng.uniform(0.7, 1.3, markers) * (stage[:, None] >= position[subtype])
    table, formula = _table(noise + steps, np.where(is_control, "CN", "AD"))
    return table.assign(true_stage=stage, true_subtype=subtype + 1), formula, position


def lasting(
    seed: int,
    n: int = 500,
    markers: int = 6,
    gap: float = 1.25,
    lasts: float = 0.7,
    visits: int = 5,
    interval: float = 1.0,
    jitter: float = 0.3,
    pace: float = 0.0,
    ratio: float = 1.0,
) -> tuple[pd.DataFrame, str, np.ndarray, np.ndarray]:
    """A timeline whose noise shares one factor, the share `lasts` of it staying with a subject.

    `pace` is the SD of subjects' log speeds; carriers move `ratio` times as fast as the rest.
    Returns the table, its formula, the true positions, and the non-carriers' mean waits.
    """
    rng = np.random.default_rng(seed)
    position, wait = rng.permutation(markers) + 1, np.r_[6, rng.uniform(1, 3, markers - 1)]
    loading = rng.uniform(0.15, 0.85, markers)

    def noise(*shape: int) -> np.ndarray:
        own = rng.normal(size=(*shape, markers)) * np.sqrt(1 - loading**2)
        return rng.normal(size=(*shape, 1)) * loading + own

    is_control, carrier = np.arange(n) < 0.25 * n, rng.integers(2, size=n)
    entry = np.where(is_control, 0, rng.integers(0, markers + 1, n))
    speed = np.exp(pace * rng.normal(size=n) + pace**2 / 2) * ratio**carrier
    waits = rng.exponential(wait, (n, markers)) / speed[:, None]
    waits[np.arange(markers) < entry[:, None]] = 0
    waits[is_control] = np.inf
    intervals = interval * rng.uniform(1 - jitter, 1 + jitter, (n, visits - 1))
    years = np.c_[np.zeros(n), intervals.cumsum(axis=1)]
    stage = (waits.cumsum(axis=1)[:, None] <= years[..., None]).sum(axis=2)
    values = np.sqrt(lasts) * noise(n, 1) + np.sqrt(1 - lasts) * noise(n, visits)
    values += gap * rng.uniform(0.7, 1.3, markers) * (stage[..., None] >= position)
    dx = np.where(is_control[:, None], "CN", np.where(stage >= markers - 1, "AD", "MCI"))
    table, formula = _table(values.reshape(-1, markers), dx.ravel())
    subject = np.repeat(np.arange(n), visits)
    table = table.assign(
        id=subject, years=years.ravel(), carrier=carrier[subject], true_stage=stage.ravel()
    )
    return table, formula, position, wait


def csf_noise() -> pd.DataFrame:
    """The controls of the CSF panel, in the columns that are continuous."""
    controls = dpm.datasets.load_csf().query("Class == 'Control'").select_dtypes("number")
    return controls.loc[:, controls.nunique() > 40]


def ixi_noise(folder: Path) -> pd.DataFrame:
    """Cortical thicknesses, less their regression on age and sex."""
    data = pd.read_csv(folder / "ixi_thickness.csv")
    thickness, design = data.filter(like="_thickness"), data[["age", "sex"]].assign(one=1)
    return thickness - design.to_numpy() @ np.linalg.lstsq(design, thickness, rcond=None)[0]


def paquid_noise(folder: Path) -> pd.DataFrame:
    """The first visits of the never demented, with each score turned so that higher is worse."""
    controls = cohorts.paquid(folder / "paquid.csv").single.query("dx == 'control'")
    return controls[["MMSE", "BVRT", "IST", "CESD"]].dropna() * [-1, -1, -1, 1]


def kidney_noise(folder: Path) -> pd.DataFrame:
    """The laboratory values of those without kidney disease."""
    controls = cohorts.kidney(folder / "kidney.csv").single.query("dx == 'control'")
    return controls[["bgr", "bu", "sc", "sod", "pot", "hemo", "pcv", "wc", "rc"]].dropna()


NOISES = {"IXI": ixi_noise, "paquid": paquid_noise, "kidney": kidney_noise}
SETTINGS: dict[str, dict[str, float]] = {
    "strong": {"gap": 2, "jitter": 0},
    "yearly": {"jitter": 0},
    "quarterly": {"interval": 0.25, "jitter": 0},
    "uneven": {"missing": 0.15},
}


def _recovery(model: Any, data: pd.DataFrame, position: np.ndarray) -> study.Scores:
    """Fit `model`, and score it against position[marker]."""
    truth = pd.Series(position, [f"m{m}" for m in range(len(position))])
    scores = study.recovery(model, data, [truth.sort_values().index.tolist()])
    if model.n_samples == 0:
        return scores
    events = model.events_.assign(true_position=lambda table: table["event"].map(truth))
    return {
        **scores,
        "position coverage": study.covers(events, "position"),
        "R-hat": model.diagnostics_.get("r_hat", np.nan),
    }


def planted_trial(
    options: study.Options, seed: int, method: str, healthy: pd.DataFrame
) -> study.Scores:
    data, formula, position = planted(seed, healthy, markers=min(8, healthy.shape[1]))
    model = dpm.EBM(formula, **ROLES, method=method, **study.quiet(options))
    return _recovery(model, data, position[0])


def lasting_trial(
    options: study.Options, seed: int, method: str, missing: float = 0.0, **settings: Any
) -> study.Scores:
    """The duration runs from the first event to the last."""
    data, formula, position, wait = lasting(seed, **settings)
    values = data[formula.split(" + ")]
    is_missing = np.random.default_rng([seed, 1]).random(values.shape) < missing
    model = dpm.TEBM(formula, **TIMED, method=method, **study.quiet(options))
    scores = _recovery(model, data.assign(**values.mask(is_missing)), position)
    last, truth = model.events_.iloc[-1], wait[1:].sum()
    return {
        "duration / truth": last["time"] / truth,
        "duration coverage": float(last["time_lower"] <= truth <= last["time_upper"]),
        **scores,
    }


def _show(rows: pd.DataFrame, options: study.Options) -> None:
    """Means over the cohorts, but the medians of the duration and of R-hat."""
    if options.each:
        study.show(rows)
    skewed = rows.columns.intersection(["duration / truth", "R-hat"])
    medians = rows.groupby(["case", "method"])[skewed].transform("median")
    study.show(
        study.means(rows.assign(**medians)).rename(columns={c: f"median {c}" for c in skewed})
    )


def planted_part(options: study.Options) -> None:
    read = {name: read for name, read in NOISES.items() if options.data and name in options.noises}
    noises = {name: noise(options.data) for name, noise in read.items()}
    noises |= {"CSF": csf_noise()} if "CSF" in options.noises else {}
    cases = {name: {"healthy": healthy} for name, healthy in noises.items()}
    _show(study.repeat(planted_trial, cases, options), options)


def lasting_part(options: study.Options) -> None:
    cases = {name: SETTINGS[name] for name in options.settings}
    _show(study.repeat(lasting_trial, cases, options), options)


PARTS = {"planted": planted_part, "lasting": lasting_part}

if __name__ == "__main__":
    parser = study.parser(__doc__, cohorts=20, methods=["joint"], parts=PARTS)
    parser.add_argument("--data", type=Path, help="holds ixi_thickness.csv, paquid.csv, kidney.csv")
    parser.add_argument("--noises", nargs="+", choices=["CSF", *NOISES], default=["CSF", *NOISES])
    parser.add_argument("--settings", nargs="+", choices=list(SETTINGS), default=list(SETTINGS))
    parser.add_argument("--each", action="store_true", help="print a row for each cohort too")
    study.run_parts(parser, PARTS)
