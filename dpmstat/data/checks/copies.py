"""Two markers that are one measurement twice."""

import numpy as np
import pandas as pd

from dpmstat.data.cohort import Cohort, Marker
from dpmstat.errors import DataError

_COPY = 0.985
"""The rank correlation from which two markers count as copies."""
_FEWEST = 30
"""Distinct values that each must have, for so high a correlation not to be chance."""


def refuse_copies(markers: tuple[Marker, ...], cohort: Cohort) -> None:
    """A joint fit would take two copies for one very sharp event, and misplace it.

    Ranks are used, since two clean markers that turn abnormal together also correlate highly, but
    not within their levels.
    """
    kept = [
        m
        for m, marker in enumerate(markers)
        if marker.kind in ("auto", "gmm", "kde")
        and pd.Series(cohort.values[m]).nunique() >= _FEWEST
    ]
    if len(kept) < 2:
        return
    ranks = pd.DataFrame(np.column_stack([cohort.values[m] for m in kept])).rank()
    centred, seen = (ranks - ranks.mean()).fillna(0).to_numpy(), ranks.notna().to_numpy(float)
    squares = (centred**2).T @ seen  # over the visits that have both
    correlation = np.abs(centred.T @ centred) / np.sqrt(np.maximum(squares * squares.T, 1e-300))
    correlation = np.triu(correlation * (seen.T @ seen >= _FEWEST), 1)
    if correlation.max() >= _COPY:
        first, second = (markers[kept[m]].name for m in divmod(correlation.argmax(), len(kept)))
        raise DataError(
            f"Markers {first!r} and {second!r} are all but copies (rank correlation "
            f"{correlation.max():.3f}), so they cannot be two events. Keep one, or use their mean."
        )
