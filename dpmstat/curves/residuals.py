"""A curve model's residuals: each value's distance from its curve at a visit's likely times."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from dpmstat.arrays import Floats
from dpmstat.curves.likelihood import DRIFT, NOISE, OFFSET, follow
from dpmstat.curves.placement import Placer
from dpmstat.curves.visits import CurveVisits
from dpmstat.markers.residuals import Residuals, States

_CHUNK = 2**18
"""Numbers in the posterior of one chunk of visits."""
_FLAT = 1e-6
"""A curve that rises by no more than this, in SDs, makes no progress."""


def curve_residuals(
    placer: Placer, visits: CurveVisits, retrospective: bool
) -> Iterator[Residuals]:
    """The noise's SD includes the subject's offset, and the drift since the first visit."""
    tables, lattice, n_markers = placer.tables, placer.lattice, len(visits.values)
    start, end = (tables.curves[..., np.abs(lattice.nodes - x).argmin(), None] for x in (0, 1))
    made = np.clip((tables.curves - start) / np.maximum(end - start, _FLAT), 0, 1)
    # [subtype and node, marker], so that one index gives every marker
    curves, shares = (t.swapaxes(1, 2).reshape(-1, n_markers) for t in (tables.curves, made))
    for chunk in visits.chunks(max(_CHUNK // max(tables.log_prior.size, 8 * n_markers), 1)):
        cells = lattice.locate(chunk.time, placer.at.speed)
        filtered = softmax(follow(chunk, cells, tables).log_joint, axis=(1, 2))
        smoothed = filtered[chunk.starts[1:] - 1][chunk.subject_of] if retrospective else None
        states = States.of(filtered, smoothed, chunk.starts, chunk.measured)
        nearest = (cells.first + cells.stride)[:, None] + states.place
        node = states.subtype * len(lattice.nodes) + nearest
        values, observed = chunk.values.T[:, None], ~np.isnan(chunk.values.T)
        mean = (values - curves[node]) / _sd(chunk, tables.variances)[:, None]
        yield Residuals(
            states=states,
            mean=np.where(observed[:, None], mean, 0),
            variance=np.zeros(mean.shape),
            progress=shares[node],
            observed=observed,
            is_exact=observed,
            loading=np.zeros((n_markers, 0)),
        )


def _sd(visits: CurveVisits, variances: Floats) -> Floats:
    """[visit, marker]"""
    followed = (visits.time - visits.time[visits.starts[visits.subject_of]])[:, None]
    return np.sqrt(variances[:, NOISE] + variances[:, OFFSET] + followed * variances[:, DRIFT])
