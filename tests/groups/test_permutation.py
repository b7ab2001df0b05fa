"""The permutation tests, against enumeration and hand calculation."""

from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import orth

from dpmstat.groups.permutation import (
    ScoreBlock,
    permuted_statistics,
    step_down,
    tail_shares,
    z_scores,
)


def block_of(scores, predictors):
    basis, n = orth(predictors), len(scores)
    return ScoreBlock(
        subjects=np.ones(n, bool),
        basis=basis,
        residuals=scores - basis @ (basis.T @ scores),
        leverage=np.zeros((n, 0)),
        exposure=np.zeros(scores.shape[1]),
        is_reference=np.zeros(n, bool),
    )


def plain_z(score, member, predictors):
    u, g = (y - predictors @ np.linalg.lstsq(predictors, y, rcond=None)[0] for y in (score, member))
    return (u * g).sum() / np.sqrt(((u * g) ** 2).sum())


def test_the_p_value_is_that_of_enumerating_each_stratum():
    rng = np.random.default_rng(0)
    stratum, group = np.repeat([0, 1], 6), np.array([1, 0, 0, 1, 0, 0, 1, 1, 0, 1, 1, 0])
    predictors = np.c_[np.eye(2)[stratum], rng.normal(size=12)]
    score = rng.normal(size=12) + group + 5 * stratum
    labellings = product(combinations(range(6), 2), combinations(range(6, 12), 4))
    every = [plain_z(score, np.isin(range(12), a + b) * 1.0, predictors) for a, b in labellings]
    observed = plain_z(score, group * 1.0, predictors)

    found = permuted_statistics([block_of(score[:, None], predictors)], group, stratum, 20_000, rng)
    assert found[0, 0] == pytest.approx(observed**2)
    exact = np.mean(np.abs(every) >= abs(observed) - 1e-9)
    assert tail_shares(found)[0, 0] == pytest.approx(exact, abs=0.01)


def test_reference_rows_give_a_difference_in_differences():
    member = np.array([1, 1, 0, 0, 1, 0, 0, 0.0])
    is_control, values = np.arange(8) >= 4, np.array([5, 7, 1, 3, 4, 1, 2, 3.0])
    block = block_of(np.where(is_control, -values, values)[:, None], np.eye(2)[is_control * 1])
    z = z_scores(block._replace(is_reference=is_control), member[None])
    # (6 - 2) - (4 - 2), as a weighted sum of the values, over its sandwich standard error.
    weights = np.array([1 / 2, 1 / 2, 1 / 2, 1 / 2, 1, 1 / 3, 1 / 3, 1 / 3])
    assert z.item() == pytest.approx(2 / np.linalg.norm(weights * block.residuals[:, 0]))


def test_step_down_by_hand():
    statistics = np.array([[5, 9, 1], [6, 0, 0], [0, 8, 2], [0, 0, 7], [0, 0, 0.0]])
    assert_allclose(tail_shares(statistics)[0], [2 / 5, 1 / 5, 3 / 5])
    # 9 against the maxima of all; 5 against those of the first and third; 1 against the third.
    assert_allclose(step_down(statistics), [3 / 5, 1 / 5, 3 / 5])
