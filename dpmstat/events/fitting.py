"""From a cohort to estimates: set up, search, sample, and settle the reported values in float64."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.data.cohort import Cohort, Marker
from dpmstat.events.estimate import em, linking, mcmc, refine, reporting, search, set_up
from dpmstat.events.estimate.diagnostics import chain_diagnostics
from dpmstat.events.estimate.mcmc import PosteriorSamples
from dpmstat.events.estimate.problem import EventProblem
from dpmstat.events.estimate.search import SearchResult
from dpmstat.events.estimate.signal import signal
from dpmstat.events.estimate.timeline import Timeline, timeline
from dpmstat.events.model.features import Features, features_of
from dpmstat.events.model.layout import layout_of
from dpmstat.events.model.noise import Noise
from dpmstat.events.model.parameters import Parameters
from dpmstat.events.model.priors import DEFAULT_PRIORS, EventPriors
from dpmstat.markers.classic import classic_models, stated_model
from dpmstat.markers.marker_models import MarkerModel
from dpmstat.parallel.threads import SeededPool

_CLASSIC_TOLERANCE, _JOINT_TOLERANCE = 1e-7, 1e-3
"""Of EM's objective, for reported values."""
MOST_ROUNDS = 5000
"""Of EM, for reported values. A sojourn without a prior can take thousands to settle."""


@dataclass(frozen=True, kw_only=True)
class EventOptions:
    """An estimator's settings, as the engine takes them."""

    joint: bool
    """Whether the method is joint, and not classic."""
    ties: bool = False
    timed: bool = False
    """Whether the estimator is a timeline, and so is given every visit."""
    fit_controls: bool = True
    n_subtypes: int = 1
    n_starts: int = 10
    n_samples: int | None = None
    sojourn_prior: float | str | None = "pooled"
    position: Ints | None = None
    """[subtype, event]: orders that are not to be searched for."""
    marker_models: tuple[MarkerModel, ...] | None = None
    """Markers that are not to be fitted."""
    priors: EventPriors = DEFAULT_PRIORS

    @property
    def rounds_stage(self) -> bool:
        """Whether the stage given to a visit is the one nearest its expected stage."""
        return self.joint and not self.timed


@dataclass(frozen=True, kw_only=True, eq=False)
class EventEstimate:
    """A finished fit. Subtypes run largest first, and stage weights are pooled over groups."""

    marker_models: tuple[MarkerModel, ...]
    noise: Noise | None = None
    """None where markers are independent given the stage, as in a classic fit."""
    parameters: Parameters
    log_likelihood: float
    serial_log_likelihood: float | None
    """Where ties were allowed: of the best fit without them."""
    samples: PosteriorSamples | None
    timeline: Timeline | None
    signal: Floats
    diagnostics: dict[str, float]
    converged: bool
    """False if EM ran out of rounds."""


class _Settled(NamedTuple):
    """A fit under its final marker models, with no marker binned."""

    marker_models: tuple[MarkerModel, ...]
    features: Features
    fit: em.EStep


class EventFitter:
    """Fits one cohort.

    Parameters
    ----------
    markers : tuple of Marker
        What the formula says of each.
    cohort : Cohort
        The visits to fit: one a subject, or for a timeline all.
    labelled : Cohort
        Holds the visits that represent the controls and cases, for classic mixtures.
    options : EventOptions

    Attributes
    ----------
    everyone, cohort : Cohort
        The visits given; and those of the subjects that are fitted, which may leave out controls.
    problem : EventProblem
    first_model : Parameters
        See `set_up`.
    """

    def __init__(
        self, markers: tuple[Marker, ...], cohort: Cohort, labelled: Cohort, options: EventOptions
    ) -> None:
        self.markers, self.options, self.everyone = markers, options, cohort
        self.cohort = cohort if options.fit_controls else set_up.without_controls(cohort)
        priors, self._fixed_models = options.priors, options.marker_models
        if options.joint:
            features, self.first_model = set_up.joint(
                markers, self._fixed_models, cohort, options.fit_controls, priors
            )
        else:
            self._fixed_models = self._fixed_models or classic_models(
                markers, labelled, priors.markers
            )
            features, self.first_model = set_up.classic(
                layout_of(markers), self._fixed_models, self.cohort, priors
            )
        self.problem = EventProblem(
            features, priors, options.joint, options.ties, options.sojourn_prior
        )

    def estimates(self, pool: SeededPool) -> Iterator[EventEstimate]:
        """The fits with 1, 2, ... subtypes; with fixed orders, only the last."""
        if self.options.position is not None:
            fixed = search.at_fixed_orders(self.problem, self.first_model, self.options.position)
            yield self._finish(fixed, None)
            return
        for found in self._search(pool):
            samples = self._sample(found, pool)
            if samples is not None:
                found = reporting.point_estimate(self.problem, found, samples, pool)
            yield self._finish(found, samples)

    def best_orders(self, pool: SeededPool) -> Ints:
        """position[subtype, event] from the search alone, for a resample."""
        if self.options.position is not None:
            return self.options.position
        return list(self._search(pool))[-1].parameters.position

    def restart(
        self, start: Parameters, prior_sojourn: float | None, rng: np.random.Generator
    ) -> Parameters:
        """A quick timeline for a resample: refit everything, searching from a finished fit."""
        problem, unlinked = self.problem, self.first_model.restarted_at(start.position)
        weights = start.stage_prior.weights.repeat(unlinked.stage_prior.n_groups, axis=1)
        unlinked = unlinked.with_stage_prior(fraction=start.fraction, weights=weights)
        start = linking.linked(problem, unlinked, start.required_transitions.sojourn, prior_sojourn)
        if self.options.position is not None:
            return refine.rough_fit(problem, start).parameters
        return (refine.find_ties if problem.ties else refine.ascend)(problem, start, rng).parameters

    def _search(self, pool: SeededPool) -> Iterator[SearchResult]:
        n_subtypes, n_starts = self.options.n_subtypes, self.options.n_starts
        return search.search(self.problem, self.first_model, n_subtypes, n_starts, pool)

    def _sample(self, found: SearchResult, pool: SeededPool) -> PosteriorSamples | None:
        """By default the smaller fits on the way get an eighth as many samples."""
        n_samples, n_subtypes = self.options.n_samples, self.options.n_subtypes
        if n_samples is None:
            n_samples = mcmc.default_samples(self.problem, n_subtypes)
            n_samples //= 1 if found.parameters.n_subtypes == n_subtypes else 8
        if not n_samples:
            return None
        return mcmc.sample(self.problem, found.parameters, n_samples, pool, found.rivals)

    def _settle(self, parameters: Parameters) -> _Settled:
        """Put final marker models in the place of tables, and converge the rest under them."""
        features, models, converged = self.problem.features, self._fixed_models, True
        if models is None:
            fit = em.converge(features, parameters, refine.ROUGH / 10)
            parameters, converged = fit.parameters, fit.converged
            learned = parameters.emissions.marker_models(features, parameters.smoothed(features))
            models = tuple(
                learned.get(m) or stated_model(marker, self.options.priors.markers)
                for m, marker in enumerate(self.markers)
            )
        if self.options.joint:
            cohort, parameters = self.cohort, parameters.without_tables()
            features = features_of(
                features.layout, models, cohort.values, cohort.starts, cohort.time
            )
            features = replace(features, group=set_up.groups(cohort))
        tolerance = _JOINT_TOLERANCE if self.options.joint else _CLASSIC_TOLERANCE
        fit = em.converge(features, parameters, tolerance, MOST_ROUNDS)
        return _Settled(models, features, replace(fit, converged=converged and fit.converged))

    def _finish(self, found: SearchResult, samples: PosteriorSamples | None) -> EventEstimate:
        models, features, fit = self._settle(found.parameters)
        by_size, converged = np.argsort(-fit.parameters.fraction, kind="stable"), fit.converged
        fit = em.e_step(features, fit.parameters.take(by_size))
        log_likelihood = reporting.log_likelihood(features, fit)
        return EventEstimate(
            marker_models=models,
            parameters=reporting.pooled(features, fit.parameters),
            log_likelihood=log_likelihood,
            serial_log_likelihood=self._serial_log_likelihood(found, log_likelihood),
            samples=samples and reporting.renumbered(features, samples, by_size),
            timeline=timeline(features, fit, self.options.priors) if self.problem.timed else None,
            signal=signal(features, fit.parameters),
            diagnostics=self._diagnostics(found, samples),
            converged=converged,
        )

    def _serial_log_likelihood(self, found: SearchResult, own: float) -> float | None:
        if found.serial is None:
            return None
        if found.parameters.exists.all():
            return own
        serial = self._settle(found.serial)
        return reporting.log_likelihood(serial.features, serial.fit)

    def _diagnostics(
        self, found: SearchResult, samples: PosteriorSamples | None
    ) -> dict[str, float]:
        if self.options.position is not None:
            return {}
        searched: dict[str, float] = {
            "n_starts": found.n_starts,
            "starts_at_best": found.starts_at_best,
        }
        if samples is None:
            return searched
        # A timeline's log-likelihood follows the drawn sojourns, which are not reported.
        mixing = chain_diagnostics(samples.position, None if self.problem.timed else samples.trace)
        return searched | {"n_samples": samples.n_samples} | mixing
