"""Gaussian probabilities and draws, for 64 subjects at once."""

import math

import numpy as np
from scipy.special import erfcx

from dpmstat.arrays import Floats
from dpmstat.events.kernels.packing import LOG2E
from dpmstat.jit.kernel import inlined, outlined
from dpmstat.jit.lanes import WIDTH, Lanes, below, exp2, fill, load, log2, maximum, sqrt, store

_TAIL_SCALE = 0.3
_TAIL = tuple(
    float(coefficient)
    for coefficient in np.polynomial.Chebyshev.interpolate(
        lambda t: erfcx((1 / t - 1) / _TAIL_SCALE / math.sqrt(2)) / 2 / t, 8, (0, 1)
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
)
"""With t = 1 / (1 + _TAIL_SCALE x), Phi(-x) exp(x^2 / 2) / t is this polynomial, to about 1e-5."""


@inlined
def _scaled_tail(x: Lanes) -> Lanes:
    """Phi(-x) exp(x^2 / 2), for x >= 0."""
    t, value = 1.0 / (1.0 + x * _TAIL_SCALE), fill(0.0)
    for coefficient in _TAIL:
        value = value * t + coefficient
    return value * t


@outlined
def log2_mass(low: Lanes, high: Lanes) -> Lanes:
    """log2(Phi(high) - Phi(low)), accurate far into either tail."""
    near, far = maximum(low, 0.0 - high), maximum(high, 0.0 - low)
    spans_zero = below(near, 0.0)
    near_power, far_power = near * near * (LOG2E / 2), far * far * (LOG2E / 2)
    shift = near_power * (1.0 - spans_zero)
    near_tail = _scaled_tail(maximum(near, 0.0 - near)) * exp2(shift - near_power)
    far_tail = _scaled_tail(far) * exp2(shift - far_power)
    return log2(maximum(spans_zero + (1.0 - spans_zero * 2.0) * near_tail - far_tail, 1e-9)) - shift


@outlined
def normal_quantile(p: float) -> float:
    """Phi^-1(p), by Newton's method on the logarithm of the smaller tail, which is concave."""
    log_tail = math.log(min(p, 1 - p))
    x, step = -math.sqrt(-2 * log_tail), 1.0
    while abs(step) > 1e-4:
        tail = math.erfc(-x / math.sqrt(2)) / 2
        step = (math.log(tail) - log_tail) * tail * math.sqrt(2 * math.pi) * math.exp(x * x / 2)
        x -= step
    return x if p < 0.5 else -x


@outlined
def uniform_lanes(rows: Floats, rng: np.random.Generator) -> Lanes:
    """Draws on (0, 1). The first of `rows` is overwritten."""
    for lane in range(WIDTH):
        rows[0, lane] = rng.random()
    return load(rows, 0)


@outlined
def normal_lanes(rows: Floats, rng: np.random.Generator) -> Lanes:
    """Standard normal draws, likewise."""
    for lane in range(WIDTH):
        rows[0, lane] = rng.standard_normal()
    return load(rows, 0)


@outlined
def to_odds(table: Floats, first: int, count: int) -> Lanes:
    """Turn so many rows of log2-weights into odds, and return the log2 of the weights' sum."""
    top, mass = fill(-np.inf), fill(0.0)
    for row in range(first, first + count):
        top = maximum(top, load(table, row))
    for row in range(first, first + count):
        store(table, row, exp2(load(table, row) - top))
        mass += load(table, row)
    return top + log2(mass)


@outlined
def draw_category(odds: Floats, count: int, rows: Floats, rng: np.random.Generator) -> Lanes:
    """From odds[category, lane], by inverting the distribution function."""
    drawn, whole, so_far, category = uniform_lanes(rows, rng), fill(0.0), fill(0.0), fill(0.0)
    for k in range(count):
        whole += load(odds, k)
    for k in range(count - 1):
        so_far += load(odds, k)
        category += below(so_far, whole * drawn)
    return category


@outlined
def draw_truncated(low: float, high: float, rng: np.random.Generator) -> float:
    """A standard normal within bounds, by rejection from a normal, a uniform or an exponential
    (Robert 1995)."""
    side = 1.0
    if low + high < 0:
        low, high, side = -high, -low, -1.0
    peak = max(low, 0.0)
    while True:
        if high * high - peak * peak < 2.5:
            x = low + (high - low) * rng.random()
            if x * x - peak * peak <= 2 * rng.standard_exponential():
                return side * x
        elif low < 0.3:
            x = rng.standard_normal()
            x = abs(x) if low > 0 else x
            if low <= x <= high:
                return side * x
        else:
            rate = (low + math.sqrt(low * low + 4)) / 2
            x = low + rng.standard_exponential() / rate
            if x <= high and (x - rate) ** 2 <= 2 * rng.standard_exponential():
                return side * x


@outlined
def start_regression(system: Floats, size: int) -> None:
    """Make system[row * size + column] the precision of standard normals. One more row holds the
    precision times their mean."""
    for i in range(size + 1):
        for j in range(size):
            store(system, i * size + j, fill(1.0 * (i == j)))


@outlined
def observe(system: Floats, loading: Floats, weight: Lanes, weighted_value: Lanes) -> None:
    """Add a value, of precision `weight`, whose mean is loading . unknowns."""
    size = len(loading)
    for i in range(size):
        for j in range(i + 1):
            store(
                system,
                i * size + j,
                load(system, i * size + j) + weight * (loading[i] * loading[j]),
            )
        store(system, size * size + i, load(system, size * size + i) + weighted_value * loading[i])


@outlined
def draw_regression(system: Floats, size: int, rows: Floats, rng: np.random.Generator) -> None:
    """Leave a draw of the unknowns in the last row, by Cholesky's factorisation."""
    for i in range(size + 1):
        for j in range(min(i + 1, size)):
            left = load(system, i * size + j)
            for k in range(j):
                left -= load(system, i * size + k) * load(system, j * size + k)
            store(system, i * size + j, sqrt(left) if i == j else left / load(system, j * size + j))
    for i in range(size - 1, -1, -1):
        left = load(system, size * size + i) + normal_lanes(rows, rng)
        for k in range(i + 1, size):
            left -= load(system, k * size + i) * load(system, size * size + k)
        store(system, size * size + i, left / load(system, i * size + i))
