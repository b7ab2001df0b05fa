"""A new chain's noise, paths and working space."""

import numpy as np

from dpmstat.events.kernels.likelihood import ForwardLanes
from dpmstat.events.kernels.packing import SubjectBlocks
from dpmstat.events.model.priors import EventPriors
from dpmstat.events.sampler import state
from dpmstat.events.sampler.anchor import Anchor
from dpmstat.events.sampler.evidence import LATTICE
from dpmstat.events.sampler.state import Cells, Effects, Margins, Paths, Scratch
from dpmstat.jit import lanes


def first_effects(
    cells: Cells,
    margins: Margins,
    anchor: Anchor | None,
    follow_up: float,
    priors: EventPriors,
    rng: np.random.Generator,
) -> Effects:
    """Small random loadings, from which the factors that the data need grow in a few sweeps."""
    timed = follow_up > 0
    has_scores = cells.reading != state.NO_SCORES
    n_markers, n_passing = len(has_scores), min(int(has_scores.sum()) // 2, priors.most_factors)
    n_factors = n_passing * (1 + timed)
    loading = rng.uniform(-0.2, 0.2, (n_markers, n_factors + timed))
    loading[:, n_factors:] = 0.5
    loading *= has_scores[:, None]
    n_lasting = timed * (n_passing + n_markers)
    values = lanes.rows(n_passing * len(cells.block_of) + n_lasting * (cells.block_of[-1] + 1))
    values[:] = rng.standard_normal(values.shape, np.float32)
    return Effects(
        n_passing=n_passing,
        n_factors=n_factors,
        values=values,
        loading=loading,
        own=np.sqrt(1 - (loading**2).sum(axis=1)),
        loading_sd=np.array([0.3] * n_factors + [priors.offset_sd] * timed),
        drift=np.zeros(n_markers),
        drift_sd=(margins.family == state.WARPED) * (priors.drift_sd / follow_up if timed else 0.0),
        may_drift=np.zeros(n_markers, bool),
        since=lanes.rows(len(cells.seen) * timed),
        anchor=anchor or Anchor(np.zeros(n_markers), np.inf),
        anchored=np.zeros(n_factors + 1),
        least_loading=priors.least_loading,
        least_own_variance=priors.least_own_variance,
    )


def empty_paths(cells: Cells, blocks: SubjectBlocks, weights_shape: tuple[int, ...]) -> Paths:
    """For stage weights of this shape: [subtype, group, stage]."""
    n_subtypes, n_groups, n_stages = weights_shape
    by_state = len(cells.reading), n_subtypes * n_stages
    return Paths(
        subtype=lanes.rows(cells.block_of[-1] + 1),
        state=np.zeros((len(cells.block_of), lanes.WIDTH), np.uint32),
        level=np.zeros(by_state, np.uint8),
        z_mean=np.zeros(by_state, np.float32),
        score=lanes.rows(len(cells.seen)),
        group_share=np.bincount(blocks.group, blocks.present.sum(axis=1), n_groups)
        / blocks.present.sum(),
        occupancy=np.zeros(weights_shape),
        stays=np.zeros((2, n_subtypes, n_stages)),
    )


def scratch_for(cells: Cells, margins: Margins, effects: Effects, paths: Paths) -> Scratch:
    """Of the sizes that these need."""
    n_subtypes, _, n_stages = paths.occupancy.shape
    n_visits, n_pieces = int(np.bincount(cells.block_of).max()), margins.share.shape[1]
    system = (effects.n_passing + 1) ** 2
    return Scratch(
        rows=lanes.rows(3),
        many_rows=lanes.rows(
            max(len(cells.block_of), (n_visits + 1) * LATTICE, system, n_subtypes)
        ),
        sums=np.zeros((2, n_pieces, 5)),
        numbers=np.zeros((3, max(n_stages, n_pieces))),
        cuts=np.zeros((n_pieces, n_pieces + 1)),
        by_block=lanes.rows(3 * len(paths.subtype)),
        by_marker=np.zeros((7, len(cells.reading))),
        forward=ForwardLanes(*(lanes.rows(n * n_stages) for n in (1, 1, 1, 1, n_visits))),
    )
