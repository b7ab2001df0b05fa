"""The priors: each is really used, and a fit keeps its own."""

from dataclasses import asdict, replace

import numpy as np
import pytest

import dpmstat as dpm
from dpmstat import simulate
from dpmstat.events.model.priors import EventPriors
from dpmstat.models.event_base import EventModel
from tests.storage.make_fixtures import FOLDER

FORMAT_1 = {
    "stage_count": 1, "most_stage_count": 24, "healthy_count": 1, "pinned_healthy_count": 1e6,
    "early_case_count": 0.1, "subtype_count": 1e-3, "prior_stays": 1, "shortest_sojourn": 1e-4,
    "longest_sojourn": 1e6, "widest_log_error": 7, "entry_information": 0.5,
    "tie_probability": 0.5, "length_quantile": 0.9, "equal_fit": 1.05, "informed_stays": 1,
}  # fmt: skip
FORMAT_1_MARKERS = {
    "effect": 2, "effect_sd": 1, "effect_degrees": 4,
    "ordinal_decay": np.log(9), "stray_subjects": 0.5,
    "thin_subjects": 1, "least_sd_in_steps": 0.4, "least_sd_share": 0.02,
    "least_sd_at_ceiling": 0.5, "fence": 8, "not_normal": 13.28, "least_weight": 0.1,
    "most_weight": 0.9, "fewest_labelled": 3,
    "least_bandwidth": 0.5,
}  # fmt: skip

SIM = simulate.visits(
    200, binary=3, ordinal=1, levels=2, separation=2, correlation=0.7, controls=0.6
)
DATA = SIM.data.assign(b1=SIM.data["b1"].clip(lower=-0.5))
FORMULA = "b0 + kde(b1) + gmm(b2) + ordinal(o0)"
MODELS = {
    "joint": (dpm.EBM, {}),
    "subtypes": (dpm.SuStaIn, {}),
    "classic": (dpm.EBM, {"method": "classic"}),
    "pinned": (dpm.EBM, {"fit_controls": False}),
    "ties": (dpm.EBM, {"simultaneous": True}),
    "timeline": (dpm.TEBM, {"n_samples": 0}),
    "classic timeline": (dpm.TEBM, {"method": "classic", "n_samples": 0}),
}
CHANGES = {
    "joint": {
        "stage_count": 3.0, "most_stage_count": 1.01, "healthy_count": 0.1, "early_case_count": 2.0,
        "most_factors": 1, "least_loading": 0.5, "least_own_variance": 0.8,
        "effect": 4.0, "effect_sd": 0.2, "effect_degrees": 0.1,
        "normal_mean_sd": 0.1, "normal_spread_sd": 0.1, "spread_ratio_sd": 0.02, "least_bend": 1.0,
        "subjects_per_piece": 100, "most_pieces": 2, "coarse_share": 1.0, "reading_sd": 0.2,
        "reading_sd_spread": 0.02, "widest_reading_sd": 0.391, "reading_bias_sd": 0.02,
        "most_reading_bias": 0.01, "fewest_labelled": 1000, "stray_reading": 0.03,
        "stray_reading_spread": 0.01, "most_stray_reading": 0.0101,
        "fewest_anchoring": 1000, "axis_evidence": -1e9,
    },
    "subtypes": {"subtype_count": 50.0, "equal_fit": 3.0},
    "classic": {
        "least_weight": 0.8, "most_weight": 0.2, "ordinal_decay": 0.5, "effect": 4.0,
        "stray_subjects": 0.01, "thin_subjects": 30.0, "least_sd_in_steps": 100.0,
        "least_sd_share": 1.0, "least_sd_at_ceiling": 100.0, "fence": 1.0, "not_normal": 0.0,
        "least_bandwidth": 20.0,
    },
    "pinned": {"pinned_healthy_count": 0.01},
    "ties": {"tie_probability": 0.001, "length_quantile": 0.0},
    "timeline": {
        "prior_stays": 30.0, "shortest_sojourn": 5.0, "longest_sojourn": 0.5, "informed_stays": 1e4,
        "offset_sd": 0.05, "drift_sd": 0.01, "most_prior_stays": 1.01, "pooled_follow_ups": 0.01,
        "widest_duration": 0.01, "least_drifting_effect": 100.0,
    },
    "classic timeline": {"widest_log_error": 0.05, "entry_information": 100.0},
}  # fmt: skip


def fit_with(name, priors, monkeypatch):
    family, settings = MODELS[name]
    options = EventModel._options
    with monkeypatch.context() as patch:
        patch.setattr(EventModel, "_options", lambda *a: replace(options(*a), priors=priors))
        quick = {"n_starts": 1, "n_samples": 300, "n_jobs": 1}
        data = DATA[DATA["id"] < 50] if name == "ties" else DATA  # to leave doubt
        return family(FORMULA, **SIM.roles, **quick | settings).fit(data)


def changed(field, value):
    priors = EventPriors()
    if hasattr(priors, field):
        return replace(priors, **{field: value})
    return replace(priors, markers=priors.markers._replace(**{field: value}))


def test_a_file_without_priors_gets_those_that_it_was_fitted_with():
    priors = asdict(dpm.load(FOLDER / "format-1" / "tebm.dpm").result_.priors)
    markers = priors.pop("markers")._asdict()
    assert {name: priors[name] for name in FORMAT_1} == FORMAT_1
    assert {name: markers[name] for name in FORMAT_1_MARKERS} == pytest.approx(FORMAT_1_MARKERS)


def test_every_field_is_tried_below():
    tried = {field for changes in CHANGES.values() for field in changes}
    assert tried == {*vars(EventPriors()), *EventPriors().markers._fields} - {"markers"}


@pytest.mark.parametrize("name", MODELS)
def test_each_constant_reaches_the_result(name, monkeypatch):
    def result(priors):
        model = fit_with(name, priors, monkeypatch)
        return model.log_likelihood_, model.events_.to_csv(), model.predict(DATA).to_csv()

    usual = result(EventPriors())
    assert result(EventPriors()) == usual
    assert [f for f, value in CHANGES[name].items() if result(changed(f, value)) == usual] == []


def test_a_saved_fit_keeps_its_priors(monkeypatch, tmp_path):
    priors = replace(changed("effect", 3.0), equal_fit=3.0)
    model = fit_with("subtypes", priors, monkeypatch)
    model.save(tmp_path / "m.dpm")
    loaded = dpm.load(tmp_path / "m.dpm")
    assert loaded.result_.priors == loaded.result_.submodels[0].priors == priors
    assert loaded.predict(DATA).equals(model.predict(DATA))
