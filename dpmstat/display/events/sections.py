"""The summary of an event model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dpmstat.data.limits import LEAST_CELL
from dpmstat.display import account, checks
from dpmstat.display.checks import Check
from dpmstat.display.events import facts, noise
from dpmstat.display.summary import Section, Summary
from dpmstat.display.text import count, intervals, listing
from dpmstat.results.events import EventFit

_TITLES = {
    "EBM": "Event-based model (EBM)",
    "SuStaIn": "Subtype and stage inference (SuStaIn)",
    "TEBM": "Temporal event-based model (TEBM)",
}
_METHODS = {
    "joint": "joint (markers, stage weights and order fitted together)",
    "classic": "classic (the published estimator: markers fitted first, then frozen)",
}
_UNCERTAINTY = {
    "sampler": "sampled orders",
    "bootstrap": "the bootstrap, with everything refitted",
    "fixed": "none, as the order was given",
    "none": "none, as the sampler was skipped",
}
_MARKER_GUIDE = {
    "kind": "gmm is a mixture of two Gaussians. warped is one on a scale that is smoothly "
    "stretched to suit skew, floors and ceilings. kde is a mixture of two kernel densities.",
    "separation": "The chance that a fitted abnormal value is worse than a normal one.",
    "misreading": "How often one value points to another level than the true one.",
    "signal": "The log-likelihood gained by predicting the marker from the stage that the other "
    "markers give. Where it is too small, the marker is not informative.",
}
_NOISE_GUIDE = {
    "shared": "The share of its noise that the other markers' noise predicts, at the same visit.",
    "lasting": "The share of its noise that stays with the subject from visit to visit.",
    "drift": "How fast it goes on worsening after its event, in SDs of its abnormal values by "
    "unit of time.",
}
_SMALL_SUBTYPE = 20
_LEAST_AUC = 0.6
_LEAST_SHARED = 0.01


def summarise(fit: EventFit) -> Summary:
    sections = [
        *checks.heading(fit),
        _overview(fit),
        *_subtypes(fit),
        *(_order(fit, order) for order in facts.orders(fit)),
        *_ties(fit),
        _markers(fit),
        *_noise(fit),
        account.section(fit.design),
        checks.section([*checks.convergence(fit), *_checks(fit)]),
    ]
    return Summary(_TITLES.get(fit.model, fit.model), sections)


def _overview(fit: EventFit) -> Section:
    n_markers, method = len(fit.design.markers), str(fit.settings.get("method"))
    lines = {
        "Formula": "; ".join(fit.design.formula),
        "Method": _METHODS.get(method, method),
        "Size": f"{count(fit.design.account.n_subjects, 'subject')}, "
        f"{count(n_markers, 'marker')}, {count(len(fit.events), 'event')}",
        "Log-likelihood": f"{fit.log_likelihood:,.2f}",
        "Uncertainty of order": _UNCERTAINTY[fit.uncertainty],
    }
    if not fit.settings.get("fit_controls", True):
        lines["Controls"] = "inform the markers only"
    return Section(facts=lines)


def _subtypes(fit: EventFit) -> Iterator[Section]:
    if len(fit.fractions) == 1:
        return
    assigned = fit.stage_counts.sum(axis=(0, 2))
    table = pd.DataFrame({
        "subtype": np.arange(1, len(fit.fractions) + 1),
        "fraction": fit.fractions,
        "expected": np.rint(fit.fractions * fit.design.account.n_subjects).astype(int),
        "assigned": assigned[1:],
        "begins with": [listing(order["meaning"].iloc[:2]) for order in facts.orders(fit)],
    })  # fmt: skip
    notes = [
        "expected is the fraction as a number of subjects, including those who cannot be placed. "
        "assigned counts only the subjects whose likeliest subtype it is.",
        f"Subjects with no subtype (at stage 0, or all fit equally): {assigned[0]:,}. Under "
        f"{LEAST_CELL} subjects of one diagnosis and subtype are counted with others.",
    ]
    if fit.submodels:
        fits = (*fit.submodels, fit)
        path = [f"{each.log_likelihood:,.1f} with {len(each.fractions)}" for each in fits]
        falls = (np.diff([round(each.log_likelihood, 1) for each in fits]) < 0).any()
        notes.append(
            f"Log-likelihood by number of subtypes: {', '.join(path)}. "
            + "Where it falls, the added subtype did not improve the fit. " * bool(falls)
            + "It is of the training data, so a rise does not show that a subtype is real: "
            "choose_subtypes() tests that."
        )
    yield Section("Subtypes", table=table, notes=notes)


def _order(fit: EventFit, order: pd.DataFrame) -> Section:
    table = order[["position", "event"]].copy()
    if facts.is_sampled(fit):
        table["95% positions"] = _intervals(order, "position")
    heading, subtype = "Timeline" if fit.timeline else "Order of events", order["subtype"].iloc[0]
    heading += f", subtype {subtype}" if len(fit.fractions) > 1 else ""
    if fit.timeline is None:
        return Section(heading, table=table.join(order["meaning"]))
    return Section(
        heading,
        {"First to last event": facts.duration(fit, order)},
        table.join(_times(order)).join(order["meaning"]),
        list(_time_notes(fit, order)),
    )


def _intervals(order: pd.DataFrame, column: str) -> list[str]:
    return intervals(order[column], order[f"{column}_lower"], order[f"{column}_upper"])


def _times(order: pd.DataFrame) -> pd.DataFrame:
    """The wait before the first event is not part of the disease, so a note gives it instead."""
    later = order[order["position"] > 1]
    waits = pd.DataFrame({"wait": later["sojourn"], "95% waits": _intervals(later, "sojourn")})
    times = pd.DataFrame({"time": order["time"], "95% times": _intervals(order, "time")})
    return times.join(waits)


def _time_notes(fit: EventFit, order: pd.DataFrame) -> Iterator[str]:
    yield (
        f"The wait before the first event, {facts.length(fit, order['sojourn'].iloc[0])}, depends "
        "on how many non-progressing subjects were recruited; it is not part of the timeline."
    )
    if order["subtype"].iloc[0] == len(fit.fractions):
        if fit.resampled:
            basis = "are bootstrap (BCa)"
        elif facts.has_posterior_times(fit):
            basis = "are the posterior's"
        else:
            basis = "are robust by subject, for this order"
        yield f"A wait is the mean time since the position before. Intervals of time {basis}."


def _ties(fit: EventFit) -> Iterator[Section]:
    if not fit.settings.get("simultaneous"):
        return
    rows = [(s, at, "; ".join(events), p) for s, at, events, p in facts.tied_groups(fit)]
    table = pd.DataFrame(
        rows, columns=["subtype", "position", "events", "weakest tie's probability"]
    )
    table = table.iloc[:, int(len(fit.fractions) == 1) : 3 + facts.is_sampled(fit)]
    lines = {"Groups": str(len(table) or "none: the events come one at a time")}
    if fit.serial_log_likelihood is not None:
        gain = fit.log_likelihood - fit.serial_log_likelihood
        lines["Best serial order"] = f"log-likelihood {fit.serial_log_likelihood:,.2f}"
        fewer = count(fit.position.size - fit.position.max(axis=1).sum(), "stage")
        lines["This order, against it"] = f"{gain:+,.2f}, with {fewer} fewer"
    yield Section("Simultaneous events", lines, table if rows else None)


def _markers(fit: EventFit) -> Section:
    table = fit.marker_table().round({"misreading": 3, "signal": 1})
    table = table.drop(columns=list(_NOISE_GUIDE), errors="ignore")
    if table["misreading"].isna().all():
        table = table.drop(columns="misreading")
    guide = {name: text for name, text in _MARKER_GUIDE.items() if name in table}
    return Section("Markers", table=table, guide=guide)


def _noise(fit: EventFit) -> Iterator[Section]:
    """Without the columns that are 0, or all but, for every marker."""
    table = fit.marker_table().round({"shared": 3, "lasting": 3})
    if table["shared"].max() < _LEAST_SHARED:
        table = table.drop(columns="shared")
    guide = {name: text for name, text in _NOISE_GUIDE.items() if np.any(table.get(name, 0))}
    if notes := list(noise.in_words(fit)):
        shown = table[["marker", *guide]] if guide else None
        yield Section("Noise", table=shown, notes=notes, guide=guide)


_NO_TIMELINE = Check(
    "Waits",
    "none informed by the data",
    False,
    "The follow-up is too short to support a timeline, so its times mostly restate the prior.",
    "Quote the order alone, or fit a curve model, which follows gradual change.",
)


def _checks(fit: EventFit) -> Iterator[Check]:
    converged = bool(fit.diagnostics.get("converged", True))
    if not converged or ("converged" in fit.diagnostics and fit.settings["method"] == "classic"):
        yield _em_check(converged)
    yield _marker_check(fit)
    if (auc := facts.case_control_auc(fit)) is not None:
        yield _staging_check(auc)
    if len(fit.fractions) > 1:
        yield checks.smallest_subtype(fit, _SMALL_SUBTYPE)
    if fit.timeline is not None:
        yield _wait_check(facts.barely_observed(fit)) if fit.timeline.is_supported else _NO_TIMELINE


def _em_check(converged: bool) -> Check:
    return Check(
        "EM",
        "converged" if converged else "stopped early",
        converged,
        "EM ran out of rounds, so some densities, weights or waits were still moving.",
        "The data hardly fix them: fit fewer subtypes, drop weak markers, or keep sojourn_prior.",
    )


def _marker_check(fit: EventFit) -> Check:
    weak, total = facts.uninformative(fit), len(fit.design.markers)
    return Check(
        "Markers",
        f"{total - len(weak)} of {total} informative",
        not weak,
        f"Little links {listing(weak) or 'a marker'} to the other markers.",
        "Do not interpret such a marker's position; check its direction, or drop it.",
    )


def _staging_check(auc: float) -> Check:
    return Check(
        "Staging",
        f"AUC {auc:.2f} for cases against controls, in training",
        auc >= _LEAST_AUC,
        "Stage hardly tells cases from controls, so the order may describe something else.",
        "Check the labels and directions, and adjust for what else drives the markers.",
    )


def _wait_check(weak: list[str]) -> Check:
    return Check(
        "Waits",
        f"{len(weak)} barely observed" if weak else "all informed by the data",
        not weak,
        f"Few subjects were seen to cross the stage before: {listing(weak) or 'an event'}.",
        "Quote such a wait only with its interval; if it is short, try simultaneous=True.",
    )
