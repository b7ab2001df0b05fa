"""What each marker says of the stage, given the factors: the features of the fast likelihood.

A lasting offset ties a marker's visits together. But a marker with one event has just one more
history than there are visits: it is abnormal from visit s on. With g(s) the log-likelihood of that
history, the offset integrated out, give visit t the feature g(t) - g(t + 1). Along any rising path
of stages the features then sum to g(s), less a constant, so the forward algorithm stays exact.

For an exact marker g is closed-form. For a coarse one the offset is summed over a lattice of
evenly spaced values that holds the present one. Conditioning on the lattice is a valid Gibbs step
(Neal 2011), so its spacing affects the mixing alone. Markers with more events keep their offsets.
"""

import math

import numpy as np

from dpmstat.arrays import Floats
from dpmstat.events.kernels.packing import LOG2E
from dpmstat.events.kernels.workspace import ScoreTarget, Workspace
from dpmstat.events.sampler.gaussian import draw_category, log2_mass, to_odds
from dpmstat.events.sampler.sources import added, drifted, row_of
from dpmstat.events.sampler.state import COARSE, NO_SCORES, Cells, Effects, Paths, Scratch
from dpmstat.jit.kernel import inlined, outlined
from dpmstat.jit.lanes import WIDTH, Lanes, below, fill, load, log2, store, total

LATTICE = 8
"""Points of the lattice."""
_SPACING = 0.95
"""Between them, in SDs of the offset. They span all but 1 in 7,000 of its values."""


@inlined
def loses_offset(cells: Cells, effects: Effects, marker: int) -> bool:
    """Whether the marker's offset is integrated out of its features, and so must be drawn anew."""
    n_rows = cells.first_row[marker + 1] - cells.first_row[marker]
    has_offset = effects.loading.shape[1] > effects.n_factors
    return bool(has_offset and n_rows == 2 and cells.reading[marker] != NO_SCORES)


@outlined
def write_features(
    target: ScoreTarget, work: Workspace, cells: Cells, effects: Effects, scratch: Scratch, m: int
) -> float:
    """Set one marker's features. Returns what the score then leaves out of its log-likelihood.

    Each subject's part of that, in base 2, is added to `Scratch.by_block`.
    """
    if cells.reading[m] == NO_SCORES:
        return 0.0
    if target.layout.is_zscore[m]:
        work.plan.precision[m] = effects.own[m] ** -2
    starts, left_out = target.blocks.starts, 0.0
    for block in range(len(starts) - 1):
        first, end = starts[block], starts[block + 1]
        if not loses_offset(cells, effects, m):
            each = _given_offset(target, cells, effects, m, first, end)
        elif cells.reading[m] == COARSE:
            each = _over_lattice(target, cells, effects, scratch, m, first, end)
        else:
            each = _over_offset(target, cells, effects, scratch, m, first, end)
        store(scratch.by_block, block, load(scratch.by_block, block) + each)
        left_out += total(each)
    return left_out / LOG2E


@inlined
def _feature_row(target: ScoreTarget, marker: int, slab: int) -> int:
    n_features = len(target.blocks.features) // len(target.blocks.elapsed)
    return int(slab * n_features + target.layout.row[target.layout.first[marker]])


@outlined
def _log2_likelihood(cells: Cells, m: int, level: int, slab: int, mean: Lanes, sd: float) -> Lanes:
    """Of the values at a level, if their scores there have this mean and SD; 0 where missing."""
    n_slabs, scale = len(cells.block_of), 1 / sd
    at = (cells.first_row[m] + level) * n_slabs + slab
    z = (load(cells.point, at) - mean) * scale
    result = (load(cells.height, at) - z * z * 0.5 + math.log(scale)) * LOG2E
    if cells.reading[m] == COARSE:
        low, high = load(cells.low, at), load(cells.high, at)
        is_range = below(low, high)
        mass = log2_mass((low - mean) * scale, (high - mean) * scale)
        result = is_range * mass + (1.0 - is_range) * result
    return result * load(cells.seen, m * n_slabs + slab)


@outlined
def _given_offset(
    target: ScoreTarget, cells: Cells, effects: Effects, m: int, first: int, end: int
) -> Lanes:
    features, sd, at_level_0 = target.blocks.features, effects.own[m], fill(0.0)
    n_slabs = len(cells.block_of)
    for slab in range(first, end):
        mean, row = (
            added(cells, effects, m, slab, 0, effects.loading.shape[1]),
            _feature_row(target, m, slab),
        )
        if target.layout.is_zscore[m]:
            seen = load(cells.seen, m * n_slabs + slab)
            left = seen * (load(cells.point, cells.first_row[m] * n_slabs + slab) - mean)
            store(features, row, left * (LOG2E / sd**2))
            at_level_0 -= (left * left * (0.5 / sd**2) + seen * math.log(sd)) * LOG2E
            continue
        before = _log2_likelihood(cells, m, 0, slab, mean, sd)
        at_level_0 += before
        for level in range(1, cells.first_row[m + 1] - cells.first_row[m]):
            after = _log2_likelihood(cells, m, level, slab, mean, sd)
            store(features, row + level - 1, after - before)
            before = after
    return at_level_0


@outlined
def _over_offset(
    target: ScoreTarget,
    cells: Cells,
    effects: Effects,
    scratch: Scratch,
    m: int,
    first: int,
    end: int,
) -> Lanes:
    """With n residuals r of SD s, an offset of SD w adds c (sum of r)^2 / 2 to the log-likelihood,
    where c = w^2 / (s^2 (s^2 + n w^2))."""
    features, n_slabs, sd = target.blocks.features, len(cells.block_of), effects.own[m]
    count, whole, at_level_0, residual = fill(0.0), fill(0.0), fill(0.0), scratch.many_rows
    for slab in range(first, end):
        mean, seen = (
            added(cells, effects, m, slab, 0, effects.n_factors),
            load(cells.seen, m * n_slabs + slab),
        )
        for level in range(2):
            point = load(cells.point, (cells.first_row[m] + level) * n_slabs + slab)
            store(residual, 2 * (slab - first) + level, seen * (point - mean))
        count, whole = count + seen, whole + load(residual, 2 * (slab - first))
        before = _log2_likelihood(cells, m, 0, slab, mean, sd)
        after = _log2_likelihood(cells, m, 1, slab, mean, sd)
        store(features, _feature_row(target, m, slab), after - before)
        at_level_0 += before
    ratio, half_precision = (effects.loading[m, -1] / sd) ** 2, LOG2E / 2 / sd**2
    half_c = (half_precision * ratio) / (count * ratio + 1.0)
    at_level_0 += half_c * whole * whole - log2(count * ratio + 1.0) * 0.5
    n_later, sum_later, drift = fill(0.0), fill(0.0), fill(0.0)
    for slab in range(end - 1, first - 1, -1):
        # An event one visit earlier adds the drift over that gap to each later visit.
        abnormal, row = load(residual, 2 * (slab - first) + 1), _feature_row(target, m, slab)
        change = abnormal - load(residual, 2 * (slab - first)) - drift * n_later
        gain = drift * (sum_later * 2.0 - drift * n_later) * half_precision
        store(features, row, load(features, row) + gain + half_c * change * (whole * 2.0 + change))
        whole, sum_later = whole + change, sum_later - drift * n_later + abnormal
        n_later += load(cells.seen, m * n_slabs + slab)
        drift = load(target.blocks.elapsed, slab) * effects.drift[m]
    return at_level_0


@outlined
def _lowest_point(cells: Cells, effects: Effects, scratch: Scratch, m: int, slab: int) -> Lanes:
    """Of the lattice through each subject's offset."""
    offsets = effects.values[row_of(cells, effects, effects.n_factors, m, slab)]
    for lane in range(WIDTH):
        steps = offsets[lane] / _SPACING
        scratch.rows[0, lane] = (steps - math.floor(steps) - LATTICE // 2) * _SPACING
    return load(scratch.rows, 0)


@outlined
def _histories(
    elapsed: Floats, cells: Cells, effects: Effects, scratch: Scratch, m: int, first: int, end: int
) -> None:
    """many_rows[s * LATTICE + j]: log2 p(offset at point j, values | abnormal from visit s on)."""
    table, sd, loading = scratch.many_rows, effects.own[m], effects.loading[m, -1]
    lowest = _lowest_point(cells, effects, scratch, m, first)
    for j in range(LATTICE):
        store(table, j, (lowest + j * _SPACING) * (lowest + j * _SPACING) * (-LOG2E / 2))
    for slab in range(first, end):
        shared, now = added(cells, effects, m, slab, 0, effects.n_factors), slab - first
        for j in range(LATTICE):
            mean = shared + (lowest + j * _SPACING) * loading
            normal = _log2_likelihood(cells, m, 0, slab, mean, sd)
            store(table, (now + 1) * LATTICE + j, load(table, now * LATTICE + j) + normal)
            abnormal = fill(0.0)
            for s in range(now, -1, -1):
                if s == now or effects.drift[m]:
                    abnormal = _log2_likelihood(cells, m, 1, slab, mean, sd)
                    mean += load(elapsed, first + s) * effects.drift[m]
                store(table, s * LATTICE + j, load(table, s * LATTICE + j) + abnormal)


@outlined
def _over_lattice(
    target: ScoreTarget,
    cells: Cells,
    effects: Effects,
    scratch: Scratch,
    m: int,
    first: int,
    end: int,
) -> Lanes:
    _histories(target.blocks.elapsed, cells, effects, scratch, m, first, end)
    now = to_odds(scratch.many_rows, 0, LATTICE)
    for slab in range(first, end):
        later = to_odds(scratch.many_rows, (slab - first + 1) * LATTICE, LATTICE)
        store(target.blocks.features, _feature_row(target, m, slab), now - later)
        now = later
    return now


@outlined
def draw_from_lattice(
    cells: Cells,
    effects: Effects,
    paths: Paths,
    scratch: Scratch,
    m: int,
    first: int,
    end: int,
    rng: np.random.Generator,
) -> None:
    """A coarse marker's offsets in the block of these slabs, given the paths and the factors."""
    table, sd, loading = scratch.many_rows, effects.own[m], effects.loading[m, -1]
    lowest, n_slabs = _lowest_point(cells, effects, scratch, m, first), len(cells.block_of)
    for j in range(LATTICE):
        store(table, j, (lowest + j * _SPACING) * (lowest + j * _SPACING) * (-LOG2E / 2))
    for slab in range(first, end):
        for lane in range(WIDTH):
            at = (cells.first_row[m] + paths.level[m, paths.state[slab, lane]]) * n_slabs + slab
            scratch.rows[1, lane], scratch.rows[2, lane] = cells.low[at, lane], cells.high[at, lane]
        shared, seen = (
            added(cells, effects, m, slab, 0, effects.n_factors),
            load(cells.seen, m * n_slabs + slab),
        )
        shared += drifted(cells, effects, m, slab)
        is_range = below(load(scratch.rows, 1), load(scratch.rows, 2))
        for j in range(LATTICE):
            mean = shared + (lowest + j * _SPACING) * loading
            low, high = (load(scratch.rows, 1) - mean) / sd, (load(scratch.rows, 2) - mean) / sd
            each = is_range * log2_mass(low, high) + (is_range - 1.0) * low * low * (LOG2E / 2)
            store(table, j, load(table, j) + seen * each)
    to_odds(scratch.many_rows, 0, LATTICE)
    drawn = lowest + draw_category(table, LATTICE, scratch.rows, rng) * _SPACING
    store(effects.values, row_of(cells, effects, effects.n_factors, m, first), drawn)
