"""The emissions: p(visit | subtype, stage), with markers independent given the stage.

Their parameters are the orders:

    log p(visit | c, k) = base + W[c, k] . features + constant[c, k].

W is 1 for the log-ratio of each step that has happened. For a z-score with mean m it is m, and
the constant is -m^2 / 2, which the feature "missing" takes back.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.model.component import Component
from dpmstat.events.model.features import Features
from dpmstat.events.model.inference import StagePosterior
from dpmstat.events.model.layout import EventLayout, z_means
from dpmstat.events.model.orders import happened


@dataclass(frozen=True, eq=False)
class Emissions(Component):
    """Each subtype's order."""

    layout: EventLayout
    position: Ints
    """[subtype, event]"""

    def log_density(self, batch: Features) -> Floats:
        """[subtype, visit, stage]: log p(visit | subtype, stage) less the base, for inference."""
        return self._log_density(batch, slice(None), slice(None))

    def marker_log_density(self, batch: Features, marker: int) -> Floats:
        """[subtype, visit, stage]: what one marker adds to `log_density`."""
        return self._log_density(batch, slice(marker, marker + 1), self.layout.rows_of(marker))

    def _log_density(self, batch: Features, markers: slice, rows: slice) -> Floats:
        out = np.empty((len(self.position), batch.n_visits, self.layout.n_events + 1))
        for subtype, (weights, constants) in enumerate(self._linear_forms):
            out[subtype] = batch.values[rows].T @ weights[:, rows].T
            out[subtype] += constants[markers].sum(axis=0)
        return out

    @cached_property
    def _linear_forms(self) -> list[tuple[Floats, Floats]]:
        """For each subtype, W[stage, feature] and constant[marker, stage]."""
        layout, forms = self.layout, list[tuple[Floats, Floats]]()
        for position in self.position:
            weights = np.zeros((layout.n_events + 1, layout.n_features))
            weights[:, layout.row] = happened(position)
            constants = np.zeros((layout.n_markers, len(weights)))
            for marker in np.flatnonzero(layout.is_zscore).tolist():
                mean, row = z_means(layout, position, marker), layout.rows_of(marker).start
                weights[:, row], weights[:, row + 1] = mean, mean**2 / 2
                constants[marker] = -(mean**2) / 2
            forms.append((weights, constants))
        return forms

    def statistics(self, batch: Features, posterior: StagePosterior) -> Floats:
        """None: orders are searched for, and not averaged."""
        return np.zeros(0)

    def maximised(self, statistics: Floats) -> Self:
        return self

    def take(self, subtypes: Ints | list[int]) -> Self:
        return replace(self, position=self.position[subtypes])

    def carried(self, old: Ints, new: Ints) -> Self:
        return replace(self, position=new)
