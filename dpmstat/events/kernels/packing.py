"""Features laid out for the fast likelihood: float32, base 2, with subjects side by side.

A *block* is 64 subjects of one group, one in each *lane* of a vector. A *slab* is one visit of
each subject of a block. Lanes without a subject, or without that visit, hold missing values.
"""

import math
from typing import NamedTuple

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.model.features import Features
from dpmstat.jit import lanes
from dpmstat.jit.lanes import WIDTH

LOG2E = math.log2(math.e)
_STEEPEST = 500.0
"""The largest log-ratio kept, so that float32 sums keep their small terms."""
_BRIEFEST = 1 / 30
"""A sojourn shorter than this many lower-quartile gaps is scored as this long."""
_SCREENING = 4
"""One block in so many screens proposals."""


class SubjectBlocks(NamedTuple):
    """What the fast likelihood reads of a cohort."""

    features: Floats
    """[slab * feature, lane]: `Features.values`, times log2(e)."""
    elapsed: Floats
    """[slab, lane]: time since the visit before."""
    present: Floats
    """[block, lane]: 1 for a subject, 0 for padding."""
    starts: Ints
    """[block + 1]: where its slabs start."""
    group: Ints
    """[block]"""
    n_screening: int
    """How many blocks, at the front, are a fair sample of the cohort on which a proposal is tried
    before the rest. With a single block there are none."""
    incomplete_zscores: Ints
    """The z-score markers that are missing in some lane."""
    max_rate: float
    """Higher rates are scored as this, which bounds the work of uniformisation."""


class PackedFeatures:
    """The blocks of some features.

    Attributes
    ----------
    blocks : SubjectBlocks
    visits : array [slab, lane]
        The visit there, or -1.
    """

    def __init__(self, features: Features) -> None:
        seats, group = _seat_subjects(features)
        visits, starts = _seat_visits(features, seats)
        layout, elapsed = features.layout, features.elapsed
        zscores = np.flatnonzero(layout.is_zscore)
        missing_rows = layout.row[layout.first[zscores]] + 1
        no_visit = np.zeros(layout.n_features)
        no_visit[missing_rows] = features.is_linked  # else only absent subjects lack a visit
        incomplete = features.is_linked | features.values[missing_rows].any(axis=1)
        values = np.column_stack([_bounded(features), no_visit]) * LOG2E
        gaps = elapsed[elapsed > 0]
        self.blocks = SubjectBlocks(
            features=in_lanes(values.astype(np.float32)[:, visits].swapaxes(0, 1)),
            elapsed=in_lanes(np.append(elapsed, 0)[visits]),
            present=in_lanes((seats >= 0).astype(float)),
            starts=starts,
            group=group,
            n_screening=(len(group) + 2) // _SCREENING,
            incomplete_zscores=zscores[incomplete].astype(np.int64),
            max_rate=1 / (_BRIEFEST * float(np.quantile(gaps, 0.25))) if len(gaps) else np.inf,
        )
        self.visits = visits

    def private_blocks(self) -> SubjectBlocks:
        """With a copy of the features, for one chain to rewrite."""
        return self.blocks._replace(features=in_lanes(self.blocks.features))


def _bounded(features: Features) -> Floats:
    """The values, with no level of a step marker too far below its likeliest."""
    layout, values = features.layout, features.values.clip(-_STEEPEST, _STEEPEST)
    for marker in np.flatnonzero(~layout.is_zscore & (layout.n_levels > 2)).tolist():
        rows = layout.rows_of(marker)
        levels = np.pad(features.values[rows].cumsum(axis=0), ((1, 0), (0, 0)))
        values[rows] = np.diff(np.maximum(levels, levels.max(axis=0) - _STEEPEST), axis=0)
    return values


def in_lanes(values: Floats) -> Floats:
    """values[..., lane] as rows that kernels can load."""
    out = lanes.rows(values.size // WIDTH)
    out.reshape(values.shape)[:] = values
    return out


def _shuffled(features: Features) -> Ints:
    """[subject]: a fair shuffle that follows from the features, not from rows, names or units.

    Subjects are ranked by a random projection of their features, and the ranks are permuted.
    """
    rng = np.random.default_rng(0)
    content = rng.random(len(features.values)) @ features.values
    rank = np.add.reduceat(content, features.starts[:-1]).argsort(kind="stable").argsort()
    return rng.permutation(len(rank))[rank]


def _seat_subjects(features: Features) -> tuple[Ints, Ints]:
    """[block, lane]: the subject there, or -1; and each block's group.

    A block costs as much as its longest follow-up, so subjects sit by their number of visits and
    longest gap. The blocks are then dealt out, so that the screening ones are of every kind.
    """
    longest = np.maximum.reduceat(features.elapsed, features.starts[:-1])
    longest = (longest / (features.elapsed.max() or 1)).round(6)
    order = np.lexsort((_shuffled(features), longest, -np.diff(features.starts)))
    groups = np.unique(features.group)
    members = [order[features.group[order] == g] for g in groups]
    seats = [
        np.pad(m, (0, -len(m) % WIDTH), constant_values=-1).reshape(-1, WIDTH) for m in members
    ]
    group = np.repeat(groups, [len(s) for s in seats])
    dealt = np.argsort((np.arange(len(group)) - 1) % _SCREENING, kind="stable")
    return np.concatenate(seats)[dealt], group[dealt]


def _seat_visits(features: Features, seats: Ints) -> tuple[Ints, Ints]:
    """[slab, lane]: the visit there, or -1; and where each block's slabs start."""
    counts = np.append(np.diff(features.starts), 0)[seats]
    depth = counts.max(axis=1)
    starts = np.concatenate([[0], depth.cumsum()])
    block = np.repeat(np.arange(len(seats)), depth)
    nth = (np.arange(starts[-1]) - starts[block])[:, None]
    return np.where(nth < counts[block], features.starts[seats][block] + nth, -1), starts
