"""One sweep of the joint sampler: Metropolis within a partially collapsed Gibbs sampler.

1. Let the factors leap (`leaps`). Then write each marker's features, given them (`evidence`).
2. Move the orders, with subtypes and stages summed out (`kernels.metropolis`).
3. Draw subtypes and stages; and given those the fractions, weights and sojourns (`paths`).
4. Draw what step 1 integrated out: offsets, and scores within their ranges.
5. Draw the factors, the offsets and the loadings (`sources`).
6. Draw the learned markers' models (`margins`, `ordinals`).
"""

from typing import NamedTuple

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.events.kernels.metropolis import advance
from dpmstat.events.kernels.scoring import cohort_scores, rescore
from dpmstat.events.kernels.workspace import ScoreTarget, Workspace
from dpmstat.events.model.stage_prior import draw_concentration
from dpmstat.events.sampler import evidence, margins, ordinals, paths, sources
from dpmstat.events.sampler.leaps import leap
from dpmstat.events.sampler.refitting import LEFT_OUT, refitting_move
from dpmstat.events.sampler.state import COARSE, HELD, NO_SCORES, ORDINAL, WARPED, ChainState
from dpmstat.jit.kernel import lean_kernel, outlined


class SweepPlan(NamedTuple):
    """The settings of a run of sweeps."""

    n_moves: int
    """Proposals for each subtype's order in a sweep; 0 holds the orders."""
    n_refits: int
    """Further proposals, which refit the markers; subtypes take turns."""
    least_count: float
    """This and the next bound `draw_concentration`, which is skipped if they are equal."""
    most_count: float
    longest_sojourn: float
    pooled_within: float
    """As for `draw_sojourns`."""
    most_stays: float
    """The bound of `draw_likeness`, which is skipped if this is 0."""


class SweepRecord(NamedTuple):
    """What is kept of each sweep."""

    position: Ints
    """[sweep, subtype, event]"""
    log_likelihood: Floats
    """[sweep]: given the factors, and up to a constant."""
    sojourn: Floats
    """[sweep, subtype, stage]"""
    stays: Floats
    """[sweep, (time in, jumps from), subtype, stage]"""

    def take(self, sweeps: slice | Ints | Bools) -> "SweepRecord":
        """Of a slice, a view."""
        return SweepRecord(
            self.position[sweeps],
            self.log_likelihood[sweeps],
            self.sojourn[sweeps],
            self.stays[sweeps],
        )


@lean_kernel
def run(
    target: ScoreTarget,
    work: Workspace,
    state: ChainState,
    plan: SweepPlan,
    rng: np.random.Generator,
    record: SweepRecord,
) -> None:
    """Make as many sweeps as `record` has room for."""
    for sweep in range(len(record.log_likelihood)):
        leap(target, work, state, rng)
        left_out, n_subtypes = state.scratch.by_marker[LEFT_OUT], len(work.current.position)
        for m in range(len(left_out)):
            left_out[m] = evidence.write_features(
                target, work, state.cells, state.effects, state.scratch, m
            )
        rescore(target, work)
        score = cohort_scores(work.scores, target.blocks.present, 0)[0]
        for _ in range(plan.n_refits):
            score = refitting_move(target, work, state, int(rng.random() * n_subtypes), score, rng)
        score = advance(target, work, plan.n_moves, rng, record.position[sweep])
        for m in range(len(left_out)):
            score += left_out[m]
        _draw_course(target, work, state, plan, rng)
        record.log_likelihood[sweep] = score + _draw_markers(target, state, rng)
        for i in range(work.current.sojourn.size):
            record.sojourn[sweep].flat[i] = work.current.sojourn.flat[i]
        for i in range(state.paths.stays.size):
            record.stays[sweep].flat[i] = state.paths.stays.flat[i]


@outlined
def _draw_course(
    target: ScoreTarget,
    work: Workspace,
    state: ChainState,
    plan: SweepPlan,
    rng: np.random.Generator,
) -> None:
    paths.draw_paths(target, work, state.paths, state.scratch, rng)
    occupancy = state.paths.occupancy
    if plan.least_count < plan.most_count:
        draw_concentration(occupancy, plan.least_count, plan.most_count, rng, work.concentration)
    paths.draw_entry(work, occupancy, rng)
    if target.timed:
        paths.draw_sojourns(
            target, work, state.paths.stays, plan.longest_sojourn, plan.pooled_within, rng
        )
    if plan.most_stays:
        paths.draw_likeness(work, plan.most_stays, rng)


@outlined
def _draw_markers(target: ScoreTarget, state: ChainState, rng: np.random.Generator) -> float:
    """Steps 4 to 6. Returns the log of the warps' Jacobian."""
    cells, learned, effects, drawn, scratch = state
    starts = target.blocks.starts
    for m in range(len(cells.reading)):
        if cells.reading[m] == NO_SCORES:
            continue
        if learned.family[m] == WARPED:
            effect = margins.effect_and_sd(learned, cells.first_row[m])[0]
            effects.may_drift[m] = effect > learned.priors.least_drifting_effect
        margins.gather_scores(target.blocks.elapsed, cells, effects, drawn, m)
        for block in range(len(starts) - 1 if evidence.loses_offset(cells, effects, m) else 0):
            first, end = starts[block], starts[block + 1]
            if cells.reading[m] == COARSE:
                evidence.draw_from_lattice(cells, effects, drawn, scratch, m, first, end, rng)
            else:
                sources.draw_offset(cells, effects, drawn, scratch, m, first, end, rng)
        margins.fill_ranges(cells, learned, effects, drawn, scratch, m, rng)
    if target.timed:
        sources.draw_lasting(starts, cells, effects, drawn, scratch, rng)
    sources.draw_passing(cells, effects, drawn, scratch, rng)
    sources.draw_loadings(cells, effects, drawn, scratch, rng)
    log_jacobian = 0.0
    for m in range(len(cells.reading)):
        if learned.family[m] == WARPED:
            learned.drifts[cells.first_row[m]] = effects.drift[m] > 0
            log_jacobian += margins.draw_margin(cells, learned, effects, drawn, scratch, m, rng)
        elif learned.family[m] == ORDINAL:
            ordinals.draw_misreading(cells, learned, effects, drawn, scratch, m, rng)
        if learned.family[m] != HELD:
            margins.write_scores(cells, learned, scratch, m)
    return log_jacobian
