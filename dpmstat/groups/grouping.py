"""Each subject's group, read from a column."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpmstat.arrays import Bools, Ints
from dpmstat.data.cohort import Cohort
from dpmstat.data.missing import codes
from dpmstat.data.tables import cells
from dpmstat.data.tables.columns import Columns
from dpmstat.data.tables.identifiers import identify
from dpmstat.data.wording import listing
from dpmstat.errors import DataError
from dpmstat.outcomes.exclusions import LeftOut, exclude

FEWEST_SUBJECTS = 10
MOST_GROUPS = 12


@dataclass(frozen=True, eq=False)
class Grouping:
    """Who is compared with whom."""

    labels: tuple[str, ...]
    """[group]"""
    kept: Bools
    """[subject of the cohort]: whether it has a group and a marker."""
    group: Ints
    """[kept subject]"""
    left_out: LeftOut


def read_groups(table: pd.DataFrame, by: str, subject: str | None, visits: Cohort) -> Grouping:
    """From column `by`, in any of a subject's rows. `visits` are those that the model is about."""
    columns = Columns.of(table)
    factor = columns.labels(by, "by")
    if all(cells.number(level) is not None for level in factor.used_levels()):
        values = columns.numbers(by)
        found = codes.suspects(by, values[~np.isnan(values)])
        codes.refuse(by, found, columns, if_real="give the groups names in place of numbers")
    person = identify(columns.series(subject))[0] if subject else np.arange(len(table))
    rows = np.flatnonzero((factor.codes >= 0) & (person >= 0))
    named, first = np.unique(person[rows], return_index=True)
    source = np.full(person.max() + 1, -1)
    source[named] = rows[first]
    if len(changed := rows[factor.codes[rows] != factor.codes[source[person[rows]]]]):
        one, other = (
            f"{factor.levels[factor.codes[row]]!r} in {columns.row(row)}"
            for row in (source[person[changed[0]]], changed[0])
        )
        raise DataError(
            f"Column {by!r} changes within {len(set(person[changed])):,} subject(s): one has {one} "
            f"and {other}. Give each subject one group, such as that of the first visit."
        )
    code = np.append(factor.codes, -1)[source[person[visits.rows[visits.starts[:-1]]]]]
    measured = np.logical_or.reduceat(visits.observed.any(axis=0), visits.starts[:-1])
    kept, left_out = exclude({f"no {by}": code < 0, "no markers": ~measured})
    used, group = np.unique(code[kept], return_inverse=True)
    labels = tuple(factor.levels[each] for each in used)
    _check_sizes(by, labels, np.bincount(group))
    return Grouping(labels, kept, group, left_out)


def _check_sizes(by: str, labels: tuple[str, ...], sizes: Ints) -> None:
    if len(labels) < 2:
        found = f"only the value {labels[0]!r}" if labels else "no value"
        raise DataError(
            f"Column {by!r} has {found} among the subjects with markers, so there is nothing to "
            "compare. Name a column with two or more groups."
        )
    if len(labels) > MOST_GROUPS:
        raise DataError(
            f"Column {by!r} has {len(labels):,} different values, and at most {MOST_GROUPS} groups "
            "can be compared. Merge groups, or cut a measurement such as age into a few ranges."
        )
    if small := [
        repr(label) for label, n in zip(labels, sizes, strict=True) if n < FEWEST_SUBJECTS
    ]:
        raise DataError(
            f"In column {by!r}, under {FEWEST_SUBJECTS} subjects with markers have "
            f"{listing(small)}. Merge such a group with another, or blank it to leave them out."
        )
