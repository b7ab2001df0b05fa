"""A whole model, as one value of each component; and its exact posterior given features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.events.model.component import Component
from dpmstat.events.model.emissions import Emissions
from dpmstat.events.model.features import Features
from dpmstat.events.model.inference import StagePosterior
from dpmstat.events.model.layout import EventLayout
from dpmstat.events.model.orders import existing_stages
from dpmstat.events.model.stage_prior import StagePrior
from dpmstat.events.model.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Parameters:
    """Everything that the likelihood depends on, but the data."""

    emissions: Emissions
    stage_prior: StagePrior
    transitions: Transitions | None = None
    """None where each visit stands alone."""

    @classmethod
    def given(
        cls,
        layout: EventLayout,
        position: Ints,
        fraction: Floats,
        weights: Floats,
        sojourn: Floats | None = None,
    ) -> Self:
        """A finished fit, to predict with. weights and sojourn are [subtype, stage]."""
        return cls(
            Emissions(layout, position),
            StagePrior(fraction, weights[:, None], existing_stages(position)),
            None if sojourn is None else Transitions.under(position, sojourn),
        )

    @property
    def position(self) -> Ints:
        """[subtype, event]"""
        return self.emissions.position

    @property
    def fraction(self) -> Floats:
        """[subtype]"""
        return self.stage_prior.fraction

    @property
    def exists(self) -> Bools:
        """[subtype, stage]: False beyond the last stage of an order with ties."""
        return self.stage_prior.exists

    @property
    def n_subtypes(self) -> int:
        return len(self.position)

    @property
    def n_stages(self) -> Ints:
        """[subtype]"""
        return np.asarray(self.exists.sum(axis=1))

    @property
    def has_orders_only(self) -> bool:
        """Whether nothing but the orders is left to estimate."""
        free = self.n_subtypes > 1 or self.stage_prior.has_free_weights
        return not free and self.transitions is None

    @property
    def required_transitions(self) -> Transitions:
        """`transitions`, for code that only a timeline reaches."""
        assert self.transitions is not None
        return self.transitions

    @property
    def components(self) -> dict[str, Component]:
        """Those that the model has, by the names of their fields."""
        return {name: each for name, each in vars(self).items() if each is not None}

    def map(self, change: Callable[[str, Component], Any]) -> Self:
        """With each component replaced by `change(name, component)`."""
        return type(self)(**{name: change(name, each) for name, each in self.components.items()})

    def posterior(self, batch: Features) -> StagePosterior:
        """Exact inference on one of `Features.batches`."""
        return StagePosterior(
            log_emission=self.emissions.log_density(batch),
            base=batch.base,
            fraction=self.fraction,
            initial=self.stage_prior.initial(batch),
            starts=batch.starts,
            links=None if self.transitions is None else self.transitions.links(batch),
        )

    def log_likelihoods(self, features: Features) -> Floats:
        """[subject]"""
        return np.concatenate([each.log_likelihood for each in self._posteriors(features)])

    def smoothed(self, features: Features) -> Floats:
        """[subtype, visit, stage]: P(subtype, stage | all the subject's visits)."""
        return np.concatenate([each.smoothed for each in self._posteriors(features)], axis=1)

    def _posteriors(self, features: Features) -> Iterator[StagePosterior]:
        return map(self.posterior, features.batches)

    def take(self, subtypes: Ints | list[int]) -> Self:
        """These subtypes, in this sequence."""
        return self.map(lambda _, each: each.take(subtypes))

    def with_twin(self, subtype: int) -> Self:
        """With a copy of one subtype as a new last one, and half its fraction in each."""
        return self.take([*range(self.n_subtypes), subtype])

    def carried_to(self, position: Ints) -> Self:
        """Under other orders, with weights and sojourns moved to the stages most like their own."""
        return self.map(lambda _, each: each.carried(self.position, position))

    def restarted_at(self, position: Ints) -> Self:
        """Any number of new orders, without time, and the stage prior as before any data."""
        return type(self)(
            replace(self.emissions, position=position), self.stage_prior.reset(position)
        )

    def with_emissions(self, **changes: Any) -> Self:
        """With fields of `Emissions` replaced. New orders must have as many stages as the old."""
        return replace(self, emissions=replace(self.emissions, **changes))

    def with_stage_prior(self, **changes: Any) -> Self:
        """With fields of `StagePrior` replaced."""
        return replace(self, stage_prior=replace(self.stage_prior, **changes))
