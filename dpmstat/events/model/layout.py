"""How events are numbered, and what an order says about each marker at each stage.

A *step* marker has one density for each of its levels. A *z-score* marker is a unit Gaussian about
a mean that moves along a piecewise linear path (Young et al. 2018).
"""

from typing import NamedTuple

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.cohort import Marker
from dpmstat.events.model.orders import happened


class EventLayout(NamedTuple):
    """The events of a model, numbered marker by marker with lower levels first."""

    marker: Ints
    """[event]: whose event it is."""
    first: Ints
    """[marker + 1]: its first event; then the number of events."""
    row: Ints
    """[event]: its row in `Features.values`: a step's log-ratio, or its marker's z-score."""
    is_zscore: Bools
    """[marker]"""
    threshold: Floats
    """[event]: the z-score that it stands for. Not read for step markers."""
    top: Floats
    """[marker]: the z-score at the end of its path. Not read for step markers."""

    @property
    def n_events(self) -> int:
        return len(self.marker)

    @property
    def n_markers(self) -> int:
        return len(self.is_zscore)

    @property
    def n_features(self) -> int:
        return int(self.rows_of(self.n_markers - 1).stop)

    @property
    def n_levels(self) -> Ints:
        """[marker]: one more than its events."""
        return np.diff(self.first) + 1

    def events_of(self, marker: int) -> slice:
        return slice(self.first[marker], self.first[marker + 1])

    def rows_of(self, marker: int) -> slice:
        """Its features: one for each step, or a z-score and then whether that is missing."""
        start, steps = int(self.row[self.first[marker]]), self.events_of(marker)
        return slice(
            start, start + (2 if self.is_zscore[marker] else int(steps.stop - steps.start))
        )


def layout_of(markers: tuple[Marker, ...]) -> EventLayout:
    """Number the events and features of these markers."""
    rows: list[int] = []
    used = 0
    for marker in markers:
        rows += [used] * marker.n_events if marker.at else range(used, used + marker.n_events)
        used += 2 if marker.at else marker.n_events
    counts = [marker.n_events for marker in markers]
    thresholds = [marker.at or np.full(marker.n_events, np.nan) for marker in markers]
    return EventLayout(
        marker=np.repeat(np.arange(len(markers)), counts),
        first=np.cumsum([0, *counts]),
        row=np.array(rows),
        is_zscore=np.array([bool(marker.at) for marker in markers]),
        threshold=np.concatenate(thresholds).astype(float),
        top=np.array([marker.max if marker.at else np.nan for marker in markers], float),
    )


def random_order(layout: EventLayout, rng: np.random.Generator) -> Ints:
    """A serial order, drawn uniformly from those that keep each marker's levels rising."""
    return levels_rising(layout, rng.permutation(layout.n_events) + 1)


def reversed_order(layout: EventLayout, position: Ints) -> Ints:
    """A serial order backwards, but for each marker's own levels."""
    return levels_rising(layout, len(position) + 1 - position)


def levels_rising(layout: EventLayout, position: Ints) -> Ints:
    """A serial order with each marker's positions given to its levels in turn."""
    return position[np.lexsort((position, layout.marker))]


def stage_levels(layout: EventLayout, position: Ints) -> Ints:
    """[stage, marker]: its level, which is how many of its events have happened."""
    return np.add.reduceat(happened(position), layout.first[:-1], axis=1).astype(int)


def z_means(layout: EventLayout, position: Ints, marker: int) -> Floats:
    """[stage]: the mean of a z-score marker, the average of its path at k and k + 1.

    The path runs through (0, 0), each event's (position, threshold) and (K + 1, top).
    """
    events = layout.events_of(marker)
    knots = [0, *position[events], position.max() + 1]
    values = [0, *layout.threshold[events], layout.top[marker]]
    path = np.interp(np.arange(len(position) + 2), knots, values)
    return np.asarray((path[:-1] + path[1:]) / 2)
