"""Subtypes against a label, for every model that has them, counted again by hand."""

import io
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import dpmstat as dpm
from dpmstat.cli import app
from dpmstat.display import report
from dpmstat.display.family import summarise

SIM = dpm.simulate.visits(120, binary=4, subtypes=2, n_visits=3, random_state=0)
QUICK = {"n_subtypes": 2, "n_starts": 1, "n_jobs": 1, **SIM.roles}


@cache
def fitted(kind):
    options = {} if kind is dpm.DPMoSt else {"method": "classic", "n_samples": 0}
    return kind(SIM.formula, **QUICK, **options).fit(SIM.data)


@pytest.mark.parametrize("kind", [dpm.SuStaIn, dpm.TEBM, dpm.DPMoSt])
def test_each_subject_counts_once_with_the_last_label_and_the_last_subtype(kind):
    model, last = fitted(kind), SIM.data.drop_duplicates("id", keep="last")
    options = {} if kind is dpm.SuStaIn else {"retrospective": True}
    subtype = model.predict(SIM.data, **options)["subtype"][last.index].fillna(0)
    expected = pd.crosstab(last["dx"], subtype)
    blank = last.assign(years=last["years"] + 1, dx=None, **dict.fromkeys(SIM.formula.split(" + ")))
    data = pd.concat([SIM.data, blank], ignore_index=True).sample(frac=1, random_state=0)
    table = model.subtype_table(data).fillna({"subtype": 0})
    counts = table.pivot(index="label", columns="subtype", values="subjects")
    assert counts.to_dict() == expected.to_dict()
    assert np.allclose(table.groupby("label")["share"].sum(), 1)


def test_labels_that_are_absent_or_blank_are_refused():
    for data, message in ((SIM.data, "no column"), (SIM.data.assign(site=None), "blank")):
        with pytest.raises(dpm.DataError, match=message):
            fitted(dpm.SuStaIn).subtype_table(data, "site")


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["AD", "AD ", "", "AD", "ad", "CN"], ["AD", "CN"]),
        ([1, 0, None], [0, 1]),
        ([10, 0.5, 2], [0.5, 2.0, 10.0]),
        ([True, False], [False, True]),
        (pd.Categorical([2, 1], [2, 3, 1]), [2, 1]),
    ],
)
def test_spellings_are_merged_and_numbers_stay_numbers(cells, labels):
    x = pd.Series(cells).array[SIM.data["id"].to_numpy() % len(cells)]
    table = fitted(dpm.SuStaIn).subtype_table(SIM.data.assign(x=x), "x")
    assert repr(table["label"].drop_duplicates().tolist()) == repr(labels)


@pytest.mark.parametrize(
    ("rows", "label", "message"),
    [(90, "b0", "too many for labels"), (90, ["dx", "id"], "one column"), (0, "dx", "no rows")],
)
def test_what_is_no_column_of_labels_is_refused(rows, label, message):
    with pytest.raises(dpm.DataError, match=message):
        fitted(dpm.SuStaIn).subtype_table(SIM.data[:rows], label)


def test_too_many_subtypes_head_the_report(tmp_path, monkeypatch):
    monkeypatch.setattr("dpmstat.display.plots.telling", lambda fit: [])
    fit = fitted(dpm.SuStaIn).result_
    fit = replace(fit, diagnostics=fit.diagnostics | {"supported_subtypes": 1.0})
    report.write(fit, tmp_path / "report.html")
    findings = (
        (tmp_path / "report.html").read_text().split("<h2>Findings")[1].split("</section>")[0]
    )
    assert findings.count("establish more than 1") == 1
    assert findings.index("establish more than 1") < findings.index("<li>")


def test_the_summary_tells_expected_from_assigned_subjects_and_notes_a_fall():
    fit = fitted(dpm.SuStaIn).result_
    fallen = replace(fit, log_likelihood=fit.submodels[0].log_likelihood - 3)
    (section,) = (part for part in summarise(fallen).sections if part.heading == "Subtypes")
    assert section.table["expected"].tolist() == [round(120 * x) for x in fit.fractions]
    assert "Where it falls" in section.notes[-1]
    assert "Where it falls" not in " ".join(str(summarise(fit)).split())


def test_the_command_gives_the_same_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dpm.write_table(SIM.data, "visits.csv")
    fitted(dpm.TEBM).save("model.dpm")
    printed = CliRunner().invoke(app, "subtype-table model.dpm visits.csv --label true_subtype")
    expected = fitted(dpm.TEBM).subtype_table(SIM.data, "true_subtype")
    assert list(pd.read_csv(io.StringIO(printed.stdout))["subjects"]) == list(expected["subjects"])
