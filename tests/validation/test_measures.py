"""Each check's measure, against something independent."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import roc_auc_score

import dpmstat as dpm
from dpmstat.events.model.noise import Noise
from dpmstat.models.base import design_of
from dpmstat.validation import forecasts, halves, likelihoods, staging
from dpmstat.validation.predictive import predictive_of

QUICK = {"method": "classic", "n_starts": 2, "n_samples": 0, "n_jobs": 1}


def cohort_of(data):
    model = dpm.GPPM('marker(x, worse="higher")', subject="id", time="years", time_shift=False)
    return design_of(model, data).apply(data)


def test_placements_give_the_auc_and_delongs_error():
    rng = np.random.default_rng(0)
    cases, controls = rng.integers(1, 6, (2, 40)), rng.integers(0, 5, (2, 30))
    ranked = staging.Rankings(
        staging.placements(cases, controls),
        1 - staging.placements(controls, cases),
        np.zeros((2, 0)),
    )
    check = staging.check_staging([ranked])
    aucs = [roc_auc_score([1] * 40 + [0] * 30, row) for row in np.hstack([cases, controls])]
    assert [check.estimate, check.reference] == pytest.approx(aucs)
    pairs = np.subtract(*np.sign(cases[:, :, None] - controls[:, None])) / 2
    error = np.hypot(stats.sem(pairs.mean(axis=0)), stats.sem(pairs.mean(axis=1)))
    assert check.reference - check.least == pytest.approx(stats.t.isf(0.01, 29) * error)


def test_flat_curves_are_a_gaussian_with_a_random_intercept():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 1)) + rng.normal(size=(30, 3))
    data = pd.DataFrame({"id": np.repeat(range(30), 3), "years": [0, 1, 2] * 30, "x": x.ravel()})
    within, cohort = x.var(axis=1, ddof=1).mean(), cohort_of(data)
    expected = stats.multivariate_normal([x.mean()] * 3, x.var() - within + within * np.eye(3))
    assert_allclose(likelihoods.without_time(cohort, cohort), expected.logpdf(x))


def test_visits_are_reversed_within_subjects_with_their_gaps():
    data = pd.DataFrame({"id": [1, 1, 1, 2, 2], "years": [1, 2, 6, 0, 3], "x": [1, 2, 3, 4, 5.5]})
    reversed_ = likelihoods.backwards(cohort_of(data))
    assert reversed_.values[0].tolist() == [3, 2, 1, 5.5, 4]
    assert reversed_.time.tolist() == [1, 5, 6, 0, 3]


@pytest.mark.parametrize(
    ("mean", "order", "more", "fewer"),
    [
        (-0.3, False, False, False),
        (-0.22, True, False, False),
        (0.1, True, True, False),
        (0.3, True, True, True),
    ],
)
def test_only_a_simpler_account_wins_a_tie(mean, order, more, fewer):
    gains = mean + np.tile([-1.0, 1.0], 50)  # a standard error of 0.1
    names = ("order", "more subtypes", "fewer subtypes")
    assert [likelihoods.check_gain(name, gains).passed for name in names] == [order, more, fewer]


def test_a_copy_is_no_rival_and_an_impossible_subject_no_veto():
    assert likelihoods.check_gain("more subtypes", np.full(100, -1e-6)).passed
    assert likelihoods.check_gain("direction", np.r_[np.inf, np.nan, np.ones(20)]).passed


def test_halves_fail_for_a_false_promise_and_not_for_a_weak_order():
    def check(promised):
        orders = [[1, 2, 3, 4]], [[2, 1, 4, 3]]
        pair = [halves.Half(np.array(o, float), np.array(promised), np.zeros(0)) for o in orders]
        return halves.check_halves(pair, 100)

    assert check([1, 1]).estimate == pytest.approx((4 - 2) / 6)
    assert (check([1, 1]).passed, check([1, 0]).passed, check([]).passed) == (False, True, None)
    assert check([1, 0]).weak and not check([1, 1]).weak


@pytest.fixture(scope="module")
def timeline():
    settings = {"binary": 2, "ordinal": 1, "zscore": 1, "levels": 2, "missing": 0.05}
    sim = dpm.simulate.visits(1500, **settings, controls=0.05, random_state=0)
    data = sim.data.assign(b0=50 - 4 * sim.data["b0"])
    formula = (
        "gmm(b0, normal=c(50, 4), abnormal=c(38, 4)) + b1 + ordinal(o0)"
        " + zscore(z0, at=1:2, max=4, mean=0, sd=1)"
    )
    fit = dpm.TEBM(formula, **sim.roles, **QUICK | {"method": "joint"}).fit(data).result_
    return fit, fit.design.apply(data), data


def test_a_right_model_implies_the_observed_change(timeline):
    fit, cohort, data = timeline
    found = forecasts.changes(fit, cohort, cohort)
    implied, observed = map(pd.DataFrame, found.values)
    own = data.groupby("id")[["b0", "b1", "o0", "z0"]]
    by_hand = (own.last() - own.first())[own.count() > 1].mean() * [-1, 1, 1, 1]
    assert_allclose(observed.mean(), by_hand, rtol=0.03)
    assert (observed.mean() > 8 * observed.sem()).all()
    assert_allclose((implied - observed).mean() / observed.sem(), 0, atol=3)
    assert forecasts.check_change([found]).passed
    assert forecasts.calibration_table([found])["passed"].tolist() == [True] * 6


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_wrong_pace_fails(timeline, factor):
    fit, cohort, _ = timeline
    fit = replace(fit, timeline=replace(fit.timeline, sojourn=fit.timeline.sojourn / factor))
    found = forecasts.changes(fit, cohort, cohort)
    check = forecasts.check_change([found])
    assert not check.passed and (check.estimate > check.reference) == (factor > 1)
    assert not forecasts.check_calibration(forecasts.calibration_table([found])).passed


def test_a_marker_that_is_abnormal_at_entry_drifts_from_then(timeline):
    fit, _, data = timeline
    none = np.zeros((4, 0))
    noise = Noise(passing=none, lasting=none, offset=np.zeros(4), drift=np.array([0.5, 0, 0, 0]))
    last = np.eye(fit.weights.shape[1])[-1:]
    fit = replace(fit, noise=noise, weights=last)
    cohort = fit.design.apply(data)
    predictive = predictive_of(fit, cohort)
    beyond = predictive.beyond(0, np.array([34.001, 33.999]))[:, 0]
    assert_allclose(beyond, stats.norm.cdf(34, 38 - 4 * 0.5 * predictive.elapsed, 4), atol=1e-3)
