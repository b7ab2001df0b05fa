"""What the three event models share: one engine, with different options open."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dpmstat.arrays import Floats
from dpmstat.data.checks.copies import refuse_copies
from dpmstat.data.cohort import Cohort
from dpmstat.data.prepare.design import Design
from dpmstat.errors import DataError
from dpmstat.events.estimate.estimator import EventOptions
from dpmstat.events.estimate.set_up import without_controls
from dpmstat.events.fitting import EventFitter
from dpmstat.events.model.parameters import Parameters
from dpmstat.events.order_argument import read_orders
from dpmstat.events.predict import staging
from dpmstat.models import settings
from dpmstat.models.base import Model, Table, by_row, with_typicality
from dpmstat.models.event_bootstrap import EventRefitter
from dpmstat.models.support import with_support
from dpmstat.parallel.threads import SeededPool, one_blas_thread
from dpmstat.results.base import Fit
from dpmstat.results.events import EventFit
from dpmstat.results.recording import record


class FittedMarkers(pd.DataFrame):
    """The table `markers_`, which carries the fitted markers for another model's `markers=`."""

    _metadata = ["fit"]  # noqa: RUF012
    fit: EventFit

    def __sklearn_clone__(self) -> Self:
        return self


class EventModel(Model):
    """What `EBM`, `SuStaIn` and `TEBM` share."""

    method: str
    simultaneous: bool
    order: Any
    markers: FittedMarkers | None
    fit_controls: bool
    n_starts: int
    n_samples: int | None
    result_: EventFit

    @property
    def _averages(self) -> bool:
        """Whether predictions average over the sampler's draws of the orders."""
        return False

    @property
    def _result(self) -> EventFit:
        result = super()._result
        assert isinstance(result, EventFit)
        return result

    @property
    def markers_(self) -> FittedMarkers:
        """A row for each marker. Pass it as `markers=` to reuse them on another cohort."""
        table = FittedMarkers(self._result.marker_table())
        table.fit = self._result
        return table

    @property
    def positions_(self) -> pd.DataFrame:
        """The probability of each event at each position."""
        return self._result.position_table()

    @property
    def ties_(self) -> pd.DataFrame:
        """The probability that each two events are simultaneous."""
        return self._result.tie_table()

    @property
    def correlations_(self) -> pd.DataFrame:
        """The correlation of each two markers' noise, within a stage."""
        return self._result.correlation_table()

    @property
    def stages_(self) -> pd.DataFrame:
        """The weight of each stage, which `predict` and `score` take as its prior."""
        return self._result.stage_table()

    def predict(
        self, data: Table, *, stage_weights: ArrayLike | None = None, accept_scale: bool = False
    ) -> pd.DataFrame:
        """Give the stage and subtype of each visit, without reading its diagnosis.

        Parameters
        ----------
        data : table
            A pandas, polars or Arrow table with one row a visit.
        stage_weights : array_like, optional
            A weight for each stage from 0, or a row of them for each subtype, in place of the
            training cohort's mix of stages. Use it for a population that is healthier or sicker.
        accept_scale : bool, default False
            Believe every value, even in a table that seems to be in other units or a cell that
            seems wrong.

        Returns
        -------
        pandas.DataFrame
            A row for each row of `data`, with its index: `stage` and its `stage_probability`,
            `expected_stage`, `subtype` and its `subtype_probability`, and `n_markers`, the number
            of markers used. A row without markers has no stage. `typicality` is the share of
            training subjects whose markers fit the model worse; where it is low, distrust the rest.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(200, binary=3, random_state=0)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_samples=0).fit(sim.data)
        >>> bool(model.predict(sim.data)["stage"].between(0, 3).all())
        True
        """
        return self._predictions(data, self._cohort(data, accept_scale), stage_weights)

    def predict_proba(
        self, data: Table, *, stage_weights: ArrayLike | None = None, accept_scale: bool = False
    ) -> pd.DataFrame:
        """Give the probability of each stage at each visit.

        Parameters
        ----------
        data : table
            A pandas, polars or Arrow table with one row a visit.
        stage_weights : array_like, optional
            A weight for each stage from 0, or a row of them for each subtype, in place of the
            training cohort's mix of stages. Use it for a population that is healthier or sicker.
        accept_scale : bool, default False
            Believe every value, even in a table that seems to be in other units or a cell that
            seems wrong.

        Returns
        -------
        pandas.DataFrame
            A row for each row of `data`, and a column for each stage or, with several subtypes, for
            each (subtype, stage). Each row sums to one.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(200, binary=3, random_state=0)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_samples=0).fit(sim.data)
        >>> model.predict_proba(sim.data).shape
        (200, 4)
        """
        cohort = self._cohort(data, accept_scale)
        return self._probabilities(data, cohort, self._staged(cohort, stage_weights))

    def score_samples(self, X: Table, *, stage_weights: ArrayLike | None = None) -> pd.Series:
        """Give the log-likelihood of each subject.

        A model without time scores each subject's first visit.

        Parameters
        ----------
        X : table
            A pandas, polars or Arrow table with one row a visit.
        stage_weights : array_like, optional
            A weight for each stage from 0, or a row of them for each subtype, in place of the
            training cohort's mix of stages. Use it for a population that is healthier or sicker.

        Returns
        -------
        pandas.Series
            The log-likelihood of each subject's markers, in their own units, indexed by subject.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(200, binary=3, random_state=0)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_samples=0).fit(sim.data)
        >>> len(model.score_samples(sim.data))
        200
        """
        cohort = self._cohort(X)
        return pd.Series(
            self._log_likelihoods(cohort, stage_weights), cohort.subjects, name="log_likelihood"
        )

    def score(self, X: Table, y: None = None, *, stage_weights: ArrayLike | None = None) -> float:
        """Give the mean log-likelihood a subject.

        Parameters
        ----------
        X : table
            A pandas, polars or Arrow table with one row a visit.
        y : None, optional
            Ignored; scikit-learn passes it.
        stage_weights : array_like, optional
            A weight for each stage from 0, or a row of them for each subtype, in place of the
            training cohort's mix of stages. Use it for a population that is healthier or sicker.

        Returns
        -------
        float
            The mean of `score_samples`. On subjects that were not fitted, higher is better.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(200, binary=3, random_state=0)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_samples=0).fit(sim.data)
        >>> model.score(sim.data) > model.score(sim.data, stage_weights=[1, 0, 0, 0])
        True
        """
        return float(self.score_samples(X, stage_weights=stage_weights).mean())

    def _fitted_visits(self, cohort: Cohort) -> Cohort:
        return cohort.baseline(self._preparation().get("baseline_window"))

    def _check_whole(self, design: Design, cohort: Cohort) -> None:
        if self.method == "joint" and self.markers is None:
            refuse_copies(design.markers, self._fitted_visits(cohort))

    def _reuse(self) -> dict[str, Any]:
        if self.markers is None:
            return {}
        if not isinstance(self.markers, FittedMarkers):
            raise DataError(
                "markers= takes the markers_ of a fitted event model, unchanged: "
                "markers=other.markers_."
            )
        return {"fixed": self.markers.fit.design}

    def _options(self, design: Design) -> EventOptions:
        n_subtypes = self._n_subtypes
        one_group = self.simultaneous or not hasattr(self, "n_subtypes")
        return EventOptions(
            joint=self.method == "joint",
            ties=bool(self.simultaneous),
            fit_controls=self.fit_controls,
            n_subtypes=n_subtypes,
            n_starts=settings.n_starts(self),
            n_samples=self.n_samples,
            position=None
            if self.order is None
            else read_orders(self.order, design.markers, n_subtypes, one_group),
            marker_models=None if self.markers is None else self.markers.fit.marker_models,
        )

    def _fitter(self, design: Design, cohort: Cohort) -> EventFitter:
        options, visits = self._options(design), self._fitted_visits(cohort)
        measured = np.add.reduceat(visits.observed.any(axis=0), visits.starts[:-1]) > 0
        n_fitted = int(measured.sum()) - (0 if self.fit_controls else int(visits.is_control.sum()))
        if n_fitted < 1:
            raise DataError(
                "Every subject with markers is a control: fit them, with fit_controls=True."
            )
        settings.require_subjects(n_fitted, options.n_subtypes)
        return EventFitter(design.markers, visits, cohort, options)

    def _estimate(self, design: Design, cohort: Cohort, pool: SeededPool) -> Iterator[EventFit]:
        fitter = self._fitter(design, cohort)
        for estimate in fitter.estimator.estimates(pool):
            header = self._header(design, estimate.parameters.n_subtypes)
            yield record(header, fitter, estimate, self._averages)

    def _reviewed(self, fit: EventFit, cohort: Cohort) -> Fit:
        self._check_fit(fit)
        return with_support(self._from_result(fit), cohort)

    def _refitter(self, fit: EventFit) -> EventRefitter:
        return EventRefitter(fit, self._prepare, self._fitter)

    @classmethod
    def _from_result(cls, result: Any, **overrides: Any) -> Self:
        model = super()._from_result(result, **overrides)
        if model.markers is not None:
            model.markers = model.markers_
        return model

    def _header(self, design: Design, n_subtypes: int) -> dict[str, Any]:
        header = super()._header(design, n_subtypes)
        header["settings"]["markers"] = None if self.markers is None else "reused"
        return header

    def _log_likelihoods(self, cohort: Cohort, stage_weights: ArrayLike | None = None) -> Floats:
        parts = self._staged(self._fitted_visits(cohort), stage_weights, to_score=True)
        return np.concatenate([part.log_likelihood for part in parts])

    def _judged_visits(self, data: Table) -> Cohort:
        cohort = self._result.design.apply(data, diagnosis=not self.fit_controls)
        return without_controls(self._fitted_visits(cohort))

    def _log_predictive(self, visits: Cohort) -> Floats:
        """Averaged over the draws, lest a second subtype gain by hedging one uncertain order."""
        fit = self._result
        draws = fit.drawn_parameters or [fit.parameters]
        return staging.log_predictive(fit.marker_models, draws, visits, fit.noise)

    def _samples_in_folds(self, design: Design) -> int:
        """A joint fit's markers are means over its chains, whose error would pass for a subtype."""
        each = 1000 if self.method == "joint" else 300
        return each * sum(marker.n_events for marker in design.markers) * self._averages

    def _staged(
        self,
        cohort: Cohort,
        stage_weights: ArrayLike | None,
        to_score: bool = False,
        retrospective: bool = False,
        with_residuals: bool = False,
    ) -> Iterator[staging.StagedVisits]:
        fit = self._result
        parameters = fit.parameters
        draws, influence = ([], None) if to_score else (fit.drawn_parameters, fit.influence)
        if stage_weights is not None:
            parameters = _reweighted(parameters, stage_weights)
            draws = [staging.weighted_like(draw, parameters) for draw in draws]
        with one_blas_thread():
            yield from staging.stage(
                fit.marker_models,
                parameters,
                cohort,
                draws,
                retrospective,
                influence,
                noise=fit.noise,
                with_residuals=with_residuals,
            )

    def _columns(self, part: staging.StagedVisits, **options: Any) -> dict[str, Floats]:
        fit = self._result
        return part.columns(fit.fractions, fit.rounds_stage, fit.priors)

    def _predictions(
        self,
        data: Table,
        cohort: Cohort,
        stage_weights: ArrayLike | None,
        retrospective: bool = False,
        **options: Any,
    ) -> pd.DataFrame:
        judged = self._result.misfit is not None
        parts = self._staged(
            cohort, stage_weights, retrospective=retrospective, with_residuals=judged
        )
        runs = []
        for part in parts:
            columns = self._columns(part, **options) | {"typicality": self._typicality(part)}
            runs.append({name: np.where(part.known, own, np.nan) for name, own in columns.items()})
        table = pd.DataFrame(
            {name: _column(name, np.concatenate([run[name] for run in runs])) for name in runs[0]}
        )
        table.insert(5, "n_markers", cohort.observed.sum(axis=0))
        return by_row(with_typicality(table, table["typicality"].to_numpy(), cohort), cohort, data)

    def _typicality(self, part: staging.StagedVisits) -> Floats:
        misfit = self._result.misfit
        if misfit is None or part.residuals is None:
            return np.full(len(part.known), np.nan)
        return misfit.typicality([part.residuals])

    def _probabilities(
        self, data: Table, cohort: Cohort, parts: Iterator[staging.StagedVisits]
    ) -> pd.DataFrame:
        exists = self._result.parameters.exists
        runs = [
            np.where(p.known[:, None], p.probability.swapaxes(0, 1)[:, exists], np.nan)
            for p in parts
        ]
        subtype, stage = np.nonzero(exists)
        columns = pd.MultiIndex.from_arrays([subtype + 1, stage], names=["subtype", "stage"])
        table = pd.DataFrame(
            np.concatenate(runs), columns=columns if len(exists) > 1 else columns.droplevel(0)
        )
        return by_row(table, cohort, data)


def _column(name: str, values: Floats) -> Any:
    if name not in ("stage", "subtype", "future_stage"):
        return values
    return pd.arrays.IntegerArray(np.nan_to_num(values).astype(np.int64), np.isnan(values))


def _reweighted(parameters: Parameters, stage_weights: ArrayLike) -> Parameters:
    n_stages = int(parameters.n_stages.max())
    given = np.atleast_2d(np.asarray(stage_weights, float))
    weights = np.zeros(parameters.exists.shape)
    if given.shape in ((1, n_stages), (len(weights), n_stages)):
        weights[:, :n_stages] = given
    weights[~parameters.exists] = 0
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any(axis=1).all():
        raise DataError(
            f"stage_weights= needs {n_stages} weights of zero or more, for stages 0 to "
            f"{n_stages - 1} (or one such row for each subtype), with some on a stage that each "
            "subtype has."
        )
    return parameters.with_stage_prior(
        weights=(weights / weights.sum(axis=1, keepdims=True))[:, None]
    )
