"""How often `validate` passes a right model, and fails a wrong one.

simulated: a line for each cohort, with the checks that it failed; then the share of cohorts that
failed any check, and each one. Cross-sections are planted in the CSF panel's controls or, with
--data, in IXI's cortical thicknesses. real: the checks of each real cohort, which needs --data.
"""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dpmstat as dpm
from benchmarks import cohorts, realistic, stability, study
from benchmarks.clock import timed

Drawn = tuple[Any, pd.DataFrame]


def cross_section(seed: int, healthy: pd.DataFrame, fitted: int = 1, **settings: Any) -> Drawn:
    data, formula, _ = realistic.planted(seed, healthy, **settings)
    if fitted > 1:
        return dpm.SuStaIn(formula, n_subtypes=fitted, **realistic.ROLES), data
    return dpm.EBM(formula, **realistic.ROLES), data


def timeline(seed: int, **settings: Any) -> Drawn:
    data, formula, _, _ = realistic.lasting(seed, **settings)
    return dpm.TEBM(formula, **realistic.TIMED), data


def curves(seed: int, estimator: Any, subtypes: int = 1) -> Drawn:
    sim = dpm.simulate.sigmoids(
        150, n_visits=4, subtypes=subtypes, offsets=0.3, hide_onset=True, random_state=seed
    )
    return estimator(sim.formula, **sim.roles), sim.data


def shuffled_markers(draw: Callable[[int], Drawn], seed: int) -> Drawn:
    """Each column is permuted by itself."""
    (model, data), rng = draw(seed), np.random.default_rng([seed, 1])
    return model, data.assign(**{m: rng.permutation(data[m]) for m in model.formula.split(" + ")})


def shuffled_times(draw: Callable[[int], Drawn], seed: int) -> Drawn:
    """Each subject's times are permuted among their own visits."""
    (model, data), rng = draw(seed), np.random.default_rng([seed, 1])
    return model, data.assign(years=data.groupby("id")["years"].transform(rng.permutation))


def unlabelled(draw: Callable[[int], Drawn], seed: int) -> Drawn:
    model, data = draw(seed)
    terms = (f'marker({name}, worse="higher")' for name in model.formula.split(" + "))
    return model.set_params(formula=" + ".join(terms), **study.NO_DIAGNOSIS), data


def cases(healthy: pd.DataFrame) -> dict[str, Callable[[int], Drawn]]:
    planted, gppm = partial(cross_section, healthy=healthy), partial(curves, estimator=dpm.GPPM)
    return {
        "planted": planted,
        "planted-strong": partial(planted, gap=2),
        "planted-unlabelled": partial(unlabelled, planted),
        "planted-shuffled": partial(shuffled_markers, planted),
        "two-as-one": partial(planted, gap=2, subtypes=2),
        "two-as-two": partial(planted, gap=2, subtypes=2, fitted=2),
        "one-as-two": partial(planted, gap=2, fitted=2),
        "lasting": timeline,
        "lasting-8": partial(timeline, markers=8),
        "lasting-shuffled": partial(shuffled_markers, timeline),
        "lasting-shuffled-times": partial(shuffled_times, timeline),
        "gppm": gppm,
        "gppm-shuffled": partial(shuffled_markers, gppm),
        "gppm-shuffled-times": partial(shuffled_times, gppm),
        "gppm-two-as-one": partial(gppm, subtypes=2),
        "dpmost": partial(curves, estimator=dpm.DPMoSt, subtypes=2),
    }


def trial(
    options: study.Options, seed: int, method: str, name: str, draw: Callable[[int], Drawn]
) -> study.Scores:
    model, data = draw(seed)
    model.set_params(method=method, **study.quiet(options))
    checked, cost = timed(dpm.validate, model, data)
    failed = checked.table.set_index("check")["passed"].dropna().eq(False)
    print(name, method, seed, f"{cost.cpu:.1f} s", *checked.failed, sep=", ", flush=True)
    shares = {"fit": 0.0} | failed.astype(float).to_dict()
    return {"any": float(failed.any()), **shares, "CPU s": cost.cpu}


def simulated(options: study.Options) -> None:
    draws = cases(realistic.ixi_noise(options.data) if options.data else realistic.csf_noise())
    chosen = {name: {"name": name, "draw": draws[name]} for name in options.cases}
    study.show(study.means(study.repeat(trial, chosen, options)))


def real(options: study.Options) -> None:
    for name, method in product(options.on if options.data else [], options.methods):
        cohort = stability.COHORTS[name](options.data)
        fits = [(dpm.EBM, cohorts.LABELS, cohort.single)]
        if name in stability.FOLLOWED:
            fits += [(kind, cohorts.VISITS, cohort.visits) for kind in (dpm.TEBM, dpm.GPPM)]
        for kind, roles, data in (fit for fit in fits if fit[0].__name__ in options.models):
            model = kind(cohort.formula, **roles, method=method, **study.quiet(options))
            checked, cost = timed(dpm.validate, model, data)
            study.show(checked.table, f"{name}, {kind.__name__}, {method}: {cost.cpu:.0f} CPU s")
            if len(checked.calibration):
                study.show(checked.calibration)


PARTS = {"simulated": simulated, "real": real}

if __name__ == "__main__":
    parser = study.parser(__doc__, cohorts=30, methods=["joint"], parts=PARTS)
    parser.add_argument("--data", type=Path, help="the folder of the real cohorts' files")
    names = list(cases(pd.DataFrame()))
    parser.add_argument("--cases", nargs="+", choices=names, default=names)
    parser.add_argument("--on", nargs="+", choices=list(stability.COHORTS), default=stability.USUAL)
    models = ["EBM", "TEBM", "GPPM"]
    parser.add_argument("--models", nargs="+", choices=models, default=models[:2])
    warnings.filterwarnings("ignore", ".*Set aside as wrong")
    study.run_parts(parser, PARTS)
