"""The fast likelihood against the exact one."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import dpmstat as dpm
from dpmstat import simulate
from dpmstat.events.estimate import em, fast
from dpmstat.jit import lanes
from dpmstat.jit.kernel import kernel
from dpmstat.jit.lanes import exp2, load, log2, store
from tests.events import naive
from tests.events.problems import (
    NAMES,
    followed,
    random_orders,
    random_parameters,
    set_up,
    with_sojourns,
)


def error(problem, parameters):
    """Of the fast score, with the terms that it leaves out put back."""
    exact = parameters.log_likelihoods(problem.features).sum()
    return abs(fast.score(problem, parameters) + problem.features.base.sum() - exact)


def test_vector_exponential_and_logarithm():
    @kernel
    def both(rows):
        store(rows, 1, exp2(load(rows, 0)))
        store(rows, 3, log2(load(rows, 2)))

    rows = lanes.rows(4)
    rows[0], rows[2] = np.linspace(-99.3, 20, 64), np.geomspace(1e-30, 1e30, 64)
    both(rows)
    np.testing.assert_allclose(rows[1], np.exp2(rows[0].astype(float)), rtol=5e-6)
    np.testing.assert_allclose(rows[3], np.log2(rows[2].astype(float)), atol=2e-5)


@pytest.mark.parametrize("method", ["classic", "joint"])
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("n_subtypes", [1, 3])
def test_single_visits(method, ties, n_subtypes):
    table, rng = naive.noise(NAMES, 300, 1), np.random.default_rng(n_subtypes)
    problem, first = set_up(dpm.EBM(naive.formula(NAMES), method=method), table)
    for _ in range(5):
        parameters = random_parameters(first, random_orders(rng, n_subtypes, ties), rng)
        assert error(problem, parameters) < 5e-3


@pytest.mark.parametrize("gap", [1.0, 40.0])
@pytest.mark.parametrize("ties", [False, True])
def test_linked_visits(gap, ties):
    table, rng = followed(400, 2, gap), np.random.default_rng(0)
    model = dpm.TEBM(naive.formula(NAMES), subject="id", time="t", method="classic")
    problem, first = set_up(model, table)
    sojourn = gap * 10 ** rng.uniform(-1.5, 0.5, (2, 9))
    parameters = with_sojourns(first.restarted_at(random_orders(rng, 2, ties)), sojourn)
    assert error(problem, parameters) < 0.02


@pytest.mark.parametrize("family", [dpm.EBM, dpm.TEBM])
def test_first_guesses_and_the_weights_of_two_groups(family):
    sim = simulate.visits(150, binary=2, ordinal=1, zscore=1, levels=2, missing=0.1)
    formula = "b0 + ordinal(o0) + zscore(z0, at=c(1, 2), max=4) + kde(b1)"
    problem, first = set_up(family(formula, **sim.roles), sim.data)
    rng = np.random.default_rng(0)
    parameters = random_parameters(first, np.array([[1, 2, 3, 4, 5, 6], [4, 1, 3, 2, 3, 1]]), rng)
    if family is dpm.TEBM:
        parameters = with_sojourns(parameters, rng.uniform(0.5, 3, (2, 7)))
    assert first.stage_prior.n_groups == 2
    assert error(problem, parameters) < 0.01
    assert error(problem, em.converge(problem.features, parameters, 1, most=2).parameters) < 0.01


@pytest.mark.parametrize(("n_markers", "gap"), [(4, 0.1), (6, 0.01), (12, 1), (12, 30)])
def test_evidence_of_hundreds_of_nats_for_any_stages(n_markers, gap):
    """Each visit is sure of a random stage, so subjects seem to leap ahead, and to recover."""
    rng, names = np.random.default_rng(0), [f"m{m}" for m in range(n_markers)]
    stage, time = rng.integers(n_markers + 1, size=(60, 1)), np.arange(60) % 3 * gap
    ratio = rng.uniform(100, 300, (60, n_markers)) * np.where(stage > range(n_markers), 1, -1)
    table = pd.DataFrame(np.exp(ratio), columns=names).assign(id=np.arange(60) // 3, t=time, one=1)
    formula = " + ".join(f'likelihood(one, {name}, name="{name}")' for name in names)
    problem, first = set_up(dpm.TEBM(formula, subject="id", time="t", method="classic"), table)
    sojourn = rng.uniform(1, 3, (1, n_markers + 1))
    parameters = with_sojourns(first, sojourn)
    initial, exact = parameters.stage_prior.weights[0, 0], 0.0
    for own in np.pad(ratio.cumsum(axis=1), ((0, 0), (1, 0))).reshape(20, 3, -1):
        exact += logsumexp(naive.paths(own, time[:3], initial, sojourn[0, :-1])[1])
    assert fast.score(problem, parameters) == pytest.approx(exact, abs=0.05)
