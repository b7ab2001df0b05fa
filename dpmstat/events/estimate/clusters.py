"""First orders for several subtypes, from k-means clusters of visits by their pattern of events.

With many events, a subtype split at random seldom finds a small group, and is left empty instead.
"""

import numpy as np
from scipy.cluster.vq import ClusterError, kmeans2
from scipy.special import expit, ndtr

from dpmstat.arrays import Floats, Ints
from dpmstat.events.model.features import Features
from dpmstat.events.model.layout import levels_rising

_TRIES = 30
"""Runs of k-means, of which the tightest is taken."""
_MOST_VISITS = 2000
_FAINT = 0.35
"""A visit whose pattern is shorter than this share of the upper quartile's shows none."""


def clustered_orders(features: Features, n_subtypes: int, rng: np.random.Generator) -> Ints | None:
    """position[subtype, event]: in each cluster, the commonest events first. None if too few
    visits differ. Patterns are scaled to unit length, so that severity does not separate them."""
    chosen = rng.permutation(features.n_visits)[:_MOST_VISITS]
    shown = _shown(features)[chosen]
    length = np.linalg.norm(shown, axis=1)
    is_clear = length > _FAINT * np.quantile(length, 0.75)
    shown, patterns = shown[is_clear], shown[is_clear] / length[is_clear, None]
    if len(np.unique(patterns.round(6), axis=0)) < 2 * n_subtypes:
        return None
    tries = [_clusters(patterns, n_subtypes, rng) for _ in range(_TRIES)]
    label = min(tries, key=lambda each: each[0])[1]
    commonness = [shown[label == cluster].sum(axis=0) for cluster in range(n_subtypes)]
    ranks = np.argsort(np.argsort(-np.array(commonness), axis=1, kind="stable"), axis=1)
    return np.array([levels_rising(features.layout, own + 1) for own in ranks])


def _shown(features: Features) -> Floats:
    """[visit, event]: how far its value says that it has happened, from 0 to 1."""
    layout = features.layout
    values, is_z = features.values[layout.row].T, layout.is_zscore[layout.marker]
    passed = ndtr(values - np.nan_to_num(layout.threshold))
    chance = np.where(is_z, passed, expit(values))
    return np.asarray(np.maximum(2 * chance - 1, 0))


def _clusters(patterns: Floats, count: int, rng: np.random.Generator) -> tuple[float, Ints]:
    """The sum of squares within them, and each pattern's."""
    try:
        centres, label = kmeans2(patterns, count, 10, minit="++", missing="raise", rng=rng)
    except ClusterError:
        return np.inf, np.arange(len(patterns)) % count
    return float(((patterns - centres[label]) ** 2).sum()), label
