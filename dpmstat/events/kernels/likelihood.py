"""The fast likelihood: the forward algorithm in float32 and base 2, on 64 subjects at once.

It equals the exact one of `model.inference`, less the base, to about 1e-5 a visit. A *score* is a
log-likelihood from here.

The log-emissions of all stages are one running sum. From a stage to the next, a step event adds
its log-ratio to the sum, and a z-score event bends a slope that is added at every stage. So an
order costs one operation an event, however many markers there are.
"""

import math
from typing import NamedTuple

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.kernels.packing import LOG2E, SubjectBlocks
from dpmstat.events.model.layout import EventLayout
from dpmstat.jit.kernel import inlined, subroutine
from dpmstat.jit.lanes import Lanes, exp2, fill, load, log2, maximum, store, total

_LONGEST_STEP = 32.0
"""The largest rate * time for which one series of uniformisation is summed."""


class OrderPlan(NamedTuple):
    """One subtype's parameters as `lay_out` arranges them for `score_block`."""

    sequence: Ints
    """The events in order; unsigned, since numba tests a signed index for being negative."""
    n_happened: Ints
    """[stage]: how many of them have happened."""
    first_slope: Floats
    """[marker]: the rise of a z-score's mean with each stage before its first event."""
    bend: Floats
    """[event]: the change in that slope."""
    precision: Floats
    """[marker]: of a z-score, by which the joint sampler has multiplied its feature."""
    half_square: Floats
    """[marker, stage]: half the squared mean of a z-score, times that."""
    constant: Floats
    """[stage]: the part of the log-emission that is the same for all subjects."""
    entry_constant: Floats
    """[group, stage]: that, plus the log of the stage's weight."""
    rate: Floats
    """[stage]: of leaving it."""


class ForwardLanes(NamedTuple):
    """The working space of `score_block`."""

    odds: Floats
    """[stage, lane]: P(stage | visits so far), times a factor for each lane."""
    series_start: Floats
    """[stage, lane]: the odds before a step of time."""
    log_unit: Floats
    """[stage, lane]: while time passes, each stage's odds are in a unit of their own."""
    exchange: Floats
    """[stage, lane]: that unit over the next stage's."""
    history: Floats
    """[visit * stage, lane]: the log-odds at each visit, for drawing paths. Empty if not wanted."""


@subroutine
def lay_out(
    layout: EventLayout,
    position: Ints,
    weights: Floats,
    sojourn: Floats,
    free_weights: bool,
    plan: OrderPlan,
) -> int:
    """Fill `plan` for one subtype, and return its last stage. weights is [group, stage]."""
    n_happened, last = plan.n_happened, 0
    for k in range(len(n_happened)):
        n_happened[k], plan.constant[k] = 0, 0.0
    for p in position:  # a counting sort of the events by position
        n_happened[p] += 1
        last = max(last, p)
    done = 0
    for k in range(last + 1):
        n_happened[k], done = done, done + n_happened[k]
    for event in range(len(position)):
        plan.sequence[n_happened[position[event]]] = event
        n_happened[position[event]] += 1
    for marker in range(len(layout.is_zscore)):
        if layout.is_zscore[marker]:
            _lay_z_path(layout, position, last, marker, plan)
    uniform = -LOG2E * math.log(last + 1)
    for k in range(last + 1):
        for g in range(len(weights)):
            weight = LOG2E * math.log(max(weights[g, k], 1e-30)) if free_weights else uniform
            plan.entry_constant[g, k] = plan.constant[k] + weight
        plan.rate[k] = 1 / sojourn[k] if k < last else 0.0
    return last


@subroutine
def _lay_z_path(
    layout: EventLayout, position: Ints, last: int, marker: int, plan: OrderPlan
) -> None:
    """The path of `z_means`, one straight piece at a time."""
    first, end = layout.first[marker], layout.first[marker + 1]
    knot, value, slope = 0, 0.0, 0.0
    for event in range(first, end + 1):
        next_knot = position[event] if event < end else last + 1
        next_value = layout.threshold[event] if event < end else layout.top[marker]
        before, slope = slope, (next_value - value) / (next_knot - knot)
        if event == first:
            plan.first_slope[marker] = slope
        else:
            plan.bend[event - 1] = slope - before
        for k in range(knot, next_knot):
            mean = value + slope * (k - knot + 0.5)
            plan.half_square[marker, k] = 0.5 * plan.precision[marker] * mean**2
            plan.constant[k] -= LOG2E * plan.half_square[marker, k]
        knot, value = next_knot, next_value


@subroutine
def score_block(
    layout: EventLayout,
    blocks: SubjectBlocks,
    plan: OrderPlan,
    forward: ForwardLanes,
    block: int,
    last: int,
) -> Lanes:
    """Each subject's score under the plan. Leaves the last visit's odds in `forward`."""
    features, odds = blocks.features, forward.odds
    n_features = len(features) // len(blocks.elapsed)
    score, mass = fill(0.0), fill(0.0)
    for slab in range(blocks.starts[block], blocks.starts[block + 1]):
        follows, first_row = slab > blocks.starts[block], slab * n_features
        if follows:
            score += let_time_pass(blocks, slab, plan.rate, forward, last, False)
        constant = plan.constant if follows else plan.entry_constant[blocks.group[block]]
        running, slope, top, done = fill(0.0), fill(0.0), fill(-np.inf), 0
        for marker in range(len(layout.is_zscore)):
            if layout.is_zscore[marker]:
                z = load(features, first_row + layout.row[layout.first[marker]])
                slope += z * plan.first_slope[marker]
        for k in range(last + 1):
            while done < plan.n_happened[k]:
                event = plan.sequence[done]
                feature = load(features, first_row + layout.row[event])
                if layout.is_zscore[layout.marker[event]]:
                    slope += feature * plan.bend[event]
                else:
                    running += feature
                done += 1
            log_odds = running + slope * 0.5 + constant[k]  # a stage's mean is half way along it
            running += slope
            for marker in blocks.incomplete_zscores:
                missing = load(features, first_row + layout.row[layout.first[marker]] + 1)
                log_odds += missing * plan.half_square[marker, k]
            if follows:
                log_odds += log2(load(odds, k)) + load(forward.log_unit, k)
            store(odds, k, log_odds)  # until the largest is known, for the loop below
            top = maximum(top, log_odds)
        score += top
        for k in range(last + 1 if len(forward.history) else 0):
            store(forward.history, (slab - blocks.starts[block]) * len(odds) + k, load(odds, k))
        if slab + 1 < blocks.starts[block + 1]:
            _to_own_units(forward, top, last)
            continue
        for k in range(last + 1):
            scaled = exp2(load(odds, k) - top)
            store(odds, k, scaled)
            mass += scaled
    return score + log2(mass)


@subroutine
def _to_own_units(forward: ForwardLanes, top: Lanes, last: int) -> None:
    """From log-odds to odds, each in units of the largest at that stage or an earlier one.

    In one unit for all, an early stage could underflow, and nothing would flow back into it.
    """
    unit = load(forward.odds, 0)
    for k in range(last + 1):
        store(forward.log_unit, k, unit - top)
        store(forward.odds, k, exp2(load(forward.odds, k) - unit))
        larger = maximum(unit, load(forward.odds, min(k + 1, last)))
        store(forward.exchange, k, exp2(unit - larger) if k < last else fill(0.0))
        unit = larger


@subroutine
def let_time_pass(
    blocks: SubjectBlocks, slab: int, rate: Floats, forward: ForwardLanes, last: int, back: bool
) -> Lanes:
    """Multiply the odds by exp(elapsed * Q), by uniformisation as in `model.birth_chain`.

    If `back`, they are a column and not a row: a function of the later stage becomes its mean given
    the earlier. Returns the log of the factor exp(-x), which is left out of them. A leap of more
    stages than the series has terms, which is at least 7, counts as impossible.
    """
    elapsed, max_rate = blocks.elapsed, blocks.max_rate
    odds, fastest, longest = forward.odds, 1e-30, 0.0
    for k in range(last):
        fastest = max(fastest, min(rate[k], max_rate))
    for lane in range(elapsed.shape[1]):
        longest = max(longest, elapsed[slab, lane])
    parts = int(fastest * longest / _LONGEST_STEP) + 1
    reach = fastest * longest / parts
    x = load(elapsed, slab) * (fastest / parts)
    for part in range(parts):
        scale = exp2(x * -LOG2E) if part else fill(1.0)
        for k in range(last + 1):
            start = load(odds, k) * scale
            store(odds, k, start)
            store(forward.series_start, k, start)
        n_terms = int(reach + 4 * math.sqrt(reach)) + 7  # into the far tail of Poisson(reach)
        for j in range(n_terms, 0, -1):
            factor, arriving = x * (1 / j), fill(0.0)
            for k in range(last + 1):
                here, share = load(odds, k), min(rate[k], max_rate) / fastest
                leaving = here * share
                if back:
                    arriving = load(odds, min(k + 1, last)) * share
                store(odds, k, load(forward.series_start, k) + factor * (here - leaving + arriving))
                arriving = leaving * load(forward.exchange, k)
    return x * -LOG2E


class SubtypeScores(NamedTuple):
    """Each subject's score under each subtype, and the fractions that mix them."""

    lanes: Floats
    """[scored order * block, lane]: results of `score_block`."""
    start: Ints
    """[subtype]: the row at which those of its order start."""
    log_fraction: Floats
    """[subtype], in base 2."""


@inlined
def joint_score(scores: SubtypeScores, subtype: int, block: int) -> Lanes:
    """Each subject's log2 p(subtype, visits)."""
    return load(scores.lanes, scores.start[subtype] + block) + scores.log_fraction[subtype]


@inlined
def mixed_score(scores: SubtypeScores, block: int) -> Lanes:
    """Each subject's log2 p(visits): the log of the sum over subtypes of `joint_score`."""
    top = joint_score(scores, 0, block)
    if len(scores.start) == 1:
        return top
    for c in range(1, len(scores.start)):
        top = maximum(top, joint_score(scores, c, block))
    mass = fill(0.0)
    for c in range(len(scores.start)):
        mass += exp2(joint_score(scores, c, block) - top)
    return top + log2(mass)


@inlined
def total_score(scores: SubtypeScores, present: Floats, low: int, high: int) -> float:
    """The sum of `mixed_score` over the subjects of these blocks, in natural logarithms."""
    result = 0.0
    for block in range(low, high):
        result += total(mixed_score(scores, block) * load(present, block))
    return result / LOG2E
