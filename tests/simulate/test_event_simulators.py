import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm
from scipy.stats import kendalltau, skew

from dpmstat import DataError, simulate


def test_markers_follow_a_hand_derived_path():
    order = ["z0:1", ["o0:1", "b0"], "z0:2", "o0:2"]
    sim = simulate.cohort(60_000, zscore=1, ordinal=1, binary=1, levels=2, orders=[order])
    by_stage = sim.data.groupby("true_stage")
    # The z path passes through (0, 0), (1, 1), (3, 2) and (5, 4).
    np.testing.assert_allclose(by_stage["z0"].mean(), [0.5, 1.25, 1.75, 2.5, 3.5], atol=0.04)
    np.testing.assert_allclose(by_stage["b0"].mean(), [0, 0, 3, 3, 3], atol=0.04)
    np.testing.assert_allclose(by_stage["b0"].std(), 1, atol=0.03)
    readings = pd.crosstab(sim.data["true_stage"], sim.data["o0"], normalize="index")
    np.testing.assert_allclose(readings, 0.05 + 0.85 * np.eye(3)[[0, 0, 1, 1, 2]], atol=0.015)
    assert sim.order == order


def test_population_settings_show_in_the_data():
    data = simulate.cohort(
        40_000, binary=4, no_signal=1, subtypes=2, fractions=[3, 1], stages=[0, 1, 1, 2, 4],
        controls=0.5, early_cases=0.2, missing=0.1, correlation=0.4,
    ).data  # fmt: skip
    controls, patients = data[data["dx"] == "CN"], data[data["dx"] != "CN"]
    assert len(controls) == 20_000
    assert (controls["true_stage"] == 1).mean() == pytest.approx(0.2, abs=0.01)
    shares = np.bincount(patients["true_stage"]) / len(patients)
    np.testing.assert_allclose(shares, [0, 0.125, 0.125, 0.25, 0.5], atol=0.01)
    assert (data["true_subtype"] == 1).mean() == pytest.approx(0.75, abs=0.01)
    assert data["b0"].isna().mean() == pytest.approx(0.1, abs=0.01)
    healthy = data[data["true_stage"] == 0]
    assert healthy["b0"].corr(healthy["b1"]) == pytest.approx(0.4, abs=0.03)
    assert abs(data["n0"].corr(data["true_stage"])) < 0.02


def test_shapes():
    skewed, ceiling = (
        simulate.cohort(5000, shape=shape, controls=1).data["b0"] for shape in ("skewed", "ceiling")
    )
    assert skew(skewed) > 2
    assert (ceiling == 0).mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("seed", range(10))
def test_planted_ties_keep_a_markers_levels_apart(seed):
    sim = simulate.cohort(5, ordinal=3, subtypes=2, ties=4, random_state=seed)
    for order in sim.orders:
        at = simulate.positions_of(order)
        assert (len(order), len(at)) == (5, 9)
        assert all(at[f"o{i}:1"] < at[f"o{i}:2"] < at[f"o{i}:3"] for i in range(3))
    assert simulate.orders_of(sim.events) == sim.orders


def test_transitions_match_the_matrix_exponential_at_each_pace():
    sim = simulate.visits(
        30_000, binary=3, subtypes=2, same_order=True, pace=[1, 2], sojourns=[1, 2, 4], gaps=1.5
    )
    assert sim.orders[0] == sim.orders[1]
    assert sim.events["time"].tolist() == [0, 2, 6, 0, 1, 3]
    data = sim.data.assign(next=sim.data.groupby("id")["true_stage"].shift(-1))
    for pace, rows in data.groupby("true_subtype"):
        rates = pace / np.array([1, 2, 4, np.inf])
        expected = expm(1.5 * (np.diag(-rates) + np.diag(rates[:-1], 1)))
        seen = pd.crosstab(rows["true_stage"], rows["next"], normalize="index")
        np.testing.assert_allclose(seen, expected, atol=0.02)


def test_offsets_gaps_outcome_and_conversion():
    data = simulate.visits(5000, binary=4, no_signal=1, offsets=0.5).data
    subjects = data.groupby("id")
    assert data["n0"].corr(subjects["n0"].shift()) == pytest.approx(0.5, abs=0.04)
    assert subjects["years"].diff().dropna().is_unique
    assert len(data) / 5000 == pytest.approx(4, abs=0.1)
    assert np.polyfit(data["true_stage"], data["outcome"], 1)[0] == pytest.approx(2.5, abs=0.1)
    after = data["converted"] & (data["years"] >= data["conversion_years"])
    assert after.equals(data["true_stage"] >= 3)


def test_noise_is_correlated_and_lasting_at_once():
    data = simulate.visits(5000, binary=1, no_signal=2, correlation=0.6, offsets=0.5).data
    earlier = data.groupby("id")["n0"].shift()
    found = [data["n1"].corr(data["n0"]), data["n0"].corr(earlier), data["n1"].corr(earlier)]
    np.testing.assert_allclose(found, [0.6, 0.5, 0.3], atol=0.04)


@pytest.mark.parametrize("draw", [simulate.cohort, simulate.visits])
def test_a_seed_fixes_the_cohort(draw):
    assert draw(random_state=3).data.equals(draw(random_state=3).data)
    assert not draw(random_state=3).data.equals(draw(random_state=4).data)


def test_kendall_agrees_with_scipy_on_ranks():
    rng, events = np.random.default_rng(0), list("abcdefgh")
    for _ in range(20):
        a, b = (rng.permutation(events).tolist() for _ in range(2))
        expected = kendalltau([a.index(e) for e in events], [b.index(e) for e in events])[0]
        assert simulate.kendall(a, b) == pytest.approx(expected)


def test_a_tie_counts_a_half_and_extra_events_nothing():
    assert simulate.order_error(["a", "b", "c"], [["a", "b"], "noise", "c"]) == 0.5 / 3


def test_subtypes_are_matched_for_least_total_error():
    pairs = simulate.match_subtypes([list("abc"), list("cba")], [list("cab"), list("abc")])
    assert pairs["subtype"].tolist() == [2, 1]
    assert pairs["order_error"].tolist() == [0, 1 / 3]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"missing": 20}, "share"),
        ({"binary": 0}, "no events"),
        ({"subtypes": 0}, "count"),
        ({"shape": "flat"}, "skewed"),
        ({"ordinal": 1, "ties": 1}, "too many"),
        ({"stages": [1, 2]}, "9 numbers"),
        ({"binary": 2, "orders": [["b0", "b0"]]}, "once"),
        ({"ordinal": 1, "orders": [["o0:2", "o0:1", "o0:3"]]}, "rise"),
        ({"gaps": [0, 1]}, "positive"),
        ({"zscore": 1, "at": [1, 3, 2]}, "rising"),
        ({"pace": 0}, "positive"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(DataError, match=message):
        simulate.visits(**settings)
