"""Known truths under the noise of real cohorts: correlated, lasting, drifting and misread."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import dpmstat as dpm
from benchmarks import realistic
from dpmstat import simulate
from dpmstat.events.estimate import joint, joint_chains
from tests.events.noisy import Truth

QUICK = {"n_starts": 4, "n_samples": 2000}


def test_the_order_is_found_under_correlated_noise():
    errors = {"classic": [], "joint": []}
    for seed in range(4):
        rng = np.random.default_rng(seed)
        loading = rng.uniform(0.15, 0.85, 8)
        healthy = rng.normal(size=(600, 1)) * loading
        healthy += rng.normal(size=healthy.shape) * np.sqrt(1 - loading**2)
        data, formula, [position] = realistic.planted(seed, healthy)
        truth = [f"m{m}" for m in position.argsort()]
        for method, own in errors.items():
            model = dpm.EBM(formula, **realistic.ROLES, method=method, **QUICK).fit(data)
            own.append(simulate.order_error(truth, model.events_["event"].tolist()))
    assert np.mean(errors["joint"]) < min(0.045, np.mean(errors["classic"]) / 2)


def test_the_duration_is_found_under_lasting_noise():
    ratios = []
    for seed in range(3):
        data, formula, position, wait = realistic.lasting(seed)
        model = dpm.TEBM(formula, **realistic.TIMED, **QUICK).fit(data)
        assert model.events_["event"].tolist() == [f"m{m}" for m in position.argsort()]
        np.testing.assert_allclose(model.markers_["lasting"], 0.7, atol=0.07)
        ratios.append(model.events_[["time_lower", "time", "time_upper"]].max() / wait[1:].sum())
    lower, middle, upper = np.median(ratios, axis=0)
    assert middle == pytest.approx(1, abs=0.1) and 0.7 < lower < 1 < upper < 1.4
    classic = clone(model).set_params(method="classic", n_samples=0).fit(data)
    assert classic.events_["time"].max() > 1.5 * wait[1:].sum()


def test_correlations_and_drifts_are_found():
    rng, names = np.random.default_rng(0), ["m0", "m1", "m2", "m3"]
    truth = Truth.random("gggg", rng, lasts=0.6, timed=True, factors=1, drift=0.4)
    truth.noise.drift[2:] = 0
    cohort = truth.simulate(rng, 700, 4, missing=0.1)
    data = pd.DataFrame(dict(zip(names, cohort.values, strict=True)))
    order = [names[m] for m in truth.parameters.position[0].argsort()]
    formula = " + ".join(f"gmm({name}, normal=c(0, 1), worse='higher')" for name in names)
    model = dpm.TEBM(formula, subject="id", time="t", order=order, n_samples=0)
    noise = model.fit(data.assign(id=cohort.subject_of, t=cohort.time)).result_.noise
    np.testing.assert_allclose(noise.correlation, truth.noise.correlation, atol=0.08)
    np.testing.assert_allclose(noise.lasting_share, 0.6, atol=0.07)
    np.testing.assert_allclose(noise.drift, truth.noise.drift, atol=0.08)


def test_the_true_level_stays_the_likeliest_reading_however_noisy_the_grade():
    sim, rng = simulate.cohort(400, binary=3, ordinal=1, random_state=0), np.random.default_rng(0)
    grade = sim.data["o0"].mask(rng.random(400) < 0.7, rng.integers(4, size=400))
    data = sim.data.assign(o0=grade, sign=rng.random(400) < 0.2 + 0.1 * (sim.data["dx"] != "CN"))
    model = dpm.EBM("b0 + b1 + b2 + ordinal(o0) + sign", **sim.roles, **QUICK).fit(data)
    for marker, fitted in zip(model.markers_["marker"], model.result_.marker_models, strict=True):
        if marker in ("o0", "sign"):
            assert (fitted.probability.diagonal() > 0.5).all()
    assert model.markers_.set_index("marker").loc["o0", "misreading"] > 0.25


def test_a_rare_sign_does_not_come_first():
    """Free misreading rates would let it be an early event that is seldom seen."""
    sim, rng = simulate.cohort(800, binary=4, random_state=0), np.random.default_rng(0)
    sign = rng.random(800) < 0.08 * (sim.data["true_stage"] > 0)
    model = dpm.EBM(sim.formula + " + sign", **sim.roles, **QUICK).fit(sim.data.assign(sign=sign))
    assert model.events_["event"].tolist() == [*sim.order, "sign"]
    assert model.stages_["weight"].iloc[-1] < 2 * sign.mean()


def test_a_grade_that_never_falls_is_taken_at_its_word():
    sim = simulate.visits(300, binary=4, sojourns=2.0, random_state=0)
    data = sim.data.assign(grade=np.digitize(sim.data["true_stage"], [2, 4]))
    formula = f"{sim.order[0]} + {sim.order[2]} + ordinal(grade)"
    model = dpm.TEBM(formula, **sim.roles, **QUICK).fit(data)
    assert model.events_["event"].tolist() == [sim.order[0], "grade:1", sim.order[2], "grade:2"]
    assert model.markers_.set_index("marker").loc["grade", "misreading"] < 0.02
    stage = model.predict(data)["stage"].to_numpy(float)
    assert np.mean(np.digitize(stage, [2, 4]) == data["grade"]) > 0.99


def test_a_timeline_depends_neither_on_threads_nor_on_units():
    data, formula, *_ = realistic.lasting(1, n=120, markers=4, gap=2)
    model = dpm.TEBM(formula, **realistic.TIMED, n_starts=4, n_samples=400, n_jobs=1).fit(data)
    assert clone(model).set_params(n_jobs=3).fit(data).events_.equals(model.events_)
    other = clone(model).fit(data.assign(m0=data["m0"] * 1e6 + 7, m1=-data["m1"] / 1e3))
    pd.testing.assert_frame_equal(
        *(each.events_.drop(columns="meaning") for each in (model, other))
    )
    np.testing.assert_allclose(other.markers_["lasting"], model.markers_["lasting"], rtol=1e-5)


def test_intervals_widen_where_the_chains_disagree(monkeypatch):
    monkeypatch.setattr(joint_chains, "_MOST_SWEEPS", 300)
    sim = simulate.cohort(300, binary=6, separation=1.5, random_state=0)

    def fitted(limit):
        monkeypatch.setattr(joint, "DISAGREEMENT", limit)
        model = dpm.EBM(sim.formula, **sim.roles, n_starts=4).fit(sim.data)
        chance = model.result_.position_probability[0]
        at = np.arange(len(chance))
        return model.diagnostics_["half_samples"], np.sum(chance @ at**2 - (chance @ at) ** 2)

    (none, agreed), (some, disagreed) = fitted(np.inf), fitted(0.0)
    assert none == 0 < some
    assert disagreed > 1.2 * agreed


def with_copies(sd, names):
    sim = simulate.cohort(500, binary=4, separation=1.25, controls=0.3, random_state=0)
    rng = np.random.default_rng(0)
    data = sim.data.assign(**{name: sim.data["b1"] + rng.normal(0, sd, 500) for name in names})
    return " + ".join([sim.formula, *names]), sim.roles, data


def test_markers_that_share_most_of_their_noise_make_no_sharp_event():
    formula, roles, data = with_copies(0.5, ["a", "b"])
    model = dpm.EBM(formula, **roles, n_samples=30_000).fit(data)
    misreading = model.markers_.set_index("marker")["misreading"]
    assert misreading["b1"] == pytest.approx(0.266, abs=0.07)  # Phi(-1.25 / 2)


def test_a_copied_marker_is_refused_by_the_joint_method_alone():
    formula, roles, data = with_copies(0.05, ["a"])
    data = data.assign(a=-np.exp(data["a"] / 3).mask(data.index % 5 == 0))
    with pytest.raises(dpm.DataError, match="'b1' and 'a' are all but copies"):
        dpm.EBM(formula, **roles).fit(data)
    assert len(dpm.EBM(formula, **roles, method="classic", n_samples=0).fit(data).events_) == 5


def test_a_marker_of_pure_noise_does_not_lengthen_a_timeline():
    data, formula, *_ = realistic.lasting(0, n=200, markers=3, gap=2)
    data["x"] = np.random.default_rng(0).normal(size=len(data))
    model = dpm.TEBM(f'{formula} + kde(x, worse="higher")', **realistic.TIMED, n_samples=0)
    with pytest.raises(dpm.DataError, match="No event shows in 'x'"):
        model.fit(data)
    assert not hasattr(model, "result_")


def test_a_marker_carried_forward_is_refused_until_its_copies_are_blank():
    data, formula, _, wait = realistic.lasting(0, n=200, markers=3, gap=2)
    model = dpm.TEBM(formula, **realistic.TIMED, n_samples=0)
    with pytest.raises(dpm.DataError, match="'m0' repeats the subject's last value at 100%"):
        model.fit(data.assign(m0=data.groupby("id")["m0"].transform("first")))
    model.fit(data.assign(m0=data["m0"].where(data["years"] == 0)))
    assert model.events_["time"].max() == pytest.approx(wait[1:].sum(), rel=0.4)


def test_clean_markers_that_turn_together_are_no_copies():
    sim = simulate.cohort(200, binary=2, ties=1, separation=30, controls=0.5, random_state=0)
    assert sim.data["b0"].corr(sim.data["b1"]) > 0.99
    model = dpm.EBM(sim.formula, **sim.roles, simultaneous=True, **QUICK).fit(sim.data)
    assert model.events_["position"].tolist() == [1, 1]


def test_a_timeline_of_z_scores_is_not_held_in_a_wrong_order_by_its_offsets(monkeypatch):
    sim = simulate.visits(300, zscore=3, levels=2, offsets=0.7, correlation=0.5, random_state=0)
    true = sim.events.set_index("event")["position"]
    first_chains = joint.JointEstimator._first_chains

    def stuck(self, sampler, found, smaller, count):
        """One chain, settled at the true order but for its last swap of different markers."""
        marker = self.problem.layout.marker
        position = true[[e for m in self.markers.markers for e in m.events]].to_numpy().copy()
        events = position.argsort()
        at = np.flatnonzero(np.diff(marker[events]))[-1]
        position[events[at : at + 2]] = position[events[at : at + 2]][::-1]
        start = joint.SearchResult(found.parameters.restarted_at(position[None]))
        chains, clustered = first_chains(self, sampler, start, smaller, 1)
        sampler.run(chains, 200, 1, joint.Moves(0, 0))
        return chains, clustered

    monkeypatch.setattr(joint.JointEstimator, "_first_chains", stuck)
    model = dpm.TEBM(sim.formula, **sim.roles, n_starts=2, n_samples=0).fit(sim.data)
    assert model.events_["event"].tolist() == true.sort_values().index.tolist()
