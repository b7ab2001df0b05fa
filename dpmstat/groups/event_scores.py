"""The scores of an event model, from the posterior of subtype and stage at each visit.

At the true stage, a marker's normal score has mean zero. So has any weighted sum of such residuals
once it is averaged over the posterior, whatever is missing. A marker's *level* score weighs all
stages alike. An event's *order* score leaves out those at which no order could change whether it
has happened. Over the rest the marker is too high if the event comes earlier, and too low if later.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import norm

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.cohort import Cohort
from dpmstat.events.model.cells import EXACT, RANGE, UNSCORED, CellScores, cells_of, stage_cells
from dpmstat.events.model.copula import Copula
from dpmstat.events.model.features import Features, features_of
from dpmstat.events.model.layout import EventLayout, stage_levels
from dpmstat.events.model.noise import Noise
from dpmstat.events.model.parameters import Parameters
from dpmstat.events.model.transitions import Transitions
from dpmstat.groups.scores import SubjectScores, entry_weights, hat_basis
from dpmstat.results.events import EventFit

_FARTHEST = 4.0
"""A residual counts as at most so many SDs, so that no wild value decides the test."""
_MOST_RESIDUALS = 2**21
"""So many are held at a time."""


def event_scores(fit: EventFit, cohort: Cohort, diagnosis: Ints) -> SubjectScores:
    """Of the visits that the model is about. Each diagnosis[subject] gets its own stage weights."""
    layout, first, model = fit.layout, cohort.starts[:-1], fit.parameters
    features = features_of(layout, fit.marker_models, cohort.values, cohort.starts, cohort.time)
    cells = cells_of(features, fit.marker_models, cohort.values)

    def posterior(weights: Floats, group: Ints) -> Floats:
        # The weights are of subtype and stage together, so the fractions must add nothing.
        even = np.full(model.n_subtypes, 1 / model.n_subtypes)
        weighted = model.with_stage_prior(fraction=even, weights=weights.swapaxes(0, 1))
        return _smoothed(weighted, fit.noise, replace(features, group=group), cells)

    flat = posterior(model.exists[None] / model.exists.sum(), np.zeros_like(diagnosis))
    weights = entry_weights(flat[:, first].swapaxes(0, 1), diagnosis)
    stages = posterior(weights, diagnosis)
    at_entry = stages[:, first].swapaxes(0, 1)
    places = np.arange(layout.n_events + 1) / fit.position.max(axis=1, keepdims=True)
    basis = hat_basis(places, fit.position.max() + 1)

    expected = np.einsum("cvk,ck->v", stages, places)
    (order, restaging), level = _residual_sums(
        fit, features, cells, stages, places[:, None] - expected[:, None]
    )
    n_values = np.add.reduceat(cohort.observed.T, first, dtype=np.int64)
    lasting = 0.0 if fit.noise is None else fit.noise.lasting_share
    design_effect = 1 + np.maximum(n_values - 1, 0) * lasting
    order, restaging = (
        np.add.reduceat(each, first) / design_effect[:, None, layout.marker]
        for each in (order, restaging)
    )
    scores = SubjectScores(
        order=order,
        restaging=restaging.reshape(len(first), -1),
        noise=np.eye(layout.n_markers) if fit.noise is None else fit.noise.correlation,
        level=np.add.reduceat(level, first) / design_effect,
        entry=np.einsum("ick,ckb->icb", at_entry - weights[diagnosis], basis),
        severity=np.einsum("ick,ck->i", at_entry, places),
        membership=at_entry.sum(axis=2),
        marker=layout.marker,
        measured=n_values > 0,
    )
    if model.transitions is None:
        return scores
    jumps = _excess_jumps(model.transitions, features, stages)
    later = np.einsum("ick,ckb->ib", jumps[..., 1:], basis[:, 1:])
    return replace(
        scores,
        progress=np.c_[jumps[..., 0].sum(axis=1), later],
        pace=later.sum(axis=1),
        followed=np.add.reduceat(cohort.observed.any(axis=0), first, dtype=np.int64) > 1,
    )


def _batches(features: Features) -> Iterator[tuple[Features, slice]]:
    """Each batch, and its visits among all."""
    end = 0
    for batch in features.batches:
        yield batch, slice(end, end := end + batch.n_visits)


def _smoothed(
    model: Parameters, noise: Noise | None, features: Features, cells: CellScores
) -> Floats:
    """[subtype, visit, stage]: its probability, given all the subject's visits."""
    if noise is None:
        return model.smoothed(features)
    copula = Copula(noise, [model])
    each = (next(copula.posteriors(batch, cells.take(own))) for batch, own in _batches(features))
    return np.concatenate([posterior.smoothed for posterior in each], axis=1)


def _residual_sums(
    fit: EventFit, features: Features, cells: CellScores, stages: Floats, deviation: Floats
) -> tuple[Floats, Floats]:
    """Each visit's part in the scores.

    That is [(order, restaging), visit, subtype, event], and the levels' [visit, marker]. `stages`
    and their `deviation` from the expected stage are [subtype, visit, stage].
    """
    layout, noise, centres = fit.layout, fit.noise, _centres(fit, cells)
    order = np.zeros((2, features.n_visits, *fit.position.shape))
    level: Floats = np.zeros((features.n_visits, layout.n_markers))
    for subtype, position in enumerate(fit.position):
        row, mean = stage_cells(layout, position)
        probability, windows = stages[subtype, :, : len(row)], _windows(layout, position)
        is_abnormal = stage_levels(layout, position)[: len(row)] > 0
        drifted = _time_abnormal(features, probability @ is_abnormal) * (
            0.0 if noise is None else noise.drift
        )
        size = max(_MOST_RESIDUALS // row.size, 1)
        for own in (slice(low, low + size) for low in range(0, features.n_visits, size)):
            residual: Floats = centres[own][:, row] - mean - drifted[own, None] * is_abnormal
            is_scored = cells.kind[own] != UNSCORED
            residual = residual.clip(-_FARTHEST, _FARTHEST) * is_scored[:, None]
            if noise is not None:
                residual = _decorrelated(residual, is_scored, noise)
            residual += _likelihood_residuals(fit, features, own, position)
            residual *= probability[own, :, None]
            by_event = residual[..., layout.marker] * windows
            order[0, own, subtype] = by_event.sum(axis=1)
            order[1, own, subtype] = np.einsum(
                "vke,vk->ve", by_event, deviation[subtype, own, : len(row)]
            )
            level[own] += residual.sum(axis=1)
    return order, level


def _centres(fit: EventFit, cells: CellScores) -> Floats:
    """[visit, row]: the normal score or, for a range of them, a standard normal's mean over it."""
    n_rows = np.where(fit.layout.is_zscore, 1, fit.layout.n_levels)
    kind = np.repeat(cells.kind, n_rows, axis=1)
    low, high = (np.exp(norm.logpdf(end) - cells.log_mass) for end in (cells.low, cells.high))
    return np.asarray(np.select([kind == EXACT, kind == RANGE], [cells.low, low - high]))


def _windows(layout: EventLayout, position: Ints) -> Floats:
    """[stage, event]: 1 from the marker's event before, or stage 1, until its event after."""
    same = layout.marker[1:] == layout.marker[:-1]
    start = np.r_[1, np.where(same, position[:-1], 1)]
    end = np.r_[np.where(same, position[1:], np.inf), np.inf]
    stage = np.arange(position.max() + 1)[:, None]
    return np.asarray((start <= stage) & (stage < end), float)


def _time_abnormal(features: Features, abnormal: Floats) -> Floats:
    """[visit, marker]: the expected time since the first visit at which the marker was abnormal,
    if it is by now. abnormal[visit, marker] is the probability of that."""
    so_far = (np.roll(abnormal, 1, axis=0) * features.elapsed[:, None]).cumsum(axis=0)
    so_far -= so_far[features.starts[features.subject_of]]
    return np.asarray(so_far / np.maximum(abnormal, 1e-6))


def _decorrelated(residual: Floats, is_scored: Bools, noise: Noise) -> Floats:
    """residual[visit, stage, marker] times the inverse correlation of the markers that the visit
    has, by Woodbury's identity."""
    loading, precision = noise.loading, is_scored / (1 - noise.common_share)
    scaled = precision[..., None] * loading
    covariance = np.linalg.inv(np.eye(loading.shape[1]) + loading.T @ scaled)
    factors = residual @ scaled @ covariance
    return np.asarray((residual - factors @ loading.T) * precision[:, None])


def _likelihood_residuals(fit: EventFit, features: Features, own: slice, position: Ints) -> Floats:
    """[visit, stage, marker]: for the user's own likelihoods, which have no normal scores; else 0.

    With L the likelihood of each level, (L[l + 1] - L[l - 1]) / L[l] has mean zero at level l. A
    level that does not exist is taken as l.
    """
    layout, n_stages = fit.layout, position.max() + 1
    residual = np.zeros((len(features.base[own]), n_stages, layout.n_markers))
    for m, marker in enumerate(fit.design.markers):
        if marker.kind == "likelihood":
            steps = np.pad(features.values[layout.rows_of(m), own], ((1, 1), (0, 0))).clip(-30, 30)
            by_level = np.exp(steps[1:]) - np.exp(-steps[:-1])
            residual[..., m] = by_level[stage_levels(layout, position)[:n_stages, m]].T
    return residual


def _excess_jumps(transitions: Transitions, features: Features, stages: Floats) -> Floats:
    """[subject, subtype, stage]: how often it was left between visits, less how often the model
    expects from the stage at each visit before."""
    excess = np.zeros_like(stages)
    for batch, own in _batches(features):
        links = transitions.links(batch)
        for subtype, matrices in enumerate(links.matrices):
            now = stages[subtype, own]
            expected = np.einsum("vk,vkj->vj", np.roll(now, 1, axis=0), matrices[links.gap])
            excess[subtype, own] = (expected - now).cumsum(axis=1)
    excess[:, features.starts[:-1]] = 0
    return np.add.reduceat(excess, features.starts[:-1], axis=1).swapaxes(0, 1)
