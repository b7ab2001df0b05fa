"""Plots of the markers: fitted distributions over histograms, and values by stage."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dpmstat.data.limits import LEAST_CELL
from dpmstat.display import style
from dpmstat.display.events.parts import labels_of, small_panels, with_subtypes
from dpmstat.markers.histogram import GROUPS, Histogram
from dpmstat.markers.marker_models import MarkerModel, WarpedMixture, ZScore, log_normal
from dpmstat.results.meanings import quantities

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from dpmstat.arrays import Floats, Ints
    from dpmstat.data.cohort import Marker
    from dpmstat.results.events import EventFit

_COLOURS = {
    "controls": style.BLUE,
    "cases": style.VERMILION,
    "others": style.GREY,
    "all": style.GREY,
    "normal": style.BLUE,
    "abnormal": style.VERMILION,
}
_DASHES = ("-", "--", ":", "-.")
_POINTS = 160
_MOST_TICKS = 6


def mixture_table(fit: EventFit) -> pd.DataFrame:
    """Rows of three layers: "histogram" (bars of `width`), "fit" (curves) and "threshold".

    Each group's density integrates to 1. An ordinal `value` is a level, named in `label`.
    `quantity` says what the values are.
    """
    tables = [
        layer.assign(marker=marker.name, kind=model.kind)
        for marker, model, counts in zip(
            fit.design.markers, fit.marker_models, fit.histograms, strict=True
        )
        if counts is not None
        for layer in (*_bars(marker, counts), *_curves(marker, model, counts))
    ]
    columns = ["marker", "kind", "layer", "group", "value", "density", "width", "label"]
    return _with_quantities(fit, pd.concat(tables, ignore_index=True).reindex(columns=columns))


def _with_quantities(fit: EventFit, table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(quantity=table["marker"].map(quantities(fit.design)))


def _bars(marker: Marker, histogram: Histogram) -> Iterator[pd.DataFrame]:
    edges, width = histogram.edges, np.diff(histogram.edges)
    bins = {"layer": "histogram", "value": edges[:-1] + width / 2, "width": width}
    groups = GROUPS if histogram.counts[:2].any() else (*GROUPS[:2], "all")
    for group, counts in zip(groups, histogram.counts, strict=True):
        if counts.any():
            density = (counts if marker.levels else _spread(counts)) / counts.sum() / width
            yield pd.DataFrame(
                {**bins, "group": group, "density": density, "label": marker.levels or ""}
            )


def _spread(counts: Ints) -> Floats:
    """The counts, with each run of empty bins sharing the smaller count beside it, if small.
    Drawn as stored, the pooling would show as spikes and holes."""
    occupied, bins = np.flatnonzero(counts), np.arange(len(counts))
    after = occupied.searchsorted(bins).clip(1, len(occupied) - 1)
    left, right = occupied[after - 1], occupied[after]
    smaller = np.where(counts[left] < counts[right], left, right)
    is_hole = (left < bins) & (bins < right) & (counts[smaller] < 3 * LEAST_CELL)
    source = np.where(is_hole, smaller, bins)
    return np.asarray(counts[source] / np.bincount(source)[source])


def _curves(marker: Marker, model: MarkerModel, histogram: Histogram) -> Iterator[pd.DataFrame]:
    values = np.linspace(histogram.edges[0], histogram.edges[-1], _POINTS)
    values = np.arange(len(marker.levels), dtype=float) if marker.levels else values
    if isinstance(model, ZScore):
        curves = np.exp(log_normal(values, model.mean, model.sd))[None]
        cuts = model.mean + model.sign * model.sd * np.array(marker.at)
        yield pd.DataFrame({"layer": "threshold", "group": "threshold", "value": cuts, "label": ""})
    elif isinstance(model, WarpedMixture):
        curves = _averaged(model, values, float(np.median(np.diff(histogram.edges))))
    else:
        curves = np.exp(model.log_likelihood(values)[[0, -1]])
    for group, density in zip(("normal", "abnormal"), curves, strict=False):
        yield pd.DataFrame(
            {"layer": "fit", "group": group, "value": values, "density": density, "label": ""}
        )


def _averaged(model: WarpedMixture, values: Floats, width: float) -> Floats:
    """[level, value]: the mean density over a bar's width, since a floor is a narrow spike."""
    warp = model.warp
    steps = np.r_[warp.knots, warp.knots[0] - warp.reach[0], warp.knots[-1] + warp.reach[1]]
    even = np.linspace(values[0] - width, values[-1] + width, 4 * _POINTS)
    cuts = np.union1d(even, warp.value(steps))
    mass = np.exp(model.log_likelihood((cuts[1:] + cuts[:-1]) / 2)) * np.diff(cuts)
    below = np.pad(mass.cumsum(axis=1), ((0, 0), (1, 0)))
    ends = values + np.array([[-width / 2], [width / 2]])
    return np.vstack([np.diff(np.interp(ends, cuts, row), axis=0) / width for row in below])


@style.styled
def draw_mixtures(table: pd.DataFrame) -> Figure:
    markers = [rows for _, rows in table.groupby("marker", sort=False)]
    figure, panels = small_panels(labels_of(table, "marker", "quantity"))
    for axes, rows in zip(panels, markers, strict=True):
        (_draw_levels if rows["kind"].iloc[0] == "ordinal" else _draw_densities)(axes, rows)
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
    figure.supylabel("Density")
    style.legend(figure)
    return figure


def _layer(rows: pd.DataFrame, layer: str) -> list[tuple[str, pd.DataFrame]]:
    return [(str(g), part) for g, part in rows[rows["layer"] == layer].groupby("group", sort=False)]


def _draw_densities(axes: Axes, rows: pd.DataFrame) -> None:
    for group, bars in _layer(rows, "histogram"):
        edges = [*(bars["value"] - bars["width"] / 2), (bars["value"] + bars["width"] / 2).iloc[-1]]
        outline = group == "others"
        look: dict[str, Any] = {
            "fill": not outline,
            "alpha": 0.9 if outline else 0.35,
            "lw": 0.8 * outline,
        }
        axes.stairs(bars["density"], edges, color=_COLOURS[group], label=group, **look)
    for group, curve in _layer(rows, "fit"):
        dashes, label = "-" if group == "normal" else "--", f"fitted {group}"
        axes.plot(
            curve["value"], curve["density"], dashes, color=_COLOURS[group], lw=1.3, label=label
        )
    for value in rows["value"][rows["layer"] == "threshold"]:
        axes.axvline(value, color="black", ls=":", lw=0.9, label="z-score threshold")
    axes.locator_params("x", nbins=4)


def _draw_levels(axes: Axes, rows: pd.DataFrame) -> None:
    groups = _layer(rows, "histogram")
    width = 0.8 / len(groups)
    for place, (group, bars) in enumerate(groups):
        centres = bars["value"] - 0.4 + (place + 0.5) * width
        axes.bar(centres, bars["density"], width, color=_COLOURS[group], alpha=0.35, label=group)
    for group, points in _layer(rows, "fit"):
        dashes, label = "o-" if group == "normal" else "s--", f"fitted {group}"
        axes.plot(
            points["value"],
            points["density"],
            dashes,
            color=_COLOURS[group],
            lw=1.1,
            ms=3,
            label=label,
        )
    labels = groups[0][1]["label"]
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if labels.str.len().sum() > 16 else {}
    axes.set_xticks(range(len(labels)), labels, **slant)


def trajectory_table(fit: EventFit) -> pd.DataFrame:
    """Each marker's z-score or level at each stage; `scale` says which. A level is named in
    `label`, and `quantity` says what was measured."""
    scales = {marker.name: "z-score" if marker.at else "level" for marker in fit.design.markers}
    levels = {m.name: m.levels or ("normal", "abnormal") for m in fit.design.markers if not m.at}
    table = fit.trajectory_table()
    pairs = zip(table["marker"], table["value"], strict=True)
    labels = [levels[name][int(value)] if name in levels else "" for name, value in pairs]
    table = table.assign(scale=table["marker"].map(scales), label=labels)
    return with_subtypes(fit, _with_quantities(fit, table))


@style.styled
def draw_trajectories(table: pd.DataFrame) -> Figure:
    colours, scales = style.colours(table["subtype"]), table["scale"].unique()
    figure, panels = small_panels(labels_of(table, "marker", "quantity"), sharex=True)
    for axes, (_, marker) in zip(panels, table.groupby("marker", sort=False), strict=True):
        scale = marker["scale"].iloc[0]
        joins = "steps-mid" if scale == "level" else "default"
        for n, (subtype, rows) in enumerate(marker.groupby("subtype")):
            look: dict[str, Any] = {"color": colours[subtype], "ls": _DASHES[n % 4], "ds": joins}
            axes.plot(rows["stage"], rows["value"], label=rows["panel"].iloc[0], **look)
        style.whole_ticks(axes.xaxis)
        if scale == "level":
            ticks = marker.groupby("value")["label"].first()
            ticks = ticks.iloc[:: -(-len(ticks) // _MOST_TICKS)]
            axes.set_yticks(ticks.index, ticks)
        else:
            style.whole_ticks(axes.yaxis)
            axes.set_ylabel(scale if len(scales) > 1 else "", fontsize=7.5)
    figure.supxlabel("Stage")
    figure.supylabel(f"Expected {' or '.join(scales)}")
    style.legend(figure)
    return figure
