"""Typicality: the share of training subjects whose markers fit the model worse than a visit's do.

A visit's `misfit` is roughly chi-squared, and Wilson and Hilferty's cube root makes it a normal
score. Real cohorts have heavier tails, and few markers leave more doubt about the state. So the
score is then ranked among those of training visits with about as many markers, for which the
training cohort is also read with only a few of its markers.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.cohort import Cohort
from dpmstat.data.disclosure import n_subjects, top_coded
from dpmstat.data.limits import LEAST_CELL, SMALLEST_COARSENED
from dpmstat.markers.residuals import Residuals
from dpmstat.results.misfit import misfit
from dpmstat.serialise.tags import stored_as

_THINNED_TO = (1, 2, 4, 16)
"""The numbers of markers with which the training cohort is read again, if it has more."""
_MOST_VISITS, _FEWEST_VISITS, _MOST_VALUES = 4000, 500, 50_000
"""A larger training cohort is sampled, down to as few visits as hold so many values."""
_PRIOR_VISITS = 5
"""A marker's spread is drawn toward the model's own, as if by so many visits."""
_PARAMETERS = 4
"""About how many a marker has, besides its loadings: two means and two spreads."""
_N_QUANTILES = 25
_BY_VISIT = ("rows", "time", "labels", "is_control", "is_case")


class _Misfits(NamedTuple):
    """[visit]"""

    score: Floats
    n_markers: Ints
    is_linked: Bools

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@stored_as("Spread")
@dataclass(frozen=True, kw_only=True, eq=False)
class Spread:
    """How widely each marker's residuals were spread in training."""

    square: Floats
    """[marker, 3]: their mean square before its change, halfway, and after."""
    square_variance: Floats
    """[marker]: the variance of a squared residual, over the square of its mean."""

    @classmethod
    def of(cls, parts: list[Residuals], subject: Ints) -> Self:
        """Squares are top-coded, so that no handful of subjects sets a spread."""
        squares = np.concatenate([part.mean**2 + part.variance for part in parts])
        observed = np.concatenate([part.observed for part in parts])
        of_visit = np.where(observed, squares.mean(axis=1), np.nan)
        top = np.array([np.fmax.reduce(top_coded(own, subject), initial=0) for own in of_visit.T])
        squares *= np.where(of_visit > top, top / np.maximum(of_visit, 1e-300), 1)[:, None]
        halves = 2 * np.concatenate([part.progress for part in parts])
        shares = [np.maximum(1 - np.abs(halves - knot), 0) * observed[:, None] for knot in range(3)]
        square = np.column_stack([_shrunk_mean(squares, share, 1.0) for share in shares])
        expected = sum(share * own for share, own in zip(shares, square.T, strict=True))
        scaled = (squares / np.maximum(expected, 1e-300)).mean(axis=1, keepdims=True)
        variance = _shrunk_mean((scaled - 1) ** 2, 1.0 * observed[:, None], 2.0)
        return cls(square=square.round(2).clip(0.01), square_variance=variance.round(2).clip(0.01))

    def misfits(self, parts: Iterable[Residuals], n_fitted: float = np.inf) -> _Misfits:
        """Of all the visits; the score of one without markers means nothing.

        Visits that were among the `n_fitted` fit better than new ones would, by Akaike's two for
        each parameter. That is added back, but not for ordinal readings: equal ones must stay tied.
        """
        return _Misfits.joined(self._misfits(part, n_fitted) for part in parts)

    def _misfits(self, part: Residuals, n_fitted: float) -> _Misfits:
        n_markers = part.observed.sum(axis=1)
        n_parameters = _PARAMETERS + part.loading.shape[1] * n_markers / len(part.loading)
        n_parameters *= part.is_exact.sum(axis=1) / np.maximum(n_markers, 1)
        total = misfit(part, self.square) * (1 + 2 * n_parameters / n_fitted) + part.states.reversal
        mean = np.maximum(n_markers, 1)
        variance = np.maximum(part.observed @ self.square_variance, 0.01) / (9 * mean**2)
        root = np.cbrt(total / mean)
        return _Misfits((root - 1 + variance) / np.sqrt(variance), n_markers, part.states.is_linked)


@stored_as("MisfitQuantiles")
@dataclass(frozen=True, kw_only=True, eq=False)
class MisfitQuantiles:
    """The misfit scores of one group of training visits."""

    is_linked: bool
    """Whether they were read with the subject's other visits."""
    n_markers: float
    """About how many they had."""
    rank: Floats
    """[quantile]: its level, as a normal score."""
    score: Floats
    """[quantile]: rounded, and rising strictly."""

    @classmethod
    def of(cls, misfits: _Misfits, subject: Ints) -> Self:
        """From the LEAST_CELL-th lowest subject to as far from the top. Ties share a level."""
        end = ndtri(max(LEAST_CELL / n_subjects(subject), 0.002))
        levels = ndtr(np.linspace(end, -end, _N_QUANTILES))
        quantiles = np.quantile(top_coded(misfits.score, subject), levels).round(2)
        score, first, count = np.unique(quantiles, return_index=True, return_counts=True)
        return cls(
            is_linked=bool(misfits.is_linked[0]),
            n_markers=round(float(misfits.n_markers.mean()), 1),
            rank=ndtri((levels[first] + levels[first + count - 1]) / 2),
            score=score,
        )

    @property
    def is_whole(self) -> bool:
        """Whether there are some, each with its level."""
        return self.score.shape == self.rank.shape == (max(self.score.size, 1),)

    def share_worse(self, score: Floats) -> Floats:
        """Beyond the quantiles, the tail is Gaussian."""
        sd = max(float(np.ptp(self.score)) / max(float(np.ptp(self.rank)), 1), 1)
        beyond = (score - score.clip(self.score[0], self.score[-1])) / sd
        return np.asarray(ndtr(-np.interp(score, self.score, self.rank) - beyond))


@stored_as("MisfitReference")
@dataclass(frozen=True, kw_only=True, eq=False)
class MisfitReference:
    """All that is kept of how well the training subjects fitted."""

    spread: Spread
    groups: tuple[MisfitQuantiles, ...]
    """In rising order of their markers."""

    @classmethod
    def of(cls, residuals: Callable[[Cohort], Iterator[Residuals]], cohort: Cohort) -> Self | None:
        """From a fit's `residuals` of its training cohort; None for too few subjects."""
        rng, n_fitted = np.random.default_rng(0), cohort.n_visits
        cohort = _sample(cohort, rng)
        parts = list(residuals(cohort))
        spread = Spread.of(parts, cohort.subject_of)
        misfits = spread.misfits(parts, n_fitted)
        if thinned := _thinned(cohort, misfits.score, rng):
            misfits = _Misfits.joined([misfits, spread.misfits(residuals(thinned), n_fitted)])
        subject = np.resize(cohort.subject_of, len(misfits.score))
        key = np.where(misfits.n_markers, 2 * _octave(misfits.n_markers) + misfits.is_linked, -1)
        groups = tuple(
            MisfitQuantiles.of(_Misfits(*(each[members] for each in misfits)), subject[members])
            for members in (key == own for own in np.unique(key[key >= 0]))
            if n_subjects(subject[members]) >= SMALLEST_COARSENED
        )
        return cls(spread=spread, groups=groups) if groups else None

    def typicality(self, parts: Iterable[Residuals]) -> Floats:
        """[visit]: NaN without markers. It is interpolated between the two nearest groups."""
        score, n_markers, is_linked = self.spread.misfits(parts)
        share = np.where(n_markers, 0.0, np.nan)
        for linked in (False, True):
            groups = [g for g in self.groups if g.is_linked == linked] or self.groups
            own, sizes = (is_linked == linked) & (n_markers > 0), [g.n_markers for g in groups]
            for group, weights in zip(groups, np.eye(len(groups)), strict=True):
                weight = np.interp(np.log(n_markers[own]), np.log(sizes), weights)
                share[own] += weight * group.share_worse(score[own])
        return share


def _shrunk_mean(values: Floats, weights: Floats, prior: float) -> Floats:
    """[marker], from [visit, state, marker]."""
    total, count = (each.mean(axis=1).sum(axis=0) for each in (values * weights, weights))
    return np.asarray((total + _PRIOR_VISITS * prior) / (count + _PRIOR_VISITS))


def _octave(n_markers: Ints) -> Ints:
    """Groups counts as 1, 2, 3 to 5, 6 to 11, and so on."""
    return np.asarray(np.rint(np.log2(np.maximum(n_markers, 1))), int)


def _sample(cohort: Cohort, rng: np.random.Generator) -> Cohort:
    """Whole subjects; enough of them to make a group, however many visits they have."""
    n_visits = np.clip(_MOST_VALUES // len(cohort.values), _FEWEST_VISITS, _MOST_VISITS)
    wanted = max(cohort.n_subjects * n_visits / cohort.n_visits, 10 * SMALLEST_COARSENED)
    return cohort.select(rng.permutation(cohort.n_subjects) < wanted)


def _thinned(cohort: Cohort, score: Floats, rng: np.random.Generator) -> Cohort | None:
    """Copies of the cohort with fewer markers at each visit, each subject keeping a random few.

    The lots go by rank of score[visit], so that the subjects' order and names do not matter.
    """
    rank = np.bincount(cohort.subject_of, score).argsort(kind="stable").argsort()
    observed = cohort.observed
    counts = observed.sum(axis=0)
    usual, masks = np.median(_octave(counts[counts > 0])), []
    for count in (count for count in _THINNED_TO if np.log2(count) < usual):
        priority = rng.random((len(observed), cohort.n_subjects))[:, rank[cohort.subject_of]]
        priority -= observed
        masks.append(priority <= np.partition(priority, count - 1, axis=0)[count - 1])
    if not masks:
        return None
    visit = np.tile(np.arange(cohort.n_visits), len(masks))
    pairs = zip(np.hstack(masks), cohort.values, strict=True)
    return replace(
        cohort,
        values=tuple(np.where(kept, values[visit].T, np.nan).T for kept, values in pairs),
        starts=np.r_[0, np.tile(np.diff(cohort.starts), len(masks)).cumsum()],
        subjects=np.tile(cohort.subjects, len(masks)),
        **{name: getattr(cohort, name)[visit] for name in _BY_VISIT},
    )
