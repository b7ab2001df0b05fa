"""What every fitted model holds."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import pandas as pd

from dpmstat.arrays import Floats
from dpmstat.data.cohort import Cohort
from dpmstat.data.prepare.design import Design
from dpmstat.markers.residuals import Residuals
from dpmstat.results.typicality import MisfitReference
from dpmstat.serialise.tags import stored_as


@stored_as("Resampled")
@dataclass(frozen=True, kw_only=True)
class Resampled:
    """How the intervals of a bootstrapped fit came about."""

    n_resamples: int
    failures: tuple[str, ...]
    """The kind of error of each resample that could not be fitted, without its text."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit(ABC):
    """Parameters and aggregates of one fit; never a subject's row or identifier."""

    family: ClassVar[str]
    """`"events"` or `"curves"`, as model files have it."""
    model: str
    """The estimator's class name."""
    settings: dict[str, Any]
    """Its arguments, as plain JSON values."""
    version: str
    """The release that made the fit."""
    design: Design
    fractions: Floats
    """[subtype]: shares of the cohort, largest first."""
    log_likelihood: float
    diagnostics: dict[str, float]
    """Such as `converged`, `n_starts`, `starts_at_best`, `effective_samples` and `r_hat`."""
    resampled: Resampled | None = None
    misfit: MisfitReference | None = None
    """What `typicality` compares with. A fold's fit has none, nor has a file of format 1."""
    submodels: tuple["Fit", ...] = ()
    """The fits with one subtype, two, and so on, up to one fewer than this one."""

    @property
    def deciding_settings(self) -> dict[str, Any]:
        """Those that bear on the result."""
        return {k: v for k, v in self.settings.items() if k not in ("n_jobs", "progress")}

    def with_misfit(self, training: Cohort) -> Self:
        """With `misfit`, here and in the submodels, from the visits that were fitted."""
        submodels = tuple(fit.with_misfit(training) for fit in self.submodels)
        return replace(
            self, misfit=MisfitReference.of(self.residuals, training), submodels=submodels
        )

    @abstractmethod
    def residuals(self, cohort: Cohort) -> Iterator[Residuals]:
        """Of each visit in turn, given the subject's visits so far."""

    @abstractmethod
    def event_table(self) -> pd.DataFrame:
        """A row for each subtype and event, in order."""

    @abstractmethod
    def marker_table(self) -> pd.DataFrame:
        """A row for each marker."""
