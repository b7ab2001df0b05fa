"""Posterior means of a joint fit, from the draws that have one order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.model.noise import Noise
from dpmstat.events.model.parameters import Parameters
from dpmstat.events.sampler.chain import ChainRun, JointDraw
from dpmstat.events.sampler.joint_markers import JointMarkers, MarginValues
from dpmstat.markers.marker_models import MarkerModel


@dataclass(frozen=True, eq=False)
class JointModel:
    """All that the likelihood of a joint fit depends on."""

    marker_models: tuple[MarkerModel, ...]
    noise: Noise | None
    """None where there is nothing to correlate."""
    parameters: Parameters


def posterior_mean(markers: JointMarkers, group: Ints, run: ChainRun, stays: Floats) -> JointModel:
    """Of draws that share their orders, and their mean `SweepRecord.stays`."""
    priors = [draw.parameters.stage_prior.identified(group) for draw in run.draws]
    parameters = run.draws[-1].parameters.with_stage_prior(
        weights=np.mean([each.weights for each in priors], axis=0),
        fraction=np.mean([each.fraction for each in priors], axis=0),
    )
    if parameters.transitions is not None:
        transitions = parameters.transitions
        if transitions.prior.length is not None:
            lengths = [draw.parameters.required_transitions.typical_sojourn for draw in run.draws]
            length = float(np.exp(np.log(lengths).mean()))
            transitions, stays = transitions.with_prior_length(length), stays.copy()
            stays[:, :, 1:] += further_stays(run) * np.array([length, 1])[:, None, None]
        parameters = replace(parameters, transitions=transitions.maximised(stays))
    fields = zip(*(draw.margins for draw in run.draws), strict=True)
    margins = MarginValues(*(np.mean(each, axis=0) for each in fields))
    models = markers.models_at(margins, _share_abnormal(parameters, group))
    return JointModel(models, _mean_noise(run.draws), parameters)


def further_stays(run: ChainRun) -> float:
    """The mean of `JointDraw.further_stays`."""
    return float(np.mean([draw.further_stays for draw in run.draws]))


def _share_abnormal(parameters: Parameters, group: Ints) -> Floats:
    """[marker]: of the subjects, at entry."""
    weights = parameters.stage_prior.pooled(group).weights[:, 0]
    later = weights[:, ::-1].cumsum(axis=1)[:, ::-1]
    first_events = parameters.position[:, parameters.emissions.layout.first[:-1]]
    return np.asarray(parameters.fraction @ np.take_along_axis(later, first_events, axis=1))


def _mean_noise(draws: Sequence[JointDraw]) -> Noise | None:
    offset = np.sqrt(np.mean([draw.offset**2 for draw in draws], axis=0))
    passing, lasting = ([getattr(draw, name) for draw in draws] for name in ("passing", "lasting"))
    drift = np.mean([draw.drift for draw in draws], axis=0)
    noise = Noise(
        drift=drift, passing=_mean_loadings(passing), lasting=_mean_loadings(lasting), offset=offset
    )
    return noise if noise.passing.size or offset.any() else None


def _mean_loadings(draws: Sequence[Floats]) -> Floats:
    """Loadings whose covariance is the leading part of the draws' mean covariance.

    Factors can be rotated, so the loadings themselves cannot be averaged.
    """
    n_factors, stacked = draws[0].shape[1], np.hstack(draws) / np.sqrt(len(draws))
    if not n_factors:
        return draws[0]
    vectors, values, _ = np.linalg.svd(stacked, full_matrices=False)
    loadings = (vectors * values)[:, :n_factors]
    return np.asarray(
        loadings * np.where(loadings.sum(axis=0) < 0, -1, 1) * stacked.any(axis=1)[:, None]
    )
