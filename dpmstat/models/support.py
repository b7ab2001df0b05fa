"""How many subtypes the data support: the rule, and a quick use of it on the training subjects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpmstat.arrays import Bools, Floats
from dpmstat.data.cohort import Cohort
from dpmstat.data.prepare.design import Design
from dpmstat.models.base import Model
from dpmstat.models.flexible import flexible_twin, is_flexible
from dpmstat.resampling.gains import gain
from dpmstat.results.base import Fit

TIE = 0.25
"""Summed log-likelihoods this close are equal. A subtype that copies another gains next to
nothing, but with a standard error that is smaller still."""


def supported_count(scores: Floats, allowed: Bools | None = None) -> int:
    """The smallest number of subtypes that no other beats clearly, from scores[count, subject]."""
    counts = np.arange(len(scores)) if allowed is None else np.flatnonzero(allowed)

    def is_beaten(own: Floats) -> bool:
        return any(
            other.sum() > own.sum() + TIE and (np.isneginf(own.sum()) or gain(other, own).is_clear)
            for other in scores[counts]
        )

    return next(int(count) + 1 for count in counts if not is_beaten(scores[count]))


def confirmed_count(own: Floats, flexible: Floats) -> int:
    """Of the last row of `own`, or of the flexible twin where that fits better."""
    fits_better = flexible.sum(axis=1).max() > own[-1].sum()
    return supported_count(flexible) if fits_better else len(own)


def with_support(model: Model, design: Design, cohort: Cohort) -> Fit:
    """The fit of `model`, with `supported_subtypes` among its diagnostics if it has several.

    Training log-likelihoods stand in for held-out ones, after Akaike's charge for the parameters.
    A classic fit is not given a flexible twin, which would take far longer than itself.
    """
    fit, fits = model.result_, [*model.submodels_, model]
    if len(fits) == 1:
        return fit
    own = _charged(fits, [each._log_likelihoods(cohort) for each in fits])
    count = supported_count(own)
    if count > 1 and fit.settings["method"] == "joint" and not is_flexible(model, design, cohort):
        twin = flexible_twin(model, design, cohort)
        twins = twin.fits(cohort, n_subtypes=count, n_samples=0)
        flexible = _charged(twins, [twin.log_likelihoods(each, cohort) for each in twins])
        count = confirmed_count(own[:count], flexible)
    submodels = tuple(_noted(each, count) for each in fit.submodels)
    return replace(_noted(fit, count), submodels=submodels)


def _noted(fit: Fit, count: int) -> Fit:
    if len(fit.fractions) == 1:
        return fit
    supported = {"supported_subtypes": float(min(count, len(fit.fractions)))}
    return replace(fit, diagnostics=fit.diagnostics | supported)


def _charged(fits: Sequence[Model], log_likelihoods: Sequence[Floats]) -> Floats:
    """[count, subject]"""
    scores = np.array(log_likelihoods)
    charges = np.array([_n_course_parameters(fit) for fit in fits])
    return np.asarray(scores - charges[:, None] / scores.shape[1])


def _n_course_parameters(fit: Model) -> int:
    """About one for each event of each subtype."""
    return len(fit.events_)
