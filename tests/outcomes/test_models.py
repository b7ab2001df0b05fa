"""Outcome analyses with real models inside, on a cohort whose truth is known."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import dpmstat as dpm
from dpmstat.cli import app
from dpmstat.data.cohort import Roles
from dpmstat.data.visits.arrangement import arrange_for_fit
from dpmstat.outcomes import scores as scoring
from dpmstat.outcomes.pace import cox_risk, mean_pace

SIM = dpm.simulate.visits(240, binary=4, n_visits=5, sojourns=[1, 3, 0.7, 2], separation=4)
DATA = SIM.data.assign(age=60 + SIM.data["id"] % 20 + SIM.data["years"])
QUICK = {"method": "classic", "n_starts": 2, "n_samples": 0, "n_jobs": 1}
FOLDS = {"folds": 3, "n_jobs": 1}
EBM, TEBM = (kind(SIM.formula, **SIM.roles, **QUICK) for kind in (dpm.EBM, dpm.TEBM))
OUTCOME = dpm.conversion_times(DATA, subject="id", time="years", diagnosis="dx", to="AD")


@cache
def scores(model):
    return dpm.baseline_scores(model, DATA, horizon=2, keep="true_stage", **FOLDS)


def test_scores_are_those_of_a_fit_to_the_other_folds():
    found = scores(TEBM)
    held = found[found["fold"] == 2]
    fitted = clone(TEBM).fit(DATA[~DATA["id"].isin(held["subject"])])
    first = DATA[DATA["id"].isin(held["subject"])].drop_duplicates("id")
    expected = fitted.predict(first, horizon=2)[["expected_stage", "risk"]]
    assert_allclose(held[["severity", "risk"]], expected, atol=0.01)
    assert (found["stage"] == found["true_stage"]).mean() > 0.9


def test_a_subjects_later_visits_do_not_touch_its_scores():
    found = scores(EBM)
    held = found["fold"] == 1
    later = DATA["id"].isin(found["subject"][held]) & (DATA["years"] > 0)
    changed = DATA.assign(b0=DATA["b0"].mask(later, 4 - DATA["b0"]))
    again = dpm.baseline_scores(EBM, changed, horizon=2, keep="true_stage", **FOLDS)
    assert_frame_equal(again[held], found[held])
    assert not again[~held].equals(found[~held])


def test_row_order_changes_nothing():
    shuffled = DATA.sample(frac=1, random_state=0)
    found = dpm.baseline_scores(EBM, shuffled, horizon=2, keep="true_stage", **FOLDS)
    assert_frame_equal(found, scores(EBM))


def test_directions_learned_from_held_out_diagnoses_do_not_let_noise_predict_them():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(120, 60))).add_prefix("n")
    noise["dx"] = np.resize(["CN", "AD"], 120)
    formula = 'zscore(matches("^n"), at=1, max=2)'
    model = dpm.EBM(formula, diagnosis="dx", control="CN", case="AD", **QUICK)
    found = dpm.baseline_scores(model, noise, keep="dx", **FOLDS)
    assert roc_auc_score(found["dx"] == "AD", found["severity"]) < 0.65


def test_subtypes_keep_the_numbers_of_the_whole_fit():
    sim = dpm.simulate.cohort(300, subtypes=2, fractions=[0.5, 0.5], binary=6, separation=4)
    model = dpm.SuStaIn(sim.formula, **sim.roles, n_subtypes=2, **QUICK)
    found = dpm.baseline_scores(model, sim.data, keep="id", folds=6, n_jobs=1)
    whole = model.fit(sim.data).predict(sim.data.set_index("id").loc[found["id"]])["subtype"].array
    assert (found["subtype"] == whole).groupby(found["fold"]).mean().min() > 0.8


def test_cox_risk_and_pace_recover_a_known_chain():
    rng, rates = np.random.default_rng(0), 0.2 * 1.5 ** np.arange(4)
    start, grid = rng.integers(0, 4, 1500), np.arange(0, 3, 0.25)
    stages = (start[:, None] + (rng.exponential(1 / rates[start])[:, None] <= grid)).ravel()
    table = pd.DataFrame({"id": np.repeat(range(1500), 12), "t": np.tile(grid, 1500)})
    cohort = arrange_for_fit(table, Roles(subject="id", time="t"), ()).cohort
    risk = cox_risk(cohort, 1.0 * stages, 4, 2, "statsmodels")
    assert_allclose(risk, [*(1 - np.exp(-2 * rates)), np.nan], atol=0.04)
    assert mean_pace(cohort, cohort.subject_of + 0.3 * cohort.time) == pytest.approx(0.3)


def test_models_are_compared_on_the_same_folds_and_resume_from_a_checkpoint(tmp_path, monkeypatch):
    models = {
        "timeline": TEBM,
        "order": EBM,
        "curves": dpm.GPPM(SIM.formula, **SIM.roles, n_starts=1),
    }
    settings = {"horizon": 2, "checkpoint": tmp_path, **FOLDS}
    found = dpm.prognosis(models, DATA, OUTCOME, **settings)
    auc = found.table.query("measure == 'auc'").set_index(["model", "predictor"])
    assert list(auc.index.get_level_values(0)) == [
        *["timeline"] * 2, *["order"] * 2, "curves", "Mean z-score", "Cox model"
    ]  # fmt: skip
    assert ((auc["lower"] > 0.6) & (auc["lower"] < auc["estimate"])).all()
    assert_allclose(
        auc["difference"][1:], (auc["estimate"] - auc["estimate"].iloc[0])[1:], atol=1e-11
    )
    assert found.subjects.groupby("subject")["fold"].nunique().max() == 1
    assert found.counts["Subjects"] == len(OUTCOME)
    assert sum(found.counts.values()) == len(OUTCOME) + DATA["id"].nunique()
    assert len(found.plot().axes[0].get_legend().get_texts()) == 7
    assert len(found.plot("estimates").axes) == 4
    monkeypatch.setattr(scoring, "fit_fold", None)
    assert_frame_equal(
        dpm.prognosis(models, DATA, OUTCOME, **settings).table, found.table, check_exact=True
    )
    with pytest.raises(dpm.DataError, match="3 of 3 folds could not be fitted"):
        dpm.prognosis(models, DATA.assign(b0=DATA["b0"] + 1), OUTCOME, **settings)


def test_risk_adds_to_stage_where_a_late_stage_is_slow():
    at_risk = OUTCOME.merge(scores(TEBM)[["subject", "true_stage"]])
    leaves_soon = at_risk.assign(time=np.where(at_risk["true_stage"] == 1, 9, 1), event=True)
    table = dpm.prognosis(TEBM, DATA, leaves_soon, horizon=2, **FOLDS).table
    assert table["estimate"][1] > 0.9
    assert table["difference_lower"][1] > 0


def test_rows_without_identifiers_are_never_matched_to_numbered_subjects():
    first, model = DATA.drop_duplicates("id"), clone(EBM).set_params(subject=None, time=None)
    by_row = dpm.event_times(first[::-1], status="converted", duration="conversion_years")
    assert dpm.prognosis(model, first, by_row, horizon=2, **FOLDS).table["estimate"][0] > 0.7
    with pytest.raises(dpm.DataError, match="the same subject="):
        dpm.prognosis(model, first, OUTCOME, horizon=2, **FOLDS)


def test_a_first_visit_without_markers_is_left_out_and_counted():
    blank = DATA.copy()
    blank.loc[blank["id"].isin(OUTCOME["subject"][:4]) & (blank["years"] == 0), "b0":"b3"] = np.nan
    found = dpm.prognosis(EBM, blank, OUTCOME, horizon=2, **FOLDS)
    assert found.counts["Left out, lacking baseline values"] == 4
    assert len(found.subjects) == len(OUTCOME) - 4


@pytest.mark.parametrize("engine", ["statsmodels", pytest.param("r", marks=pytest.mark.r)])
def test_age_at_conversion_is_a_regression_within_the_folds(engine):
    found = dpm.conversion_age(EBM, DATA, OUTCOME, age="age", engine=engine, **FOLDS)
    first_ill = DATA[DATA["dx"] == "AD"].groupby("id")["age"].min()
    observed, age = first_ill[found.subjects["subject"]], 60 + found.subjects["subject"] % 20
    assert_allclose(found.subjects["observed"], observed)
    held = (found.subjects["fold"].to_numpy() == fold for fold in (1, 2, 3))
    errors = [observed[h] - np.polyval(np.polyfit(age[~h], observed[~h], 1), age[h]) for h in held]
    rmse = found.table.query("measure == 'rmse'")["estimate"].to_numpy()
    assert rmse[1] == pytest.approx(np.sqrt(np.mean(np.concatenate(errors) ** 2)))
    assert rmse[0] < rmse[1]
    assert len(found.plot().axes[0].collections[0].get_offsets()) == OUTCOME["event"].sum()


def test_time_to_an_event_is_read_from_the_timeline():
    found = dpm.time_to_event([TEBM, EBM], DATA, OUTCOME, events=SIM.order[:3], **FOLDS).subjects
    found = found.merge(scores(TEBM)[["subject", "true_stage"]])
    predicted = found.groupby(["model", "true_stage"])["predicted"].median()
    assert_allclose(predicted["TEBM"][[1, 2]], [3.7, 0.7], rtol=0.35)
    assert predicted["EBM"][1] == pytest.approx(2 * predicted["EBM"][2], rel=0.1)
    assert_allclose(found["residual"], found["observed"] - found["predicted"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dpm.prognosis(EBM, DATA, OUTCOME, horizon=0.01), "Lengthen the horizon"),
        (lambda: dpm.prognosis(EBM, DATA, OUTCOME, horizon=99), "Shorten the horizon"),
        (lambda: dpm.prognosis(EBM, DATA, OUTCOME, horizon=None), "horizon=None"),
        (lambda: dpm.prognosis("EBM", DATA, OUTCOME, horizon=2), "Give a dpmstat model"),
        (lambda: dpm.baseline_scores(EBM, DATA.assign(risk=1), keep="risk"), "rename"),
        (lambda: dpm.baseline_scores(EBM, DATA, engine="sas"), "Unknown engine"),
        (lambda: dpm.conversion_age(EBM, DATA, OUTCOME, age="id"), "time_unit="),
        (lambda: dpm.time_to_event(EBM, DATA, OUTCOME, events="tau"), "b0, b1"),
        (lambda: dpm.consistency(clone(EBM).fit(DATA), DATA.drop_duplicates("id")), "two visits"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(dpm.DataError, match=message):
        call()


def test_consistency_counts_every_pair_of_visits():
    fitted = clone(EBM).fit(DATA)
    staged = DATA.assign(stage=fitted.predict(DATA)["stage"])
    pairs = staged.merge(staged, on="id").query("years_x < years_y")
    earlier, later = (pairs[name].to_numpy(int) for name in ("stage_x", "stage_y"))
    found = dpm.consistency(fitted, DATA.sample(frac=1, random_state=0))
    row = found.table.iloc[0]
    assert (row["pairs"], row["consistent"]) == (len(pairs), (earlier <= later).sum())
    assert row["chance"] == pytest.approx((earlier[:, None] <= later).mean())
    assert row["chance"] < row["lower"] < row["share"] < row["upper"]
    assert found.plot_data()["pairs"].sum() == len(pairs)
    assert found.plot().axes[0].get_xlabel() == "Earlier stage"


@pytest.mark.parametrize("model", [TEBM, dpm.GPPM(SIM.formula, **SIM.roles, n_starts=1)])
def test_a_model_that_links_visits_can_fail_the_consistency_check(model):
    fitted, backwards = clone(model).fit(DATA), DATA.assign(years=-DATA["years"])
    forwards, back = (dpm.consistency(fitted, table).table.iloc[0] for table in (DATA, backwards))
    assert back["share"] < back["chance"] + 0.15 < forwards["share"] + 0.1
    alone = fitted.predict(DATA.drop(columns=["id", "years"]))
    pairs = dpm.consistency(fitted, DATA).pairs.drop_duplicates("subject", keep="last")
    last = alone[DATA["id"].duplicated() & ~DATA["id"].duplicated(keep="last")]
    assert_allclose(pairs.iloc[:, 5].astype(float), last[pairs.columns[5][6:]].astype(float))


def test_subtypes_are_consistent_only_where_they_belong_to_the_subject():
    sim = dpm.simulate.visits(200, subtypes=2, binary=6, separation=4)
    fitted = dpm.SuStaIn(sim.formula, **sim.roles, n_subtypes=2, **QUICK).fit(sim.data)
    mixed = sim.data.assign(id=np.random.default_rng(0).permutation(sim.data["id"]))
    mixed["years"] = mixed.groupby("id").cumcount()
    real, false = (dpm.consistency(fitted, t).table.set_index("check") for t in (sim.data, mixed))
    assert real.loc["subtype stays", "share"] > 0.9
    assert false.loc["subtype stays", "lower"] < false.loc["subtype stays", "chance"] < 0.7


def test_the_commands_give_the_same_findings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("visits.csv", index=False)
    fitted = clone(EBM).fit(DATA)
    fitted.save("EBM")
    common = "prognosis visits.csv --model EBM --horizon 2 --folds 3 --n-jobs 1"
    expected = repr(dpm.prognosis(EBM, DATA, OUTCOME, horizon=2, **FOLDS))
    assert CliRunner().invoke(app, f"{common} --event AD").stdout.strip() == expected
    columns = "--status converted --duration conversion_years"
    named = CliRunner().invoke(app, f"{common} {columns} --event True").stdout
    assert "Event by the horizon" in named
    assert CliRunner().invoke(app, f"{common} {columns}").stdout == named
    assert "--event AD" in CliRunner().invoke(app, common).stderr
    printed = CliRunner().invoke(app, "consistency EBM visits.csv").stdout
    assert printed.strip() == repr(dpm.consistency(fitted, DATA))


@pytest.mark.parametrize("deaths", [False, True])
def test_a_horizon_needs_subjects_who_were_followed_that_long(deaths):
    outcome = OUTCOME.assign(competing=deaths & ~OUTCOME["event"], time=OUTCOME["time"].clip(0, 3))
    with pytest.raises(dpm.DataError, match=r"horizon=3\.5 lies beyond all follow-up.* is 3\."):
        dpm.prognosis(EBM, DATA, outcome, horizon=3.5, **FOLDS)
    outcome.loc[(~outcome["event"]).idxmax(), "time"] = 9
    with pytest.raises(dpm.DataError, match=r"Too few subjects \(1\) are still followed"):
        dpm.prognosis(EBM, DATA, outcome, horizon=3.5, **FOLDS)


@pytest.mark.parametrize("model", [EBM, TEBM])
def test_a_risk_beyond_all_visits_is_refused(model):
    with pytest.raises(dpm.DataError, match="horizon=365 lies beyond all follow-up"):
        dpm.baseline_scores(model, DATA, horizon=365, **FOLDS)
    with pytest.raises(dpm.DataError, match="horizon=365 lies beyond all follow-up"):
        dpm.enrich(model, DATA, "outcome ~ years", 0.3, visits=[0, 1, 2], horizon=365, **FOLDS)


def test_a_cox_risk_without_a_maximum_is_refused_unless_one_stage_alone_advances():
    def risk(*paths):
        table = pd.DataFrame({"id": np.repeat(range(len(paths)), 3), "t": [0, 1, 2] * len(paths)})
        cohort = arrange_for_fit(table, Roles(subject="id", time="t"), ()).cohort
        return cox_risk(cohort, np.ravel(paths).astype(float), 2, 2, "statsmodels")

    assert risk([0, 0, 0], [0, 0, 0], [1, 2, 2], [1, 1, 1])[0] == pytest.approx(0, abs=1e-4)
    with pytest.raises(dpm.DataError, match="did not converge on 3 advances"):
        risk([0, 0, 0], [0, 0, 1], [1, 2, 2], [1, 2, 2])


def test_timing_and_consistency_account_for_every_subject():
    timing = dpm.time_to_event(TEBM, DATA, OUTCOME, events=SIM.order[2], **FOLDS)
    assert timing.left_out["not seen to convert"] == (~OUTCOME["event"]).sum()
    assert sum(timing.counts.values()) == 240
    found = dpm.consistency(clone(EBM).fit(DATA), DATA)
    assert found.left_out == {"no follow-up": (DATA["id"].value_counts() == 1).sum()}
