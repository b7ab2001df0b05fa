"""The transitions: a subject stays in stage k for an exponential time, then enters k + 1.

The mean stay is the stage's *sojourn*, and its rate is 1 / sojourn (Wijeratne et al. 2023). With
expected time T[k] in a stage and J[k] jumps from it, and a prior of a stays of length s, the M-step
is sojourn[k] = (T[k] + a s) / (J[k] + a).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.events.model import birth_chain
from dpmstat.events.model.component import Component
from dpmstat.events.model.dirichlet import shift_between_stages
from dpmstat.events.model.features import Features
from dpmstat.events.model.inference import StagePosterior, VisitLinks
from dpmstat.events.model.orders import existing_stages, stage_maps, transient_stages
from dpmstat.events.model.priors import EventPriors
from dpmstat.jit.kernel import inlined, subroutine

SOJOURN_COUNTS = (1.0, 1.0, 1.0)
"""To the sampler, sojourns are independent exponentials: given their sum, a flat Dirichlet."""


@dataclass(frozen=True)
class SojournPrior:
    """A gamma prior on each rate, as `stays` stays of `length` each; and bounds on the sojourn."""

    length: float | None = None
    """None for maximum likelihood."""
    stays: float = 1.0
    shortest: float = 0.0
    longest: float = np.inf

    @classmethod
    def of(cls, length: float | None, features: Features, priors: EventPriors) -> Self:
        """With bounds that follow the unit of time."""
        gap = features.elapsed.sum() / np.count_nonzero(features.elapsed)
        shortest, longest = priors.shortest_sojourn * gap, priors.longest_sojourn * gap
        return cls(length, priors.prior_stays, shortest, longest)

    @property
    def paths(self) -> tuple[float, float]:
        """The time in a stage, and the jumps from it, that the prior adds to those expected."""
        return (0.0, 0.0) if self.length is None else (self.stays * self.length, self.stays)


@dataclass(frozen=True, eq=False)
class Transitions(Component):
    """Each subtype's pure-birth chain."""

    sojourn: Floats
    """[subtype, stage]. Where a stage is never left, a typical value, for a move to split."""
    transient: Bools
    """[subtype, stage]: whether another stage follows."""
    prior: SojournPrior = SojournPrior()

    parameters_per_stage = 1

    @classmethod
    def under(cls, position: Ints, sojourn: Floats, prior: SojournPrior | None = None) -> Self:
        """These sojourns, for the stages of these orders."""
        return cls(sojourn, transient_stages(existing_stages(position)), prior or SojournPrior())

    @cached_property
    def rates(self) -> Floats:
        """[subtype, stage]: of leaving it."""
        return np.divide(1, self.sojourn, out=np.zeros(self.sojourn.shape), where=self.transient)

    @property
    def typical_sojourn(self) -> float:
        """The mean of the sampler's exponential prior."""
        return float(self.prior.length or np.median(self.sojourn))

    def links(self, batch: Features) -> VisitLinks:
        """The transition matrices between visits, for inference."""
        gaps, which = batch.gaps
        return VisitLinks([birth_chain.transition_matrices(r, gaps) for r in self.rates], which)

    def matrices(self, times: Floats) -> Floats:
        """[subtype, time, from, to]: P(to after that time | from)."""
        rising, back = np.unique(times, return_inverse=True)
        return np.array([birth_chain.transition_matrices(r, rising)[back] for r in self.rates])

    def statistics(self, batch: Features, posterior: StagePosterior) -> Floats:
        """[(time in, jumps from), subtype, stage]: expected between the visits."""
        each = zip(self.rates, posterior.link_gradient, strict=True)
        return np.stack([birth_chain.expected_paths(r, batch.gaps[0], g) for r, g in each], axis=1)

    def maximised(self, statistics: Floats) -> Self:
        (time, jumps), (prior_time, prior_jumps) = statistics, self.prior.paths
        return self._bounded((time + prior_time + 1e-300) / (jumps + prior_jumps + 1e-300))

    def log_prior(self) -> float:
        if self.prior.length is None:
            return 0.0
        ratio = self.rates[self.transient] * self.prior.length
        return float(self.prior.stays * np.sum(np.log(ratio) - ratio + 1))

    def with_prior_length(self, length: float | None) -> Self:
        return replace(self, prior=replace(self.prior, length=length))

    def slowed(self, factor: Floats) -> Self:
        """With each subtype's sojourns multiplied by factor[subtype]."""
        return replace(self, sojourn=self.sojourn * factor[:, None])

    def take(self, subtypes: Ints | list[int]) -> Self:
        return replace(self, sojourn=self.sojourn[subtypes], transient=self.transient[subtypes])

    def carried(self, old: Ints, new: Ints) -> Self:
        """Time goes to the stage with as many events behind it; a new stage gets a little."""
        sojourn = np.einsum("ck,ckj->cj", self.sojourn * self.transient, stage_maps(old, new))
        little = np.median(self.sojourn) / 10
        return self.under(new, np.where(sojourn > 0, sojourn, little), self.prior)

    def coordinates(self) -> tuple[Floats, Floats]:
        return self.sojourn.ravel(), self.transient.ravel() / self.sojourn.shape[1]

    def at_coordinates(self, values: Floats) -> Self:
        return self._bounded(values.reshape(self.sojourn.shape))

    def _bounded(self, sojourn: Floats) -> Self:
        sojourn = np.clip(sojourn, self.prior.shortest, self.prior.longest)
        typical = np.median(sojourn[self.transient])
        return replace(self, sojourn=np.where(self.transient, sojourn, typical))


def stage_times(sojourn: Floats) -> Floats:
    """[..., stage]: when it begins, the first event being time 0.

    The wait before that event depends on who was recruited, so stage 0 is given time 0 too.
    """
    inner = np.cumsum(sojourn[..., 1:-1], axis=-1)
    return np.concatenate([np.zeros((*sojourn.shape[:-1], 2)), inner], axis=-1)


def event_times(sojourn: Floats, position: Ints) -> Floats:
    """[..., event]: when it happens, on the same clock."""
    return np.take_along_axis(stage_times(sojourn), position, axis=-1)


@inlined
def propose_sojourns(sojourn: Floats, last: int, rng: np.random.Generator) -> float:
    """A Metropolis proposal for one subtype, in place; returns its log prior and Hastings ratio.

    The sum of the sojourns stays, so the sampler explores orders at about the pace that EM found.
    That sum includes the last stage's, which no likelihood reads.
    """
    return shift_between_stages(sojourn, SOJOURN_COUNTS, last, rng)


@subroutine
def log_sojourn_prior(sojourn: Floats, last: int, prior: Floats) -> float:
    """The log-density of the sojourns before `last`, under `Workspace.sojourn_prior`."""
    result = 0.0
    for k in range(last):
        stays = prior[0] + (prior[2] if k else 0.0)
        scaled = stays * prior[1] / sojourn[k]
        result += stays * math.log(scaled) - scaled - math.log(sojourn[k]) - math.lgamma(stays)
    return result


@subroutine
def log_prior_excess(sojourn: Floats, last: int, prior: Floats, mean: float) -> float:
    """That, less their log-density as exponentials of this mean. It turns the ratio of a move under
    the second prior into that under the first."""
    result = log_sojourn_prior(sojourn, last, prior) + last * math.log(mean)
    for k in range(last):
        result += sojourn[k] / mean
    return result
