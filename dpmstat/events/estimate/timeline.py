"""A fitted timeline, with intervals for its sojourns and event times.

A joint fit's are the posterior's. A classic fit's are Wald intervals on the log scale. Its
parameters are the log-sojourns and, as a nuisance, the logits of P(subtype, first stage |
group). Their observed information H comes from differences of EM's gradient (Fisher's identity),
and from Louis (1982) for the logits. Each variance is the larger of two: the model's, from H^-1,
and the sandwich H^-1 (sum over subjects of score score') H^-1. Times follow by the delta method.
"""

from dataclasses import dataclass, replace

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.events.estimate.em import EStep, e_step
from dpmstat.events.estimate.order_summaries import log_duration
from dpmstat.events.model.features import Features
from dpmstat.events.model.parameters import Parameters
from dpmstat.events.model.priors import EventPriors
from dpmstat.events.model.transitions import event_times
from dpmstat.serialise.tags import stored_as

_Z95 = 1.959963984540054
_STEP = 1e-4
"""Of a log-sojourn, for finite differences."""


@stored_as("Timeline")
@dataclass(frozen=True, kw_only=True, eq=False)
class Timeline:
    """Arrays are [subtype, stage], and an event at position p comes at the end of stage p - 1."""

    sojourn: Floats
    sojourn_lower: Floats
    sojourn_upper: Floats
    informed: Bools
    """Whether the data say more about the sojourn than `EventPriors.informed_stays` would."""
    time_lower: Floats
    """[subtype, event]"""
    time_upper: Floats
    prior_sojourn: float | None
    is_supported: bool = True
    """False if a joint fit's follow-up shows too few events to time them."""


def comparable_sojourns(sojourn: Floats, position: Ints, reference: Ints) -> Floats:
    """[fit, subtype, stage]: each fit's time with as many events behind it as the reference's
    stage has. It is 0 where the fit has those events simultaneous with the next."""
    stages = np.arange(sojourn.shape[-1])
    behind, wanted = (
        (order[..., None, :] <= stages[:, None]).sum(axis=-1) for order in (position, reference)
    )
    return np.asarray(
        ((behind[..., None, :] == wanted[..., None]) * sojourn[..., None, :]).sum(axis=-1)
    )


def posterior_timeline(
    parameters: Parameters,
    sojourn: Floats,
    position: Ints,
    further_stays: float,
    follow_up: float,
    priors: EventPriors,
) -> Timeline:
    """The timeline of `parameters`, with the 95% intervals of draws[draw, subtype, ...].

    Times are compared event by event, and sojourns position by position. The prior gave each stage
    after the first so many further stays, which do not make it `informed`. `follow_up` is the
    longest in the cohort.
    """
    transitions, own = parameters.required_transitions, parameters.position
    stays = comparable_sojourns(sojourn, position, own)

    def bounds(draws: Floats, estimate: Floats) -> tuple[Floats, Floats]:
        lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
        return np.minimum(lower, estimate), np.maximum(upper, estimate)

    times = bounds(event_times(sojourn, position), event_times(transitions.sojourn, own))
    waits = bounds(np.where(transitions.transient, stays, transitions.sojourn), transitions.sojourn)
    spread = np.ma.log(stays).var(axis=0).filled(np.inf)
    information = 1 / np.maximum(spread, 1e-12) - transitions.prior.paths[1]
    information[:, 1:] -= further_stays
    shortest, longest = np.quantile(log_duration(sojourn, position), [0.025, 0.975], axis=0)
    too_long = log_duration(transitions.sojourn, own) - np.log(follow_up)
    is_timed = np.minimum(longest - shortest, too_long) <= np.log(priors.widest_duration)
    return Timeline(
        sojourn=transitions.sojourn,
        sojourn_lower=waits[0],
        sojourn_upper=waits[1],
        informed=transitions.transient & is_timed[:, None] & (information > priors.informed_stays),
        is_supported=bool(is_timed.any()),
        time_lower=times[0],
        time_upper=times[1],
        prior_sojourn=transitions.prior.length,
    )


def timeline(features: Features, fit: EStep, priors: EventPriors) -> Timeline:
    """The timeline of a converged fit, with 95% intervals for its orders as they stand."""
    position, transitions = fit.parameters.position, fit.parameters.required_transitions
    sojourn, transient = transitions.sojourn, transitions.transient
    covariances, information = _covariances(features, fit, priors)

    def interval_factor(gradient: Floats) -> Floats:
        """exp(1.96 SE) of a logarithm with this gradient[..., log-sojourn]."""
        # The sandwich runs small where few cross a stage, so the model's variance is its floor.
        variance = np.max([((gradient @ c) * gradient).sum(axis=-1) for c in covariances], axis=0)
        return np.asarray(np.exp(_Z95 * np.sqrt(variance.clip(0, priors.widest_log_error**2))))

    subtype, stage = np.nonzero(transient)
    times = event_times(sojourn, position)
    is_own = subtype == np.arange(len(times))[:, None, None]
    is_summed = is_own & (stage > 0) & (stage < position[..., None])  # [subtype, event, sojourn]
    time_factor = interval_factor(is_summed * sojourn[transient] / times.clip(1e-300)[..., None])
    sojourn_factor, informed = np.ones(sojourn.shape), np.zeros(sojourn.shape, bool)
    sojourn_factor[transient] = interval_factor(np.eye(len(stage)))
    informed[transient] = information > priors.informed_stays
    return Timeline(
        sojourn=sojourn,
        sojourn_lower=sojourn / sojourn_factor,
        sojourn_upper=sojourn * sojourn_factor,
        informed=informed,
        time_lower=times / time_factor,
        time_upper=times * time_factor,
        prior_sojourn=transitions.prior.length,
    )


def _covariances(
    features: Features, fit: EStep, priors: EventPriors
) -> tuple[tuple[Floats, Floats], Floats]:
    """Of the log-sojourns, by the model and the sandwich; and the data's information on each.

    H is inverted with its eigenvalues made positive and bounded below, since a sojourn that the
    data hardly show leaves it singular. The data's information is 1 / variance, less the prior's.
    """
    transitions = fit.parameters.required_transitions
    cells = list(zip(*np.nonzero(transitions.transient), strict=True))
    n, sojourn_scores, rows = len(cells), [], []
    for cell in cells:
        shifted = e_step(features, _lengthened(fit.parameters, cell))
        sojourn_scores.append((shifted.log_likelihood - fit.log_likelihood) / _STEP)
        rows.append((_gradient(fit) - _gradient(shifted)) / _STEP)
    entry_scores, entry_information = _entry_information(features, fit, priors)
    scores = np.column_stack([*sojourn_scores, entry_scores])
    own, cross = np.split(np.array(rows), [n], axis=1)
    information = np.block([[(own + own.T) / 2, cross], [cross.T, entry_information]])
    from_prior = np.zeros(len(information))
    from_prior[:n] = transitions.rates[transitions.transient] * transitions.prior.paths[0]
    values, vectors = np.linalg.eigh(information + np.diag(from_prior))
    inverse = (vectors / np.maximum(np.abs(values), priors.widest_log_error**-2)) @ vectors.T
    sandwich = inverse @ (scores.T @ scores + np.diag(from_prior)) @ inverse
    return (inverse[:n, :n], sandwich[:n, :n]), 1 / np.diag(inverse)[:n] - from_prior[:n]


def _lengthened(parameters: Parameters, cell: tuple[int, ...]) -> Parameters:
    transitions = parameters.required_transitions
    sojourn = transitions.sojourn.copy()
    sojourn[cell] *= np.exp(_STEP)
    return replace(parameters, transitions=replace(transitions, sojourn=sojourn))


def _gradient(fit: EStep) -> Floats:
    """Of the log-likelihood: in the log-sojourns and then, up to a constant, in the logits."""
    transitions, (time, jumps) = fit.parameters.required_transitions, fit.statistics["transitions"]
    entered = fit.statistics["stage_prior"].swapaxes(0, 1).ravel()
    return np.concatenate([(time * transitions.rates - jumps)[transitions.transient], entered])


def _entry_information(
    features: Features, fit: EStep, priors: EventPriors
) -> tuple[Floats, Floats]:
    """The subjects' scores for the logits; and their information, the complete less the missing."""
    from scipy.linalg import block_diag

    group, stage_prior = features.group, fit.parameters.stage_prior
    posterior = fit.at_entry.swapaxes(0, 1).reshape(len(group), -1)
    scores, blocks = [], []
    for g in range(stage_prior.n_groups):
        chance = (stage_prior.fraction[:, None] * stage_prior.weights[:, g]).ravel()
        own = posterior[group == g]
        scores.append((posterior - chance) * (group == g)[:, None])
        complete = len(own) * (np.diag(chance) - np.outer(chance, chance))
        missing = np.diag(own.sum(axis=0)) - own.T @ own
        blocks.append(complete - missing + priors.entry_information * np.eye(len(chance)))
    return np.hstack(scores), block_diag(*blocks)
