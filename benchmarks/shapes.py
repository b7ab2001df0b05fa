"""Flexible against Gaussian mixtures on skewed scores and a ceiling (Firth et al. 2020).

Under the joint method, kde() and a bare marker are the same warped mixture.
"""

from benchmarks import study
from dpmstat import simulate

CASES = {
    f"{shape}, {family}": {"shape": shape, "family": family}
    for shape in ("normal", "skewed", "ceiling")
    for family in ("gmm", "kde", "marker")
}


def trial(options: study.Options, seed: int, method: str, shape: str, family: str) -> study.Scores:
    sim = simulate.cohort(options.subjects, binary=10, separation=2, shape=shape, random_state=seed)
    formula = study.rewrap(sim, family + "({})")
    model = study.model_for(sim, options, formula=formula, method=method)
    return study.recovery(model, sim.data, sim.orders)


if __name__ == "__main__":
    parser = study.parser(__doc__, cohorts=20, subjects=400, methods=study.METHODS)
    study.show(study.means(study.repeat(trial, CASES, parser.parse_args())))
