"""How many subtypes the data support: the rule, and a quick use of it on the training subjects."""

from collections.abc import Sequence
from dataclasses import replace
from operator import ne

import numpy as np

from dpmstat.arrays import Bools, Floats
from dpmstat.data.cohort import Cohort
from dpmstat.events.estimate.set_up import without_controls
from dpmstat.models.base import Model
from dpmstat.models.flexible import flexible_twin, is_flexible
from dpmstat.models.margins import ZScoreCopula, has_z_scores, log_margins
from dpmstat.resampling.gains import gain
from dpmstat.results.base import Fit

TIE = 0.25
"""Summed log-likelihoods this close are equal. A subtype that copies another gains next to
nothing, but with a standard error that is smaller still."""
_MARGIN_PARAMETERS = 5
"""About how many more a marker has when its distribution is learned."""


def supported_count(scores: Floats, allowed: Bools | None = None) -> int:
    """The smallest number of subtypes that no other beats clearly, from scores[count, subject]."""
    counts = np.arange(len(scores)) if allowed is None else np.flatnonzero(allowed)

    def is_beaten(own: Floats) -> bool:
        return any(
            other.sum() > own.sum() + TIE and (np.isneginf(own.sum()) or gain(other, own).is_clear)
            for other in scores[counts]
        )

    return next(int(count) + 1 for count in counts if not is_beaten(scores[count]))


def highest_count(scores: Floats) -> int:
    """The number of subtypes with the highest sum of scores[count, subject]; ties go to fewer."""
    sums = scores.sum(axis=1)
    return int(np.argmax(sums >= sums.max() - TIE)) + 1


def best_description(bare: Floats, gliding: Floats | None = None) -> Floats:
    """Of scores[count, subject] with bare markers, and with z-score paths under learned margins.

    The paths are the user's own account, and were not refitted, so they lose only clearly.
    """
    if gliding is None:
        return bare
    steps, paths = (scores[scores.sum(axis=1).argmax()] for scores in (bare, gliding))
    return bare if gain(steps, paths).is_clear else gliding


def confirmed_count(own: Floats, flexible: Floats) -> int | None:
    """The count by the flexible description, if that fits better than the last row of `own`."""
    return supported_count(flexible) if flexible.sum(axis=1).max() > own[-1].sum() else None


def with_support(model: Model, cohort: Cohort) -> Fit:
    """The fit of `model`, with `supported_subtypes` among its diagnostics if it has several.

    Training log-likelihoods stand in for held-out ones, after Akaike's charge for the parameters.
    A classic fit is not given a flexible twin, which would take far longer than itself.
    """
    fit, design, fits = model.result_, model.result_.design, [*model.submodels_, model]
    if len(fits) == 1:
        return fit
    fitted = model._fitted_visits(cohort)
    fitted = fitted if fit.settings.get("fit_controls", True) else without_controls(fitted)
    own = _charged(fits, [each._log_likelihoods(fitted) for each in fits])
    count, most = supported_count(own), highest_count(own)
    if most > 1 and fit.settings["method"] == "joint" and not is_flexible(model, design, cohort):
        count = confirmed_count(own[:most], _flexible(fits[:most], cohort, fitted)) or count
    submodels = tuple(_noted(each, count) for each in fit.submodels)
    return replace(_noted(fit, count), submodels=submodels)


def _flexible(fits: Sequence[Model], cohort: Cohort, fitted: Cohort) -> Floats:
    """[count, subject]: the charged scores of the `fitted` visits, described flexibly."""
    design = fits[0].result_.design
    twin = flexible_twin(fits[0], design, cohort)
    twins = twin.fits(cohort, n_subtypes=len(fits), n_samples=0)
    descriptions = [_charged(twins, [twin.log_likelihoods(each, fitted) for each in twins])]
    if has_z_scores(design):
        copulas = [ZScoreCopula.of(each, fitted).log_densities(fitted) for each in fits]
        descriptions.append(_charged(fits, copulas) + log_margins(twins[0], design.markers, fitted))
    n_freed = sum(map(ne, design.markers, twin.design.markers)) + sum(map(bool, twin.axes))
    return best_description(*descriptions) - _MARGIN_PARAMETERS * n_freed / fitted.n_subjects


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
