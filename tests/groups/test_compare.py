"""`compare_groups` on cohorts with a known truth, and on bad input."""

from copy import copy

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import expit
from typer.testing import CliRunner

import dpmstat as dpm
from benchmarks import groups as study
from benchmarks import realistic
from dpmstat.cli import app

ROLES = {**realistic.ROLES, "n_starts": 2, "n_jobs": 1}
FORMULA = "m0 + m1 + m2 + m3 + m4"
MARKERS = FORMULA.split(" + ")


def cohort(seed=0, n=400, second=(1, 2, 3, 4, 5), sicker=0.0):
    """Steps of 2.5 SDs in correlated noise. Group "b" has the positions `second`."""
    rng = np.random.default_rng(seed)
    stage = np.where(np.arange(n) < 0.35 * n, 0, rng.integers(1, 6, n))
    is_b = rng.random(n) < expit(sicker * (stage - 2))
    position = np.where(is_b[:, None], second, np.arange(1, 6))
    noise = 0.8 * rng.normal(size=(n, 5)) + 0.6 * rng.normal(size=(n, 1))
    return pd.DataFrame(noise + 2.5 * (stage[:, None] >= position), columns=MARKERS).assign(
        dx=np.where(stage == 0, "CN", "AD"), arm=np.where(is_b, "b", "a"), true_stage=stage
    )


def ebm(formula=FORMULA, **settings):
    return dpm.EBM(formula, **ROLES, n_samples=0, **settings)


def compare(model, data, by="arm", **options):
    return dpm.compare_groups(model, data, by, **{"n_permutations": 199} | options)


def text(found):
    return " ".join(str(found).split())


@pytest.fixture(scope="module")
def moved():
    """The last event comes second in group b."""
    data = cohort(second=(1, 3, 4, 5, 2))
    model = ebm().fit(data)
    return model, data, compare(model, data)


def test_a_moved_event_is_named_and_each_order_recovered(moved):
    found = moved[2]
    table = found.table.set_index("event").loc[MARKERS]
    assert found.p_value == 1 / 200
    assert table["position_a"].tolist() == [1, 2, 3, 4, 5]
    assert table["position_b"].tolist() == [1, 3, 4, 5, 2]
    assert table.loc["m4", ["differs", "earliest_in", "latest_in"]].tolist() == [True, "b", "a"]
    assert not table.loc["m0", "differs"]
    assert (table["p_adjusted"] >= found.p_value).all()
    assert "In group b, m4 comes earlier" in text(found)


def test_the_plot_shows_each_groups_order(moved):
    axes = moved[2].plot().axes[0]
    assert [line.get_xdata().tolist() for line in axes.lines] == [
        moved[2].table[f"position_{group}"].tolist() for group in "ab"
    ]
    assert "m4 *" in [label.get_text() for label in axes.get_yticklabels()]
    assert (
        axes.figure.legends[0]
        .get_title()
        .get_text()
        .startswith("The groups of arm differ: p = 0.005")
    )
    with pytest.raises(dpm.DataError, match="no plot 'timeline': choose positions"):
        moved[2].plot("timeline")


def test_a_fit_to_other_data_is_replaced_and_not_changed(moved):
    _, data, found = moved
    other = ebm().fit(data.query("arm == 'a'"))
    before = other.result_
    assert_frame_equal(compare(other, data).table, found.table)
    assert other.result_ is before


def test_a_seed_can_be_given_without_changing_the_model(moved):
    model, data, found = moved
    seeded = compare(model, data, random_state=5, n_jobs=1)
    assert model.random_state == 0
    assert seeded.table["p_value"].tolist() != found.table["p_value"].tolist()
    assert_frame_equal(seeded.table, compare(copy(model).set_params(random_state=5), data).table)


def test_what_fit_refuses_is_refused(moved, monkeypatch):
    def refuse(*_):
        raise dpm.DataError("refused on review")

    monkeypatch.setattr(dpm.EBM, "_reviewed", refuse)
    with pytest.raises(dpm.DataError, match="refused on review"):
        compare(ebm(), moved[1])


def test_everyone_is_refitted_as_the_groups_are():
    csf = dpm.datasets.load_csf().copy().assign(arm=lambda d: np.arange(len(d)) % 4)
    roles = {"diagnosis": "Class", "control": "Control", "case": "Impaired"}
    model = dpm.EBM("tau + Ab_42 + MMP10 + p_tau", **roles, n_samples=0, n_jobs=1)
    first = compare(model, csf).table.iloc[0]
    assert first["event"] == "Ab_42"
    assert first.filter(like="position").tolist() == [1] * 5


def test_a_classic_model_is_tested_by_the_joint_fit(moved):
    found = compare(ebm(method="classic"), moved[1])
    ours, theirs = (each.table.set_index("event").loc[MARKERS] for each in (found, moved[2]))
    assert ours["p_value"].tolist() == theirs["p_value"].tolist()
    assert "rest on a joint fit" in text(found)


def test_groups_that_differ_only_in_severity_are_rejected_at_the_stated_level():
    rows = pd.DataFrame(study.tested(ebm(), cohort(1), {"": study.by_severity}, 60, seed=0))
    assert rows["rejected"].sum() <= 7  # 3 are expected


def test_a_constant_between_groups_is_not_another_order():
    data = cohort(2, sicker=0.5)
    data["m2"] += 1.0 * (data["arm"] == "b")
    model = ebm().fit(data)
    assert compare(model, data, free_levels=False).p_value <= 0.05
    found = compare(model, data)
    assert found.free_levels
    assert found.p_value > 0.05
    assert "controls already differ, in m2 (p" in text(found)


def test_the_error_of_adjusting_for_the_groups_is_allowed_for():
    """Few controls, who differ by chance: adjustment hands that difference to every patient."""
    data = cohort(3, n=900).iloc[285:].copy()
    is_control = data["dx"] == "CN"
    data.loc[is_control, "m2"] -= data[is_control].groupby("arm")["m2"].transform("mean")
    data.loc[is_control & (data["arm"] == "b"), "m2"] += 0.4
    assert compare(ebm(f"{FORMULA} ~ arm"), data).p_value > 0.05


def test_a_marker_that_one_group_lacks_is_untested_and_the_others_are_tested():
    data = cohort(4, second=(1, 3, 4, 5, 2), sicker=0.5)
    data.loc[data["arm"] == "b", "m0"] = np.nan
    table = compare(ebm(), data).table.set_index("event")
    assert table.loc["m0", ["position_b", "p_adjusted"]].isna().all()
    assert table.loc["m4", "differs"]


def test_a_users_own_likelihoods_are_compared(moved):
    data = moved[1].assign(
        normal=lambda d: np.exp(-(d["m4"] ** 2) / 2),
        abnormal=lambda d: np.exp(-((d["m4"] - 2.5) ** 2) / 2),
    )
    found = compare(ebm("m0 + m1 + m2 + m3 + likelihood(normal, abnormal)"), data)
    assert found.p_value <= 0.05


def test_subtypes_differ_in_their_shares():
    data = cohort(5, second=(5, 4, 3, 2, 1))
    found = compare(dpm.SuStaIn(FORMULA, **ROLES, n_samples=0), data)
    assert found.tests.set_index("aspect").loc["subtypes", "p_adjusted"] <= 0.05
    assert abs(found.groups["subtype_1"].diff().iloc[1]) > 0.5


def test_a_faster_group_differs_in_pace_and_not_in_order():
    data, formula, *_ = realistic.lasting(0, 200, 4, gap=2.5, visits=4, ratio=3)
    model = dpm.TEBM(formula, subject="id", time="years", **ROLES, n_samples=0)
    found = compare(model, data, "carrier")
    assert (found.tests["p_adjusted"] <= 0.05).tolist() == [False, True]
    assert "faster in group 1" in text(found)
    assert "start at its own first event" in found.plot_data("timeline")["caption"][0]
    duration = found.plot_data("timeline").groupby("group")["estimate"].max()
    assert duration["0"] > 1.5 * duration["1"]


def test_curves_that_change_places():
    data = study.sigmoids(0, n=120)
    data.loc[data["carrier"] == 1, ["m1", "m3"]] = data[["m3", "m1"]].to_numpy()[
        data["carrier"] == 1
    ]
    model = dpm.DPMoSt("m0 + m1 + m2 + m3", n_subtypes=1, subject="id", time="years", n_starts=1)
    table = compare(model, data, "carrier").table.set_index("event").sort_index()
    assert table["position_0"].tolist() == [1, 2, 3, 4]
    assert table["position_1"].tolist() == [1, 4, 3, 2]
    assert table.loc[["m1", "m3"], "earliest_in"].tolist() == ["0", "1"]


def test_three_groups_with_blanks_keep_their_labels_and_hide_small_counts(moved):
    model, data, _ = moved
    site = pd.Series(np.resize(["007", "010", "12.50"], len(data))).mask(data.index >= 397)
    site[(site == "010") & data.index.isin(range(10, 140))] = "007"
    found = compare(model, data.assign(site=site), "site")
    assert found.groups["group"].tolist() == ["007", "010", "12.50"]
    assert found.groups["subjects"].tolist() == site.value_counts().sort_index().tolist()
    assert found.groups["controls"].isna().tolist() == [False, True, False]
    assert "A dash hides a share" in text(found)
    assert found.left_out == {"no site": 3}
    assert "Left out, no site: under 5" in text(found)


@pytest.mark.parametrize(
    ("by", "options", "message"),
    [
        ("arms", {}, "no column 'arms'. Did you mean 'arm'"),
        (["arm", "dx"], {}, "the name of one column"),
        ("same", {}, "only the value 'x'"),
        ("blank", {}, "has no value"),
        ("m0", {}, "400 different values"),
        ("tiny", {}, "under 10 subjects with markers have 'True'"),
        ("coded", {}, "has -9 in 40 row.*code for missing"),
        ("arm", {"n_jobs": 0}, "n_jobs=0 is not valid"),
        ("dx", {}, "cannot be compared"),
        ("arm", {"n_permutations": 10}, "from 99"),
        ("arm", {"free_levels": "yes"}, "True or False"),
    ],
)
def test_bad_groups_are_refused(moved, by, options, message):
    model, data, _ = moved
    data = data.assign(coded=np.where(data.index % 10, data.index % 2, -9))
    with pytest.raises(dpm.DataError, match=message):
        compare(model, data.assign(same="x", blank=np.nan, tiny=data.index < 9), by, **options)


def test_any_visit_may_give_the_group_but_it_may_not_change():
    first = cohort(n=120).assign(id=range(120), years=0.0)
    data = pd.concat([first.assign(arm=None), first.assign(years=1.0)], ignore_index=True)
    model = ebm(subject="id", time="years")
    sizes = compare(model, data).groups["subjects"]
    assert sizes.tolist() == first["arm"].value_counts().sort_index().tolist()
    data.loc[[7, 127], "arm"] = ["a", "b"]
    with pytest.raises(dpm.DataError, match=r"1 subject.*'a' in row 7 and 'b' in row 127"):
        compare(model, data)


def test_the_command_gives_the_same_table(moved, tmp_path, monkeypatch):
    model, data, found = moved
    monkeypatch.chdir(tmp_path)
    model.save("model.dpm")
    data.to_parquet("cohort.parquet")
    line = "compare-groups model.dpm cohort.parquet --by arm --n-permutations 199 --out events.csv"
    line += " --plot groups.svg --plot-kind positions"
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.stdout.strip() == str(found)
    assert pd.read_csv("events.csv")["p_adjusted"].tolist() == found.table["p_adjusted"].tolist()


def test_free_levels_raise_no_alarm_where_missing_values_give_the_group_away():
    p_values = []
    for seed in range(4):
        data = cohort(seed, sicker=1)
        is_b = data[["arm"]].to_numpy() == "b"
        blank = np.random.default_rng(seed).random((len(data), 5)) < 0.45 * is_b
        data[MARKERS] = data[MARKERS].mask(blank)
        p_values.append(compare(ebm(), data).p_value_free_levels)
    assert min(p_values) > 0.05
