"""The validated arrays that every model is fitted on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.tables.cells import label
from dpmstat.errors import DataError
from dpmstat.serialise.tags import stored_as

Kind = Literal["auto", "gmm", "kde", "ordinal", "zscore", "likelihood"]


@stored_as("Roles")
@dataclass(frozen=True, kw_only=True)
class Roles:
    """Which columns say who was seen, when, and with what diagnosis."""

    subject: str | None = None
    time: str | None = None
    diagnosis: str | None = None
    control: tuple[str, ...] = ()
    case: tuple[str, ...] = ()


@stored_as("Marker")
@dataclass(frozen=True, kw_only=True)
class Marker:
    """One term of the formula, with every option settled. Numbers are in the marker's units."""

    name: str
    kind: Kind
    """"auto" is a continuous marker whose mixture family the model chooses."""
    sign: int = 1
    """1 where higher is worse, -1 where lower is."""
    levels: tuple[str, ...] = ()
    """Ordinal and likelihood markers: a label for each level, best first."""
    merged_range: tuple[float, float] | None = None
    """Where rare numbers were left out of `levels`: the numbers that count as the nearest level."""
    other_checksum: int | None = None
    """Where a rare label is in `levels` as "other": its `disclosure.checksum`."""
    blurred_end: tuple[float, float] | None = None
    """Where most values were at a floor or ceiling: the narrow range that adjustment gives them."""
    accuracy: float | None = None
    normal: tuple[float, float] | None = None
    """Mean and SD of a Gaussian component, where the formula fixes them."""
    abnormal: tuple[float, float] | None = None
    at: tuple[float, ...] = ()
    """Z-score markers: thresholds on z = sign * (value - mean) / sd, which ends at `max`."""
    max: float | None = None
    mean: float | None = None
    sd: float | None = None

    @property
    def merged(self) -> bool:
        """Whether rare levels were left out of `levels`."""
        return self.merged_range is not None or self.other_checksum is not None

    @property
    def is_learned(self) -> bool:
        """Whether the formula leaves some of its likelihood to the data."""
        if self.kind == "ordinal":
            return self.accuracy is None
        return self.kind in ("auto", "gmm", "kde") and not (self.normal and self.abnormal)

    @property
    def n_events(self) -> int:
        return len(self.at) or max(len(self.levels) - 1, 1)

    @property
    def events(self) -> tuple[str, ...]:
        if self.n_events == 1:
            return (self.name,)
        return tuple(f"{self.name}:{level + 1}" for level in range(self.n_events))

    def rising(self, values: Floats) -> Floats:
        """[visit]: its values in a cohort, higher being worse; of likelihoods, the mean level."""
        if values.ndim > 1:
            return np.asarray(values @ np.arange(values.shape[1]) / values.sum(axis=1))
        return values if self.levels else self.sign * values


@dataclass(frozen=True, kw_only=True)
class Cohort:
    """Visits, grouped by subject and in order of time."""

    values: tuple[Floats, ...]
    """For each marker, [visit], NaN where missing: the adjusted value in the marker's own units
    and direction, or an ordinal level counted from the best. Likelihoods are [visit, level]."""
    rows: Ints
    """[visit]: position in the input table."""
    starts: Ints
    """[subject + 1]: where each subject's visits start."""
    time: Floats
    """[visit]: in the user's unit; for dates, years since the subject's first visit. Zero
    without a time column."""
    subjects: NDArray[Any]
    """[subject]: identifiers."""
    labels: NDArray[Any]
    """[visit]: diagnosis as text, empty where blank."""
    is_control: Bools
    """[visit]: the one visit that represents each control."""
    is_case: Bools
    """[visit]: the one visit that represents each case."""

    @property
    def n_visits(self) -> int:
        return len(self.rows)

    @property
    def n_subjects(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def subject_of(self) -> Ints:
        """[visit]: the number of its subject."""
        return np.repeat(np.arange(self.n_subjects), np.diff(self.starts))

    @property
    def observed(self) -> Bools:
        """[marker, visit]: whether it was measured."""
        return np.array([is_observed(values) for values in self.values])

    @property
    def is_first(self) -> Bools:
        """[visit]: the subject's first."""
        return np.diff(self.subject_of, prepend=-1) > 0

    @property
    def is_repeat(self) -> Bools:
        """[visit]: an exact copy of the visit before, which only `Design.apply` keeps."""
        return ~self.is_first & np.equal(self.gaps, 0)

    @property
    def gaps(self) -> Floats:
        """[visit]: time since the subject's visit before; zero at the first."""
        return np.where(self.is_first, 0, np.diff(self.time, prepend=0))

    def first_where(self, condition: Bools) -> Bools:
        """[visit]: each subject's first visit that meets the condition."""
        found = np.flatnonzero(condition)
        first = np.zeros(self.n_visits, bool)
        first[found[np.diff(self.subject_of[found], prepend=-1) > 0]] = True
        return first

    def next_where(self, condition: Bools, window: float = np.inf) -> Ints:
        """[visit]: the subject's first visit from this one on, and within the window, that meets
        the condition; -1 if there is none."""
        last = self.n_visits - 1
        found = np.minimum.accumulate(np.where(condition, np.arange(last + 1), last)[::-1])[::-1]
        near = self.time[found] - self.time <= window * (1 + 1e-9)
        return np.where(
            condition[found] & (self.subject_of[found] == self.subject_of) & near, found, -1
        )

    def pooled(self, window: float | None, visits: Bools) -> "Cohort":
        """These visits take each marker that they lack from the next visit within the window."""
        if not window:
            return self
        each = np.arange(self.n_visits)
        donors = (self.next_where(observed, window) for observed in self.observed)
        sources = (np.where(visits & (donor >= 0), donor, each) for donor in donors)
        return replace(self, values=tuple(v[s] for v, s in zip(self.values, sources, strict=True)))

    def baseline(self, window: float | None = None) -> "Cohort":
        """One visit a subject: the first, with each marker's first value within the window.

        A subject who gets a case label only after that is not a case here.
        """
        first, window = self.starts[:-1], window or 0.0
        labelled = self.next_where(self.labels != "", window)[first]
        return replace(
            self.pooled(window, self.is_first).select_visits(self.is_first),
            labels=self.labels[np.where(labelled >= 0, labelled, first)],
            is_control=self.next_where(self.is_control)[first] >= 0,
            is_case=self.next_where(self.is_case, window)[first] >= 0,
        )

    def find(self, subject: object) -> Bools:
        """[subject]: True for the one with this identifier, given as text or as a number."""
        found = np.array([label(name) == label(subject) for name in self.subjects])
        if not found.any():
            raise DataError(f"There is no subject {subject!r} in the data.")
        return found

    def select(self, subjects: Bools) -> "Cohort":
        """The subjects in a mask, with all their visits."""
        return self.select_visits(subjects[self.subject_of])

    def select_visits(self, visits: Bools) -> "Cohort":
        """The visits in a mask; subjects left with none are dropped."""
        counts = np.bincount(self.subject_of[visits], minlength=self.n_subjects)
        return Cohort(
            values=tuple(values[visits] for values in self.values),
            rows=self.rows[visits],
            starts=np.append(0, np.cumsum(counts[counts > 0])),
            time=self.time[visits],
            subjects=self.subjects[counts > 0],
            labels=self.labels[visits],
            is_control=self.is_control[visits],
            is_case=self.is_case[visits],
        )


def is_observed(values: Floats) -> Bools:
    """[visit], for one marker's values."""
    return ~np.isnan(values if values.ndim == 1 else values.sum(axis=1))
