"""The sources of noise: what they add to a score, and Gibbs steps for them and their loadings."""

import math

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.sampler.gaussian import (
    draw_regression,
    draw_truncated,
    normal_lanes,
    observe,
    start_regression,
)
from dpmstat.events.sampler.state import NO_SCORES, UNBOUNDED, Cells, Effects, Paths, Scratch
from dpmstat.jit.kernel import inlined, outlined
from dpmstat.jit.lanes import WIDTH, Lanes, fill, load, sqrt, store, total

_LOADING_STEPS = 4
"""Metropolis steps for each loading in a sweep. They cost nothing beside the sums that they use."""


@inlined
def row_of(cells: Cells, effects: Effects, source: int, marker: int, slab: int) -> int:
    """Where a source's values are: a row a slab for each passing factor, then a row a block for
    each lasting factor and each marker's offset."""
    n_slabs = len(cells.block_of)
    if source < effects.n_passing:
        return source * n_slabs + slab
    lasting = source - effects.n_passing + (marker if source == effects.n_factors else 0)
    return int(
        effects.n_passing * n_slabs + lasting * (cells.block_of[-1] + 1) + cells.block_of[slab]
    )


@outlined
def added(cells: Cells, effects: Effects, marker: int, slab: int, first: int, end: int) -> Lanes:
    """What these sources add to a marker's scores."""
    result = fill(0.0)
    for source in range(first, end):
        values = load(effects.values, row_of(cells, effects, source, marker, slab))
        result += values * effects.loading[marker, source]
    return result


@inlined
def drifted(cells: Cells, effects: Effects, marker: int, slab: int) -> Lanes:
    """What a marker's drift adds to its scores, along the paths last drawn."""
    if not effects.drift[marker]:
        return fill(0.0)
    return load(effects.since, marker * len(cells.block_of) + slab) * effects.drift[marker]


@outlined
def draw_passing(
    cells: Cells, effects: Effects, paths: Paths, scratch: Scratch, rng: np.random.Generator
) -> None:
    """Each visit's factors, given the scores and all that lasts."""
    size, n_slabs, system = effects.n_passing, len(cells.block_of), scratch.many_rows
    for slab in range(n_slabs):
        start_regression(system, size)
        for m in range(len(effects.own)):
            left = load(paths.score, m * n_slabs + slab)
            left -= added(cells, effects, m, slab, size, effects.loading.shape[1])
            weight = load(cells.seen, m * n_slabs + slab) * effects.own[m] ** -2
            observe(system, effects.loading[m, :size], weight, weight * left)
        draw_regression(system, size, scratch.rows, rng)
        for f in range(size):
            store(effects.values, row_of(cells, effects, f, 0, slab), load(system, size * size + f))


@outlined
def _sums(
    cells: Cells, effects: Effects, paths: Paths, marker: int, first: int, end: int, n_sources: int
) -> tuple[Lanes, Lanes]:
    """How many values each subject has in these slabs, and the sum of their scores less the first
    `n_sources` sources."""
    count, left, at = fill(0.0), fill(0.0), marker * len(cells.block_of)
    for slab in range(first, end):
        seen = load(cells.seen, at + slab)
        count += seen
        left += seen * (
            load(paths.score, at + slab) - added(cells, effects, marker, slab, 0, n_sources)
        )
    return count, left


@outlined
def draw_lasting(
    starts: Ints,
    cells: Cells,
    effects: Effects,
    paths: Paths,
    scratch: Scratch,
    rng: np.random.Generator,
) -> None:
    """Each subject's factors, with the offsets integrated out; and then the offsets."""
    passing, offset, system = effects.n_passing, effects.n_factors, scratch.many_rows
    size = offset - passing
    for block in range(len(starts) - 1):
        first, end = starts[block], starts[block + 1]
        start_regression(system, size)
        for m in range(len(effects.own)):
            count, left = _sums(cells, effects, paths, m, first, end, passing)
            variance = count * effects.loading[m, offset] ** 2 + effects.own[m] ** 2
            observe(system, effects.loading[m, passing:offset], count / variance, left / variance)
        draw_regression(system, size, scratch.rows, rng)
        for f in range(size):
            row = row_of(cells, effects, passing + f, 0, first)
            store(effects.values, row, load(system, size * size + f))
        for m in range(len(effects.own)):
            draw_offset(cells, effects, paths, scratch, m, first, end, rng)


@outlined
def draw_offset(
    cells: Cells,
    effects: Effects,
    paths: Paths,
    scratch: Scratch,
    marker: int,
    first: int,
    end: int,
    rng: np.random.Generator,
) -> None:
    """One marker's offsets in the block of these slabs, given its scores and the factors."""
    count, left = _sums(cells, effects, paths, marker, first, end, effects.n_factors)
    loading, precision = effects.loading[marker, -1], effects.own[marker] ** -2
    variance = 1.0 / (count * (loading**2 * precision) + 1.0)
    drawn = left * variance * (loading * precision) + sqrt(variance) * normal_lanes(
        scratch.rows, rng
    )
    store(effects.values, row_of(cells, effects, effects.n_factors, marker, first), drawn)


@outlined
def draw_loadings(
    cells: Cells, effects: Effects, paths: Paths, scratch: Scratch, rng: np.random.Generator
) -> None:
    """Each loading in turn, and then the SD of each factor's loadings, whose prior is inverse gamma
    on one degree of freedom. That switches off a factor which the data do not need."""
    weight, sums = effects.anchor.weight, effects.anchored
    sums[-1] = 0.0
    for f in range(effects.n_factors):
        sums[f] = 0.0
        for marker in range(len(weight)):
            sums[-1] += 2 * sums[f] * weight[marker] * effects.loading[marker, f]
            sums[f] += weight[marker] * effects.loading[marker, f]
    for marker in range(len(effects.own)):
        if cells.reading[marker] != NO_SCORES:
            _draw_marker_loadings(cells, effects, paths, scratch, marker, rng)
            for f in range(effects.n_passing, effects.n_factors):
                _trade_with_offset(cells, effects, marker, f, rng)
    for f in range(effects.n_factors):
        count, squares = 1, effects.least_loading**2
        for marker in range(len(effects.own)):
            count += cells.reading[marker] != NO_SCORES
            squares += effects.loading[marker, f] ** 2
        effects.loading_sd[f] = math.sqrt(squares / (2 * rng.standard_gamma(count / 2)))


@outlined
def _draw_marker_loadings(
    cells: Cells, effects: Effects, paths: Paths, scratch: Scratch, m: int, rng: np.random.Generator
) -> None:
    """Random-walk Metropolis. The scores have variance 1, so a loading also sets `own`."""
    n_slabs, residual, loading = len(cells.block_of), scratch.many_rows, effects.loading[m]
    count, squares, at = fill(0.0), fill(0.0), m * n_slabs
    for slab in range(n_slabs):
        seen = load(cells.seen, at + slab)
        left = seen * (
            load(paths.score, at + slab) - added(cells, effects, m, slab, 0, len(loading))
        )
        store(residual, slab, left)
        count, squares = count + seen, squares + left * left
    n, residual_squares, variance = total(count), total(squares), effects.own[m] ** 2
    for source in range(len(loading)):
        products, squares = fill(0.0), fill(0.0)
        for slab in range(n_slabs):
            values = load(effects.values, row_of(cells, effects, source, m, slab))
            products += values * load(residual, slab)
            squares += values * values * load(cells.seen, at + slab)
        product, square, start = total(products), total(squares), loading[source]
        prior_precision, start_squares = effects.loading_sd[source] ** -2, residual_squares
        for _ in range(_LOADING_STEPS):
            old = loading[source]
            step = 0.15 * 16 ** rng.random() / math.sqrt(n + prior_precision)
            new = loading[source] = old + step * rng.standard_normal()
            new_variance = variance + old**2 - new**2
            new_squares = start_squares + (new - start) * ((new - start) * square - 2 * product)
            gain = (
                n * math.log(variance / max(new_variance, 1e-9))
                + (old**2 - new**2) * prior_precision
            )
            gain += residual_squares / variance - new_squares / new_variance
            is_likely = -2 * rng.standard_exponential() < gain
            if (
                is_likely
                and new_variance >= effects.least_own_variance
                and _keeps_anchor(effects, m, source, old)
            ):
                variance, residual_squares = new_variance, new_squares
            else:
                loading[source] = old
        for slab in range(n_slabs):
            values = load(effects.values, row_of(cells, effects, source, m, slab))
            change = values * load(cells.seen, at + slab) * (loading[source] - start)
            store(residual, slab, load(residual, slab) - change)
    effects.own[m] = math.sqrt(variance)
    if effects.drift_sd[m] and effects.may_drift[m]:
        _draw_drift(cells, effects, residual, m, rng)


@outlined
def _trade_with_offset(
    cells: Cells, effects: Effects, m: int, f: int, rng: np.random.Generator
) -> None:
    """Rotate a marker's loadings on one lasting factor and on its offset, holding what the two add
    to each subject (interweaving; Yu and Meng 2011). With the offsets held instead, they would keep
    the factor's variance for hundreds of sweeps."""
    loading, values, n_blocks = effects.loading[m], effects.values, cells.block_of[-1] + 1
    factors = row_of(cells, effects, f, m, 0)
    offsets, start = row_of(cells, effects, effects.n_factors, m, 0), (loading[f], loading[-1])
    squares = products = factor_squares = 0.0
    for block in range(n_blocks):
        factor = load(values, factors + block)
        both = factor * start[0] + load(values, offsets + block) * start[1]
        squares, products = squares + total(both * both), products + total(both * factor)
        factor_squares += total(factor * factor)
    n, now = n_blocks * WIDTH, -np.inf
    for step in range(_LOADING_STEPS + 1):  # the first scores where they stand
        a, b = loading[f], loading[-1]
        angle = 2 * rng.standard_normal() / math.sqrt(n) if step else 0.0
        shared = loading[f] = a * math.cos(angle) - b * math.sin(angle)
        offset = loading[-1] = a * math.sin(angle) + b * math.cos(angle)
        misfit = max(squares - shared * (2 * products - shared * factor_squares), 0.0) / offset**2
        prior = (shared / effects.loading_sd[f]) ** 2 + (offset / effects.loading_sd[-1]) ** 2
        tried = -n * math.log(abs(offset)) - (misfit + prior) / 2
        is_likely = -rng.standard_exponential() < tried - now
        if not step or (is_likely and _keeps_anchor(effects, m, f, a)):
            now = tried
        else:
            loading[f], loading[-1] = a, b
    for block in range(n_blocks):
        left = load(values, factors + block) * (start[0] - loading[f])
        store(
            values, offsets + block, (left + load(values, offsets + block) * start[1]) / loading[-1]
        )


@outlined
def _draw_drift(
    cells: Cells, effects: Effects, residual: Floats, m: int, rng: np.random.Generator
) -> None:
    """Under a prior that is half at 0 and half half-normal, by Gibbs on both at once."""
    n_slabs, products, squares = len(cells.block_of), fill(0.0), fill(0.0)
    for slab in range(n_slabs):
        since = load(effects.since, m * n_slabs + slab) * load(cells.seen, m * n_slabs + slab)
        products += since * (load(residual, slab) + since * effects.drift[m])
        squares += since * since
    sd = 1 / math.sqrt(total(squares) / effects.own[m] ** 2 + effects.drift_sd[m] ** -2)
    z = total(products) / effects.own[m] ** 2 * sd
    log_odds = z * z / 2 + math.log(
        math.erfc(-max(z, -30.0) / math.sqrt(2)) * sd / effects.drift_sd[m]
    )
    is_level = z < -30 or rng.random() < 1 / (1 + math.exp(min(log_odds, 100.0)))
    effects.drift[m] = 0.0 if is_level else sd * (z + draw_truncated(-z, abs(z) + UNBOUNDED, rng))


@inlined
def _keeps_anchor(effects: Effects, marker: int, source: int, old: float) -> bool:
    """Whether a loading may change from `old` to what it is now. If so, the sums follow it."""
    if source == effects.n_factors:
        return True
    weight, sums = effects.anchor.weight[marker], effects.anchored
    change = weight * (effects.loading[marker, source] - old)
    after = sums[-1] + 2 * change * (sums[source] - weight * old)
    if after > max(effects.anchor.most, sums[-1]):
        return False
    sums[source], sums[-1] = sums[source] + change, after
    return True
