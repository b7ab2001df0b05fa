"""A fit's noise reaches its predictions, tables, words and file."""

from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

import dpmstat as dpm
from dpmstat import storage
from dpmstat.display.events import findings, methods
from dpmstat.events.model.noise import Noise
from dpmstat.serialise.codec import Mismatch
from tests.events.noisy import Truth


def case(family, kinds="ggzg", n_visits=1, **settings):
    """A model that holds the truth, a table, and its cohort."""
    rng, timed = np.random.default_rng(0), n_visits > 1
    truth = Truth.random(kinds, rng, settings.get("n_subtypes", 1), 0.6 * timed, timed)
    cohort = truth.simulate(rng, 120, n_visits)
    table = pd.DataFrame({f"m{m}": values for m, values in enumerate(cohort.values)})
    table = table.assign(id=cohort.subject_of, t=cohort.time)
    terms = {"z": "zscore({}, at=1:2, max=3, mean=0, sd=1, worse='higher')"}
    other = "gmm({}, normal=c(0, 1), abnormal=c(1.25, 1.2))"
    formula = " + ".join(terms.get(kind, other).format(f"m{m}") for m, kind in enumerate(kinds))
    roles = {"subject": "id", "time": "t"} if timed else {"subject": "id"}
    model = family(formula, **roles, method="classic", n_samples=0, n_starts=1, **settings)
    fit, parameters = model.fit(table).result_, truth.parameters
    model.result_ = replace(
        fit,
        marker_models=truth.models,
        noise=truth.noise,
        position=parameters.position,
        fractions=parameters.fraction,
        weights=parameters.stage_prior.weights[:, 0],
        timeline=fit.timeline and replace(fit.timeline, sojourn=parameters.transitions.sojourn),
    )
    return model, table, truth, cohort


def with_noise(model, noise):
    changed = copy(model)
    changed.result_ = replace(model.result_, noise=noise)
    return changed


@pytest.fixture(scope="module")
def timeline():
    return case(dpm.TEBM, n_visits=3)


def test_a_model_without_time_predicts_and_scores_under_its_noise():
    model, table, truth, cohort = case(dpm.SuStaIn, n_subtypes=2)
    totals, chances, _ = zip(*(truth.enumerated(cohort, [v]) for v in range(5)), strict=True)
    assert_allclose(model.predict_proba(table[:5]), np.reshape(chances, (5, -1)), atol=1e-10)
    assert_allclose(model.score_samples(table[:5]), totals)
    assert_allclose(model._held_out(table[:5]), totals)


def test_a_timeline_predicts_scores_and_forecasts_under_its_noise(timeline):
    model, table, truth, cohort = timeline
    (total, [chance], [path]), own = truth.enumerated(cohort, slice(3)), table[:3]
    assert model.score(own) == pytest.approx(total, abs=1e-3)
    assert_allclose(model.predict_proba(own, retrospective=True), chance, atol=1e-3)
    assert model.predict(own, retrospective=True)["stage"].tolist() == path.tolist()
    history = model.plot_data("subject", own, subject=0).query("part == 'history'")
    assert history["expected_stage"].iloc[-1] == pytest.approx(chance[-1] @ range(6), abs=1e-3)
    plain = with_noise(model, None)
    assert not model.forecast(table, [1]).equals(plain.forecast(table, [1]))
    assert not model.plot_data("risk", table).equals(plain.plot_data("risk", table))


def test_a_copy_of_a_marker_is_not_counted_twice():
    model, *_ = case(dpm.EBM, "ggg")
    loading = np.sqrt([[0.95], [0.95], [0]])
    noise = Noise(passing=loading, lasting=np.zeros((3, 0)), offset=np.zeros(3), drift=np.zeros(3))
    model.result_ = replace(model.result_, position=np.array([[1, 1, 2]]))
    model.result_ = replace(model.result_, weights=np.array([[1, 1, 1, 0]]) / 3)
    rows = pd.DataFrame({"id": [0, 1], "m0": 2.0, "m1": [np.nan, 2.0], "m2": 0.0})

    def log_odds(noise):
        chance = with_noise(model, noise).predict_proba(rows)
        return np.log(chance[1] / chance[0]).tolist()

    (once, twice), (_, with_copy) = log_odds(None), log_odds(noise)
    assert twice == pytest.approx(2 * once)
    assert with_copy == pytest.approx(once, rel=0.1)


def test_tables_give_the_noise(timeline):
    model, _, truth, _ = timeline
    covariance, markers = truth.covariance(2), model.markers_
    found = model.correlations_.pivot(index="marker", columns="other", values="correlation")
    assert_allclose(found, covariance[:4, :4])
    assert_allclose(markers["lasting"], np.diag(covariance[:4, 4:]))
    assert_allclose(markers["shared"], 1 - 1 / np.diag(np.linalg.inv(covariance[:4, :4])))
    plain = with_noise(model, None)
    assert not plain.markers_[["shared", "lasting"]].to_numpy().any()
    assert plain.correlations_["correlation"].tolist() == np.eye(4).ravel().tolist()


def test_the_summary_and_report_tell_of_the_noise_only_where_there_is_one(timeline):
    model = timeline[0]
    closest = model.correlations_.query("marker < other").nlargest(1, "correlation").iloc[0]
    for words in (str(model.summary()), " ".join(findings(model.result_))):
        words = " ".join(words.split())
        assert f"are {closest['marker']} and {closest['other']}:" in words
        assert f"(correlation {closest['correlation']:.2f})" in words
        assert "60% stays with the subject" in words
    assert "copula" in methods(model.result_)[0]
    plain = with_noise(model, None)
    assert "copula" not in methods(plain.result_)[0]
    assert "shared" not in str(plain.summary())


def test_the_noise_is_saved_and_checked(timeline, tmp_path):
    model, table, truth, _ = timeline
    model.save(tmp_path / "model.dpm")
    assert dpm.load(tmp_path / "model.dpm").predict(table).equals(model.predict(table))
    noise = truth.noise
    for change in ({"passing": noise.passing[1:]}, {"offset": noise.offset * 2}):
        with pytest.raises(Mismatch, match=r"passing is not of the size|no variance of its own"):
            storage.save(with_noise(model, replace(noise, **change)).result_, tmp_path / "bad.dpm")


def test_a_floor_is_drawn_with_its_probability(tmp_path):
    model, *_ = case(dpm.EBM, "gfg")
    floored = model.result_.marker_models[1]
    floored = replace(floored, warp=replace(floored.warp, reach=(1e-6, 1.0)))
    first, _, last = model.result_.marker_models
    model.result_ = replace(model.result_, marker_models=(first, floored, last))
    rows = model.plot_data("mixtures").query("marker == 'm1'")
    width = rows["width"].median()
    peak = rows.query("layer == 'fit' and group == 'normal'")["density"].max()
    assert peak * width == pytest.approx(ndtr(width), abs=0.08)
    model.report(tmp_path / "report.html")
    assert "Correlations within a stage" in (tmp_path / "report.html").read_text()
