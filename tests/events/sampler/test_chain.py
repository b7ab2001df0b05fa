"""Whole chains: without data they keep the prior; and halves see half the subjects."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import t

from benchmarks.calibration import chain_at_truth, sampler_for
from benchmarks.calibration_model import PRIOR_SOJOURN, PRIORS, Design, draw_world
from dpmstat.events.sampler.chain import Moves
from tests.events.sampler.held import by_visit


def chain_of(design, priors=PRIORS, blank=False):
    world = draw_world(design, priors, np.random.default_rng(0))
    world = replace(world, values=world.values * (np.nan if blank else 1))
    sampler = sampler_for(design, world.values, priors)
    return chain_at_truth(design, sampler, world), sampler


def test_refitting_moves_keep_the_prior_of_the_effect_at_every_position():
    """Without the map's Jacobian, the effect would depend on the position."""
    chain, _ = chain_of(Design(("continuous",) * 3, 2), blank=True)
    moves = Moves(0, 12, learns_count=False)
    chain.work.concentration[:] = 0.5  # uneven weights, for large shifts
    draws = chain.run(2000, 3, moves, np.random.default_rng(0)).draws
    mean, sd = (np.reshape([d.margins[i] for d in draws], (-1, 2)) for i in (1, 2))
    effect = np.diff(mean)[:, 0] / np.sqrt((sd**2).mean(axis=1))
    position = np.ravel([d.parameters.position for d in draws])
    prior = t(PRIORS.markers.effect_degrees, PRIORS.markers.effect, PRIORS.markers.effect_sd)
    quantile = 1 - prior.sf(effect) / prior.sf(0)
    for at in (1, 2, 3):
        assert quantile[position == at].mean() == pytest.approx(0.5, abs=0.025)
        assert quantile[position == at].std() == pytest.approx(12**-0.5, abs=0.012)


@pytest.mark.parametrize("stays", [1.0, 4.0])
def test_reversible_jumps_keep_the_prior_of_the_ties_and_the_sojourns(stays):
    design = Design(("zscore",) * 3, 2, n_visits=2, ties=True)
    chain, sampler = chain_of(design, replace(PRIORS, prior_stays=stays), blank=True)
    moves = replace(sampler.moves(chain.draw.parameters, ties=True), n_plain=6)
    record = chain.run(1, 12_000, moves, np.random.default_rng(0)).record
    lengths = record.position.max(axis=(1, 2))
    np.testing.assert_allclose(np.bincount(lengths)[1:] / len(lengths), 1 / 3, atol=0.025)
    rate = PRIOR_SOJOURN / record.sojourn[:, 0, 0]
    assert (rate.mean(), rate.var() * stays) == pytest.approx((1, 1), rel=0.1)


def test_with_ties_every_chain_has_the_stated_stage_count():
    design, rng = Design(("continuous",) * 3, 30, ties=True), np.random.default_rng(0)
    chain, sampler = chain_of(design)
    chain.move_to(chain.draw.parameters.carried_to(np.array([[1, 2, 3]])))
    [serial] = chain.run(1, 50, sampler.moves(chain.draw.parameters, ties=False), rng).draws
    [tied] = chain.run(1, 1, sampler.moves(serial.parameters, ties=True), rng).draws
    assert serial.parameters.stage_prior.concentration[0, 1] > PRIORS.stage_count
    assert (tied.parameters.stage_prior.concentration[0] == PRIORS.stage_count).all()


def test_halves_split_each_group_and_are_blind_to_the_rest():
    design = Design(("continuous", "score", "grade", "zscore"), 150, n_controls=70, n_visits=3)
    (chain, sampler), subject = chain_of(design), design.visits()[0]
    visits, whole = sampler.problem.packed.visits, chain.state.cells.seen.copy()
    first, second = chain.halves(np.random.default_rng(0))
    seen = [half.state.cells.seen for half in (first, second)]
    np.testing.assert_array_equal(seen[0] + seen[1], whole)
    np.testing.assert_array_equal(chain.state.cells.seen, whole)
    is_seen = by_visit(seen[0].reshape(-1, *visits.shape), visits).any(axis=0)
    is_own = np.isin(subject, subject[is_seen])
    assert np.bincount(design.group[np.unique(subject[is_own])]).tolist() == [40, 35]

    changed, moves = first.copy(), sampler.moves(chain.draw.parameters, ties=False)
    is_other = ~is_own[visits] & (visits >= 0)
    for each in (changed.state.cells.point, changed.state.margins.place):
        each.reshape(-1, *visits.shape)[:, is_other] += 0.3
    runs = [half.run(1, 1, moves, np.random.default_rng(1)) for half in (first, changed)]
    for a, b in zip(*((*run.record, *run.draws[0].margins) for run in runs), strict=True):
        np.testing.assert_array_equal(a, b)
    assert first.state.paths.occupancy.sum(axis=(0, 2)).tolist() == [40, 35]
    chain.run(1, 1, moves, np.random.default_rng(1))
    assert chain.state.paths.occupancy.sum() == design.n_subjects
