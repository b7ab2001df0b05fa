"""The pictures of outcome analyses, each drawn from a tidy table."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dpmstat.display import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_GUIDE: dict[str, Any] = {"color": style.GREY, "linewidth": 0.7, "zorder": 0}
_DOTS: dict[str, Any] = {"s": 10, "alpha": 0.5, "linewidths": 0}
_DASHES = {"stage": "-", "none": ":"}
_MEASURES = {
    "auc": "AUC",
    "concordance": "Concordance",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "rmse": "Root mean square error",
    "mean_residual": "Mean residual",
}


def _labels(table: pd.DataFrame) -> pd.Series:
    return (table["model"] + ", " + table["predictor"]).str.removesuffix(", none")


@style.styled
def roc(table: pd.DataFrame) -> Figure:
    figure, axes = style.figure(width=4.8, height=4.4)
    colours = style.colours(table["model"])
    for label, curve in table.groupby(_labels(table), sort=False):
        model, predictor = curve[["model", "predictor"]].iloc[0]
        look = {"color": colours[model], "linestyle": _DASHES.get(predictor, "--")}
        axes.plot(1 - curve["specificity"], curve["sensitivity"], label=label, **look)
    axes.plot([0, 1], [0, 1], **_GUIDE)
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", aspect="equal")
    axes.legend(loc="lower right")
    return figure


@style.styled
def calibration(table: pd.DataFrame) -> Figure:
    each = table.groupby(_labels(table), sort=False)
    figure, panels = style.panels(each.ngroups, sharex=True, sharey=True)
    top = min(1.05 * table[["predicted", "upper"]].to_numpy().max(), 1.02)
    for axes, (label, groups) in zip(panels, each, strict=True):
        axes.vlines(groups["predicted"], groups["lower"], groups["upper"], color=style.BLUE)
        axes.plot(groups["predicted"], groups["observed"], "o", color=style.BLUE, clip_on=False)
        axes.plot([0, 1], [0, 1], **_GUIDE)
        axes.set(title=str(label), xlim=(0, top), ylim=(0, top))
    figure.supxlabel("Predicted risk by the horizon")
    figure.supylabel("Observed (95% interval)")
    return figure


@style.styled
def estimates(table: pd.DataFrame) -> Figure:
    figure, panels = _forests(table, "estimate", ["lower", "upper"], "{} (95% interval)")
    if "calibration_slope" in panels:
        panels["calibration_slope"].axvline(1, **_GUIDE)
    return figure


@style.styled
def differences(table: pd.DataFrame) -> Figure:
    ends = ["difference_lower", "difference_upper"]
    is_reference = ~table["measure"].duplicated() & table["estimate"].notna()
    table = table.assign(difference=table["difference"].mask(is_reference, 0))
    figure, panels = _forests(table, "difference", ends, "{}")
    for axes in panels.values():
        axes.axvline(0, **_GUIDE)
    figure.supxlabel(f"Difference from {_labels(table).iloc[0]} (paired 95% interval)")
    return figure


def _forests(
    table: pd.DataFrame, centre: str, ends: list[str], title: str
) -> tuple[Figure, dict[str, Axes]]:
    """A panel for each measure, all with the same rows."""
    labels = _labels(table)
    rows, measures = labels.drop_duplicates(), table.set_axis(labels).groupby("measure", sort=False)
    figure, panels = style.panels(
        measures.ngroups, columns=2, height=0.6 + 0.28 * len(rows), sharey=True
    )
    for axes, (measure, own) in zip(panels, measures, strict=True):
        own = own.reindex(rows)
        _forest(axes, rows, own[centre], own[ends].set_axis(["lower", "upper"], axis=1))
        axes.locator_params(axis="x", nbins=5)
        axes.set_xlabel(title.format(_MEASURES[str(measure)]))
    return figure, dict(zip(table["measure"].unique(), panels, strict=True))


@style.styled
def predictions(table: pd.DataFrame) -> Figure:
    models = table.groupby("model", sort=False)
    width = min(style.WIDTH, 3.5 * models.ngroups)
    figure, panels = style.panels(models.ngroups, width=width, height=2.6, sharex=True, sharey=True)
    ends = [table[["predicted", "observed"]].stack().agg(end) for end in ("min", "max")]
    for axes, (model, rows) in zip(panels, models, strict=True):
        axes.scatter(rows["predicted"], rows["observed"], color=style.BLUE, **_DOTS)
        axes.plot(ends, ends, **_GUIDE)
        axes.set(title=str(model), xlabel="Predicted")
    figure.supylabel("Observed")
    return figure


COMPARISONS: dict[str, Callable[[pd.DataFrame], Figure]] = {
    "roc": roc,
    "calibration": calibration,
    "estimates": estimates,
    "differences": differences,
    "predictions": predictions,
}


@style.styled
def hazard_ratios(table: pd.DataFrame) -> Figure:
    from matplotlib.ticker import AutoLocator, LogLocator

    figure, axes = style.figure(width=5.5, height=0.6 + 0.3 * len(table))
    shown = table.assign(lower=table["lower"].clip(1e-3), upper=table["upper"].clip(upper=1e3))
    _forest(axes, table["term"], table["hazard_ratio"].clip(1e-3, 1e3), shown)
    axes.axvline(1, **_GUIDE)
    axes.set(xscale="log", xlabel="Hazard ratio (95% interval)")
    span = max(shown["upper"].max(), 1) / min(shown["lower"].min(), 1)
    steps = LogLocator(subs=(1,) if span > 1000 else (1, 2, 5))
    axes.xaxis.set_major_locator(steps if span > 6 else AutoLocator())
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    return figure


def _forest(axes: Axes, labels: pd.Series, centres: pd.Series, ends: pd.DataFrame) -> None:
    rows = np.arange(len(labels))
    axes.hlines(rows, ends["lower"], ends["upper"], color=style.BLUE)
    axes.plot(centres, rows, "o", color=style.BLUE)
    axes.set_yticks(rows, list(labels))
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(axis="x")


@style.styled
def survival(curves: pd.DataFrame, by: str, title: str, rising: bool) -> Figure:
    colours = style.colours(curves["group"])
    heights = [3.2, 0.2 * len(colours)]
    figure, (axes, numbers) = style.panels(
        2, columns=1, height=0.3 + sum(heights) / 2, sharex=True, height_ratios=heights
    )
    for group, curve in curves.groupby("group", sort=False):
        _steps(axes, curve, rising, colours[group], str(group))
    axes.set(title=title, ylabel="Cumulative incidence" if rising else "Share without the event")
    axes.set(xlabel="Time since baseline", xlim=(0, curves["time"].max()), ylim=(0, 1.02))
    axes.tick_params(labelbottom=True)
    _numbers_at_risk(numbers, curves, colours)
    style.legend(figure, title=by)
    return figure


def _steps(axes: Axes, curve: pd.DataFrame, rising: bool, colour: Any, label: str) -> None:
    time = np.append(0, curve["time"])
    shares = (np.append(0, curve[name]) for name in ("incidence", "lower", "upper"))
    middle, *ends = (share if rising else 1 - share for share in shares)
    axes.step(time, middle, where="post", color=colour, label=label)
    axes.fill_between(time, ends[0], ends[1], step="post", color=colour, alpha=0.13, linewidth=0)


def _numbers_at_risk(axes: Axes, curves: pd.DataFrame, colours: dict[Any, Any]) -> None:
    ticks = [tick for tick in axes.get_xticks() if 0 <= tick <= curves["time"].max()]
    for row, (group, curve) in enumerate(curves.groupby("group", sort=False)):
        at_risk = np.append(curve["at_risk"], 0)[np.searchsorted(curve["time"], ticks)]
        for tick, n in zip(ticks, at_risk, strict=True):
            axes.text(tick, row, f"{n:,}", ha="center", va="center", color=colours[group])
    axes.set_yticks(range(len(colours)), list(colours))
    axes.set(ylim=(len(colours) - 0.5, -0.5), title="At risk", frame_on=False)
    axes.tick_params(length=0, labelbottom=False, pad=16)


@style.styled
def consistency(table: pd.DataFrame) -> Figure:
    figure, axes = style.figure(width=4.4, height=4.0)
    quantity = table.columns[0].removeprefix("earlier_").replace("_", " ")
    earlier, later, pairs = table.to_numpy(float).T
    area = np.maximum(300 * pairs / max(pairs.max(), 40), 6)
    colours = np.where(later < earlier, style.VERMILION, style.BLUE)
    axes.scatter(earlier, later, area, colours, alpha=0.7, linewidths=0)
    axes.axline((earlier.min(), earlier.min()), slope=1, **_GUIDE)
    axes.set(xlabel=f"Earlier {quantity}", ylabel=f"Later {quantity}")
    for axis in (axes.xaxis, axes.yaxis):
        style.whole_ticks(axis)
    style.legend(figure, style.swatches({"Does not fall": style.BLUE, "Falls": style.VERMILION}))
    return figure


@style.styled
def correlation(points: pd.DataFrame, score: str) -> Figure:
    figure, axes = style.figure(width=5.5)
    several = points["subtype"].nunique() > 1
    names = points["subtype"].astype("string").radd("Subtype ").fillna("No subtype")
    parts = list(points.groupby(names)) if several else [("", points)]
    colours = style.colours(name for name, _ in parts if name != "No subtype")
    for name, part in parts:
        colour = colours.get(name, style.GREY)
        axes.scatter(part["severity"], part["score"], color=colour, label=name, **_DOTS)
        if name in colours and part["severity"].nunique() > 1:
            line = np.polynomial.Polynomial.fit(part["severity"], part["score"], 1)
            axes.plot(*line.linspace(2), color=colour)
    axes.set(xlabel="Severity (expected stage or disease time)", ylabel=score)
    style.legend(figure)
    return figure


@style.styled
def progressors(points: pd.DataFrame, response: str, time: str) -> Figure:
    from matplotlib.collections import LineCollection

    figure, axes = style.figure(width=5.5)
    for group, colour in (("slow", style.BLUE), ("fast", style.VERMILION)):
        part = points[points["group"] == group]
        courses = [visits[["time", "value"]].to_numpy() for _, visits in part.groupby("subject")]
        axes.add_collection(LineCollection(courses, color=colour, alpha=0.15, linewidth=0.6))
        line = part.sort_values("time").iloc[[0, -1]]
        axes.plot(line["time"], line["fitted"], color=colour, linewidth=2.4, label=group)
    axes.set(xlabel=f"Time since baseline ({time})", ylabel=response)
    style.legend(figure)
    return figure
