"""Expectation-maximisation of everything but the orders, on the exact likelihood.

Each component supplies its own statistics and M-step. Two steps at a time are extrapolated by
SQUAREM (Varadhan and Roland 2008), and the leap is kept if it is no worse.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from dpmstat.arrays import Floats
from dpmstat.events.model.features import Features
from dpmstat.events.model.parameters import Parameters
from dpmstat.parallel.threads import raise_if_cancelled

_LEAST_COORDINATE = 1e-24
_LONGEST_LEAP = 32
"""In steps of EM."""
_GREATEST_CHANGE = 5
"""Of any parameter's logarithm in one leap."""


@dataclass(frozen=True, eq=False)
class EStep:
    """What the data imply under `parameters`."""

    parameters: Parameters
    objective: float
    """The log-likelihood plus the log-prior."""
    log_likelihood: Floats
    """[subject]"""
    at_entry: Floats
    """[subtype, subject, stage]: the posterior at the first visit."""
    statistics: dict[str, Floats]
    """Each component's, by its name in `Parameters`."""
    converged: bool = True
    """False where `converge` ran out of rounds."""


def e_step(features: Features, parameters: Parameters) -> EStep:
    """Run exact inference on every subject."""
    raise_if_cancelled()
    components, statistics = parameters.components, dict[str, Floats]()
    log_likelihoods, at_entry = [], []
    for batch in features.batches:
        posterior = parameters.posterior(batch)
        log_likelihoods.append(posterior.log_likelihood)
        at_entry.append(posterior.at_entry)
        for name, component in components.items():
            statistics[name] = statistics.get(name, 0) + component.statistics(batch, posterior)
    log_likelihood = np.concatenate(log_likelihoods)
    objective = log_likelihood.sum() + sum(each.log_prior() for each in components.values())
    return EStep(parameters, objective, log_likelihood, np.concatenate(at_entry, 1), statistics)


def _m_step(expected: EStep) -> Parameters:
    return expected.parameters.map(lambda name, each: each.maximised(expected.statistics[name]))


def _extrapolated(start: Parameters, once: Parameters, twice: Parameters) -> Parameters:
    """SQUAREM on the log scale: x + 2 a r + a^2 v, with a = |r| / |v|.

    r is the first step, and v the second less the first.
    """
    coordinates = {name: each.coordinates() for name, each in start.components.items()}
    importance = np.concatenate([weight for _, weight in coordinates.values()])
    origin, middle, end = (_log_coordinates(each) for each in (start, once, twice))
    step, bend = middle - origin, end - 2 * middle + origin
    ratio = (importance @ step**2) / (importance @ bend**2 + 1e-300)
    length = np.clip(np.sqrt(ratio), 1, _LONGEST_LEAP)
    change = np.clip(2 * length * step + length**2 * bend, -_GREATEST_CHANGE, _GREATEST_CHANGE)
    ends = np.cumsum([len(values) for values, _ in coordinates.values()])
    values = dict(zip(coordinates, np.split(np.exp(origin + change), ends[:-1]), strict=True))
    return start.map(lambda name, each: each.at_coordinates(values[name]))


def _log_coordinates(parameters: Parameters) -> Floats:
    values = np.concatenate([each.coordinates()[0] for each in parameters.components.values()])
    return np.asarray(np.log(values.clip(_LEAST_COORDINATE)))


def rounds(features: Features, parameters: Parameters) -> Iterator[EStep]:
    """EM without end. Each round's objective is at least the last's."""
    now = e_step(features, parameters)
    while True:
        yield now
        once = e_step(features, _m_step(now))
        twice = _m_step(once)
        leap = e_step(features, _extrapolated(now.parameters, once.parameters, twice))
        now = e_step(features, _m_step(leap) if leap.objective >= once.objective else twice)


def converge(
    features: Features, parameters: Parameters, tolerance: float, most: int = 500
) -> EStep:
    """Run EM until a round changes the objective by less than `tolerance`, or for `most`."""
    each = rounds(features, parameters)
    now = next(each)
    if parameters.has_orders_only:
        return now
    for after in islice(each, most):
        now, change = after, after.objective - now.objective
        if abs(change) < tolerance:
            return now
    return replace(now, converged=False)
