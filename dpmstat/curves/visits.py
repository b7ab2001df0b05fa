"""Standardised visits, and the grid of disease times from which curves are interpolated at them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints

ENTRIES = np.linspace(0, 1, 64)
"""Where on the axis a subject's first visit may lie. The time shift is integrated over these."""
_STEPS = len(ENTRIES) - 1
_PHASES = 3


class CurveVisits(NamedTuple):
    """Visits, grouped by subject and in order of time."""

    values: Floats
    """[marker, visit]: standardised and rising with disease, NaN where missing."""
    time: Floats
    """[visit]: since the subject's first measurement or, where times are known, on the axis."""
    starts: Ints
    """[subject + 1]: where each subject's visits start."""

    @property
    def n_subjects(self) -> int:
        return len(self.starts) - 1

    @property
    def subject_of(self) -> Ints:
        return np.repeat(np.arange(self.n_subjects), np.diff(self.starts))

    @property
    def repeated(self) -> bool:
        """Whether some subject has some marker measured twice."""
        counts = np.add.reduceat(~np.isnan(self.values), self.starts[:-1], axis=1, dtype=np.int64)
        return bool((counts > 1).any())

    @property
    def measured(self) -> Bools:
        """[visit]: whether it has any marker."""
        return np.asarray(~np.isnan(self.values).all(axis=0))

    @property
    def last_measured(self) -> Floats:
        """[subject]: the time of the last visit with a marker, or else of the first visit."""
        first = self.time[self.starts[self.subject_of]]
        return np.maximum.reduceat(np.where(self.measured, self.time, first), self.starts[:-1])

    def take(self, subjects: Ints) -> "CurveVisits":
        counts = np.diff(self.starts)[subjects]
        starts = np.r_[0, np.cumsum(counts)]
        rows = np.arange(starts[-1]) + np.repeat(self.starts[subjects] - starts[:-1], counts)
        return CurveVisits(self.values.take(rows, axis=1), self.time[rows], starts)

    def chunks(self, size: int) -> Iterator["CurveVisits"]:
        """Whole subjects, about `size` visits at a time."""
        first = np.unique(self.starts[:-1] // size, return_index=True)[1]
        for subjects in np.split(np.arange(self.n_subjects), first[1:]):
            yield self.take(subjects)


class CurveCells(NamedTuple):
    """Each visit's three nearest nodes, for a subject who entered at 0.

    A quadratic B-spline joins them, so the likelihood is smooth in the speed. For the g-th possible
    entry, add g to each node: that makes the sum over entries a loop over contiguous memory.
    """

    first: Ints
    stride: int
    """From one of the three nodes to the next."""
    along: Floats
    """From 0, midway between the first two nodes, to 1, midway between the last two."""
    gain: Floats
    """The derivative of `along` by the speed at which visits move along the axis."""

    def read(self, table: Floats, n_entries: int) -> Floats:
        """From [..., node] to [..., visit, entry]."""
        nodes, along = self.first[:, None] + np.arange(n_entries), self.along[:, None]
        a, b, c = (table[..., nodes + tap * self.stride] for tap in range(3))
        return np.asarray(b + (a - b) * (1 - along) ** 2 / 2 + (c - b) * along**2 / 2)


@dataclass(frozen=True)
class Lattice:
    """Even nodes for visits from `low` to `high` past any entry; beyond, curves are flat."""

    low: int
    high: int
    n_entries: int

    @cached_property
    def nodes(self) -> Floats:
        cells = self.low * _STEPS + np.arange(self._width)
        return np.ravel(cells + (np.arange(_PHASES + 2)[:, None] - 0.5) / _PHASES) / _STEPS

    def locate(self, time: Floats, speed: float) -> CurveCells:
        position = time * speed
        inside = np.minimum(np.maximum(position, self.low), self.high)
        fine = (inside - self.low) * (_STEPS * _PHASES)
        whole = fine.astype(np.int64)
        first = whole % _PHASES * self._width + whole // _PHASES
        gain = time * (inside == position) * (_STEPS * _PHASES)
        return CurveCells(first, self._width, fine - whole, gain)

    @property
    def _width(self) -> int:
        return (self.high - self.low) * _STEPS + self.n_entries
