"""The joint method: the posterior of orders, markers, noise and pace, from the Gibbs sampler."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dpmstat.arrays import Ints
from dpmstat.data.cohort import Cohort
from dpmstat.events.estimate import linking, reporting, search, set_up
from dpmstat.events.estimate.averaging import JointModel, further_stays
from dpmstat.events.estimate.clusters import clustered_orders
from dpmstat.events.estimate.diagnostics import DISAGREEMENT
from dpmstat.events.estimate.estimator import SMALLER_SHARE, Estimator, EventEstimate
from dpmstat.events.estimate.joint_chains import (
    WARM_UP,
    JointSampler,
    diagnostics_of,
    relabelled_run,
)
from dpmstat.events.estimate.mcmc import N_CHAINS, PosteriorSamples
from dpmstat.events.estimate.order_summaries import consensus, relabelled
from dpmstat.events.estimate.search import SearchResult
from dpmstat.events.estimate.signal import signal
from dpmstat.events.estimate.timeline import posterior_timeline
from dpmstat.events.model.features import features_of
from dpmstat.events.model.layout import random_order, reversed_order
from dpmstat.events.model.parameters import Parameters
from dpmstat.events.predict.staging import log_likelihoods
from dpmstat.events.sampler.chain import ChainRun, JointChain, Moves
from dpmstat.events.sampler.joint_markers import JointMarkers
from dpmstat.parallel.threads import SeededPool

_WARMED_CHAINS = 8
"""So many are started, up to `n_starts`; half as many if costly, or with `n_samples=0`."""
_KEPT_DRAWS = 64


@dataclass(frozen=True, eq=False)
class _Sampled:
    """The chains of one number of subtypes, and their runs."""

    chains: list[JointChain]
    runs: list[ChainRun]
    moves: Moves
    serial: JointModel | None
    """Where ties are allowed, the fit before they were."""
    halves: list[ChainRun]
    """Where the chains disagree, runs on halves of the cohort."""
    from_clusters: int | None
    """Which of the chains began at clusters of the visits, if that one is left."""

    @property
    def disagree(self) -> bool:
        return len(self.runs) > 1 and diagnostics_of(self.runs)["r_hat"] > DISAGREEMENT

    def numbered_like(self, reference: Parameters) -> Self:
        runs, halves = (
            [relabelled_run(run, reference) for run in each] for each in (self.runs, self.halves)
        )
        return replace(self, runs=runs, halves=halves)

    @cached_property
    def pooled(self) -> ChainRun:
        """All that the intervals are from. Any halves weigh as much as the whole."""
        whole, halves = (
            sum(len(r.record.position) for r in runs) for runs in (self.runs, self.halves)
        )
        step = max(whole // (halves or whole), 1)
        return ChainRun.joined([*(run.thinned(step) for run in self.runs), *self.halves])


class _Reported(NamedTuple):
    """The estimates at one order for each subtype."""

    model: JointModel
    run: ChainRun
    """The sweeps at those orders."""
    source: ChainRun
    """The sweeps whose consensus they are, over which predictions average."""
    sampled: _Sampled
    """With the subtypes numbered as in `model`."""


@dataclass(frozen=True, eq=False)
class JointEstimator(Estimator):
    """The default method."""

    markers: JointMarkers
    fitted: Cohort
    """The visits whose likelihood is reported, which may leave out the controls."""

    def estimates(self, pool: SeededPool) -> Iterator[EventEstimate]:
        sampler, options = JointSampler(self.problem, self.markers, pool), self.options
        if options.position is not None:
            yield self._finish(*self._at_fixed_orders(sampler, options.position), None, {})
            return
        for found, chains in self._sampled(sampler, options.n_samples):
            model, run, source, sampled = self._reported(sampler, chains)
            diagnostics = dict[str, float](
                n_starts=found.n_starts, starts_at_best=found.starts_at_best
            )
            if options.n_samples == 0:
                yield self._finish(model, run, None, diagnostics, sampled.serial)
                continue
            run, samples = sampled.pooled, _samples(sampled, source)
            mixing = {
                "n_samples": samples.n_samples,
                "half_samples": len(sampled.halves),
            } | diagnostics_of(sampled.runs)
            yield self._finish(model, run, samples, diagnostics | mixing, sampled.serial)

    def refit(self, fit: Parameters, seed: int, rng: np.random.Generator) -> Parameters:
        """A fresh fit, with the short chain that `n_samples=0` gives."""
        sampler = JointSampler(self.problem, self.markers, SeededPool(seed))
        if self.options.position is None:
            *_, (_, sampled) = self._sampled(sampler, 0)
            return relabelled(self._reported(sampler, sampled).model.parameters, fit)
        if fit.transitions is None:
            return fit
        return relabelled(self._at_fixed_orders(sampler, self.options.position)[0].parameters, fit)

    def _at_fixed_orders(
        self, sampler: JointSampler, position: Ints
    ) -> tuple[JointModel, ChainRun]:
        start = search.at_fixed_orders(self.problem, self.first_model, position).parameters
        chains, held = [sampler.chain_at(start) for _ in range(2)], Moves(0, 0)
        sampler.run(chains, 2 * WARM_UP, 1, held)
        most = sampler.budget(chains[0], held) if self.options.n_samples != 0 else WARM_UP
        runs = sampler.sample(chains, held, most, until_converged=True, relabel=False)
        run = ChainRun.joined(runs)
        return sampler.mean_of(run), run

    def _sampled(
        self, sampler: JointSampler, n_samples: int | None
    ) -> Iterator[tuple[SearchResult, _Sampled]]:
        """For 1, 2, ... subtypes. A search with independent markers gives the starts."""
        options, unlinked = self.options, self.problem.cross_sectional()
        n_kept = 1 if n_samples == 0 else N_CHAINS
        is_brief = n_samples == 0 or sampler.is_costly(
            sampler.chain_at(self._linked(self.first_model))
        )
        n_warmed, smaller = min(options.n_starts, _WARMED_CHAINS // (1 + is_brief)), None
        for found in search.search(
            unlinked, self.first_model, options.n_subtypes, options.n_starts, sampler.pool
        ):
            first, clustered = self._first_chains(sampler, found, smaller, n_warmed)
            chains = sampler.warmed_up(first, n_kept, clustered)
            from_clusters = chains.index(clustered) if clustered in chains else None
            start, serial = chains[0].draw.parameters, None
            moves = sampler.moves(start, options.ties)
            if options.ties:
                serial = sampler.settled(chains[:1], [], start.position, None)[0]
                sampler.run(chains, WARM_UP, 1, moves)
            if n_samples is None:
                most = sampler.budget(chains[0], moves)
                most //= 1 if start.n_subtypes == options.n_subtypes else SMALLER_SHARE
            else:
                most = -(-n_samples // (N_CHAINS * moves.per_sweep)) or 2 * WARM_UP
            runs = sampler.sample(chains, moves, most, until_converged=n_samples is None)
            halves, smaller = [], chains[0]
            if n_samples is None and diagnostics_of(runs)["r_hat"] > DISAGREEMENT:
                halves = sampler.half_samples(chains, moves, max(most // 8, WARM_UP))
            yield found, _Sampled(chains, runs, moves, serial, halves, from_clusters)

    def _first_chains(
        self, sampler: JointSampler, found: SearchResult, smaller: JointChain | None, count: int
    ) -> tuple[list[JointChain], JointChain | None]:
        """From the search's best fits. With one subtype, also from the best backwards, which
        correlated markers often fit as well, and from random orders. With several, also from each
        subtype of the `smaller` fit split in two, in a timeline a fast and a slow one; and from
        clusters of the visits, whose chain is returned by itself too."""
        best, layout, rng = found.parameters, self.problem.layout, sampler.pool.rng()
        starts, split, clustered = [best, *found.rivals], [], None
        if smaller is None:
            others = (
                reversed_order(layout, best.position[0]),
                *(random_order(layout, rng) for _ in range(count)),
            )
            starts[2:2] = [best.restarted_at(order[None]) for order in others[:2]]
            starts += [best, *(best.restarted_at(order[None]) for order in others[2:])]
        else:
            one = smaller.draw.parameters
            for c in np.argsort(-one.fraction)[: max(count // 2, 1)].tolist():
                split.append(smaller.copy())
                split[-1].move_to(
                    linking.split_by_pace(one, c) if self.problem.timed else one.with_twin(c)
                )
            if (
                orders := clustered_orders(self.problem.features, best.n_subtypes, rng)
            ) is not None:
                clustered = sampler.chain_at(self._linked(best.restarted_at(orders)))
                split.append(clustered)
        fresh = [starts[i % len(starts)] for i in range(max(count - len(split), 1))]
        return [sampler.chain_at(self._linked(start)) for start in fresh] + split, clustered

    def _linked(self, start: Parameters) -> Parameters:
        if not self.problem.timed:
            return start
        start = linking.first_timeline(
            self.problem, start, linking.stated_prior_length(self.problem)
        )
        if self.problem.sojourn_prior != "pooled":
            return start
        transitions = start.required_transitions
        return replace(
            start, transitions=transitions.with_prior_length(transitions.typical_sojourn)
        )

    def _reported(self, sampler: JointSampler, sampled: _Sampled) -> _Reported:
        """At the consensus. Chains that disagree on several subtypes may divide the subjects in
        different ways, and a blend of those fits nobody. So each chain's own consensus is tried
        too, and that of the chain from clusters, which varies least with the seed, is preferred."""
        sources, preferred = [sampled.pooled], None
        if sampled.chains[0].draw.parameters.n_subtypes > 1 and sampled.disagree:
            own = [relabelled_run(run, run.draws[-1].parameters) for run in sampled.runs]
            sources, preferred = [*own, *sources], sampled.from_clusters
        layout, priors = self.problem.layout, self.problem.priors
        orders = [consensus(layout, run.record.position, priors) for run in sources]
        at = sampler.likeliest(sampled.chains, sources, orders, preferred, bool(sampled.halves))
        if sources[at] is not sampled.pooled:
            sampled = sampled.numbered_like(sources[at].draws[-1].parameters)
        model, run = sampler.settled(sampled.chains, sampled.runs, orders[at], sources[at])
        return _Reported(model, run, sources[at], sampled)

    def _log_likelihood(self, model: JointModel) -> float:
        """Under the pooled weights, as `score` has it."""
        pooled = model.parameters.stage_prior.pooled(set_up.groups(self.fitted))
        parameters = replace(model.parameters, stage_prior=pooled)
        return float(
            log_likelihoods(model.marker_models, parameters, model.noise, self.fitted).sum()
        )

    def _finish(
        self,
        model: JointModel,
        run: ChainRun,
        samples: PosteriorSamples | None,
        diagnostics: dict[str, float],
        serial: JointModel | None = None,
    ) -> EventEstimate:
        """`run` gives a timeline its intervals."""
        cohort, by_size = self.fitted, np.argsort(-model.parameters.fraction, kind="stable")
        features = features_of(
            self.problem.layout, model.marker_models, cohort.values, cohort.starts, cohort.time
        )
        features = replace(features, group=set_up.groups(cohort))
        parameters, timeline = model.parameters.take(by_size), None
        log_likelihood, without_ties = self._log_likelihood(model), None
        if serial is not None:
            is_serial = parameters.exists.all()
            without_ties = log_likelihood if is_serial else self._log_likelihood(serial)
        if self.problem.timed:
            drawn = run.record.sojourn[:, by_size], run.record.position[:, by_size]
            follow_up = float(np.bincount(features.subject_of, features.elapsed).max())
            timeline = posterior_timeline(
                parameters, *drawn, further_stays(run), follow_up, self.problem.priors
            )
        return EventEstimate(
            marker_models=model.marker_models,
            noise=model.noise,
            parameters=reporting.pooled(features, parameters),
            log_likelihood=log_likelihood,
            serial_log_likelihood=without_ties,
            samples=samples and reporting.renumbered(features, samples, by_size),
            timeline=timeline,
            signal=signal(features, parameters),
            diagnostics=diagnostics,
            converged=True,
        )


def _samples(sampled: _Sampled, source: ChainRun) -> PosteriorSamples:
    runs = sampled.runs
    draws = [draw.parameters for draw in source.draws]
    kept = np.linspace(0, len(draws) - 1, min(len(draws), _KEPT_DRAWS)).astype(int)
    trace = np.array([run.record.log_likelihood for run in runs])
    return PosteriorSamples(
        position=sampled.pooled.record.position[None],
        trace=trace,
        parameters=tuple(draws[i] for i in kept),
        n_samples=sum(run.n_sweeps for run in runs) * sampled.moves.per_sweep,
    )
