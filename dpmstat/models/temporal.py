"""The temporal event-based model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dpmstat.arrays import Floats
from dpmstat.data.checks.worsening import require_worsening
from dpmstat.data.cohort import Cohort
from dpmstat.data.prepare.design import Design
from dpmstat.errors import DataError
from dpmstat.events.estimate.estimator import EventOptions
from dpmstat.events.estimate.set_up import without_controls
from dpmstat.events.fitting import EventFitter
from dpmstat.events.predict import forecast
from dpmstat.events.predict.staging import StagedVisits
from dpmstat.models import settings
from dpmstat.models.base import Formula, Labels, Table
from dpmstat.models.event_base import EventModel, FittedMarkers
from dpmstat.models.subtype_table import SubtypeModel
from dpmstat.models.timeline_checks import refuse_carried_forward, refuse_idle_ends
from dpmstat.results.events import EventFit


class TEBM(EventModel, SubtypeModel):
    """The temporal event-based model: the order of events, and the time between them.

    Stages form a continuous-time Markov chain that only moves forward, seen through noisy markers
    at each visit (Wijeratne et al. 2023). Each subtype has its own order and pace. The default
    method also gives each subject a lasting offset in each marker, and lets a mixture marker go on
    worsening after its event.

    Parameters
    ----------
    formula : str or list of str
        The markers and, after ``~``, the covariates to adjust them for, as in ``"log(tau) +
        ordinal(cdr) ~ age + sex"``. A list gives groups of markers their own covariates.
    n_subtypes : int, default 1
        The number of subtypes. Every smaller number is fitted on the way, and kept in `submodels_`.
        `choose_subtypes` says how many the data support.
    subject : str, optional
        The column of subjects' identifiers, which this model needs.
    time : str, optional
        The column of visit times, in any unit, or of dates, which become years. This model needs
        it.
    diagnosis : str, optional
        The column of diagnoses. It informs the fit, and is never read by `predict`.
    control : str, number or list, optional
        The label or labels of controls, on whom covariate effects and z-scores are estimated. A
        control has such a label at every labelled visit.
    case : str, number or list, optional
        The label or labels of cases. Cases against controls show which way each marker worsens.
        Visits with other labels, or none, are fitted too.
    method : {"joint", "classic"}, default "joint"
        "joint" fits the markers' distributions, their correlated noise, the weights of the stages
        and the order together. "classic" is the papers' estimator, which fits the markers first,
        freezes them, and takes them to be independent.
    simultaneous : bool, default False
        Whether several events may share a position in the order.
    order : list, optional
        Fix the order and fit the rest: the events' names from first to last, with a nested list for
        a simultaneous group. With several subtypes, one such list for each.
    markers : pandas.DataFrame, optional
        The `markers_` of another fitted event model, whose adjustment and distributions are reused
        unchanged.
    fit_controls : bool, default True
        With False, controls shape the markers' distributions but not the order.
    sojourn_prior : "pooled", float or None, default "pooled"
        The prior on each stage's mean duration, worth one stay. "pooled" pulls each toward their
        mean, a number is the prior mean in the unit of `time`, and None gives maximum likelihood.
    n_starts : int, default 24
        Random starts of the search for the best fit.
    n_samples : int, optional
        Proposals of the Markov chain that gives the order's uncertainty. By default a joint fit
        samples until its chains converge, within a budget, and a classic fit takes a number that
        suits the problem. 0 gives a quick estimate, without intervals for positions.
    random_state : int or None, default 0
        The seed. One seed gives one result, whatever `n_jobs` is.
    n_jobs : int or None, default -1
        The number of cores to use; -1 is all of them.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one in a terminal or notebook.

    Attributes
    ----------
    events_ : pandas.DataFrame
        A row for each subtype and event, in order: its `position`, with a 95% interval. `time` is
        the mean time since the first event, and `sojourn` the mean wait before this one; both have
        95% intervals. `meaning` gives the event in the table's values, such as "grade reaches 4".
    positions_ : pandas.DataFrame
        The `probability` of each event at each position.
    ties_ : pandas.DataFrame
        The `probability` that each two events are simultaneous.
    stages_ : pandas.DataFrame
        The weight of each stage, which `predict` and `score` take as its prior.
    markers_ : pandas.DataFrame
        A row for each marker: its `kind`, which way is `worse`, how often it was `observed`, its
        `separation` and `misreading` rate, the shares of its noise that are `shared` with other
        markers and `lasting`, its `drift` after its event in SDs by unit of time, and whether it is
        `informative`.
    correlations_ : pandas.DataFrame
        The `correlation` of each two markers' noise within a stage, both counted towards worse.
    fractions_ : numpy.ndarray
        The share of each subtype, largest first.
    log_likelihood_ : float
        The log-likelihood of the training cohort, with all its constants.
    submodels_ : list
        The fitted models with one subtype, two, and so on, up to one fewer than this one.
    diagnostics_ : dict
        How many starts found the best fit, whether a classic fit's EM converged and, after
        sampling, the effective sample size and R-hat.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> sim = dpm.simulate.visits(100, binary=3, random_state=0)
    >>> model = dpm.TEBM(sim.formula, **sim.roles, n_starts=2, n_samples=0).fit(sim.data)
    >>> model.events_["time"].is_monotonic_increasing
    True
    """

    n_subtypes: int
    sojourn_prior: float | str | None

    def __init__(
        self,
        formula: Formula,
        *,
        n_subtypes: int = 1,
        subject: str | None = None,
        time: str | None = None,
        diagnosis: str | None = None,
        control: Labels = None,
        case: Labels = None,
        method: str = "joint",
        simultaneous: bool = False,
        order: Any = None,
        markers: FittedMarkers | None = None,
        fit_controls: bool = True,
        sojourn_prior: float | str | None = "pooled",
        n_starts: int = 24,
        n_samples: int | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
        progress: bool | None = None,
    ) -> None:
        self._store(locals())

    def predict(
        self,
        data: Table,
        *,
        horizon: float | None = None,
        retrospective: bool = False,
        stage_weights: ArrayLike | None = None,
        accept_scale: bool = False,
    ) -> pd.DataFrame:
        """Give the stage, subtype and disease time at each visit, from the visits so far.

        Parameters
        ----------
        data : table
            A pandas, polars or Arrow table with one row a visit.
        horizon : float, optional
            Look this far ahead, in the unit of `time`.
        retrospective : bool, default False
            Use each subject's later visits too, and give the most probable path of stages.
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
            of markers used. A row without markers has no stage. `disease_time` is the expected time
            of the latest event. With `horizon`, `risk` is the chance of advancing at least one
            stage by then, and `future_stage` and `progression_score` are equations 5 and 6 of
            Wijeratne et al. (2023). `typicality` is the share of training subjects whose markers
            fit the model worse; where it is low, distrust the rest.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.visits(100, binary=3, random_state=0)
        >>> model = dpm.TEBM(sim.formula, **sim.roles, n_starts=2, n_samples=0).fit(sim.data)
        >>> bool(model.predict(sim.data, horizon=2)["risk"].dropna().between(0, 1).all())
        True
        """
        settings.check(horizon=horizon)
        cohort = self._cohort(data, accept_scale)
        return self._predictions(data, cohort, stage_weights, retrospective, horizon=horizon)

    def predict_proba(
        self,
        data: Table,
        *,
        retrospective: bool = False,
        stage_weights: ArrayLike | None = None,
        accept_scale: bool = False,
    ) -> pd.DataFrame:
        """Give the probability of each stage at each visit, from the visits so far.

        Parameters
        ----------
        data : table
            A pandas, polars or Arrow table with one row a visit.
        retrospective : bool, default False
            Use each subject's later visits too, as a study of finished follow-up may.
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
        >>> sim = dpm.simulate.visits(100, binary=3, random_state=0)
        >>> model = dpm.TEBM(sim.formula, **sim.roles, n_starts=2, n_samples=0).fit(sim.data)
        >>> model.predict_proba(sim.data).columns.tolist()
        [0, 1, 2, 3]
        """
        cohort = self._cohort(data, accept_scale)
        return self._probabilities(
            data, cohort, self._staged(cohort, stage_weights, retrospective=retrospective)
        )

    def forecast(
        self, data: Table, horizon: ArrayLike, *, accept_scale: bool = False
    ) -> pd.DataFrame:
        """Forecast each subject's events, assuming that the subject survives.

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
            A row for each `subject`, `event` and `horizon`. `probability` is that the event has
            happened by then. `wait` is the expected time until it, 0 if it has happened, and
            `wait_lower` to `wait_upper` hold 95% of such subjects' waits.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.visits(100, binary=3, random_state=0)
        >>> model = dpm.TEBM(sim.formula, **sim.roles, n_starts=2, n_samples=0).fit(sim.data)
        >>> len(model.forecast(sim.data, horizon=[1, 5]))  # 100 subjects, 3 events, 2 horizons
        600
        """
        horizons = settings.horizons(horizon)
        cohort, fit = self._cohort(data, accept_scale), self._result
        runs = [
            np.where(p.known[:, None], p.probability, np.nan) for p in self._staged(cohort, None)
        ]
        latest = np.concatenate(runs, axis=1)[:, cohort.starts[1:] - 1]
        events = np.argsort(fit.position[0], kind="stable")
        chance = forecast.event_probability(fit.parameters, latest, horizons)[:, events]
        waits = [
            forecast.expected_wait(fit.parameters, latest),
            *forecast.wait_quantiles(fit.parameters, latest, (0.025, 0.975)),
        ]
        keys = [cohort.subjects, np.array(fit.events)[events], horizons]
        index = pd.MultiIndex.from_product(keys, names=["subject", "event", "horizon"])
        columns = {
            name: np.repeat(wait[:, events].ravel(), len(horizons))
            for name, wait in zip(("wait", "wait_lower", "wait_upper"), waits, strict=True)
        }
        return pd.DataFrame({"probability": chance.ravel(), **columns}, index).reset_index()

    def _preparation(self) -> dict[str, Any]:
        if self.subject is None or self.time is None:
            raise DataError("A timeline needs to know who was seen when: give subject= and time=.")
        return self._reuse()

    def _check_whole(self, design: Design, cohort: Cohort) -> None:
        super()._check_whole(design, cohort)
        fitted = cohort if self.fit_controls else without_controls(cohort)
        # With no follow-up at all, `_fitter` names that cause.
        if self.method == "joint" and fitted.n_visits > fitted.n_subjects:
            either_way = np.array([direction.rests_on_time for direction in design.directions])
            require_worsening(design.markers, fitted, either_way, str(self.time))
            refuse_carried_forward(design.markers, fitted)

    @property
    def _may_refuse_fit(self) -> bool:
        return self.method == "joint" and self.order is None

    def _check_fit(self, fit: EventFit) -> None:
        if self._may_refuse_fit:
            refuse_idle_ends(fit)

    def _fitted_visits(self, cohort: Cohort) -> Cohort:
        return cohort

    def _options(self, design: Design) -> EventOptions:
        return replace(super()._options(design), timed=True, sojourn_prior=self.sojourn_prior)

    def _fitter(self, design: Design, cohort: Cohort) -> EventFitter:
        fitter = super()._fitter(design, cohort)
        if fitter.cohort.n_visits == fitter.cohort.n_subjects:
            raise DataError(
                "No fitted subject has two visits, so nothing tells how long a stage lasts. Check "
                f"that {self.subject!r} identifies subjects, or fit EBM, which needs no follow-up."
            )
        return fitter

    def _columns(self, part: StagedVisits, **options: Any) -> dict[str, Floats]:
        parameters, columns = self._result.parameters, super()._columns(part)
        columns["disease_time"] = forecast.disease_time(parameters, part.probability)
        if options["horizon"] is None:
            return columns
        return columns | forecast.outlook(
            parameters, part.probability, columns["stage"], options["horizon"]
        )
