"""One chain of the joint sampler, run from Python in turns short enough for Ctrl-C."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.kernels.packing import PackedFeatures
from dpmstat.events.kernels.workspace import parameters_at, target_of, workspace_of
from dpmstat.events.model.parameters import Parameters
from dpmstat.events.model.priors import EventPriors
from dpmstat.events.sampler import building, margins, sweep
from dpmstat.events.sampler.joint_markers import JointMarkers, MarginValues
from dpmstat.events.sampler.state import COARSE, HELD, ChainState
from dpmstat.events.sampler.sweep import SweepPlan, SweepRecord
from dpmstat.parallel.threads import raise_if_cancelled

_TURN = 1e8
"""The `cost` of one turn: about a tenth of a second."""
_VAGUE_STAYS = 0.05
"""What the sojourns' prior is worth where the user asks for none."""


@dataclass(frozen=True, eq=False)
class JointDraw:
    """All the parameters, at one sweep."""

    parameters: Parameters
    margins: MarginValues
    passing: Floats
    """[marker, factor]: this and the next three are as in `Noise`."""
    lasting: Floats
    offset: Floats
    drift: Floats
    further_stays: float
    """What the sojourns' prior has learned to add to each stage after the first."""


@dataclass(frozen=True, eq=False)
class ChainRun:
    """Consecutive sweeps: a record of each, and now and then a whole draw."""

    record: SweepRecord
    draws: tuple[JointDraw, ...]
    n_sweeps: int
    """How many were made, of which `record` may keep only some."""

    @classmethod
    def joined(cls, runs: Sequence[Self]) -> Self:
        """One run after another."""
        fields = zip(*(run.record for run in runs), strict=True)
        draws = tuple(draw for run in runs for draw in run.draws)
        return cls(SweepRecord(*map(np.concatenate, fields)), draws, sum(r.n_sweeps for r in runs))

    def thinned(self, step: int) -> Self:
        """With the record of one sweep in so many."""
        return replace(self, record=self.record.take(np.arange(0, len(self.record.position), step)))

    def at(self, position: Ints) -> Self:
        """The sweeps and draws that have these orders."""
        kept = (self.record.position == position).all(axis=(1, 2))
        draws = (each for each in self.draws if np.array_equal(each.parameters.position, position))
        return replace(self, record=self.record.take(kept), draws=tuple(draws))


@dataclass(frozen=True, eq=False)
class Moves:
    """What a sweep proposes for the orders."""

    n_plain: int
    """Proposals for each subtype, with the markers held."""
    n_refits: int
    """Proposals that refit the markers."""
    tie_prior: Floats | None = None
    """[K]: the log-prior of an order with K positions. Without it no ties form."""
    learns_count: bool = True
    """Whether the stage weights' Dirichlet count may rise. While it is low, stages are free to
    empty, which lets events pass each other."""

    @property
    def per_sweep(self) -> int:
        """How many samples a sweep counts as."""
        return self.n_plain + self.n_refits


class JointChain:
    """A chain at `start`, with the first guesses of the markers and little correlation."""

    def __init__(
        self,
        markers: JointMarkers,
        packed: PackedFeatures,
        priors: EventPriors,
        start: Parameters,
        pools_sojourns: bool,
        rng: np.random.Generator,
    ) -> None:
        self._packed, self._priors, self._pools_sojourns = packed, priors, pools_sojourns
        self._blocks = packed.private_blocks()
        cells, learned = markers.arrays(packed, priors)
        spans = np.add.reduceat(self._blocks.elapsed, self._blocks.starts[:-1], dtype=float)
        follow_up = self._follow_up = float(spans.sum() / max(np.count_nonzero(spans), 1))
        effects = building.first_effects(cells, learned, markers.anchor, follow_up, priors, rng)
        paths = building.empty_paths(cells, self._blocks, start.stage_prior.weights.shape)
        scratch = building.scratch_for(cells, learned, effects, paths)
        self.state = ChainState(cells, learned, effects, paths, scratch)
        for m in np.flatnonzero(learned.family != HELD).tolist():
            margins.write_scores(cells, learned, scratch, m)
        self.move_to(start)

    def move_to(self, start: Parameters) -> None:
        """Take these orders, weights and sojourns, and keep the markers and the noise."""
        target = target_of(self._packed, start, False, np.zeros(start.exists.shape[1]))
        self._start, self._target = start, target._replace(blocks=self._blocks, free_weights=True)
        self.work = workspace_of(self._target, start, cached=False)
        if start.transitions is not None:
            prior = start.transitions.prior
            stays = _VAGUE_STAYS if prior.length is None else prior.stays
            self.work.sojourn_prior[:2] = stays, start.transitions.typical_sojourn
        cells, learned, effects, paths, _ = self.state
        if paths.occupancy.shape != start.stage_prior.weights.shape:
            paths = building.empty_paths(cells, self._blocks, start.stage_prior.weights.shape)
            scratch = building.scratch_for(cells, learned, effects, paths)
            self.state = ChainState(cells, learned, effects, paths, scratch)

    def copy(self) -> Self:
        """A chain that goes its own way from here."""
        return deepcopy(self, {id(self._packed): self._packed, id(self._start): self._start})

    def halves(self, rng: np.random.Generator) -> list[Self]:
        """Two copies, each blind to the subjects that the other sees. Groups are split evenly."""
        present, block_of = self._blocks.present, self.state.cells.block_of
        blocks, seats = np.nonzero(present)
        shuffled = np.lexsort((rng.random(len(blocks)), self._blocks.group[blocks]))
        halves = [self.copy(), self.copy()]
        for side, half in enumerate(halves):
            unseen = shuffled[side::2]
            half._blocks.present[blocks[unseen], seats[unseen]] = 0
            seen = half.state.cells.seen.reshape(-1, len(block_of), present.shape[1])
            seen *= half._blocks.present[block_of]
        return halves

    def run(self, n_draws: int, every: int, moves: Moves, rng: np.random.Generator) -> ChainRun:
        """Make `n_draws` times `every` sweeps."""
        target, priors, transitions = self._target, self._priors, self._start.transitions
        if moves.tie_prior is not None:
            target = target._replace(ties=True, log_prior=moves.tie_prior)
        is_serial = moves.tie_prior is None and self.draw.parameters.exists.all()
        learns_count = moves.learns_count and is_serial and transitions is None
        if not is_serial or not moves.learns_count:  # else it would keep its last draw
            self.work.concentration[0, 1:] = priors.stage_count
        has_prior = transitions is not None and transitions.prior.length is not None
        plan = SweepPlan(
            n_moves=moves.n_plain,
            n_refits=moves.n_refits,
            least_count=float(priors.stage_count),
            most_count=float(priors.most_stage_count if learns_count else priors.stage_count),
            longest_sojourn=np.inf if transitions is None else float(transitions.prior.longest),
            pooled_within=self._pools_sojourns * priors.pooled_follow_ups * self._follow_up,
            most_stays=float(priors.most_prior_stays * (self._pools_sojourns and has_prior)),
        )
        now, n = self.work.current, n_draws * every
        record = SweepRecord(
            position=np.zeros((n, *now.position.shape), np.int16),
            log_likelihood=np.zeros(n),
            sojourn=np.zeros((n, *now.sojourn.shape)),
            stays=np.zeros((n, *self.state.paths.stays.shape)),
        )
        draws, turn = [], max(int(_TURN / self.cost(moves)), 1)
        for end in range(every, n + 1, every):
            for low in range(end - every, end, turn):
                raise_if_cancelled()
                part = record.take(slice(low, min(low + turn, end)))
                sweep.run(target, self.work, self.state, plan, rng, part)
            draws.append(self.draw)
        return ChainRun(record, tuple(draws), n)

    def cost(self, moves: Moves) -> float:
        """The work of a sweep, in about nanoseconds of one core. It depends on sizes alone."""
        cells, is_timed = self.state.cells, self._target.timed
        n_subtypes, n_stages = self.work.current.sojourn.shape
        n_coarse = int((cells.reading == COARSE).sum())
        each, coarse, stage = (18, 80, 1.5) if is_timed else (14, 25, 0.3)
        passes = n_subtypes * (4 + moves.n_plain / 2) + moves.n_refits * (2 * n_subtypes - 1)
        a_visit = each * len(cells.reading) + coarse * n_coarse + stage * passes * n_stages
        return float(4000 * len(cells.reading) + self._blocks.elapsed.size * a_visit)

    @property
    def draw(self) -> JointDraw:
        """Where the chain stands."""
        learned, effects = self.state.margins, self.state.effects
        parameters = parameters_at(self.work, self._start)
        parameters = parameters.with_stage_prior(concentration=self.work.concentration.copy())
        if parameters.transitions is not None and parameters.transitions.prior.length is not None:
            transitions = parameters.transitions.with_prior_length(
                float(self.work.sojourn_prior[1])
            )
            parameters = replace(parameters, transitions=transitions)
        passing, lasting, offset = np.split(
            effects.loading.copy(), [effects.n_passing, effects.n_factors], axis=1
        )
        values = MarginValues(
            learned.knots.copy(), learned.mean.copy(), learned.sd.copy(), learned.stray.copy()
        )
        return JointDraw(
            parameters,
            values,
            passing,
            lasting,
            np.abs(offset).sum(axis=1),
            effects.drift.copy(),
            float(self.work.sojourn_prior[2]),
        )
