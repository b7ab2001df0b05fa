"""The measures of the stability study, against known truths."""

import numpy as np
import pandas as pd

import dpmstat as dpm
from benchmarks import stability


def test_intervals_that_touch_are_not_disjoint():
    def table(lower, upper):
        return pd.DataFrame({"position_lower": lower, "position_upper": upper}, list("abc"))

    tables = [table([1, 1, 3], [2, 2, 3]), table([2, 1, 1], [3, 3, 3]), table([1, 3, 3], [3, 3, 3])]
    assert stability.disjoint(tables).tolist() == [False, True, False]


def test_a_resample_keeps_subjects_whole_and_groups_their_size():
    data = dpm.simulate.visits(60, binary=2, n_visits=3, random_state=0).data
    drawn = stability.resample(data.assign(source=data["id"]), np.random.default_rng(0))
    subjects = drawn.groupby("id")
    assert (subjects["source"].nunique() == 1).all()
    assert (
        subjects.size().tolist() == data["id"].value_counts()[subjects["source"].first()].tolist()
    )
    assert drawn["source"].nunique() < subjects.ngroups == 60
    assert sorted(subjects["dx"].last()) == sorted(data.groupby("id")["dx"].last())
