"""The learned continuous markers: their normal scores, and Metropolis steps for their models.

On its warped scale a value is y = start[piece] + place * rise[piece], and its score at a level is
(y - mean) / sd. Given the paths and the sources of noise, a marker's likelihood depends on five
sums for each level and piece, so many steps cost less than one pass over the values.
"""

import math

import numpy as np

from dpmstat.arrays import Floats
from dpmstat.events.sampler.gaussian import draw_truncated
from dpmstat.events.sampler.ordinals import write_readings
from dpmstat.events.sampler.sources import added, drifted
from dpmstat.events.sampler.state import (
    HELD,
    ORDINAL,
    POINT,
    UNBOUNDED,
    WARPED,
    Cells,
    Effects,
    Margins,
    Paths,
    Scratch,
)
from dpmstat.jit.kernel import inlined, lean_kernel, outlined
from dpmstat.jit.lanes import WIDTH, load, store

COUNT, PLACE, PLACE_SQUARED, NOISE, PLACE_NOISE = range(5)
"""The sums."""
_ROUNDS = 2


@inlined
def _start_and_rise(margins: Margins, m: int, piece: int) -> tuple[float, float]:
    start = margins.knots[m, max(piece - 1, 0)]
    return start, margins.knots[m, piece] - start if 0 < piece < margins.n_knots[m] else 1.0


@lean_kernel
def write_scores(cells: Cells, margins: Margins, scratch: Scratch, m: int) -> None:
    """Set a learned marker's cells from its model."""
    if margins.family[m] == ORDINAL:
        write_readings(cells, margins, scratch, m)
        return
    n_slabs, n_knots, rows = len(cells.block_of), margins.n_knots[m], scratch.rows
    start, rise = scratch.numbers[0], scratch.numbers[1]
    for piece in range(n_knots + 1):
        start[piece], rise[piece] = _start_and_rise(margins, m, piece)
    for slab in range(n_slabs):
        pieces, place = margins.piece[m * n_slabs + slab], margins.place[m * n_slabs + slab]
        for lane in range(WIDTH):
            piece = pieces[lane]
            point = low = high = start[piece] + place[lane] * rise[piece]
            if margins.is_coarse[m, piece]:
                low = start[piece] if piece else -UNBOUNDED * 100
                high = margins.knots[m, piece] if piece < n_knots else UNBOUNDED * 100
            rows[0, lane], rows[1, lane], rows[2, lane] = point, low, high
        for row in range(cells.first_row[m], cells.first_row[m + 1]):
            at, mean, scale = row * n_slabs + slab, margins.mean[row], 1 / margins.sd[row]
            store(cells.point, at, (load(rows, 0) - mean) * scale)
            store(cells.low, at, (load(rows, 1) - mean) * scale)
            store(cells.high, at, (load(rows, 2) - mean) * scale)
            store(cells.height, at, load(cells.seen, m * n_slabs + slab) * math.log(scale))


@outlined
def shift_level(cells: Cells, margins: Margins, row: int, change: float) -> None:
    """Add to one level's mean, and keep its cells in step."""
    n_slabs, shift = len(cells.block_of), change / margins.sd[row]
    margins.mean[row] += change
    for at in range(row * n_slabs, (row + 1) * n_slabs):
        store(cells.point, at, load(cells.point, at) - shift)
        store(cells.low, at, load(cells.low, at) - shift)
        store(cells.high, at, load(cells.high, at) - shift)


@outlined
def gather_scores(elapsed: Floats, cells: Cells, effects: Effects, paths: Paths, m: int) -> None:
    """Set a marker's scores along the paths, less its drift; and the times since its event."""
    n_slabs, level, z_mean = len(cells.block_of), paths.level[m], paths.z_mean[m]
    for slab in range(n_slabs):
        cell, states = m * n_slabs + slab, paths.state[slab]
        for lane in range(WIDTH):
            at = np.uint64((cells.first_row[m] + level[states[lane]]) * n_slabs + slab)
            paths.score[cell, lane] = cells.point[at, lane] - z_mean[states[lane]]
        if effects.drift_sd[m] or effects.drift[m]:
            if slab and cells.block_of[slab - 1] == cells.block_of[slab]:
                for lane in range(WIDTH):
                    passed = elapsed[slab, lane] * level[paths.state[slab - 1, lane]]
                    effects.since[cell, lane] = effects.since[cell - 1, lane] + passed
            store(paths.score, cell, load(paths.score, cell) - drifted(cells, effects, m, slab))


@outlined
def fill_ranges(
    cells: Cells,
    margins: Margins,
    effects: Effects,
    paths: Paths,
    scratch: Scratch,
    m: int,
    rng: np.random.Generator,
) -> None:
    """Draw the score, and for a warped marker the place, of each value that has only a range."""
    if margins.family[m] == HELD and cells.reading[m] == POINT:
        return
    n_slabs, sd, is_warped = len(cells.block_of), effects.own[m], margins.family[m] == WARPED
    for slab in range(n_slabs):
        cell, drift = m * n_slabs + slab, drifted(cells, effects, m, slab)
        store(scratch.rows, 0, added(cells, effects, m, slab, 0, effects.loading.shape[1]) + drift)
        store(scratch.rows, 1, drift)
        for lane in range(WIDTH):
            piece = margins.piece[cell, lane]
            if not margins.is_coarse[m, piece] or not cells.seen[cell, lane]:
                continue
            row, mean = (
                cells.first_row[m] + paths.level[m, paths.state[slab, lane]],
                scratch.rows[0, lane],
            )
            low, high = (
                cells.low[row * n_slabs + slab, lane],
                cells.high[row * n_slabs + slab, lane],
            )
            if low < high:
                score = mean + sd * draw_truncated((low - mean) / sd, (high - mean) / sd, rng)
                paths.score[cell, lane] = score - scratch.rows[1, lane]
                if is_warped:
                    start, rise = _start_and_rise(margins, m, piece)
                    margins.place[cell, lane] = (
                        margins.mean[row] + margins.sd[row] * score - start
                    ) / rise


@outlined
def draw_margin(
    cells: Cells,
    margins: Margins,
    effects: Effects,
    paths: Paths,
    scratch: Scratch,
    m: int,
    rng: np.random.Generator,
) -> float:
    """Redraw a warped marker's model. Returns the old warp's log-Jacobian at exact values."""
    first, own, sums = cells.first_row[m], effects.own[m], scratch.sums
    _add_up(cells, margins, effects, paths, scratch, m)
    log_jacobian = 0.0
    for piece in range(1, margins.n_knots[m]):
        if cells.reading[m] == POINT or not margins.is_coarse[m, piece]:
            slope = _start_and_rise(margins, m, piece)[1] / margins.width[m, piece]
            log_jacobian += (sums[0, piece, COUNT] + sums[1, piece, COUNT]) * math.log(slope)
    now = _log_posterior(margins, sums, m, first, own)
    for _ in range(_ROUNDS):
        for row in range(first, first + 2):
            if not margins.is_stated[row]:
                now = _step_level(margins, sums, m, first, row, own, now, rng)
        for knot in range(1, margins.n_knots[m] - 1 if margins.bend[m] else 0):
            now = _step_slope(margins, sums, m, first, knot, own, now, rng)
    if margins.bend[m]:
        _draw_bend(margins, m, rng)
    return log_jacobian


@outlined
def _add_up(
    cells: Cells, margins: Margins, effects: Effects, paths: Paths, scratch: Scratch, m: int
) -> None:
    n_slabs, sums, levels = len(cells.block_of), scratch.sums, paths.level[m]
    for i in range(sums.size):
        sums.flat[i] = 0
    for slab in range(n_slabs):
        cell, drift = m * n_slabs + slab, drifted(cells, effects, m, slab)
        store(scratch.rows, 0, added(cells, effects, m, slab, 0, effects.loading.shape[1]) + drift)
        for lane in range(WIDTH):
            level, piece = levels[paths.state[slab, lane]], margins.piece[cell, lane]
            seen, noise = cells.seen[cell, lane], scratch.rows[0, lane]
            place = seen * margins.place[cell, lane]
            sums[level, piece, COUNT] += seen
            sums[level, piece, PLACE] += place
            sums[level, piece, PLACE_SQUARED] += place * place
            sums[level, piece, NOISE] += seen * noise
            sums[level, piece, PLACE_NOISE] += place * noise


@outlined
def _log_posterior(margins: Margins, sums: Floats, m: int, first: int, own: float) -> float:
    """Of the levels' means and log-SDs, and the log-slopes; but for the slopes' own terms."""
    result = log_prior(margins, first)
    for row in range(first, first + 2):
        count = misfit = 0.0
        scale = 1 / margins.sd[row]
        for piece in range(margins.n_knots[m] + 1):
            start, rise = _start_and_rise(margins, m, piece)
            a, b, each = (start - margins.mean[row]) * scale, rise * scale, sums[row - first, piece]
            count += each[COUNT]
            misfit += a * (a * each[COUNT] + 2 * (b * each[PLACE] - each[NOISE]))
            misfit += b * (b * each[PLACE_SQUARED] - 2 * each[PLACE_NOISE])
        result += count * math.log(scale) - misfit / (2 * own**2)
    return result


@inlined
def effect_and_sd(margins: Margins, first: int) -> tuple[float, float]:
    """How many SDs apart the levels in this row and the next are, and that SD."""
    pooled_sd = math.sqrt((margins.sd[first] ** 2 + margins.sd[first + 1] ** 2) / 2)
    return (margins.mean[first + 1] - margins.mean[first]) / pooled_sd, pooled_sd


@outlined
def log_prior(margins: Margins, first: int) -> float:
    """Of the means and log-SDs of the marker whose normal level is this row."""
    priors, mean, sd = margins.priors, margins.mean, margins.sd
    effect, pooled_sd = effect_and_sd(margins, first)
    if effect <= priors.least_drifting_effect * margins.drifts[first]:
        return -np.inf
    t, degrees = (effect - priors.effect) / priors.effect_sd, priors.effect_degrees
    result = -(degrees + 1) / 2 * math.log(1 + t**2 / degrees) - math.log(pooled_sd)
    result -= 0.5 * (math.log(sd[first + 1] / sd[first]) / priors.spread_ratio_sd) ** 2
    result -= 0.5 * (mean[first] / priors.normal_mean_sd) ** 2
    return float(result - 0.5 * (math.log(sd[first]) / priors.normal_spread_sd) ** 2)


@outlined
def _step_level(
    margins: Margins,
    sums: Floats,
    m: int,
    first: int,
    row: int,
    own: float,
    now: float,
    rng: np.random.Generator,
) -> float:
    """A random walk on one level's mean, and one on its log-SD.

    Returns the log-posterior after them.
    """
    count = 1.0
    for piece in range(margins.n_knots[m] + 1):
        count += sums[row - first, piece, COUNT]
    for is_mean in (True, False):
        mean, sd = margins.mean[row], margins.sd[row]
        step = 2 * rng.standard_normal() * own / math.sqrt(count)
        margins.mean[row] += step * sd if is_mean else 0.0
        margins.sd[row] = sd if is_mean else sd * math.exp(step)
        tried = _log_posterior(margins, sums, m, first, own)
        if -rng.standard_exponential() < tried - now:
            now = tried
        else:
            margins.mean[row], margins.sd[row] = mean, sd
    return now


@outlined
def _step_slope(
    margins: Margins,
    sums: Floats,
    m: int,
    first: int,
    knot: int,
    own: float,
    now: float,
    rng: np.random.Generator,
) -> float:
    """A random walk on the change of log-slope at one knot or, half the time, on the log-slope of
    the piece after it alone. Returns the log-posterior after it."""
    count = 1.0
    for piece in range(margins.n_knots[m] + 1):
        count += sums[0, piece, COUNT] + sums[1, piece, COUNT]
    end = margins.n_knots[m] if rng.random() < 0.5 else knot + 2
    size = 1 / math.sqrt(margins.bend[m] ** -2 + count / own**2 / 8 / 16 ** rng.random())
    step, before = size * rng.standard_normal(), _slope_terms(margins, sums, m)
    _steepen(margins, m, knot + 1, end, step)
    tried = _log_posterior(margins, sums, m, first, own)
    if -rng.standard_exponential() < tried - now + _slope_terms(margins, sums, m) - before:
        return tried
    _steepen(margins, m, knot + 1, end, -step)
    return now


@outlined
def _steepen(margins: Margins, m: int, first: int, end: int, step: float) -> None:
    """Add to the log-slopes of these pieces, and scale the warp to mean 0 and SD 1 again."""
    knots, n_knots, factor = margins.knots[m], margins.n_knots[m], math.exp(step)
    before = knots[0]
    for piece in range(1, n_knots):
        rise, before = knots[piece] - before, knots[piece]
        is_moved = first <= piece < end
        margins.log_slope[m, piece] += step if is_moved else 0.0
        knots[piece] = knots[piece - 1] + (rise * factor if is_moved else rise)
    mean = square = 0.0
    for piece in range(n_knots + 1):
        middle = (knots[max(piece - 1, 0)] + knots[min(piece, n_knots - 1)]) / 2
        mean += margins.share[m, piece] * middle
        square += margins.share[m, piece] * middle**2
    scale = 1 / math.sqrt(square - mean**2)
    for knot in range(n_knots):
        knots[knot] = (knots[knot] - mean) * scale


@outlined
def _slope_terms(margins: Margins, sums: Floats, m: int) -> float:
    """The Jacobian from places to warped values, and the random-walk prior of the log-slopes."""
    slope, knots = margins.log_slope[m], margins.knots[m]
    constant = math.log((knots[1] - knots[0]) / margins.width[m, 1]) - slope[1]
    result = -0.5 * _roughness(margins, m) / margins.bend[m] ** 2
    for piece in range(1, margins.n_knots[m]):
        result += (sums[0, piece, COUNT] + sums[1, piece, COUNT]) * (slope[piece] + constant)
    return float(result)


@outlined
def _roughness(margins: Margins, m: int) -> float:
    result = 0.0
    for piece in range(2, margins.n_knots[m]):
        result += (margins.log_slope[m, piece] - margins.log_slope[m, piece - 1]) ** 2
    return result


@outlined
def _draw_bend(margins: Margins, m: int, rng: np.random.Generator) -> None:
    """Its square has an inverse gamma prior on two degrees of freedom."""
    squares = 2 * margins.priors.least_bend**2 + _roughness(margins, m)
    margins.bend[m] = math.sqrt(squares / (2 * rng.standard_gamma(margins.n_knots[m] / 2)))
