"""A model's twin whose markers are described more flexibly.

Where a marker does not behave as the model says, a further subtype fits better although there is
one course: two straight z-score paths can imitate one step, and two sigmoids one skewed marker. A
subtype that only mends such a misfit gains nothing in the twin.

The twin gives a z-score marker one step, and so cannot see subtypes of markers that really glide.
For those there is a second description: the model's own copula, with the twin's margins.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from dpmstat.arrays import Floats
from dpmstat.data.cohort import Cohort, Marker
from dpmstat.data.prepare.design import Design
from dpmstat.markers.axis import Axis, fitted_axis
from dpmstat.markers.priors import MarkerPriors
from dpmstat.models.base import Model


@dataclass(frozen=True, eq=False)
class FlexibleTwin:
    """Always the joint method. An event model has every marker learned, as a bare term is; a curve
    model has its skewed markers on an axis that is about logarithmic."""

    model: Model
    design: Design
    axes: tuple[Axis | None, ...]
    """[marker]"""

    def fits(self, cohort: Cohort, **settings: Any) -> list[Model]:
        """With 1, 2, ... subtypes."""
        known = {name: value for name, value in settings.items() if hasattr(self.model, name)}
        largest: Model = clone(self.model).set_params(**known)
        largest.result_ = largest._fit(self.design, self._placed(cohort))
        return [*largest.submodels_, largest]

    def log_likelihoods(self, fit: Model, cohort: Cohort) -> Floats:
        """[subject], in the markers' own units."""
        slopes = np.zeros(cohort.n_visits)
        for axis, values in zip(self.axes, cohort.values, strict=True):
            slopes += np.nan_to_num(axis.log_slope(values)) if axis else 0
        jacobian = np.add.reduceat(slopes, cohort.starts[:-1])
        return np.asarray(fit._log_likelihoods(self._placed(cohort)) + jacobian)

    def held_out(self, fit: Model, table: pd.DataFrame) -> Floats:
        """As the model's own `_held_out`, and comparable with it."""
        if any(self.axes):
            return self.log_likelihoods(fit, self.design.apply(table))
        return fit._held_out(table)

    def _placed(self, cohort: Cohort) -> Cohort:
        pairs = zip(self.axes, cohort.values, strict=True)
        return replace(cohort, values=tuple(axis.place(v) if axis else v for axis, v in pairs))


def is_flexible(model: Model, design: Design, cohort: Cohort) -> bool:
    """Whether `model` is its own twin."""
    twin = flexible_twin(model, design, cohort)
    settings = model.get_params(deep=False)
    is_default = settings["method"] == "joint" and settings.get("markers") is None
    return is_default and twin.design.markers == design.markers and not any(twin.axes)


def flexible_twin(model: Model, design: Design, cohort: Cohort) -> FlexibleTwin:
    """For the cohort that `design` was learned from."""
    twin: Model = clone(model).set_params(method="joint")
    if hasattr(model, "markers"):
        freed = replace(design, markers=tuple(map(_freed, design.markers)))
        return FlexibleTwin(twin.set_params(markers=None), freed, (None,) * len(design.markers))
    axes = (
        fitted_axis(values[seen], cohort.subject_of[seen], marker.sign, MarkerPriors())
        for marker, values, seen in zip(design.markers, cohort.values, cohort.observed, strict=True)
    )
    return FlexibleTwin(twin, design, tuple(axes))


def _freed(marker: Marker) -> Marker:
    if marker.levels:
        return replace(marker, accuracy=None)
    if marker.kind == "kde":
        return marker
    return Marker(name=marker.name, kind="auto", sign=marker.sign, blurred_end=marker.blurred_end)
