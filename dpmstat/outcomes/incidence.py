"""Kaplan-Meier curves, or cumulative incidences, by groups of a baseline score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, xlogy

from dpmstat.arrays import Floats, Ints
from dpmstat.data.formula.syntax import Name
from dpmstat.data.prepare.regression import checked_columns
from dpmstat.data.tables.columns import Columns
from dpmstat.display.findings import Findings
from dpmstat.display.summary import Section, Summary
from dpmstat.display.text import interval, number
from dpmstat.errors import DataError
from dpmstat.models.base import Table
from dpmstat.outcomes import plots
from dpmstat.outcomes.exclusions import LeftOut, exclude, exclusion_facts
from dpmstat.outcomes.gray import gray_statistic
from dpmstat.outcomes.scores import SCORES
from dpmstat.outcomes.survival import FollowUp, Z, incidence

if TYPE_CHECKING:
    from matplotlib.figure import Figure
from dpmstat.outcomes.joining import joined

_MOST_UNCUT = 6
_MOST_GROUPS = 20
_GRAY, _LOG_RANK = "Gray's test", "Log-rank test"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class KaplanMeier(Findings):
    """Survival or cumulative incidence by group, as `kaplan_meier` returns it.

    Attributes
    ----------
    by : str
        The column that made the groups.
    table : pandas.DataFrame
        A row for each `group`: its `n` subjects, their `events` and `competing` events, and the
        `median`, the first time at which the incidence reaches a half; missing if it never does. A
        range of numbers is named by the lowest and highest values in it.
    curves : pandas.DataFrame
        A row for each `group` and each `time` at which someone's follow-up ended: the number
        `at_risk` just before, the `events` then, and the cumulative `incidence` with the `lower`
        and `upper` ends of a 95% log-log interval. Without competing events, survival is one minus
        the incidence.
    test : str
        What compared the curves: "Gray's test" with competing events, else "Log-rank test".
    p_value : float
        Of that test; NaN where fewer than two groups can be compared.
    n_incomplete : int
        Subjects left out for want of a group.
    left_out : dict of str to int
        How many subjects each reason left out, those of `n_incomplete` included.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> pbc = dpm.datasets.load_pbc().query("day == 0")
    >>> deaths = dpm.event_times(pbc, subject="id", status="status", duration="futime", event=2)
    >>> found = dpm.kaplan_meier(pbc, deaths, by="bili", cuts=[1, 3], subject="id")
    >>> found.test, found.p_value < 0.001
    ('Log-rank test', True)
    """

    by: str
    table: pd.DataFrame
    curves: pd.DataFrame
    test: str
    p_value: float
    n_incomplete: int
    left_out: LeftOut

    def summary(self) -> Summary:
        """Summarise the test, and each group's counts and median.

        Returns
        -------
        Summary
            Text when printed, HTML in a notebook.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> pbc = dpm.datasets.load_pbc().query("day == 0")
        >>> deaths = dpm.event_times(pbc, subject="id", status="status", duration="futime", event=2)
        >>> found = dpm.kaplan_meier(pbc, deaths, by="bili", cuts=[1, 3], subject="id")
        >>> found.summary().title
        'Time to the event by bili'
        """
        facts = {self.test: f"p = {number(self.p_value)}"} | exclusion_facts(self.left_out)
        title = "Cumulative incidence" if self.test == _GRAY else "Time to the event"
        return Summary(f"{title} by {self.by}", [Section("", facts, self.table)])

    def plot_data(self) -> pd.DataFrame:
        """Give the numbers that `plot` draws, for a figure of your own.

        Returns
        -------
        pandas.DataFrame
            A copy of `curves`.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> pbc = dpm.datasets.load_pbc().query("day == 0")
        >>> deaths = dpm.event_times(pbc, subject="id", status="status", duration="futime", event=2)
        >>> found = dpm.kaplan_meier(pbc, deaths, by="bili", cuts=[1, 3], subject="id")
        >>> list(found.plot_data())
        ['group', 'time', 'at_risk', 'events', 'incidence', 'lower', 'upper']
        """
        return self.curves.copy()

    def plot(self) -> Figure:
        """Draw the survival curves or, with competing events, the cumulative incidences.

        Returns
        -------
        matplotlib.figure.Figure
            The curves with their 95% bands, above the numbers at risk.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> pbc = dpm.datasets.load_pbc().query("day == 0")
        >>> deaths = dpm.event_times(pbc, subject="id", status="status", duration="futime", event=2)
        >>> found = dpm.kaplan_meier(pbc, deaths, by="bili", cuts=[1, 3], subject="id")
        >>> found.plot().savefig("survival.png")
        """
        title = "" if np.isnan(self.p_value) else f"{self.test}: p = {number(self.p_value)}"
        return plots.survival(self.curves, self.by, title, rising=self.test == _GRAY)


def kaplan_meier(
    scores: Table,
    outcome: Table,
    *,
    by: str = "stage",
    cuts: float | Sequence[float] | None = None,
    subject: str = "subject",
) -> KaplanMeier:
    """Estimate and compare survival curves for groups, such as baseline stages or subtypes.

    The curves are Kaplan-Meier estimates, compared by the log-rank test. If any subject has a
    competing event they are Aalen-Johansen cumulative incidences, compared by the test of Gray
    (1988).

    Parameters
    ----------
    scores : table
        A row a subject, from `baseline_scores` or elsewhere.
    outcome : table
        A row for each subject at risk, from `conversion_times` or `event_times`: `subject`, `time`
        since the first visit, `event` and, optionally, `competing`.
    by : str, default "stage"
        The column of `scores` that makes the groups. A curve model has no stage: use "severity".
    cuts : float or list of float, optional
        The upper end, inclusive, of each group but the last. Without cuts each value is a group,
        except that numbers with more than six values, other than subtypes, are cut into thirds.
    subject : str, default "subject"
        The column of identifiers in `scores`. That of `outcome` is always `subject`.

    Returns
    -------
    KaplanMeier
        The curves, each group's counts and median, and the test.

    Raises
    ------
    DataError
        If `by` is wholly blank or has more than 20 labels; if `scores` repeats a subject; or if the
        subjects that the tables share have no events.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> pbc = dpm.datasets.load_pbc().query("day == 0")
    >>> deaths = dpm.event_times(pbc, subject="id", status="status", duration="futime", event=2)
    >>> found = dpm.kaplan_meier(pbc, deaths, by="bili", cuts=[1, 3], subject="id")
    >>> found.table
           group    n  events  competing  median
    0   0.3 to 1  116      25          0  5074.0
    1   1.1 to 3  102      46          0  3358.0
    2  3.1 to 28   94      69          0  1235.0
    """
    table, follow, unmatched = joined(scores, subject, outcome)
    groups = _groups(
        checked_columns([Name(by)], table, SCORES), by, cuts
    ).remove_unused_categories()
    known, incomplete = exclude({f"missing {by}": groups.codes < 0})
    test = _GRAY if follow.competing[known].any() else _LOG_RANK
    parts = {str(name): follow.select(np.asarray(groups == name)) for name in groups.categories}
    curves = {name: incidence_curve(name, part) for name, part in parts.items()}
    return KaplanMeier(
        by=by,
        table=pd.DataFrame([_group_row(name, parts[name], curves[name]) for name in parts]),
        curves=pd.concat(curves.values(), ignore_index=True),
        test=test,
        p_value=_p_value(test, follow.select(known), groups.codes[known]),
        n_incomplete=int((~known).sum()),
        left_out=unmatched | incomplete,
    )


def _groups(columns: Columns, by: str, cuts: float | Sequence[float] | None) -> pd.Categorical[Any]:
    factor = columns.factor(by)
    many = len(factor.used_levels()) > _MOST_UNCUT and by != "subtype"
    if factor.used_levels() and (cuts is not None or (many and columns.kind(by) == "numbers")):
        return _ranges(columns.numbers(by), cuts)
    if not 0 < len(factor.used_levels()) <= _MOST_GROUPS:
        raise DataError(
            f"Column {by!r} has {len(factor.used_levels())} values; curves need 1 to "
            f'{_MOST_GROUPS}. A curve model has no stage: use by="severity".'
        )
    return pd.Categorical.from_codes(list(factor.codes), pd.Index(factor.levels))


def _ranges(values: Floats, cuts: float | Sequence[float] | None) -> pd.Categorical[Any]:
    """Groups named by the lowest and highest values in them."""
    seen = pd.Series(values).dropna()
    edges = np.unique(np.quantile(seen, [1 / 3, 2 / 3], method="lower") if cuts is None else cuts)
    by_range = seen.groupby(np.searchsorted(edges, seen))
    names = by_range.transform(lambda part: interval(part.min(), part.max()))
    ordered = pd.Index(names[seen.sort_values().index].unique())
    return pd.Categorical(names.reindex(range(len(values))), ordered)


def incidence_curve(name: str, follow: FollowUp) -> pd.DataFrame:
    """Intervals are on the log-log scale of the chance of being without the event."""
    found = incidence(follow)
    free = np.clip(1 - found.estimate, 0, 1)
    inside = (free > 1e-12) & (free < 1)
    spread = Z * found.standard_error / np.where(inside, xlogy(free, free), -np.inf)
    curve = {"group": name, "time": found.time, "at_risk": found.at_risk.astype(int)}
    curve |= {"events": found.events.astype(int), "incidence": found.estimate}
    ends = {"lower": 1 - free ** np.exp(spread), "upper": 1 - free ** np.exp(-spread)}
    return pd.DataFrame(curve | ends)


def _group_row(name: str, follow: FollowUp, curve: pd.DataFrame) -> dict[str, object]:
    return {
        "group": name,
        "n": len(follow.time),
        "events": int(follow.event.sum()),
        "competing": int(follow.competing.sum()),
        "median": curve["time"][curve["incidence"] >= 0.5 - 1e-12].min(),
    }


def _p_value(test: str, follow: FollowUp, group: Ints) -> float:
    """NaN where fewer than two groups can be compared."""
    # A group whose follow-up ends before the first event adds nothing, and makes the test singular.
    informative = follow.time >= follow.time[follow.event].min(initial=np.inf)
    if len(set(group[informative])) < 2:
        return np.nan
    if test == _GRAY:
        statistic, df = gray_statistic(follow, group)
    else:
        statistic, df = _log_rank(follow.select(informative), group[informative])
    return float(chdtrc(df, statistic)) if df else np.nan


def _log_rank(follow: FollowUp, group: Ints) -> tuple[float, int]:
    from statsmodels.duration.survfunc import survdiff

    return survdiff(follow.time, 1 * follow.event, group)[0], len(set(group)) - 1
