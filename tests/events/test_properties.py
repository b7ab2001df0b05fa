"""What must not matter, and what must always hold."""

import pickle
from dataclasses import replace
from operator import is_

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold

import dpmstat as dpm
from dpmstat import simulate

METHODS = ["classic", "joint"]
QUICK = {"n_starts": 3, "n_samples": 2_000}
SIM = simulate.cohort(250, binary=4, ordinal=1, zscore=1, subtypes=2, missing=0.05, random_state=3)
FORMULA = "b0 + kde(b1) + gmm(b2) + b3 + ordinal(o0) + zscore(z0, at=c(1, 2), max=5)"


def sustain(method, **settings):
    return dpm.SuStaIn(FORMULA, **SIM.roles, method=method, **QUICK | settings)


@pytest.fixture(scope="module", params=METHODS)
def model(request):
    return sustain(request.param).fit(SIM.data)


def assert_same(a, b, exact=True, but=()):
    events = (model.events_.drop(columns=list(but)) for model in (a, b))
    pd.testing.assert_frame_equal(*events, check_exact=exact)
    np.testing.assert_allclose(
        a.positions_["probability"], b.positions_["probability"], atol=0 if exact else 1e-9
    )


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_threads_change_nothing(model, n_jobs):
    assert_same(model, clone(model).set_params(n_jobs=n_jobs).fit(SIM.data))


def test_row_and_column_order_change_nothing(model):
    shuffled = SIM.data.sample(frac=1, random_state=0).iloc[:, ::-1]
    assert_same(model, clone(model).fit(shuffled))
    pd.testing.assert_frame_equal(model.predict(shuffled).sort_index(), model.predict(SIM.data))


def test_units_and_sign_change_nothing(model):
    data = SIM.data
    other = data.assign(b0=data["b0"] * 1e6 + 7, b1=-data["b1"] / 1e3, z0=50 - 10 * data["z0"])
    twin = clone(model).fit(other)
    assert_same(model, twin, exact=False, but=["meaning"])  # which is in the table's units
    pd.testing.assert_frame_equal(twin.predict(other), model.predict(data), atol=1e-6)
    jacobian = data[["b0", "b1", "z0"]].notna().sum() @ np.log([1e6, 1e-3, 10])
    assert twin.log_likelihood_ == pytest.approx(model.log_likelihood_ - jacobian, abs=1e-4)


def test_saved_and_pickled_models_predict_identically(model, tmp_path):
    model.save(tmp_path / "m.dpm")
    for twin in (dpm.load(tmp_path / "m.dpm"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(
            twin.predict(SIM.data), model.predict(SIM.data), check_exact=True
        )
        assert twin.submodels_[0].log_likelihood_ == model.submodels_[0].log_likelihood_


def test_prediction_needs_one_row_and_no_diagnosis(model):
    whole = model.predict(SIM.data)
    pd.testing.assert_frame_equal(model.predict(SIM.data.drop(columns="dx")[7:8]), whole[7:8])
    np.testing.assert_allclose(model.predict_proba(SIM.data).sum(axis=1), 1)
    assert whole.loc[whole["stage"] == 0, "subtype"].isna().all()
    assert model.score(SIM.data) * len(SIM.data) == pytest.approx(model.log_likelihood_)


def test_a_row_without_markers_gets_no_stage(model):
    blank = SIM.data[:2].copy()
    blank.loc[blank.index[0], ["b0", "b1", "b2", "b3", "o0", "z0"]] = np.nan
    predicted = model.predict(blank)
    assert predicted.drop(columns="n_markers").iloc[0].isna().all()
    assert predicted["n_markers"].iloc[0] == 0
    assert predicted["stage"].notna().iloc[1]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_a_worse_marker_never_lowers_the_stage(method, seed):
    sim = simulate.cohort(200, binary=4, ordinal=1, zscore=1, separation=1.5, random_state=seed)
    data = sim.data.assign(b0=np.exp(sim.data["b0"]), b1=np.exp(sim.data["b1"]))
    model = dpm.EBM(FORMULA.replace("b0", "gmm(b0)"), **sim.roles, method=method, n_samples=0).fit(
        data
    )
    # Under a correlation it rightly can: a worse marker may explain another's value as noise.
    model.result_ = replace(model.result_, noise=None)
    for marker in ("b0", "b1", "b2", "b3", "z0", "o0"):
        values = np.arange(4) if marker == "o0" else np.linspace(-40.1, 40, 161)
        rows = (
            data[:10]
            .loc[data.index[:10].repeat(len(values))]
            .assign(**{marker: np.tile(values, 10)})
        )
        staged = model.predict(rows, accept_scale=True)
        for column in ("stage", "expected_stage"):
            assert np.diff(staged[column].to_numpy(float).reshape(10, -1)).min() > -1e-9


def test_two_hundred_markers_do_not_underflow():
    rng = np.random.default_rng(0)
    stage = np.repeat(np.arange(0, 201), 1)
    data = pd.DataFrame(
        8 * (stage[:, None] > np.arange(200)) + rng.normal(size=(201, 200))
    ).add_prefix("m")
    formula = 'gmm(accept(matches("^m")), normal=c(0, 1), abnormal=c(8, 1))'
    model = dpm.EBM(formula, method="classic", n_starts=1, n_samples=0).fit(data)
    assert model.events_["event"].tolist() == data.columns.tolist()
    means = 8 * (stage[:, None] > np.arange(200))
    plain = sum(
        logsumexp(norm.logpdf(row, means).sum(axis=1)) - np.log(201) for row in data.to_numpy()
    )
    assert model.log_likelihood_ == pytest.approx(plain, rel=1e-10)


def test_a_z_score_of_forty_does_not_underflow():
    sim = simulate.cohort(100, zscore=3, random_state=0)
    data = sim.data.copy()
    data.loc[0, ["z0", "z1", "z2"]] = 40.0
    model = dpm.EBM(sim.formula, method="classic", n_samples=0).fit(data)
    assert model.predict(data)["stage"][0] == 9
    assert -3 * 40**2 / 2 < model.score(data[:1]) < -3 * 35**2 / 2


def test_likelihood_columns_equal_the_term_they_come_from():
    sim = simulate.cohort(80, binary=3, random_state=0)
    columns = {f"{m}_{k}": norm.pdf(sim.data[m], 3 * k) for m in ("b0", "b1", "b2") for k in (0, 1)}
    given = " + ".join(f'likelihood({m}_0, {m}_1, name="{m}")' for m in ("b0", "b1", "b2"))
    stated = 'gmm(matches("^b"), normal=c(0, 1), abnormal=c(3, 1))'
    a = dpm.EBM(given, method="classic", n_samples=0).fit(pd.DataFrame(columns))
    b = dpm.EBM(stated, method="classic", n_samples=0).fit(sim.data)
    assert a.log_likelihood_ == pytest.approx(b.log_likelihood_, abs=1e-8)


def test_likelihoods_of_zero_rule_stages_out():
    done = np.tri(4, 3, -1)[[0, 1, 2, 3, 3]][:, ::-1]
    data = pd.DataFrame(np.c_[1 - done, done], columns=["a0", "b0", "c0", "a1", "b1", "c1"])
    formula = " + ".join(f'likelihood({m}0, {m}1, name="{m}")' for m in "abc")
    model = dpm.EBM(formula, method="classic").fit(data)
    assert model.events_["event"].tolist() == ["c", "b", "a"]
    assert model.log_likelihood_ == pytest.approx(5 * np.log(1 / 4))
    contrary = pd.DataFrame([[0, 1, 1, 1, 0, 0]], columns=data.columns)
    assert model.predict(contrary)["stage"].isna().all()
    assert model.score(contrary) == -np.inf
    with pytest.raises(dpm.DataError, match="rule out every stage"):
        model.fit(pd.concat([data, data, contrary], ignore_index=True))


def test_stage_weights_replace_the_training_mix(model):
    n_stages = len(model.stages_) // 2
    last_only = np.eye(n_stages)[-1]
    assert (model.predict(SIM.data, stage_weights=last_only)["stage"] == n_stages - 1).all()
    with pytest.raises(dpm.DataError, match=f"needs {n_stages} weights"):
        model.predict(SIM.data, stage_weights=[1, 2])


def test_markers_of_another_model_are_reused_unchanged(model, tmp_path):
    other = simulate.cohort(150, binary=4, ordinal=1, zscore=1, random_state=9).data
    reuser = clone(dpm.EBM(FORMULA, markers=model.markers_, **QUICK)).fit(other.drop(columns="dx"))
    assert all(map(is_, reuser.result_.marker_models, model.result_.marker_models))
    reuser.save(tmp_path / "m.dpm")
    assert_same(clone(dpm.load(tmp_path / "m.dpm")).fit(other), reuser)
    with pytest.raises(dpm.DataError, match=r"other\.markers_"):
        dpm.EBM(FORMULA, markers=model).fit(other)


@pytest.mark.parametrize("method", METHODS)
def test_controls_may_inform_the_markers_only(method):
    sim = simulate.cohort(300, binary=4, random_state=0)
    model = dpm.EBM(sim.formula, **sim.roles, method=method, fit_controls=False, **QUICK).fit(
        sim.data
    )
    patients = sim.data[sim.data["dx"] != "CN"]
    assert model.log_likelihood_ == pytest.approx(model.score(patients) * len(patients))
    assert model.events_["event"].tolist() == sim.order
    assert model.stages_["weight"][0] < 0.3


def test_grid_search_by_subject_prefers_the_true_number_of_subtypes():
    search = GridSearchCV(sustain("joint", n_samples=0), {"n_subtypes": [1, 2]}, cv=GroupKFold(2))
    assert search.fit(SIM.data, groups=SIM.data.index).best_params_ == {"n_subtypes": 2}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"order": ["b0", "o0:1"]}, "misses.*o0:2"),
        ({"order": ["b0", "o0:2", "o0:1"]}, "levels of 'o0' backwards"),
        ({"order": ["b0", ["o0:1", "o0:2"]]}, "levels of 'o0' backwards or together"),
        ({"order": ["b0", "b0", "o0:1", "o0:2"]}, "repeats.*b0"),
        ({"order": ["tau", "b0", "o0:1", "o0:2"]}, "unknown events.*tau"),
        ({"order": ["b0", "o0:1", "o0:2"], "n_subtypes": 2}, "list of 2 orders"),
        ({"n_subtypes": 40}, "cannot support n_subtypes=40"),
        ({"method": "best"}, '"joint" or "classic"'),
        ({"n_samples": -1}, "n_samples=-1"),
        ({"method": "classic", "case": None}, "in 0 cases"),
    ],
)
def test_bad_settings_name_the_cause(settings, message):
    formula = 'gmm(b0, worse="higher") + ordinal(o0, cuts=c(0.5, 1.5), worse="higher")'
    with pytest.raises(dpm.DataError, match=message):
        dpm.SuStaIn(formula, **{"n_subtypes": 1, **SIM.roles, **settings}).fit(SIM.data)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("wild", [1234.123456, -5000.5, 1e200])
def test_one_wild_value_changes_no_order_and_is_not_kept(method, wild):
    sim = simulate.cohort(200, binary=4, separation=4, random_state=0)
    data = sim.data.copy()
    data.loc[data["dx"].eq("AD").idxmax(), sim.order[0]] = wild
    model = dpm.EBM(sim.formula, **sim.roles, method=method, **QUICK).fit(data)
    assert model.events_["event"].tolist() == sim.order
    assert np.isfinite(model.log_likelihood_) and model.markers_["informative"].all()
    assert "1234.1" not in repr(model.result_.marker_models)


def test_a_rare_diagnosis_is_not_kept():
    data = SIM.data.assign(dx=SIM.data["dx"].mask(SIM.data.index == 5, "see note 4471"))
    assert sustain("classic").fit(data).result_.labels == ("AD", "CN", "MCI")


def test_pandas_arguments_survive_saving(tmp_path):
    order = pd.Series(["b1", "b0"])
    roles = SIM.roles | {"control": pd.Series(["CN"]).unique()}
    dpm.EBM("b0 + b1", **roles, order=order).fit(SIM.data).save(tmp_path / "m.dpm")
    assert dpm.load(tmp_path / "m.dpm").order == ["b1", "b0"]


def test_a_zero_at_a_middle_level_leaves_the_others_their_ratio():
    rows = [[1, 0, 0.001, 0.2, 1]] * 10 + [[0.3, 0.3, 1, 1, 0.2]] * 4
    data = pd.DataFrame(rows, columns=["a0", "a1", "a2", "b0", "b1"])
    model = dpm.EBM(
        'likelihood(a0, a1, a2, name="a") + likelihood(b0, b1, name="b")', method="classic"
    )
    orders = [["b", "a:1", "a:2"], ["a:1", "b", "a:2"], ["a:1", "a:2", "b"]]
    each = [clone(model).set_params(order=order).fit(data).log_likelihood_ for order in orders]
    assert model.fit(data).log_likelihood_ == pytest.approx(max(each))


def test_perfect_accuracy_is_refused_where_readings_contradict_it():
    formula = "ordinal(o0, levels=0:3, accuracy=1) + ordinal(o1, levels=0:3, accuracy=1)"
    with pytest.raises(dpm.DataError, match="accuracy below 1"):
        dpm.EBM(formula, **QUICK).fit(simulate.cohort(100, ordinal=2, random_state=0).data)


def test_diagnostics_count_the_default_starts_and_show_that_chains_agree():
    weak = simulate.cohort(120, binary=5, separation=1.5, random_state=0)
    model = dpm.EBM(weak.formula, **weak.roles, method="classic", n_starts=None, n_samples=20_000)
    found = model.fit(weak.data).diagnostics_
    assert (found["n_starts"], found["n_samples"]) == (10, 20_000)
    assert 1 <= found["starts_at_best"] <= 10
    assert found["effective_samples"] > 200
    assert found["r_hat"] == pytest.approx(1, abs=0.01)
    assert found["order_changes"] > 0


@pytest.mark.parametrize("method", METHODS)
def test_an_order_that_never_moved_is_not_passed_off_as_mixing(method):
    sim = simulate.cohort(400, binary=3, separation=6, random_state=0)
    model = dpm.EBM(sim.formula, **sim.roles, method=method, **QUICK).fit(sim.data)
    found, summary = model.diagnostics_, " ".join(str(model.summary()).split())
    assert found["order_changes"] == 0
    assert np.isnan([found["r_hat"], found["effective_samples"]]).all()
    assert f"not defined: the order never moved in {found['n_samples']:,.0f} samples" in summary
    assert "samples (ok)" not in summary and "Effective samples" not in summary
