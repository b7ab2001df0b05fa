"""TEBM: truths found again, what must not matter, and forecasts against simulated futures."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm
from sklearn.base import clone

import dpmstat as dpm
from dpmstat import simulate
from tests.events import naive

SOJOURNS = [2.0, 1.0, 3.0, 1.5]
SIM = simulate.visits(
    400, binary=4, sojourns=SOJOURNS, gaps=[0.5, 1, 2], missing=0.1, random_state=0
)
QUICK = {"n_starts": 4, "n_samples": 500}


def tebm(sim, **settings):
    return dpm.TEBM(sim.formula, **sim.roles, **QUICK | settings).fit(sim.data)


@pytest.fixture(scope="module", params=["classic", "joint"])
def model(request):
    return tebm(SIM, method=request.param)


def test_order_and_times_are_recovered(model):
    events = model.events_
    assert events["event"].tolist() == SIM.order
    np.testing.assert_allclose(events["time"], [0, 1, 4, 5.5], rtol=0.25)
    assert (events["time_lower"] <= [0, 1, 4, 5.5]).all() and (
        events["time_upper"] >= [0, 1, 4, 5.5]
    ).all()
    assert events["informed"].all()


@pytest.mark.parametrize("unit", ["days", "months", "dates"])
def test_the_unit_of_time_only_rescales(model, unit):
    years = SIM.data["years"]
    dates = pd.Timestamp("2001-01-01") + pd.to_timedelta(years * 365.25, "D")
    time, factor = {
        "days": (years * 365.25, 365.25),
        "months": (years * 12, 12),
        "dates": (dates, 1),
    }[unit]
    events = clone(model).fit(SIM.data.assign(years=time).sample(frac=1, random_state=0)).events_
    assert events["event"].tolist() == SIM.order
    for column in ("time", "time_lower", "time_upper", "sojourn"):
        np.testing.assert_allclose(events[column] / factor, model.events_[column], rtol=2e-3)


def test_later_visits_and_diagnoses_change_no_prediction(model):
    early = SIM.data[SIM.data["years"] <= 1].drop(columns="dx")
    whole = model.predict(SIM.data, horizon=2)
    pd.testing.assert_frame_equal(
        model.predict(early, horizon=2), whole.loc[early.index], atol=1e-10
    )


def test_outlook_follows_its_definitions(model):
    now, ahead = (
        model.predict_proba(SIM.data).dropna(),
        model.predict(SIM.data, horizon=2).dropna(subset="stage"),
    )
    move = expm(2 * naive.generator(model.events_["sojourn"]))
    now, last = now.to_numpy(), (ahead["stage"] == 4).to_numpy(bool)
    later = now @ move
    assert ahead["future_stage"].tolist() == later.argmax(axis=1).tolist()
    np.testing.assert_allclose(ahead["risk"], np.where(last, np.nan, now @ (1 - np.diag(move))))
    score = np.abs(now - later)[np.arange(len(now)), now.argmax(axis=1)]
    np.testing.assert_allclose(ahead["progression_score"], score, atol=1e-12)


def test_forecasts_match_simulated_futures(model):
    visits, rng = SIM.data[SIM.data["true_stage"] == 1][:1], np.random.default_rng(0)
    start = rng.choice(5, 200_000, p=model.predict_proba(visits).iloc[0])
    stays = rng.exponential(model.events_["sojourn"], (len(start), 4)) * (
        np.arange(4) >= start[:, None]
    )
    waits, table = stays.cumsum(axis=1), model.forecast(visits, [3])
    assert table["event"].tolist() == SIM.order
    np.testing.assert_allclose(table["probability"], (waits <= 3).mean(axis=0), atol=0.005)
    np.testing.assert_allclose(table["wait"], waits.mean(axis=0), rtol=0.02, atol=0.01)
    np.testing.assert_allclose(
        table[["wait_lower", "wait_upper"]].T,
        np.quantile(waits, [0.025, 0.975], axis=0),
        rtol=0.04,
        atol=0.03,
    )


def test_bootstrap_intervals_resemble_the_robust_ones():
    model = tebm(SIM, n_jobs=1)
    before, after = model.events_[1:], model.bootstrap(SIM.data, 60).events_[1:]
    assert after["time"].equals(before["time"])
    for name in ("time", "sojourn"):
        widths = [table[f"{name}_upper"] - table[f"{name}_lower"] for table in (before, after)]
        assert (widths[1] / widths[0]).between(0.55, 1.6).all()


@pytest.mark.parametrize("method", ["classic", "joint"])
@pytest.mark.parametrize("ties", [0, 1])
def test_planted_ties_are_found_and_no_others(method, ties):
    sim = simulate.visits(350, binary=5, ties=ties, random_state=1)
    events = tebm(sim, method=method, simultaneous=True).events_
    assert dict(zip(events["event"], events["position"], strict=True)) == simulate.positions_of(
        sim.order
    )


def test_subtypes_that_differ_only_in_pace():
    order = [f"b{i}" for i in range(5)]
    sim = simulate.visits(
        600,
        binary=5,
        subtypes=2,
        orders=[order] * 2,
        pace=[0.5, 2],
        sojourns=2.0,
        n_visits=6,
        random_state=0,
    )
    events = tebm(sim, n_subtypes=2, n_samples=None).events_
    assert events["event"].tolist() == order * 2
    np.testing.assert_allclose(sorted(events.groupby("subtype")["time"].max()), [4, 16], rtol=0.3)


def test_a_sojourn_that_no_one_is_seen_in_is_reported_as_uninformed():
    data = SIM.data[SIM.data.groupby("id")["true_stage"].transform("min") >= 2]
    formula = 'gmm(matches("^b"), normal=c(0, 1), abnormal=c(3, 1))'
    model = dpm.TEBM(formula, subject="id", time="years", order=SIM.order).fit(data)
    events = model.events_
    assert events["informed"].tolist() == [False, False, True, True]
    assert (events["sojourn_upper"] / events["sojourn_lower"])[:2].min() > 20


def test_a_subject_who_seems_to_recover_does_not_underflow():
    formula = 'gmm(matches("^b"), normal=c(0, 0.1), abnormal=c(1.8, 0.1))'
    model = dpm.TEBM(formula, subject="id", time="years", order=SIM.order, method="classic")
    clean = SIM.data.assign(
        **{m: 1.8 * (SIM.data["true_stage"] > i) for i, m in enumerate(SIM.order)}
    )
    fit = model.fit(clean).result_
    visits = pd.DataFrame({"id": 1, "years": [0, 1]} | {m: [1.8, 0] for m in SIM.order})
    means = 1.8 * np.tri(5, 4, -1)
    log_emission = np.array(
        [
            (-0.5 * ((means - x) / 0.1) ** 2 - np.log(0.1 * np.sqrt(2 * np.pi))).sum(axis=1)
            for x in (1.8, 0)
        ]
    )
    _, logs = naive.paths(log_emission, [0, 1], fit.weights[0], fit.timeline.sojourn[0, :-1])
    assert model.score(visits) == pytest.approx(np.logaddexp.reduce(logs))


def test_missing_follow_up_is_explained():
    with pytest.raises(dpm.DataError, match="No fitted subject has two visits"):
        dpm.TEBM(SIM.formula, **SIM.roles).fit(SIM.data.drop_duplicates("id"))
    with pytest.raises(dpm.DataError, match="give subject= and time="):
        dpm.TEBM(SIM.formula).fit(SIM.data)


def test_a_gap_of_ages_leads_to_the_last_stage(model):
    visits = SIM.data[SIM.data["true_stage"] == 0][:1]
    pair = pd.concat([visits, visits.assign(years=1e12)])
    assert model.predict(pair, accept_scale=True)["stage"].tolist() == [0, 4]


def test_controls_who_never_progress_invent_no_ties():
    sim = simulate.visits(200, binary=5, sojourns=1.0, controls=0, random_state=2)
    noise = np.random.default_rng(0).normal(size=(600, 5))
    healthy = (
        pd.DataFrame(noise)
        .add_prefix("b")
        .assign(id=1000 + np.arange(600) // 6, years=np.arange(600) % 6, dx="CN")
    )
    model = dpm.TEBM(sim.formula, **sim.roles, simultaneous=True).fit(
        pd.concat([sim.data, healthy])
    )
    assert model.events_["position"].tolist() == [1, 2, 3, 4, 5]
