from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.stats import kendalltau, sem
from sklearn.base import clone
from typer.testing import CliRunner

import dpmstat as dpm
from dpmstat.cli import app
from dpmstat.models.agreement import assignment_agreement, order_agreement
from dpmstat.models.base import design_of
from dpmstat.models.folds import assign_folds
from dpmstat.selection import choosing

QUICK = {"method": "classic", "n_jobs": 1}
SIM = dpm.simulate.cohort(300, subtypes=2, binary=6, separation=3)
MODEL = dpm.SuStaIn(SIM.formula, **SIM.roles, **QUICK)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_true_count_is_found(count):
    sim = dpm.simulate.cohort(600, subtypes=count, binary=8, separation=3)
    model = dpm.SuStaIn(sim.formula, **sim.roles, n_starts=8, n_jobs=1)
    choice = dpm.choose_subtypes(model, sim.data, count + 1, 3)
    assert choice.best == count
    assert choice.table["similarity"][count - 1] > 0.9


def test_timelines_have_their_subtypes_chosen_too():
    sim = dpm.simulate.visits(200, subtypes=2, binary=5, separation=3)
    choice = dpm.choose_subtypes(dpm.TEBM(sim.formula, **sim.roles, **QUICK), sim.data, 2, 2)
    assert (choice.best, choice.n_subjects) == (2, 200)
    assert "raise max_subtypes" in repr(choice)


def test_the_table_equals_a_plain_loop_over_folds():
    folds = assign_folds(SIM.data, design_of(MODEL, SIM.data), 3, seed=0)
    held_out = np.empty((2, len(folds)))
    seeds = np.random.SeedSequence(0).generate_state(3) >> 1  # a fold's score varies by 15 with it
    for count, fold in np.ndindex(2, 3):
        model = clone(MODEL).set_params(
            n_subtypes=count + 1, n_samples=1800, random_state=int(seeds[fold])
        )
        fit, each = model.fit(SIM.data[folds != fold]).result_, []
        for position, fractions in zip(fit.draws.position, fit.draws.fractions, strict=True):
            model.result_ = replace(fit, position=position, fractions=fractions)
            each.append(np.exp(model.score_samples(SIM.data[folds == fold])))
        held_out[count, np.flatnonzero(folds == fold)[each[0].index]] = np.log(np.mean(each, 0))
    choice = dpm.choose_subtypes(MODEL, SIM.data, 2, 3)
    assert_allclose(choice.table["cvic"], -2 * held_out.sum(axis=1), rtol=1e-3)
    assert_allclose(choice.table["standard_error"], [sem(held_out[0] - held_out[1]), 0], rtol=3e-2)
    drawn = choice.plot().axes[1].lines[0].get_ydata()
    assert_allclose(drawn, choice.plot_data()["order_agreement"])
    assert np.ptp(np.bincount(folds[SIM.data["dx"] == "AD"])) <= 1


def trial(log_likelihoods):
    counts = range(1, len(log_likelihoods) + 1)
    orders = [np.tile([1.0, 2, 3], (count, 1)) for count in counts]
    return choosing._SubtypeFold(np.array(log_likelihoods, float), orders, 1 / np.array(counts))


def chosen(fold):
    return choosing._choice([fold] * 2, (), None, None, None)


@pytest.mark.parametrize(
    ("log_likelihoods", "best"),
    [
        ([[-2, -2], [-1, -1.95]], 1),  # a gain of 1.9 standard errors
        ([[-2, -2], [-1, -1.9]], 2),  # and of 2.1
        ([[-2, -2], [-1, -1.5], [4, -3]], 2),  # the highest is too noisy to beat anything
        ([[-9, -9], [-1, -4], [-3, -1]], 2),
        ([[-9, -9], [-1.2, -4.1], [-1, -4]], 3),
        ([[-1, -2], [-1, -2 + 1e-9]], 1),
        ([[-1, -2], [-0.97, -1.97]], 1),
        ([[-np.inf, -1, -np.inf], [-5, -5, -np.inf]], 2),
    ],
)
def test_the_choice_is_the_smallest_that_none_beats_by_two_paired_standard_errors(
    log_likelihoods, best
):
    assert chosen(trial(log_likelihoods)).best == best


@pytest.mark.parametrize(("gain", "weak"), [(0.5, True), (1, False)])
def test_a_subtype_that_barely_lowers_the_cvic_is_called_weak(gain, weak):
    choice = chosen(trial([[-5, -4], [gain - 5, gain - 4]]))
    assert choice.best == 2
    assert (f"only {8 * gain:.1f} below" in repr(choice)) == weak


def test_a_count_that_leaves_a_subtype_empty_is_not_chosen():
    better = trial([[-2.0] * 100, [-1.9] * 100])
    choice = chosen(better._replace(smallest=np.array([1, 6e-5])))
    assert choice.best == 1 and "empty" in str(choice)
    assert chosen(better._replace(smallest=np.array([1, 0.02]))).best == 2


def test_similarity_is_kendalls_tau_of_matched_subtypes():
    one, other = np.array([[1.0, 2, 2, 3], [4, 3, 2, 1]]), np.array([[4.0, 3, 1, 2], [1, 2, 3, 4]])
    expected = (kendalltau(one[0], other[1])[0] + kendalltau(one[1], other[0])[0]) / 2
    assert order_agreement([one, other]) == pytest.approx(expected)


def test_assignments_agree_whatever_the_numbering_and_without_the_unassigned():
    one = np.array([1, 1, 2, 2, np.nan, 1])
    assert assignment_agreement(one, np.array([2, 2, 1, 1, 1, np.nan])) == 1
    assert assignment_agreement(one[:4], np.array([1.0, 2, 1, 2])) == pytest.approx(-0.5)


def test_halves_agree_on_true_subtypes_and_not_on_a_surplus():
    data = dpm.simulate.cohort(800, subtypes=2, binary=6, separation=3).data
    table = dpm.choose_subtypes(MODEL, data, 4, 2).table
    for agreement in (table["order_agreement"], table["assignment_agreement"]):
        assert agreement[1] > max(0.9, agreement[3])


def test_an_interrupted_choice_resumes_to_the_same_table(tmp_path, monkeypatch):
    expected, fit_fold, fits = dpm.choose_subtypes(MODEL, SIM.data, 2, 4), choosing.fit_fold, []

    def interrupted(*arguments, **settings):
        fits.append(None)
        if len(fits) == 3:
            raise KeyboardInterrupt
        return fit_fold(*arguments, **settings)

    monkeypatch.setattr(choosing, "fit_fold", interrupted)
    with pytest.raises(KeyboardInterrupt):
        dpm.choose_subtypes(MODEL, SIM.data, 2, 4, checkpoint=tmp_path)
    resumed = dpm.choose_subtypes(MODEL, SIM.data, 2, 4, checkpoint=tmp_path)
    assert_frame_equal(resumed.table, expected.table, check_exact=True)
    assert len(fits) == 4 + 1 + 2  # the folds, the one cut short, and the halves


def test_row_order_changes_nothing():
    one, other = (dpm.choose_subtypes(MODEL, t, 2, 3).table for t in (SIM.data, SIM.data[::-1]))
    assert_frame_equal(one, other, check_exact=True)


def test_a_failed_fold_is_counted_and_reported(monkeypatch):
    fit_fold, outcomes = choosing.fit_fold, iter([1, 0, 1, 0, 1])
    monkeypatch.setattr(
        choosing, "fit_fold", lambda *a, **k: 1 / next(outcomes) and fit_fold(*a, **k)
    )
    with pytest.warns(UserWarning, match="1 of 3 folds could not be fitted"):
        choice = dpm.choose_subtypes(MODEL, SIM.data, 2, 3)
    assert (choice.n_subjects, len(choice.failures)) == (200, 1)
    assert "1 of 3 folds" in repr(choice)
    assert choice.table["order_agreement"].isna().all() and "not compared" in repr(choice)


@pytest.mark.parametrize(
    ("model", "most", "message"),
    [
        (dpm.EBM(SIM.formula, **SIM.roles), 2, "EBM has no subtypes"),
        (clone(MODEL).set_params(order=SIM.order), 2, "order= fixes"),
        (MODEL, 1, "max_subtypes=1"),
        (MODEL, 40, "cannot support"),
    ],
)
def test_impossible_choices_are_explained(model, most, message):
    with pytest.raises(dpm.DataError, match=message):
        dpm.choose_subtypes(model, SIM.data, most)


def test_the_command_gives_the_same_table(tmp_path):
    SIM.data.to_csv(tmp_path / "in.csv", index=False)
    options = "--diagnosis dx --control CN --case AD --method classic --n-jobs 1"
    files = [tmp_path / "in.csv", "--out", tmp_path / "out.csv", "--plot", tmp_path / "out.png"]
    command = ["choose-subtypes", *map(str, files), "--formula", SIM.formula, *options.split()]
    done = CliRunner().invoke(app, [*command, "--max-subtypes", "2", "--folds", "3"])
    assert "2 subtypes" in done.stdout
    expected = dpm.choose_subtypes(MODEL, SIM.data, 2, 3).table
    assert_frame_equal(dpm.read_table(tmp_path / "out.csv"), expected)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("split", "best"), [(0, 1), (3, 2)])
def test_curves_have_their_subtypes_chosen_too(split, best):
    sim = dpm.simulate.sigmoids(150, markers=4, n_visits=3, split=split, mse=1.0)
    model = dpm.DPMoSt(sim.formula, **sim.roles, n_starts=2, n_jobs=1)
    assert dpm.choose_subtypes(model, sim.data, 3, 3).best == best
