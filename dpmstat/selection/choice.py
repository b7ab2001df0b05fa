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

CRITERIA = ["log_likelihood", "difference", "standard_error"]
FLEXIBLE_CRITERIA = ["flexible", "flexible_difference", "flexible_standard_error"]

_WEAK = 6
"""A fall in CVIC below this is a held-out likelihood ratio under 20."""
_LEAST_AGREEMENT = 0.3
"""Of two halves' assignments, as an adjusted Rand index."""
_FLEXIBLE_DECIDES = (
    "The markers fit better when described flexibly, with each one's distribution learned from "
    "the data. So the choice rests on this table, in which no subtype gains by mending a misfit."
)
_FLEXIBLE_IS_WORSE = (
    "Learning each marker's distribution fits no better, so the first table decides."
)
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
        - `flexible`, `flexible_difference`, `flexible_standard_error`: `log_likelihood` and those
          two with the markers described flexibly, where that was tried.
    best : int
        The smallest number that no other beats by two paired standard errors, and by 0.5 in CVIC.
        Numbers that leave a subtype less than one subject's share are passed over.
    flexible_decides : bool
        Whether `flexible` is higher than `log_likelihood`, so that the rule was applied to that.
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
    flexible_decides: bool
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
        shown = self.table.drop(columns=["similarity", *FLEXIBLE_CRITERIA])
        shown = shown.dropna(axis=1, how="all").rename(columns=_HEADINGS)
        sections = [Section("", facts, shown, list(self._notes()), list(self._cautions()))]
        if len(
            flexible := self.table[["n_subtypes", *FLEXIBLE_CRITERIA]].dropna(subset="flexible")
        ):
            flexible.columns = [_HEADINGS.get(name, name) for name in ("n_subtypes", *CRITERIA)]
            note = _FLEXIBLE_DECIDES if self.flexible_decides else _FLEXIBLE_IS_WORSE
            sections.append(Section("With flexible markers", {}, flexible, [note]))
        return Summary("Number of subtypes", sections)

    def _notes(self) -> Iterator[str]:
        where = ", in the table with flexible markers" * self.flexible_decides
        yield f"The choice is the smallest count that no other beats by two standard errors{where}."
        yield (
            "Log-likelihood is held out, per subject; cvic is minus twice its sum. Smallest is the "
            "share of the smallest subtype."
        )
        if not is_filled(self.table["smallest_fraction"].to_numpy(), self.n_subjects).all():
            yield "Counts that leave a subtype empty are passed over."
        if self.table["order_agreement"].isna().all():
            yield "Half of the subjects are too few to fit, so halves were not compared."
        else:
            yield (
                "Orders and assignments show how well two disjoint halves of the subjects agree: "
                "1 is perfect, and 0 is chance."
            )

    def _cautions(self) -> Iterator[str]:
        if self.failures:
            yield describe_failures(self.failures, self.n_folds, "folds")
        deciding = self.table["flexible" if self.flexible_decides else "log_likelihood"]
        fall = 2 * self.n_subjects * np.diff(deciding, prepend=-np.inf)[self.best - 1]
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
            `table`, with a column `chosen` that is true in the row of `best`, and
            `flexible_decides`.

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
        return self.table.assign(
            chosen=self.table["n_subtypes"] == self.best, flexible_decides=self.flexible_decides
        )

    def plot(self) -> Figure:
        """Draw the held-out fit and the agreement of two halves against the number of subtypes.

        Returns
        -------
        matplotlib.figure.Figure
            Two panels: `difference` with its standard error, beside the flexible one where that
            was tried; and `order_agreement` with `assignment_agreement`. The choice is ringed.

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
    counts = table["n_subtypes"]
    fit.axhline(0, color=style.GREY, linewidth=0.7)
    series = [
        ("As stated", CRITERIA, style.BLUE),
        ("With flexible markers", FLEXIBLE_CRITERIA, style.BLACK),
    ]
    deciding = series[int(table["flexible_decides"].any())][1]
    for label, columns, colour in series[: 1 + int(table["flexible"].notna().any())]:
        line = "o-" if columns is deciding else "o:"
        _, difference, error = (table[column] for column in columns)
        fit.errorbar(counts, difference, error, fmt=line, capsize=3, color=colour, label=label)
    chosen = table[table["chosen"]]
    ring: dict[str, Any] = {"ms": 13, "mfc": "none", "color": style.VERMILION}
    fit.plot(chosen["n_subtypes"], chosen[deciding[1]], "o", label="Chosen", **ring)
    fit.set(title="Held-out log-likelihood per subject", ylabel="Less the best count's (± SE)")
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
