"""Subtypes against a label, for every model that has them, counted again by hand."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import dpmstat as dpm
from dpmstat.cli import app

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


def test_the_command_gives_the_same_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dpm.write_table(SIM.data, "visits.csv")
    fitted(dpm.TEBM).save("model.dpm")
    printed = CliRunner().invoke(app, "subtype-table model.dpm visits.csv --label true_subtype")
    expected = fitted(dpm.TEBM).subtype_table(SIM.data, "true_subtype")
    assert list(pd.read_csv(io.StringIO(printed.stdout))["subjects"]) == list(expected["subjects"])
