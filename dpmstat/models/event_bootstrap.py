"""An event model's part in the bootstrap: each refit's order and, in a timeline, its sojourns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.data.cohort import Cohort
from dpmstat.data.prepare.design import Design
from dpmstat.events.estimate import order_summaries, timeline
from dpmstat.events.fitting import EventFitter
from dpmstat.events.model.transitions import event_times
from dpmstat.events.predict import staging
from dpmstat.models.bootstrap import Refit, Refitter
from dpmstat.resampling import intervals
from dpmstat.results.events import EventFit


@dataclass(frozen=True, eq=False)
class EventRefitter(Refitter[EventFit]):
    """Searches afresh, but for a classic timeline, which searches from the fitted order."""

    fitter: Callable[[Design, Cohort], EventFitter]

    @property
    def design(self) -> Design:
        """In a classic fit, bare markers keep the mixture family that it chose."""
        if self.fit.settings["method"] == "joint" or self.fit.settings["markers"]:
            return self.fit.design
        pairs = zip(self.fit.design.markers, self.fit.marker_models, strict=True)
        markers = tuple(
            replace(m, kind="kde" if model.kind == "kde" else "gmm") if m.kind == "auto" else m
            for m, model in pairs
        )
        return replace(self.fit.design, markers=markers)

    @property
    def needs_jackknife(self) -> bool:
        return self.fit.timeline is not None

    @property
    def identity(self) -> tuple[Any, ...]:
        fit = self.fit
        sojourn = fit.timeline and fit.timeline.sojourn
        return fit.marker_models, fit.noise, fit.position, fit.fractions, fit.weights, sojourn

    def log_likelihood(self, design: Design, cohort: Cohort) -> float:
        visits = self.fitter(design, cohort).cohort
        fit = self.fit
        each = staging.log_likelihoods(fit.marker_models, fit.parameters, fit.noise, visits)
        return float(each.sum())

    def refit(self, design: Design, cohort: Cohort, seed: int, rng: np.random.Generator) -> Refit:
        fit, line = self.fit.parameters, self.fit.timeline
        if line is not None:
            fit = replace(
                fit, transitions=fit.required_transitions.with_prior_length(line.prior_sojourn)
            )
        refit = self.fitter(design, cohort).estimator.refit(fit, seed, rng)
        if refit.transitions is None:
            return {"position": refit.position}
        return {"position": refit.position, "sojourn": refit.transitions.sojourn}

    def with_intervals(self, resamples: list[Refit], jackknife: list[Refit]) -> EventFit:
        fit, position = self.fit, np.array([refit["position"] for refit in resamples])
        return replace(
            fit,
            uncertainty="fixed" if fit.uncertainty == "fixed" else "bootstrap",
            position_probability=order_summaries.position_probability(position),
            tie_probability=order_summaries.tie_probability(position),
            timeline=fit.timeline
            and _bca(fit.position, fit.timeline, resamples, jackknife or resamples[:1]),
        )


def _bca(
    fitted_position: Ints,
    line: timeline.Timeline,
    resamples: list[Refit],
    jackknife: list[Refit],
) -> timeline.Timeline:
    """The timeline with BCa intervals: times event by event, sojourns position by position."""

    def measures(results: list[Refit]) -> tuple[Floats, Floats]:
        position, sojourn = (
            np.array([r[name] for r in results]) for name in ("position", "sojourn")
        )
        return event_times(sojourn, position), timeline.comparable_sojourns(
            sojourn, position, fitted_position
        )

    estimates = event_times(line.sojourn, fitted_position), line.sojourn
    times, sojourns = (
        intervals.bca(*each)
        for each in zip(estimates, measures(resamples), measures(jackknife), strict=True)
    )
    return replace(
        line,
        time_lower=times[0],
        time_upper=times[1],
        sojourn_lower=sojourns[0],
        sojourn_upper=sojourns[1],
    )
