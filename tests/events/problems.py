"""Small problems and random parameters, for tests of the engine's parts."""

from dataclasses import replace

import numpy as np

from dpmstat.events.model.transitions import Transitions
from tests.events import naive

NAMES = ["b0", "o0", "z0", "b1", "z1"]


def set_up(model, data):
    """The problem that an estimator would fit, and its first parameters."""
    estimator = model._fitter(*model._prepare(data)).estimator
    return estimator.problem, estimator.first_model


def random_orders(rng, count, ties):
    """Of the events of NAMES, by sorting random times, which coincide if there are to be ties."""
    orders = []
    while len(orders) < count:
        times = rng.integers(0, 6, 8) if ties else rng.permutation(8)
        if all(times[low] < times[low + 1] for low in (1, 3, 6)):
            orders.append(np.unique(times, return_inverse=True)[1] + 1)
    return np.array(orders)


def random_parameters(first, orders, rng):
    """At these orders, with random fractions and, where they are free, stage weights."""
    parameters = first.restarted_at(orders)
    weights = rng.random(parameters.stage_prior.weights.shape)
    drawn = parameters.stage_prior.at_draw(orders, rng.dirichlet(np.ones(len(orders))), weights)
    return replace(parameters, stage_prior=drawn)


def with_sojourns(parameters, sojourn):
    return replace(
        parameters,
        stage_prior=parameters.stage_prior.for_timeline(),
        transitions=Transitions.under(parameters.position, sojourn),
    )


def followed(n, seed, gap=1.0):
    """`n` visits of about half as many subjects, with the markers of NAMES."""
    table, rng = naive.noise(NAMES, n, seed), np.random.default_rng(seed)
    return table.assign(
        id=np.sort(rng.integers(0, n // 2, n)), t=np.cumsum(rng.uniform(0.1, gap, n))
    )
