"""What `markers_` says of each marker, and its reuse by another model."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import dpmstat as dpm
from dpmstat.display.events import findings, methods
from dpmstat.display.family import summarise

QUICK = {"n_starts": 2, "n_samples": 0, "n_jobs": 1}


@pytest.mark.parametrize(
    ("method", "kinds"),
    [("joint", ["gmm", "warped", "warped"]), ("classic", ["gmm", "kde", "kde"])],
)
def test_a_markers_kind_is_what_was_fitted(method, kinds):
    sim = dpm.simulate.cohort(300, binary=3, shape="skewed")
    model = dpm.EBM("gmm(b0) + kde(b1) + b2", method=method, **sim.roles, **QUICK).fit(sim.data)
    assert model.markers_["kind"].tolist() == kinds
    assert "a Gaussian mixture for b0; " in methods(model.result_)[0]


def test_only_a_timeline_has_a_drift_and_its_summary_tells_of_it(fitted):
    assert "drift" not in fitted.model("ebm").markers_
    fit = fitted.model("tebm").result_
    drift = [0.25 * (marker.name == "b1") for marker in fit.design.markers]
    drifting, level = (
        replace(fit, noise=replace(fit.noise, drift=size * np.array(drift))) for size in (1, 0)
    )
    assert drifting.marker_table()["drift"].tolist() == drift
    (noise,) = (part for part in summarise(drifting).sections if part.heading == "Noise")
    assert noise.table["drift"].tolist() == drift
    assert noise.notes[-1].endswith("b1, 0.25 SDs per year.")
    assert noise.notes[-1] in findings(drifting)
    assert "drift" not in str(summarise(level))


def test_the_summarys_marker_tables_fit_the_page(fitted):
    fit = fitted.model("tebm").result_
    markers = tuple(replace(m, name=m.name.rjust(24, "x")) for m in fit.design.markers)
    sections = summarise(replace(fit, design=replace(fit.design, markers=markers))).sections
    tables = [str(part) for part in sections if part.heading in ("Markers", "Noise")]
    assert len(tables) == 2 and max(map(len, "\n".join(tables).splitlines())) <= 100


@pytest.mark.parametrize("estimator", [dpm.EBM, dpm.TEBM])
@pytest.mark.parametrize(("first", "second"), [("joint", "classic"), ("classic", "joint")])
def test_markers_pass_between_the_methods(first, second, estimator, tmp_path):
    settings = {"binary": 3, "ordinal": 1, "zscore": 1, "levels": 1, "at": [1], "shape": "ceiling"}
    source = dpm.simulate.visits(200, n_visits=2, **settings)
    target = dpm.simulate.visits(200, n_visits=2, orders=source.orders, random_state=1, **settings)
    formula, common = source.formula.replace("b0", "gmm(b0)"), source.roles | QUICK
    given = estimator(formula, method=first, **common).fit(source.data)
    model = estimator(formula, method=second, markers=given.markers_, **common).fit(target.data)
    model.bootstrap(target.data, 2).save(tmp_path / "model.dpm")
    loaded = dpm.load(tmp_path / "model.dpm")
    assert not loaded.result_.resampled.failures
    kept = ["marker", "kind", "worse", "separation", "misreading"]
    assert_frame_equal(loaded.markers_[kept], given.markers_[kept])
    values = np.arange(31.0)
    assert_array_equal(
        *(each.result_.marker_models[-1].log_likelihood(values) for each in (loaded, given))
    )
    assert dpm.simulate.order_error(source.order, *dpm.simulate.orders_of(loaded.events_)) <= 0.1
    assert loaded.predict(target.data)["expected_stage"].corr(target.data["true_stage"]) > 0.85
