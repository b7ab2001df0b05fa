"""The one course that is fitted to everyone, and all that follows from it without the groups."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.cohort import Cohort
from dpmstat.data.prepare.design import Design
from dpmstat.groups.curve_scores import curve_scores
from dpmstat.groups.event_scores import event_scores
from dpmstat.groups.scores import SubjectScores
from dpmstat.models.base import M, Model
from dpmstat.models.event_base import EventModel
from dpmstat.results.curves import CurveFit
from dpmstat.serialise.digest import digest

_STRATUM, _MOST_STRATA = 30, 5
"""The fewest subjects in a band of severity, and the most bands in one diagnosis."""
_UNEXPLAINED = 0.5
"""Coverage must leave this share of a group's variance, if it is to be held equal."""
_RARE = 10
"""Diagnoses with fewer subjects than this count as one."""


@dataclass(frozen=True, kw_only=True, eq=False)
class PooledCourse:
    """The subjects to compare, under the fit to everyone."""

    scores: SubjectScores
    rescore: Callable[[Ints], SubjectScores]
    """The scores, with a distribution of places at entry for each class[subject]."""
    coverage: Floats
    """[subject, any]: how fully the subject was measured and followed."""
    diagnosis: Ints
    """[subject]: a number for the controls, and one for each diagnosis at entry of the others."""
    is_control: Bools
    """[subject]"""
    stratum: Ints
    """[subject]: a number that those of one diagnosis and a like severity share."""
    leverage: Floats
    """[subject, covariate]: see `ScoreBlock`. Zero for controls, on whom effects were estimated."""
    is_adjusted: Bools
    """[marker]"""
    adjusted_on_patients: bool

    @classmethod
    def of(cls, model: Model, table: pd.DataFrame, cohort: Cohort, kept: Bools) -> Self:
        """From a model fitted to `table`, its prepared cohort, and [subject]: whom to compare."""
        fit, visits = model._result, modelled_visits(model, cohort).select(kept)
        is_control = np.logical_or.reduceat(visits.is_control, visits.starts[:-1])
        diagnosis = _diagnoses(visits, is_control)
        if isinstance(model, EventModel):
            rescore = partial(event_scores, model._result, visits)
        else:
            assert isinstance(fit, CurveFit)
            rescore = partial(curve_scores, fit, visits)
        design, scores = fit.design, rescore(diagnosis)
        return cls(
            scores=scores,
            rescore=rescore,
            coverage=_coverage(visits),
            diagnosis=diagnosis,
            is_control=is_control,
            stratum=strata_of(diagnosis, scores.severity),
            leverage=_leverage(design, table, cohort)[kept] * ~is_control[:, None],
            is_adjusted=np.array([reading.covariates is not None for reading in design.readings]),
            adjusted_on_patients=bool(design.covariates) and not design.roles.control,
        )

    def is_told_by_coverage(self, group: Ints) -> bool:
        """Whether missing values and follow-up all but give some group away."""
        member, strata = (
            np.eye(group.max() + 1)[group],
            np.eye(self.stratum.max() + 1)[self.stratum],
        )
        before, after = (
            (member - known @ np.linalg.lstsq(known, member, rcond=None)[0]).var(axis=0)
            for known in (strata, np.c_[strata, self.coverage])
        )
        return bool((after < _UNEXPLAINED * before).any())

    def with_own_weights(self, group: Ints) -> Self:
        """With stage weights for each group, for groups that cannot be compared at equal coverage.

        A score then has mean zero in each group, whatever was measured there. The nuisances that
        lack that property are dropped. So is the controls' stage: nearly all are at the first, and
        what their own weights leave of it would give their group away.
        """
        scores = self.rescore(self.diagnosis * (group.max() + 1) + group)
        return replace(
            self,
            scores=replace(
                scores, restaging=None, entry=scores.entry * ~self.is_control[:, None, None]
            ),
            coverage=self.coverage[:, :0],
            stratum=self.diagnosis,
        )


def modelled_visits(model: Model, cohort: Cohort) -> Cohort:
    """All visits or, for a model without time, each subject's first."""
    return model._fitted_visits(cohort) if isinstance(model, EventModel) else cohort


def fitted_to_everyone(model: M, design: Design, cohort: Cohort) -> M:
    """`model`, if it was fitted to the table that gave this design; or else a clone that is."""
    if hasattr(model, "result_") and digest(model.result_.design) == digest(design):
        return model
    twin: M = clone(model)
    twin._check_whole(design, cohort)
    twin.result_ = twin._reviewed(twin._fit(design, cohort), cohort)
    return twin


def for_testing(model: M, design: Design, cohort: Cohort) -> M:
    """The fit that the test rests on, which for an event model is always a joint one.

    A classic fit takes noise that markers share for a later stage. Its residuals then depend on how
    ill a subject is, and groups that differ only in that seem to differ in order.
    """
    if isinstance(model, EventModel) and model.method == "classic":
        model = clone(model).set_params(method="joint")
    return fitted_to_everyone(model, design, cohort)


def _diagnoses(visits: Cohort, is_control: Bools) -> Ints:
    label = pd.factorize(visits.labels[visits.starts[:-1]], sort=True)[0] + 2
    label[is_control] = 0
    label[(np.bincount(label)[label] < _RARE) & ~is_control] = 1
    return np.unique(label, return_inverse=True)[1]


def _coverage(visits: Cohort) -> Floats:
    """[subject, (share of values present, log of visits, root of follow-up)], each from 0 to 1."""
    first, n_visits = visits.starts[:-1], np.diff(visits.starts)
    present = np.add.reduceat(visits.observed.mean(axis=0), first) / n_visits
    columns = np.c_[present, np.log(n_visits), np.sqrt(np.add.reduceat(visits.gaps, first))]
    return np.asarray(columns / np.maximum(columns.max(axis=0), np.finfo(float).tiny))


def strata_of(diagnosis: Ints, severity: Floats) -> Ints:
    """[subject]: a number for each diagnosis and quantile of severity within it."""
    by_diagnosis = pd.Series(severity.round(9)).groupby(diagnosis)
    size = by_diagnosis.transform("size").to_numpy()
    below = (by_diagnosis.rank(method="min").to_numpy() - 1) / size
    band = (below * np.clip(size // _STRATUM, 1, _MOST_STRATA)).astype(int)
    return np.unique(diagnosis * _MOST_STRATA + band, return_inverse=True)[1]


def _leverage(design: Design, table: pd.DataFrame, cohort: Cohort) -> Floats:
    """[subject, covariate]: x (X'X)^(-1/2), for covariates x at entry and X of the controls."""
    if not (design.covariates and cohort.is_control.any()):
        return np.zeros((cohort.n_subjects, 0))
    covariates = np.hstack(design._matrices(design.screen_training(table).visits))
    controls = covariates[cohort.is_control & ~np.isnan(covariates).any(axis=1)]
    at_entry = pd.DataFrame(covariates).groupby(cohort.subject_of).first().to_numpy()
    _, sizes, directions = np.linalg.svd(controls, full_matrices=False)
    is_estimable = sizes > 1e-10 * sizes.max(initial=0)
    return np.asarray(np.nan_to_num(at_entry @ directions[is_estimable].T / sizes[is_estimable]))
