"""The joint method's chains: warm many up, and run the best until they agree.

A chain may never leave the mode that it settles in. So more are started than are kept, and they are
compared by their likelihood, with the factors integrated out. One that is clearly worse than the
best gives way to a copy of a better one. Any other stays, and so a rival mode is in the draws.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice, product
from operator import itemgetter

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.estimate import fast
from dpmstat.events.estimate.averaging import JointModel, posterior_mean
from dpmstat.events.estimate.diagnostics import chain_diagnostics, has_converged
from dpmstat.events.estimate.mcmc import N_CHAINS
from dpmstat.events.estimate.order_summaries import (
    log_duration,
    matching_courses,
    nearest,
    relabelled,
)
from dpmstat.events.estimate.problem import EventProblem
from dpmstat.events.model.parameters import Parameters
from dpmstat.events.predict.staging import log_likelihoods
from dpmstat.events.sampler.chain import ChainRun, JointChain, Moves
from dpmstat.events.sampler.joint_markers import JointMarkers
from dpmstat.parallel.threads import SeededPool

WARM_UP = 100
"""Sweeps in each of the warm-up's two rounds."""
_FIRST_LOOK = 200
"""The first look at convergence comes after so many sweeps of each chain, or sooner if costly."""
_GROWTH = 1.5
"""Each later one comes after this many times as many."""
_LONGEST_TURN, _DRAWS_PER_TURN = 1000, 10
_MOST_KEPT = 8000
"""Longer chains are thinned to about so many sweeps."""
_BUDGET, _TIMED_BUDGET = 3e9, 4e9
"""The `JointChain.cost` of all chains' sampling, unless they converge sooner."""
_FEWEST_SWEEPS, _MOST_SWEEPS = 150, 8000
"""Of each chain, whatever that allows."""
_CLEARLY_WORSE = 3.0
"""In standard errors of the difference in log-likelihood, by its spread over subjects (Vuong 1989).
Another cohort might prefer a mode that is worse by less, however many nats that is."""
_ABOUT_AS_GOOD = 2.0
"""The same, for the mode that is reported from chains of a stated length. Those of a fold are
brief, and one that merely lags must not be scored in place of the best."""
_SWAP_ROUNDS, _MOST_SWAPS = 4, 80
"""Of the climb in a timeline of z-scores: passes over the order, and orders scored."""
_BRIEF_RUN, _FINAL_RUN = 24, 200
"""Sweeps at fixed orders: to judge a chain; and at least, for the reported means."""


@dataclass(frozen=True, eq=False)
class JointSampler:
    """Runs the chains of one joint fit."""

    problem: EventProblem
    markers: JointMarkers
    pool: SeededPool

    def chain_at(self, start: Parameters) -> JointChain:
        """With the first guesses of the markers."""
        problem = self.problem
        pooled = problem.sojourn_prior in ("pooled", None)
        return JointChain(
            self.markers, problem.packed, problem.priors, start, pooled, self.pool.rng()
        )

    def moves(self, start: Parameters, ties: bool) -> Moves:
        """Of a sweep. Where visits are linked, each costs several times as much."""
        n_events = self.problem.layout.n_events
        n_plain = -(-n_events // 2) if self.problem.timed else n_events
        n_refits = min(-(-n_plain // 3), 2 if self.problem.timed else 8) * any(self.markers.learned)
        return Moves(n_plain, n_refits, fast.order_prior(self.problem, start) if ties else None)

    def budget(self, chain: JointChain, moves: Moves) -> int:
        """The most sweeps that each chain may make by default."""
        affordable = (_TIMED_BUDGET if self.problem.timed else _BUDGET) / chain.cost(moves)
        return int(np.clip(affordable / N_CHAINS, _FEWEST_SWEEPS, _MOST_SWEEPS))

    def is_costly(self, chain: JointChain) -> bool:
        """Whether the budget allows each chain no more than `_FIRST_LOOK` sweeps."""
        return self.budget(chain, self.moves(chain.draw.parameters, ties=False)) <= _FIRST_LOOK

    def run(
        self, chains: Sequence[JointChain], n_sweeps: int, n_draws: int, moves: Moves
    ) -> list[ChainRun]:
        """Advance each chain."""

        def advance(chain: JointChain, rng: np.random.Generator) -> ChainRun:
            run = chain.run(n_draws, -(-n_sweeps // n_draws), moves, rng)
            self.pool.tick(n_sweeps)
            return run

        return self.pool.map(advance, chains)

    def warmed_up(
        self, chains: list[JointChain], n_kept: int, preferred: JointChain | None = None
    ) -> list[JointChain]:
        """The best `n_kept` after a round of sweeps, and those after another, the best first."""
        moves = replace(self.moves(chains[0].draw.parameters, ties=False), learns_count=False)
        self.pool.begin("Warming up", WARM_UP * (len(chains) + n_kept))
        self.run(chains, WARM_UP, 1, moves)
        chains = self.best(chains, n_kept, preferred)
        if self.problem.timed and self.problem.layout.is_zscore.any():
            both = [*self._at_neighbours(chains[0], n_kept), *chains]
            distinct = {each.work.current.position.tobytes(): each for each in both}
            chains = self.best(list(distinct.values()), n_kept)
        self.run(chains, WARM_UP, 1, replace(moves, learns_count=True))
        return self.best(chains, n_kept)

    def best(
        self, chains: list[JointChain], n_kept: int, preferred: JointChain | None = None
    ) -> list[JointChain]:
        """So many, the best first. Copies take the place of any that are clearly worse. Unless it
        is one of those, `preferred` is kept beside the best."""
        first = chains[0].work.current.position
        may_differ_in_pace = self.problem.timed and len(first) > 1
        if may_differ_in_pace or any((c.work.current.position != first).any() for c in chains):
            chains = [chains[i] for i in self._rivals(self._brief_runs(chains))]
        if n_kept > 1 and preferred is not None and preferred in chains[n_kept:]:
            chains = [*chains[: n_kept - 1], preferred]
        copies = islice(cycle(chains), max(n_kept - len(chains), 0))
        return chains[:n_kept] + [each.copy() for each in copies]

    def _at_neighbours(self, chain: JointChain, count: int) -> list[JointChain]:
        """Copies at the best orders that a climb by swaps of neighbouring events has seen.

        A z-score's offsets are not integrated out of a sweep, and hold its order fast. So this
        climbs on the likelihood from which they are. Orders about as good get chains of their own.
        """
        model = self.mean_of(chain.run(_BRIEF_RUN // 2, 2, Moves(0, 0), self.pool.rng()))
        best, marker = model.parameters, self.problem.layout.marker
        seen = {best.position.tobytes(): (self._log_likelihoods(model).sum(), best)}
        swaps = list(product(range(best.n_subtypes), range(1, len(marker))))
        for c, at in islice(cycle(swaps), _SWAP_ROUNDS * len(swaps)):
            position, pair = best.position.copy(), np.isin(best.position[c], [at, at + 1])
            position[c, pair] = position[c, pair][::-1]
            if np.ptp(marker[pair]) and position.tobytes() not in seen and len(seen) < _MOST_SWAPS:
                tried = replace(model, parameters=best.with_emissions(position=position))
                seen[position.tobytes()] = self._log_likelihoods(tried).sum(), tried.parameters
                best = max(seen.values(), key=itemgetter(0))[1]
        ranked = sorted(seen.values(), key=itemgetter(0), reverse=True)[:count]
        copies = [chain.copy() for _ in ranked]
        for copy, (_, start) in zip(copies, ranked, strict=True):
            copy.move_to(start)
        self.pool.map(lambda c, rng: c.run(1, WARM_UP // 2, Moves(0, 0), rng), copies)
        return copies

    def _rivals(self, runs: Sequence[ChainRun], errors: float = _CLEARLY_WORSE) -> list[int]:
        """Which of these runs at fixed orders are not clearly worse than the best, that first."""
        scores = np.array([self._log_likelihoods(self.mean_of(run)) for run in runs])
        scores = scores[:, np.isfinite(scores).all(axis=0)]
        ranked = np.argsort(-scores.sum(axis=1), kind="stable")
        losses = scores[ranked[0]] - scores
        is_rival = losses.sum(axis=1) <= errors * np.sqrt((losses**2).sum(axis=1))
        return [int(i) for i in ranked if is_rival[i]]

    def _log_likelihoods(self, model: JointModel) -> Floats:
        """[subject]: given their group."""
        arguments = model.marker_models, model.parameters, model.noise, self.markers.cohort
        return log_likelihoods(*arguments, self.problem.features.group, rough=True)

    def mean_of(self, run: ChainRun) -> JointModel:
        """Of a run at fixed orders."""
        group = self.problem.features.group
        return posterior_mean(self.markers, group, run, run.record.stays.mean(axis=0))

    def sample(
        self,
        chains: list[JointChain],
        moves: Moves,
        most: int,
        until_converged: bool,
        relabel: bool = True,
    ) -> list[ChainRun]:
        """Run each chain for `most` sweeps, or until their orders and pace have converged."""
        self.pool.begin("Sampling", most * len(chains))
        reference, runs = chains[0].draw.parameters, [list[ChainRun]() for _ in chains]
        step = -(-most // _MOST_KEPT)
        for n_sweeps, is_look in _turns(most, until_converged):
            n_draws = min(_DRAWS_PER_TURN, n_sweeps) if step == 1 else 1
            for own, run in zip(runs, self.run(chains, n_sweeps, n_draws, moves), strict=True):
                own.append((relabelled_run(run, reference) if relabel else run).thinned(step))
            if is_look and has_converged(diagnostics_of([ChainRun.joined(own) for own in runs])):
                break
        return [ChainRun.joined(own) for own in runs]

    def half_samples(
        self, chains: Sequence[JointChain], moves: Moves, n_sweeps: int
    ) -> list[ChainRun]:
        """Runs on random halves of the subjects, two from each chain.

        Half the data make lower barriers between modes, and their estimates vary as a bootstrap's
        do. So these draws spread over the orders that a cohort like this one could have given.
        """
        reference = chains[0].draw.parameters
        halves = [half for chain in chains for half in chain.halves(self.pool.rng())]
        self.pool.begin("Sampling halves of the cohort", 2 * n_sweeps * len(halves))
        self.run(halves, n_sweeps, 1, replace(moves, learns_count=False))
        return [relabelled_run(run, reference) for run in self.run(halves, n_sweeps, 4, moves)]

    def likeliest(
        self,
        chains: Sequence[JointChain],
        runs: Sequence[ChainRun],
        orders: Sequence[Ints],
        preferred: int | None,
        ran_to_budget: bool,
    ) -> int:
        """Which run's orders fit best in a brief run; or `preferred`, unless clearly worse."""
        if all(np.array_equal(position, orders[0]) for position in orders):
            return len(orders) - 1
        moved = [_moved(chains, position, run) for position, run in zip(orders, runs, strict=True)]
        self._brief_runs(moved)  # to settle
        errors = _CLEARLY_WORSE if ran_to_budget else _ABOUT_AS_GOOD
        rivals = self._rivals(self._brief_runs(moved), errors)
        return preferred if preferred in rivals else rivals[0]

    def _brief_runs(self, chains: Sequence[JointChain]) -> list[ChainRun]:
        return self.pool.map(lambda c, rng: c.run(_BRIEF_RUN // 2, 2, Moves(0, 0), rng), chains)

    def settled(
        self,
        chains: Sequence[JointChain],
        runs: Sequence[ChainRun],
        position: Ints,
        source: ChainRun | None,
    ) -> tuple[JointModel, ChainRun]:
        """The posterior means at these orders, and the sweeps that they are from.

        Those are the sweeps of `runs` that have them, and if too few, more by the nearest chain.
        The subtypes are numbered as in `source`, or without it as in the first chain.
        """
        own = [run.at(position) for run in runs]
        if self.problem.timed and len(position) > 1:  # modes that differ in pace have no mean
            own = [run for run in own if run.draws]
            own = own and [own[i] for i in self._rivals(own)]
        missing = _FINAL_RUN - sum(len(run.record.position) for run in own)
        if missing > 0 or sum(len(run.draws) for run in own) < _DRAWS_PER_TURN:
            chain, rng = _moved(chains, position, source), self.pool.rng()
            chain.run(1, WARM_UP // 2, Moves(0, 0), rng)
            own.append(chain.run(_FINAL_RUN // 8, 8, Moves(0, 0), rng))
        run = ChainRun.joined(own)
        return self.mean_of(run), run


def _moved(chains: Sequence[JointChain], position: Ints, source: ChainRun | None) -> JointChain:
    """A copy of the chain nearest to these orders, at them."""
    reference = (source.draws[-1] if source else chains[0].draw).parameters
    ends = [relabelled(chain.draw.parameters, reference) for chain in chains]
    at = nearest(ends, position)
    chain = chains[at].copy()
    chain.move_to(ends[at].carried_to(position))
    return chain


def _turns(most: int, looks: bool) -> Iterator[tuple[int, bool]]:
    """The sweeps of each turn, and whether to look at convergence after it."""
    done, due = 0, max(min(_FIRST_LOOK, int(most / _GROWTH)), WARM_UP)
    while done < most:
        n_sweeps = min(due, most, done + _LONGEST_TURN) - done
        done += n_sweeps
        yield n_sweeps, looks and done == due
        due = int(due * _GROWTH) if done == due else due


def relabelled_run(run: ChainRun, reference: Parameters) -> ChainRun:
    """With label switching undone: the subtypes of every sweep numbered as those of `reference`."""
    if reference.n_subtypes == 1:
        return run
    record = run.record
    matches = matching_courses(record.position, record.sojourn, reference)[:, :, None]
    record = record._replace(
        position=np.take_along_axis(record.position, matches, axis=1),
        sojourn=np.take_along_axis(record.sojourn, matches, axis=1),
        stays=np.take_along_axis(record.stays, matches[:, None], axis=2),
    )
    draws = (replace(d, parameters=relabelled(d.parameters, reference)) for d in run.draws)
    return replace(run, record=record, draws=tuple(draws))


def diagnostics_of(runs: Sequence[ChainRun]) -> dict[str, float]:
    """The worst over the events' positions and, in a timeline, each subtype's duration.

    Positions are clipped to their 95% interval, since a rare excursion changes nothing reported.
    """
    position = np.array([run.record.position for run in runs])
    bounds = np.quantile(position, [0.025, 0.975], axis=(0, 1), method="nearest")
    durations = []
    if runs[0].draws[0].parameters.transitions is not None:
        sojourn = np.array([run.record.sojourn for run in runs])
        durations = list(np.moveaxis(log_duration(sojourn, position), 2, 0))
    changes = int(np.diff(position, axis=1).any(axis=(2, 3)).sum())
    return chain_diagnostics(position.clip(*bounds), durations) | {"order_changes": changes}
