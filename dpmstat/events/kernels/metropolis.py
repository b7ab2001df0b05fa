"""Metropolis-Hastings over orders, fractions, stage weights and sojourns, with markers fixed.

Moves that make or break a tie change the number of stages, and are reversible jumps (Green 1995).
Acceptance is delayed (Christen and Fox 2005). A proposal that changes the screening blocks' score
by d goes on with probability a(d) = min(1, exp(d + LENIENCY)), so most bad ones cost a quarter of
the cohort. The full test then has the factor a(-d) / a(d), which keeps the target exact.
"""

import math

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.kernels.likelihood import SubtypeScores
from dpmstat.events.kernels.moves import carry, move, slots
from dpmstat.events.kernels.packing import LOG2E
from dpmstat.events.kernels.scoring import accept, cohort_scores, copy_stages, score_proposal
from dpmstat.events.kernels.workspace import ScoreTarget, Workspace
from dpmstat.events.model.dirichlet import draw_cut, shift_between_stages
from dpmstat.events.model.stage_prior import counts_of, propose_transfer
from dpmstat.events.model.transitions import SOJOURN_COUNTS, log_prior_excess, propose_sojourns
from dpmstat.jit.kernel import lean_kernel, subroutine

LENIENCY = 2.0
"""A proposal that loses no more than this on the screening blocks is always scored in full."""
_SHIFTS = 0.25
"""The share of a timeline's proposals that keep the order, and shift weight or time.
The joint sampler makes none, since it draws both given the paths."""
_CARRIED = 0.3
"""The share of moves that carry weights and sojourns, of those that need not."""
_FRACTION_STEPS = 0.25
"""The share of samples that also propose new fractions."""
_WIDEST_TRANSFER = 0.25
"""Between two fractions, in a cohort of one block. It shrinks as their standard error does."""


@lean_kernel
def sample(
    target: ScoreTarget,
    work: Workspace,
    every: int,
    rng: np.random.Generator,
    orders: Ints,
    trace: Floats,
) -> None:
    """Fill orders[draw, subtype, event] and their scores, trace[draw], `every` samples apart."""
    for draw in range(len(trace)):
        trace[draw] = advance(target, work, every, rng, orders[draw])


@subroutine
def advance(
    target: ScoreTarget, work: Workspace, n_samples: int, rng: np.random.Generator, orders: Ints
) -> float:
    """Make `n_samples` proposals for every subtype. Then write the orders and return the score."""
    n_subtypes, n_events = work.current.position.shape
    present, n_screening = target.blocks.present, target.blocks.n_screening
    score, screening = cohort_scores(work.scores, present, n_screening)
    for _ in range(n_samples):
        for subtype in range(n_subtypes):
            log_odds = propose(target, work, subtype, rng)
            if log_odds == -np.inf:
                continue
            # Minus a standard exponential is the log of a uniform: the first of the two tests.
            least = screening - LENIENCY - rng.standard_exponential()
            tried, tried_screening, start = score_proposal(target, work, subtype, least)
            gain = tried_screening - screening
            log_odds += min(LENIENCY - gain, 0.0) - min(LENIENCY + gain, 0.0)
            if -rng.standard_exponential() < tried - score + log_odds:
                accept(target, work, subtype, start)
                score, screening = tried, tried_screening
        if n_subtypes > 1 and rng.random() < _FRACTION_STEPS:
            score, screening = _step_fractions(
                work.scores, present, n_screening, score, screening, rng
            )
    for subtype in range(n_subtypes):
        for event in range(n_events):
            orders[subtype, event] = work.current.position[subtype, event]
    return score


@subroutine
def propose(target: ScoreTarget, work: Workspace, subtype: int, rng: np.random.Generator) -> float:
    """Fill the proposal; return the log of its prior and Hastings ratio, -inf if there is none."""
    now, tried, n_groups = work.current, work.proposal, len(work.concentration)
    position, stays = now.position[subtype], work.sojourn_prior[0]
    event, stride = int(rng.random() * len(position)), 1 if target.ties else 2
    origin, low, high = slots(target.layout, position, event)
    if target.free_weights:
        copy_stages(now, tried, subtype)
    if target.timed and not stays and rng.random() < _SHIFTS:
        last = move(position, event, origin, origin, tried.position[subtype])
        choice = int(rng.random() * (n_groups + 1))  # a group's weights, or the sojourns
        if choice == n_groups:
            return propose_sojourns(tried.sojourn[subtype], last, rng)
        counts = counts_of(work.concentration, choice)
        return shift_between_stages(tried.weights[subtype, choice], counts, last, rng)
    n_slots = (high - low) // stride + 1
    if n_slots == 1:
        return -np.inf
    # A heavy-tailed distance, either way and round the ends, which keeps the proposal symmetric.
    signed = 2 * rng.random() - 1
    distance = min(int(1 / (1 - abs(signed) * (1 - 1 / n_slots))), n_slots - 1)
    index = (origin - low) // stride + (distance if signed > 0 else -distance)
    slot = low + stride * (index % n_slots)
    last = move(position, event, origin, slot, tried.position[subtype])
    log_odds = target.log_prior[last] - target.log_prior[last - slot % 2 + origin % 2]
    changes_length = (origin + slot) % 2 == 1
    if target.free_weights and (changes_length or rng.random() < _CARRIED):
        for g in range(n_groups):
            counts = counts_of(work.concentration, g)
            cut = draw_cut(counts, slot // 2, last - 1, rng)
            old, new = now.weights[subtype, g], tried.weights[subtype, g]
            log_odds += carry(old, counts, 1.0, origin, slot, last, cut, new)
        if target.timed:
            # Independent exponentials jump as shares of their expected sum would.
            whole = target.mean_sojourn * (last - slot % 2 + 1)
            cut = draw_cut(SOJOURN_COUNTS, slot // 2, last - 1, rng)
            old, new = now.sojourn[subtype], tried.sojourn[subtype]
            log_odds += carry(old, SOJOURN_COUNTS, whole, origin, slot, last, cut, new)
            if stays:
                mean, last_before = target.mean_sojourn, last - slot % 2 + origin % 2
                log_odds += log_prior_excess(new, last, work.sojourn_prior, mean)
                log_odds -= log_prior_excess(old, last_before, work.sojourn_prior, mean)
    return float(log_odds)


@subroutine
def _step_fractions(
    scores: SubtypeScores,
    present: Floats,
    n_screening: int,
    score: float,
    screening: float,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """A Metropolis step on two fractions. Returns the cohort's scores after it."""
    logs = scores.log_fraction
    a, b, shift = propose_transfer(len(logs), _WIDEST_TRANSFER / math.sqrt(len(present)), rng)
    old_a, old_b = logs[a], logs[b]
    new_a, new_b = math.exp(old_a / LOG2E) + shift, math.exp(old_b / LOG2E) - shift
    if min(new_a, new_b) > 0:
        logs[a], logs[b] = LOG2E * math.log(new_a), LOG2E * math.log(new_b)
        tried, tried_screening = cohort_scores(scores, present, n_screening)
        if -rng.standard_exponential() < tried - score:
            return tried, tried_screening
        logs[a], logs[b] = old_a, old_b
    return score, screening
