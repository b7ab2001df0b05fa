"""Draws of subtypes, stages, times and sojourns, against enumeration and quadrature."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.special import softmax
from scipy.stats import chisquare, gamma, kstest

from dpmstat.events.sampler import paths
from tests.events.naive import generator
from tests.events.noisy import Truth
from tests.events.sampler.held import by_visit, held_chain, one_sweep

COPIES = 6000


def expected_times(sojourn, gap):
    """[from, to, stage]: the mean time in each stage, given both ends (Van Loan 1978)."""
    rates, n = generator(sojourn), len(sojourn) + 1
    each = [expm(gap * np.block([[rates, np.diag(k)], [0 * rates, rates]])) for k in np.eye(n)]
    return np.stack([e[:n, n:] / np.maximum(e[:n, :n], 1e-300) for e in each], axis=-1)


@pytest.mark.parametrize("rates", [[1, 1], [0.1, 30, 2], [5, 0.2, 50, 50, 0], [300, 0]])
def test_time_is_divided_as_in_a_birth_chain_held_at_both_ends(rates):
    rng, times = np.random.default_rng(0), np.zeros((3000, len(rates)))
    for each in times:
        paths.divide_time(np.array(rates, float), 1.5, rng, each)
    exact = expected_times(1 / np.maximum(rates, 1e-12), 1.5)[0, -2, :-1]
    np.testing.assert_allclose(times.sum(axis=1), 1.5)
    assert (np.abs(times.mean(axis=0) - exact) < 4 * times.std(axis=0) / len(times) ** 0.5).all()


@pytest.mark.parametrize(
    ("times", "log_ratios"),
    [
        ([0], [[0.5, -1, 0]]),
        ([0, 0.2, 3, 3.5], [[-1, 0, 0], [1, 0, -1], [0, 1, 0.5], [1, -1, 1]]),
        ([0, 1, 60], [[0, 0, 0], [1, -1, 0], [-9, -9, -9]]),
        ([0, 1, 2], [[300, 301, 299], [-300, -300, -300], [1, 0, -1]]),
    ],
    ids=["one visit", "uneven gaps", "a long gap", "a recovery of hundreds of nats"],
)
def test_paths_follow_their_posterior(times, log_ratios):
    """Of many copies of one subject, under two subtypes of which one has a tie."""
    rng, n = np.random.default_rng(0), len(times)
    truth = Truth.random("lll", rng, subtypes=2, timed=n > 1, tied=True)
    likelihoods = softmax(np.multiply.outer(np.transpose(log_ratios), [0.0, 1]), axis=2)
    cohort = replace(
        truth.simulate(rng, 1, n),
        values=tuple(np.tile(each, (COPIES, 1)) for each in likelihoods),
        rows=np.arange(n * COPIES),
        starts=np.arange(COPIES + 1) * n,
        time=np.tile(times, COPIES).astype(float),
    )
    chain, visits = held_chain(truth, cohort)
    one_sweep(chain)
    subtype, path, log_p = truth.paths(cohort, slice(n))
    drawn = by_visit(chain.state.paths.state, visits).reshape(COPIES, 1, n)
    counts = (drawn == 4 * subtype[:, None] + path).all(axis=2).sum(axis=0)
    expected = COPIES * softmax(log_p)
    common = expected > 5
    assert counts.sum() == COPIES and common.sum() > 2
    pooled = (np.r_[x[common], x[~common].sum()] + 1e-3 for x in (counts, expected))
    assert chisquare(*pooled).pvalue > 0.002

    entered = np.bincount(4 * subtype + path[:, 0], counts, 8)
    np.testing.assert_array_equal(chain.state.paths.occupancy.ravel(), entered)
    for c, last in enumerate(truth.parameters.n_stages - 1 if n > 1 else []):
        own, count, stages = path[subtype == c], counts[subtype == c], np.arange(last + 1)
        sojourn = truth.parameters.transitions.sojourn[c, :last]
        each = enumerate(np.diff(times))
        time = sum(
            count @ expected_times(sojourn, gap)[own[:, t], own[:, t + 1]] for t, gap in each
        )
        jumps = count @ ((own[:, :1] <= stages) & (stages < own[:, -1:]))
        np.testing.assert_allclose(chain.state.paths.stays[0, c, : last + 1], time, 0.05, 25)
        np.testing.assert_array_equal(chain.state.paths.stays[1, c, : last + 1], jumps)


def test_the_pooled_prior_s_length_follows_its_marginal_posterior():
    """With the rates integrated out it is the product of L^a / (T + a L)^(J + a), flat in log L."""
    rng, a = np.random.default_rng(0), 2.0
    truth = Truth.random("lll", rng, subtypes=2, timed=True, tied=True)
    chain, _ = held_chain(truth, truth.simulate(rng, 2, 2))
    stays = np.array([[[9, 2, 0, 0], [4, 30, 1, 0]], [[3, 1, 0, 0], [0, 5, 2, 0]]], float)
    time, jumps = stays[:, truth.parameters.transitions.transient]
    chain.work.sojourn_prior[0], lengths, rates = a, [], []
    for _ in range(4000):
        paths.draw_sojourns(chain._target, chain.work, stays, np.inf, np.inf, rng)
        lengths.append(chain.work.sojourn_prior[1])
        rates.append(1 / chain.work.current.sojourn[0, 0])
    grid = np.geomspace(0.01, 1000, 2000)[:, None]
    chance = softmax((a * np.log(grid) - (jumps + a) * np.log(time + a * grid)).sum(axis=1))
    assert kstest(lengths[::4], lambda x: np.interp(x, grid[:, 0], chance.cumsum())).pvalue > 0.002
    rate = gamma(jumps[0] + a, scale=1 / (time[0] + a * grid))
    assert kstest(rates[::4], lambda x: chance @ rate.cdf(x)).pvalue > 0.002
