"""Permutation tests of whether groups differ in their mean scores, on plain arrays.

Labels are permuted within strata. Each statistic is studentised, so that the test holds in large
samples even where the groups' scores differ in spread (Chung and Romano 2013).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints

_MOST_LABELS = 2**21
"""So many permuted labels are held at a time."""
_ROUNDING = 1e-9


class ScoreBlock(NamedTuple):
    """Some scores that the same subjects have, less their regression on the nuisances."""

    subjects: Bools
    """[subject]: who has them. The other arrays have a row for each of these."""
    basis: Floats
    """[row, nuisance]: orthonormal, and spanning the strata."""
    residuals: Floats
    """[row, column]"""
    leverage: Floats
    """[row, covariate]: how an error of one SE in each covariate's effect moves the row."""
    exposure: Floats
    """[column]: the variance that such errors, in all markers, give a row of leverage 1."""
    is_reference: Bools
    """[row]: whether it only measures a bias of the other rows, which its residual takes back."""


def permuted_statistics(
    blocks: Sequence[ScoreBlock],
    group: Ints,
    stratum: Ints,
    n_permutations: int,
    rng: np.random.Generator,
) -> Floats:
    """[1 + permutation, column]: how far the groups differ, first under the true labels.

    That is the sum over groups of z^2 times the share of subjects outside the group, which for two
    groups is just z^2. The columns are those of all blocks in turn.
    """
    outside = 1 - np.bincount(group) / len(group)
    weights = [1.0] if len(outside) == 2 else outside  # the second's z mirrors the first's

    def statistics(labels: Ints) -> Floats:
        members = ((labels == each).astype(float) for each in range(len(weights)))
        squares = (np.hstack([z_scores(block, own) for block in blocks]) ** 2 for own in members)
        return np.asarray(sum(w * square for w, square in zip(weights, squares, strict=True)))

    found, size = [statistics(group[None])], max(_MOST_LABELS // len(group), 1)
    for done in range(0, n_permutations, size):
        labels = np.tile(group, (min(size, n_permutations - done), 1))
        for own in (stratum == each for each in np.unique(stratum)):
            labels[:, own] = rng.permuted(labels[:, own], axis=1)
        found.append(statistics(labels))
    return np.vstack(found)


def z_scores(block: ScoreBlock, member: Floats) -> Floats:
    """[labelling, column], from member[labelling, subject], which is 1 in a group and 0 outside.

    With u a score and g the membership, each less its regression on the nuisances,
    z = sum of u g / sqrt(sum of u^2 g^2): the generalised covariance measure (Shah and Peters
    2020). Under the root goes too the variance that comes from estimating covariates' effects.
    """
    left = member[:, block.subjects]
    left = left - left @ block.basis @ block.basis.T
    if block.is_reference.any():  # a difference in differences: the two parts must weigh the same
        sides = left**2 @ np.c_[~block.is_reference, block.is_reference]
        left[:, block.is_reference] *= sides[:, :1] / (sides[:, 1:] + _ROUNDING)
    variance = left**2 @ block.residuals**2
    variance += ((left @ block.leverage) ** 2).sum(axis=1, keepdims=True) * block.exposure
    return np.asarray(left @ block.residuals / np.sqrt(variance + _ROUNDING))


def tail_shares(statistics: Floats) -> Floats:
    """[labelling, column]: the share of labellings with a statistic at least as large.

    The first row is thus the permutation p value, which counts the true labels and is never zero.
    """
    ordered = np.sort(statistics, axis=0)
    below = [
        np.searchsorted(column, own - _ROUNDING * (1 + np.abs(own)))
        for column, own in zip(ordered.T, statistics.T, strict=True)
    ]
    return np.asarray((len(statistics) - np.transpose(below)) / len(statistics))


def step_down(statistics: Floats) -> Floats:
    """[column]: p values adjusted for all columns by step-down max-T (Westfall and Young 1993)."""
    rising = np.argsort(statistics[0], kind="stable")
    largest = np.maximum.accumulate(statistics[:, rising], axis=1)
    adjusted = np.empty(len(rising))
    adjusted[rising] = np.maximum.accumulate(tail_shares(largest)[0, ::-1])[::-1]
    return adjusted
