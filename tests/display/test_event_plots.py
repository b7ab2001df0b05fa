import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from sklearn.metrics import roc_auc_score

import dpmstat as dpm
from dpmstat.display import plots
from dpmstat.display.events import PLOTS, facts

OWNERS = dict.fromkeys(PLOTS, "tebm") | {"ties": "ebm", "positions": "sustain"}


def options(kind):
    return {"subject": 3} if kind == "subject" else {}


@pytest.mark.parametrize("kind", PLOTS)
def test_each_plot_is_drawn_from_its_table_alone_with_a_key_and_nothing_cut_off(kind, fitted):
    table = fitted.model(OWNERS[kind]).plot_data(kind, fitted.data, **options(kind))
    figure = PLOTS[kind].draw(table)
    figure.savefig(io.BytesIO(), format="raw", dpi=figure.dpi)
    assert figure.legends or any(axes.get_label() == "<colorbar>" for axes in figure.axes)
    content = figure.get_tightbbox()
    assert (content.min > -0.02).all() and (content.max < figure.get_size_inches() + 0.02).all()


def test_the_position_picture_tints_each_cell_by_its_probability(fitted):
    model = fitted.model("ebm")
    axes = model.plot("positions").axes[0]
    row = [label.get_text() for label in axes.get_yticklabels()].index("adjusted b1 falls")
    red = axes.images[0].get_array()[row, :, 0]  # level 1's blue has no red in it
    assert_allclose(1 - red, model.positions_.query("event == 'b1'")["probability"][: len(red)])


def test_the_timeline_puts_each_dot_at_its_events_time(fitted):
    model = fitted.model("tebm")
    for axes, (_, events) in zip(model.plot().axes, model.events_.groupby("subtype"), strict=True):
        assert [label.get_text() for label in axes.get_yticklabels()] == list(events["meaning"])
        assert_allclose(axes.collections[-1].get_offsets()[:, 0], events["time"])


@pytest.mark.parametrize("name", ["ebm", "sustain", "tebm"])
def test_stage_counts_match_predictions_and_are_pooled_without_the_data(name, fitted):
    model, first = fitted.model(name), fitted.data.groupby("id").head(1)
    expected = pd.crosstab(first["dx"], model.predict(first)["stage"])
    exact, kept = (
        model.plot_data("stages", data)
        for data in (fitted.data.sample(frac=1, random_state=0), None)
    )
    assert (
        list(exact["diagnosis"].unique()) == list(kept["diagnosis"].unique()) == ["CN", "MCI", "AD"]
    )
    counts = exact.pivot_table("subjects", "diagnosis", "stage", "sum", observed=True)
    assert_allclose(counts.loc[expected.index, list(expected.columns)], expected)
    reported = PLOTS["stages"].pooled(exact)
    assert (
        reported.query("subjects > 0").to_numpy().tolist()
        == kept.query("subjects > 0").to_numpy().tolist()
    )
    assert kept.groupby("diagnosis", observed=True)["subjects"].sum().to_dict() == dict(
        expected.sum(axis=1)
    )


def test_the_summarys_auc_is_scikit_learns(fitted):
    model, first = fitted.model("ebm"), fitted.data.groupby("id").head(1).query("dx != 'MCI'")
    expected = roc_auc_score(first["dx"] == "AD", model.predict(first)["stage"].astype(int))
    assert facts.case_control_auc(model.result_) == pytest.approx(expected)
    assert f"AUC {expected:.2f}" in str(model.summary())


def test_histograms_are_densities(fitted):
    bars = fitted.model("ebm").plot_data("mixtures").query("layer == 'histogram'")
    assert_allclose(
        (bars["density"] * bars["width"]).groupby([bars["marker"], bars["group"]]).sum(), 1
    )


def test_missingness_is_counted_by_predicted_stage(fitted):
    model, data = fitted.model("tebm"), fitted.data.assign(b0=lambda d: d["b0"].mask(d["b1"] > 1))
    expected = data["b0"].isna().groupby(model.predict(data)["stage"]).mean()
    table = model.plot_data("missingness", data).query("marker == 'b0' and visits > 0")
    assert_allclose(table["missing"], expected)


def test_the_risk_map_bins_what_predict_gives(fitted):
    model = fitted.model("tebm")
    predicted = model.predict(fitted.data.groupby("id").head(1), horizon=1.5).dropna(subset="risk")
    table = model.plot_data("risk", fitted.data, horizon=1.5)
    binned = table.loc[table.index.repeat(table["subjects"])]
    predicted = predicted.sort_values(["stage", "risk"])
    assert list(binned["stage"]) == list(predicted["stage"])
    assert_allclose(binned["risk"], predicted["risk"], atol=0.025)


def test_a_subjects_plot_ends_at_the_forecast(fitted):
    model = fitted.model("tebm")
    table = model.plot_data("subject", fitted.data, subject="3", horizon=2)
    end = table[table["time"] == table["time"].max()].set_index("event")["probability"]
    expected = model.forecast(fitted.data, 2).query("subject == 3").set_index("event")
    assert_allclose(end[expected.index], expected["probability"], atol=1e-9)


@pytest.fixture(scope="module")
def true_timeline():
    cohort = dpm.simulate.visits(600, binary=3, sojourns=2.0, controls=0.1)
    model = dpm.TEBM(cohort.formula, order=cohort.order, n_samples=0, n_jobs=1, **cohort.roles)
    return model.fit(cohort.data), cohort.data


def test_expected_occupancy_is_the_first_visit_times_the_matrix_exponential(true_timeline):
    model, data = true_timeline
    pair = data[data["id"] == data["id"].mode()[0]].head(2)
    rates = np.append(1 / model.events_["sojourn"], 0)
    moved = expm((np.diag(-rates) + np.diag(rates[:-1], 1)) * pair["years"].diff().iloc[1])
    expected = model.predict_proba(pair).to_numpy()[0] @ moved
    assert_allclose(model.plot_data("occupancy", pair).query("time > 0")["expected"], expected)


def test_occupancy_passes_a_true_model_and_fails_a_wrong_pace(true_timeline):
    model, data = true_timeline

    def share_outside(data):
        table = model.plot_data("occupancy", data).query("time > 0")
        return (~table["observed"].between(table["lower"], table["upper"])).mean()

    assert share_outside(data) < 0.2
    assert share_outside(data.assign(years=data["years"] * 2)) > 0.5


def test_mistakes_name_the_remedy(fitted):
    model = fitted.model("tebm")
    with pytest.raises(dpm.DataError, match=r"no 'timeline' plot\. Choose from: positions"):
        fitted.model("ebm").plot("timeline")
    with pytest.raises(dpm.DataError, match="needs data= and subject="):
        model.plot("subject")
    with pytest.raises(dpm.DataError, match="no subject 'nobody'"):
        model.plot("subject", fitted.data, subject="nobody")
    with pytest.raises(dpm.DataError, match="takes no horizn="):
        model.plot("risk", fitted.data, horizn=2)


@pytest.mark.parametrize(
    ("estimator", "formula", "settings"),
    [
        ("EBM", "b0", {"n_samples": 0}),
        ("EBM", "likelihood(p0, p1)", {"diagnosis": None, "control": None, "case": None}),
        ("TEBM", "b0 + b1", {"order": [["b0", "b1"]], "simultaneous": True}),
    ],
)
def test_the_smallest_models_have_every_plot_and_a_report(
    estimator, formula, settings, fitted, tmp_path
):
    data = fitted.data.assign(p0=0.5, p1=lambda d: np.where(d["b0"] > 1, 0.9, 0.1))
    roles = {"subject": "id", "time": "years", "diagnosis": "dx", "control": "CN", "case": "AD"}
    model = getattr(dpm, estimator)(formula, n_jobs=1, **roles | settings).fit(data)
    for kind in plots.kinds(model.result_):
        assert len(model.plot_data(kind, data, **options(kind)))
    model.report(tmp_path / "report.html", data)
    assert "Staging by diagnosis" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_pooled_counts_are_drawn_without_holes_or_else_said_to_be_pooled():
    csf = dpm.datasets.load_csf()
    model = dpm.EBM(
        "tau + p_tau", diagnosis="Class", control="Control", case="Impaired", n_samples=0
    ).fit(csf)
    bars = model.plot_data("mixtures").query("layer == 'histogram' and marker == 'p_tau'")
    assert 0 in np.trim_zeros(model.result_.histograms[1].counts[1])
    cases = bars[bars["group"] == "cases"]
    assert np.trim_zeros(cases["density"].to_numpy()).all()
    assert (cases["density"] * cases["width"]).sum() == pytest.approx(1)
    assert "added to the nearest" in model.plot("stages").get_supxlabel()
    assert "added to the nearest" not in model.plot("stages", csf).get_supxlabel()
