"""The arrays on which one search or one chain works, made from `Parameters` and read back."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.kernels.likelihood import ForwardLanes, OrderPlan, SubtypeScores
from dpmstat.events.kernels.packing import PackedFeatures, SubjectBlocks
from dpmstat.events.model.layout import EventLayout
from dpmstat.events.model.parameters import Parameters
from dpmstat.jit import lanes

_CACHE_BYTES = 2**23
"""For the scores of recently proposed orders."""


class ScoreTarget(NamedTuple):
    """What is climbed or sampled: the fast likelihood of these blocks, times this prior."""

    layout: EventLayout
    blocks: SubjectBlocks
    log_prior: Floats
    """[K]: of an order with K positions."""
    mean_sojourn: float
    """Of the sojourns' exponential prior, if `timed`."""
    free_weights: bool
    """Whether stage weights are parameters; if not, they are equal."""
    timed: bool
    """Whether sojourns are parameters."""
    ties: bool
    """Whether events may share a position."""


class SubtypeArrays(NamedTuple):
    """The parameters that a move changes. Entries beyond an order's last stage mean nothing."""

    position: Ints
    """[subtype, event]"""
    weights: Floats
    """[subtype, group, stage]"""
    sojourn: Floats
    """[subtype, stage]: infinite without time."""


class Workspace(NamedTuple):
    """Where a search or a chain stands, and its working space."""

    current: SubtypeArrays
    proposal: SubtypeArrays
    """Holds the one subtype that is being moved."""
    concentration: Floats
    """[group, 3]: as in `StagePrior`."""
    sojourn_prior: Floats
    """For the joint sampler: (stays, length) as in `SojournPrior`, and the further stays of each
    stage after the first. With no stays, the prior is the target's exponential."""
    scores: SubtypeScores
    """Its lanes hold each subtype's current order, and then each order in the cache."""
    cache: Ints
    """[entry, (hash of a proposed order, its blocks scored so far)]; a power of two of them."""
    plan: OrderPlan
    forward: ForwardLanes


def target_of(
    packed: PackedFeatures, parameters: Parameters, ties: bool, log_prior: Floats
) -> ScoreTarget:
    """Its blocks are those of `packed`, and not a copy."""
    transitions = parameters.transitions
    return ScoreTarget(
        layout=parameters.emissions.layout,
        blocks=packed.blocks,
        log_prior=log_prior,
        mean_sojourn=np.nan if transitions is None else transitions.typical_sojourn,
        free_weights=parameters.stage_prior.has_free_weights,
        timed=transitions is not None,
        ties=ties,
    )


def workspace_of(target: ScoreTarget, parameters: Parameters, cached: bool) -> Workspace:
    """A workspace at `parameters`, not yet scored.

    `cached` remembers the scores of many orders, where the order alone decides them.
    """
    n_subtypes, n_groups, n_stages = parameters.stage_prior.weights.shape
    n_markers, n_blocks = target.layout.n_markers, len(target.blocks.group)
    room = _CACHE_BYTES // (8 * lanes.WIDTH * n_blocks)
    n_entries = 1 << room.bit_length() if cached and not target.free_weights else 1
    return Workspace(
        current=_subtype_arrays(parameters),
        proposal=_subtype_arrays(parameters),
        concentration=np.array(parameters.stage_prior.concentration, float, order="C"),
        sojourn_prior=np.zeros(3),
        scores=SubtypeScores(
            lanes=lanes.rows((n_subtypes + n_entries) * n_blocks),
            start=np.arange(n_subtypes) * n_blocks,
            log_fraction=np.log2(parameters.fraction),
        ),
        cache=np.zeros((n_entries, 2), np.int64),
        plan=OrderPlan(
            sequence=np.zeros(n_stages - 1, np.uint64),
            n_happened=np.zeros(n_stages, np.int64),
            first_slope=np.zeros(n_markers),
            bend=np.zeros(n_stages - 1),
            precision=np.ones(n_markers),
            half_square=np.zeros((n_markers, n_stages)),
            constant=np.zeros(n_stages),
            entry_constant=np.zeros((n_groups, n_stages)),
            rate=np.zeros(n_stages),
        ),
        forward=ForwardLanes(*(lanes.rows(n * n_stages) for n in (1, 1, 1, 1, 0))),
    )


def _subtype_arrays(parameters: Parameters) -> SubtypeArrays:
    transitions = parameters.transitions
    sojourn = (
        np.full(parameters.exists.shape, np.inf) if transitions is None else transitions.sojourn
    )
    return SubtypeArrays(
        np.array(parameters.position, np.int64, order="C"),
        np.array(parameters.stage_prior.weights, float, order="C"),
        np.array(sojourn, float, order="C"),
    )


def parameters_at(work: Workspace, start: Parameters) -> Parameters:
    """`start`, with a copy of the values at which the workspace stands."""
    position, fraction = work.current.position.copy(), np.exp2(work.scores.log_fraction)
    transitions = start.transitions
    return Parameters(
        replace(start.emissions, position=position),
        start.stage_prior.at_draw(position, fraction, work.current.weights),
        transitions and transitions.under(position, work.current.sojourn.copy(), transitions.prior),
    )
