"""How often `choose_subtypes` finds the true number of subtypes, which have unrelated orders.

Steps of 2 SDs are planted in real healthy people, and given to the model as they are (plain), as
z-score terms, exponentiated (skewed), with all markers 1 SD higher in every other subject (scanner)
or in every patient (shifted), or without the controls (patients), where no such shift can matter.
These take turns between the noises. gliding has true z-score paths of another shape than the
model's, mixed misreadings that it does not expect, timeline lasting noise, and curves log-normal
markers. Without --data the noise is the CSF panel's.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dpmstat as dpm
from benchmarks import realistic, study, workloads
from benchmarks.clock import timed

Drawn = tuple[Any, pd.DataFrame]


def planted(seed: int, subtypes: int, noises: list[pd.DataFrame], twist: str = "") -> Drawn:
    healthy = noises[seed % len(noises)]
    data, formula, _ = realistic.planted(seed, healthy, gap=2, subtypes=subtypes)
    markers = formula.split(" + ")
    if twist == "z-scores":
        formula = " + ".join(f"zscore({marker})" for marker in markers)
    elif twist == "skewed":
        data[markers] = np.exp(data[markers] / 2)
    elif twist == "scanner":
        data[markers] = data[markers].add(np.arange(len(data)) % 2, axis=0)
    elif twist == "shifted":
        data[markers] = data[markers].add(data["dx"] == "AD", axis=0)
    elif twist == "patients":
        formula = " + ".join(f'marker({marker}, worse="higher")' for marker in markers)
        return dpm.SuStaIn(formula), data[data["dx"] == "AD"]
    return dpm.SuStaIn(formula, **realistic.ROLES), data


def gliding(seed: int, subtypes: int) -> Drawn:
    """Takes turns between a floor, a convex scale and heavy-tailed noise."""
    sim = dpm.simulate.cohort(500, zscore=5, subtypes=subtypes, random_state=seed)
    z = sim.data.filter(regex=r"^z\d")
    tails = 0.4 * np.random.default_rng([seed, 2]).standard_t(3, z.shape)
    shaped = (z.clip(lower=-1), z + 0.08 * z**2, z + tails)[seed % 3]
    return dpm.SuStaIn(sim.formula, **sim.roles), sim.data.assign(**shaped)


def mixed(seed: int, subtypes: int) -> Drawn:
    formula = "zscore(z0) + zscore(z1) + ordinal(o0) + ordinal(o1) + b0 + b1"
    data, _ = workloads.mixed(seed, 600, z=2, subtypes=subtypes)
    return dpm.SuStaIn(formula, **realistic.ROLES), data


def timeline(seed: int, subtypes: int) -> Drawn:
    """Each further subtype is a share of the subjects with their markers permuted."""
    data, formula, *_ = realistic.lasting(seed, gap=2)
    markers, rng = np.array(formula.split(" + ")), np.random.default_rng([seed, 2])
    for subtype in range(1, subtypes):
        own = data["id"] % subtypes == subtype
        data.loc[own, markers] = data.loc[own, rng.permutation(markers)].to_numpy()
    return dpm.TEBM(formula, **realistic.TIMED), data


def curves(seed: int, subtypes: int) -> Drawn:
    split = 2 * (subtypes > 1)
    sim = dpm.simulate.sigmoids(
        150, markers=3, n_visits=4, hide_onset=True, split=split, noise=0.3, random_state=seed
    )
    data = sim.data.assign(**np.exp(sim.data[["m0", "m1", "m2"]]))
    return dpm.DPMoSt(sim.formula, subject="id", time="years"), data


def trial(
    options: study.Options, seed: int, method: str, draw: Any, subtypes: int, **design: Any
) -> study.Scores:
    """One more subtype than the truth is tried, or up to --max-subtypes."""
    model, data = draw(seed, subtypes, **design)
    model.set_params(method=method, **study.quiet(options))
    most = max(options.max_subtypes, subtypes + 1)
    choice, cost = timed(dpm.choose_subtypes, model, data, most)
    excess = choice.best - subtypes
    return {
        "right": float(excess == 0),
        "too few": float(excess < 0),
        "too many": float(excess > 0),
        "CPU s": cost.cpu,
    }


def cases(folder: Path | None) -> dict[str, dict[str, Any]]:
    noises = {"IXI": realistic.ixi_noise(folder)} if folder else {}
    noises["CSF"] = realistic.csf_noise()
    both = list(noises.values())
    designs: dict[str, dict[str, Any]] = {
        **{name: {"draw": planted, "noises": [noise]} for name, noise in noises.items()},
        **{
            twist: {"draw": planted, "noises": both, "twist": twist}
            for twist in ("z-scores", "skewed", "scanner", "shifted", "patients")
        },
        **{draw.__name__: {"draw": draw} for draw in (gliding, mixed, timeline, curves)},
    }
    found = {
        f"{name}-{n}": {**each, "subtypes": n} for name, each in designs.items() for n in (1, 2)
    }
    return found | {"plain-3": {"draw": planted, "noises": both[:1], "subtypes": 3}}


if __name__ == "__main__":
    parser = study.parser(__doc__, cohorts=30, methods=["joint"])
    parser.add_argument("--data", type=Path, help="holds ixi_thickness.csv")
    parser.add_argument("--max-subtypes", type=int, default=2)
    parser.add_argument("--cases", nargs="+", help="such as CSF-1 or z-scores-2; by default all")
    options = parser.parse_args()
    every = cases(options.data)
    for name in options.cases or every:
        study.show(study.means(study.repeat(trial, {name: every[name]}, options)))
