"""Each marker model's densities against its normal scores, and its misreading rate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

from dpmstat.markers.grid import SIZE, Grid
from dpmstat.markers.marker_models import (
    GaussianMixture,
    Given,
    KernelMixture,
    Ordinal,
    Warp,
    WarpedMixture,
    ZScore,
)
from dpmstat.markers.misreading import misreading
from dpmstat.markers.normal_scores import normal_scores

KNOTS = np.array([-1.0, -0.4, 0.5, 0.7, 2.0, 6.0])


def warped(sign):
    warp = Warp(
        sign=sign,
        knots=KNOTS,
        warped=np.array([-1.2, -0.1, 0.3, 1.1, 1.3, 3.0]),
        is_coarse=np.array([1, 0, 0, 1, 0, 0, 1], bool),
        reach=(0.3, 2.0),
    )
    return WarpedMixture(warp, np.array([[0, 0.8], [1.5, 1.2]]), 0.4)


def kernel(sign):
    grid = Grid(1.0, sign * 2.0, -2.0, 2.0)
    parts = np.exp(-((2 * grid.points - [[-0.5], [0.5]]) ** 2) / 2) * np.hypot(1, grid.points)
    parts /= parts.sum(axis=1, keepdims=True)
    assert parts.shape == (2, SIZE)
    return KernelMixture(grid, np.log(parts.mean(axis=0)), np.log(parts[1] / parts[0]), 0.5)


def gaussian(sign, monotone=True):
    return GaussianMixture((1.0, 1.0), (1.0 + 1.5 * sign, 1.8), 0.5, sign, monotone)


def integrated(model, sign):
    """Cuts from the healthy end, and [level, bin]: the probability between them."""
    far = np.geomspace(20, 1e7, 4000)
    cuts = sign * np.unique(np.r_[-far, np.linspace(-20, 20, 40001).round(6), far])
    return cuts, np.exp(model.log_likelihood((cuts[1:] + cuts[:-1]) / 2)) * np.abs(np.diff(cuts))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("family", "within"), [(warped, 1e-5), (gaussian, 1e-3), (kernel, 1e-3)])
def test_densities_integrate_to_their_scores_and_overlap_by_twice_the_misreading(
    family, within, sign
):
    model = family(sign)
    cuts, mass = integrated(model, sign)
    assert_allclose(mass.sum(axis=1), 1, atol=within)
    below, (low, high) = mass.cumsum(axis=1), normal_scores(model, cuts[1:])
    assert (below > ndtr(low) - within).all() and (below < ndtr(high) + within).all()
    assert misreading(model) == pytest.approx(mass.min(axis=0).sum() / 2, abs=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_coarse_piece_has_the_probability_of_its_range(sign):
    model = warped(sign)
    cuts, mass = integrated(model, sign)
    piece = np.searchsorted(KNOTS, sign * (cuts[1:] + cuts[:-1]) / 2)
    low, high = normal_scores(model, sign * np.array([-5, 0.6, 7, 0, 3]))
    expected = np.transpose([mass[:, piece == each].sum(axis=1) for each in (0, 3, 6)])
    assert_allclose(ndtr(high) - ndtr(low), np.c_[expected, np.zeros((2, 2))], atol=1e-5)


def test_an_ordinal_reading_has_the_range_of_its_probability():
    model = Ordinal(np.array([[0.9, 0.1, 0], [0.2, 0.7, 0.1], [1e-12, 0.5, 0.5 - 1e-12]]))
    low, high = normal_scores(model, np.arange(3.0))
    assert_allclose(ndtr(high), model.probability.cumsum(axis=1))
    assert_allclose(ndtr(high) - ndtr(low), model.probability)
    assert misreading(model) == pytest.approx(0.3)


def test_misreading_by_hand():
    assert misreading(GaussianMixture((5, 2), (1, 2), 0.1, -1)) == pytest.approx(ndtr(-1), abs=1e-4)
    assert np.isnan([misreading(Given(2)), misreading(ZScore(0, 1, 1, 3))]).all()
