"""Starts from clusters, and what is reported where chains divide the subjects differently."""

from dataclasses import replace

import numpy as np

import dpmstat as dpm
from dpmstat.events.estimate.clusters import clustered_orders
from dpmstat.events.estimate.joint import _Sampled
from dpmstat.events.estimate.joint_chains import JointSampler, Moves
from dpmstat.parallel.threads import SeededPool

EVENTS = [f"b{m}" for m in range(6)]
ORDERS = [EVENTS, EVENTS[2:] + EVENTS[:2], EVENTS[::-1]]


def estimator_of(sim):
    model = dpm.SuStaIn(sim.formula, **sim.roles, n_subtypes=len(sim.orders))
    return model._fitter(*model._prepare(sim.data)).estimator


def positions(orders):
    return np.array([[order.index(event) + 1 for event in EVENTS] for order in orders])


def test_clusters_find_each_subtypes_first_events_whatever_the_severity():
    early = [2, 6, 6, 2, 1, 1, 1]
    sim = dpm.simulate.cohort(300, binary=6, subtypes=3, orders=ORDERS, stages=early, controls=0.5)
    found = clustered_orders(estimator_of(sim).problem.features, 3, np.random.default_rng(0))
    assert sorted(found.argmin(axis=1)) == [0, 2, 5]


def test_each_markers_levels_rise_and_too_few_patterns_give_no_start():
    sim = dpm.simulate.cohort(200, binary=1, ordinal=1, zscore=1, subtypes=2)
    features, rng = estimator_of(sim).problem.features, np.random.default_rng(0)
    for order in clustered_orders(features, 2, rng):
        assert sorted(order) == list(range(1, 8))
        assert (np.diff(order)[np.diff(features.layout.marker) == 0] > 0).all()
    alike = replace(features, values=np.ones_like(features.values))
    assert clustered_orders(alike, 2, rng) is None


def test_the_best_chain_is_reported_and_not_a_blend_with_worse_ones():
    sim = dpm.simulate.cohort(300, binary=6, subtypes=2, orders=ORDERS[::2])
    estimator, held = estimator_of(sim), Moves(0, 0)
    sampler = JointSampler(estimator.problem, estimator.markers, SeededPool(0))
    truth, wrong = positions(ORDERS[::2]), positions([ORDERS[1], ORDERS[1][::-1]])
    starts = map(estimator.first_model.restarted_at, (wrong, wrong, wrong, truth))
    chains = list(map(sampler.chain_at, starts))
    runs = sampler.run(chains, 60, 3, held)
    reported = estimator._reported(sampler, _Sampled(chains, runs, held, None, [], 0))
    assert (reported.model.parameters.position == truth).all()
    assert all((draw.parameters.position == truth).all() for draw in reported.source.draws)
    assert (reported.sampled.runs[3].record.position == truth).all()


def test_the_chain_from_clusters_keeps_a_place_unless_it_is_clearly_worse(monkeypatch):
    estimator = estimator_of(dpm.simulate.cohort(100, binary=6, subtypes=2, orders=ORDERS[:2]))
    sampler = JointSampler(estimator.problem, estimator.markers, SeededPool(0))
    pairs = (ORDERS[:2], ORDERS[1:], ORDERS[::2], ORDERS[::-2])
    chains = [sampler.chain_at(estimator.first_model.restarted_at(positions(p))) for p in pairs]
    monkeypatch.setattr(JointSampler, "_rivals", lambda *_: [1, 0, 2])
    assert sampler.best(chains, 2, preferred=chains[2]) == [chains[1], chains[2]]
    assert sampler.best(chains, 2, preferred=chains[3]) == [chains[1], chains[0]]
    assert sampler.best(chains, 1, preferred=chains[2]) == [chains[1]]
