"""How many subtypes the data support, by cross-validation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.prepare.design import Design
from dpmstat.data.tables.frames import as_table
from dpmstat.display import style
from dpmstat.display.findings import Findings
from dpmstat.display.summary import Section, Summary
from dpmstat.display.text import count
from dpmstat.errors import DataError
from dpmstat.models import settings
from dpmstat.models.agreement import order_agreement, positions_of
from dpmstat.models.base import Model, Table, design_of
from dpmstat.models.folds import assign_folds, fit_fold
from dpmstat.resampling.runner import Folder, describe_failures, run_tasks, split_failures
from dpmstat.serialise.tags import stored_as

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TIE = 0.5
"""CVICs this close are equal. A subtype that copies another gains next to nothing, but with a
standard error that is smaller still."""
_WEAK = 6
"""A fall in CVIC below this is a held-out likelihood ratio under 20."""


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
          matched. It is 1 where all folds agree.
        - `smallest_fraction`: the share of the smallest subtype, averaged over the folds.
    best : int
        The smallest number within one standard error of the highest log-likelihood, or within 0.5
        of the lowest CVIC. Numbers that leave a subtype less than one subject's share are passed
        over.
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
        note = "The choice is the smallest count within one standard error of the best."
        if not _is_filled(self.table["smallest_fraction"].to_numpy(), self.n_subjects).all():
            note += " Counts that leave a subtype empty are passed over."
        cautions = (
            [describe_failures(self.failures, self.n_folds, "folds")] if self.failures else []
        )
        if (gain := -np.diff(self.table["cvic"], prepend=np.inf)[self.best - 1]) < _WEAK:
            cautions.append(
                f"The CVIC is only {gain:.1f} below that of {count(self.best - 1, 'subtype')}: "
                "weak evidence for the last one. See its smallest_fraction and similarity."
            )
        if self.best == len(self.table):
            cautions.append("The largest count tried was chosen: raise max_subtypes.")
        return Summary("Number of subtypes", [Section("", facts, self.table, [note], cautions)])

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
        """Draw the held-out fit and the stability of the orders against the number of subtypes.

        Returns
        -------
        matplotlib.figure.Figure
            Two panels: `difference` with its standard error, and `similarity`. The choice is
            ringed.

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


def choose_subtypes(
    model: Model,
    data: Table,
    max_subtypes: int = 4,
    folds: int = 5,
    *,
    checkpoint: Folder = None,
) -> SubtypeChoice:
    """Choose the number of subtypes by the cross-validated likelihood.

    The model is fitted with 1 to `max_subtypes` subtypes without each fold, data preparation
    included, and scored on that fold. The choice is the smallest number whose held-out
    log-likelihood is within one standard error of the highest. The table also has the
    cross-validation information criterion (CVIC) of Young et al. (2018).

    Parameters
    ----------
    model : SuStaIn, TEBM or DPMoSt
        The settings to fit with; it need not be fitted. Its `random_state`, `n_jobs` and `progress`
        apply to the folds. Its `n_subtypes` and `n_samples` are not used.
    data : table
        A row a visit, as the model's `fit` takes it.
    max_subtypes : int, default 4
        The largest number to try; at least 2.
    folds : int, default 5
        The number of folds. They hold whole subjects, and are stratified by diagnosis.
    checkpoint : str or path, optional
        A folder in which finished folds are kept, so that an interrupted call can resume.

    Returns
    -------
    SubtypeChoice
        The chosen number in `best`, and the evidence in `table`. Fit that model yourself.

    Raises
    ------
    DataError
        If the model has no subtypes or was given `order=`, or unless more than half of the folds,
        and at least two, can be fitted. Fewer failures are a warning.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> orders = [["b0", "b1", "b2", "b3"], ["b3", "b2", "b1", "b0"]]
    >>> sim = dpm.simulate.cohort(150, binary=4, subtypes=2, orders=orders)
    >>> model = dpm.SuStaIn(sim.formula, **sim.roles, n_starts=2, n_jobs=1)
    >>> choice = dpm.choose_subtypes(model, sim.data, max_subtypes=3, folds=2)
    >>> choice.best
    2
    """
    table = as_table(data)
    design = design_of(model, table, whole=True)
    _check(model, max_subtypes)
    fold_of_row = assign_folds(table, design, folds, model.random_state)
    results = run_tasks(
        partial(_try_fold, model, table, design, fold_of_row, max_subtypes),
        folds,
        seed=model.random_state,
        n_jobs=model.n_jobs,
        progress=model.progress,
        label="Choosing subtypes",
        checkpoint=checkpoint,
        identity=(model, table, fold_of_row, max_subtypes),
    )
    tried, failures = split_failures(results, least=max(2, folds // 2 + 1), what="folds")
    return _choose(tried, failures)


@stored_as("SubtypeFold")
class _SubtypeFold(NamedTuple):
    """One fold's fits with 1, 2, ... subtypes."""

    log_likelihoods: Floats
    """[count, held-out subject]"""
    positions: list[Floats]
    """For each count, [subtype, event]."""
    smallest: Floats
    """[count]: the share of the smallest subtype."""


def _check(model: Model, max_subtypes: int) -> None:
    arguments = model.get_params(deep=False)
    if "n_subtypes" not in arguments:
        raise DataError(f"{type(model).__name__} has no subtypes: use SuStaIn, TEBM or DPMoSt.")
    if arguments.get("order") is not None:
        raise DataError("order= fixes the subtypes, so their number cannot be chosen: remove it.")
    if not (isinstance(max_subtypes, Integral) and 2 <= max_subtypes <= settings.MAX_SUBTYPES):
        raise DataError(
            f"max_subtypes={max_subtypes!r} must be an integer, 2 to {settings.MAX_SUBTYPES}."
        )


def _try_fold(
    model: Model, table: pd.DataFrame, like: Design, folds: Ints, most: int, fold: int, seed: int
) -> _SubtypeFold:
    changes = {"n_subtypes": most, "n_samples": model._samples_in_folds(like)}
    largest: Any = fit_fold(model, table[folds != fold], like, seed, **changes)
    fits = [*largest.submodels_, largest]
    return _SubtypeFold(
        np.array([fit._held_out(table[folds == fold]) for fit in fits]),
        [positions_of(fit) for fit in fits],
        np.array([fit.fractions_.min() for fit in fits]),
    )


def _choose(tried: Sequence[_SubtypeFold], failures: tuple[str, ...]) -> SubtypeChoice:
    held_out = np.hstack([fold.log_likelihoods for fold in tried])
    held_out = held_out[:, np.lexsort(held_out)]  # so that sums round alike in any row order
    explained = np.isfinite(held_out).any(axis=0)
    held_out = held_out[:, explained]
    orders = zip(*(fold.positions for fold in tried), strict=True)
    smallest = np.mean([fold.smallest for fold in tried], axis=0)
    table = _criteria(held_out).assign(
        similarity=[order_agreement(of_folds) for of_folds in orders], smallest_fraction=smallest
    )
    return SubtypeChoice(
        table=table,
        best=_best(held_out, smallest),
        n_subjects=held_out.shape[1],
        n_unexplained=int((~explained).sum()),
        n_folds=len(tried) + len(failures),
        failures=failures,
    )


def _best(held_out: Floats, smallest: Floats) -> int:
    """A fit with an empty subtype is another try at fewer subtypes, so it cannot be chosen."""
    filled = np.flatnonzero(_is_filled(smallest, held_out.shape[1]))
    table = _criteria(held_out[filled])
    tied = table["cvic"] <= table["cvic"].min() + _TIE
    close = (tied | (table["difference"] + table["standard_error"] >= 0)).to_numpy()
    return int(filled[close.argmax()]) + 1


def _is_filled(smallest: Floats, n_subjects: int) -> Bools:
    return smallest * n_subjects >= 1


def _criteria(held_out: Floats) -> pd.DataFrame:
    """From log-likelihoods [count, subject]."""
    with np.errstate(invalid="ignore"):  # a likelihood of zero leaves its count no standard error
        differences = held_out - held_out[held_out.mean(axis=1).argmax()]
        spread = differences.std(axis=1, ddof=1)
    return pd.DataFrame(
        {
            "n_subtypes": np.arange(len(held_out)) + 1,
            "cvic": -2 * held_out.sum(axis=1),
            "log_likelihood": held_out.mean(axis=1),
            "difference": differences.mean(axis=1),
            "standard_error": spread / np.sqrt(held_out.shape[1]),
        }
    )


@style.styled
def _draw(table: pd.DataFrame) -> Figure:
    figure, (fit, stability) = style.panels(2, height=2.6, sharex=True)
    counts, chosen = table["n_subtypes"], table[table["chosen"]]
    fit.axhline(0, color=style.GREY, linewidth=0.7)
    fit.errorbar(
        counts, table["difference"], table["standard_error"], fmt="o-", capsize=3, color=style.BLUE
    )
    fit.set(title="Held-out log-likelihood a subject", ylabel="Difference from the best (± SE)")
    stability.plot(counts, table["similarity"], "o-", color=style.BLUE)
    stability.set(title="Similarity of orders across folds", ylabel="Kendall's tau")
    stability.set_ylim(min(0, table["similarity"].min() - 0.05), 1.05)
    for axes, column in ((fit, "difference"), (stability, "similarity")):
        ring: dict[str, Any] = {"ms": 13, "mfc": "none", "color": style.VERMILION}
        axes.plot(chosen["n_subtypes"], chosen[column], "o", label="Chosen", **ring)
        axes.set(xlabel="Subtypes", xticks=counts)
    style.legend(figure)
    return figure
