"""What a model with time forecast from each subject's first visit, against what then happened.

What happened is read from the values alone, never from the model's stages. Both sides are changes
from a marker's first measurement to its last, so noise at the first visit biases neither.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from dpmstat.arrays import Floats, Ints
from dpmstat.data.cohort import Cohort, Marker
from dpmstat.results.base import Fit
from dpmstat.serialise.tags import stored_as
from dpmstat.validation.predictive import predictive_of
from dpmstat.validation.verdicts import FEWEST_SUBJECTS, LEVEL, Verdict

_QUANTILES = np.linspace(0.005, 0.995, 100)
"""A continuous marker's values are rounded to these, in forecasts and observations alike. So no
wild value, and no guess about a tail, weighs on either."""
CALIBRATION_COLUMNS = ["event", "forecast", "observed", "least", "most", "passed", "subjects"]


@stored_as("ValidationChanges")
class Changes(NamedTuple):
    """Toward worse, for subjects with several visits; NaN for a marker not measured twice."""

    values: Floats
    """[(implied, observed), subject, marker]: in the marker's units, or in levels."""
    crossings: Floats
    """[(implied, observed), subject, event]: 1 for passing the event's threshold, and -1 for
    coming back."""
    events: tuple[str, ...]
    sd: Floats
    """[marker]: over the training visits."""
    follow_up: Floats
    """[subject]"""


def changes(fit: Fit, training: Cohort, cohort: Cohort) -> Changes | None:
    """Of `cohort`, under a fit to `training`. None if nobody was measured at two visits.

    The user's own likelihoods have no values, and are left out.
    """
    cohort = cohort.select_visits(np.asarray(cohort.observed.any(axis=0)))
    cohort = cohort.select(np.diff(cohort.starts) > 1)
    if not cohort.n_visits:
        return None
    predictive, markers = predictive_of(fit, cohort), fit.design.markers
    values, sd = np.full((2, cohort.n_subjects, len(markers)), np.nan), np.ones(len(markers))
    crossings: dict[str, Floats] = {}
    for m, marker in enumerate(markers):
        if marker.kind == "likelihood" or len(grid := _grid(marker, training.values[m])) < 2:
            continue
        rising = marker.rising(grid)
        seen_beyond = marker.rising(cohort.values[m])[:, None] > (rising[1:] + rising[:-1]) / 2
        beyond = np.array([predictive.beyond(m, grid), seen_beyond])
        subject, first, last = _first_and_last(cohort, m)
        crossed = np.full((2, cohort.n_subjects, len(grid) - 1), np.nan)
        crossed[:, subject] = beyond[:, last] - beyond[:, first]
        values[:, :, m], sd[m] = crossed @ np.diff(rising), np.nanstd(training.values[m]) or 1
        crossings |= {e: crossed[:, :, cut] for e, cut in predictive.thresholds(m, grid).items()}
    if not crossings:
        return None
    follow_up = predictive.elapsed[cohort.starts[1:] - 1]
    return Changes(values, np.dstack([*crossings.values()]), tuple(crossings), sd, follow_up)


def _grid(marker: Marker, values: Floats) -> Floats:
    if marker.levels:
        return np.arange(len(marker.levels), dtype=float)
    return np.unique(np.nanquantile(values, _QUANTILES, method="nearest"))[:: marker.sign]


def _first_and_last(cohort: Cohort, marker: int) -> tuple[Ints, Ints, Ints]:
    """The subjects in whom the marker was measured more than once, and at which visits."""
    seen = np.flatnonzero(~np.isnan(cohort.values[marker]))
    subject, at, counts = np.unique(cohort.subject_of[seen], return_index=True, return_counts=True)
    twice = counts > 1
    return subject[twice], seen[at[twice]], seen[(at + counts - 1)[twice]]


def check_change(folds: Sequence[Changes]) -> Verdict:
    """The mean change of the markers, in SDs, over the mean follow-up."""
    rows = [
        pd.DataFrame({"implied": _mean(implied), "observed": _mean(observed), "time": f.follow_up})
        for f in folds
        for implied, observed in [f.values / f.sd]
    ]
    if not rows or len(subjects := pd.concat(rows).dropna()) < FEWEST_SUBJECTS:
        return Verdict.too_few("change", "subjects have a marker's value at two visits")
    implied, observed = (subjects[c] / subjects["time"].mean() for c in ("implied", "observed"))
    margin = stats.t.isf(LEVEL / 2, len(subjects) - 1) * stats.sem(implied - observed)
    rate = observed.mean()
    check = Verdict("change", implied.mean(), rate, rate - margin, rate + margin, len(subjects))
    note = "The follow-up shows so little change that half of the observed rate would pass too."
    return check.weak_if(margin > abs(rate) / 2, note)


def _mean(by_marker: Floats) -> pd.Series:
    return pd.DataFrame(by_marker).mean(axis=1)


def calibration_table(folds: Sequence[Changes]) -> pd.DataFrame:
    """A row an event: the net share of subjects who cross its threshold during follow-up."""
    if not folds:
        return pd.DataFrame(columns=CALIBRATION_COLUMNS)
    forecast, observed = (
        pd.concat([pd.DataFrame(f.crossings[side], columns=f.events) for f in folds])
        for side in range(2)
    )
    events = observed.columns[observed.count() >= FEWEST_SUBJECTS]
    forecast, observed = forecast[events], observed[events]
    n, share = observed.count(), observed.mean()
    # Where few or none cross, their spread says nothing: it is at least that of so rare an event.
    expected = forecast.mean().abs().clip(1 / n, 1 - 1 / n)
    variance = np.maximum((forecast - observed).var(), expected * (1 - expected))
    margin = stats.t.isf(LEVEL / 2 / max(len(events), 1), n - 1) * np.sqrt(variance / n)
    table = pd.DataFrame(
        {"forecast": forecast.mean(), "observed": share, "least": share - margin}
    ).assign(most=share + margin, subjects=n)
    table["passed"] = table["forecast"].between(table["least"], table["most"])
    return table.reset_index(names="event")[CALIBRATION_COLUMNS]


def check_calibration(table: pd.DataFrame) -> Verdict:
    """By the event that is furthest off, for its margin."""
    if table.empty:
        return Verdict.too_few("calibration", "subjects have a marker's value at two visits")
    error = (table["forecast"] - table["observed"]).abs() / (table["most"] - table["observed"])
    worst = table.iloc[int(error.argmax())]
    numbers = worst[["forecast", "observed", "least", "most"]]
    note = f"The figures are those of {worst['event']}, the event that is furthest off."
    return Verdict("calibration", *numbers, subjects=int(worst["subjects"]), note=note)  # type: ignore[misc]
