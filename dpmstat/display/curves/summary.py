"""The summary of a curve model."""

from collections.abc import Iterator

import pandas as pd

from dpmstat.display import account, checks
from dpmstat.display.checks import Check
from dpmstat.display.summary import Section, Summary
from dpmstat.display.text import count, interval, listing
from dpmstat.results.curves import CurveFit

_LEAST_SEPARATION = 0.5
_SMALL_SUBTYPE = 10


def summarise(fit: CurveFit) -> Summary:
    sections = [
        *checks.heading(fit),
        _model(fit),
        _events(fit),
        _markers(fit),
        account.section(fit.design),
    ]
    return Summary(_title(fit), [*sections, checks.section(_checks(fit))])


def intervals_from(fit: CurveFit) -> str:
    if fit.resampled:
        return f"a bootstrap of {count(fit.resampled.n_resamples, 'resample')} of subjects"
    return "" if fit.mixture else "Laplace's approximation to the posterior"


def origin(fit: CurveFit) -> str:
    if fit.scales.shifted:
        return "0 is where the average subject stood at the first visit"
    return f"as given in {fit.design.roles.time}"


def _title(fit: CurveFit) -> str:
    if fit.model == "GPPM":
        return "GPPM: monotone trajectories"
    return f"DP-MoSt: sigmoid trajectories with {count(len(fit.fractions), 'subtype')}"


def _model(fit: CurveFit) -> Section:
    span = interval(*fit.description.times[[0, -1]])
    facts = {
        "Formula": "; ".join(fit.design.formula),
        "Method": fit.settings["method"],
        "Disease time": f"{span} ({fit.design.time_unit}); {origin(fit)}",
        "Log-likelihood": f"{fit.log_likelihood:,.1f}",
    }
    if len(fit.fractions) > 1:
        facts["Subtypes"] = ", ".join(f"{k}: {f:.0%}" for k, f in enumerate(fit.fractions, 1))
    return Section("", facts)


def _events(fit: CurveFit) -> Section:
    events, source = fit.event_table(), intervals_from(fit)
    several = fit.parameters.split.any()
    events = events if several else events[events["subtype"] == 1]
    table = events[["subtype"] * int(several) + ["position", "marker", "time"]].copy()
    notes = [f"Intervals are from {source}." if source else "For intervals, call bootstrap()."]
    if source:
        table["95% interval"] = list(map(interval, events["time_lower"], events["time_upper"]))
    table["meaning"] = events["meaning"]
    if outside := _at_the_edge(fit, events):
        notes.append(
            f"The fastest change of {listing(outside)} lies at or past the edge of the times that "
            "the cohort covers, so its time is only a bound or an extrapolation."
        )
    return Section("Times of fastest change", table=table, notes=notes)


def _at_the_edge(fit: CurveFit, events: pd.DataFrame) -> list[str]:
    inside = events["time"].between(*fit.description.times[[1, -2]])
    return list(dict.fromkeys(events["marker"][~inside]))


def _markers(fit: CurveFit) -> Section:
    table = fit.marker_table().drop(columns="kind")
    unused = [
        name
        for name in ("offset_sd", "drift_sd", "split_probability")
        if name in table and not table[name].any()
    ]
    guide = {
        "separation": "How far the curve moves, in SDs of subjects around it.",
        "noise sd": "Of one measurement, in the marker's units.",
        "offset sd": "Of a subject's distance from the curve at the first visit.",
        "drift sd": "Of the change in that distance over one unit of time.",
    }
    notes = ["The priors act on (value - zero) / scale, on which each sigmoid starts at 0."]
    shown = table.drop(columns=unused).rename(columns=lambda name: name.replace("_", " "))
    shown = shown.round({"split probability": 3})
    return Section("Markers", table=shown, notes=notes if fit.mixture else [], guide=guide)


def _checks(fit: CurveFit) -> Iterator[Check]:
    yield from checks.convergence(fit)
    converged, markers = bool(fit.diagnostics["converged"]), fit.marker_table()
    yield Check(
        "Optimiser",
        "converged" if converged else "stopped early",
        converged,
        "The optimiser ran out of steps, so the curves may be off their best.",
        "Look for outliers, transform skewed markers, or fit fewer subtypes.",
    )
    flat = list(markers["marker"][markers["separation"] < _LEAST_SEPARATION])
    yield Check(
        "Markers that change",
        f"{len(markers) - len(flat)} of {len(markers)}",
        not flat,
        f"The curve of {listing(flat) or 'a marker'} is nearly flat, so its timing means little.",
        "Check its worse=, or drop it.",
    )
    if len(fit.fractions) > 1:
        yield from _subtype_checks(fit)


def _subtype_checks(fit: CurveFit) -> Iterator[Check]:
    split = fit.parameters.split
    yield Check(
        "Split markers",
        f"{split.sum()} of {len(split)}",
        bool(split.any()),
        "No marker splits, so the data give no support for these subtypes.",
        "Fit fewer; choose_subtypes() compares the counts.",
    )
    yield checks.smallest_subtype(fit, _SMALL_SUBTYPE)
