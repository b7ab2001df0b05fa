"""Markers that would put a wait on a timeline where the disease has none."""

import numpy as np

from dpmstat.data.cohort import Cohort, Marker
from dpmstat.data.wording import listing
from dpmstat.errors import DataError
from dpmstat.results.events import EventFit

_CARRIED = 0.9
"""A marker is carried forward if this share of its later values repeat the one before."""
_FEWEST = 30
"""Distinct values that it must have, and repeats, for that not to be chance or a floor."""
_NO_STEP = 0.6
"""A separation below this is a step of under 0.36 SDs."""


def refuse_carried_forward(markers: tuple[Marker, ...], cohort: Cohort) -> None:
    """Copies say that nobody ever crosses the marker's event, so its wait comes out endless."""
    for marker, values, seen in zip(markers, cohort.values, cohort.observed, strict=True):
        if marker.levels:
            continue
        is_later = np.diff(cohort.subject_of[seen]) == 0
        later, before = values[seen][1:][is_later], values[seen][:-1][is_later]
        repeated = later[later == before]
        if len(np.unique(repeated)) >= _FEWEST and len(repeated) >= _CARRIED * len(later):
            raise DataError(
                f"Marker {marker.name!r} repeats the subject's last value at "
                f"{len(repeated) / len(later):.0%} of later visits, so it seems carried forward "
                "and would stop the timeline's clock. Leave it blank where it was not measured."
            )


def refuse_idle_ends(fit: EventFit) -> None:
    """A marker of pure noise gets an event all the same, most often the first. The wait beside it
    is then that of the healthy, and would count as part of the disease."""
    markers = fit.marker_table()
    is_idle = (~markers["informative"] & (markers["separation"] < _NO_STEP)).to_numpy()
    if not is_idle.any() or (~is_idle).sum() < 2:
        return
    telling = fit.position[:, ~is_idle[fit.layout.marker]]
    is_outside = (telling.min(axis=1) > fit.position.T) | (telling.max(axis=1) < fit.position.T)
    if len(at_ends := np.unique(fit.layout.marker[is_outside.any(axis=1)])):
        names = listing(map(repr, markers["marker"].iloc[at_ends]))
        raise DataError(
            f"No event shows in {names}: the values do not change with the stage that the other "
            "markers give. The wait for an event that is not there would lengthen the timeline. "
            "Leave such markers out of the formula."
        )
