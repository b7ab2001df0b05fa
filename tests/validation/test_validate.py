"""`validate` as a user meets it: right and wrong models, the report, and the command."""

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

import dpmstat as dpm
from dpmstat.cli import app
from dpmstat.models import base
from dpmstat.validation import validate as engine

QUICK = {"method": "classic", "n_starts": 2, "n_samples": 2000, "n_jobs": 1}
ONE = dpm.simulate.cohort(200, binary=4, random_state=1)
ORDERS = [["b0", "b1", "b2", "b3"], ["b3", "b2", "b1", "b0"]]
TWO = dpm.simulate.cohort(200, binary=4, subtypes=2, orders=ORDERS, random_state=1)
VISITS = dpm.simulate.visits(150, binary=3, controls=0.6, random_state=1)


def checked(kind, sim, data=None, **settings):
    model = kind(**{"formula": sim.formula} | sim.roles | QUICK | settings)
    return dpm.validate(model, sim.data if data is None else data, folds=2)


def shuffled_times():
    times = VISITS.data.groupby("id")["years"].transform(np.random.default_rng(0).permutation)
    return VISITS.data.assign(years=times)


@pytest.fixture(scope="module")
def timeline():
    model = dpm.TEBM(VISITS.formula, **VISITS.roles, **QUICK).fit(VISITS.data)
    return model, dpm.validate(model, VISITS.data, folds=2)


def test_a_right_model_passes(timeline):
    assert checked(dpm.EBM, ONE, method="joint").passed
    assert timeline[1].passed
    assert timeline[1].table["check"].tolist()[-3:] == ["direction", "change", "calibration"]


def test_shuffled_markers_fail():
    rng = np.random.default_rng(0)
    data = ONE.data.assign(**{name: rng.permutation(ONE.data[name]) for name in ORDERS[0]})
    found = checked(dpm.EBM, ONE, data)
    assert "likelihood" in found.failed and not found.passed
    assert "the order is noise" in " ".join(str(found).split())


def test_the_wrong_number_of_subtypes_fails():
    known = " + ".join(f"gmm({name}, normal=c(0, 1), abnormal=c(3, 1))" for name in ORDERS[0])
    assert "more subtypes" in checked(dpm.EBM, TWO, formula=known).failed
    assert checked(dpm.SuStaIn, ONE, formula=known).failed == ("fewer subtypes",)
    right = checked(dpm.SuStaIn, TWO, formula=known)
    assert right.passed and right.subtype_agreement > 0.7


def test_shuffled_times_fail_whether_or_not_fit_refuses_them():
    assert "direction" in checked(dpm.TEBM, VISITS, shuffled_times()).failed
    refused = checked(dpm.TEBM, VISITS, shuffled_times(), method="joint")
    assert refused.failed == ("fit",) and "do not worsen" in str(refused)


@pytest.mark.parametrize("hide_onset", [True, False])
def test_curves_pass_and_fail_with_shuffled_times(hide_onset):
    sim = dpm.simulate.sigmoids(60, markers=2, n_visits=4, subtypes=1, hide_onset=hide_onset)
    model = dpm.GPPM(sim.formula, **sim.roles, n_starts=1, n_jobs=1)
    found = dpm.validate(model, sim.data, folds=2)
    assert found.passed and ("staging" in set(found.table["check"])) == hide_onset
    data = sim.data.assign(years=np.random.default_rng(0).permutation(sim.data["years"]))
    if not hide_onset:
        assert "likelihood" in dpm.validate(model, data, folds=2).failed


def test_a_check_that_cannot_be_run_says_why_and_is_no_pass():
    formula = " + ".join(f'marker({name}, worse="higher")' for name in ORDERS[0])
    model = dpm.EBM(formula, order=ONE.orders[0], n_samples=0, n_jobs=1)
    found = dpm.validate(model, ONE.data, folds=2)
    assert found.not_run == ("halves", "more subtypes", "staging")
    assert not found.failed and not found.passed
    assert "staging was not run: Nothing says who is sicker" in str(found)
    assert found.plot_data()["check"].tolist() == ["likelihood", "order"]
    with pytest.raises(dpm.DataError, match="no plot 'calibration'"):
        found.plot("calibration")


def test_a_timeline_that_fit_refuses_once_it_is_fitted_does_not_pass():
    sim = dpm.simulate.visits(150, binary=3, no_signal=1, random_state=0)
    model = dpm.TEBM(sim.formula, **sim.roles, n_samples=600, n_starts=2)
    found = dpm.validate(model, sim.data, folds=2, n_jobs=1)
    assert not found and found.failed == ("fit",) and "No event shows in 'n0'" in str(found)


def test_held_out_diagnoses_do_not_choose_the_directions_of_noise():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 30))).add_prefix("m")
    formula = " + ".join(f"zscore({name}, at=1)" for name in noise)
    data = noise.assign(dx=["CN", "AD"] * 45)
    found = checked(dpm.EBM, ONE, data, formula=formula, subject=None, n_samples=100)
    assert found.table.set_index("check")["reference"]["staging"] < 0.65  # 0.8 with such a leak


def test_an_unused_column_changes_nothing_and_the_seed_does():
    model, data = dpm.EBM(ONE.formula, **ONE.roles | {"subject": None}, **QUICK), ONE.data
    plain = dpm.validate(model, data, folds=2).table
    assert_frame_equal(dpm.validate(model, data.assign(note=1), folds=2).table, plain)
    assert not dpm.validate(model, data, folds=2, random_state=5).table.equals(plain)


def test_bad_input_is_an_error_and_not_a_failed_check():
    with pytest.raises((dpm.DataError, dpm.FormulaError), match="b0"):
        checked(dpm.EBM, ONE, ONE.data.drop(columns="b0"))
    with pytest.raises(dpm.DataError, match="folds must be"):
        dpm.validate(dpm.EBM(ONE.formula, **ONE.roles), ONE.data, folds=1)


def test_no_refit_sees_a_subject_that_it_is_judged_on(monkeypatch):
    fitted, judged, fit, rank = [], [], base.Model._fit, engine.staging.rank

    def spy_fit(model, design, cohort):
        fitted.append(set(cohort.subjects))
        return fit(model, design, cohort)

    def spy_rank(model, training, held_out):
        judged.append(set(held_out["id"]))
        assert len(fitted) == 2 and not set.union(*fitted) & judged[-1]
        fitted.clear()
        return rank(model, training, held_out)

    monkeypatch.setattr(base.Model, "_fit", spy_fit)
    monkeypatch.setattr(engine.staging, "rank", spy_rank)
    assert not checked(dpm.EBM, VISITS).failures
    for parts in (judged, fitted):  # what is left in `fitted` is the halves
        assert sorted(subject for part in parts for subject in part) == sorted({*VISITS.data["id"]})


def test_a_checkpoint_resumes_without_refitting(timeline, tmp_path, monkeypatch):
    dpm.validate(timeline[0], VISITS.data, folds=2, checkpoint=tmp_path)
    monkeypatch.setattr(base.Model, "_fit", None)
    resumed = dpm.validate(timeline[0], VISITS.data, folds=2, checkpoint=tmp_path)
    assert_frame_equal(resumed.table, timeline[1].table)


def test_a_report_refuses_the_validation_of_another_model(timeline, tmp_path):
    other = dpm.TEBM("b0 + b1", **VISITS.roles, **QUICK).fit(VISITS.data)
    with pytest.raises(dpm.DataError, match="another fit: its formula"):
        other.report(tmp_path / "report.html", validation=timeline[1])
    with pytest.raises(dpm.DataError, match="result of validate"):
        other.report(tmp_path / "report.html", validation=True)


def test_the_command_writes_the_table_and_the_report(timeline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    timeline[0].save("model.dpm")
    VISITS.data.to_csv("visits.csv", index=False)
    line = "validate model.dpm visits.csv --folds 2 --n-jobs 1 --out checks.csv --report page.html"
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert "All 8 checks passed" in result.stdout
    estimates = pd.read_csv("checks.csv")["estimate"]
    assert estimates.tolist() == pytest.approx(timeline[1].table["estimate"].tolist(), abs=1e-3)
    page = BeautifulSoup((tmp_path / "page.html").read_text("utf-8"), "html.parser")
    section = page.find("h2", string="Validation").parent
    assert section.text.count("passed") == 1 + 8
    assert "all 8 checks passed" in page.find(id="findings").text
    assert page.find("img", alt="Forecasts against what then happened")
