"""What events are said to mean, against the values that the model reads as each level."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import dpmstat as dpm
from dpmstat.data.cohort import Roles
from dpmstat.data.prepare.design import prepare
from dpmstat.results.meanings import event_meanings, marker_meanings

LABELS = {"diagnosis": "dx", "control": "CN", "case": "AD"}
FORMAT_1 = Path(__file__).parents[1] / "storage" / "fixtures" / "format-1"


@pytest.fixture(scope="module")
def table():
    rng, level = np.random.default_rng(0), np.tile(np.arange(4), 60)
    z, row = level + rng.normal(size=240), np.arange(240)
    columns = {
        "dx": np.where(level == 0, "CN", "AD"),
        "age": rng.normal(70, 5, 240),
        "z": z,
        "minus": -z,
        "bili": np.exp(z / 2),
        "volume (mL)": 3600 - 300 * z,
        "grade": level + 1,
        "gait": 3 - level,
        "mmse": 29 - 4 * level,
        "word": np.array(["none", "mild", "moderate", "severe"])[level],
        "sign": np.where(level > 1, "yes", "no"),
        "walks": (level < 2).astype(int),
        "topped": np.where(row == 3, 4, level),
        "gapped": np.where(row == 3, 8, np.array([0, 0, 2, 10])[level]),
        "rare": np.where(row == 3, "kuru", "well"),
        "scan_low": 1 / (1 + np.exp(z)),
        "scan_high": 1 / (1 + np.exp(-z)),
    }
    return pd.DataFrame(columns)


def design_of(table, formula):
    return prepare(table, formula, Roles(diagnosis="dx", control=("CN",), case=("AD",)))[0]


@pytest.mark.parametrize(
    ("formula", "meanings"),
    [
        ("log(bili)", ["log(bili) rises"]),
        ("log(accept(na_if(bili, 999)))", ["log(bili) rises"]),
        ("`volume (mL)` ~ age", ["adjusted volume (mL) falls"]),
        ("I(bili / age)", ["bili / age rises"]),
        ('marker(minus, name="memory")', ["memory falls"]),
        ('marker(log(bili), name="liver")', ["liver [log(bili)] rises"]),
        ("ordinal(grade) ~ age", ["grade reaches 2", "grade reaches 3", "grade reaches 4"]),
        ("ordinal(gait)", ["gait falls to 2", "gait falls to 1", "gait falls to 0"]),
        ("ordinal(grade, cuts=c(1, 3))", ["grade rises above 1", "grade rises above 3"]),
        ("ordinal(mmse, cuts=c(20, 26))", [f"mmse falls to {n} or below" for n in (26, 20)]),
        (
            'ordinal(word, levels=c("none", "mild", "moderate", "severe"))',
            ["word reaches mild", "word reaches moderate", "word reaches severe"],
        ),
        ("sign + walks", ["sign becomes yes", "walks becomes 0"]),
        ("I(mmse < 24) + I(gait > 1)", ["mmse < 24 becomes true", "gait > 1 becomes false"]),
        ("ordinal(topped)", ["topped reaches 1", "topped reaches 2", "topped reaches 3"]),
        ("ordinal(gapped)", ["gapped rises above 1", "gapped rises above 6"]),
        ("rare", ["rare is no longer well"]),
        ("zscore(z, at=c(1, 2.75), mean=0, sd=1)", ["z passes 1", "z passes 2.75"]),
        ("zscore(minus, at=2, mean=0, sd=1)", ["minus falls below -2"]),
        (
            "zscore(`volume (mL)`, at=2.75, mean=3600, sd=300)",
            ["volume (mL) falls below 2775 (z passes 2.75)"],
        ),
        ("likelihood(scan_low, scan_high)", ["scan moves to scan_high"]),
    ],
)
def test_each_kind_of_term(table, formula, meanings):
    assert list(event_meanings(design_of(table, formula)).values()) == meanings


def test_a_threshold_is_given_on_the_scale_of_the_controls(table):
    (meaning,) = event_meanings(design_of(table, "zscore(log(bili), at=2)")).values()
    value = re.fullmatch(r"log\(bili\) rises above (.+) \(z passes 2\)", meaning)[1]
    controls = np.log(table["bili"][table["dx"] == "CN"])
    assert float(value) == pytest.approx(controls.mean() + 2 * controls.std(), abs=0.005)


def test_a_stated_bound_is_where_the_level_changes(table):
    design = design_of(table, "ordinal(gapped) + ordinal(mmse, cuts=c(20, 26))")
    new = pd.DataFrame({"gapped": [1, 1.1, 6, 6.1], "mmse": [26.1, 26, 20.1, 20]})
    assert np.array(design.apply(new, accept_scale=True).values).tolist() == [[0, 1, 1, 2]] * 2
    assert marker_meanings(design) == {
        "gapped": "gapped rises above 1, 6",
        "mmse": "mmse falls to 26, 20 or below",
    }


def test_summaries_plots_and_the_report_say_what_events_mean(table, tmp_path):
    model = dpm.EBM("log(bili) + ordinal(grade)", **LABELS, n_starts=2, n_samples=0).fit(table)
    meanings = model.events_.set_index("event")["meaning"]
    assert meanings[["bili", "grade:3"]].tolist() == ["log(bili) rises", "grade reaches 4"]
    model.report(tmp_path / "report.html")
    for text in (str(model.summary()), html.unescape((tmp_path / "report.html").read_text())):
        assert all(meaning in text for meaning in meanings)
    expected = {
        "positions": {"log(bili) rises", "grade reaches 2, 3, 4", "3rd event"},
        "mixtures": {"log(bili)"},
        "trajectories": {"log(bili)", "abnormal", "4"},
    }
    for kind, labels in expected.items():
        assert labels <= {text.get_text() for text in model.plot(kind).findobj(Text)}


def test_a_curve_model_says_which_way_each_marker_moves():
    data = dpm.simulate.sigmoids(40, markers=2, n_visits=4, random_state=0).data
    model = dpm.DPMoSt("exp(m0) + m1", subject="id", time="years", n_starts=1)
    events = model.fit(data.assign(m1=-data["m1"])).events_
    assert set(zip(events["event"], events["meaning"], strict=True)) == {
        ("exp(m0)", "exp(m0) rises fastest"),
        ("m1", "m1 falls fastest"),
    }


@pytest.mark.parametrize("name", ["ebm", "sustain", "tebm", "gppm", "dpmost"])
def test_files_of_format_1_have_meanings(name):
    events = dpm.load(FORMAT_1 / f"{name}.dpm").events_
    assert events["meaning"].nunique() == events["event"].nunique()
    assert all(marker in meaning for marker, meaning in events[["marker", "meaning"]].to_numpy())
