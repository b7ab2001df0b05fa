"""What `choose_subtypes` returns: its table, summary and plot."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dpmstat.arrays import Bools, Floats
from dpmstat.display import style
from dpmstat.display.findings import Findings
from dpmstat.display.summary import Section, Summary
from dpmstat.display.text import count
from dpmstat.resampling.runner import describe_failures

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WEAK = 6
"""A fall in CVIC below this is a held-out likelihood ratio under 20."""
_LEAST_AGREEMENT = 0.3
"""Of two halves' assignments, as an adjusted Rand index."""
_HEADINGS = {
    "n_subtypes": "subtypes",
    "log_likelihood": "log-likelihood",
    "standard_error": "SE",
    "smallest_fraction": "smallest",
    "order_agreement": "orders",
    "assignment_agreement": "assignments",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SubtypeChoice(Findings):
    """Cross-validated criteria for each number of subtypes, as `choose_subtypes` returns them.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each `n_subtypes`:

        - `cvic`: minus twice the summed held-out log-likelihood. Lower is better.
        - `log_likelihood`: the mean held-out log-likelihood of a subject.
        - `difference`: that mean less the highest row's, with its paired `standard_error`.
        - `similarity`: the mean Kendall's tau between the orders of two folds, with their subtypes
          matched. Folds share most of their subjects, so this flatters.
        - `smallest_fraction`: the share of the smallest subtype, averaged over the folds.
        - `order_agreement`: Kendall's tau between the orders of two disjoint halves of the
          subjects, with their subtypes matched.
        - `assignment_agreement`: the adjusted Rand index of the subtypes that the two halves' fits
          give to everyone. It is 1 where they agree, and 0 by chance.
        - `flexible`: `log_likelihood` with the markers described flexibly, where that was tried.
    best : int
        The smallest number that no other beats by two paired standard errors, and by 0.5 in CVIC.
        Numbers that leave a subtype less than one subject's share are passed over. Where
        `flexible` is higher than `log_likelihood`, the same rule is applied to that instead.
    n_subjects : int
        How many held-out subjects the table rests on.
    n_unexplained : int
        Held-out subjects left out because every number of subtypes gives them a likelihood of zero.
    n_folds : int
        The number of folds, failed ones included.
    failures : tuple of str
        The error of each fold that could not be fitted, and so is left out of every row.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> orders = [["b0", "b1", "b2", "b3"], ["b3", "b2", "b1", "b0"]]
    >>> sim = dpm.simulate.cohort(150, binary=4, subtypes=2, orders=orders)
    >>> model = dpm.SuStaIn(sim.formula, **sim.roles, n_starts=2, n_jobs=1)
    >>> choice = dpm.choose_subtypes(model, sim.data, max_subtypes=2, folds=2)
    >>> one, two = choice.table["cvic"]
    >>> two < one
    True
    """

    table: pd.DataFrame
    best: int
    n_subjects: int
    n_unexplained: int
    n_folds: int
    failures: tuple[str, ...]

    def summary(self) -> Summary:
        """Summarise the choice and the criteria, with a warning where the evidence is weak.

        Returns
        -------
        Summary
            Text when printed, HTML in a notebook.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> orders = [["b0", "b1", "b2", "b3"], ["b3", "b2", "b1", "b0"]]
        >>> sim = dpm.simulate.cohort(150, binary=4, subtypes=2, orders=orders)
        >>> model = dpm.SuStaIn(sim.formula, **sim.roles, n_starts=2, n_jobs=1)
        >>> choice = dpm.choose_subtypes(model, sim.data, max_subtypes=2, folds=2)
        >>> choice.summary().title
        'Number of subtypes'
        """
        facts = {
            "Chosen": count(self.best, "subtype"),
            "Held out": f"{count(self.n_subjects, 'subject')}, in {self.n_folds} folds",
        }
        if self.n_unexplained:
            facts["Left out, impossible under every count"] = f"{self.n_unexplained:,}"
        shown = self.table.drop(columns="similarity").dropna(axis=1, how="all")
        shown = shown.rename(columns=_HEADINGS)
        section = Section("", facts, shown, list(self._notes()), list(self._cautions()))
        return Summary("Number of subtypes", [section])

    @property
    def _is_flexible_better(self) -> bool:
        tried = self.table.dropna(subset="flexible")
        return bool(len(tried) and tried["flexible"].max() > tried["log_likelihood"].iloc[-1])

    def _notes(self) -> Iterator[str]:
        yield "The choice is the smallest count that no other beats by two standard errors."
        if not is_filled(self.table["smallest_fraction"].to_numpy(), self.n_subjects).all():
            yield "Counts that leave a subtype empty are passed over."
        if self.table["order_agreement"].isna().all():
            yield "Half of the subjects are too few to fit, so halves were not compared."
        else:
            yield (
                "Orders and assignments show how well two disjoint halves of the subjects agree: "
                "1 is perfect, and 0 is chance."
            )
        if self._is_flexible_better:
            yield (
                "The markers fit better when described flexibly, so that column decides: the "
                "default method with bare terms or, for curves, with skewed markers logged."
            )

    def _cautions(self) -> Iterator[str]:
        if self.failures:
            yield describe_failures(self.failures, self.n_folds, "folds")
        fall = -np.diff(self.table["cvic"], prepend=np.inf)[self.best - 1]
        if fall < _WEAK:
            yield (
                f"The CVIC is only {fall:.1f} below that of {count(self.best - 1, 'subtype')}: "
                "weak evidence for the last one."
            )
        if self.table["assignment_agreement"][self.best - 1] < _LEAST_AGREEMENT:
            yield (
                "The two halves disagree on who has which subtype, so another cohort of this size "
                "may give other subtypes."
            )
        if self.best == len(self.table):
            yield "The largest count tried was chosen: raise max_subtypes."

    def plot_data(self) -> pd.DataFrame:
        """Give the numbers that `plot` draws, for a figure of your own.

        Returns
        -------
        pandas.DataFrame
            `table`, with a column `chosen` that is true in the row of `best`.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> orders = [["b0", "b1", "b2", "b3"], ["b3", "b2", "b1", "b0"]]
        >>> sim = dpm.simulate.cohort(150, binary=4, subtypes=2, orders=orders)
        >>> model = dpm.SuStaIn(sim.formula, **sim.roles, n_starts=2, n_jobs=1)
        >>> choice = dpm.choose_subtypes(model, sim.data, max_subtypes=2, folds=2)
        >>> choice.plot_data()[["n_subtypes", "chosen"]]
           n_subtypes  chosen
        0           1   False
        1           2    True
        """
        return self.table.assign(chosen=self.table["n_subtypes"] == self.best)

    def plot(self) -> Figure:
        """Draw the held-out fit and the agreement of two halves against the number of subtypes.

        Returns
        -------
        matplotlib.figure.Figure
            Two panels: `difference` with its standard error, beside `flexible` where that was
            tried; and `order_agreement` with `assignment_agreement`. The choice is ringed.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> orders = [["b0", "b1", "b2", "b3"], ["b3", "b2", "b1", "b0"]]
        >>> sim = dpm.simulate.cohort(150, binary=4, subtypes=2, orders=orders)
        >>> model = dpm.SuStaIn(sim.formula, **sim.roles, n_starts=2, n_jobs=1)
        >>> choice = dpm.choose_subtypes(model, sim.data, max_subtypes=2, folds=2)
        >>> choice.plot().savefig("subtypes.png")
        """
        return _draw(self.plot_data())


def is_filled(smallest: Floats, n_subjects: int) -> Bools:
    """[count]: whether its smallest subtype has one subject's share."""
    return smallest * n_subjects >= 1


@style.styled
def _draw(table: pd.DataFrame) -> Figure:
    figure, (fit, halves) = style.panels(2, height=2.8, sharex=True)
    counts, chosen = table["n_subtypes"], table[table["chosen"]]
    fit.axhline(0, color=style.GREY, linewidth=0.7)
    fit.errorbar(
        counts, table["difference"], table["standard_error"], fmt="o-", capsize=3, color=style.BLUE
    )
    if table["flexible"].notna().any():
        flexible = table["flexible"] - table["log_likelihood"].max()
        fit.plot(counts, flexible, "^:", color=style.GREY, label="With flexible markers")
    ring: dict[str, Any] = {"ms": 13, "mfc": "none", "color": style.VERMILION}
    fit.plot(chosen["n_subtypes"], chosen["difference"], "o", label="Chosen", **ring)
    fit.set(title="Held-out log-likelihood a subject", ylabel="Difference from the best (± SE)")
    halves.plot(counts, table["order_agreement"], "D-", color=style.GREEN, label="Orders")
    halves.plot(
        counts, table["assignment_agreement"], "s--", color=style.ORANGE, label="Assignments"
    )
    halves.set(title="Agreement of two disjoint halves", ylabel="0 is chance, 1 is perfect")
    lowest = table[["order_agreement", "assignment_agreement"]].fillna(0).to_numpy().min()
    halves.set_ylim(min(0, lowest) - 0.05, 1.05)
    for axes in (fit, halves):
        axes.set(xlabel="Subtypes", xticks=counts)
    style.legend(figure)
    return figure
