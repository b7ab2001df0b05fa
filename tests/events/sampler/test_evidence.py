"""The likelihood that a sweep works with, against a sum over every path and offset."""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from dpmstat.events.model.layout import random_order
from dpmstat.events.sampler import evidence
from dpmstat.markers.marker_models import Given
from tests.events.noisy import Truth, cell, log_mass
from tests.events.sampler.held import by_visit, held_chain, one_sweep

FINE = np.linspace(-8, 8, 321)


def sources(chain, visits):
    """[visit, factor] and [visit, marker]: the factors, and the offsets (0 without time)."""
    effects, block_of = chain.state.effects, chain.state.cells.block_of
    passing, lasting = np.split(effects.values, [effects.n_passing * len(visits)])
    lasting = lasting.reshape(-1, block_of[-1] + 1, visits.shape[1])[:, block_of]
    each = by_visit(np.concatenate([passing.reshape(-1, *visits.shape), lasting]), visits).T
    offsets = each[:, effects.n_factors :] if len(lasting) else np.zeros((len(each), 9))
    return each[:, : effects.n_factors], offsets


def offsets_summed_over(kind, now, timed):
    """The offsets of one subject that its likelihood is summed over, and their log-weights."""
    if not timed or kind not in "gfsq":
        return np.array([now]), 0
    if kind == "g":
        return FINE, norm.logpdf(FINE)
    half = evidence.LATTICE // 2
    points = now % evidence._SPACING + evidence._SPACING * np.arange(-half, half)
    return points, norm.logpdf(points)


def given_factors(truth, kinds, cohort, effects, factors, offsets):
    """The cohort's log-likelihood, up to a constant."""
    total, parameters = 0.0, truth.parameters
    for own in map(slice, cohort.starts, cohort.starts[1:]):
        time, each = cohort.time[own], []
        for c, n_stages in enumerate(parameters.n_stages):
            paths = np.array(list(combinations_with_replacement(range(n_stages), len(time))))
            log_p = np.log(parameters.fraction[c] * parameters.stage_prior.weights[c, 0])[
                paths[:, 0]
            ]
            for t, gap in enumerate(np.diff(time)):
                log_p += np.log(truth.transition(c, gap)[paths[:, t], paths[:, t + 1]])
            for m, model in enumerate(truth.models):
                level = truth.level(c, m, paths.ravel())
                values = np.concatenate([cohort.values[m][own]] * len(paths))
                low, high, factor = np.reshape(cell(model, level, values), (3, *paths.shape))
                log_p += np.nansum(factor, axis=1)
                if isinstance(model, Given):
                    continue
                gaps = np.diff(time) * level.reshape(paths.shape)[:, :-1]
                since = np.pad(gaps.cumsum(axis=1), ((0, 0), (1, 0)))
                points, weight = offsets_summed_over(kinds[m], offsets[own][0, m], len(time) > 1)
                mean = factors[own] @ effects.loading[m, : effects.n_factors]
                mean = mean + effects.drift[m] * since
                mean = mean + effects.loading[m, -1] * points[:, None, None]
                sd = effects.own[m]
                with np.errstate(all="ignore"):
                    mass = log_mass((low - mean) / sd, (high - mean) / sd)
                    cells = np.where(low < high, mass, norm.logpdf(low, mean, sd))
                log_p += logsumexp(np.nansum(cells, axis=2).T + weight, axis=1)
            each.append(log_p)
        total += logsumexp(np.concatenate(each))
    return total


@pytest.mark.parametrize(
    ("kinds", "n_visits"),
    [("gzolf", 1), ("gpsz", 1), ("ggl", 4), ("fsg", 4), ("qg", 3), ("zo", 3), ("pf", 3)],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_the_score_is_the_log_likelihood_given_the_factors(kinds, n_visits):
    """With two subtypes, a tie, missing values and drift; for any orders and any noise."""
    rng, errors, exact = np.random.default_rng(1), [], []
    truth = Truth.random(kinds, rng, 2, 0.5 * (n_visits > 1), n_visits > 1, tied=True)
    cohort = truth.simulate(rng, 6, n_visits, missing=0.2)
    for seed in range(4):
        chain, visits = held_chain(truth, cohort, seed)
        effects = chain.state.effects
        effects.loading[:] *= rng.uniform(0.5, 1.6, effects.loading.shape)
        effects.own[:] = np.sqrt(1 - (effects.loading**2).sum(axis=1))
        effects.drift[:] = [rng.random() * (kind in "gf" and seed > 0) for kind in kinds]
        exact.append(given_factors(truth, kinds, cohort, effects, *sources(chain, visits)))
        errors.append(one_sweep(chain) - exact[-1])
        position = truth.parameters.position.copy()
        position[1] = random_order(truth.parameters.emissions.layout, rng)
        truth = replace(truth, parameters=truth.parameters.with_emissions(position=position))
    assert np.ptp(errors) < 2e-3
    assert 0.2 < np.ptp(exact) < np.inf
