"""How often a timeline is refused for want of change, in cohorts that do and do not change."""

from collections.abc import Callable
from functools import partial

import pandas as pd

import dpmstat as dpm
from benchmarks import realistic, study
from dpmstat.models.base import design_of

Draw = Callable[[int], tuple[pd.DataFrame, str]]


def fresh(seed: int, n: int, sojourn: float | None = None) -> tuple[pd.DataFrame, str]:
    """The simulator's defaults, with two mixture markers, an ordinal and a z-score."""
    kinds = {"binary": 2, "ordinal": 1, "zscore": 1, "controls": 0.3, "missing": 0.1}
    sim = dpm.simulate.visits(n, sojourns=sojourn, random_state=seed, **kinds)
    return sim.data, sim.formula


def lasting(seed: int, n: int, interval: float = 1.0) -> tuple[pd.DataFrame, str]:
    return realistic.lasting(seed, n, interval=interval)[:2]


CASES: dict[str, Draw] = {
    "no change, fresh noise, 300 subjects": partial(fresh, n=300, sojourn=1e6),
    "no change, fresh noise, 40 subjects": partial(fresh, n=40, sojourn=1e6),
    "no change, lasting noise, 200 subjects": partial(lasting, n=200, interval=1e-6),
    "change, fresh noise, 40 subjects": partial(fresh, n=40),
    "change, lasting noise, 500 subjects for a year": partial(lasting, n=500, interval=0.25),
    "change, lasting noise, 100 subjects for four years": partial(lasting, n=100),
    "change, lasting noise, 40 subjects for four years": partial(lasting, n=40),
}


def refusals(options: study.Options, draw: Draw, roles: dict[str, str | None]) -> str:
    """Cohorts that are refused for another cause, such as having no cases, are not counted."""
    refused = []
    for seed in study.counted(range(options.seed, options.seed + options.cohorts)):
        data, formula = draw(seed)
        try:
            design_of(dpm.TEBM(formula, **roles, **study.quiet(options)), data, whole=True)
            refused.append(False)
        except dpm.DataError as error:
            refused += [True] if "do not worsen" in str(error) else []
    return f"{sum(refused)} of {len(refused)}"


if __name__ == "__main__":
    options = study.parser(__doc__, seed=2000, cohorts=200).parse_args()
    roles = {"refused": realistic.TIMED, "without diagnoses": realistic.TIMED | study.NO_DIAGNOSIS}
    rows = [
        {"cohorts": name, **{key: refusals(options, draw, own) for key, own in roles.items()}}
        for name, draw in CASES.items()
    ]
    study.show(pd.DataFrame(rows))
