"""The held-out log-likelihood of a model, less that of each of its rivals.

A rival that denies the model's very premise (no common course, no direction of time, one subtype
fewer) is the simpler account, and so wins a tie. Any other must be clearly better to win.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from dpmstat.arrays import Floats
from dpmstat.data.cohort import Cohort
from dpmstat.data.prepare.design import Design
from dpmstat.errors import DataError
from dpmstat.models.base import Model
from dpmstat.models.curves import GPPM, DPMoSt
from dpmstat.models.events import EBM, SuStaIn
from dpmstat.models.folds import fit_fold
from dpmstat.models.support import TIE
from dpmstat.resampling.gains import CLEAR, gain
from dpmstat.validation.verdicts import FEWEST_SUBJECTS, LEVEL, Verdict

_MUST_WIN = ("likelihood", "direction", "fewer subtypes")


def rivals_of(model: Model, design: Design, is_timed: bool) -> dict[str, str | None]:
    """The checks that apply to this model, each with any reason why it cannot be run."""
    is_fixed = getattr(model, "order", None) is not None
    fixed = "order= fixes the subtypes, so no other number can be tried." if is_fixed else None
    lone = "It takes two markers." if len(design.markers) < 2 else None
    rivals = {"likelihood": lone if getattr(model, "time_shift", True) else None}
    if hasattr(model, "order"):
        rivals["order"] = lone
    rivals["more subtypes"] = fixed or (None if is_timed else lone)
    if model._n_subtypes > 1:
        rivals["fewer subtypes"] = fixed
    return rivals | ({"direction": None} if is_timed else {})


@dataclass(frozen=True, eq=False)
class FoldFits:
    """A model and its rivals, each fitted without one fold when it is first needed."""

    template: Model
    training: pd.DataFrame
    like: Design
    seed: int

    @cached_property
    def by_count(self) -> list[Model]:
        """With 1, 2, ... subtypes, up to one more than the model has if the fold can bear it."""
        wanted, family = self.template._n_subtypes, _with_subtypes(self.template)
        try:
            largest = self._fit(family, n_subtypes=wanted + 1)
        except DataError:  # too few subjects for one more; any other cause is raised again
            largest = self._fit(family, n_subtypes=wanted)
        fits = [*largest.submodels_, largest]
        for fit in fits:
            fit._warns = False
        return fits

    @cached_property
    def model(self) -> Model:
        if isinstance(self.template, GPPM) or getattr(self.template, "order", None) is not None:
            return self._fit(self.template)
        return self.by_count[self.template._n_subtypes - 1]

    @cached_property
    def unordered(self) -> Model:
        """All markers turn abnormal together; any later levels follow, again together."""
        markers = self.like.markers
        steps = [
            [marker.events[level] for marker in markers if level < marker.n_events]
            for level in range(max(marker.n_events for marker in markers))
        ]
        return self._fit(self.template, order=[steps], n_subtypes=1, n_samples=0)

    def _fit(self, model: Model, **changes: Any) -> Model:
        changes = {"n_samples": model._samples_in_folds(self.like)} | changes
        return fit_fold(model, self.training, self.like, self.seed, **changes)


def _with_subtypes(model: Model) -> Model:
    """The estimator that can split `model`. An EBM is SuStaIn with one subtype; GPPM's curves
    cannot split, so sigmoids stand in for them."""
    if isinstance(model, EBM):
        return SuStaIn(**model.get_params(deep=False))
    if isinstance(model, GPPM):
        return DPMoSt(**model.get_params(deep=False) | {"method": "joint"})
    return model


def gains_over(
    rivals: list[str], fits: FoldFits, held_out: pd.DataFrame, cohort: Cohort, training: Cohort
) -> Iterator[tuple[str, Floats]]:
    """For each rival that this fold can fit, [subject]: the model's log-likelihood less its own.

    `cohort` holds the visits of `held_out` that the model is about, and `training` its own.
    """
    model, n = fits.model, fits.template._n_subtypes
    score = model._log_likelihoods

    def against_count(count: int) -> tuple[Floats, Floats] | None:
        if count > len(fits.by_count):
            return None
        return fits.by_count[n - 1]._held_out(held_out), fits.by_count[count - 1]._held_out(
            held_out
        )

    def against_reversal() -> tuple[Floats, Floats] | None:
        followed = cohort.select(np.diff(cohort.starts) > 1)
        return (score(followed), score(backwards(followed))) if followed.n_visits else None

    def against_no_course() -> tuple[Floats, Floats]:
        if getattr(model, "time_shift", True):
            return score(cohort), each_marker_alone(score, cohort)
        return score(cohort), without_time(training, cohort)

    comparisons: dict[str, Callable[[], tuple[Floats, Floats] | None]] = {
        "likelihood": against_no_course,
        "order": lambda: (model._held_out(held_out), fits.unordered._held_out(held_out)),
        "more subtypes": lambda: against_count(n + 1),
        "fewer subtypes": lambda: against_count(n - 1),
        "direction": against_reversal,
    }
    for name in rivals:
        if (pair := comparisons[name]()) is not None:
            with np.errstate(invalid="ignore"):  # a subject may be impossible under both
                yield name, pair[0] - pair[1]


def each_marker_alone(score: Callable[[Cohort], Floats], cohort: Cohort) -> Floats:
    """[subject]: the log-likelihood if each marker had a course of its own, unrelated to the
    others'. It is the product of the model's own margins, so no marker's shape can favour it."""
    blank = [np.full(values.shape, np.nan) for values in cohort.values]
    alone = (
        replace(cohort, values=(*blank[:m], values, *blank[m + 1 :]))
        for m, values in enumerate(cohort.values)
    )
    return np.asarray(sum(map(score, alone)))


def without_time(training: Cohort, cohort: Cohort) -> Floats:
    """[subject]: the log-likelihood of flat curves. Each marker is Gaussian about a random
    intercept, with the variances that the moments of `training` give."""
    total = np.zeros(cohort.n_subjects)
    for learned, values in zip(training.values, cohort.values, strict=True):
        variance, (n, _, scatter) = np.nanvar(learned), _by_subject(learned, training)
        n_repeats = np.maximum(n - 1, 0).sum()
        within = np.clip(
            scatter.sum() / n_repeats if n_repeats else np.inf, variance / 1e4, variance
        )
        n, mean, scatter = _by_subject(values - np.nanmean(learned), cohort)
        of_mean = within + n * (variance - within)
        total -= (
            n * np.log(2 * np.pi * within)
            + np.log(of_mean / within)
            + scatter / within
            + n * mean**2 / of_mean
        ) / 2
    return total


def _by_subject(values: Floats, cohort: Cohort) -> tuple[Floats, Floats, Floats]:
    """[subject]: the count, mean, and sum of squares about the mean."""
    own = pd.Series(values).groupby(cohort.subject_of)
    n = np.asarray(own.count(), float)
    return n, own.mean().fillna(0).to_numpy(), n * own.var(ddof=0).fillna(0).to_numpy()


def backwards(cohort: Cohort) -> Cohort:
    """Each subject's visits in reverse, over the same span and with the same gaps between them."""
    first, last = cohort.starts[cohort.subject_of], cohort.starts[cohort.subject_of + 1] - 1
    mirror = first + last - np.arange(cohort.n_visits)
    time = cohort.time[first] + (cohort.time[last] - cohort.time[mirror])
    return replace(cohort, values=tuple(values[mirror] for values in cohort.values), time=time)


def check_gain(name: str, gains: Floats) -> Verdict:
    """From the model's gain over one rival, for each held-out subject."""
    gains = np.sort(gains[~np.isnan(gains)])  # so that sums round alike in any row order
    if len(gains) < FEWEST_SUBJECTS:
        who = {"direction": "subjects have several visits"}
        return Verdict.too_few(name, who.get(name, "subjects could be scored against this rival"))
    # A subject whom one side finds impossible counts as much as the most telling of the others.
    largest = np.abs(gains[np.isfinite(gains)]).max(initial=1)
    found = gain(gains.clip(-largest, largest), np.zeros(len(gains)))
    errors = stats.t.isf(LEVEL, len(gains) - 1) if name == "order" else CLEAR
    clear = max(errors * found.standard_error, TIE / len(gains))
    least = clear if name in _MUST_WIN else -clear
    check = Verdict(name, found.mean + 0.0, 0.0, least, subjects=len(gains))
    note = "The order fits no clearly better than none, so this cohort does not establish it."
    return check.weak_if(name == "order" and found.mean < clear, note)
