"""Gibbs steps for each subject's subtype and stages, and given those for the course.

Stages are drawn by forward filtering and backward sampling. Then the times of the jumps between
visits are drawn, after which fractions, stage weights and rates are all conjugate.
"""

import math

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.kernels.likelihood import (
    joint_score,
    lay_out,
    let_time_pass,
    mixed_score,
    score_block,
)
from dpmstat.events.kernels.workspace import ScoreTarget, Workspace
from dpmstat.events.model.stage_prior import counts_of, draw_weights
from dpmstat.events.model.transitions import log_sojourn_prior
from dpmstat.events.sampler.gaussian import draw_category, to_odds
from dpmstat.events.sampler.state import Paths, Scratch
from dpmstat.jit.kernel import subroutine
from dpmstat.jit.lanes import WIDTH, below, exp2, load, log2, store

_NEWTON_STEPS = 8


@subroutine
def draw_paths(
    target: ScoreTarget, work: Workspace, paths: Paths, scratch: Scratch, rng: np.random.Generator
) -> None:
    """Fill all of `paths` but its scores. The workspace must be scored."""
    layout, blocks, now = target.layout, target.blocks, work.current
    n_subtypes = len(now.position)
    for block in range(len(blocks.group) if n_subtypes > 1 else 0):
        mixed = mixed_score(work.scores, block)
        for c in range(n_subtypes):
            store(scratch.many_rows, c, exp2(joint_score(work.scores, c, block) - mixed))
        store(paths.subtype, block, draw_category(scratch.many_rows, n_subtypes, scratch.rows, rng))
    for i in range(paths.occupancy.size):
        paths.occupancy.flat[i] = 0
    for i in range(paths.stays.size):
        paths.stays.flat[i] = 0
    for c in range(n_subtypes):
        last = lay_out(layout, now.position[c], now.weights[c], now.sojourn[c], True, work.plan)
        _tabulate_levels(target, work, paths, c, last)
        for block in range(len(blocks.group)):
            _draw_stages(target, work, paths, scratch, c, block, last, rng)
            _tally(target, work, paths, scratch, c, block, rng)


@subroutine
def _tabulate_levels(target: ScoreTarget, work: Workspace, paths: Paths, c: int, last: int) -> None:
    """For the subtype that the plan holds."""
    layout, position = target.layout, work.current.position[c]
    at = c * (len(position) + 1)
    for m in range(len(layout.is_zscore)):
        first, end, level = layout.first[m], layout.first[m + 1], 0
        for k in range(last + 1):
            if layout.is_zscore[m]:
                square = 2 * work.plan.half_square[m, k] / work.plan.precision[m]
                paths.z_mean[m, at + k] = math.sqrt(square)
            else:
                level += first + level < end and position[first + level] == k
                paths.level[m, at + k] = level


@subroutine
def _draw_stages(
    target: ScoreTarget,
    work: Workspace,
    paths: Paths,
    scratch: Scratch,
    c: int,
    block: int,
    last: int,
    rng: np.random.Generator,
) -> None:
    """For the block's subjects of subtype c, from the last visit back."""
    blocks, forward = target.blocks, scratch.forward
    odds, first = forward.odds, blocks.starts[block]
    score_block(target.layout, blocks, work.plan, forward, block, last)
    for slab in range(blocks.starts[block + 1] - 1, first - 1, -1):
        stage = draw_category(odds, last + 1, scratch.rows, rng)
        store(scratch.rows, 0, stage)
        for lane in range(WIDTH):
            if paths.subtype[block, lane] == c:
                paths.state[slab, lane] = c * len(odds) + int(scratch.rows[0, lane])
        if slab > first:
            for k in range(last + 1):
                store(odds, k, below(stage, k + 0.5) * below(k - 0.5, stage))
            let_time_pass(blocks, slab, work.plan.rate, forward, last, True)
            for k in range(last + 1):
                before = load(forward.history, (slab - first - 1) * len(odds) + k)
                store(odds, k, log2(load(odds, k)) + before - below(stage, k - 0.5) * 1e30)
            to_odds(odds, 0, last + 1)


@subroutine
def _tally(
    target: ScoreTarget,
    work: Workspace,
    paths: Paths,
    scratch: Scratch,
    c: int,
    block: int,
    rng: np.random.Generator,
) -> None:
    blocks, at = target.blocks, c * paths.stays.shape[2]
    first, end = blocks.starts[block], blocks.starts[block + 1]
    for lane in range(WIDTH):
        if not blocks.present[block, lane] or paths.subtype[block, lane] != c:
            continue
        paths.occupancy[c, blocks.group[block], paths.state[first, lane] - at] += 1
        for slab in range(first + 1, end):
            before, after = paths.state[slab - 1, lane] - at, paths.state[slab, lane] - at
            elapsed = blocks.elapsed[slab, lane]
            if before == after:
                paths.stays[0, c, before] += elapsed
            elif elapsed > 0:
                times = scratch.numbers[0, : after - before + 1]
                divide_time(work.plan.rate[before : after + 1], elapsed, rng, times)
                for k in range(before, after + 1):
                    paths.stays[0, c, k] += times[k - before]
                    paths.stays[1, c, k] += k < after


@subroutine
def divide_time(rate: Floats, elapsed: float, rng: np.random.Generator, times: Floats) -> None:
    """Draw the time spent in each stage passed, whose density is exp(-rate . times) on the simplex.

    The envelope is that of Kent, Ganeiber and Mardia (2018): exponentials of rates raised by a
    constant, scaled to sum to `elapsed`. Any constant is exact. The best gives their sum that mean.
    """
    n, slowest = len(rate), np.inf
    for k in range(n):
        slowest = min(slowest, rate[k])
    raised = 1 / elapsed - slowest
    for _ in range(_NEWTON_STEPS):
        mean = slope = 0.0
        for k in range(n):
            mean, slope = mean + 1 / (rate[k] + raised), slope + (rate[k] + raised) ** -2
        raised += mean * (mean / elapsed - 1) / slope
    while True:
        whole = unscaled = 0.0
        for k in range(n):
            drawn = rng.standard_exponential()
            times[k] = drawn / (rate[k] + raised)
            whole, unscaled = whole + times[k], unscaled + drawn
        ratio = unscaled * elapsed / whole / n
        if -rng.standard_exponential() < n * (math.log(ratio) - ratio + 1):
            break
    for k in range(n):
        times[k] *= elapsed / whole


@subroutine
def last_stage(position: Ints) -> int:
    last = 0
    for p in position:
        last = max(last, p)
    return last


@subroutine
def draw_entry(work: Workspace, occupancy: Floats, rng: np.random.Generator) -> None:
    """The fractions, whose prior is flat, and the stage weights."""
    now, logs, whole = work.current, work.scores.log_fraction, 0.0
    for c in range(len(logs)):
        count, last = 1.0, last_stage(now.position[c])
        for g in range(len(work.concentration)):
            draw_weights(
                occupancy[c, g], counts_of(work.concentration, g), last, rng, now.weights[c, g]
            )
            for k in range(last + 1):
                count += occupancy[c, g, k]
        logs[c] = rng.standard_gamma(count)
        whole += logs[c]
    for c in range(len(logs)):
        logs[c] = math.log2(logs[c] / whole)


@subroutine
def draw_sojourns(
    target: ScoreTarget,
    work: Workspace,
    stays: Floats,
    longest: float,
    pooled_within: float,
    rng: np.random.Generator,
) -> None:
    """Each sojourn and, unless `pooled_within` is 0, the prior's length. That length's own prior is
    flat in its logarithm, times exp(-length / pooled_within).

    A draw beyond the bounds is refused, which is a Metropolis step under the bounded prior.
    """
    now, shortest = work.current, 1 / target.blocks.max_rate
    prior_stays, length, shape, rates = work.sojourn_prior[0], work.sojourn_prior[1], 0.0, 0.0
    for c in range(len(now.position)):
        last = last_stage(now.position[c])
        for k in range(last):
            worth = prior_stays + (work.sojourn_prior[2] if k else 0.0)
            time, jumps = stays[0, c, k] + worth * length, stays[1, c, k] + worth
            drawn = time / (rng.standard_gamma(jumps) + 1e-300)
            if shortest <= drawn <= longest:
                now.sojourn[c, k] = drawn
            shape, rates = shape + worth, rates + worth / now.sojourn[c, k]
        now.sojourn[c, last] = target.mean_sojourn * rng.standard_exponential()
    if pooled_within:
        drawn = rng.standard_gamma(shape) / (rates + 1 / pooled_within)
        if shortest <= drawn <= longest:
            work.sojourn_prior[1] = drawn


@subroutine
def draw_likeness(work: Workspace, most: float, rng: np.random.Generator) -> None:
    """A Metropolis step on the stays that the prior gives each stage after the first.

    They say how alike the sojourns are. Their prior is flat in the logarithm, from the first
    stage's up to `most`.
    """
    prior, now = work.sojourn_prior, work.current
    before, gain = prior[2], 0.0
    tried = (prior[0] + before) * math.exp(0.7 * rng.standard_normal())
    if not prior[0] <= tried <= most:
        return
    for sign, further in ((-1.0, before), (1.0, tried - prior[0])):
        prior[2] = further
        for c in range(len(now.position)):
            gain += sign * log_sojourn_prior(now.sojourn[c], last_stage(now.position[c]), prior)
    if -rng.standard_exponential() >= gain:
        prior[2] = before
