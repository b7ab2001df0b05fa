"""Cross-validation of any estimator: its folds, and its refit on each."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dpmstat.arrays import Ints
from dpmstat.data.cohort import Marker
from dpmstat.data.prepare.design import Design
from dpmstat.data.tables.cells import key
from dpmstat.data.visits.arrangement import arrange_for_fit, diagnose
from dpmstat.models import settings
from dpmstat.models.base import M, refit
from dpmstat.resampling import subjects


def assign_folds(table: pd.DataFrame, design: Design, n_folds: int, seed: int | None) -> Ints:
    """[row]: its subject's fold, with controls, cases and the others each spread evenly."""
    settings.check(random_state=seed)
    cohort = diagnose(arrange_for_fit(table, design.roles, design.columns), design.roles)
    groups = np.zeros(len(table), np.intp)
    groups[cohort.rows] = cohort.is_control + 2 * cohort.is_case
    rng = np.random.default_rng(seed)
    # Rows without identifiers are ranked by their content, in which unused columns have no say.
    roles = design.roles
    used = {key(name) for name in (*design.columns, roles.diagnosis, roles.time) if name}
    content = table if roles.subject else table.loc[:, [key(str(c)) in used for c in table]]
    return subjects.folds(content, roles.subject, n_folds, rng, groups)


def redirected(whole: Design, training: Design) -> Design:
    """The whole cohort's levels and thresholds, with the directions that the training fold shows.

    A direction learned from the held-out diagnoses would let noise predict them.
    """

    def turned(marker: Marker, own: Marker) -> Marker:
        if own.sign == marker.sign:
            return marker
        return replace(marker, sign=own.sign, levels=marker.levels[::-1], at=own.at, max=own.max)

    return replace(whole, markers=tuple(map(turned, whole.markers, training.markers)))


def fit_fold(model: M, training: pd.DataFrame, like: Design, seed: int, **overrides: Any) -> M:
    """`model` refitted quietly on one core, as a task of the runner."""
    return refit(model, training, like, random_state=seed, n_jobs=1, progress=False, **overrides)
