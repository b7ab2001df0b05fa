"""The data, reduced to the features in which a visit's log-likelihood is linear for any order.

A step marker at level l has log p(x | l) = log p(x | 0) + the sum of its first l log-ratios
log p(x | j) / p(x | j - 1). A z-score with mean m has log p = log p(z | 0) + m z - m^2 / 2. So
the log-ratios and z-scores are features, and the terms at level 0 add up to a *base*.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.cohort import is_observed
from dpmstat.events.model.layout import EventLayout
from dpmstat.markers.marker_models import LOG_ROOT_2PI, MarkerModel, ZScore

IMPOSSIBLE = -1e5
"""Stands for the logarithm of a zero likelihood, so that differences stay finite."""
_CACHE_CELLS = 2**19
"""About how many numbers the work on one batch may hold."""


@dataclass(frozen=True, eq=False)
class Features:
    """All that the engine sees of a cohort. Visits are grouped by subject, in order of time."""

    layout: EventLayout
    values: Floats
    """[feature, visit]: see `EventLayout.rows_of`. Zero where a value is missing."""
    base: Floats
    """[visit]: the part of the log-likelihood that no parameter changes."""
    starts: Ints
    """[subject + 1]: where each subject's visits start."""
    time: Floats
    """[visit]"""
    group: Ints
    """[subject]: which stage weights apply."""

    @property
    def n_subjects(self) -> int:
        return len(self.group)

    @property
    def n_visits(self) -> int:
        return len(self.base)

    @property
    def is_linked(self) -> bool:
        """Whether any subject has several visits."""
        return self.n_visits > self.n_subjects

    @cached_property
    def subject_of(self) -> Ints:
        """[visit]"""
        return np.repeat(np.arange(self.n_subjects), np.diff(self.starts))

    @cached_property
    def elapsed(self) -> Floats:
        """[visit]: time since the subject's previous visit, 0 at the first."""
        elapsed = np.diff(self.time, prepend=0)
        elapsed[self.starts[:-1]] = 0
        return elapsed

    @cached_property
    def gaps(self) -> tuple[Floats, Ints]:
        """The distinct elapsed times, rising, and which of them each visit has."""
        return np.unique(self.elapsed, return_inverse=True)

    def select(self, subjects: Bools) -> Self:
        """The subjects in a mask, with all their visits."""
        return self._taking(subjects, subjects[self.subject_of])

    def unlinked(self) -> Self:
        """Each visit as a subject of its own."""
        return replace(self, starts=np.arange(self.n_visits + 1), group=self.group[self.subject_of])

    @cached_property
    def batches(self) -> tuple[Self, ...]:
        """Runs of whole subjects, small enough for their posteriors to stay in the CPU's cache."""
        stages = self.layout.n_events + 1
        # A visit takes some 8 numbers a stage; or a whole matrix, if few visits share a gap.
        few_gaps = len(self.gaps[0]) * stages**2 <= 4 * _CACHE_CELLS
        size = max(_CACHE_CELLS // (8 * stages if few_gaps else stages**2), 16)
        return tuple(
            self._taking(slice(low, high), slice(self.starts[low], self.starts[high]))
            for low, high in subject_runs(self.starts, size)
        )

    def _taking(self, subjects: Bools | slice, visits: Bools | slice) -> Self:
        return replace(
            self,
            values=self.values[:, visits],
            base=self.base[visits],
            starts=np.concatenate([[0], np.diff(self.starts)[subjects].cumsum()]),
            time=self.time[visits],
            group=self.group[subjects],
        )


def subject_runs(starts: Ints, size: int) -> Iterator[tuple[int, int]]:
    """The first and past-the-last subject of each run of about `size` visits."""
    return pairwise(np.unique(np.searchsorted(starts, np.r_[0 : starts[-1] : size, starts[-1]])))


def features_of(
    layout: EventLayout,
    models: Sequence[MarkerModel],
    columns: tuple[Floats, ...],
    starts: Ints,
    time: Floats,
) -> Features:
    """Features from each marker's values, in one group."""
    values, base = np.zeros((layout.n_features, len(time))), np.zeros(len(time))
    for marker, (model, column) in enumerate(zip(models, columns, strict=True)):
        seen, own = is_observed(column), values[layout.rows_of(marker)]
        if isinstance(model, ZScore):
            z = model.scores(column[seen])
            own[0, seen], own[1] = z, ~seen
            base[seen] -= z**2 / 2 + np.log(model.sd) + LOG_ROOT_2PI
        else:
            levels = model.log_likelihood(column[seen])
            levels[np.isneginf(levels)] = IMPOSSIBLE
            own[:, seen] = np.diff(levels, axis=0)
            base[seen] += levels[0]
    group = np.zeros(len(starts) - 1, np.int64)
    return Features(layout, values, base, starts.astype(np.int64), time, group)
