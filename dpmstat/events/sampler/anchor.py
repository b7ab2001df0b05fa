"""How much shared noise the controls allow.

Patients' markers rise together because of the disease, and a free factor would explain much of that
as noise, leaving the stage little to say. Among controls only noise can correlate the markers. So
the prior bounds the noise's mean correlation by theirs.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from dpmstat.arrays import Floats
from dpmstat.data.cohort import Cohort, Marker
from dpmstat.events.model.priors import EventPriors
from dpmstat.markers.marker_models import LOG_ROOT_2PI


class Anchor(NamedTuple):
    """The sum over markers m != n of weight[m] weight[n] correlation[m, n] is at most `most`."""

    weight: Floats
    most: float


def anchor_of(markers: tuple[Marker, ...], cohort: Cohort, priors: EventPriors) -> Anchor | None:
    """From the controls' normal scores; None if there are too few controls.

    Tied and missing values shrink a score's variance to w, and a covariance to about w w' times
    the correlation, which is the first term of Mehler's expansion.
    """
    n_controls = int(cohort.is_control.sum())
    if n_controls < priors.fewest_anchoring:
        return None
    scores = np.zeros((len(markers), n_controls))
    for own, marker, column in zip(scores, markers, cohort.values, strict=True):
        if marker.kind != "likelihood":
            values = column[cohort.is_control] * (1 if marker.levels else marker.sign)
            own[~np.isnan(values)] = _mean_scores(values[~np.isnan(values)])
    products = scores.sum(axis=0) ** 2 - (scores**2).sum(axis=0)
    return Anchor((scores**2).mean(axis=1), max(float(products.mean()), 0.0))


def _mean_scores(values: Floats) -> Floats:
    """The mean of a standard normal over each value's share of the ranks."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    below = np.r_[0, counts.cumsum()] / max(len(values), 1)
    density = np.exp(-(ndtri(below) ** 2) / 2 - LOG_ROOT_2PI)
    return np.asarray((-np.diff(density) / np.diff(below))[which])
