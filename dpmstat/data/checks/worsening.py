"""Whether subjects worsen between their visits, judged without a model of the disease.

Each subject gives, for each marker, a linear contrast of their own visits: a trend. Whatever lasts
within a subject cancels. Without change the visits could as well be reversed, so the trends are
symmetric about zero whatever the noise is like, and any odd function of them, summed over subjects
and divided by its root sum of squares, is a z statistic. Two such scores are taken for each marker:
the trend, for a drift in everyone, and the cube of the whitened trend, for a step in a few.

The tests are their sums and their maximum over the markers, with and without the controls. These
are joined by their least weighted p-value (Tippett's method), whose null distribution is drawn from
the Gaussian with the statistics' correlations.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dpmstat.arrays import Bools, Floats
from dpmstat.data.cohort import Cohort, Marker, is_observed
from dpmstat.errors import DataError

_NULL_DRAWS = 4000
_LARGEST_STEP = 3.5
"""In root mean squares of the whitened trends, so that no subject outweighs the rest."""
_WEIGHTS = np.array([[1, 1, 0.3, 0.3, 0.15], [0.15, 0.15, 0.05, 0.05, 0.05]])
"""Rows are without and with the controls. Columns are the sums of drifts and of steps, the same
with each open direction chosen on its own, and the maximum."""


def require_worsening(
    markers: Sequence[Marker], cohort: Cohort, either_way: Bools, time: str
) -> None:
    """Refuse a cohort whose follow-up shows no more worsening than noise would."""
    n_followed = int((np.diff(cohort.starts) > 1).sum())
    if (p_value := worsening_p_value(markers, cohort, either_way)) > significance_level(n_followed):
        raise DataError(
            f"The markers do not worsen over {time!r} by more than noise would (p = {p_value:.2g} "
            f"in the {n_followed:,} subjects with several visits), so nothing tells how long a "
            "stage lasts. Fit EBM, which needs no follow-up, or add subjects or longer follow-up. "
            f"If they should worsen, check that {time!r} runs forward, and each marker's worse=."
        )


def significance_level(n_followed: int) -> float:
    """Higher for a small cohort, in which even real change cannot give a small p-value."""
    return float(np.clip(2 / n_followed, 0.025, 0.2))


def worsening_p_value(markers: Sequence[Marker], cohort: Cohort, either_way: Bools) -> float:
    """The p-value for no change. `either_way` [marker] is true where the direction came from this
    same change, which then has to be tested on both sides: for all such markers together, and for
    each."""
    cohort = cohort.select(np.diff(cohort.starts) > 1)
    values = np.column_stack(list(map(Marker.rising, markers, cohort.values)))
    values[:, either_way] *= _aligning_signs(values[:, either_way], cohort)
    trends = np.column_stack([_trends(column, cohort) for column in values.T])
    is_patient = ~np.logical_or.reduceat(cohort.is_control, cohort.starts[:-1])
    scores = np.hstack([_scores(trends * is_patient[:, None]), _scores(trends)])
    root = np.linalg.qr(scores, mode="r")
    null = np.random.default_rng(0).normal(size=(_NULL_DRAWS, len(root))) @ root
    # [observed then null draws, without or with the controls, drift or step, marker]
    z = np.vstack([scores.sum(axis=0), null]).reshape(-1, 2, 2, len(markers))
    own = z.sum(axis=2, keepdims=True) * either_way
    shared = own.sum(axis=3, keepdims=True) * either_way
    apart, together = (np.where(change < 0, -z, z) for change in (own, shared))
    tests = [together.sum(axis=3), apart.sum(axis=3), apart.max(axis=(2, 3))]
    statistics = np.dstack(tests).reshape(len(z), -1)
    n_as_large = pd.DataFrame(statistics).rank(method="max", ascending=False).to_numpy()
    least = (n_as_large / _WEIGHTS.ravel()).min(axis=1)
    return float(np.mean(least <= least[0]))


def _aligning_signs(values: Floats, cohort: Cohort) -> Floats:
    """[marker]: its sign in the first principal component of the subjects' means. Those are the
    same in any order of visits, so they relate the markers' directions at no cost to the test."""
    if not values.size:
        return np.ones(values.shape[1])
    means = pd.DataFrame(values).groupby(cohort.subject_of).mean()
    scores = ((means - means.mean()) / means.std()).fillna(0).to_numpy()
    return np.where(np.linalg.svd(scores, full_matrices=False).Vh[0] < 0, -1.0, 1.0)


def _trends(values: Floats, cohort: Cohort) -> Floats:
    """[subject]: the contrast of their values that is linear in the visit's number, of length 1."""
    seen = is_observed(values)
    subject, visits = cohort.subject_of[seen], pd.Series(values[seen])
    own = visits.groupby(subject)
    weight = own.cumcount() - (own.transform("size") - 1) / 2
    # Rounding error in a value that never changes must not be scaled up into a trend.
    change = ((visits - own.transform("first")) / visits.std()).fillna(0).round(9)
    total, squares = (np.bincount(subject, weight * x, cohort.n_subjects) for x in (change, weight))
    return np.asarray(total / np.sqrt(np.where(squares > 0, squares, np.inf)))


def _scores(trends: Floats) -> Floats:
    """[subject, drifts then steps]: each column sums to a z statistic."""
    drifts = _unit_columns(trends)
    n, n_markers = max(trends.any(axis=1).sum(), 1), trends.shape[1]
    # Symmetric whitening, by the correlation shrunk by as many subjects as there are markers.
    correlation = (n * drifts.T @ drifts + n_markers * np.eye(n_markers)) / (n + n_markers)
    variances, axes = np.linalg.eigh(correlation)
    whitened = np.sqrt(n) * drifts @ (axes / np.sqrt(variances)) @ axes.T
    steps = np.where(trends == 0, 0, whitened).clip(-_LARGEST_STEP, _LARGEST_STEP) ** 3
    return np.hstack([drifts, _unit_columns(steps)])


def _unit_columns(scores: Floats) -> Floats:
    lengths = np.linalg.norm(scores, axis=0)
    return np.asarray(scores / np.where(lengths > 0, lengths, np.inf))
