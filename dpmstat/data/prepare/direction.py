"""Which way a marker moves as the disease worsens, and how sure the data are of it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dpmstat.arrays import Floats
from dpmstat.data.cohort import Cohort
from dpmstat.errors import DataError
from dpmstat.serialise.tags import stored_as

CLEAR = 2.0
"""The size of a z statistic that counts as evidence."""
_CERTAIN = 1e6


@stored_as("Direction")
@dataclass(frozen=True, kw_only=True)
class Direction:
    """The evidence for one marker. A statistic is positive where it agrees with the direction."""

    source: Literal["formula", "cases", "time", "severity"]
    cases: float | None = None
    """z statistic of cases against controls."""
    time: float | None = None
    """z statistic of change over time."""

    @property
    def is_weak(self) -> bool:
        deciding = {"formula": CLEAR, "cases": self.cases, "time": self.time}.get(self.source)
        return (deciding or 0.0) < CLEAR

    @property
    def is_clear(self) -> bool:
        """Whether the deciding evidence is strong or, failing that, change over time is."""
        return not self.is_weak or (self.time or 0.0) >= CLEAR

    @property
    def rests_on_time(self) -> bool:
        """Whether change over time had a say in the direction."""
        return self.source == "time" or (self.source == "severity" and not self.cases)

    @property
    def is_conflicting(self) -> bool:
        return min(self.cases or 0.0, self.time or 0.0) <= -CLEAR


def find_direction(
    name: str, given: int, cases: float | None, time: float | None
) -> tuple[int, Direction]:
    """The sign and its evidence, from statistics that are positive where higher is worse."""
    deciding = given or cases or time
    if not deciding:
        raise DataError(
            f"Cannot tell whether higher or lower {name!r} is worse: it shows neither a difference "
            "between cases and controls nor change over time. Say which, as in "
            'marker(x, worse="higher") (every term takes worse=), or name control= and case=.'
        )
    sign = 1 if deciding > 0 else -1
    return sign, Direction(
        source="formula" if given else "cases" if cases else "time",
        cases=None if cases is None else sign * cases,
        time=None if time is None else sign * time,
    )


def group_difference(controls: Floats, cases: Floats) -> float | None:
    """Welch's statistic, with the outer 2.5% on each side drawn in to tame outliers."""
    if not len(controls) or not len(cases):
        return None
    controls, cases = np.split(_winsorised(np.append(controls, cases)), [len(controls)])
    variance = controls.var() / max(len(controls) - 1, 1) + cases.var() / max(len(cases) - 1, 1)
    return _ratio(cases.mean() - controls.mean(), variance)


def change_over_time(values: Floats, cohort: Cohort, between_subjects: bool) -> float | None:
    """The pooled slope of the winsorised values over its standard error, robust by subject."""
    seen, values = ~np.isnan(values), _winsorised(values)
    subject = cohort.subject_of[seen]
    group = np.zeros_like(subject) if between_subjects else subject
    size = np.bincount(group)[group]
    t, y = (x - np.bincount(group, x)[group] / size for x in (cohort.time[seen], values[seen]))
    if _is_flat(t, cohort.time[seen]) or _is_flat(y, values[seen]):
        return None
    scores = np.bincount(subject, t * (y - t * (t @ y) / (t @ t)))
    return _ratio(float(t @ y), float(scores @ scores))


def _winsorised(values: Floats) -> Floats:
    low, high = np.nanquantile(values, [0.025, 0.975])
    return values.clip(low, high) if low < high else values


def _is_flat(deviations: Floats, values: Floats) -> bool:
    return bool(np.abs(deviations).max() <= 1e-12 * np.abs(values).max())


def _ratio(estimate: float, variance: float) -> float:
    if variance == 0:
        return float(np.sign(estimate) * _CERTAIN)
    return round(float(np.clip(estimate / np.sqrt(variance), -_CERTAIN, _CERTAIN)), 9)
