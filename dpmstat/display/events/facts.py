"""Quantities that both the summary and the report's prose state."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from dpmstat.arrays import Ints
from dpmstat.display.text import interval, number
from dpmstat.results import events
from dpmstat.results.events import EventFit
from dpmstat.results.meanings import event_meanings


def orders(fit: EventFit) -> list[pd.DataFrame]:
    """The event table of each subtype."""
    return [rows for _, rows in fit.event_table().groupby("subtype")]


def steps(order: pd.DataFrame) -> list[list[str]]:
    """What happens at each position."""
    return [list(rows["meaning"]) for _, rows in order.groupby("position")]


def tied_groups(fit: EventFit) -> Iterator[tuple[int, int, list[str], float]]:
    """Subtype, position, what happens there, and the probability of its least certain tie."""
    meanings = list(event_meanings(fit.design).values())
    for subtype, order in enumerate(fit.position):
        for position in np.flatnonzero(np.bincount(order) > 1):
            members = np.flatnonzero(order == position)
            weakest = min(fit.tie_probability[subtype, a, b] for a, b in combinations(members, 2))
            yield subtype + 1, int(position), [meanings[event] for event in members], weakest


def is_sampled(fit: EventFit) -> bool:
    """Whether the fit says how certain its order is."""
    return fit.uncertainty in ("sampler", "bootstrap")


def has_posterior_times(fit: EventFit) -> bool:
    """Whether a timeline's intervals came from the joint sampler, and not from Wald's method.

    A joint timeline in a file of format 1 has Wald's, and does not round its stages.
    """
    return fit.timeline is not None and fit.rounds_stage


def stage_counts(fit: EventFit, labels: tuple[str, ...]) -> Ints:
    """[stage]: training subjects with one of these labels at the first visit."""
    return np.asarray(fit.stage_counts[np.isin(fit.labels, labels)].sum(axis=(0, 1)))


def case_control_auc(fit: EventFit) -> float | None:
    """As recorded or, for a file of format 1, from its counts."""
    if fit.auc is not None:
        return fit.auc
    return events.case_control_auc(fit.labels, fit.stage_counts, fit.design.roles)


def uninformative(fit: EventFit) -> list[str]:
    markers = fit.marker_table()
    return list(markers["marker"][~markers["informative"]])


def barely_observed(fit: EventFit) -> list[str]:
    """The meanings of the events, after the first, whose wait the data hardly inform."""
    table = fit.event_table()
    return list(table["meaning"][~table["informed"] & (table["position"] > 1)].unique())


def duration(fit: EventFit, order: pd.DataFrame) -> str:
    """From the first event to the last, with its interval."""
    last = order.iloc[-1]
    limits = interval(last["time_lower"], last["time_upper"])
    return f"{length(fit, last['time'])} (95% interval {limits})"


def unit(fit: EventFit) -> str:
    """One unit of time, as in "year" or "unit of age"."""
    name = fit.design.time_unit
    singular = name.lower().removesuffix("s")
    return singular if singular in ("hour", "day", "week", "month", "year") else f"unit of {name}"


def length(fit: EventFit, time: float) -> str:
    """A length of time with its unit, as in "2.5 years" or "2.5 units of age"."""
    noun, space, rest = unit(fit).partition(" ")
    return f"{number(time)} {noun}s{space}{rest}"
