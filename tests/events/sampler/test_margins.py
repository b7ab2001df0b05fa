"""The learned markers' likelihood and prior, with their Jacobians, against densities of values."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from benchmarks.calibration import chain_at_truth, sampler_for
from benchmarks.calibration_model import (
    COARSE_PIECES,
    KNOTS,
    PRIORS,
    Design,
    draw_warped,
    draw_world,
    warped_knots,
)
from dpmstat.events.sampler import margins
from tests.events.noisy import log_mass
from tests.events.sampler.held import by_visit, one_sweep

DESIGN = Design(("score",), 100)


def warped(margin, values):
    """Each value on the warped scale, and the log of the warp's slope there."""
    slopes = np.r_[1, np.diff(margin.knots) / np.diff(KNOTS), 1]
    return np.interp(values, KNOTS, margin.knots), np.log(slopes[np.searchsorted(KNOTS, values)])


def test_the_score_is_the_density_of_the_values_under_any_warp():
    rng, errors = np.random.default_rng(0), []
    world = draw_world(DESIGN, PRIORS, rng)
    sampler, x = sampler_for(DESIGN, world.values, PRIORS), world.values[0]
    seen, piece = ~np.isnan(x), np.searchsorted(KNOTS, x)
    for _ in range(5):
        margin = draw_warped(PRIORS.markers, rng)
        (y, log_slope), mean, sd = warped(margin, x), margin.mean[:, None], margin.sd[:, None]
        ends = (np.r_[-np.inf, margin.knots, np.inf] - mean) / sd
        each = np.where(
            np.isin(piece, COARSE_PIECES["score"]),
            log_mass(ends[:, piece], ends[:, piece + 1]),
            norm.logpdf(y, mean, sd) + log_slope,
        )
        exact = logsumexp(each[:, seen].T, b=world.course.weights[0, 0], axis=1).sum()
        moved = replace(world, margins={0: margin}, latent=np.nan_to_num(y)[None])
        errors.append(one_sweep(chain_at_truth(DESIGN, sampler, moved)) - exact)
    assert np.ptp(errors) < 5e-3


@pytest.mark.parametrize(("first", "end"), [(2, 3), (4, 7)])
def test_a_change_of_slope_is_weighed_by_the_values_density_and_the_random_walk(first, end):
    """Values in coarse pieces count at their drawn places, and beyond the knots keep their
    distance from them."""
    design, rng = Design(("continuous",), 100), np.random.default_rng(1)
    world = draw_world(design, PRIORS, rng)
    sampler, seen = sampler_for(design, world.values, PRIORS), ~np.isnan(world.values[0])
    chain, visits = chain_at_truth(design, sampler, world), sampler.problem.packed.visits
    one_sweep(chain)
    learned, sums = chain.state.margins, chain.state.scratch.sums
    level, piece, place = (
        by_visit(each, visits)[seen]
        for each in (chain.state.paths.state, learned.piece, learned.place)
    )

    def both():
        log_slope = learned.log_slope[0, 1:-1]
        knots = warped_knots(log_slope)
        rise = np.r_[1, np.diff(knots), 1][piece]
        y = np.r_[knots[0], knots][piece] + place * rise
        exact = (norm.logpdf(y, learned.mean[level], learned.sd[level]) + np.log(rise)).sum()
        exact += norm.logpdf(np.diff(log_slope), 0, learned.bend[0]).sum()
        found = margins._log_posterior(learned, sums, 0, 0, 1.0)
        return np.array([found + margins._slope_terms(learned, sums, 0), exact])

    before = both()
    margins._steepen(learned, 0, first, end, 0.4)
    found, exact = both() - before
    assert found == pytest.approx(exact, abs=1e-4) and abs(exact) > 0.1
