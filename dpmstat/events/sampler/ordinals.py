"""The learned ordinal markers: their normal scores, and Metropolis steps for their misreadings.

A reading is the level's mean plus Gaussian noise, rounded; or, with the chance `stray`, any level
at random. So at each level a reading has a range of scores between two *cuts*. The steps integrate
over those ranges, since with scores drawn from them a rare misreading would hardly ever change.
"""

import math

import numpy as np

from dpmstat.arrays import Floats
from dpmstat.events.kernels.packing import LOG2E
from dpmstat.events.sampler.gaussian import log2_mass, normal_quantile
from dpmstat.events.sampler.sources import added
from dpmstat.events.sampler.state import UNBOUNDED, Cells, Effects, Margins, Paths, Scratch
from dpmstat.jit.kernel import outlined
from dpmstat.jit.lanes import WIDTH, load, store

_NOW, _TRIED, _TRIED_MEAN = range(3)
"""The rows of `Scratch.numbers`: two of log-likelihoods by level, and the proposed means."""


@outlined
def _set_cuts(mean: Floats, sd: float, stray: float, cuts: Floats) -> None:
    """cuts[level, reading]: the least score that gives that reading."""
    n_levels = len(mean)
    for level in range(n_levels):
        cuts[level, 0], cuts[level, n_levels] = -UNBOUNDED, UNBOUNDED
        for reading in range(1, n_levels):
            z = (reading - 0.5 - mean[level]) / sd
            if stray:
                below = (1 - stray) * math.erfc(-z / math.sqrt(2)) / 2 + stray * reading / n_levels
                z = normal_quantile(below)
            cuts[level, reading] = z


@outlined
def write_readings(cells: Cells, margins: Margins, scratch: Scratch, m: int) -> None:
    """Set an ordinal marker's cells from its model."""
    first, end, n_slabs = cells.first_row[m], cells.first_row[m + 1], len(cells.block_of)
    _set_cuts(margins.mean[first:end], margins.sd[first], margins.stray[m], scratch.cuts)
    for row in range(first, end):
        cuts = scratch.cuts[row - first]
        for slab in range(n_slabs):
            at, readings = row * n_slabs + slab, margins.piece[m * n_slabs + slab]
            for lane in range(WIDTH):
                cells.low[at, lane] = cuts[readings[lane]]
                cells.high[at, lane] = cuts[readings[lane] + 1]


@outlined
def _by_level(
    cells: Cells, margins: Margins, paths: Paths, scratch: Scratch, m: int, own: float, out: Floats
) -> None:
    """out[level]: the log-likelihood under the cuts, with the sources' sums in `many_rows`."""
    n_slabs, rows, levels = len(cells.block_of), scratch.rows, paths.level[m]
    for level in range(cells.first_row[m + 1] - cells.first_row[m]):
        out[level] = 0.0
    for slab in range(n_slabs):
        readings, states = margins.piece[m * n_slabs + slab], paths.state[slab]
        for lane in range(WIDTH):
            rows[0, lane] = scratch.cuts[levels[states[lane]], readings[lane]]
            rows[1, lane] = scratch.cuts[levels[states[lane]], readings[lane] + 1]
        mean = load(scratch.many_rows, slab)
        mass = log2_mass((load(rows, 0) - mean) / own, (load(rows, 1) - mean) / own)
        store(rows, 0, mass * load(cells.seen, m * n_slabs + slab))
        for lane in range(WIDTH):
            out[levels[states[lane]]] += rows[0, lane] / LOG2E


@outlined
def _step(rng: np.random.Generator) -> float:
    """A Gaussian whose SD is itself drawn, log-uniformly from 0.015 to 0.4, so needs no tuning."""
    return 0.015 * math.pow(27, rng.random()) * rng.standard_normal()


@outlined
def draw_misreading(
    cells: Cells,
    margins: Margins,
    effects: Effects,
    paths: Paths,
    scratch: Scratch,
    m: int,
    rng: np.random.Generator,
) -> None:
    """A random walk on each level's mean; and one on the log of the SD, or of the stray chance."""
    first, end, own, priors = (
        cells.first_row[m],
        cells.first_row[m + 1],
        effects.own[m],
        margins.priors,
    )
    mean, sd, stray, n_levels = (
        margins.mean[first:end],
        margins.sd[first],
        margins.stray[m],
        end - first,
    )
    now, tried = scratch.numbers[_NOW], scratch.numbers[_TRIED]
    tried_mean = scratch.numbers[_TRIED_MEAN, :n_levels]
    for slab in range(len(cells.block_of)):
        store(scratch.many_rows, slab, added(cells, effects, m, slab, 0, effects.loading.shape[1]))
    _set_cuts(mean, sd, stray, scratch.cuts)
    _by_level(cells, margins, paths, scratch, m, own, now)

    for level in range(n_levels):
        tried_mean[level] = mean[level] + _step(rng)
    _set_cuts(tried_mean, sd, stray, scratch.cuts)
    _by_level(cells, margins, paths, scratch, m, own, tried)
    for level in range(n_levels):
        old, new = mean[level] - level, tried_mean[level] - level
        inward = max(new * (level < n_levels - 1), -new * (level > 0))
        gain = tried[level] - now[level] + (old**2 - new**2) / (2 * priors.reading_bias_sd**2)
        if inward <= priors.most_reading_bias and -rng.standard_exponential() < gain:
            mean[level], now[level] = tried_mean[level], tried[level]

    if stray and rng.random() < 0.5:
        step = 4 * _step(rng)
        gain = _log_normal_gain(stray / priors.stray_reading, step, priors.stray_reading_spread)
        stray *= math.exp(step)
    else:
        step = _step(rng)
        gain = _log_normal_gain(sd / priors.reading_sd, step, priors.reading_sd_spread)
        sd *= math.exp(step)
    if sd > priors.widest_reading_sd or stray > priors.most_stray_reading:
        return
    _set_cuts(mean, sd, stray, scratch.cuts)
    _by_level(cells, margins, paths, scratch, m, own, tried)
    for level in range(n_levels):
        gain += tried[level] - now[level]
    if -rng.standard_exponential() < gain:
        margins.stray[m] = stray
        for row in range(first, end):
            margins.sd[row] = sd


@outlined
def _log_normal_gain(over_median: float, step: float, spread: float) -> float:
    """What a step in its logarithm adds to a parameter's log-normal prior."""
    return -step * (2 * math.log(over_median) + step) / (2 * spread**2)
