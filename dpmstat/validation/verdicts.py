"""One check, and the range of estimates that pass it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from dpmstat.data.limits import LEAST_CELL

FALSE_ALARMS = 0.05
"""The chance that a right model fails any of the checks which look for a clear fault."""
N_SHARING = 5
"""Those checks: halves, order, staging, change and calibration. Subtypes have their own rule."""
LEVEL = FALSE_ALARMS / N_SHARING
"""The share of each (Bonferroni), the same whichever of them a model has."""
FEWEST_SUBJECTS = 2 * LEAST_CELL
"""Behind any estimate. Fewer give no standard error worth the name."""


@dataclass(frozen=True)
class Verdict:
    """It passes if `estimate` is from `least` to `most`. One that was not run has no estimate."""

    name: str
    estimate: float = np.nan
    reference: float = np.nan
    least: float = -np.inf
    most: float = np.inf
    subjects: int = 0
    weak: bool = False
    """Whether it passed only because the cohort says little. The note then says so."""
    note: str = ""

    @classmethod
    def not_run(cls, name: str, reason: str) -> Self:
        return cls(name, least=np.nan, most=np.nan, note=reason)

    @classmethod
    def too_few(cls, name: str, who: str = "subjects could be held out") -> Self:
        return cls.not_run(name, f"Fewer than {FEWEST_SUBJECTS} {who}.")

    def weak_if(self, says_little: bool, note: str) -> Self:
        return replace(self, weak=True, note=note) if self.passed and says_little else self

    @property
    def passed(self) -> bool | None:
        return None if np.isnan(self.estimate) else bool(self.least <= self.estimate <= self.most)


def table_of(checks: Sequence[Verdict]) -> pd.DataFrame:
    table = pd.DataFrame(map(vars, checks)).rename(columns={"name": "check"})
    table.insert(3, "passed", pd.Series([check.passed for check in checks], dtype="boolean"))
    return table
