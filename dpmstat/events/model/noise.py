"""The noise of the joint method: how markers stray together, and how much of that lasts.

A marker model gives the distribution of a value at each level, and so its *normal score* there
(`markers.normal_scores`). The scores of one subject are jointly Gaussian, which is a Gaussian
copula. For marker m at visit t,

    score[t, m] = passing[m] . eta[t] + lasting[m] . xi + offset[m] b[m] + own[m] e[t, m].

The *factors* eta and xi, b and e are independent standard normals, and only eta and e are drawn
anew at each visit. Each score has variance 1, so the marker models stay true of single values.
"""

from dataclasses import dataclass

import numpy as np

from dpmstat.arrays import Floats
from dpmstat.serialise.tags import stored_as


@stored_as("Noise")
@dataclass(frozen=True, kw_only=True, eq=False)
class Noise:
    """The loadings. Without time nothing lasts: `lasting` has no columns, and `offset` is 0."""

    passing: Floats
    """[marker, factor]: on the factors of one visit."""
    lasting: Floats
    """[marker, factor]: on the factors that stay with the subject."""
    offset: Floats
    """[marker]: the SD of the lasting part that no other marker shares."""
    drift: Floats
    """[marker]: how fast its score goes on rising after its event, by unit of time."""

    @property
    def lasting_share(self) -> Floats:
        """[marker]: the share of its variance that stays with the subject."""
        return np.asarray((self.lasting**2).sum(axis=1) + self.offset**2)

    @property
    def common_share(self) -> Floats:
        """[marker]: the share of its variance that comes from factors."""
        return np.asarray((self.passing**2).sum(axis=1) + (self.lasting**2).sum(axis=1))

    @property
    def own(self) -> Floats:
        """[marker]: the SD of the part that is neither shared nor lasting."""
        return np.asarray(np.sqrt(1 - self.common_share - self.offset**2))

    @property
    def loading(self) -> Floats:
        """[marker, factor]: on all the factors that bear on one visit."""
        return np.ascontiguousarray(np.hstack([self.passing, self.lasting]))

    @property
    def correlation(self) -> Floats:
        """[marker, marker]: of the scores at one visit."""
        correlation = self.loading @ self.loading.T
        np.fill_diagonal(correlation, 1)
        return np.asarray(correlation)

    @property
    def predictable_share(self) -> Floats:
        """[marker]: its squared multiple correlation with the other scores of a visit.

        Unlike `common_share`, it is the same for all loadings that give one `correlation`.
        """
        loading, unique = self.loading, 1 - self.common_share
        scaled = loading / unique[:, None]
        precision = np.eye(loading.shape[1]) + loading.T @ scaled
        explained = (scaled * np.linalg.solve(precision, scaled.T).T).sum(axis=1)
        return np.asarray(np.maximum(1 - unique / (1 - unique * explained), 0))
