"""The fitted markers against an optimiser, a library KDE, and their own definitions."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import norm
from sklearn.isotonic import isotonic_regression

import dpmstat as dpm
from dpmstat.data.cohort import Marker
from dpmstat.markers.binned import Binned
from dpmstat.markers.marker_models import GaussianMixture, Warp, WarpedMixture
from dpmstat.markers.priors import MarkerPriors

ROLES = {"diagnosis": "dx", "control": "CN", "case": "AD"}
SHAPES = {
    "normal": lambda x: x,
    "skewed": lambda x: np.exp(x / 2),
    "falling": lambda x: 100 - 10 * x,
    "ceiling": lambda x: np.rint(30 - 2 * np.maximum(x - 0.5, 0) ** 1.5).clip(0),
}


def cohort(seed, n=200, spread=1.5):
    rng = np.random.default_rng(seed)
    cases = np.where(rng.random(n) < 0.75, rng.normal(3, spread, n), rng.normal(size=n))
    return pd.DataFrame({"x": np.r_[rng.normal(size=n), cases], "dx": ["CN"] * n + ["AD"] * n})


def reading(term, data, method="classic"):
    return dpm.EBM(term, **ROLES, method=method, n_samples=0).fit(data).result_.marker_models[0]


@pytest.mark.parametrize("seed", range(4))
def test_constrained_gaussians_equal_slsqp(seed):
    data = cohort(seed)
    x, (m1, m0), (s1, s0) = (
        data["x"],
        *(f(data.groupby("dx")["x"]) for f in (lambda g: g.mean(), lambda g: g.std(ddof=0))),
    )

    def loss(p):
        return -np.log((1 - p[4]) * norm.pdf(x, *p[:2]) + p[4] * norm.pdf(x, *p[2:4])).sum()

    bounds = [(None, m0), (0.3, s0), (m1, None), (0.3, s1), (0.1, 0.9)]
    best = minimize(loss, [m0, s0, m1, s1, 0.5], method="SLSQP", bounds=bounds, tol=1e-12)
    fitted = reading("gmm(x)", data)
    np.testing.assert_allclose([*fitted.normal, *fitted.abnormal, fitted.weight], best.x, atol=2e-3)


@pytest.mark.parametrize("name", ["IL_16", "BMP_6"])
def test_overlapping_gaussians_are_fitted_to_the_maximum(name):
    """Plain EM is still far from it after thousands of steps."""
    csf = dpm.datasets.load_csf()
    data = pd.DataFrame({"x": csf[name], "dx": np.where(csf["Class"] == "Control", "CN", "AD")})
    fitted, x = reading("gmm(x)", data), data["x"]
    (m1, m0), (s1, s0) = data.groupby("dx")["x"].mean(), data.groupby("dx")["x"].std(ddof=0)

    def loss(p):
        return -np.log((1 - p[4]) * norm.pdf(x, *p[:2]) + p[4] * norm.pdf(x, *p[2:4])).sum()

    sides = [(None, m0), (m1, None)] if fitted.sign > 0 else [(m0, None), (None, m1)]
    bounds = [sides[0], (s0 / 3, s0), sides[1], (s1 / 3, s1), (0.1, 0.9)]
    found = [*fitted.normal, *fitted.abnormal, fitted.weight]
    assert loss(found) < minimize(loss, found, method="SLSQP", bounds=bounds, tol=1e-12).fun + 1e-4
    assert fitted.converged


@pytest.mark.parametrize("method", ["classic", "joint"])
@pytest.mark.parametrize("term", ["gmm(x)", "kde(x)"])
@pytest.mark.parametrize("shape", SHAPES)
def test_densities_integrate_to_one_and_their_ratio_is_monotone(method, term, shape):
    data = cohort(0).assign(x=lambda table: SHAPES[shape](table["x"]))
    fitted, (centre, sd) = reading(term, data, method), data["x"].agg(["mean", "std"])
    x = centre + sd * np.sinh(np.linspace(-12, 12, 200_001))
    if method == "joint":  # its density jumps at these
        knots, (below, above) = fitted.warp.knots, fitted.warp.reach
        jumps = fitted.warp.value(np.r_[knots[0] - below, knots, knots[-1] + above])
        x = np.sort(np.r_[x, jumps - 1e-9, jumps + 1e-9])
    densities = fitted.log_likelihood(x)
    np.testing.assert_allclose(
        np.trapezoid(np.exp(densities), x), 1, atol=0.01 if "kde" in term else 1e-4
    )
    ratio = (densities[1] - densities[0])[np.abs(x - centre) < 100 * sd]
    assert (np.diff(ratio) * (-1 if shape in ("falling", "ceiling") else 1)).min() > -1e-7
    assert np.ptp(ratio) > 2


@pytest.mark.parametrize("abnormal", [(3, 2), (3, 0.5), (0.1, 1), (-1, 1), (-1, 2)])
def test_gaussians_stay_proper_however_they_lie(abnormal):
    x = np.linspace(-30, 30, 60_001)
    densities = GaussianMixture((0, 1), abnormal, 0.5, 1).log_likelihood(x)
    np.testing.assert_allclose(np.trapezoid(np.exp(densities), x), 1, atol=1e-5)
    assert np.diff(densities[1] - densities[0]).min() > -1e-6


@pytest.mark.parametrize("abnormal", [(1, 3), (0.3, 1.3), (1, 0.3), (0.01, 3), (2, 1)])
@pytest.mark.parametrize("coarse", [[0, 4], [0, 2, 4]])
def test_warped_gaussians_stay_proper_and_their_scores_are_their_quantiles(abnormal, coarse):
    knots, x = np.array([-3, -1, 0.2, 3]), np.linspace(-3, 3, 60_001)
    is_coarse, middle = np.isin(range(5), coarse), (x[1:] + x[:-1]) / 2
    warp = Warp(sign=1, knots=knots, warped=knots, is_coarse=is_coarse, reach=(1.0, 1.0))
    model = WarpedMixture(warp, np.array([(0, 1), abnormal]), 0.3)
    densities = model.log_likelihood(np.r_[-3.5, middle, 3.5])
    assert np.diff(densities[1] - densities[0]).min() > -1e-9
    mass = np.exp(densities) * np.r_[1 / 0.99, np.diff(x), 1 / 0.99]
    np.testing.assert_allclose(mass.sum(axis=1), 1, atol=1e-6)
    low, high = norm.cdf(model.score_range(middle))
    below = mass.cumsum(axis=1)[:, 1:-1]
    assert (low - 2e-4 < below).all() and (below < high + 2e-4).all()
    pooled = [0.7, 0.3] @ norm.pdf(middle, model.parts[:, :1], model.parts[:, 1:])
    is_exact = ~is_coarse[warp.piece(middle)]
    np.testing.assert_allclose(([0.7, 0.3] @ np.exp(densities))[1:-1][is_exact], pooled[is_exact])


@pytest.mark.parametrize(("stated", "fitted"), [("normal", "abnormal"), ("abnormal", "normal")])
def test_one_stated_gaussian_is_kept_and_the_other_is_the_most_likely(stated, fitted):
    data, truth = cohort(0), {"normal": (0, 1), "abnormal": (3, 1.5)}
    x, (m1, m0) = data["x"], data.groupby("dx")["x"].mean()
    s1, s0 = data.groupby("dx")["x"].std(ddof=0)
    bounds = {"normal": [(None, m0), (0.3, s0)], "abnormal": [(m1, None), (0.3, s1)]}[fitted]

    def loss(p):
        return -np.log((1 - p[2]) * norm.pdf(x, *truth[stated]) + p[2] * norm.pdf(x, *p[:2])).sum()

    start = [*truth[fitted], 0.5]
    best = minimize(loss, start, method="SLSQP", bounds=[*bounds, (0.1, 0.9)], tol=1e-12)
    model = reading(f"gmm(x, {stated}=c{truth[stated]})", data)
    assert getattr(model, stated) == truth[stated]
    np.testing.assert_allclose(getattr(model, fitted), best.x[:2], atol=2e-3)


def test_a_ceiling_collapses_no_component():
    data = cohort(1).assign(x=lambda table: np.minimum(30.5 - table["x"], 30))
    assert (data["x"] == 30).mean() > 0.35
    assert reading("gmm(x)", data).normal[1] > 0.2


def test_kde_ratio_equals_a_direct_sum_made_isotonic():
    rng = np.random.default_rng(0)
    level = np.arange(4000) % 2
    binned = Binned(Marker(name="x", kind="kde"), rng.normal(1.5 * level), MarkerPriors())
    fitted = binned.kernels(np.array([1.0 - level, level]), 3.0)
    width = 3.0 * binned.grid.step / fitted.grid.step  # the stored grid has other ends
    top_coded = binned.values.clip(*np.sort(binned.values)[[4, -5]])
    kernels = norm.pdf(np.arange(96)[:, None], fitted.grid.place(top_coded).round(), width)
    chance = isotonic_regression(
        kernels @ level / kernels.sum(axis=1), sample_weight=kernels.sum(axis=1)
    )
    busy = kernels.sum(axis=1) > 30
    np.testing.assert_allclose(
        fitted.log_ratio[busy], np.log(chance[busy] / (1 - chance[busy])), atol=0.05
    )


@pytest.mark.parametrize("shape", ["skewed", "ceiling"])
def test_kde_orders_and_stages_such_scores_better_than_gaussians(shape):
    errors = {"gmm": [], "kde": []}
    for seed, family in product(range(20), errors):
        sim = dpm.simulate.cohort(400, binary=10, separation=2, shape=shape, random_state=seed)
        model = dpm.EBM(f'{family}(matches("^b"))', **sim.roles, method="classic", n_samples=0)
        stage = model.fit(sim.data).predict(sim.data)["stage"]
        order = dpm.simulate.order_error(sim.order, model.events_["event"].tolist())
        errors[family].append([order, (stage - sim.data["true_stage"]).abs().mean()])
    assert (np.mean(errors["kde"], axis=0) < np.mean(errors["gmm"], axis=0)).all()
