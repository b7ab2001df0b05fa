"""Whether held-out stages rank subjects as well as the mean z-score of their markers does.

Both see one visit at a time, or a later visit would seem sicker for being later.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from dpmstat.arrays import Floats
from dpmstat.models.base import Model, visit_by_visit
from dpmstat.outcomes.z_scores import mean_z_score
from dpmstat.serialise.tags import stored_as
from dpmstat.validation.verdicts import FEWEST_SUBJECTS, LEVEL, Verdict


@stored_as("ValidationRankings")
class Rankings(NamedTuple):
    """Each is [(by stage, by mean z-score), subject], within one fold. Ties count half."""

    cases: Floats
    """The share of controls below each case."""
    controls: Floats
    """The share of cases above each control."""
    followed: Floats
    """Whether a subject who is no control ranks higher at the last visit than at the first."""


def rank(model: Model, training: pd.DataFrame, held_out: pd.DataFrame) -> Rankings:
    design = model.result_.design
    predicted = visit_by_visit(model).predict(held_out)
    stage = predicted["expected_stage" if "expected_stage" in predicted else "disease_time"]
    cohort = design.apply(held_out, diagnosis=True)
    scores = np.array([stage, mean_z_score(design, training, held_out)], float)[:, cohort.rows]
    scored = ~np.isnan(scores).any(axis=0)
    cases, controls = (scores[:, scored & group] for group in (cohort.is_case, cohort.is_control))
    if not (cases.size and controls.size):
        cases = controls = scores[:, :0]
    is_patient = ~np.logical_or.reduceat(cohort.is_control, cohort.starts[:-1])
    kept = scored & is_patient[cohort.subject_of] & ~cohort.is_repeat
    starts = cohort.select_visits(kept).starts
    change = scores[:, kept][:, starts[1:] - 1] - scores[:, kept][:, starts[:-1]]
    followed = (np.sign(change[:, np.diff(starts) > 1].round(9)) + 1) / 2
    return Rankings(placements(cases, controls), 1 - placements(controls, cases), followed)


def placements(own: Floats, others: Floats) -> Floats:
    """[score, subject]: the share of `others` below each of `own` (DeLong et al. 1988)."""
    below = stats.rankdata(np.hstack([own, others]), axis=1)[:, : own.shape[1]]
    return np.asarray((below - stats.rankdata(own, axis=1)) / max(others.shape[1], 1))


def check_staging(folds: Sequence[Rankings]) -> Verdict:
    """By cases against controls or, failing those, by last visits against first ones."""
    cases, controls, followed = (np.hstack(part) for part in zip(*folds, strict=True))
    groups, note = [cases, controls], ""
    if min(cases.shape[1], controls.shape[1]) < FEWEST_SUBJECTS:
        groups = [followed]
        note = (
            "For want of cases and controls, each subject's last visit was set against the first."
        )
        if followed.shape[1] < FEWEST_SUBJECTS:
            reason = (
                f"Nothing says who is sicker: it takes {FEWEST_SUBJECTS} cases and as many "
                f"controls, or {FEWEST_SUBJECTS} subjects with several visits."
            )
            return Verdict.not_run("staging", reason)
    by_stage, by_z = groups[0].mean(axis=1)
    error = np.sqrt(sum(stats.sem(group[0] - group[1]) ** 2 for group in groups))
    sizes = [group.shape[1] for group in groups]
    least = by_z - stats.t.isf(LEVEL, min(sizes) - 1) * error
    return Verdict("staging", by_stage, by_z, least, subjects=sum(sizes), note=note)
