"""The posteriors of some models that share their marker models and a `Noise`."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from dpmstat.arrays import Ints
from dpmstat.events.model.cells import CellScores, stage_cells
from dpmstat.events.model.features import Features
from dpmstat.events.model.inference import StagePosterior
from dpmstat.events.model.lasting import Beam, LastingPosterior
from dpmstat.events.model.noise import Noise
from dpmstat.events.model.one_visit import DistinctStages, log_densities
from dpmstat.events.model.parameters import Parameters


class Copula:
    """Chooses the recursion, and holds what is the same for every batch.

    Parameters
    ----------
    noise : Noise
    models : sequence of Parameters
        All with transitions, or all without.
    beam : Beam, optional
    """

    def __init__(
        self, noise: Noise, models: Sequence[Parameters], beam: Beam | None = None
    ) -> None:
        self._noise, self._models, self._beam = noise, models, beam or Beam()
        layout = models[0].emissions.layout
        self._orders = [[stage_cells(layout, p) for p in model.position] for model in models]
        # Approximations take the markers in turn, which must not be as the formula lists them.
        self._sequence = np.lexsort((*models[0].position[:, layout.first[:-1]], noise.own))

    def posteriors(
        self, batch: Features, cells: CellScores
    ) -> Iterator[StagePosterior | LastingPosterior]:
        """Each model's, on one of `Features.batches`."""
        lasts = self._noise.lasting_share.any() or self._noise.drift.any()
        if self._models[0].transitions is not None and lasts:
            return self._lasting(batch, cells)
        return self._passing(batch, cells)

    def _lasting(self, batch: Features, cells: CellScores) -> Iterator[LastingPosterior]:
        for model, orders in zip(self._models, self._orders, strict=True):
            yield LastingPosterior(
                cells,
                orders,
                self._noise,
                self._sequence,
                base=batch.base,
                fraction=model.fraction,
                initial=model.stage_prior.initial(batch),
                starts=batch.starts,
                links=model.required_transitions.links(batch),
                elapsed=batch.elapsed,
                beam=self._beam,
            )

    def _passing(self, batch: Features, cells: CellScores) -> Iterator[StagePosterior]:
        """Visits are independent given their stages. Draws of an order share most of theirs."""
        stages, numbers = self._distinct
        densities, each = log_densities(cells, stages, self._noise, self._sequence), iter(numbers)
        for model in self._models:
            shape = model.n_subtypes, batch.n_visits, model.exists.shape[1]
            log_emission = np.full(shape, -np.inf)
            for own, number in zip(log_emission, each, strict=False):
                own[:, : len(number)] = densities[:, number]
            yield StagePosterior(
                log_emission=log_emission,
                base=batch.base,
                fraction=model.fraction,
                initial=model.stage_prior.initial(batch),
                starts=batch.starts,
                links=None if model.transitions is None else model.transitions.links(batch),
            )

    @cached_property
    def _distinct(self) -> tuple[DistinctStages, list[Ints]]:
        return DistinctStages.among([order for orders in self._orders for order in orders])
