"""Typicality is uniform on subjects like the training ones, and low for those out of order."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy.stats import kstest, norm, truncnorm

import dpmstat as dpm
from dpmstat.markers.residuals import Residuals, States
from dpmstat.results.misfit import misfit
from dpmstat.serialise import codec
from dpmstat.storage import consistency
from tests.storage.make_fixtures import FOLDER

MARKERS = [f"m{m}" for m in range(6)]
UNITS = 10.0 ** np.arange(-2, 4)
ROLES = {"subject": "id", "time": "years", "diagnosis": "dx", "control": "CN", "case": "AD"}
EVENTS = {"n_samples": 0, "n_starts": 2}
MODELS = {
    "EBM": (dpm.EBM, "{}", EVENTS),
    "z-scores": (dpm.SuStaIn, "zscore({}, at=2)", EVENTS | {"n_subtypes": 2, "method": "classic"}),
    "TEBM": (dpm.TEBM, "{}", EVENTS),
    "GPPM": (dpm.GPPM, "{}", {"n_starts": 1}),
    "DPMoSt": (dpm.DPMoSt, "{}", {"n_starts": 1}),
}
TIMED = ["TEBM", "GPPM", "DPMoSt"]


def cohort(n, seed):
    """Markers rise in turn by 4 SDs, and then spread twice as widely. Their units differ."""
    rng = np.random.default_rng(seed)
    entry = np.where(np.arange(n) < n / 3, 0, rng.integers(1, 7, n))[:, None]
    stage = np.minimum(entry + (entry > 0) * (rng.random((n, 3)) < 0.5).cumsum(axis=1), 6)
    stage[:, 0] = entry[:, 0]
    abnormal = stage.reshape(-1, 1) > np.arange(6)
    data = pd.DataFrame(rng.normal(4 * abnormal, 1 + abnormal) * UNITS, columns=MARKERS)
    dx = np.where(stage.ravel() > 0, "AD", "CN")
    return data.assign(id=np.arange(n).repeat(3), years=np.tile([0, 1, 2], n), dx=dx)


TRAINING, NEW = cohort(300, 0), cohort(400, 1)


@cache
def fitted(name):
    kind, term, options = MODELS[name]
    return kind(" + ".join(map(term.format, MARKERS)), **ROLES, **options, n_jobs=1).fit(TRAINING)


def typicality_of(name, data, **options):
    return fitted(name).predict(data, accept_scale=True, **options)["typicality"]


def patient(*visits):
    return pd.DataFrame(np.array(visits) * UNITS, columns=MARKERS).assign(
        id=0, years=range(len(visits))
    )


def assert_uniform(values):
    assert kstest(values.dropna(), "uniform").statistic < 0.11
    assert 0.02 < (values.dropna() < 0.05).mean() < 0.1


@pytest.mark.parametrize("name", MODELS)
def test_it_is_uniform_whichever_markers_are_missing(name):
    draws = np.random.default_rng(0).random((len(NEW), 6))
    for missing in (
        draws < 0,
        draws < 0.5,
        draws.argsort(axis=1) > 0,
        0 * draws + np.arange(6) < 3,
    ):
        values = typicality_of(name, NEW.assign(**NEW[MARKERS].mask(missing)))
        assert_equal(values.isna().to_numpy(), missing.all(axis=1))
        assert_uniform(values)


@pytest.mark.parametrize("name", MODELS)
def test_it_is_low_out_of_order_and_not_for_the_very_ill(name):
    assert typicality_of(name, patient([0, 0, 0, 0, 7, 7])).item() < 0.02
    for ill in ([7] * 6, [15, 9, 12, 8, 14, 10], [7, 7, 0, 0, 0, 0]):
        assert typicality_of(name, patient(ill)).item() > 0.15


@pytest.mark.parametrize("name", TIMED)
def test_it_is_uniform_at_each_visit_and_reads_later_ones_only_if_asked(name):
    so_far, whole = typicality_of(name, NEW), typicality_of(name, NEW, retrospective=True)
    first = NEW["years"] == 0
    for values in (so_far[first], so_far[NEW["years"] == 2], whole):
        assert_uniform(values)
    assert_allclose(typicality_of(name, NEW[first]), so_far[first], atol=1e-9)
    assert not np.allclose(whole[first], so_far[first], atol=0.05)


@pytest.mark.parametrize("name", TIMED)
def test_a_recovery_is_atypical_and_a_copied_row_is_not_evidence(name):
    visits = patient([4, 4, 4, 4, 4, 4], [0, 0, 0, 0, 0, 0])
    ill, recovered, copy = typicality_of(name, visits.iloc[[0, 1, 1]])
    assert ill > 0.5 and recovered < 0.02 and copy == recovered


def test_the_residual_of_a_reading_has_the_moments_of_its_range_of_scores():
    data = TRAINING.assign(**(TRAINING[MARKERS] > 2 * UNITS).astype(int))
    formula = "ordinal(m0, accuracy=0.9) + ordinal(m1, accuracy=0.9) + ordinal(m2, accuracy=0.9)"
    model = dpm.EBM(formula, **ROLES, method="classic", order=MARKERS[:3], **EVENTS).fit(data)
    visit = model.result_.design.apply(data.head(1).assign(m0=0, m1=0, m2=1))
    (found,) = model.result_.residuals(visit)
    assert found.states.place[0, 0] == 0
    right, wrong = truncnorm(-np.inf, norm.ppf(0.9)), truncnorm(norm.ppf(0.9), np.inf)
    assert_allclose(found.mean[0, 0], [right.mean(), right.mean(), wrong.mean()])
    assert_allclose(found.variance[0, 0], [right.var(), right.var(), wrong.var()])


def test_own_likelihoods_have_a_typicality_too():
    def with_likelihoods(data):
        chance = norm.cdf(data[MARKERS] / UNITS, 2, 1.5).clip(1e-4, 1 - 1e-4).T
        columns = {f"{m}_yes": own for m, own in zip(MARKERS, chance, strict=True)}
        return data.assign(**columns, **{n[:3] + "no": 1 - own for n, own in columns.items()})

    formula = " + ".join(f"likelihood({m}_no, {m}_yes, name='{m}')" for m in MARKERS)
    model = dpm.EBM(formula, **ROLES, method="classic", **EVENTS).fit(with_likelihoods(TRAINING))
    new = pd.concat([NEW.query("years == 0"), patient([0, 0, 0, 0, 7, 7]).assign(id=-1)])
    values = model.predict(with_likelihoods(new))["typicality"]
    assert 0.02 < (values < 0.05).mean() < 0.1 and values.iloc[-1] < 0.02


def test_the_length_of_correlated_residuals_is_mahalanobis():
    rng = np.random.default_rng(0)
    loading, residual = rng.uniform(-0.6, 0.6, (5, 2)), rng.normal(size=(1, 1, 5))
    exact = np.array([[True, True, False, True, True]])
    states, none = States(*np.zeros((2, 1, 1), int), None, None), 0 * residual
    part = Residuals(states, residual, none, none, exact | True, exact, loading)
    correlation = (loading * exact.T) @ (loading * exact.T).T
    np.fill_diagonal(correlation, 1)
    expected = residual[0, 0] @ np.linalg.solve(correlation, residual[0, 0])
    assert misfit(part, np.full((5, 3), 4.0)).item() == pytest.approx(expected / 4)


def test_how_odd_a_handful_were_cannot_be_read_from_the_reference():
    fit, odd = fitted("z-scores").result_, TRAINING["id"] < 4
    references = []
    for size in (31.5, 92.5):
        data = TRAINING.assign(**TRAINING[MARKERS].mask(odd, -size * UNITS + 0 * TRAINING[MARKERS]))
        visits = fit.design.apply(data, accept_scale=True).baseline()
        references.append(codec.encode(fit.with_misfit(visits).misfit))
    assert_equal(*references)


def test_it_is_blank_without_a_reference_and_submodels_have_their_own():
    old, visits = (FOLDER / "format-1" / name for name in ("tebm.dpm", "visits.csv"))
    assert dpm.load(old).predict(pd.read_csv(visits))["typicality"].isna().all()
    few = dpm.EBM("m0 + m1", **ROLES, method="classic", **EVENTS).fit(cohort(18, 0))
    assert few.predict(NEW)["typicality"].isna().all()
    assert_uniform(fitted("DPMoSt").submodels_[0].predict(NEW)["typicality"])


def test_a_reference_of_the_wrong_size_is_refused():
    fit = fitted("EBM").result_
    spread, group = fit.misfit.spread, fit.misfit.groups[0]
    for change in (
        {"spread": replace(spread, square=spread.square[1:])},
        {"groups": (replace(group, rank=group.rank[1:]),)},
    ):
        with pytest.raises(codec.Mismatch):
            consistency.check(replace(fit, misfit=replace(fit.misfit, **change)))
