"""A Metropolis step on each subject's factors, with subtype and stages summed out.

Markers that share most of their noise can be high through their events or through a factor. Given
the factor the stage is all but fixed, and the reverse, so Gibbs steps never trade one for the
other, and near-copies would pass for one sharp event. This step moves the factors by just what one
marker's event adds to it, up or down.
"""

import numpy as np

from dpmstat.events.kernels.likelihood import mixed_score
from dpmstat.events.kernels.packing import LOG2E
from dpmstat.events.kernels.scoring import rescore
from dpmstat.events.kernels.workspace import ScoreTarget, Workspace
from dpmstat.events.sampler.evidence import write_features
from dpmstat.events.sampler.gaussian import uniform_lanes
from dpmstat.events.sampler.sources import row_of
from dpmstat.events.sampler.state import WARPED, ChainState
from dpmstat.jit.kernel import outlined
from dpmstat.jit.lanes import below, fill, load, log2, store

_SHARED = 0.5
"""The step is made only for a marker of whose noise these factors explain more."""


@outlined
def leap(target: ScoreTarget, work: Workspace, state: ChainState, rng: np.random.Generator) -> None:
    """For a random marker. A timeline's lasting factors move, and otherwise the passing ones.

    The features and scores are left stale.
    """
    cells, margins, effects, _, scratch = state
    first = effects.n_passing if target.timed else 0
    m, shared = int(rng.random() * len(margins.family)), 0.0
    for f in range(first, effects.n_factors):
        shared += effects.loading[m, f] ** 2
    if margins.family[m] != WARPED or shared < _SHARED:
        return
    row, starts, by_block = cells.first_row[m], target.blocks.starts, scratch.by_block
    rise = (margins.mean[row + 1] - margins.mean[row]) / (margins.sd[row] + margins.sd[row + 1]) * 2
    n_blocks = len(starts) - 1
    for is_back in (False, True):
        for block in range(n_blocks):
            store(by_block, block, fill(0.0))
        for marker in range(len(margins.family)):
            write_features(target, work, cells, effects, scratch, marker)
        rescore(target, work)
        for block in range(n_blocks):
            log_posterior = load(by_block, block) + mixed_score(work.scores, block)
            for f in range(first, effects.n_factors):
                factor = load(effects.values, row_of(cells, effects, f, 0, starts[block]))
                log_posterior -= factor * factor * (LOG2E / 2)
            drawn = uniform_lanes(scratch.rows, rng)
            if is_back:
                is_refused = below(log_posterior - load(by_block, n_blocks + block), log2(drawn))
                side = 0.0 - load(by_block, 2 * n_blocks + block) * is_refused
            else:
                side = below(drawn, 0.5) * 2.0 - 1.0
                store(by_block, n_blocks + block, log_posterior)
                store(by_block, 2 * n_blocks + block, side)
            for f in range(first, effects.n_factors):
                at, step = row_of(cells, effects, f, 0, starts[block]), rise * effects.loading[m, f]
                store(effects.values, at, load(effects.values, at) + side * (step / shared))
