"""A second opinion on direction, from the subjects whom other markers show to be most advanced.

A late marker is abnormal in few cases, so their mean says little. A short follow-up shows little
change, and practice on a test can hide or reverse it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from dpmstat.arrays import Bools, Floats
from dpmstat.data.cohort import Marker
from dpmstat.data.prepare.direction import CLEAR, Direction
from dpmstat.data.prepare.readings import Reading
from dpmstat.data.prepare.training import Measured, Training
from dpmstat.data.wording import listing
from dpmstat.errors import DataError

Oriented: TypeAlias = tuple[Measured, Direction]

FEWEST_CLEAR = 2
"""The markers of clear direction that it takes to overrule cases and controls."""
FIRM = 4.0
"""A slope with so large a z statistic is never overruled."""
CONTRARY = -0.4
"""So low a correlation with severity is more than a shared nuisance, such as head size, gives."""


class SeverityCorrelation(NamedTuple):
    """Of a marker, in its present direction, with the cubed rank of severity."""

    correlation: float
    statistic: float


def learn_markers(
    training: Training, markers: Sequence[Marker], readings: Sequence[Reading]
) -> list[Oriented]:
    """Learn each marker, and again the other way round where severity overrules its direction."""
    learned = list(map(training.learn, markers, readings))
    directions = [direction for _, direction in learned]
    by_cases = [m for m, pair in enumerate(learned) if _is_doubtful_mixture(*pair)]
    by_time = [m for m, direction in enumerate(directions) if direction.source == "time"]
    if not by_cases and not by_time:
        return learned
    scores = np.column_stack([_scores(m, training.cohort.is_first) for m, _ in learned])
    is_clear = np.array([not d.is_weak and m.values.ndim == 1 for m, d in learned])
    clear = MeanScore(scores, is_clear.astype(float))
    turned = [
        m
        for m in by_cases
        if is_clear.sum() >= FEWEST_CLEAR
        and clear.agreement(m).statistic < -(directions[m].cases or 0.0)
    ]
    turned += _overruled_slopes(clear, directions, by_time, [m.name for m in markers])
    for m in turned:
        learned[m] = _turned(training, markers[m], readings[m], learned[m])
    return learned


class MeanScore:
    """Severity, from the markers with a sign of 1 as they are and those with -1 reversed."""

    def __init__(self, scores: Floats, signs: Floats) -> None:
        self.scores = scores
        """[subject, marker]"""
        self.signs = signs
        self._parts, self._counted = np.nan_to_num(scores) * signs, ~np.isnan(scores) * signs**2
        self._total, self._count = self._parts.sum(axis=1), self._counted.sum(axis=1)

    def without(self, marker: int) -> "MeanScore":
        return MeanScore(self.scores, self.signs * (np.arange(len(self.signs)) != marker))

    def agreement(self, marker: int) -> SeverityCorrelation:
        """With the severity that the other markers give; zero where there is none."""
        total, count = self._total - self._parts[:, marker], self._count - self._counted[:, marker]
        severity = pd.Series(total / np.where(count > 0, count, np.nan)).round(9)
        pairs = pd.DataFrame(
            {"score": self.scores[:, marker], "advanced": severity.rank(pct=True) ** 3}
        ).dropna()
        correlation = float(np.nan_to_num(pairs.corr().to_numpy()[0, 1]))
        return SeverityCorrelation(correlation, correlation * np.sqrt(len(pairs)))


def _overruled_slopes(
    clear: MeanScore, directions: Sequence[Direction], by_time: list[int], names: list[str]
) -> list[int]:
    """Of the markers that time decided, those to turn. Firm evidence both ways is an error."""
    slopes = np.array([direction.time or 0.0 for direction in directions])
    turned = []
    # The weakest first, and it then has no say, lest two that disagree both be turned.
    for m in sorted((m for m in by_time if CLEAR <= slopes[m] < FIRM), key=lambda m: slopes[m]):
        if clear.agreement(m).statistic < -2 * slopes[m]:
            turned.append(m)
            clear = clear.without(m)
    weak = {m: clear.agreement(m).statistic for m in by_time if slopes[m] < CLEAR}
    if unsettled := [m for m, statistic in weak.items() if abs(statistic) < CLEAR]:
        common = MeanScore(clear.scores, _common_signs(clear.scores, slopes))
        weak |= {m: common.agreement(m).statistic for m in unsettled}
    turned += [m for m, statistic in weak.items() if statistic <= -CLEAR]
    contrary = [m for m in by_time if m not in turned and _is_contrary(clear.agreement(m))]
    if contrary:
        raise DataError(
            f"Cannot tell which way is worse for {listing(repr(names[m]) for m in contrary)}: over "
            "time it moves one way, yet the subjects who are worst on the other markers lie the "
            "other way. Practice on a test, or treatment, can do that. Say which, as in "
            'marker(x, worse="higher") (every term takes worse=), or name control= and case=.'
        )
    return turned


def _is_contrary(found: SeverityCorrelation) -> bool:
    return found.correlation <= CONTRARY and found.statistic <= -FIRM


def _common_signs(scores: Floats, slopes: Floats) -> Floats:
    """[marker]: its sign in the first principal component, which the slopes together orient."""
    loadings = np.linalg.svd(np.nan_to_num(scores), full_matrices=False).Vh[0].round(9)
    return np.asarray(np.sign(loadings * (loadings @ slopes)))


def _is_doubtful_mixture(measured: Measured, direction: Direction) -> bool:
    is_mixture = measured.marker.kind in ("auto", "gmm", "kde")
    return is_mixture and direction.source == "cases" and direction.is_weak


def _scores(measured: Measured, visits: Bools) -> Floats:
    """Standardised, rising with disease, and bounded; missing for a likelihood."""
    if measured.values.ndim > 1:
        return np.full(visits.sum(), np.nan)
    values = pd.Series(measured.marker.rising(measured.values[visits]))
    return ((values - values.mean()) / values.std()).clip(-4, 4).to_numpy()


def _turned(training: Training, marker: Marker, reading: Reading, first: Oriented) -> Oriented:
    """Learned afresh, since levels and thresholds depend on the direction."""
    sign = -first[0].marker.sign
    stated = replace(marker, sign=sign, levels=marker.levels[::sign])
    measured, direction = training.learn(stated, reading)
    return measured, replace(direction, source="severity")
