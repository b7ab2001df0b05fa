"""A timeline needs subjects who worsen: cohorts whose truth is known, either way."""

import numpy as np
import pandas as pd
import pytest

import dpmstat as dpm
from benchmarks import realistic
from dpmstat.models.base import design_of

VISITS = {"subject": "id", "time": "years"}
QUICK = {"n_starts": 2, "n_samples": 0, "n_jobs": 1}
REFUSAL = "do not worsen over 'years'.*Fit EBM"


def is_refused(formula, data, **settings):
    try:
        design_of(dpm.TEBM(formula, **settings), data, whole=True)
    except dpm.DataError as error:
        assert "do not worsen" in str(error)
        return True
    return False


def unchanging(seed, n=100):
    """Skewed, correlated and lasting noise, at uneven times, with gaps."""
    data, formula, _, _ = realistic.lasting(seed, n=n, markers=4, interval=1e-6, jitter=0.9)
    values = np.exp(data[formula.split(" + ")] / 3)
    values = values.mask(np.random.default_rng(seed).random(values.shape) < 0.15)
    return formula, data.assign(**values, years=1e6 * data["years"])


@pytest.fixture(scope="module")
def still():
    return dpm.simulate.visits(150, binary=3, sojourns=[1e6] * 3, random_state=0)


@pytest.mark.parametrize("roles", [realistic.TIMED, VISITS], ids=["cases", "time"])
def test_cohorts_without_change_are_refused_wherever_directions_come_from(roles):
    assert sum(is_refused(*unchanging(seed), **roles) for seed in range(40)) >= 37


def test_one_year_of_follow_up_under_lasting_noise_is_enough():
    for seed in range(10):
        data, formula, _, _ = realistic.lasting(seed, interval=0.25)
        assert not is_refused(formula, data, **realistic.TIMED)


def test_small_cohorts_that_change_are_seldom_refused():
    sims = (dpm.simulate.visits(40, binary=4, controls=0.3, random_state=n) for n in range(40))
    assert sum(is_refused(sim.formula, sim.data, **VISITS) for sim in sims) <= 3


@pytest.mark.parametrize(
    "term",
    [
        "x",
        "I(-x)",
        "I(x > 1.5)",
        "ordinal(-x, cuts=c(-2, -1))",
        "zscore(-x)",
        "likelihood(low, high)",
    ],
)
def test_every_kind_of_marker_must_worsen_and_not_merely_change(term):
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(120), 3)
    years, is_case = np.tile([0, 1, 2], 120), subject >= 40
    x = 2 * is_case + rng.normal(size=120)[subject] + rng.normal(0, 0.3, 360) + 0.3 * years
    data = pd.DataFrame({"id": subject, "years": years, "dx": np.where(is_case, "AD", "CN")})
    data = data.assign(x=x, low=np.exp(-(x**2) / 2), high=np.exp(-((x - 3) ** 2) / 2))
    assert not is_refused(term, data, **realistic.TIMED)
    assert is_refused(term, data.assign(years=2 - years), **realistic.TIMED)


def test_one_marker_that_drifts_among_many_is_enough():
    rng, years = np.random.default_rng(0), np.tile([0, 1, 2], 100)
    data = pd.DataFrame(rng.normal(size=(300, 30))).add_prefix("m")
    data = data.assign(id=np.repeat(np.arange(100), 3), years=years)
    formula = 'marker(matches("^m"), worse="higher")'
    assert is_refused(formula, data, **VISITS)
    assert not is_refused(formula, data.assign(m0=data["m0"] + 0.4 * years), **VISITS)


def test_values_carried_forward_are_no_change(still):
    copied = still.data.groupby("id")[["b0", "b1", "b2"]].transform("first")
    assert is_refused(still.formula, still.data.assign(**copied), **still.roles)


def test_every_way_of_fitting_a_timeline_refuses(still):
    model = dpm.TEBM(still.formula, **still.roles, **QUICK)
    for analysis in (dpm.TEBM.fit, dpm.choose_subtypes, dpm.baseline_scores):
        with pytest.raises(dpm.DataError, match=REFUSAL):
            analysis(model, still.data)


def test_the_remedy_and_the_papers_estimator_still_fit(still):
    assert len(dpm.EBM(still.formula, **still.roles, **QUICK).fit(still.data).events_) == 3
    classic = dpm.TEBM(still.formula, **still.roles, **QUICK, method="classic")
    assert len(classic.fit(still.data).events_) == 3


def test_folds_and_resamples_of_an_accepted_cohort_are_not_tested_again(still, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "dpmstat.models.temporal.require_worsening",
        lambda markers, cohort, *rest: asked.append(cohort.n_subjects),
    )
    model = dpm.TEBM(still.formula, **still.roles, **QUICK).fit(still.data)
    model.bootstrap(still.data, n_resamples=2)
    dpm.choose_subtypes(model, still.data, max_subtypes=2, folds=2)
    dpm.baseline_scores(model, still.data, folds=2, n_jobs=1)
    assert asked == [150] * 3
