"""What the two curve models share: one engine, with a different shape of curve."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from dpmstat.arrays import Floats
from dpmstat.curves.fitting import CurveFitter, Fitted
from dpmstat.curves.placement import log_likelihoods
from dpmstat.curves.scales import Scales
from dpmstat.curves.search import Workers
from dpmstat.curves.shapes import ShapeName
from dpmstat.data.cohort import Cohort
from dpmstat.data.prepare.design import Design
from dpmstat.data.tables.columns import Columns
from dpmstat.data.tables.frames import as_table
from dpmstat.display.text import count
from dpmstat.errors import warn_user
from dpmstat.models import curve_checks, settings
from dpmstat.models.base import Model, Table, by_row, with_typicality
from dpmstat.models.curve_bootstrap import CurveRefitter
from dpmstat.models.support import with_support
from dpmstat.parallel.threads import SeededPool, raise_if_cancelled
from dpmstat.results.base import Fit
from dpmstat.results.curves import CurveFit

_WORTH_THREADS = 5000
"""With fewer values than this, threads would only wait for each other."""


class CurveModel(Model):
    """What the two curve models share."""

    method: str
    time_shift: bool
    n_starts: int
    result_: CurveFit
    _shape: ClassVar[ShapeName]
    _gives_intervals = True
    """Whether a fit works out its own intervals, which the refit of a resample can spare."""

    def predict(
        self, data: Table, *, retrospective: bool = False, accept_scale: bool = False
    ) -> pd.DataFrame:
        """Give the disease time and subtype of each visit, from the visits so far.

        Parameters
        ----------
        data : table
            A pandas, polars or Arrow table with one row a visit.
        retrospective : bool, default False
            Use each subject's later visits too, as a study of finished follow-up may.
        accept_scale : bool, default False
            Believe every value, even in a table that seems to be in other units or a cell that
            seems wrong.

        Returns
        -------
        pandas.DataFrame
            A row for each row of `data`, with its index: `disease_time`, with its 95% interval and
            SD, `subtype` and its `subtype_probability`, and `n_markers`, the number of markers
            used. `typicality` is the share of training subjects whose markers fit the model worse;
            where it is low, distrust the rest.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> data = dpm.simulate.sigmoids(40, markers=2, n_visits=4, random_state=0).data
        >>> model = dpm.GPPM("m0 + m1", subject="id", time="years", n_starts=1).fit(data)
        >>> bool(model.predict(data)["disease_time"].notna().all())
        True
        """
        cohort, fit = self._cohort(data, accept_scale), self._result
        typicality = np.full(cohort.n_visits, np.nan)
        if fit.misfit is not None:
            typicality = fit.misfit.typicality(fit.residuals(cohort, retrospective))
        table = with_typicality(fit.prediction_table(cohort, retrospective), typicality, cohort)
        return by_row(table, cohort, data)

    def predict_proba(
        self, data: Table, *, retrospective: bool = False, accept_scale: bool = False
    ) -> pd.DataFrame:
        """Give the probability of each subtype at each visit.

        Parameters
        ----------
        data : table
            A pandas, polars or Arrow table with one row a visit.
        retrospective : bool, default False
            Use each subject's later visits too, as a study of finished follow-up may.
        accept_scale : bool, default False
            Believe every value, even in a table that seems to be in other units or a cell that
            seems wrong.

        Returns
        -------
        pandas.DataFrame
            A row for each row of `data`, and a column for each subtype.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> data = dpm.simulate.sigmoids(40, markers=2, n_visits=4, random_state=0).data
        >>> model = dpm.DPMoSt("m0 + m1", subject="id", time="years", n_starts=1).fit(data)
        >>> model.predict_proba(data).columns.tolist()
        [1, 2]
        """
        cohort, fit = self._cohort(data, accept_scale), self._result
        columns = pd.Index(fit.subtypes, name="subtype")
        table = pd.DataFrame(fit.places(cohort, retrospective).subtypes, columns=columns)
        return by_row(table, cohort, data)

    def time_shifts(self, data: Table, *, accept_scale: bool = False) -> pd.DataFrame:
        """Give the shift that turns each subject's time into disease time, from all visits.

        Parameters
        ----------
        data : table
            A pandas, polars or Arrow table with one row a visit.
        accept_scale : bool, default False
            Believe every value, even in a table that seems to be in other units or a cell that
            seems wrong.

        Returns
        -------
        pandas.DataFrame
            A row for each `subject`: the `shift`, its 95% interval from `shift_lower` to
            `shift_upper`, and `shift_sd`.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> data = dpm.simulate.sigmoids(40, markers=2, n_visits=4, random_state=0).data
        >>> model = dpm.GPPM("m0 + m1", subject="id", time="years", n_starts=1).fit(data)
        >>> len(model.time_shifts(data))
        40
        """
        cohort = self._cohort(data, accept_scale)
        first = self._result.prediction_table(cohort, True).iloc[cohort.starts[:-1]]
        columns: dict[str, Any] = {"subject": cohort.subjects}
        for end in ("", "_lower", "_upper"):
            columns[f"shift{end}"] = first[f"disease_time{end}"] - cohort.time[first.index]
        table = pd.DataFrame(columns | {"shift_sd": first["disease_time_sd"]})
        return table.reset_index(drop=True)

    def forecast(
        self, data: Table, horizon: ArrayLike, *, accept_scale: bool = False
    ) -> pd.DataFrame:
        """Forecast each subject's markers.

        Parameters
        ----------
        data : table
            A pandas, polars or Arrow table with one row a visit.
        horizon : float or array_like
            How far ahead of each subject's last visit to look, in the unit of `time`.
        accept_scale : bool, default False
            Believe every value, even in a table that seems to be in other units or a cell that
            seems wrong.

        Returns
        -------
        pandas.DataFrame
            A row for each `subject`, `marker` and `horizon`, with its `time`. `forecast` is the
            expected measurement, in the marker's own units and with the subject's latest
            covariates; `lower` to `upper` should hold 95% of such measurements.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> data = dpm.simulate.sigmoids(40, markers=2, n_visits=4, random_state=0).data
        >>> model = dpm.GPPM("m0 + m1", subject="id", time="years", n_starts=1).fit(data)
        >>> len(model.forecast(data, horizon=[1, 2]))  # 40 subjects, 2 markers, 2 horizons
        160
        """
        horizons = settings.horizons(horizon)
        cohort, fit = self._cohort(data, accept_scale), self._result
        visits = fit.design.screen(data, accept_scale=accept_scale).visits
        return fit.forecast_table(cohort, horizons, fit.design.covariate_effects(visits))

    def trajectories(self, times: ArrayLike | None = None) -> pd.DataFrame:
        """Give each subtype's curves.

        Parameters
        ----------
        times : array_like, optional
            Disease times, by default across the cohort's span.

        Returns
        -------
        pandas.DataFrame
            A row for each `subtype`, `marker` and `time`: the curve's `value`, and its 95% band
            from `lower` to `upper`, which is missing beyond the cohort's times.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> data = dpm.simulate.sigmoids(40, markers=2, n_visits=4, random_state=0).data
        >>> model = dpm.GPPM("m0 + m1", subject="id", time="years", n_starts=1).fit(data)
        >>> len(model.trajectories([-1, 0, 1]))
        6
        """
        return self._result.trajectory_table(times)

    @property
    def _result(self) -> CurveFit:
        result = super()._result
        assert isinstance(result, CurveFit)
        return result

    def _preparation(self) -> dict[str, Any]:
        return {"visits": "all", "curves": True, "disease_time": not self.time_shift}

    def _prepare(
        self, data: Table, like: Design | None = None, warn: bool = False
    ) -> tuple[Design, Cohort]:
        curve_checks.require_clock(as_table(data), self.subject, self.time, self.time_shift)
        return super()._prepare(data, like, warn)

    def _cohort(self, data: Table, accept_scale: bool = False) -> Cohort:
        fit = self._result
        if not fit.scales.shifted:
            Columns.of(as_table(data)).series(str(fit.design.roles.time))
        cohort = super()._cohort(data, accept_scale)
        # A visit is evidence once, even where training had one visit a subject.
        values = tuple(np.where(cohort.is_repeat, np.nan, v) for v in cohort.values)
        return replace(cohort, values=values)

    def _inputs(self, kind: str | None, data: Table, **options: Any) -> dict[str, Any]:
        settings.check(horizon=options.get("horizon"))
        inputs = super()._inputs(kind, data, **options)
        if data is None:
            return inputs
        design = self._result.design
        visits = design.screen(data).visits
        drawn = np.isin(visits.cohort.rows, inputs["cohort"].rows)
        return inputs | {"effects": design.covariate_effects(visits)[:, drawn]}

    def _log_likelihoods(self, cohort: Cohort) -> Floats:
        return self._result.log_likelihoods(cohort)

    def _n_threads(self, cohort: Cohort) -> int | None:
        return self.n_jobs if cohort.observed.sum() >= _WORTH_THREADS else 1

    def _estimate(self, design: Design, cohort: Cohort, pool: SeededPool) -> Iterator[CurveFit]:
        shifted = bool(self.time_shift)
        curve_checks.require_support(design, cohort, shifted, self._n_subtypes)
        scales = Scales.of(cohort, np.array([marker.sign for marker in design.markers]), shifted)
        fitter = CurveFitter(
            visits=scales.visits(cohort),
            scales=scales,
            shape=self._shape,
            n_starts=settings.n_starts(self),
            seed=self.random_state,
            workers=_workers(pool),
            intervals=self._gives_intervals,
        )
        fits = [self._record(design, fitter, f) for f in self._fits(fitter, self._n_subtypes)]
        if stopped := [len(fit.fractions) for fit in fits if not fit.diagnostics["converged"]]:
            warn_user(
                f"The fit with {count(stopped[-1], 'subtype')} ran out of steps, so its curves may "
                "be off their best. Transform skewed markers, or fit fewer subtypes.",
                ConvergenceWarning,
            )
        yield from fits

    def _reviewed(self, fit: CurveFit, cohort: Cohort) -> Fit:
        return with_support(self._from_result(fit), cohort)

    def _refitter(self, fit: CurveFit) -> CurveRefitter:
        return CurveRefitter(fit, self._prepare, self._fit_resample)

    def _fit_resample(self, design: Design, cohort: Cohort, seed: int) -> CurveFit:
        twin = clone(self).set_params(random_state=seed, n_jobs=1, progress=False)
        twin._gives_intervals = False
        fit: CurveFit = twin._fit(design, cohort)
        return fit

    def _fits(self, fitter: CurveFitter, n_subtypes: int) -> Iterator[Fitted]:
        return fitter.joint(n_subtypes, classic=self.method == "classic")

    def _record(self, design: Design, fitter: CurveFitter, fitted: Fitted) -> CurveFit:
        at = fitted.solution.parameters
        return CurveFit(
            **self._header(design, at.n_subtypes),
            fractions=np.exp(at.log_fractions),
            log_likelihood=float(log_likelihoods(at, fitter.scales, fitter.visits).sum()),
            diagnostics=fitted.solution.diagnostics,
            scales=fitter.scales,
            parameters=at,
            description=fitted.description,
            split_probability=fitted.solution.split_probability,
            mixture=fitted.mixture,
        )


def _workers(pool: SeededPool) -> Workers:
    def finish(task: Callable[[], Any], _: np.random.Generator) -> Any:
        result = task()
        pool.tick()
        return result

    def run(tasks: Sequence[Callable[[], Any]]) -> list[Any]:
        pool.begin("Fitting", len(tasks))
        return pool.map(finish, tasks)

    return Workers(run, raise_if_cancelled)
