"""The stage prior: P(subtype c, stage k at the first visit | group g) = f[c] w[c, g, k].

The *fractions* f are shared by all groups. The *weights* w[c, g] have a Dirichlet prior. The
subclasses differ in how they estimate the two from the expected counts n[c, g, k]:

                without time                timeline
    classic     UniformStagePrior           FreeStagePrior
    joint       CrossSectionalStagePrior    DirichletStagePrior
"""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Self, TypeVar

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.events.model.component import Component
from dpmstat.events.model.dirichlet import Counts
from dpmstat.events.model.features import Features
from dpmstat.events.model.inference import StagePosterior
from dpmstat.events.model.orders import existing_stages, stage_maps, transient_stages
from dpmstat.events.model.priors import DEFAULT_PRIORS, EventPriors
from dpmstat.jit.kernel import inlined, subroutine

TINY = 1e-12
"""Added to every count, so that the logarithm of a weight or fraction exists."""

Estimator = TypeVar("Estimator", bound="StagePrior")


@dataclass(frozen=True, eq=False)
class StagePrior(Component):
    """Fractions and weights that are given: the M-step leaves them as they are."""

    fraction: Floats
    """[subtype]"""
    weights: Floats
    """[subtype, group, stage]"""
    exists: Bools
    """[subtype, stage]: False beyond the last stage of an order with ties."""
    concentration: Floats = field(default_factory=lambda: np.ones((1, 3)))
    """[group, (first, each inner, last stage)]: the counts of the weights' Dirichlet prior."""
    priors: EventPriors = DEFAULT_PRIORS

    @classmethod
    def before_data(cls, position: Ints, concentration: Floats, priors: EventPriors) -> Self:
        """Equal fractions, and the weights' prior means."""
        exists = existing_stages(position)
        counts = _pseudo_counts(concentration, exists)
        fraction, weights = np.full(len(exists), 1 / len(exists)), _normalised(counts)
        return cls(fraction, weights, exists, concentration, priors)

    @property
    def n_groups(self) -> int:
        return len(self.concentration)

    @property
    def has_free_weights(self) -> bool:
        """If not, the kernels take the weights to be equal."""
        return self.parameters_per_stage > 0

    def initial(self, batch: Features) -> Floats:
        """[subtype, subject, stage]: P(stage at the first visit | subtype), for inference."""
        return self.weights.take(batch.group, axis=1)

    def statistics(self, batch: Features, posterior: StagePosterior) -> Floats:
        """[subtype, group, stage]: how many subjects started there."""
        return np.asarray(np.eye(self.n_groups)[batch.group].T @ posterior.at_entry)

    def maximised(self, statistics: Floats) -> Self:
        return self

    def take(self, subtypes: Ints | list[int]) -> Self:
        """A subtype that is taken twice shares its fraction between the two."""
        fraction = _normalised(self.fraction[subtypes] / np.bincount(subtypes)[subtypes])
        return replace(
            self, fraction=fraction, weights=self.weights[subtypes], exists=self.exists[subtypes]
        )

    def reset(self, position: Ints) -> Self:
        """As before any data, for these orders."""
        return self.before_data(position, self.concentration, self.priors)

    def carried(self, old: Ints, new: Ints) -> Self:
        """Weight goes to the stage with as many events behind it; a new stage gets a little."""
        fresh, maps = self.reset(new), stage_maps(old, new)
        weights = np.where(maps.any(axis=1, keepdims=True), self.weights @ maps, fresh.weights / 10)
        return replace(self, weights=_normalised(weights), exists=fresh.exists)

    def at_draw(self, position: Ints, fraction: Floats, weights: Floats) -> Self:
        """With the values that a kernel has left, of which only the existing stages' count."""
        exists = existing_stages(position)
        weights = _normalised(weights * exists[:, None])
        return replace(self, fraction=_normalised(fraction), weights=weights, exists=exists)

    def coordinates(self) -> tuple[Floats, Floats]:
        values = np.concatenate([self.fraction, self.weights.ravel()])
        return values, values

    def at_coordinates(self, values: Floats) -> Self:
        fraction, weights = np.split(values, [len(self.fraction)])
        weights = _shares(weights.reshape(self.weights.shape)) * self.exists[:, None]
        return replace(self, fraction=_shares(fraction), weights=weights)

    def group_shares(self, group: Ints) -> Floats:
        """[group]: its share of these subjects."""
        return np.bincount(group, minlength=self.n_groups) / len(group)

    def pooled(self, group: Ints) -> "StagePrior":
        """For a subject whose group is not known, drawn from a cohort with these groups."""
        weights = self.group_shares(group) @ self.weights
        return StagePrior(self.fraction, weights[:, None], self.exists, priors=self.priors)

    def identified(self, group: Ints) -> Self:
        """A draw of the sampler, made identifiable by the constraints that the M-step keeps."""
        return self

    def for_timeline(self) -> "StagePrior":
        """The same values, to be estimated as they are when visits are linked."""
        return self

    def _estimated_by(self, kind: type[Estimator]) -> Estimator:
        return kind(**{each.name: getattr(self, each.name) for each in fields(self)})


class UniformStagePrior(StagePrior):
    """The classic model without time: all stages weigh the same, and f[c] ~ sum of n[c]."""

    def maximised(self, statistics: Floats) -> Self:
        return replace(self, fraction=_shares(statistics.sum(axis=(1, 2))))

    def carried(self, old: Ints, new: Ints) -> Self:
        return replace(self.reset(new), fraction=self.fraction)

    def at_draw(self, position: Ints, fraction: Floats, weights: Floats) -> Self:
        return super().at_draw(position, fraction, np.ones_like(weights))

    def for_timeline(self) -> StagePrior:
        return self._estimated_by(FreeStagePrior)


class FreeStagePrior(StagePrior):
    """The classic timeline: maximum likelihood, w ~ n. Only the sampler uses the Dirichlet."""

    parameters_per_stage = 1

    def maximised(self, statistics: Floats) -> Self:
        weights = _shares(statistics) * self.exists[:, None]
        return replace(self, fraction=_shares(statistics.sum(axis=(1, 2))), weights=weights)


class DirichletStagePrior(StagePrior):
    """The joint timeline: w ~ n + the prior's counts, the posterior mode on the log scale.

    All subtypes look alike in their first stage and in their last, so each of those two has one
    weight, which the subtypes share.
    """

    parameters_per_stage = 1

    def log_prior(self) -> float:
        counts = _pseudo_counts(self.concentration, self.exists)
        some = counts > 0
        return float(counts[some] @ np.log(self.weights[some] / _normalised(counts)[some]))

    def maximised(self, statistics: Floats) -> Self:
        weights = self._sharing_ends(statistics + _pseudo_counts(self.concentration, self.exists))
        return replace(self, fraction=self._fractions(statistics), weights=weights)

    def _fractions(self, counts: Floats) -> Floats:
        return _shares(counts.sum(axis=(1, 2)))

    def _sharing_ends(self, counts: Floats) -> Floats:
        """Weights from counts[subtype, group, stage]: the first and last stages' are pooled over
        subtypes, and each subtype divides the rest in proportion to its own counts."""
        subtypes, last = np.arange(len(counts)), self.exists.sum(axis=1) - 1
        if len(counts) == 1 or (last < 2).any():
            return _shares(counts) * self.exists[:, None]
        at_ends = np.array([counts[:, :, 0], counts[subtypes, :, last]]).sum(axis=1)
        ends = at_ends / counts.sum(axis=(0, 2))
        weights = counts.copy()
        weights[:, :, 0] = weights[subtypes, :, last] = 0
        weights *= (1 - ends.sum(axis=0))[:, None] / weights.sum(axis=2, keepdims=True)
        weights[:, :, 0], weights[subtypes, :, last] = ends
        return weights


class CrossSectionalStagePrior(DirichletStagePrior):
    """The joint model without time. One visit at the first or last stage says nothing of the
    subtype, so the fractions are those of the subjects at the inner stages."""

    def identified(self, group: Ints) -> Self:
        """The sampler divides the first and last stages among subtypes freely: share them again."""
        counts = self.fraction[:, None, None] * self.group_shares(group)[:, None] * self.weights
        counts = (counts + TINY) * self.exists[:, None]
        return replace(self, fraction=self._fractions(counts), weights=self._sharing_ends(counts))

    def for_timeline(self) -> StagePrior:
        return self._estimated_by(DirichletStagePrior)

    def _fractions(self, counts: Floats) -> Floats:
        inner = (counts * transient_stages(self.exists)[:, None])[:, :, 1:]
        return _shares(inner.sum(axis=(1, 2)) + self.priors.subtype_count)


def _pseudo_counts(concentration: Floats, exists: Bools) -> Floats:
    """[subtype, group, stage]: the Dirichlet counts, spread over the stages that exist."""
    column = np.where(transient_stages(exists), 1, 2)
    column[:, 0] = 0
    return np.asarray(concentration[:, column].transpose(1, 0, 2) * exists[:, None])


def _normalised(values: Floats) -> Floats:
    return np.asarray(values / values.sum(axis=-1, keepdims=True))


def _shares(counts: Floats) -> Floats:
    return _normalised(counts + TINY)


@inlined
def counts_of(concentration: Floats, group: int) -> Counts:
    """One group's row of `StagePrior.concentration`."""
    return concentration[group, 0], concentration[group, 1], concentration[group, 2]


@inlined
def propose_transfer(
    n_subtypes: int, widest: float, rng: np.random.Generator
) -> tuple[int, int, float]:
    """A random-walk proposal for the fractions: (to, from, how much), at most `widest` either way.

    It is symmetric and their prior is flat, so the likelihood alone accepts it.
    """
    to = int(rng.random() * n_subtypes)
    source = (to + 1 + int(rng.random() * (n_subtypes - 1))) % n_subtypes
    return to, source, (2 * rng.random() - 1) * widest


@subroutine
def draw_weights(
    occupancy: Floats, counts: Counts, last: int, rng: np.random.Generator, weights: Floats
) -> None:
    """The Gibbs step for one subtype and group: weights ~ Dirichlet(occupancy + counts)."""
    whole = 0.0
    for k in range(last + 1):
        count = counts[0] if k == 0 else counts[2] if k == last else counts[1]
        weights[k] = rng.standard_gamma(occupancy[k] + count) + 1e-30
        whole += weights[k]
    for k in range(last + 1):
        weights[k] /= whole


@subroutine
def draw_concentration(
    occupancy: Floats, least: float, most: float, rng: np.random.Generator, concentration: Floats
) -> None:
    """A Metropolis step on the count that the first group gives each stage after the first.

    That count says how evenly subjects are spread. Its prior is flat in the logarithm, from `least`
    to `most`. The orders must be serial. occupancy is [subtype, group, stage].
    """
    first, now = concentration[0, 0], concentration[0, 1]
    tried = now * math.exp(0.5 * rng.standard_normal())
    if least <= tried < most:
        gain = _log_marginal(occupancy, first, tried) - _log_marginal(occupancy, first, now)
        if -rng.standard_exponential() < gain:
            concentration[0, 1] = concentration[0, 2] = tried


@subroutine
def _log_marginal(occupancy: Floats, first: float, later: float) -> float:
    """The Dirichlet-multinomial log-probability of the first group's stages, as `later` varies."""
    result, whole = 0.0, first + (occupancy.shape[2] - 1) * later
    for c in range(len(occupancy)):
        n = occupancy[c, 0, 0]
        for k in range(1, occupancy.shape[2]):
            n += occupancy[c, 0, k]
            result += math.lgamma(later + occupancy[c, 0, k]) - math.lgamma(later)
        result += math.lgamma(whole) - math.lgamma(whole + n)
    return result
