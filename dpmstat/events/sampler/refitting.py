"""Moves of the order that refit the learned markers as they go.

A marker that is moved later is abnormal in fewer subjects, and so must rise further to explain the
same data. With its model held, such a move is nearly always refused, and the chain stays in one
mode. So the two levels' means change with the order, by the linear map that keeps the marker's
mean, and its covariance with the stage, as they were. The map's Jacobian enters the
Metropolis-Hastings ratio, so the target stays exact.
"""

import math

import numpy as np

from dpmstat.arrays import Floats
from dpmstat.events.kernels.metropolis import propose
from dpmstat.events.kernels.scoring import accept, rescore, score_proposal
from dpmstat.events.kernels.workspace import ScoreTarget, SubtypeArrays, Workspace
from dpmstat.events.sampler.evidence import write_features
from dpmstat.events.sampler.margins import log_prior, shift_level
from dpmstat.events.sampler.paths import last_stage
from dpmstat.events.sampler.state import WARPED, ChainState
from dpmstat.jit.kernel import subroutine

_LEAST_COVARIANCE = 0.005
"""Added to each, since the prior holds the rise of a marker that is all but never abnormal."""
_WORTH_REFITTING = 0.03
"""A marker whose share abnormal, and whose log-covariance, change by less in all is left alone."""
_SHARE, _COVARIANCE, _NEW_SHARE, _NEW_COVARIANCE, LEFT_OUT, _SHIFTS = range(6)
"""The rows of `Scratch.by_marker`. The last two rows hold each level's shift."""


@subroutine
def refitting_move(
    target: ScoreTarget,
    work: Workspace,
    state: ChainState,
    subtype: int,
    score: float,
    rng: np.random.Generator,
) -> float:
    """One proposal for a subtype's order. Takes the cohort's score, and returns the new one."""
    log_odds, table = propose(target, work, subtype, rng), state.scratch.by_marker
    if log_odds == -np.inf:
        return score
    cells, margins = state.cells, state.margins
    _moments(target, work, state, work.current, subtype, table[_SHARE : _COVARIANCE + 1])
    _moments(target, work, state, work.proposal, subtype, table[_NEW_SHARE : _NEW_COVARIANCE + 1])
    for m in range(len(margins.family)):
        row, ratio = cells.first_row[m], table[_COVARIANCE, m] / table[_NEW_COVARIANCE, m]
        table[_SHIFTS, m] = table[_SHIFTS + 1, m] = 0.0
        if margins.family[m] != WARPED or margins.is_stated[row] or margins.is_stated[row + 1]:
            continue
        if abs(math.log(ratio)) + abs(table[_SHARE, m] - table[_NEW_SHARE, m]) > _WORTH_REFITTING:
            rise = margins.mean[row + 1] - margins.mean[row]
            table[_SHIFTS, m] = rise * (table[_SHARE, m] - ratio * table[_NEW_SHARE, m])
            table[_SHIFTS + 1, m] = table[_SHIFTS, m] + rise * (ratio - 1)
            log_odds += math.log(ratio)
    log_odds += _shift(target, work, state, 1.0)
    if len(work.current.position) > 1:  # subtypes share the markers
        rescore(target, work)
    tried, _, start = score_proposal(target, work, subtype, -np.inf)
    if -rng.standard_exponential() < tried - score + log_odds:
        accept(target, work, subtype, start)
        return tried
    _shift(target, work, state, -1.0)
    if len(work.current.position) > 1:
        rescore(target, work)
    return score


@subroutine
def _moments(
    target: ScoreTarget,
    work: Workspace,
    state: ChainState,
    own: SubtypeArrays,
    subtype: int,
    out: Floats,
) -> None:
    """out[(mean, covariance with the stage), marker] of its first event at entry, if this subtype
    had the order and weights of `own`. Stages count as shares of the last."""
    layout, later, weighted = target.layout, state.scratch.numbers[0], state.scratch.numbers[1]
    for m in range(out.shape[1]):
        out[0, m], out[1, m] = 0.0, _LEAST_COVARIANCE
    for c in range(len(own.position)):
        arrays = own if c == subtype else work.current
        last, share, moment = last_stage(arrays.position[c]), 0.0, 0.0
        for k in range(last, -1, -1):
            for g in range(len(state.paths.group_share)):
                weight = state.paths.group_share[g] * arrays.weights[c, g, k]
                share, moment = share + weight, moment + weight * k / last
            later[k], weighted[k] = share, moment
        fraction = 2 ** work.scores.log_fraction[c]
        for m in range(out.shape[1]):
            k = arrays.position[c, layout.first[m]]
            out[0, m] += fraction * later[k]
            out[1, m] += fraction * (weighted[k] - later[k] * moment)


@subroutine
def _shift(target: ScoreTarget, work: Workspace, state: ChainState, sign: float) -> float:
    """Make or undo the shifts. Returns what that adds to the log-posterior, beside the score."""
    cells, margins, table, gain = state.cells, state.margins, state.scratch.by_marker, 0.0
    for m in range(len(margins.family)):
        if table[_SHIFTS, m] or table[_SHIFTS + 1, m]:
            row = cells.first_row[m]
            gain -= log_prior(margins, row) + table[LEFT_OUT, m]
            for level in range(2):
                shift_level(cells, margins, row + level, sign * table[_SHIFTS + level, m])
            table[LEFT_OUT, m] = write_features(
                target, work, cells, state.effects, state.scratch, m
            )
            gain += log_prior(margins, row) + table[LEFT_OUT, m]
    return gain
