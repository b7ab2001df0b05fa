"""The result of `validate`: its table, its words, its plots and its part of a report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dpmstat.display.findings import Findings
from dpmstat.display.report import Picture, Supplement
from dpmstat.display.summary import Section, Summary
from dpmstat.display.text import count, listing, number
from dpmstat.errors import DataError
from dpmstat.models import settings
from dpmstat.models.base import Model
from dpmstat.results.base import Fit
from dpmstat.validation import plots
from dpmstat.validation.wording import CHECKS, METHODS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NOT_OF_THE_MODEL = ("random_state", "n_jobs", "progress", "n_starts", "n_samples", "markers")
"""Settings in which a validation may differ from the fit whose report shows it."""
_CAPTIONS = {
    "checks": (
        "Validation",
        "Each check on its own scale, from subjects that the fit had not seen. A check passes if "
        "its estimate lies in the shaded range.",
    ),
    "calibration": (
        "Forecasts against what then happened",
        "For each event, the share of held-out subjects whose value passed its threshold between "
        "first and last measurement, less the share who came back.",
    ),
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Validation(Findings):
    """The checks of a model, as `validate` returns them. It holds no subject's data.

    Attributes
    ----------
    table : pandas.DataFrame
        A row a `check`:

        - `estimate`: the model's figure, and `reference`: what it is set against.
        - `passed`: whether the estimate is from `least` to `most`. It is missing if the check
          could not be run.
        - `subjects`: how many it rests on.
        - `weak`: whether it passed only because the data were too uninformative to fail.
        - `note`: why it was not run, or what else a reader needs.
    calibration : pandas.DataFrame
        For a model with time, a row an `event`: the net share of `subjects` who passed its
        threshold, as `forecast` and as `observed`, and whether the forecast `passed` by being from
        `least` to `most`.
    subtype_agreement : float
        The adjusted Rand index between the subtypes that the two halves' fits give each visit. NaN
        for a model of one course.
    passed : bool
        Whether every check was run, and passed. The validation itself is true or false by this.
    failed : tuple of str
        The checks that failed.
    not_run : tuple of str
        The checks that could not be run.
    model : str
        The estimator's name.
    settings : dict
        Its arguments.
    n_subjects : int
        The size of the cohort.
    n_folds : int
        The number of folds, failed ones included.
    failures : tuple of str
        The error of each refit that failed, or the reason why `fit` refuses the cohort.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> sim = dpm.simulate.cohort(150, binary=3, random_state=0)
    >>> model = dpm.EBM(sim.formula, **sim.roles, method="classic", n_samples=400, n_jobs=1)
    >>> checked = dpm.validate(model, sim.data, folds=2)
    >>> checked.passed
    True
    """

    table: pd.DataFrame
    calibration: pd.DataFrame
    subtype_agreement: float
    model: str
    settings: dict[str, Any]
    n_subjects: int
    n_folds: int
    failures: tuple[str, ...]

    @property
    def passed(self) -> bool:
        """Whether every check was run, and passed."""
        return not self.failed and not self.not_run

    def __bool__(self) -> bool:
        """Give `passed`, so that `if validate(...)` means what it says."""
        return self.passed

    @property
    def failed(self) -> tuple[str, ...]:
        """The checks that failed."""
        return tuple(self.table["check"][~self.table["passed"].fillna(True)])

    @property
    def not_run(self) -> tuple[str, ...]:
        """The checks that could not be run."""
        return tuple(self.table["check"][self.table["passed"].isna()])

    def summary(self) -> Summary:
        """Summarise the checks, with what each failure means and what to do about it.

        Returns
        -------
        Summary
            Text when printed, HTML in a notebook.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(150, binary=3, random_state=0)
        >>> model = dpm.EBM(sim.formula, **sim.roles, method="classic", n_samples=400, n_jobs=1)
        >>> checked = dpm.validate(model, sim.data, folds=2)
        >>> checked.summary().sections[0].facts["Result"]
        'All 5 checks passed'
        """
        sections = [self._section(""), Section("What is measured", self._measures())]
        if self.failures:
            causes = list(dict.fromkeys(self.failures))
            sections.insert(1, Section("What could not be fitted", warnings=causes))
        return Summary(f"Validation of {self.model}", sections)

    def plot_data(self, kind: str = "checks") -> pd.DataFrame:
        """Give the numbers that `plot` draws, for a figure of your own.

        Parameters
        ----------
        kind : str, default "checks"
            Or "calibration", for a model with time.

        Returns
        -------
        pandas.DataFrame
            The rows of `table` that were run, each with its `question` and the `left` and `right`
            ends of its axis; or `calibration`.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(150, binary=3, random_state=0)
        >>> model = dpm.EBM(sim.formula, **sim.roles, method="classic", n_samples=400, n_jobs=1)
        >>> checked = dpm.validate(model, sim.data, folds=2)
        >>> checked.plot_data()["question"][0]
        'Do halves agree as intervals imply?'
        """
        if kind not in self._kinds:
            kinds = listing(map(repr, self._kinds)) or "none, since no check could be run"
            raise DataError(f"This validation has no plot {kind!r}. It has {kinds}.")
        if kind == "calibration":
            return self.calibration.copy()
        table = plots.checks_table(self.table)
        return table.assign(question=[CHECKS[check].question for check in table["check"]])

    def plot(self, kind: str = "checks") -> Figure:
        """Draw each estimate beside its reference, over the range that passes.

        Parameters
        ----------
        kind : str, default "checks"
            Or "calibration", for each event's forecast in a model with time.

        Returns
        -------
        matplotlib.figure.Figure
            A strip for each check or event.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(150, binary=3, random_state=0)
        >>> model = dpm.EBM(sim.formula, **sim.roles, method="classic", n_samples=400, n_jobs=1)
        >>> checked = dpm.validate(model, sim.data, folds=2)
        >>> checked.plot().savefig("validation.png")
        """
        draw = plots.draw_calibration if kind == "calibration" else plots.draw_checks
        return draw(self.plot_data(kind))

    @property
    def _kinds(self) -> list[str]:
        rows = {"checks": self.table["passed"].count(), "calibration": len(self.calibration)}
        return [kind for kind, n_rows in rows.items() if n_rows]

    def _supplement(self, fit: Fit) -> Supplement:
        """For the report of `fit`. It leaves out `failures`, whose text may name a subject."""
        own = {"model": self.model, "subjects": self.n_subjects} | self.settings
        other = {"model": fit.model, "subjects": fit.design.account.n_subjects} | fit.settings
        for name, value in own.items():
            if name not in _NOT_OF_THE_MODEL and other.get(name, value) != value:
                raise DataError(
                    f"This validation is of another fit: its {name} is {value!r}, not "
                    f"{other[name]!r}. Validate this model, on the table that it was fitted to."
                )
        return Supplement(
            finding=f"Validation on held-out subjects: {self._result().lower()}.",
            section=self._section("Validation"),
            pictures=[Picture(*_CAPTIONS[kind], self.plot(kind)) for kind in self._kinds],
            methods=METHODS.format(folds=self.n_folds),
        )

    def _section(self, heading: str) -> Section:
        table = self.table
        facts = {"Result": self._result()}
        if "fit" not in self.failed:
            facts["Refitted"] = f"{count(self.n_subjects, 'subject')}, in {self.n_folds} folds"
        if not np.isnan(self.subtype_agreement):
            facts["Halves' subtypes"] = f"adjusted Rand index {self.subtype_agreement:.2f}"
        shown = table[["check", "estimate", "reference"]].assign(
            passes=list(map(_range, table["least"], table["most"])),
            result=table["passed"]
            .map({True: "passed", False: "FAILED"})
            .fillna("not run")
            .mask(table["weak"], "weak pass"),
            question=[CHECKS[check].question for check in table["check"]],
        )
        notes = [
            f"{check}{' was not run' * (check in self.not_run)}: {note}"
            for check, note in zip(table["check"], table["note"], strict=True)
            if note
        ]
        warnings = [f'The check "{name}" failed. {self._failure(name)}' for name in self.failed]
        return Section(heading, facts, shown, notes, warnings, self._measures())

    def _measures(self) -> dict[str, str]:
        return {check: CHECKS[check].measure for check in self.table["check"]}

    def _result(self) -> str:
        how_many = "All" if self.passed else f"{self.table['passed'].sum()} of"
        named = {
            "failed": self.failed,
            "not run": self.not_run,
            "too little evidence to fail": tuple(self.table["check"][self.table["weak"]]),
        }
        parts = (f"{what}: {', '.join(names)}" for what, names in named.items() if names)
        return "; ".join([f"{how_many} {count(len(self.table), 'check')} passed", *parts])

    def _failure(self, check: str) -> str:
        row = self.table.set_index("check").loc[check]
        change, times = (
            ("less", "long") if row["estimate"] < row["reference"] else ("more", "short")
        )
        events = listing(self.calibration["event"][~self.calibration["passed"].astype(bool)])
        return CHECKS[check].failure.format(change=change, times=times, events=events)


def recipe_of(model: Model) -> dict[str, Any]:
    """The fields of a `Validation` that say which model it is of."""
    return {"model": type(model).__name__, "settings": settings.plain(model.get_params(deep=False))}


def _range(least: float, most: float) -> str:
    if np.isnan(least):
        return "-"
    return f"at least {number(least)}" if np.isinf(most) else f"{number(least)} to {number(most)}"
