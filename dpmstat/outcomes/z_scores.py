"""The plainest summary of the markers, against which a model's staging is judged."""

import numpy as np
import pandas as pd

from dpmstat.arrays import Floats
from dpmstat.data.cohort import Cohort
from dpmstat.data.prepare.design import Design
from dpmstat.models.base import Table

FEWEST_CONTROLS = 10
"""With fewer controls than this, a marker is scaled by all subjects."""


def mean_z_score(design: Design, training: Table, data: Table) -> Floats:
    """[row of `data`]: the mean of its `z_scores`; NaN for a row without markers."""
    return row_means(z_scores(design, training, data))


def row_means(scores: Floats) -> Floats:
    """[row]: of those of scores[row, marker] that are not missing."""
    return pd.DataFrame(scores).mean(axis=1).to_numpy()


def z_scores(design: Design, training: Table, data: Table) -> Floats:
    """[row of `data`, marker]: adjusted as `design` says, and rising with disease.

    `design` is that of a model fitted to `training`, whose controls give each marker's mean and SD.
    Where they are too few or all alike, each subject's first value does. A missing value is NaN,
    and so is a marker that does not vary in `training`.
    """
    reference = design.apply(training, diagnosis=True)
    cohort = design.apply(data)
    scores = np.empty((cohort.n_visits, len(design.markers)))
    for m, marker in enumerate(design.markers):
        mean, sd = _scale(marker.rising(reference.values[m]), reference)
        scores[cohort.rows, m] = (marker.rising(cohort.values[m]) - mean) / sd
    return scores


def _scale(values: Floats, cohort: Cohort) -> tuple[float, float]:
    seen = ~np.isnan(values)
    controls, everyone = values[seen & cohort.is_control], values[cohort.first_where(seen)]
    for sample, fewest in ((controls, FEWEST_CONTROLS), (everyone, 2)):
        if len(sample) >= fewest and np.ptp(sample) > 0:
            return float(sample.mean()), float(sample.std(ddof=1))
    return np.nan, np.nan
