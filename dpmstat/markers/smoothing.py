"""Two levels' densities with a monotone ratio: from two Gaussians, or from counts in bins."""

import math

import numpy as np

from dpmstat.arrays import Floats
from dpmstat.jit.kernel import kernel, lean_kernel, subroutine
from dpmstat.markers.priors import MarkerPriors


@lean_kernel
def gaussian_table(points: Floats, parts: Floats, table: Floats) -> None:
    """The log-densities of parts[level] = (mean, SD), their ratio made monotone.

    Beyond the point where the ratio would turn back, the narrower takes the shape of the wider's
    tail, and is scaled to integrate to 1 again.
    """
    wide = int(parts[1, 1] >= parts[0, 1])
    side = 1 - 2 * wide  # the direction in which the ratio is held
    mean, sd = parts[1 - wide, 0], parts[1 - wide, 1]
    wide_mean, wide_sd = parts[wide, 0], max(parts[wide, 1], sd * (1 + 1e-7))
    turn = mean + (mean - wide_mean) * sd**2 / (wide_sd**2 - sd**2)
    narrow_z, wide_z = side * (turn - mean) / sd, side * (turn - wide_mean) / wide_sd
    log_mass, peak = 0.0, 0.5 * (wide_z**2 - narrow_z**2) + math.log(wide_sd / sd)
    if wide_z < 30:
        inside = 0.5 * math.erfc(-narrow_z / math.sqrt(2)) * math.exp(-peak)
        log_mass = peak + math.log(inside + 0.5 * math.erfc(wide_z / math.sqrt(2)))
    log_scale, log_widening = math.log(wide_sd * math.sqrt(2 * math.pi)), math.log(wide_sd / sd)
    for b in range(len(points)):
        z = (points[b] - wide_mean) / wide_sd
        ratio = 0.5 * (z**2 - ((points[b] - mean) / sd) ** 2) + log_widening
        table[wide, b] = -0.5 * z**2 - log_scale
        table[1 - wide, b] = (
            table[wide, b] + (peak if side * (points[b] - turn) > 0 else ratio) - log_mass
        )


@kernel
def kernel_table(
    points: Floats, counts: Floats, bandwidth: float, least_sd: float, priors: MarkerPriors
) -> Floats:
    """[level, bin]: log(density at the level / pooled density), from KDEs of counts[level, bin].

    points[bin] is the value that it stands for, on the scale of `least_sd`. `bandwidth` is in bins.
    """
    size, stray = len(points), priors.stray_subjects
    n0, mean0, squares0 = _moments(points, counts[0])
    n1, mean1, squares1 = _moments(points, counts[1])
    # The rarer level gets one more subject, `effect` SDs from the other.
    shift = priors.effect * max(math.sqrt((squares0 + squares1) / (n0 + n1)), least_sd)
    rare, extra = (1, mean0 + shift) if n1 < n0 else (0, mean1 - shift)
    place = 0
    while place < size - 1 and points[place] < extra:
        place += 1
    with_prior, smoothed = np.empty((2, size)), np.empty((2, size))
    for level in range(2):
        for b in range(size):
            with_prior[level, b] = counts[level, b] + (level == rare and b == place)
        _smooth(with_prior[level], bandwidth, smoothed[level])
    # Up to `stray` subjects of the wrong level at each end keep the odds finite.
    one = math.sqrt(2 * math.pi) * bandwidth
    smoothed[0, size - 1] += one * min((n0 + 1 - rare) / (n0 + n1), stray)
    smoothed[1, 0] += one * min((n1 + rare) / (n0 + n1), stray)
    odds, table = np.empty(size), np.empty((2, size))
    _rising_odds(smoothed[0], smoothed[1], np.empty(size), odds)
    _against_pooled(counts, odds, table)
    return table


@subroutine
def _moments(points: Floats, counts: Floats) -> tuple[float, float, float]:
    """The number of weighted points, their mean, and their sum of squares about it."""
    n, first, second = 1e-12, 0.0, 0.0
    for b in range(len(points)):
        n += counts[b]
        first += counts[b] * points[b]
        second += counts[b] * points[b] ** 2
    return n, first / n, max(second - first**2 / n, 0.0)


@subroutine
def _smooth(counts: Floats, bandwidth: float, out: Floats) -> None:
    """Spread counts with a Gaussian kernel whose SD is in steps."""
    size = len(out)
    for b in range(size):
        out[b] = counts[b]
    for lag in range(1, min(size, int(4 * bandwidth) + 1)):
        height = math.exp(-0.5 * (lag / bandwidth) ** 2)
        later, further = out[lag:], counts[lag:]
        for b in range(size - lag):
            later[b] += height * counts[b]
        for b in range(size - lag):
            out[b] += height * further[b]


@subroutine
def _rising_odds(normal: Floats, abnormal: Floats, ends: Floats, out: Floats) -> None:
    """abnormal / normal, made monotone by pooling adjacent violators. Overwrites its inputs."""
    top = -1
    for b in range(len(out)):
        n0, n1 = normal[b], abnormal[b]
        while top >= 0 and abnormal[top] * n0 >= n1 * normal[top]:
            n0, n1, top = n0 + normal[top], n1 + abnormal[top], top - 1
        top += 1
        normal[top], abnormal[top], ends[top] = n0, n1, b
    block = 0
    for b in range(len(out)):
        block += b > ends[block]
        out[b] = abnormal[block] / normal[block]


@subroutine
def _against_pooled(counts: Floats, odds: Floats, table: Floats) -> None:
    """From the odds of being abnormal to the two densities, each relative to the pooled counts."""
    n = normal = abnormal = 1e-12
    for b in range(len(odds)):
        pooled = (counts[0, b] + counts[1, b]) / (1 + odds[b])
        n, normal, abnormal = (
            n + counts[0, b] + counts[1, b],
            normal + pooled,
            abnormal + pooled * odds[b],
        )
    for b in range(len(odds)):
        table[0, b] = math.log(n / normal / (1 + odds[b]))
        table[1, b] = math.log(n / abnormal / (1 + odds[b]) * odds[b])
