"""What the five estimators share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from dpmstat.arrays import Floats
from dpmstat.data.cohort import Cohort, Roles
from dpmstat.data.prepare.design import Design, prepare
from dpmstat.data.tables.columns import Columns
from dpmstat.data.tables.frames import as_table
from dpmstat.errors import DataError
from dpmstat.models import settings
from dpmstat.models.bootstrap import Refitter, bootstrapped
from dpmstat.parallel.threads import SeededPool, one_blas_thread
from dpmstat.resampling.progress import bar
from dpmstat.results.base import Fit
from dpmstat.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dpmstat.display.report import Validated
    from dpmstat.display.summary import Summary

Formula: TypeAlias = str | list[str]
Labels: TypeAlias = str | float | list[str] | list[float] | None
Path: TypeAlias = str | PathLike[str]
Table: TypeAlias = Any
"""A pandas, polars or Arrow table, one row a visit."""


class Model(BaseEstimator, ABC):  # type: ignore[misc]
    """A scikit-learn estimator whose fitted state is one frozen result, `result_`."""

    formula: Formula
    subject: str | None
    time: str | None
    diagnosis: str | None
    control: Labels
    case: Labels
    random_state: int | None
    n_jobs: int | None
    progress: bool | None
    result_: Fit
    _links_visits = True
    """Whether a prediction may draw on the subject's other visits; see `visit_by_visit`."""
    _warns = True
    """Whether a prediction names the cells that it sets aside; a fold's would only repeat them."""

    @abstractmethod
    def _preparation(self) -> dict[str, Any]:
        """This family's options for `prepare`."""

    @abstractmethod
    def _estimate(self, design: Design, cohort: Cohort, pool: SeededPool) -> Iterator[Fit]:
        """Fit the prepared cohort with one subtype, then two, and so on."""

    @abstractmethod
    def _reviewed(self, fit: Any, cohort: Cohort) -> Fit:
        """`fit` after the checks against its cohort, which folds and resamples are spared."""

    @abstractmethod
    def _refitter(self, fit: Any) -> Refitter[Any]:
        """This family's part in the bootstrap of `fit`, refitting with this model's settings."""

    @abstractmethod
    def _log_likelihoods(self, cohort: Cohort) -> Floats:
        """[subject]: log-likelihood under the fitted model."""

    @abstractmethod
    def predict(self, data: Table) -> pd.DataFrame:
        """A row for each row of `data`, with the same index."""

    def fit(self, X: Table, y: None = None) -> Self:
        """Fit the model to a table of visits.

        Parameters
        ----------
        X : table
            A pandas, polars or Arrow table with one row a visit.
        y : None, optional
            Ignored; scikit-learn passes it.

        Returns
        -------
        self
            The fitted model.

        Raises
        ------
        DataError
            If the table or a setting cannot be used. The message names the cause and the remedy.
        FormulaError
            If the formula cannot be read.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(200, binary=3, random_state=0)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_samples=0).fit(sim.data)
        >>> len(model.events_)
        3
        """
        design, cohort = self._prepare(X, warn=True)
        self._check_whole(design, cohort)
        fit = self._reviewed(self._fit(design, cohort), cohort)
        with one_blas_thread():
            self.result_ = fit.with_misfit(self._fitted_visits(cohort))
        return self

    def score_samples(self, X: Table) -> pd.Series:
        """Give the log-likelihood of each subject.

        Parameters
        ----------
        X : table
            A pandas, polars or Arrow table with one row a visit.

        Returns
        -------
        pandas.Series
            The log-likelihood of each subject's markers, in their own units, indexed by subject.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> data = dpm.simulate.sigmoids(40, markers=2, n_visits=4, random_state=0).data
        >>> model = dpm.GPPM("m0 + m1", subject="id", time="years", n_starts=1).fit(data)
        >>> len(model.score_samples(data))
        40
        """
        cohort = self._cohort(X)
        return pd.Series(self._log_likelihoods(cohort), cohort.subjects, name="log_likelihood")

    def score(self, X: Table, y: None = None) -> float:
        """Give the mean log-likelihood a subject.

        Parameters
        ----------
        X : table
            A pandas, polars or Arrow table with one row a visit.
        y : None, optional
            Ignored; scikit-learn passes it.

        Returns
        -------
        float
            The mean of `score_samples`. On subjects that were not fitted, higher is better.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> data = dpm.simulate.sigmoids(40, markers=2, n_visits=4, random_state=0).data
        >>> model = dpm.GPPM("m0 + m1", subject="id", time="years", n_starts=1).fit(data)
        >>> round(40 * model.score(data) / model.log_likelihood_, 6)
        1.0
        """
        return float(self.score_samples(X).mean())

    def bootstrap(
        self, data: Table, n_resamples: int = 100, *, checkpoint: Path | None = None
    ) -> Self:
        """Refit the model on resampled subjects, and take its intervals from those fits.

        Controls, cases and others are each resampled among themselves. The estimates stay as they
        are; positions, times and curves get new intervals, which unlike those of `fit` do not
        assume that the model is right.

        Parameters
        ----------
        data : table
            The table that the model was fitted on.
        n_resamples : int, default 100
            The number of resamples. Intervals steady at about 1,000.
        checkpoint : str or path, optional
            A folder that keeps finished refits, so that an interrupted run goes on from where it
            stopped.

        Returns
        -------
        self
            The same model, with the new intervals.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(200, binary=3, random_state=0)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_samples=0).fit(sim.data)
        >>> model = model.set_params(n_jobs=1).bootstrap(sim.data, n_resamples=10)
        >>> bool(model.events_["position_lower"].notna().all())
        True
        """
        settings.check(n_resamples=n_resamples)
        self.result_ = bootstrapped(
            clone(self)._refitter(self._result),
            as_table(data),
            n_resamples,
            seed=self.random_state,
            n_jobs=self.n_jobs,
            progress=self.progress,
            checkpoint=checkpoint,
        )
        return self

    def set_aside(self, data: Table, *, training: bool = False) -> pd.DataFrame:
        """List the cells of a table that are taken to be wrong, and so treated as missing.

        Parameters
        ----------
        data : table
            One row a visit. A fitted model judges it as `predict` does.
        training : bool, default False
            Judge it as `fit` does: against itself, and with each subject's later visits too. A
            model that is not fitted always does so.

        Returns
        -------
        pandas.DataFrame
            A row for each cell: the `row` of `data`, its `column`, its `value` and the `reason`.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> model = dpm.TEBM("log(bili) + albumin", subject="id", time="years")
        >>> model.set_aside(dpm.datasets.load_pbc())
            row   column  value               reason
        0  1138  albumin   8.01  far from the cohort
        1  1162  albumin   6.82  far from the cohort
        """
        if training or not hasattr(self, "result_"):
            return design_of(self, data).screen_training(data).table
        return self._result.design.screen(data).table

    @property
    def events_(self) -> pd.DataFrame:
        """A row for each subtype and event, in order."""
        return self._result.event_table()

    @property
    def markers_(self) -> pd.DataFrame:
        """A row for each marker: its kind, direction, count and how well it separates."""
        return self._result.marker_table()

    @property
    def fractions_(self) -> Floats:
        """The share of each subtype, largest first."""
        return self._result.fractions.copy()

    @property
    def log_likelihood_(self) -> float:
        """The log-likelihood of the training cohort, with all its constants."""
        return self._result.log_likelihood

    @property
    def diagnostics_(self) -> dict[str, float]:
        """How many starts found the best fit and, if sampled, effective sample size and R-hat."""
        return dict(self._result.diagnostics)

    @property
    def submodels_(self) -> list[Self]:
        """The fitted models with one subtype, two, and so on, up to one fewer than this one."""
        fewer = self._result.submodels
        return [self._from_result(replace(fit, submodels=fewer[:n])) for n, fit in enumerate(fewer)]

    def summary(self) -> "Summary":
        """Summarise the findings, the data that were used, and the checks.

        Returns
        -------
        Summary
            Text when printed, and HTML in a notebook.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(200, binary=3, random_state=0)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_samples=0).fit(sim.data)
        >>> "Log-likelihood" in str(model.summary())
        True
        """
        from dpmstat.display.family import summarise

        return summarise(self._result)

    def plot(self, kind: str | None = None, data: Table = None, **options: Any) -> "Figure":
        """Draw one kind of plot.

        Parameters
        ----------
        kind : str, optional
            Which plot, such as "positions", "timeline" or "trajectories". By default the first that
            the model has. An unknown kind is an error that lists the others.
        data : table, optional
            Visits, for the plots about subjects. A fit keeps no rows of its own.
        **options : dict
            What the kind takes: `subject` for one subject's plot, and `horizon` for how far it
            looks ahead.

        Returns
        -------
        matplotlib.figure.Figure
            It shows by itself in a notebook; a script calls its `savefig` or `show`.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(200, binary=3, random_state=0)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_samples=0).fit(sim.data)
        >>> model.plot("stages").savefig("stages.png")
        """
        from dpmstat.display import plots

        return plots.draw(self._result, kind, **self._inputs(kind, data, **options))

    def plot_data(
        self, kind: str | None = None, data: Table = None, **options: Any
    ) -> pd.DataFrame:
        """Give the numbers behind a plot.

        Parameters
        ----------
        kind : str, optional
            Which plot, such as "positions", "timeline" or "trajectories". By default the first that
            the model has. An unknown kind is an error that lists the others.
        data : table, optional
            Visits, for the plots about subjects. A fit keeps no rows of its own.
        **options : dict
            What the kind takes: `subject` for one subject's plot, and `horizon` for how far it
            looks ahead.

        Returns
        -------
        pandas.DataFrame
            A tidy table, from which `plot` draws.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(200, binary=3, random_state=0)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_samples=0).fit(sim.data)
        >>> "probability" in model.plot_data("positions")
        True
        """
        from dpmstat.display import plots

        return plots.table(self._result, kind, **self._inputs(kind, data, **options))

    def report(
        self, path: Path, data: Table = None, *, validation: "Validated | None" = None
    ) -> None:
        """Write one HTML page with the findings, figures, checks and a methods paragraph.

        The page needs no network, and shows no cell of under five subjects.

        Parameters
        ----------
        path : str or path
            The file to write. An existing file is replaced only if it is of the same kind.
        data : table, optional
            Visits to stage and plot too, as aggregates.
        validation : Validation, optional
            What `validate` found for this model, to show with its plots.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(200, binary=3, random_state=0)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_samples=0).fit(sim.data)
        >>> model.report("report.html")
        """
        from dpmstat.display import report

        report.write(self._result, path, validation=validation, **self._inputs("report", data))

    def save(self, path: Path) -> None:
        """Write the model file, which `load` opens and which holds no subject's row.

        Parameters
        ----------
        path : str or path
            The file to write. An existing file is replaced only if it is of the same kind.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(200, binary=3, random_state=0)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_samples=0).fit(sim.data)
        >>> model.save("model.dpm")
        """
        from dpmstat import storage

        storage.save(self._result, path)

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments as given, which is all that scikit-learn lets it do."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def _fitted_visits(self, cohort: Cohort) -> Cohort:
        """The visits that the model is about."""
        return cohort

    def _check_whole(self, design: Design, cohort: Cohort) -> None:
        """Refuse a cohort that cannot support the model. Its folds and resamples are not asked."""

    @property
    def _may_refuse_fit(self) -> bool:
        """Whether `_check_fit` has anything to check."""
        return False

    def _check_fit(self, fit: Any) -> None:
        """Refuse a fit that would mislead. Those of folds and resamples are not asked."""

    def _held_out(self, data: Table) -> Floats:
        """[subject]: the log-likelihood by which cross-validation judges the model."""
        return self._log_predictive(self._judged_visits(data))

    def _judged_visits(self, data: Table) -> Cohort:
        """The visits of `data` that `_held_out` scores."""
        return self._cohort(data)

    def _log_predictive(self, visits: Cohort) -> Floats:
        """[subject]: `_held_out`, of those visits."""
        return self._log_likelihoods(visits)

    def _samples_in_folds(self, design: Design) -> int:
        """The `n_samples` that `_held_out` needs."""
        return 0

    @classmethod
    def _from_result(cls, result: Fit, **overrides: Any) -> Self:
        model = cls(**(result.settings | overrides))
        model.result_ = result
        return model

    @property
    def _result(self) -> Fit:
        if not hasattr(self, "result_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted: call fit(data) first.")
        return self.result_

    def _prepare(
        self, data: Table, like: Design | None = None, warn: bool = False
    ) -> tuple[Design, Cohort]:
        settings.check(**self.get_params(deep=False))
        roles = Roles(
            subject=self.subject,
            time=self.time,
            diagnosis=self.diagnosis,
            control=_labels(self.control),
            case=_labels(self.case),
        )
        return prepare(data, self.formula, roles, like=like, warn=warn, **self._preparation())

    def _fit(self, design: Design, cohort: Cohort) -> Fit:
        """The fit of a prepared cohort, holding those with fewer subtypes."""
        with one_blas_thread(), bar(0, "Fitting", self.progress) as shown:
            pool = SeededPool(self.random_state, self._n_threads(cohort), shown)
            *fewer, most = self._estimate(design, cohort, pool)
        return replace(most, submodels=tuple(fewer))

    def _n_threads(self, cohort: Cohort) -> int | None:
        return self.n_jobs

    @property
    def _n_subtypes(self) -> int:
        return int(getattr(self, "n_subtypes", 1))

    def _header(self, design: Design, n_subtypes: int) -> dict[str, Any]:
        """The fields that every result starts with."""
        given = settings.plain(self.get_params(deep=False))
        return {
            "model": type(self).__name__,
            "settings": given | {"n_subtypes": n_subtypes} if "n_subtypes" in given else given,
            "version": __version__,
            "design": design,
        }

    def _cohort(self, data: Table, accept_scale: bool = False) -> Cohort:
        cohort = self._result.design.apply(data, accept_scale=accept_scale, warn=self._warns)
        if not cohort.n_visits:
            raise DataError("The table has no rows.")
        if self._links_visits:
            return cohort
        each = np.arange(cohort.n_visits + 1)
        return replace(cohort, starts=each, subjects=cohort.subjects[cohort.subject_of])

    def _inputs(self, kind: str | None, data: Table, **options: Any) -> dict[str, Any]:
        """What a plot or report gets besides the result: about subjects, only from `data`."""
        if data is None:
            return options
        design = self._result.design
        column = design.roles.diagnosis
        labelled = column is not None and column in Columns.of(as_table(data))
        cohort = design.apply(data, diagnosis=labelled)
        cohort = cohort.select_visits(~cohort.is_repeat)
        return {"cohort": cohort, "predictions": self.predict(data).iloc[cohort.rows], **options}


def _labels(labels: Labels) -> tuple[str, ...]:
    if labels is None:
        return ()
    listed = settings.plain(labels)
    return tuple(str(label) for label in (listed if isinstance(listed, list) else [listed]))


def by_row(table: pd.DataFrame, cohort: Cohort, data: Table) -> pd.DataFrame:
    """Put a table with a row for each visit of `cohort` back in the order and index of `data`."""
    return table.iloc[np.argsort(cohort.rows)].set_axis(as_table(data).index)


def with_typicality(table: pd.DataFrame, typicality: Floats, cohort: Cohort) -> pd.DataFrame:
    """Add typicality[visit] as the last column. A copy of a visit, which adds no evidence and so
    has none of its own, takes that visit's."""
    is_copy = cohort.is_repeat & ~cohort.observed.any(axis=0)
    original = np.maximum.accumulate(np.where(is_copy, 0, np.arange(cohort.n_visits)))
    return table.assign(typicality=typicality[original])


M = TypeVar("M", bound=Model)


def design_of(model: Model, data: Table, *, whole: bool = False) -> Design:
    """The kinds, directions, levels and thresholds that `model` would settle on `data`.

    With `whole`, `data` is all of a cohort about to be fitted in parts, and is checked as by `fit`.
    """
    if not isinstance(model, Model):
        raise DataError(f"Expected a dpmstat model such as EBM(...), not {type(model).__name__}.")
    design, cohort = model._prepare(data)
    if whole:
        model._check_whole(design, cohort)
    return design


def visit_by_visit(model: M) -> M:
    """A fitted `model` that reads each visit's markers without those of the subject's others."""
    twin = copy(model)
    twin._links_visits = False
    return twin


def refit(model: M, data: Table, like: Design, **overrides: Any) -> M:
    """A clone of `model` fitted to a fold or resample, with the events of `like`."""
    known = {name: value for name, value in overrides.items() if name in model.get_params(False)}
    twin: M = clone(model).set_params(**known)
    twin.result_ = twin._fit(*twin._prepare(data, like))
    twin._warns = False
    return twin
