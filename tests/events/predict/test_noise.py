"""Staging under correlated, lasting noise, against every path with its dense covariance."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import truncnorm

from dpmstat.events.model import copula, lasting
from dpmstat.events.model.cells import truncated_normal
from dpmstat.events.model.noise import Noise
from dpmstat.events.predict import staging
from dpmstat.markers.marker_models import log_normal_mass
from tests.events.noisy import Truth


def problem(kinds, n, n_visits=1, missing=0.2, seed=0, **settings):
    rng = np.random.default_rng(seed)
    truth = Truth.random(kinds, rng, timed=n_visits > 1, **settings)
    return truth, truth.simulate(rng, n, n_visits, missing)


def staged(truth, cohort, **options):
    parts = list(
        staging.stage(truth.models, truth.parameters, cohort, noise=truth.noise, **options)
    )
    return staging.StagedVisits(
        np.concatenate([part.probability for part in parts], axis=1),
        np.concatenate([part.known for part in parts]),
        np.concatenate([part.log_likelihood for part in parts]),
        None if parts[0].path is None else np.hstack([part.path for part in parts]),
    )


def errors(truth, cohort):
    """[subject]: in the log-likelihood; and the largest in a smoothed probability."""
    found, each = staged(truth, cohort, retrospective=True), []
    for subject, visits in enumerate(map(slice, cohort.starts, cohort.starts[1:])):
        total, probability, _ = truth.enumerated(cohort, visits)
        wrong = np.abs(found.probability[:, visits] - probability).max()
        each.append((abs(found.log_likelihood[subject] - total), wrong))
    return np.transpose(each)


@pytest.fixture
def whole_beam(monkeypatch):
    monkeypatch.setattr(copula, "Beam", lambda: lasting.Beam(splits=300, tolerance=0.0))


@pytest.mark.parametrize("lasts", [0, 0.6])
@pytest.mark.parametrize("kinds", ["gzglgz", "g"])
def test_one_visit_of_exact_cells_is_exact(kinds, lasts):
    several = len(kinds) > 1
    truth, cohort = problem(kinds, 12, subtypes=1 + several, tied=several, lasts=lasts)
    assert errors(truth, cohort).max() < 1e-10


@pytest.mark.parametrize(("lasts", "drift"), [(0, 0), (0.7, 0), (0.7, 0.5)])
def test_linked_visits_equal_enumeration(whole_beam, lasts, drift):
    truth, cohort = problem("gzlg", 3, 4, subtypes=2, tied=True, lasts=lasts, drift=drift)
    filtered, smoothed = (staged(truth, cohort, retrospective=r) for r in (False, True))
    for subject, start in enumerate(cohort.starts[:-1]):
        for end in range(start + 1, start + 5):
            total, probability, best = truth.enumerated(cohort, slice(start, end))
            np.testing.assert_allclose(
                filtered.probability[:, end - 1], probability[:, -1], atol=1e-10
            )
        assert filtered.log_likelihood[subject] == pytest.approx(total, abs=1e-9)
        np.testing.assert_allclose(smoothed.probability[:, start:end], probability, atol=1e-10)
        assert smoothed.path[:, start:end].tolist() == best.tolist()


def test_a_single_range_is_exact():
    assert errors(*problem("gzog", 12)).max() < 1e-10


@pytest.mark.parametrize("kinds", ["o" * 14, "fgfofgtt"])
def test_ranges_at_one_visit_come_close(kinds):
    in_likelihood, in_probability = errors(*problem(kinds, 8, missing=0.1))
    assert in_likelihood.max() < 0.01
    assert in_probability.max() < 0.003


@pytest.mark.parametrize("kinds", ["ooo", "fgfot"])
def test_ranges_at_linked_visits_come_close(kinds):
    truth, cohort = problem(kinds, 8, 3, lasts=0.7)
    in_likelihood, in_probability = errors(truth, cohort)
    assert in_likelihood.mean() < 0.1 and in_likelihood.max() < 0.4
    assert in_probability.mean() < 0.03 and in_probability.max() < 0.1


def test_narrow_beams_are_close_to_a_wide_one(request):
    truth, cohort = problem("g" * 10, 40, 12, lasts=0.7)
    usual = staged(truth, cohort, retrospective=True)
    rough = staging.log_likelihoods(truth.models, truth.parameters, truth.noise, cohort, rough=True)
    request.getfixturevalue("whole_beam")
    wide = staged(truth, cohort, retrospective=True)
    error = np.abs([usual.log_likelihood, rough] - wide.log_likelihood).mean(axis=1)
    assert 0 < error[0] < 0.03 < error[1] < 0.2
    assert np.abs(usual.probability - wide.probability).max(axis=2).mean() < 0.015
    assert (usual.probability > 0).all()


@pytest.mark.parametrize("n_visits", [1, 5])
def test_noise_without_correlation_changes_nothing(n_visits):
    truth, cohort = problem("gzlotfp", 30, n_visits, subtypes=2)
    plain = staged(replace(truth, noise=None), cohort, retrospective=True)
    for offset in (0, 1e-8):
        none = Noise(
            passing=np.zeros((7, 0)),
            lasting=np.zeros((7, 0)),
            offset=np.full(7, offset),
            drift=np.zeros(7),
        )
        found = staged(replace(truth, noise=none), cohort, retrospective=True)
        np.testing.assert_allclose(found.log_likelihood, plain.log_likelihood, atol=1e-7)
        np.testing.assert_allclose(found.probability, plain.probability, atol=1e-7)


@pytest.mark.parametrize("n_visits", [1, 6])
def test_the_order_of_terms_changes_nothing(n_visits):
    truth, cohort = problem("oofgzotl", 30, n_visits, lasts=0.6, subtypes=2)
    first, second = (
        staged(truth, cohort),
        staged(*truth.reordered([5, 2, 7, 0, 4, 6, 1, 3], cohort)),
    )
    np.testing.assert_allclose(first.log_likelihood, second.log_likelihood, atol=1e-9)
    np.testing.assert_allclose(first.probability, second.probability, atol=1e-9)


@pytest.mark.parametrize("n_visits", [1, 6])
def test_other_subjects_and_later_visits_change_nothing(n_visits, monkeypatch):
    truth, cohort = problem("oofgzot", 30, n_visits, lasts=0.6)
    everyone = staged(truth, cohort).probability
    monkeypatch.setattr(staging, "_MOST_FEATURES", 100)
    for kept in (cohort.is_first, (cohort.subject_of % 3 == 1) & (cohort.time < 4)):
        some = staged(truth, cohort.select_visits(kept)).probability
        np.testing.assert_allclose(some, everyone[:, kept], atol=1e-10)


def test_likelihoods_of_zero_rule_paths_out(whole_beam):
    truth, cohort = problem("gpg", 4, 3, missing=0, lasts=0.5)
    assert errors(truth, cohort).max() < 1e-9
    cohort.values[1][:3] = 2, 0, 0
    found = staged(truth, cohort, retrospective=True)
    assert np.isneginf(found.log_likelihood).tolist() == [True, False, False, False]
    assert found.known[:4].tolist() == [True, False, False, True]
    assert np.isfinite(found.probability).all()


@pytest.mark.parametrize("n_visits", [1, 3])
def test_a_wild_value_leaves_probabilities(n_visits):
    truth, cohort = problem("zofg", 6, n_visits, missing=0, lasts=0.5)
    cohort.values[0][::2] = np.resize([1e9, -1e9, 60], cohort.n_visits // 2)
    found = staged(truth, cohort, retrospective=True)
    assert np.isfinite(found.log_likelihood).all()
    np.testing.assert_allclose(found.probability.sum(axis=(0, 2)), 1)


@pytest.mark.parametrize("kinds", ["gzggz", "ggggg"])
def test_draws_are_averaged(kinds):
    truth, cohort = problem(kinds, 20, subtypes=2)
    draws = [problem(kinds, 1, seed=seed, subtypes=2)[0].parameters for seed in range(4)]
    each = [staged(replace(truth, parameters=draw), cohort) for draw in draws]
    np.testing.assert_allclose(
        staged(truth, cohort, draws=draws).probability,
        np.mean([one.probability for one in each], axis=0),
        atol=1e-10,
    )
    np.testing.assert_allclose(
        np.exp(staging.log_predictive(truth.models, draws, cohort, noise=truth.noise)),
        np.mean([np.exp(one.log_likelihood) for one in each], axis=0),
    )


@pytest.mark.parametrize("n_visits", [1, 3])
def test_each_group_has_its_own_weights(n_visits):
    truth, cohort = problem("gogg", 10, n_visits, lasts=0.5)
    weights, group = np.random.default_rng(1).dirichlet(np.ones(6), (1, 2)), np.arange(10) % 2

    def found(weights, group=None):
        parameters = truth.parameters.with_stage_prior(weights=weights)
        return staging.log_likelihoods(truth.models, parameters, truth.noise, cohort, group)

    expected = np.where(group, found(weights[:, 1:]), found(weights[:, :1]))
    np.testing.assert_allclose(found(weights, group), expected)


@pytest.mark.parametrize(
    ("low", "high"),
    [(-np.inf, -40), (-np.inf, 1), (-1, 2), (3, 3.00001), (8, 9), (29, np.inf), (35, 35.5)],
)
def test_moments_of_a_truncated_normal(low, high):
    log_mass, mean, lost = truncated_normal(low, high)
    assert log_mass == pytest.approx(log_normal_mass(low, high), abs=1e-4)
    assert mean == pytest.approx(truncnorm.mean(low, high), abs=1e-3)
    assert 1 - lost == pytest.approx(truncnorm.var(low, high), abs=2e-3)
