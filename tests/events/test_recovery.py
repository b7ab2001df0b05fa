"""Known truths, found again."""

import numpy as np
import pytest
from scipy.special import softmax

import dpmstat as dpm
from benchmarks.realistic import TIMED, lasting
from dpmstat import simulate


def error(model, sim):
    return simulate.match_subtypes(sim.orders, simulate.orders_of(model.events_))[
        "order_error"
    ].mean()


def test_joint_orders_weak_markers_better_than_classic():
    sims = [
        simulate.cohort(500, binary=8, separation=2, stages=2.0, random_state=s) for s in range(4)
    ]
    classic, joint = (
        np.mean(
            [
                error(dpm.EBM(s.formula, **s.roles, method=m, n_samples=8_000).fit(s.data), s)
                for s in sims
            ]
        )
        for m in ("classic", "joint")
    )
    assert joint < min(classic, 0.06)


def test_bare_markers_take_the_family_that_suits_them():
    sim = simulate.cohort(600, binary=5, random_state=0)
    data = sim.data.assign(b0=np.exp(sim.data["b0"]), b1=sim.data["b1"].clip(lower=0.5).round())
    model = dpm.EBM(sim.formula, **sim.roles, method="classic", n_samples=0).fit(data)
    assert model.markers_["kind"].tolist() == ["kde", "kde", "gmm", "gmm", "gmm"]
    skewed, _, *others = (
        dpm.EBM(sim.formula, **sim.roles, n_samples=0).fit(data).result_.marker_models
    )
    bends = [
        np.ptp(np.log(np.diff(m.warp.warped) / np.diff(m.warp.knots))) for m in (skewed, *others)
    ]
    assert skewed.warp.axis is not None and all(m.warp.axis is None for m in others)
    assert max(bends[1:]) < 0.7


def test_joint_learns_the_true_densities_and_misreadings():
    sim = simulate.cohort(3000, binary=3, ordinal=1, random_state=1)
    data = sim.data.assign(sign=(sim.data["b2"] > 2).astype(int))
    model = dpm.EBM(
        "b0 + b1 + sign + ordinal(o0, levels=0:3, accuracy=0.9)", **sim.roles, n_samples=0
    )
    first, _, sign, _ = model.fit(data).result_.marker_models
    x = np.linspace(-6, 9, 3000)
    density = softmax(first.log_likelihood(x), axis=1)
    mean, sd = density @ x, np.sqrt(density @ x**2 - (density @ x) ** 2)
    np.testing.assert_allclose([mean, sd], [(0, 3), (1, 1)], atol=0.1)
    abnormal = data["true_stage"] >= simulate.positions_of(sim.order)["b2"]
    np.testing.assert_allclose(
        sign.probability[:, 1], data.groupby(abnormal)["sign"].mean(), atol=0.03
    )


def test_a_marker_without_signal_is_flagged_wide_and_harmless():
    sim = simulate.cohort(600, binary=8, random_state=2)
    data = sim.data.assign(junk=np.random.default_rng(0).normal(size=len(sim.data)))
    model = dpm.EBM(sim.formula + " + junk", **sim.roles).fit(data)
    events = model.events_.set_index("event")
    assert model.markers_.query("not informative")["marker"].tolist() == ["junk"]
    assert events.loc["junk", "position_upper"] - events.loc["junk", "position_lower"] >= 6
    assert events.index.drop("junk").tolist() == sim.order


@pytest.mark.parametrize("n_samples", [0, 8_000])
@pytest.mark.parametrize("ties", [0, 2])
def test_joint_finds_planted_ties_and_no_others(ties, n_samples):
    sim = simulate.cohort(600, binary=6, separation=4, controls=0.5, ties=ties, random_state=0)
    model = dpm.EBM(sim.formula, **sim.roles, simultaneous=True, n_samples=n_samples).fit(sim.data)
    assert dict(
        zip(model.events_["event"], model.events_["position"], strict=True)
    ) == simulate.positions_of(sim.order)


@pytest.mark.parametrize("method", ["classic", "joint"])
def test_subtypes_of_mixed_markers(method):
    sim = simulate.cohort(600, zscore=2, ordinal=2, binary=2, subtypes=2, random_state=0)
    model = dpm.SuStaIn(sim.formula, **sim.roles, method=method, n_samples=5_000).fit(sim.data)
    assert error(model, sim) < 0.06
    np.testing.assert_allclose(model.fractions_, sim.fractions, atol=0.08)


def test_bootstrap_widens_only_what_is_in_doubt_and_matches_subtypes(tmp_path):
    sim = simulate.cohort(400, binary=6, separation=4, subtypes=2, random_state=1)
    model = dpm.SuStaIn(sim.formula, **sim.roles, n_starts=4, n_samples=0, n_jobs=1).fit(sim.data)
    assert model.events_["position_lower"].isna().all()
    events = model.bootstrap(sim.data, 8, checkpoint=tmp_path).events_
    assert (events["position_upper"] - events["position_lower"]).mean() < 1
    assert (model.result_.uncertainty, model.result_.resampled.failures) == ("bootstrap", ())
    assert model.bootstrap(sim.data, 8, checkpoint=tmp_path).events_.equals(events)
    with pytest.raises(dpm.DataError, match="table that the model was fitted on"):
        model.bootstrap(sim.data.assign(b0=sim.data["b1"], b1=sim.data["b0"]), 8)


@pytest.mark.parametrize("power", [1.5, -1.0])
def test_a_timeline_is_as_long_on_very_skewed_markers(power):
    data, formula, _, _ = lasting(105, n=200, markers=4, gap=2)
    skewed = {name: np.sign(power) * np.exp(power * data[name]) for name in formula.split(" + ")}
    accepted = " + ".join(f"accept({name})" for name in skewed)
    plain, found = (
        dpm.TEBM(accepted, **TIMED, n_samples=0).fit(table).events_["time"].max()
        for table in (data, data.assign(**skewed))
    )
    assert found == pytest.approx(plain, rel=0.15)


def test_a_floor_stays_a_floor_after_adjustment():
    sim = simulate.cohort(300, binary=4, separation=2, controls=0.3, random_state=0)
    age = np.random.default_rng(0).uniform(50, 90, len(sim.data))
    name = sim.order[2]
    floor = sim.data[name][sim.data["dx"] == "CN"].quantile(0.97)
    data = sim.data.assign(age=age, **{name: sim.data[name].clip(lower=floor)})
    others = " + ".join(each for each in sim.order if each != name)
    adjusted, plain = (
        dpm.EBM([others, term], **sim.roles, n_samples=12_000).fit(data)
        for term in (f"{name} ~ age", name)
    )
    assert adjusted.result_.marker_models[-1].warp.piece(data[name][data[name] == floor]).max() == 0
    np.testing.assert_allclose(
        adjusted.markers_["misreading"], plain.markers_["misreading"], atol=0.03
    )
