import numpy as np
import pandas as pd
import pytest

from dpmstat import DataError, simulate
from dpmstat.data.cohort import Roles
from dpmstat.data.prepare.design import prepare

ROLES = Roles(diagnosis="dx", control=("CN",), case=("AD", "MCI"))


def late_marker(sign):
    """Plain in the last stages, yet by chance a little the other way in cases than in controls."""
    sim = simulate.cohort(700, binary=6, random_state=0)
    data, is_case = sim.data, sim.data["dx"] != "CN"
    late = np.random.default_rng(0).normal(1.0 * (data["true_stage"] == 6))
    late[is_case] -= late[is_case].mean() - late[~is_case].mean() + 0.08
    return sim.formula, data.assign(late=sign * late)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_most_advanced_subjects_settle_a_doubtful_direction(sign):
    formula, data = late_marker(sign)
    design, _ = prepare(data, formula + " + late", ROLES)
    assert design.markers[-1].sign == sign
    assert design.directions[-1].source == "severity"
    assert any(note.startswith("Weak evidence") and "late" in note for note in design.notes)
    assert prepare(data, "b0 + late", ROLES)[0].markers[-1].sign == -sign


def test_a_stated_direction_is_never_turned():
    formula, data = late_marker(1)
    assert (
        prepare(data, formula + ' + marker(late, worse="lower")', ROLES)[0].markers[-1].sign == -1
    )


VISITS = Roles(subject="id", time="years")


def practised(practice, decline=0.5, seed=0):
    """Four measures of one severity over half a year. Practice lowers d by so much a year."""
    rng, subject = np.random.default_rng(seed), np.repeat(np.arange(250), 3)
    years = np.tile([0, 0.25, 0.5], 250)
    severity = rng.normal(size=250)[subject] + decline * years
    data = pd.DataFrame({name: severity + rng.normal(0, 0.5, 750) for name in "abcd"})
    return data.assign(id=subject, years=years, d=data["d"] - practice * years)


@pytest.mark.parametrize(
    "term",
    ["d", "I(d > 0)", "ordinal(d, cuts=c(-1, 1))", "ordinal(round(d))", "zscore(d, mean=-1, sd=1)"],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_marker_turned_against_its_weak_slope_is_as_if_stated(term, sign):
    data = practised(0.65)
    data["d"] *= sign
    worse = "higher" if sign > 0 else "lower"
    call = term if term.startswith(("ordinal", "zscore")) else f"marker({term})"
    design, cohort = prepare(data, f"a + b + c + {term}", VISITS)
    stated, expected = prepare(data, f'a + b + c + {call[:-1]}, worse="{worse}")', VISITS)
    assert design.directions[-1].source == "severity"
    assert design.markers == stated.markers
    np.testing.assert_array_equal(cohort.values, expected.values)


def test_a_firm_slope_against_all_that_a_marker_correlates_with_needs_worse():
    data = practised(1.5)
    with pytest.raises(DataError, match=r"worse for 'd':.*worse="):
        prepare(data, "a + b + c + d", VISITS)
    design, _ = prepare(data, 'a + b + c + marker(d, worse="higher")', VISITS)
    assert [marker.sign for marker in design.markers] == [1] * 4


def test_markers_whose_slopes_are_all_weak_still_agree():
    for seed in range(10):
        design, _ = prepare(practised(0, decline=0.05, seed=seed), "a + b + c + d", VISITS)
        assert len({marker.sign for marker in design.markers}) == 1


def test_a_shared_nuisance_does_not_overrule_a_firm_slope():
    """Large heads have large ventricles, which grow, and large hippocampi, which shrink."""
    rng, data = np.random.default_rng(1), practised(0)[["id", "years"]]
    head = 0.6 * rng.normal(size=250)[data["id"]]
    for name, slope in {"left": -1, "right": -1, "ventricles": 1}.items():
        own = rng.normal(size=250)[data["id"]] + rng.normal(0, 0.3, 750)
        data[name] = head + own + slope * data["years"]
    design, _ = prepare(data, "left + right + ventricles", VISITS)
    assert [marker.sign for marker in design.markers] == [-1, -1, 1]


def test_of_two_markers_that_disagree_only_the_less_sure_is_turned():
    data = practised(0)
    for name, slope in {"a": 0.3, "d": -0.22}.items():
        own = data[name] - data.groupby("id")[name].transform("mean")
        data[name] += (slope - np.polyfit(data["years"], own, 1)[0]) * data["years"]
    design, _ = prepare(data, "a + d", VISITS)
    assert all(2 < abs(direction.time) < 4 for direction in design.directions)
    assert [marker.sign for marker in design.markers] == [1, 1]
