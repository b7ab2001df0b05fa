"""The comparators of `prognosis`, and its Brier score and calibration: against R, and for leaks."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from typer.testing import CliRunner

import dpmstat as dpm
from dpmstat.cli import app
from dpmstat.outcomes import ridge_cox
from dpmstat.outcomes.accuracy import Accuracy
from dpmstat.outcomes.comparators import Prediction, Split, read_columns
from dpmstat.outcomes.prognosis import _verdicts
from dpmstat.outcomes.scores import CrossValidation, FoldPlan
from dpmstat.outcomes.survival import FollowUp, RiskSets

R = json.loads(Path(__file__).with_name("risks.json").read_text())
PBC = dpm.datasets.load_pbc().drop_duplicates("id").reset_index(drop=True)
X = np.column_stack([np.log(PBC["bili"]), PBC["albumin"] - 3.5, (PBC["age"] - 50) / 10])
DIED, TRANSPLANTED = (PBC["status"].to_numpy() == code for code in (2, 1))
FOLLOW = FollowUp((PBC["futime"] + PBC["id"] / 1000).to_numpy(), DIED, TRANSPLANTED)
DEATHS = pd.DataFrame({"subject": PBC["id"], **FOLLOW._asdict()})
ROLES = {"subject": "id", "diagnosis": "stage", "control": [1, 2], "case": 4}
MODEL = dpm.EBM(
    "log(bili) + albumin + log(chol) ~ age", **ROLES, method="classic", n_starts=1, n_samples=0
)
FOLDS = {"horizon": 1826, "folds": 3, "n_jobs": 1}
COLUMNS = ["albumin", "sex", "platelet"]


@cache
def found():
    return dpm.prognosis(MODEL, PBC, DEATHS, compare=COLUMNS, **FOLDS)


def test_ridge_coefficients_with_tied_times_are_those_of_r():
    sets = RiskSets.of(np.ceil(PBC["futime"].to_numpy() / 365), DIED)
    assert_allclose(ridge_cox.ridge_cox(X, sets, 20, np.zeros(3))[0], R["ridge_coefficients"], 1e-4)


def test_the_risk_under_a_competing_event_is_that_of_r():
    causes = [RiskSets.of(FOLLOW.time, ended) for ended in (DIED, TRANSPLANTED)]
    fits = [(sets, ridge_cox.ridge_cox(X, sets, 0, np.zeros(3))[0]) for sets in causes]
    assert_allclose(ridge_cox.incidence_under(fits, X, X[:4], 1826), R["incidence"], 1e-4)


def test_brier_score_and_calibration_are_those_of_r():
    risk = expit(X[:, 0] - 1.5)
    accuracy = Accuracy({("a", "stage"): Prediction(risk, risk)}, FOLLOW, 1826, 0 * DIED)
    estimates = accuracy.table(0).set_index("measure")["estimate"]
    for measure in ("brier", "calibration_slope"):
        assert_allclose(estimates[measure], R[measure], 1e-6)
    highest = accuracy.calibration().iloc[-1]
    assert_allclose(list(highest[["subjects", "predicted", "observed"]]), R["highest_fifth"])


def test_the_slope_has_an_intercept_for_each_fold_as_in_r():
    fold = PBC["id"].to_numpy() % 3
    risk = expit(X[:, 0] - 1.5 + fold)
    table = Accuracy({("a", "stage"): Prediction(risk, risk)}, FOLLOW, 1826, fold).table(0)
    assert_allclose(table["estimate"].iloc[-1], R["slope_within_folds"], 1e-6)


def test_noise_gets_no_negative_calibration_slope(monkeypatch):
    monkeypatch.setattr("dpmstat.outcomes.comparison.N_RESAMPLES", 50)
    rng, fold, follow = np.random.default_rng(0), np.arange(156) % 5, FOLLOW.select(PBC.index < 156)
    predictions = {}
    for number, x in enumerate([X[:156, :1], *rng.normal(size=(20, 156, 1))]):
        risk = np.empty(156)
        for held in np.eye(5, dtype=bool)[:, fold]:
            risk[held] = Split(follow, 1826, held).logistic(x)
        predictions[str(number), "none"] = Prediction(risk, risk)
    table = Accuracy(predictions, follow, 1826, fold).table(0)
    slopes = table.query("measure == 'calibration_slope'")["estimate"]
    assert slopes.iloc[0] == pytest.approx(1, abs=0.2)
    assert slopes.isna().sum() >= 17
    assert slopes.min() > 0


def test_the_verdict_names_the_other_measures_that_clearly_differ():
    table = pd.DataFrame(
        [
            ("EBM", "auc", "stage", 0.8, np.nan, np.nan, np.nan),
            ("Cox model", "auc", "none", 0.82, 0.02, -0.01, 0.05),
            ("Cox model", "concordance", "none", 0.8, 0.03, 0.005, 0.057),
            ("Cox model", "brier", "none", 0.1, -0.02, -0.03, -0.01),
        ],
        columns=found().table.columns.drop(["lower", "upper"]),
    )
    assert list(_verdicts(table)) == [
        "The stage of EBM does not clearly differ from the Cox model in AUC (0.800 against 0.820). "
        "But it has a lower concordance by 0.030 (0.005 to 0.057) and a higher (worse) Brier score "
        "by 0.020 (0.010 to 0.030)."
    ]


def column(data):
    plan = FoldPlan(2, 1826, "statsmodels", 0, 1, False, None)
    return read_columns(CrossValidation.of(MODEL, data, plan), ["x"])["x"]


def test_a_rare_label_counts_as_the_average_of_the_others():
    arm = pd.Series(np.resize(["Drug", "Placebo"], len(PBC))).mask(PBC.index == 3, "Placebo.")
    with pytest.warns(UserWarning, match=r"'Placebo\.', as in row 3"):
        assert column(PBC.assign(x=arm))[1:4].tolist() == [[0, 1], [1, 0], [0.5, 0.5]]


def test_a_wrong_cell_is_named_by_the_row_that_it_was_written_in():
    first = PBC.assign(x=PBC["age"].mask(PBC.index == 2))
    with pytest.raises(dpm.DataError, match="row 312 has the text '#DIV/0!'"):
        column(pd.concat([first, PBC.iloc[[2]].assign(x="#DIV/0!")], ignore_index=True))


@pytest.mark.parametrize("effect", [0, 1])
def test_more_markers_than_subjects_give_risks_near_the_truth(effect):
    rng = np.random.default_rng(0)
    severity = rng.normal(size=600)
    x = 0.6 * severity[:, None] + 0.8 * rng.normal(size=(600, 200))
    time = rng.exponential(np.exp(-effect * severity))[:150]
    follow = FollowUp(np.minimum(time, 1), time < 1, np.zeros(150, bool))
    truth = 1 - np.exp(-0.5 * np.exp(effect * severity[150:]))
    assert np.abs(ridge_cox.cox_incidence(x[:150], follow, x[150:], 0.5) - truth).mean() < 0.07


def test_comparators_follow_the_models_rows_and_are_paired_with_the_first():
    table = found().table
    assert list(table["measure"][:2]) == ["auc", "concordance"]
    assert set(table["model"][:2]) == set(found().subjects["model"]) == {"EBM"}
    auc = table.query("measure == 'auc'").set_index("model")
    assert list(auc.index) == ["EBM", *COLUMNS, "Mean z-score", "Cox model"]
    assert_allclose(auc["difference"][1:], auc["estimate"][1:] - auc["estimate"]["EBM"])
    assert auc["lower"]["albumin"] > 0.65  # although lower is worse
    assert auc["difference_lower"]["Cox model"] > 0 > auc["difference_upper"]["sex"]
    said = " ".join(found().notes)
    gap = "{:.3f} ({:.3f} to {:.3f}).".format(*auc.loc["Cox model", "difference":])
    assert f"The stage of EBM has a lower AUC than the Cox model, by {gap} It has a lower" in said
    assert "has a higher AUC than sex, by 0." in said
    brier = table.query("measure == 'brier'").set_index("model")["estimate"]
    assert brier["No predictor"] == pytest.approx(0.28 * 0.72, abs=0.01)
    assert brier["Cox model"] < 0.6 * brier["No predictor"]
    assert found().left_out == {"missing platelet": 4}
    assert (found().risks.groupby("model")["probability"].count() == 308).all()


def test_no_prediction_depends_on_the_outcomes_or_markers_of_its_own_fold():
    before = found().risks
    held = before.query("fold == 1")["subject"].unique()
    others = PBC["id"].isin(held[10:])
    data = PBC.assign(bili=PBC["bili"].mask(others, 2 * PBC["bili"]), age=PBC["age"] + others)
    outcome = DEATHS.assign(time=DEATHS["time"] / (1 + PBC["id"].isin(held)))
    after = dpm.prognosis(MODEL, data, outcome, compare=COLUMNS, **FOLDS).risks
    same = before["subject"].isin(held[:10])
    assert_allclose(after.loc[same, "score":], before.loc[same, "score":])
    assert not np.isclose(after["probability"], before["probability"])[before["fold"] > 1].any()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (1, "does not vary"),
        (np.nan, "is blank"),
        (PBC["age"].mask(PBC["id"] % 10 == 0, -9), "'x' has -9"),
    ],
)
def test_a_column_that_cannot_be_compared_is_refused(values, message):
    with pytest.raises(dpm.DataError, match=message):
        dpm.prognosis(MODEL, PBC.assign(x=values), DEATHS, compare="x", **FOLDS)


def test_calibration_and_differences_are_drawn():
    groups = found().plot_data("calibration")
    assert (groups.groupby("model")["subjects"].sum() == 308).all()
    assert groups["observed"].between(groups["lower"], groups["upper"]).all()
    assert len(found().plot("calibration").axes) == 6
    assert len(found().plot("differences").axes) == 4


def test_the_command_compares_columns_and_draws_calibration(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dpm.write_table(PBC, "pbc.csv")
    MODEL.fit(PBC).save("ebm.dpm")
    command = (
        "prognosis pbc.csv --model ebm.dpm --status status --duration futime --event 2 --folds 2 "
        "--horizon 1826 --n-jobs 1 --compare age --out t.csv --plot c.svg --plot-kind calibration"
    )
    assert "a higher AUC than age" in CliRunner().invoke(app, command).stdout
    assert {"age", "Cox model"} < set(pd.read_csv("t.csv")["model"])
    assert "Predicted risk" in Path("c.svg").read_text()
