"""A Cox model that any number of correlated terms cannot overfit, and its absolute risks.

The coefficients have a Gaussian prior, which is ridge regression. Its precision is the one that
makes the outcomes likeliest, by MacKay's (1992) fixed point. Ties are Efron's.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from dpmstat.arrays import Floats
from dpmstat.outcomes.survival import FollowUp, RiskSets

_PENALTIES = (1.0, 1e4)
"""The least and the most. At the least, a log hazard ratio has a prior SD of 1."""
_MOST_COMPONENTS = 100
"""More terms than this are replaced by so many principal components."""
_MOST_ROUNDS = 30


class _Derivatives(NamedTuple):
    """The partial log-likelihood, its gradient, and minus its Hessian."""

    value: float
    score: Floats
    information: Floats


def cox_incidence(x: Floats, follow: FollowUp, new: Floats, horizon: float) -> Floats:
    """[row of `new`]: the chance of the event by `horizon`, learned from x[subject, term].

    The terms are standardised. The event and the competing event each get a cause-specific model.
    """
    if x.shape[1] > _MOST_COMPONENTS:
        axes = np.linalg.svd(x, full_matrices=False).Vh[:_MOST_COMPONENTS].T
        x, new = x @ axes, new @ axes
    causes = [RiskSets.of(follow.time, ended) for ended in (follow.event, follow.competing)]
    fits = [(sets, tuned_ridge_cox(x, sets)) for sets in causes if sets.event.any()]
    return incidence_under(fits, x, new, horizon)


def incidence_under(
    fits: list[tuple[RiskSets, Floats]], x: Floats, new: Floats, horizon: float
) -> Floats:
    """The same, given each cause's risk sets and coefficients. The event's come first."""
    times = fits[0][0].times
    baseline = np.column_stack([sets.hazards(np.exp(x @ beta)) for sets, beta in fits])
    relative = np.column_stack([np.exp(new @ beta) for _, beta in fits])
    risk, free = np.zeros(len(new)), np.ones(len(new))
    for step in baseline[(times <= horizon) & baseline.any(axis=1)]:
        hazard = relative @ step
        risk += free * relative[:, 0] * step[0] * exprel(-hazard)
        free *= np.exp(-hazard)
    return risk


def tuned_ridge_cox(x: Floats, sets: RiskSets) -> Floats:
    """[term]: the coefficients, at the penalty that the data choose."""
    penalty = max(x.shape[1], _PENALTIES[0])
    beta: Floats = np.zeros(x.shape[1])
    for _ in range(_MOST_ROUNDS):
        beta, information = ridge_cox(x, sets, penalty, beta)
        eigenvalues = np.linalg.eigvalsh(information)
        n_effective = (eigenvalues / (eigenvalues + penalty)).sum()
        before, penalty = penalty, np.clip(n_effective / max(beta @ beta, 1e-12), *_PENALTIES)
        if abs(np.log(penalty / before)) < 0.02:
            break
    return beta


def ridge_cox(x: Floats, sets: RiskSets, penalty: float, start: Floats) -> tuple[Floats, Floats]:
    """Maximise the partial log-likelihood less penalty |beta|^2 / 2, by Newton's method with step
    halving. Returns beta, and the information without the penalty."""
    beta, here = start, _derivatives(x, sets, start)
    for _ in range(_MOST_ROUNDS):
        curvature = here.information + penalty * np.eye(len(beta))
        step = np.linalg.solve(curvature, here.score - penalty * beta)
        while np.abs(step).max() > 1e-6:
            there = _derivatives(x, sets, beta + step)
            if there.value - here.value >= penalty * (beta + step / 2) @ step:
                break
            step /= 2
        else:
            break
        beta, here = beta + step, there
    return beta, here.information


def _derivatives(x: Floats, sets: RiskSets, beta: Floats) -> _Derivatives:
    linear = x @ beta
    linear = np.maximum(linear - linear.max(), -300)
    relative = np.exp(linear)
    exposure = sets.sums(relative)
    hazard = sets.by_time(1 / exposure).cumsum()[sets.slot_of]
    expected = relative * (hazard - sets.event * sets.by_time(sets.share / exposure)[sets.slot_of])
    means = sets.sums(relative[:, None] * x) / exposure[:, None]
    return _Derivatives(
        value=float(linear[sets.event].sum() - np.log(exposure).sum()),
        score=(sets.event - expected) @ x,
        information=(expected * x.T) @ x - means.T @ means,
    )
