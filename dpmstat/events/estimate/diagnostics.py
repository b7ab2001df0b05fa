"""Whether chains have mixed: R-hat and effective samples, after Vehtari et al. (2021).

Each chain is split in two, and each draw replaced by the normal score of its rank r among all S
draws, z = Phi^-1((r - 3/8) / (S + 1/4)), ties sharing their mean rank. For M such chains of N
draws, with W the mean of their variances and B / N the variance of their means,

    V = (N - 1) / N * W + B / N,        R-hat = sqrt(V / W),
    rho[t] = 1 - (W - their mean autocovariance at lag t) / V,
    effective samples = M N / (1 + 2 * sum over t > 0 of rho[t]).

These are the values that ArviZ calls `r_hat` and `ess_bulk`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import ndtri

from dpmstat.arrays import Floats, Ints

R_HAT_LIMIT = 1.05
ENOUGH_SAMPLES = 100
"""Chains have converged if no R-hat is above the first, and no effective size below this."""
DISAGREEMENT = 1.1
"""Joint chains that end with an R-hat above this are taken to be in different modes."""
_ROUNDING = 1e-20
"""A smaller variance of normal scores is 0."""


class Mixing(NamedTuple):
    """The diagnostics of one quantity. Both are NaN if it never varies."""

    r_hat: float
    """The larger of those of the draws and of their distances from the median, the *folded* draws.
    Infinite if every chain is stuck, and not all at one value."""
    effective_samples: float


def chain_diagnostics(position: Ints, others: Sequence[Floats]) -> dict[str, float]:
    """The worst diagnostics of the events' positions and of any other quantities.

    position is [chain, draw, subtype, event], and each other [chain, draw]. What never varies has
    none, so if nothing does they are NaN. `order_changes` counts the draws whose orders differ from
    those of their chain's draw before.
    """
    by_event = np.ascontiguousarray(position.reshape(*position.shape[:2], -1).transpose(2, 0, 1))
    each = [mixing(draws) for draws in (*by_event, *others)]
    r_hat, effective_samples = np.array(each).T
    return {
        "effective_samples": float(np.fmin.reduce(effective_samples)),
        "r_hat": float(np.fmax.reduce(r_hat)),
        "order_changes": int(np.diff(by_event).any(axis=0).sum()),
    }


def has_converged(found: dict[str, float]) -> bool:
    """By `chain_diagnostics`. What never varies has converged."""
    return not (found["r_hat"] > R_HAT_LIMIT or found["effective_samples"] < ENOUGH_SAMPLES)


def mixing(draws: Floats | Ints) -> Mixing:
    """The diagnostics of draws[chain, draw], of which each chain needs four."""
    half = draws.shape[1] // 2
    chains = np.concatenate([draws[:, :half], draws[:, draws.shape[1] - half :]])
    if half < 2 or chains.min() == chains.max():
        return Mixing(np.nan, np.nan)
    values, which, counts = _distinct(chains)
    middle = np.searchsorted(counts.cumsum(), [chains.size // 2, chains.size // 2 + 1])
    _, folded = np.unique(np.abs(values - values[middle].mean()), return_inverse=True)
    bulk = _normal_scores(counts).take(which)
    tails = _normal_scores(np.bincount(folded, counts))[folded].take(which)
    within, pooled = _centre(bulk)
    r_hat = np.fmax(_r_hat(within, pooled), _r_hat(*_centre(tails)))
    return Mixing(float(r_hat), _effective_samples(bulk, within, pooled))


def _distinct(draws: np.ndarray) -> tuple[Floats, Ints, Ints]:
    """Rising values, which of them each draw has, and their counts. Positions need no sorting."""
    if draws.dtype.kind == "i":
        which = draws.astype(np.intp) - draws.min()
        counts = np.bincount(which.ravel())
        return draws.min() + np.arange(len(counts), dtype=float), which, counts
    values, which, counts = np.unique(draws, return_inverse=True, return_counts=True)
    return values.astype(float), which.reshape(draws.shape), counts


def _normal_scores(counts: Floats | Ints) -> Floats:
    """Of rising values that are each drawn so many times."""
    mean_rank = counts.cumsum() - (counts - 1) / 2
    return np.asarray(ndtri((mean_rank - 3 / 8) / (counts.sum() + 1 / 4)))


def _centre(chains: Floats) -> tuple[float, float]:
    """Take each chain's mean from it, in place, and return W and V."""
    n, means = chains.shape[1], chains.mean(axis=1, keepdims=True)
    chains -= means
    within = float(np.vdot(chains, chains)) / (len(chains) * (n - 1))
    return within, (n - 1) / n * within + float(means.var(ddof=1))


def _r_hat(within: float, pooled: float) -> float:
    if within < _ROUNDING:
        return np.nan if pooled < _ROUNDING else np.inf
    return float(np.sqrt(pooled / within))


def _effective_samples(centred: Floats, within: float, pooled: float) -> float:
    """The sum of rho is cut by Geyer's (1992) initial monotone sequence.

    Sums of pairs of lags, (0, 1), (2, 3) and so on, count up to the first that is not positive, and
    none for more than the one before. That last pair's even lag is added if positive, to steady
    the estimate for antithetic chains. The result is at most M N log10(M N).
    """
    n = centred.shape[1]
    padded = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(centred, padded)
    autocovariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=0), padded)[:n] / n
    rho = np.r_[1, 1 - (within - autocovariance[1:]) / pooled]
    pairs = rho[: 2 * max((n - 1) // 2, 1)].reshape(-1, 2).sum(axis=1)
    last = int(np.argmax(pairs <= 0)) if (pairs <= 0).any() else len(pairs) - 1
    extra = rho[2 * last] if pairs[last] >= 0 else max(rho[2 * last], 0)
    time = 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + extra
    return float(centred.size / max(time, 1 / np.log10(centred.size)))
