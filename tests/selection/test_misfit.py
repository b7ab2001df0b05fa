"""A subtype that only makes up for markers that fit badly is neither chosen nor left unremarked."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import trapezoid

import dpmstat as dpm
from benchmarks import workloads
from dpmstat.models.flexible import flexible_twin, is_flexible
from dpmstat.models.margins import ZScoreCopula, log_margins

QUICK = {"n_starts": 4, "n_jobs": 1}
STEPS = dpm.simulate.cohort(400, binary=4, separation=3)
AS_ZSCORES = " + ".join(f"zscore(b{m}, at=c(1, 2))" for m in range(4))


def skewed_curves():
    sim = dpm.simulate.sigmoids(
        150, markers=3, n_visits=4, hide_onset=True, split=0, noise=0.3, random_state=1
    )
    data = sim.data.assign(**np.exp(sim.data[["m0", "m1", "m2"]]))
    return dpm.DPMoSt(sim.formula, subject="id", time="years", n_starts=2, n_jobs=1), data


MISFITS = {
    "steps as z-scores": (
        dpm.SuStaIn(AS_ZSCORES, n_subtypes=2, **STEPS.roles, **QUICK),
        STEPS.data,
    ),
    "skewed curves": skewed_curves(),
}


@pytest.mark.parametrize(("name", "folds"), [("steps as z-scores", 2), ("skewed curves", 4)])
def test_a_clear_gain_that_flexible_markers_remove_is_no_subtype(name, folds):
    choice = dpm.choose_subtypes(*MISFITS[name], max_subtypes=2, folds=folds)
    one = choice.table.iloc[0]
    assert -one["difference"] > 2 * one["standard_error"]
    assert one["flexible"] > choice.table["log_likelihood"].max()
    assert choice.best == 1 and "described flexibly" in str(choice)


def gliding(subtypes, shape):
    ways = [[0, 1, 2, 3], [3, 2, 1, 0]][:subtypes]
    orders = [[f"z{m}:{level}" for m in way for level in (1, 2, 3)] for way in ways]
    sim = dpm.simulate.cohort(300, zscore=4, subtypes=subtypes, orders=orders)
    data = sim.data.assign(**shape(sim.data[["z0", "z1", "z2", "z3"]]))
    return dpm.SuStaIn(sim.formula, n_subtypes=2, n_samples=0, **sim.roles, **QUICK), data


def floored(z):
    return z.clip(lower=-1)


def convex(z):
    return z + 0.1 * z**2


@pytest.mark.parametrize(("subtypes", "shape"), [(2, floored), (2, convex), (1, convex)])
def test_gliding_markers_of_another_shape_neither_lose_a_subtype_nor_gain_one(subtypes, shape):
    model, data = gliding(subtypes, shape)
    assert model.fit(data).diagnostics_["supported_subtypes"] == subtypes


def test_held_out_subtypes_of_gliding_markers_survive_a_convex_scale():
    choice = dpm.choose_subtypes(*gliding(2, convex), max_subtypes=2, folds=2)
    assert choice.flexible_decides and choice.best == 2


def test_the_copula_reads_ranks_alone_and_with_the_margins_is_the_likelihood():
    model, data = gliding(2, lambda z: -z)
    model.set_params(formula=" + ".join(f"zscore(z{m}, at=c(1, 2, 3), max=5)" for m in range(4)))
    visits = model.fit(data)._cohort(data)
    bent = replace(visits, values=tuple(map(np.exp, visits.values)))
    copula = ZScoreCopula.of(model, visits)
    densities = copula.log_densities(visits)
    assert_allclose(ZScoreCopula.of(model, bent).log_densities(bent), densities)
    whole = densities + log_margins(copula.fit, model.result_.design.markers, visits)
    assert abs(np.mean(whole - copula.fit._log_likelihoods(visits))) < 0.05 < densities.mean()


def test_a_path_whose_default_end_overshoots_is_no_subtype():
    data, _ = workloads.mixed(0, 600, z=2, subtypes=1)
    formula = "zscore(z0) + zscore(z1) + ordinal(o0) + ordinal(o1) + b0 + b1"
    model = dpm.SuStaIn(formula, n_subtypes=2, n_samples=0, **STEPS.roles, **QUICK).fit(data)
    assert model.result_.design.markers[1].max == 7  # the truth is 5
    assert model.result_.log_likelihood > model.submodels_[0].result_.log_likelihood + 50
    assert model.diagnostics_["supported_subtypes"] == 1


def test_a_fit_to_a_misfit_says_first_that_it_has_too_many_subtypes(tmp_path):
    model, data = MISFITS["steps as z-scores"]
    model.set_params(n_samples=0).fit(data).save(tmp_path / "model.dpm")
    first = dpm.load(tmp_path / "model.dpm").summary().sections[0]
    assert (
        "2 subtypes were asked for, but the data do not establish more than 1" in first.warnings[0]
    )


@pytest.mark.parametrize("method", ["joint", "classic"])
def test_only_a_surplus_of_subtypes_is_warned_of(method):
    orders = [["b0", "b1", "b2", "b3"], ["b3", "b2", "b1", "b0"]]
    sim = dpm.simulate.cohort(300, binary=4, subtypes=2, orders=orders, controls=0.1)
    model = dpm.SuStaIn(sim.formula, n_subtypes=3, **sim.roles, method=method, n_samples=0, **QUICK)
    model.set_params(fit_controls=method == "joint")
    assert model.fit(sim.data).diagnostics_["supported_subtypes"] == 2
    assert model.summary().sections[0].heading == "Too many subtypes"
    assert "Too many" not in str(model.submodels_[1].summary())


def test_a_large_subtype_is_not_called_small_because_nobody_can_be_assigned_to_it():
    model = dpm.SuStaIn(STEPS.formula, **STEPS.roles, n_subtypes=2, method="classic", n_samples=0)
    model.set_params(order=[STEPS.orders[0]] * 2).fit(STEPS.data)
    assert model.predict(STEPS.data)["subtype"].isna().all()
    assert "about 200 subjects (ok)" in str(model.summary())


@pytest.mark.parametrize(
    ("term", "settings", "expected"),
    [
        ("b0", {}, True),
        ("kde(b0)", {}, True),
        ("gmm(b0)", {}, False),
        ("zscore(b0)", {}, False),
        ("b0", {"method": "classic"}, False),
    ],
)
def test_the_default_with_bare_terms_is_its_own_twin(term, settings, expected):
    model = dpm.SuStaIn(f"{term} + b1", **STEPS.roles, **settings)
    assert is_flexible(model, *model._prepare(STEPS.data)) == expected


def test_the_twin_of_a_curve_model_gives_a_density_in_the_markers_own_units():
    model, data = skewed_curves()
    design, cohort = model._prepare(data)
    twin = flexible_twin(model, design, cohort)
    assert twin.axes[0] is not None
    x = twin.axes[0].value(np.linspace(-30, 30, 6001))
    table = data.iloc[[0] * len(x)].assign(id=np.arange(len(x)), m0=x, m1=np.nan, m2=np.nan)
    visits = design.apply(table.assign(m0=data["m0"].iloc[0]), accept_scale=True)
    visits = replace(visits, values=(x, *visits.values[1:]))
    density = np.exp(twin.log_likelihoods(twin.fits(cohort, n_subtypes=1)[0], visits))
    assert_allclose(trapezoid(density, x), 1, rtol=0.01)
