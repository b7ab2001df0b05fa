"""The classic method: search for the most likely orders, sample about them, and converge by EM."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dpmstat.events.estimate import em, linking, mcmc, refine, reporting, search
from dpmstat.events.estimate.diagnostics import chain_diagnostics
from dpmstat.events.estimate.estimator import SMALLER_SHARE, Estimator, EventEstimate
from dpmstat.events.estimate.mcmc import PosteriorSamples
from dpmstat.events.estimate.order_summaries import relabelled
from dpmstat.events.estimate.search import SearchResult
from dpmstat.events.estimate.signal import signal
from dpmstat.events.estimate.timeline import timeline
from dpmstat.events.model.parameters import Parameters
from dpmstat.markers.marker_models import MarkerModel
from dpmstat.parallel.threads import SeededPool

_TOLERANCE = 1e-7
"""Of EM's objective, for reported values."""
MOST_ROUNDS = 5000
"""Of EM, for reported values. A sojourn without a prior can take thousands to settle."""


@dataclass(frozen=True, eq=False)
class ClassicEstimator(Estimator):
    """The papers' estimator, with markers fitted already."""

    marker_models: tuple[MarkerModel, ...]

    def estimates(self, pool: SeededPool) -> Iterator[EventEstimate]:
        if self.options.position is not None:
            fixed = search.at_fixed_orders(self.problem, self.first_model, self.options.position)
            yield self._finish(fixed, None)
            return
        for found in self._search(pool):
            samples = self._sample(found, pool)
            if samples is not None:
                found = reporting.point_estimate(self.problem, found, samples, pool)
            yield self._finish(found, samples)

    def refit(self, fit: Parameters, seed: int, rng: np.random.Generator) -> Parameters:
        """A fresh search or, for a timeline, one from `fit`."""
        problem, is_fixed = self.problem, self.options.position is not None
        if fit.transitions is None:
            if is_fixed:
                return fit
            return relabelled(list(self._search(SeededPool(seed)))[-1].parameters, fit)
        unlinked = self.first_model.restarted_at(fit.position)
        unlinked = unlinked.with_stage_prior(fraction=fit.fraction, weights=fit.stage_prior.weights)
        start = linking.linked(
            problem, unlinked, fit.transitions.sojourn, fit.transitions.prior.length
        )
        if is_fixed:
            return refine.rough_fit(problem, start).parameters
        return (refine.find_ties if problem.ties else refine.ascend)(problem, start, rng).parameters

    def _search(self, pool: SeededPool) -> Iterator[SearchResult]:
        n_subtypes, n_starts = self.options.n_subtypes, self.options.n_starts
        return search.search(self.problem, self.first_model, n_subtypes, n_starts, pool)

    def _sample(self, found: SearchResult, pool: SeededPool) -> PosteriorSamples | None:
        n_samples, n_subtypes = self.options.n_samples, self.options.n_subtypes
        if n_samples is None:
            n_samples = mcmc.default_samples(self.problem, n_subtypes)
            n_samples //= 1 if found.parameters.n_subtypes == n_subtypes else SMALLER_SHARE
        if not n_samples:
            return None
        return mcmc.sample(self.problem, found.parameters, n_samples, pool)

    def _converged(self, parameters: Parameters) -> em.EStep:
        return em.converge(self.problem.features, parameters, _TOLERANCE, MOST_ROUNDS)

    def _finish(self, found: SearchResult, samples: PosteriorSamples | None) -> EventEstimate:
        features, fit = self.problem.features, self._converged(found.parameters)
        by_size, converged = np.argsort(-fit.parameters.fraction, kind="stable"), fit.converged
        fit = em.e_step(features, fit.parameters.take(by_size))
        log_likelihood = float(fit.log_likelihood.sum())
        return EventEstimate(
            marker_models=self.marker_models,
            noise=None,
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
        return float(self._converged(found.serial).log_likelihood.sum())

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
        mixing = chain_diagnostics(samples.position, [] if self.problem.timed else [samples.trace])
        return searched | {"n_samples": samples.n_samples} | mixing
