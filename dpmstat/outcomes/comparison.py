"""Cross-validated accuracy of several models, with paired bootstrap intervals."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from dpmstat.arrays import Floats, Ints
from dpmstat.display.findings import Findings
from dpmstat.display.summary import Section, Summary
from dpmstat.errors import DataError
from dpmstat.models.base import Model
from dpmstat.outcomes import plots
from dpmstat.outcomes.exclusions import LeftOut
from dpmstat.resampling.intervals import percentile
from dpmstat.resampling.subjects import draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Models: TypeAlias = Model | Sequence[Model] | Mapping[str, Model]
PLAIN = "none"
"""The `predictor` of a row that uses no progression model."""
N_RESAMPLES = 2000
_MOST_UNDEFINED = 0.1  # of the resamples; an interval from the rest would be too narrow


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Findings):
    """How well each model predicted the subjects that it was not fitted on.

    `prognosis`, `conversion_age` and `time_to_event` return it. Its intervals are 95% percentile
    intervals from 2,000 resamples of subjects within folds, without refitting. All rows share those
    resamples, so their differences are paired.

    Attributes
    ----------
    title : str
        What was predicted.
    table : pandas.DataFrame
        A row for each `model`, `measure` and `predictor`: the `estimate` with its `lower` and
        `upper` ends; then its `difference` from the measure's first row, with `difference_lower`
        and `difference_upper`, which are missing in that row. A comparator, which uses no
        progression model, is named in `model`, and its `predictor` is "none".
    subjects : pandas.DataFrame
        A row for each `model` and subject, with the columns of `baseline_scores`. `prognosis` adds
        the outcome's `time`, `event` and `competing`, and the `probability` of the event from
        "stage + risk". The others add `predicted`, `observed` and `residual`.
    risks : pandas.DataFrame or None
        From `prognosis`, a row for each `model`, `predictor` and `subject`, comparators included:
        the `fold`, the `score` that was ranked, and the `probability` of the event by the horizon.
    counts : dict of str to int
        The subjects used, by their outcome, and those left out.
    left_out : dict of str to int
        How many subjects each reason left out. Nobody counts twice.
    notes : tuple of str
        How to read the table, as the summary prints it.
    pictures : dict of str to pandas.DataFrame
        The numbers of the plots that `table` does not hold, by kind. `plot_data` gives a copy.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> sim = dpm.simulate.visits(200, binary=4, controls=0.4, sojourns=2)
    >>> model = dpm.EBM(sim.formula, **sim.roles, n_starts=2, n_samples=0)
    >>> outcome = dpm.conversion_times(
    ...     sim.data, subject="id", time="years", diagnosis="dx", start="MCI", to="AD"
    ... )
    >>> found = dpm.prognosis(model, sim.data, outcome, horizon=2, folds=2, n_jobs=1)
    >>> auc = found.table.iloc[0]
    >>> bool(auc["lower"] < auc["estimate"] < auc["upper"])
    True
    >>> found.counts["Subjects"] == len(outcome)
    True
    """

    title: str
    table: pd.DataFrame
    subjects: pd.DataFrame
    risks: pd.DataFrame | None = None
    counts: dict[str, int]
    left_out: LeftOut
    notes: tuple[str, ...]
    pictures: dict[str, pd.DataFrame]

    def summary(self) -> Summary:
        """Summarise the counts of subjects, and each measure in a table of its own.

        Returns
        -------
        Summary
            Text when printed, HTML in a notebook.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.visits(200, binary=4, controls=0.4, sojourns=2)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_starts=2, n_samples=0)
        >>> outcome = dpm.conversion_times(
        ...     sim.data, subject="id", time="years", diagnosis="dx", start="MCI", to="AD"
        ... )
        >>> found = dpm.prognosis(model, sim.data, outcome, horizon=2, folds=2, n_jobs=1)
        >>> found.summary().title
        'Prognosis from baseline, to a horizon of 2'
        """
        facts = {name: f"{n:,}" for name, n in self.counts.items()}
        sections = [
            Section(str(measure), table=_for_reading(rows))
            for measure, rows in self.table.groupby("measure", sort=False)
        ]
        return Summary(self.title, [Section("", facts, notes=self.notes), *sections])

    def plot_data(self, kind: str | None = None) -> pd.DataFrame:
        """Give the numbers that `plot` draws, for a figure of your own.

        Parameters
        ----------
        kind : {"roc", "calibration", "predictions", "estimates", "differences"}, optional
            `prognosis` has "roc", its default, and "calibration": the observed against the
            predicted risk, in fifths of the subjects. "predictions", the default of the others, is
            observed against predicted values. All have "estimates", a forest plot of `table`, and
            "differences", one of its paired differences.

        Returns
        -------
        pandas.DataFrame
            For "roc", `specificity`, `sensitivity`, `model` and `predictor`. For "calibration", a
            row for each `model`, `predictor` and group: its `subjects`, their mean `predicted` risk
            and the cumulative incidence `observed`, from `lower` to `upper`. For "predictions",
            `model`, `predicted` and `observed`. For the others, a copy of `table`.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.visits(200, binary=4, controls=0.4, sojourns=2)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_starts=2, n_samples=0)
        >>> outcome = dpm.conversion_times(
        ...     sim.data, subject="id", time="years", diagnosis="dx", start="MCI", to="AD"
        ... )
        >>> found = dpm.prognosis(model, sim.data, outcome, horizon=2, folds=2, n_jobs=1)
        >>> list(found.plot_data("roc"))
        ['specificity', 'sensitivity', 'model', 'predictor']
        """
        return self._pictures[self._kind(kind)].copy()

    def plot(self, kind: str | None = None) -> Figure:
        """Draw the models' predictions, or the measures of their accuracy.

        Parameters
        ----------
        kind : {"roc", "calibration", "predictions", "estimates", "differences"}, optional
            `prognosis` has "roc", its default, and "calibration": the observed against the
            predicted risk, in fifths of the subjects. "predictions", the default of the others, is
            observed against predicted values. All have "estimates", a forest plot of `table`, and
            "differences", one of its paired differences.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.visits(200, binary=4, controls=0.4, sojourns=2)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_starts=2, n_samples=0)
        >>> outcome = dpm.conversion_times(
        ...     sim.data, subject="id", time="years", diagnosis="dx", start="MCI", to="AD"
        ... )
        >>> found = dpm.prognosis(model, sim.data, outcome, horizon=2, folds=2, n_jobs=1)
        >>> found.plot("estimates").savefig("accuracy.png")
        """
        return plots.COMPARISONS[self._kind(kind)](self.plot_data(kind))

    @property
    def _pictures(self) -> dict[str, pd.DataFrame]:
        return self.pictures | {"estimates": self.table, "differences": self.table}

    def _kind(self, kind: str | None) -> str:
        if kind is not None and kind not in self._pictures:
            raise DataError(f"There is no plot {kind!r}: choose {' or '.join(self._pictures)}.")
        return kind or next(iter(self._pictures))


def _for_reading(rows: pd.DataFrame) -> pd.DataFrame:
    shown = rows.drop(columns="measure")
    return shown.dropna(axis=1, how="all")


def named(models: Models) -> dict[str, Model]:
    """The models by name: a mapping's keys, or else their classes, numbered where they repeat."""
    if isinstance(models, Mapping):
        found = {str(name): model for name, model in models.items()}
    else:
        listed = list(models) if isinstance(models, list | tuple) else [models]
        kinds = [type(model).__name__ for model in listed]
        names = [k if kinds.count(k) == 1 else f"{k} {i + 1}" for i, k in enumerate(kinds)]
        found = dict(zip(names, listed, strict=True))
    if not found or not all(isinstance(model, Model) for model in found.values()):
        raise DataError("Give a dpmstat model such as EBM(...), or a list or dict of them.")
    if len({model.subject for model in found.values()}) > 1:
        raise DataError("Models can share folds only if they name the same subject column.")
    return found


def resampled(
    statistic: Callable[[Floats], Sequence[float]], fold: Ints, seed: int | None
) -> Floats:
    """[1 + resample, value]: `statistic` of all subjects, then of subjects redrawn within folds.

    It takes [subject]: how often each was drawn, and gives NaN where no pair can be compared.
    """
    rng, n = np.random.default_rng(seed), len(fold)
    counts = (np.bincount(draw(fold, rng), minlength=n).astype(float) for _ in range(N_RESAMPLES))
    values = np.array([statistic(np.ones(n)), *map(statistic, counts)])
    if (undefined := np.isnan(values[1:]).any(axis=1)).mean() > _MOST_UNDEFINED:
        raise DataError(
            f"In {undefined.sum():,} of {N_RESAMPLES:,} resamples no subject with the event can be "
            "compared with one without it, so there is no interval. It needs more of both: use "
            "more subjects or, where they apply, fewer folds or another horizon."
        )
    return values


def estimates(rows: Sequence[tuple[str, str, str]], values: Floats) -> pd.DataFrame:
    """The table of a comparison, from each row's (model, measure, predictor) and `resampled`."""
    table = pd.DataFrame(list(rows), columns=["model", "measure", "predictor"])
    measures = list(table["measure"])
    first = np.array([measures.index(measure) for measure in measures])
    differences = (values - values[:, first]).round(12)  # equal rankings would differ by 1e-15
    differences[:, first] = np.nan
    table["estimate"] = values[0]
    table["lower"], table["upper"] = percentile(values[1:])
    table["difference"] = differences[0]
    table["difference_lower"], table["difference_upper"] = percentile(differences[1:])
    return table.iloc[np.argsort(first, kind="stable")].reset_index(drop=True)


def stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One table, with the name of each part in a first column, `model`."""
    return pd.concat(tables, names=["model", None]).reset_index("model").reset_index(drop=True)
