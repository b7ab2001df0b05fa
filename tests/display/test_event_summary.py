from dataclasses import replace

import numpy as np
import pytest

import dpmstat as dpm
from dpmstat.display.events import findings, methods
from dpmstat.display.family import summarise
from dpmstat.events.estimate import classic as classic_estimator
from dpmstat.markers import classic
from dpmstat.results.base import Resampled


def section(fit, heading):
    return next(part for part in summarise(fit).sections if part.heading == heading)


def test_the_summary_names_the_method_and_accounts_for_every_row(fitted):
    fit = fitted.model("ebm").result_
    assert section(fit, "").facts["Method"].startswith("joint")
    rows = section(fit, "Data").facts
    assert int(rows["Visits after baseline"]) + int(rows["Visits fitted"]) == len(fitted.data)
    assert "One baseline a subject: the first visit." in section(fit, "Data").notes


def test_ties_are_shown_as_groups_and_compared_with_the_serial_order(fitted):
    fit = fitted.model("ebm").result_
    order = {"b0": 1, "b1": 1, "z0:1": 2, "z0:2": 3, "o0:1": 4, "o0:2": 5}
    position = np.array([[order[event] for event in fit.events]])
    fit = replace(fit, position=position, log_likelihood=-10.0, serial_log_likelihood=-12.5)
    ties = section(fit, "Simultaneous events")
    assert list(ties.table["events"]) == ["adjusted b0 falls; adjusted b1 falls"]
    assert ties.facts["This order, against it"] == "+2.50, with 1 stage fewer"
    told = "adjusted b0 falls and adjusted b1 falls together, then adjusted z0 passes 1, then"
    assert f"order is: {told} adjusted z0 passes 2" in findings(fit)[0]


def test_a_timeline_keeps_the_first_wait_out_of_its_table(fitted):
    model = fitted.model("tebm")
    timeline, events = (
        section(model.result_, "Timeline, subtype 2"),
        model.events_.query("subtype == 2"),
    )
    assert timeline.table["wait"].sum() == pytest.approx(events["time"].max())
    assert "depends on how many non-progressing subjects" in timeline.notes[0]


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"starts_at_best": 1}, "Raise n_starts"),
        ({"effective_samples": 30}, "intervals are rough"),
        ({"r_hat": 1.2}, "chains disagree"),
        ({"r_hat": float("inf"), "order_changes": 0}, "chains disagree"),
        ({"r_hat": float("nan"), "order_changes": 0, "n_samples": 50}, "too few samples"),
        ({"converged": 0}, "ran out of rounds"),
    ],
)
def test_a_failed_check_and_only_that_gives_its_remedy(change, remedy, fitted):
    sound = {
        "n_starts": 9,
        "starts_at_best": 5,
        "n_samples": 9000,
        "effective_samples": 900,
        "r_hat": 1,
    }
    fit = fitted.model("ebm").result_
    before, after = (
        section(replace(fit, diagnostics=d), "Checks").warnings for d in (sound, sound | change)
    )
    (added,) = set(after) - set(before)
    assert remedy in added


def test_em_that_runs_out_of_rounds_is_recorded(fitted, monkeypatch):
    roles = {"subject": "id", "time": "years", "diagnosis": "dx", "control": "CN", "case": "AD"}
    model = dpm.TEBM("kde(b0) + kde(b1)", method="classic", n_samples=0, n_starts=2, **roles)
    assert model.fit(fitted.data).diagnostics_["converged"]
    for module in (classic_estimator, classic):
        with monkeypatch.context() as patch:
            patch.setattr(module, "MOST_ROUNDS", 1)
            fit = model.fit(fitted.data).result_
        assert section(fit, "Checks").facts["EM"] == "stopped early (needs attention)"


def test_failed_resamples_are_counted_with_their_cause(fitted):
    resampled = Resampled(n_resamples=50, failures=("too few controls",) * 3)
    checks = section(replace(fitted.model("ebm").result_, resampled=resampled), "Checks")
    assert checks.facts["Bootstrap"] == "47 of 50 resamples fitted (needs attention)"
    assert any("too few controls" in warning for warning in checks.warnings)


def test_methods_cite_what_the_model_used_and_no_more(fitted):
    def cited(name):
        return {reference.split()[0] for reference in methods(fitted.model(name).result_)[1]}

    assert cited("ebm") - cited("tebm") == {"Fonteijn", "Parker"}
    assert cited("tebm") - cited("ebm") == {"Wijeratne"}
