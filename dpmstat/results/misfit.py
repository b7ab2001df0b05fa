"""A visit's *misfit*: the squared Mahalanobis length of its residuals, over its likely states.

Each residual is first divided by the spread that training showed for its marker at that point of
its change. A course has an end, and illness has none. So a changed marker counts as at most one SD
too bad, unless other changed markers lag behind, as early ones do in a subject who is out of order.
"""

import math
from typing import Any

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.jit.kernel import kernel, subroutine
from dpmstat.markers.residuals import Residuals

_NO_LAG, _FULL_LAG = 0.35, 0.8
"""Up to the first lag, being worse than the model's worst is no misfit; from the second, it counts
in full. The lag is the root mean square by which changed markers fall short, in SDs."""


def misfit(part: Residuals, square: Floats) -> Floats:
    """[visit], given the mean square[marker, 3] of residuals before, halfway and after."""
    states = part.states
    state = states.place * (states.subtype.max() + 1) + states.subtype
    given = state, part.mean, part.variance, part.progress, part.observed, part.is_exact
    arrays: list[Any] = [np.ascontiguousarray(each) for each in (*given, part.loading, square)]
    return _misfit(*arrays)


@kernel
def _misfit(
    state: Ints,
    mean: Floats,
    variance: Floats,
    progress: Floats,
    observed: Bools,
    is_exact: Bools,
    loading: Floats,
    square: Floats,
) -> Floats:
    (n_visits, n_states, n_markers), n_factors = mean.shape, loading.shape[1]
    out, residual, factors = np.zeros(n_visits), np.empty(n_markers), np.empty(n_factors)
    gain, precision = np.empty((n_markers, n_factors)), np.empty(n_markers)
    covariance = np.empty((n_factors, n_factors))
    for v in range(n_visits):
        _gains(loading, is_exact[v], covariance, gain, precision)
        length = 0.0
        for s in range(n_states):
            if s == 0 or state[v, s] != state[v, s - 1]:
                length = 0.0
                for m in range(n_markers):
                    away = 2 * progress[v, s, m] - 1
                    end = square[m, 2 if away > 0 else 0]
                    spread = square[m, 1] + abs(away) * (end - square[m, 1])
                    residual[m] = mean[v, s, m] / math.sqrt(spread)
                    length += variance[v, s, m] / spread
                # The more is forgiven, the less the rest can keep the noise's correlations.
                alone = min(_forgive(residual, progress[v, s], observed[v]), 1.0)
                length += _length(residual, loading, gain, precision, factors, alone)
            out[v] += length / n_states
    return out


@subroutine
def _forgive(residual: Floats, progress: Floats, observed: Bools) -> float:
    """Cut the changed markers' excess, in place. Returns the mean cut of a marker."""
    short = changed = cut = n_observed = 0.0
    for m in range(len(residual)):
        short += progress[m] * min(residual[m], 0.0) ** 2
        changed += progress[m] * observed[m]
        n_observed += observed[m]
    lag = math.sqrt(short / max(changed, 1.0))
    share = min(max((_FULL_LAG - lag) / (_FULL_LAG - _NO_LAG), 0.0), 1.0)
    for m in range(len(residual)):
        excess = share * progress[m] * max(residual[m] - 1, 0.0)
        residual[m] -= excess
        cut += excess
    return cut / max(n_observed, 1.0)


@subroutine
def _gains(
    loading: Floats, is_exact: Bools, covariance: Floats, gain: Floats, precision: Floats
) -> None:
    """A Kalman filter of the factors that takes the markers in turn. Fills each one's gain, and the
    precision of its innovation, which is 0 where it stands alone."""
    n_factors = len(covariance)
    for f in range(n_factors):
        for g in range(n_factors):
            covariance[f, g] = 1.0 if f == g else 0.0
    for m in range(len(loading)):
        variance = 1.0
        for f in range(n_factors):
            column = 0.0
            for g in range(n_factors):
                column += covariance[f, g] * loading[m, g]
            gain[m, f] = column
            variance += loading[m, f] * (column - loading[m, f])
        precision[m] = is_exact[m] / variance
        for f in range(n_factors):
            for g in range(n_factors):
                covariance[f, g] -= gain[m, f] * gain[m, g] * precision[m]
        for f in range(n_factors):
            gain[m, f] *= precision[m]


@subroutine
def _length(
    residual: Floats,
    loading: Floats,
    gain: Floats,
    precision: Floats,
    factors: Floats,
    alone: float,
) -> float:
    """The sum of the squared innovations; or, by the share `alone`, of the squared residuals."""
    for f in range(len(factors)):
        factors[f] = 0.0
    total = 0.0
    for m in range(len(residual)):
        innovation, plain = residual[m], residual[m] ** 2
        for f in range(len(factors)):
            innovation -= loading[m, f] * factors[f]
        for f in range(len(factors)):
            factors[f] += gain[m, f] * innovation
        whitened = innovation**2 * precision[m] if precision[m] else plain
        total += whitened + alone * (plain - whitened)
    return total
