"""Gaussian probabilities and draws, against SciPy."""

import numpy as np
import pytest
from scipy.stats import kstest, norm, truncnorm

from dpmstat.events.sampler import gaussian
from dpmstat.jit import lanes
from dpmstat.jit.kernel import lean_kernel
from dpmstat.jit.lanes import load, store


@lean_kernel
def masses(low, high, out):
    for row in range(len(out)):
        store(out, row, gaussian.log2_mass(load(low, row), load(high, row)))


@pytest.mark.parametrize(("width", "tolerance"), [(3000, 2e-4), (1, 2e-4), (0.05, 1e-3)])
@pytest.mark.parametrize("side", [1, -1])
def test_masses_keep_their_digits_far_into_the_tails(width, tolerance, side):
    start = np.linspace(-25, 25, 20 * lanes.WIDTH)
    low, high = np.sort(side * np.array([start, start + width]), axis=0).astype(np.float32)
    found = lanes.rows(20)
    masses(low.reshape(found.shape), high.reshape(found.shape), found)
    low, high = low.astype(float), high.astype(float)
    inside = np.clip(0, low, high)
    exact = norm.logpdf(inside) - truncnorm.logpdf(inside, low, high)
    np.testing.assert_allclose(found.ravel() * np.log(2), exact, atol=tolerance, rtol=2e-6)


@pytest.mark.parametrize(
    "bounds",
    [(-0.5, 1), (-3, 4), (-0.2, 30), (0.2, 30), (0.4, 2), (2, 2.3), (9, 3000), (-41, -40), (-5, 0)],
)
def test_truncated_draws_follow_their_distribution(bounds):
    rng = np.random.default_rng(0)
    drawn = [gaussian.draw_truncated(*bounds, rng) for _ in range(8000)]
    assert kstest(drawn, truncnorm(*bounds).cdf).pvalue > 0.002


class Normals:
    """In place of a generator: these values in turn."""

    def __init__(self, values):
        self.standard_normal = iter(values.ravel()).__next__


def test_a_regression_draw_has_the_posterior_mean_and_covariance():
    rng, size = np.random.default_rng(0), 4
    loading, weight, value = rng.normal(size=(6, size)), rng.uniform(0, 9, 6), rng.normal(size=6)
    system = lanes.rows((size + 1) * size)
    gaussian.start_regression(system, size)
    for row, precision, each in zip(loading, weight, value, strict=True):
        gaussian.observe(system, row, lanes.fill(precision), lanes.fill(precision * each))
    # The draw is linear in the normals: the first lanes get a unit vector each, and the rest 0.
    gaussian.draw_regression(system, size, lanes.rows(1), Normals(np.eye(size, lanes.WIDTH)))
    mean, root = system[-size:, -1], system[-size:, :size] - system[-size:, -1:]
    covariance = np.linalg.inv(np.eye(size) + loading.T * weight @ loading)
    np.testing.assert_allclose(mean, covariance @ loading.T @ (weight * value), atol=1e-5)
    np.testing.assert_allclose(root @ root.T, covariance, atol=1e-5)
