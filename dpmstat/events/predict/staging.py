"""The posterior of subtype and stage at new visits, a batch of subjects at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.cohort import Cohort
from dpmstat.events.model.cells import CellScores, cells_of
from dpmstat.events.model.copula import Copula
from dpmstat.events.model.features import IMPOSSIBLE, Features, features_of, subject_runs
from dpmstat.events.model.inference import StagePosterior
from dpmstat.events.model.lasting import Beam, LastingPosterior
from dpmstat.events.model.noise import Noise
from dpmstat.events.model.orders import stage_maps
from dpmstat.events.model.parameters import Parameters
from dpmstat.events.model.priors import EventPriors
from dpmstat.events.predict.residuals import StageResiduals
from dpmstat.markers.marker_models import MarkerModel, has_zeros
from dpmstat.markers.residuals import Residuals

_MOST_FEATURES = 2**21
"""So many numbers are made at a time."""
_ROUGH_BEAM = Beam(splits=12)

_Posterior: TypeAlias = StagePosterior | LastingPosterior


class _Batch(NamedTuple):
    """Some subjects, and their posterior under each draw."""

    features: Features
    observed: Bools
    """[visit, marker]"""
    cells: CellScores | None
    posteriors: Iterator[_Posterior]


@dataclass(frozen=True, eq=False)
class StagedVisits:
    """Consecutive visits of a cohort."""

    probability: Floats
    """[subtype, visit, stage]"""
    known: Bools
    """[visit]: whether any marker speaks for it, and some stage is possible."""
    log_likelihood: Floats
    """[subject]"""
    path: Ints | None
    """[subtype, visit]: the most probable path, where all visits were used."""
    residuals: Residuals | None = None
    """Where they were asked for."""

    def columns(self, fraction: Floats, rounded: bool, priors: EventPriors) -> dict[str, Floats]:
        """The most probable subtype, and the stage within it.

        That is the most probable stage or, if `rounded`, the nearest to the expected one: under
        uneven weights the most probable stage snaps to the crowded ones, and ranks subjects badly.
        """
        membership, visit = self.probability.sum(axis=2), np.arange(len(self.known))
        subtype, stages = membership.argmax(axis=0), np.arange(self.probability.shape[2])
        within, share = self.probability[subtype, visit], membership[subtype, visit]
        stage = within.argmax(axis=1) if self.path is None else self.path[subtype, visit]
        if rounded and self.path is None:
            stage = np.rint(within @ stages / share).astype(int)
        likelihood = membership / fraction[:, None]
        differ = likelihood.max(axis=0) > priors.equal_fit * likelihood.min(axis=0)
        assigned = np.where((stage > 0) & (differ | (len(fraction) == 1)), 1.0, np.nan)
        return {
            "stage": stage.astype(float),
            "stage_probability": within[visit, stage] / share,
            "expected_stage": (self.probability @ stages).sum(axis=0),
            "subtype": (subtype + 1) * assigned,
            "subtype_probability": np.minimum(share, 1) * assigned,
        }


def stage(
    models: tuple[MarkerModel, ...],
    parameters: Parameters,
    cohort: Cohort,
    draws: Sequence[Parameters] = (),
    retrospective: bool = False,
    influence: Floats | None = None,
    *,
    noise: Noise | None = None,
    with_residuals: bool = False,
) -> Iterator[StagedVisits]:
    """Stage each visit from the subject's visits so far or, if `retrospective`, from all.

    With `draws`, the posterior is averaged over them, and given in the stages of `parameters`.
    Without `noise`, markers and visits are independent given the stages; and `influence[marker]`,
    which a file of format 1 holds, multiplies a step marker's log-ratios.
    """
    zeros = any(map(has_zeros, models))
    maps = [_stage_maps(draw, parameters) for draw in draws]
    residuals = StageResiduals(parameters, noise) if with_residuals else None
    batches = _batches(
        models, [parameters, *draws], noise, cohort, influence=influence, scored=with_residuals
    )
    for batch, observed, cells, posteriors in batches:
        posterior = next(posteriors)
        probability = posterior.smoothed if retrospective else posterior.filtered
        if draws:
            probability = np.zeros_like(probability)
            for drawn, own in zip(posteriors, maps, strict=True):
                probability += _mapped(drawn.filtered, own) / len(draws)
        possible = (posterior.log_so_far > IMPOSSIBLE / 2) | (not zeros)
        views = (posterior.filtered, probability) if retrospective else (probability, None)
        yield StagedVisits(
            probability=probability,
            known=_any_seen(batch, observed, retrospective) & possible,
            log_likelihood=_log_likelihood(posterior, zeros),
            path=posterior.viterbi() if retrospective else None,
            residuals=residuals.of(batch, cells, observed, *views) if residuals and cells else None,
        )


def log_predictive(
    models: tuple[MarkerModel, ...],
    draws: Sequence[Parameters],
    cohort: Cohort,
    noise: Noise | None = None,
) -> Floats:
    """[subject]: the log of the likelihood averaged over `draws`."""
    each = _log_likelihoods(models, _batches(models, draws, noise, cohort))
    return np.asarray(np.logaddexp.reduce(each) - np.log(len(draws)))


def log_likelihoods(
    models: tuple[MarkerModel, ...],
    parameters: Parameters,
    noise: Noise | None,
    cohort: Cohort,
    group: Ints | None = None,
    rough: bool = False,
) -> Floats:
    """[subject], under the stage weights of group[subject]. Without time, each visit is one.

    `rough` follows fewer paths through linked visits, which is enough to compare fits.
    """
    beam = _ROUGH_BEAM if rough else None
    batches = _batches(models, [parameters], noise, cohort, group=group, beam=beam)
    return np.asarray(_log_likelihoods(models, batches)[0])


def weighted_like(draw: Parameters, other: Parameters) -> Parameters:
    """A draw with the stage weights of `other`."""
    weights = _mapped(other.stage_prior.weights, _stage_maps(other, draw))
    return draw.with_stage_prior(weights=weights)


def _log_likelihoods(models: tuple[MarkerModel, ...], batches: Iterator[_Batch]) -> Floats:
    """[draw, subject]"""
    zeros = any(map(has_zeros, models))
    return np.hstack([[_log_likelihood(one, zeros) for one in b.posteriors] for b in batches])


def _log_likelihood(posterior: _Posterior, zeros: bool) -> Floats:
    """[subject]: -inf where likelihoods of zero leave no stage."""
    found = posterior.log_likelihood
    return np.where(zeros & (found < IMPOSSIBLE / 2), -np.inf, found)


def _stage_maps(old: Parameters, new: Parameters) -> Floats | None:
    """None between serial orders, whose stages are the same."""
    is_serial = old.exists.all() and new.exists.all()
    return None if is_serial else stage_maps(old.position, new.position)


def _mapped(probability: Floats, maps: Floats | None) -> Floats:
    return probability if maps is None else probability @ maps


def _any_seen(batch: Features, observed: Bools, retrospective: bool) -> Bools:
    """[visit]: whether any of the visits that stage it has a marker."""
    so_far = np.concatenate([[0], np.cumsum(observed.any(axis=1))])
    upto = so_far[batch.starts[1:]][batch.subject_of] if retrospective else so_far[1:]
    return np.asarray(upto > so_far[batch.starts[:-1]][batch.subject_of])


def _batches(
    models: tuple[MarkerModel, ...],
    draws: Sequence[Parameters],
    noise: Noise | None,
    cohort: Cohort,
    *,
    group: Ints | None = None,
    influence: Floats | None = None,
    beam: Beam | None = None,
    scored: bool = False,
) -> Iterator[_Batch]:
    """Only a timeline links visits. Cells are made for a noise, or if `scored`."""
    layout, observed = draws[0].emissions.layout, cohort.observed.T
    starts = np.arange(cohort.n_visits + 1) if draws[0].transitions is None else cohort.starts
    copula = None if noise is None else Copula(noise, draws, beam)
    for low, high in subject_runs(starts, max(_MOST_FEATURES // layout.n_features, 1)):
        run, own_starts = slice(starts[low], starts[high]), starts[low : high + 1] - starts[low]
        columns = tuple(column[run] for column in cohort.values)
        features = features_of(layout, models, columns, own_starts, cohort.time[run])
        if group is not None:
            features = replace(features, group=group[cohort.subject_of[starts[low:high]]])
        if influence is not None:
            features.values[layout.row] *= influence[layout.marker, None]
        cells = cells_of(features, models, columns) if copula or scored else None
        visits = slice(0, 0)
        for batch in features.batches:
            visits = slice(visits.stop, visits.stop + batch.n_visits)
            own = None if cells is None else cells.take(visits)
            independent = (draw.posterior(batch) for draw in draws)
            posteriors = copula.posteriors(batch, own) if copula and own else independent
            yield _Batch(batch, observed[run][visits], own, posteriors)
