"""`compare_groups`: from a model, a table and a column of groups to the finished comparison."""

from copy import copy
from numbers import Integral

import numpy as np
import pandas as pd

from dpmstat.arrays import Floats, Ints
from dpmstat.data.limits import LEAST_CELL
from dpmstat.data.tables.frames import as_table
from dpmstat.errors import DataError
from dpmstat.groups.comparison import GroupComparison
from dpmstat.groups.grouping import Grouping, read_groups
from dpmstat.groups.hypotheses import ALPHA, AspectTest, CourseTests, comparable, course_tests
from dpmstat.groups.own_courses import own_course
from dpmstat.groups.pooled import PooledCourse, fitted_to_everyone, for_testing, modelled_visits
from dpmstat.models.base import Model, Table
from dpmstat.models.event_base import EventModel
from dpmstat.parallel.threads import one_blas_thread
from dpmstat.results.events import EventFit


def compare_groups(
    model: Model,
    data: Table,
    by: str,
    *,
    free_levels: bool | None = None,
    n_permutations: int = 4999,
    random_state: int | None = None,
    n_jobs: int | None = None,
) -> GroupComparison:
    """Test whether groups of subjects, such as carriers and non-carriers, follow one course.

    The model is fitted once, to everyone, and the subjects' labels are then permuted among those of
    one diagnosis and a like severity. Groups may differ in size, in how ill they are, in follow-up
    and in what is missing. What is tested is the order of events; with time, the pace too; for
    curves, how far each rises; and with subtypes, their shares.

    Parameters
    ----------
    model : estimator
        Any of the five. If it was fitted to `data`, that fit is used; otherwise a copy is fitted.
        A classic event model is tested by a joint fit.
    data : table
        A pandas, polars or Arrow table with one row a visit.
    by : str
        The column of groups: 2 to 12 of them, each of at least 10 subjects. Any of a subject's rows
        may give it. Subjects with none are left out of the comparison, and counted.
    free_levels : bool, optional
        Whether a marker may be higher in one group by a constant, as between scanners, without that
        counting as another course. It costs power. By default levels are shared, unless the groups'
        controls differ.
    n_permutations : int, default 4999
        No p value is below 1 / (1 + `n_permutations`).
    random_state : int, optional
        Seeds the permutations and any fits. By default it is the model's own.
    n_jobs : int, optional
        The cores for those fits; -1 uses all. By default it is the model's own. Results do not
        depend on it.

    Returns
    -------
    GroupComparison
        Its `p_value` is for "one course serves all groups", and its `table` has a row an event.

    Raises
    ------
    DataError
        If `by` is absent, changes within a subject or has codes for missing; if the groups are too
        few, too many, too small, or have no subjects of a like diagnosis and severity; or if `fit`
        would refuse the model.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> sim = dpm.simulate.cohort(300, binary=4, subtypes=2, random_state=1)
    >>> model = dpm.EBM(sim.formula, **sim.roles, n_samples=0)
    >>> dpm.compare_groups(model, sim.data, by="true_subtype").p_value < 0.05
    True
    """
    _check_arguments(model, free_levels, n_permutations)
    given = {"random_state": random_state, "n_jobs": n_jobs}
    model = copy(model).set_params(**{name: x for name, x in given.items() if x is not None})
    table = as_table(data)
    design, cohort = model._prepare(table, warn=not hasattr(model, "result_"))
    groups = read_groups(table, by, model.subject, modelled_visits(model, cohort))
    tested = for_testing(model, design, cohort)
    with one_blas_thread():
        pooled = PooledCourse.of(tested, table, cohort, groups.kept)
        _require_overlap(by, groups, pooled)
        rng = np.random.default_rng(model.random_state)
        tests = course_tests(pooled, groups.group, n_permutations, rng, free_levels)
    if not tests.aspects:
        raise DataError(
            f"Nothing is left to compare between the groups of {by!r}, once they may differ in how "
            "ill they are. It takes at least two markers, and more subjects who have them."
        )
    is_classic = isinstance(model, EventModel) and model.method == "classic"
    shown = tested
    if is_classic and tested._n_subtypes == 1:  # two fits' subtypes need not correspond
        shown = fitted_to_everyone(model, design, cohort)
    member = np.full(cohort.n_subjects, -1)
    member[groups.kept] = groups.group
    everyone = own_course(shown, cohort, groups.kept).sort_values(["subtype", "position"])
    each = {
        label: own_course(shown, cohort, member == number).loc[everyone.index]
        for number, label in enumerate(groups.labels)
    }
    orders = pd.concat(each, names=["group", None]).reset_index("group").reset_index(drop=True)
    return GroupComparison(
        by=by,
        p_value=tests.p_value,
        p_value_free_levels=tests.p_value_free_levels,
        free_levels=bool(tests.free_levels),
        table=_event_table(shown, everyone, each, tests),
        tests=_test_table(tests),
        groups=_group_table(groups, pooled, tests),
        orders=orders,
        n_permutations=int(n_permutations),
        left_out=groups.left_out,
        time_unit=design.time_unit,
        times_from_first_event=isinstance(model, EventModel),
        p_value_controls=tests.levels.p_value if tests.levels else np.nan,
        levels=_level_table(shown, tests),
        tested_jointly=is_classic,
    )


def _check_arguments(model: object, free_levels: object, n_permutations: object) -> None:
    if not isinstance(model, Model):
        raise DataError(f"Expected a dpmstat model such as EBM(...), not {type(model).__name__}.")
    if not isinstance(free_levels, bool | np.bool_ | None):
        raise DataError(f"free_levels={free_levels!r} is not valid: give True or False, or None.")
    if not (isinstance(n_permutations, Integral) and 99 <= int(n_permutations) <= 100_000):
        raise DataError(
            f"n_permutations={n_permutations!r} is not valid: give a whole number from 99 to "
            "100,000."
        )


def _require_overlap(by: str, groups: Grouping, pooled: PooledCourse) -> None:
    patients = comparable(groups.group, pooled.stratum, ~pooled.is_control)
    if patients.min() < LEAST_CELL:
        raise DataError(
            f"Group {groups.labels[patients.argmin()]!r} of column {by!r} cannot be compared: "
            f"controls aside, under {LEAST_CELL} of its subjects have a match in another group, of "
            "the same diagnosis and a like severity. Compare groups that overlap in both, or blank "
            "this one to leave it out."
        )


def _event_table(
    model: Model, everyone: pd.DataFrame, own: dict[str, pd.DataFrame], tests: CourseTests
) -> pd.DataFrame:
    """In the order of `everyone`, which is refitted just as each group is."""
    fit = model._result
    table = everyone[["subtype", "event", "position"]].copy()
    for label, course in own.items():
        table[f"position_{label}"] = course["position"]
    names = pd.Index(fit.events if isinstance(fit, EventFit) else fit.marker_table()["marker"])
    item = (table["subtype"].to_numpy() - 1) * len(names) + names.get_indexer(
        pd.Index(table["event"])
    )
    untested = np.full((len(own), len(table)), np.nan)
    order = tests.aspects.get(
        "order", AspectTest(np.nan, np.nan, untested[0], untested[0], untested)
    )
    table["p_value"], table["p_adjusted"] = order.item_p_value[item], order.item_p_adjusted[item]
    table["differs"] = table["p_adjusted"] <= ALPHA
    z, labels = order.z[:, item], np.array(list(own), object)
    for name, sign in (("earliest_in", 1), ("latest_in", -1)):
        extreme = labels[np.nan_to_num(sign * z, nan=-np.inf).argmax(axis=0)]
        table[name] = pd.Series(extreme, table.index, "string").where(table["differs"])
    if size := tests.aspects.get("size"):
        table["size_p_adjusted"] = size.item_p_adjusted[item]
    return table.reset_index(drop=True)


def _test_table(tests: CourseTests) -> pd.DataFrame:
    rows = [(name, test.p_value, test.p_adjusted) for name, test in tests.aspects.items()]
    return pd.DataFrame(rows, columns=["aspect", "p_value", "p_adjusted"])


def _level_table(model: Model, tests: CourseTests) -> pd.DataFrame:
    table = pd.DataFrame({"marker": model.markers_["marker"], "p_adjusted": np.nan})
    return table.assign(p_adjusted=tests.levels.item_p_adjusted) if tests.levels else table


def _group_table(groups: Grouping, pooled: PooledCourse, tests: CourseTests) -> pd.DataFrame:
    group, scores, sizes = groups.group, pooled.scores, np.bincount(groups.group)
    table = pd.DataFrame({"group": pd.Series(groups.labels, dtype="string"), "subjects": sizes})
    if pooled.is_control.any():
        table["controls"] = _shares(np.c_[pooled.is_control, ~pooled.is_control], group)[:, 0]
    table["severity"] = np.bincount(group, scores.severity) / sizes
    if pace := tests.aspects.get("pace"):
        table["pace_z"] = pace.z[:, 0]
    if scores.membership.shape[1] > 1:
        shares = _shares(scores.membership[~pooled.is_control], group[~pooled.is_control])
        for subtype, share in enumerate(shares.T, 1):
            table[f"subtype_{subtype}"] = share
    return table


def _shares(membership: Floats, group: Ints) -> Floats:
    """[group, class], from [subject, class]. A group with a class of few subjects has none."""
    counts = np.eye(group.max() + 1)[:, group] @ membership
    is_small = ((counts > 0) & (counts < LEAST_CELL)).any(axis=1, keepdims=True)
    return np.where(is_small, np.nan, counts / counts.sum(axis=1, keepdims=True))
