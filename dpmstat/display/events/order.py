"""Plots of the order of events: positions, ties, the timeline and the sampler's trace."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dpmstat.display import style
from dpmstat.display.events.parts import (
    heat_map,
    label_rows,
    labels_of,
    rows_height,
    rows_width,
    scale_bar,
    subtype_panels,
    with_meanings,
    with_subtypes,
)
from dpmstat.display.text import nth
from dpmstat.results.meanings import marker_meanings

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from dpmstat.arrays import Floats
    from dpmstat.results.events import EventFit

_LEVEL_COLOURS = (style.BLUE, style.ORANGE, "#882255", style.GREEN, style.BLACK)


def position_table(fit: EventFit) -> pd.DataFrame:
    """`positions_`, with each event's marker, meaning and level, and whether it is the reported
    position. `label` lists the marker's events, and `key` says which of them this is."""
    levels = {e: n for marker in fit.design.markers for n, e in enumerate(marker.events, 1)}
    events = fit.event_table()[["subtype", "event", "marker", "meaning", "position"]]
    table = fit.position_table().merge(events.rename(columns={"position": "reported"}))
    table["level"] = table["event"].map(levels)
    table["label"] = table["marker"].map(marker_meanings(fit.design))
    table["key"] = [f"{nth(level)} event" for level in table["level"]]
    table["reported"] = table["reported"] == table["position"]
    last = table["position"][table["reported"] | (table["probability"] > 0.001)].max()
    return with_subtypes(fit, table[table["position"] <= last].reset_index(drop=True))


@style.styled
def draw_positions(table: pd.DataFrame) -> Figure:
    markers, last = list(table["marker"].unique()), table["position"].max()
    fills = _level_fills(table["level"].max())
    labels = labels_of(table, "marker", "label")
    figure, panels = subtype_panels(table, labels, last)
    for axes, rows in panels:
        heat_map(axes, _blend(rows, markers, fills), labels, first=1)
        chosen = rows[rows["reported"]]
        (dot,) = axes.plot(
            chosen["position"], pd.Index(markers).get_indexer(pd.Index(chosen["marker"])), "o",
            color="white", mec="black", mew=0.6, ms=min(4, max(1.8, 150 / last / len(panels))),
        )  # fmt: skip
        axes.set_xlabel("Position in the order")
    scale_bar(figure, "Probability", fills[1] if len(fills) == 1 else style.BLACK)
    keys = dict(zip(table["level"], table["key"], strict=True))
    levels = {keys[level]: fill for level, fill in fills.items() if len(fills) > 1}
    style.legend(figure, style.swatches(levels) | {"reported position": dot})
    return figure


def _level_fills(n_levels: int) -> dict[int, Any]:
    levels = range(1, n_levels + 1)
    if n_levels > len(_LEVEL_COLOURS):
        return style.shades(levels)
    return dict(zip(levels, _LEVEL_COLOURS, strict=False))


def _blend(rows: pd.DataFrame, markers: list[str], fills: dict[int, Any]) -> Floats:
    """[marker, position, RGB]: white, tinted by each level in proportion to its probability."""
    from matplotlib.colors import to_rgb

    ink = 1 - np.array([to_rgb(fill) for fill in fills.values()])[rows["level"] - 1]
    image = np.ones((len(markers), rows["position"].max(), 3))
    cells = pd.Index(markers).get_indexer(pd.Index(rows["marker"])), rows["position"] - 1
    np.subtract.at(image, cells, ink * rows[["probability"]].to_numpy())
    return image.clip(0, 1)


def tie_table(fit: EventFit) -> pd.DataFrame:
    return with_subtypes(fit, with_meanings(fit, fit.tie_table()))


@style.styled
def draw_ties(table: pd.DataFrame) -> Figure:
    events, labels = list(table["event"].unique()), labels_of(table, "event", "meaning")
    figure, panels = subtype_panels(table, labels, len(events), below=0.06 * max(map(len, events)))
    for axes, rows in panels:
        grid = rows.pivot(index="event", columns="other", values="probability").loc[events, events]
        heat_map(axes, np.where(np.eye(len(events)), np.nan, grid), labels, first=0)
        axes.set_xticks(range(len(events)), events, rotation=90)
        axes.tick_params("x", labelsize=min(8.5, 380 / len(events) / min(len(panels), 3)))
    scale_bar(figure, "Probability of a tie")
    return figure


def timeline_table(fit: EventFit) -> pd.DataFrame:
    return with_subtypes(fit, fit.event_table()).assign(unit=fit.design.time_unit)


@style.styled
def draw_timeline(table: pd.DataFrame) -> Figure:
    groups, events = table.groupby("subtype"), labels_of(table, "event", "meaning")
    width, height = rows_width(events), rows_height(len(events), 0.24)
    figure, panels = style.panels(len(groups), columns=1, width=width, height=height, sharex=True)
    for axes, (_, rows), colour in zip(
        panels, groups, style.colours(groups.groups).values(), strict=True
    ):
        _draw_events(axes, rows.reset_index(), colour, _reach(table))
        axes.set_title(rows["panel"].iloc[0])
    panels[-1].set_xlabel(f"Time from the first event ({table['unit'].iloc[0]})")
    style.legend(figure, _timeline_key(table, style.BLUE if len(groups) == 1 else style.GREY))
    return figure


def _reach(table: pd.DataFrame) -> float:
    """Where the axis ends: an interval that says nothing must not flatten the rest."""
    return 1.04 * min(table["time_upper"].max(), 2.5 * table["time"].max()) or 1.0


def _draw_events(axes: Axes, rows: pd.DataFrame, colour: Any, reach: float) -> None:
    later, cut = rows[rows["position"] > 1], rows.index[rows["time_upper"] > reach]
    begins = later["time"] - later["sojourn"]
    axes.barh(later.index, later["sojourn"], 0.62, begins, color=colour, alpha=0.35, lw=0)
    axes.hlines(rows.index, rows["time_lower"], rows["time_upper"].clip(upper=reach), "black", lw=1)
    axes.plot([reach] * len(cut), cut, ">", color="black", ms=4, clip_on=False, in_layout=False)
    faces = np.where(rows["informed"] | (rows["position"] == 1), "black", "white")
    axes.scatter(rows["time"], rows.index, 24, faces, edgecolors="black", zorder=3, clip_on=False)
    label_rows(axes, list(rows["meaning"]))
    axes.set_xlim(-0.02 * reach, reach)
    axes.grid(axis="x")


def _timeline_key(table: pd.DataFrame, colour: str) -> dict[str, Any]:
    from matplotlib.lines import Line2D

    key = {"mean time, 95% interval": Line2D([], [], color="black", marker="o", ms=5, lw=1)}
    if not table["informed"][table["position"] > 1].all():
        key["wait barely observed"] = Line2D([], [], color="black", marker="o", mfc="white", lw=0)
    return key | style.swatches({"wait since the event before": (colour, 0.35)})


def trace_table(fit: EventFit) -> pd.DataFrame:
    """The sampler's log-likelihood, less the highest seen, at even steps along each chain."""
    chain, point = np.indices(fit.trace.shape)
    length = fit.diagnostics.get("n_samples", fit.trace.size) / len(fit.trace)
    step = np.rint((point.ravel() + 1) * length / fit.trace.shape[1]).astype(int)
    return pd.DataFrame({"chain": chain.ravel() + 1, "step": step, "value": fit.trace.ravel()})


@style.styled
def draw_trace(table: pd.DataFrame) -> Figure:
    figure, axes = style.figure(height=2.3)
    for chain, colour in style.colours(table["chain"]).items():
        rows = table[table["chain"] == chain]
        axes.plot(
            rows["step"], rows["value"], color=colour, lw=0.7, alpha=0.8, label=f"chain {chain}"
        )
    axes.set(xlabel="Step of the sampler", ylabel="Log-likelihood, less the highest")
    axes.margins(x=0)
    style.legend(figure)
    return figure
