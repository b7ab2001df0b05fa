"""Turning the engine's estimates into a result that keeps nothing of any subject."""

from typing import Any

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.cohort import Cohort
from dpmstat.errors import DataError
from dpmstat.events.estimate.estimator import EventEstimate
from dpmstat.events.estimate.mcmc import PosteriorSamples
from dpmstat.events.estimate.order_summaries import position_probability, tie_probability
from dpmstat.events.estimate.signal import MOST_VISITS
from dpmstat.events.fitting import EventFitter
from dpmstat.events.model.parameters import Parameters
from dpmstat.events.predict import staging
from dpmstat.markers.histogram import histogram
from dpmstat.results.events import Draws, EventFit, case_control_auc
from dpmstat.results.withholding import pooled_stage_counts

_TRACE_POINTS = 500


def record(
    header: dict[str, Any],
    fitter: EventFitter,
    estimate: EventEstimate,
    averaged: bool,
) -> EventFit:
    """`averaged` keeps draws of the sampler, for predictions to average over."""
    parameters, samples, cohort = estimate.parameters, estimate.samples, fitter.cohort
    draws = parameters.position[None] if samples is None else samples.orders
    fixed = fitter.options.position is not None
    kept = samples.parameters[1::2] if samples and averaged else ()
    exact = _stage_counts(fitter, estimate, kept)
    labels, stage_counts = pooled_stage_counts(*exact)
    converged = estimate.converged and all(
        getattr(r, "converged", True) for r in estimate.marker_models
    )
    return EventFit(
        **header,
        fractions=parameters.fraction,
        log_likelihood=estimate.log_likelihood,
        diagnostics=estimate.diagnostics | {"converged": float(converged)},
        rounds_stage=fitter.options.rounds_stage,
        marker_models=estimate.marker_models,
        noise=estimate.noise,
        position=parameters.position,
        weights=parameters.stage_prior.weights[:, 0],
        uncertainty="fixed" if fixed else "none" if samples is None else "sampler",
        position_probability=position_probability(draws),
        tie_probability=tie_probability(draws),
        trace=_trace(samples),
        draws=_draws(kept) if kept else None,
        timeline=estimate.timeline,
        signal=estimate.signal,
        signal_needed=float(np.log(min(cohort.n_visits, MOST_VISITS))),
        histograms=tuple(
            histogram(m, v, fitter.everyone)
            for m, v in zip(fitter.markers, fitter.everyone.values, strict=True)
        ),
        labels=labels,
        stage_counts=stage_counts,
        auc=case_control_auc(*exact, header["design"].roles),
        serial_log_likelihood=estimate.serial_log_likelihood,
        priors=fitter.options.priors,
    )


def _trace(samples: PosteriorSamples | None) -> Floats:
    if samples is None:
        return np.zeros((0, 0))
    thinned = samples.trace[:, :: -(-samples.trace.shape[1] // _TRACE_POINTS)]
    return np.asarray(thinned - samples.trace.max())


def _draws(draws: tuple[Parameters, ...]) -> Draws:
    return Draws(
        position=np.array([draw.position for draw in draws]),
        fractions=np.array([draw.fraction for draw in draws]),
        weights=np.array([draw.stage_prior.weights[:, 0] for draw in draws]),
    )


def _stage_counts(
    fitter: EventFitter, estimate: EventEstimate, draws: tuple[Parameters, ...]
) -> tuple[tuple[str, ...], Ints]:
    cohort, options, parameters = fitter.everyone, fitter.options, estimate.parameters
    parts = staging.stage(estimate.marker_models, parameters, cohort, draws, noise=estimate.noise)
    runs = [
        {"known": p.known, **p.columns(parameters.fraction, options.rounds_stage, options.priors)}
        for p in parts
    ]
    known, subtype, stage = (
        np.nan_to_num(np.concatenate([run[name] for run in runs])).astype(int)
        for name in ("known", "subtype", "stage")
    )
    _refuse_impossible(cohort, known > 0)
    counted = (known > 0) & cohort.is_first
    labels, label = np.unique(cohort.labels.astype(str)[counted], return_inverse=True)
    n_subtypes, n_stages = parameters.exists.shape
    counts = np.zeros((len(labels), n_subtypes + 1, n_stages), np.int64)
    np.add.at(counts, (label, subtype[counted], stage[counted]), 1)
    return tuple(labels.tolist()), counts


def _refuse_impossible(cohort: Cohort, known: Bools) -> None:
    rows = cohort.rows[~known & cohort.observed.any(axis=0)]
    if len(rows):
        raise DataError(
            f"Likelihoods of zero rule out every stage for {len(rows)} rows, such as row "
            f"{rows.min() + 1}, under the best order. Give misreadings a small likelihood, or an "
            "accuracy below 1."
        )
