"""The plots of a curve model: for each, a table and a drawing of that table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dpmstat.arrays import Floats
from dpmstat.data.cohort import Cohort
from dpmstat.data.disclosure import top_coded
from dpmstat.data.limits import LEAST_CELL
from dpmstat.display import style
from dpmstat.display.family import Plot
from dpmstat.results.curves import CurveFit
from dpmstat.results.meanings import quantities

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_SUBJECTS = 1500
"""Drawn behind the curves; the table has them all."""
_FORECAST_POINTS = 41
_BINS, _FEWEST = 15, 2 * LEAST_CELL
"""A report has means in bins of disease time, each of at least so many subjects."""


def _trajectories(fit: CurveFit, cohort: Cohort | None = None) -> pd.DataFrame:
    """Curves, of which an unsplit one has no subtype; and, given data, the shifted values."""
    curves = fit.trajectory_table().astype({"subtype": "Int64"})
    shared = ~curves["marker"].isin(np.array(fit.names)[fit.parameters.split])
    curves = curves[~shared | (curves["subtype"] == 1)]
    if len(fit.fractions) > 1:
        curves["subtype"] = curves["subtype"].mask(shared)
    parts = [curves.assign(part="curve")]
    if cohort is not None:
        placed = fit.prediction_table(cohort, retrospective=True)
        values = _values(fit, cohort, 0.0, time=placed["disease_time"], subtype=placed["subtype"])
        parts.append(values.assign(part="data"))
    table = pd.concat(parts, ignore_index=True).assign(unit=fit.design.time_unit)
    return _with_quantities(fit, table, adjusted=True)


def _with_quantities(fit: CurveFit, table: pd.DataFrame, adjusted: bool) -> pd.DataFrame:
    named = dict(zip(fit.names, quantities(fit.design, adjusted).values(), strict=True))
    return table.assign(quantity=table["marker"].map(named))


def _values(fit: CurveFit, cohort: Cohort, effects: Floats | float, **columns: Any) -> pd.DataFrame:
    """A row for each measurement. Subjects are numbered, not named."""
    visits = pd.DataFrame({"series": cohort.subject_of + 1, **columns}).astype({"series": "Int64"})
    pairs = zip(fit.names, np.array(cohort.values) + effects, strict=True)
    table = pd.concat([visits.assign(marker=name, value=values) for name, values in pairs])
    return table.dropna(subset="value")


def _binned(table: pd.DataFrame) -> pd.DataFrame:
    """With top-coded means in place of measurements, by subtype where a marker's curve splits."""
    curves, points = (table[table["part"] == part] for part in ("curve", "data"))
    if points.empty:
        return curves
    split = points["marker"].isin(curves.dropna(subset="subtype")["marker"])
    points = points.assign(subtype=points["subtype"].where(split))
    points = pd.concat(_top_coded(rows) for _, rows in points.groupby("marker", sort=False))
    keys = ["marker", "subtype"]
    series = points.groupby(keys, dropna=False)
    n_bins = (series["series"].transform("nunique") // _FEWEST).clip(upper=_BINS)
    points = points.assign(bin=np.ceil(series["time"].rank(pct=True) * n_bins))
    bins = points.groupby([*keys, "bin"], dropna=False)
    means = bins[["time", "value"]].mean()[bins["series"].nunique() >= _FEWEST]
    return pd.concat([curves, means.reset_index(keys).assign(part="mean")], ignore_index=True)


def _top_coded(points: pd.DataFrame) -> pd.DataFrame:
    subject = points["series"].to_numpy(int)
    return points.assign(
        **{name: top_coded(points[name].to_numpy(float), subject) for name in ("time", "value")}
    )


@style.styled
def _draw_trajectories(table: pd.DataFrame) -> Figure:
    figure, panels = _marker_panels(table, f"Disease time ({table['unit'].iloc[0]})")
    subtypes = sorted(table["subtype"].dropna().unique())
    fills = style.colours(range(1, max(subtypes, default=1) + 1))
    for axes, rows in panels:
        if len(points := rows[rows["part"] == "data"]):
            _draw_values(axes, points, fills if len(subtypes) > 1 else {})
        means = rows[rows["part"] == "mean"]
        colours = [fills.get(subtype, style.BLACK) for subtype in means["subtype"]]
        axes.scatter(means["time"], means["value"], 14, "white", edgecolors=colours, zorder=4)
        for _, curve in rows[rows["part"] == "curve"].groupby("subtype", dropna=False):
            _draw_band(axes, curve, fills.get(curve["subtype"].iloc[0], style.BLACK))
    if len(subtypes) > 1:
        names = {f"Subtype {k}": fills[k] for k in subtypes}
        shared = table["subtype"][table["part"] == "curve"].isna().any()
        style.legend(
            figure, style.swatches(names | ({"Shared curve": style.BLACK} if shared else {}))
        )
    return figure


def _marker_panels(
    table: pd.DataFrame, label: str
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    markers = list(table.groupby("marker", sort=False))
    figure, panels = style.panels(len(markers), sharex=True)
    figure.supxlabel(label)
    for axes, (_, rows) in zip(panels, markers, strict=True):
        axes.set_title(rows["quantity"].iloc[0])
    return figure, [(axes, rows) for axes, (_, rows) in zip(panels, markers, strict=True)]


def _draw_values(axes: Axes, points: pd.DataFrame, fills: dict[Any, Any]) -> None:
    points = points[points["series"] % -(-points["series"].max() // _MOST_SUBJECTS) == 0]
    time, value = points["time"].to_numpy(), points["value"].to_numpy()
    breaks = np.flatnonzero(np.diff(points["series"].to_numpy(int))) + 1
    faint = float(np.clip(12 / np.sqrt(len(points) + 1), 0.1, 0.55))
    lines = (np.insert(numbers, breaks, np.nan) for numbers in (time, value))
    axes.plot(*lines, color=style.GREY, linewidth=0.4, alpha=faint * 0.7, zorder=1, rasterized=True)
    colours = [fills.get(subtype, style.GREY) for subtype in points["subtype"]]
    axes.scatter(time, value, s=5, c=colours, alpha=faint, linewidths=0, rasterized=True)


def _draw_band(axes: Axes, curve: pd.DataFrame, colour: Any) -> None:
    axes.fill_between(curve["time"], curve["lower"], curve["upper"], color=colour, alpha=0.22, lw=0)
    axes.plot(curve["time"], curve["value"], color=colour, zorder=3)


def _timeline(fit: CurveFit) -> pd.DataFrame:
    events = fit.event_table().assign(unit=fit.design.time_unit)
    return events if fit.parameters.split.any() else events[events["subtype"] == 1]


@style.styled
def _draw_timeline(table: pd.DataFrame) -> Figure:
    markers, fills = list(table["marker"].unique()), style.colours(table["subtype"])
    figure, axes = style.figure(height=0.5 + len(markers) * (0.16 + 0.1 * len(fills)))
    for subtype, dodge in zip(fills, np.linspace(-0.4, 0.4, len(fills) + 2)[1:-1], strict=True):
        rows = table[table["subtype"] == subtype]
        place = rows["marker"].map(markers.index) + dodge
        axes.hlines(place, rows["time_lower"], rows["time_upper"], color=fills[subtype])
        axes.plot(rows["time"], place, "o", color=fills[subtype], label=f"Subtype {subtype}")
    axes.set_yticks(range(len(markers)), table.drop_duplicates("marker")["meaning"])
    label = f"Disease time of fastest change ({table['unit'].iloc[0]})"
    axes.set(xlabel=label, ylim=(len(markers) - 0.5, -0.5))
    axes.grid(axis="x")
    if len(fills) > 1:
        style.legend(figure)
    return figure


def _splits(fit: CurveFit) -> pd.DataFrame:
    return fit.marker_table()[["marker", "split_probability"]].assign(split=fit.parameters.split)


@style.styled
def _draw_splits(table: pd.DataFrame) -> Figure:
    figure, axes = style.figure(height=0.5 + 0.26 * len(table))
    fills = [style.BLUE if split else style.GREY for split in table["split"]]
    bars = axes.barh(range(len(table)), table["split_probability"], 0.65, color=fills)
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.axvline(0.5, color=style.BLACK, linewidth=0.7, linestyle=":")
    axes.set_yticks(range(len(table)), table["marker"])
    label = "Probability that the marker's trajectory splits by subtype"
    axes.set(xlabel=label, xlim=(0, 1.08), ylim=(len(table) - 0.5, -0.5))
    return figure


def _forecast(
    fit: CurveFit, cohort: Cohort, effects: Floats, subject: Any, horizon: float | None = None
) -> pd.DataFrame:
    """One subject's measurements and forecast, by default for half of a long follow-up."""
    chosen = cohort.find(subject)
    own, effects = cohort.select(chosen), effects[:, chosen[cohort.subject_of]]
    reach = fit.scales.time_unit / 2 if horizon is None else horizon
    ahead = fit.forecast_table(own, np.linspace(0, reach, _FORECAST_POINTS), effects)
    parts = [
        ahead.rename(columns={"forecast": "value"}).assign(part="forecast"),
        _values(fit, own, effects, time=own.time).assign(part="data"),
    ]
    table = pd.concat(parts, ignore_index=True).assign(unit=fit.design.time_unit)
    table = table[["part", "marker", "time", "value", "lower", "upper", "unit"]]
    return _with_quantities(fit, table, adjusted=False)


@style.styled
def _draw_forecast(table: pd.DataFrame) -> Figure:
    figure, panels = _marker_panels(table, f"Time ({table['unit'].iloc[0]})")
    for axes, rows in panels:
        seen = rows[rows["part"] == "data"]
        axes.plot(seen["time"], seen["value"], "o-", color=style.BLACK, linewidth=0.6, markersize=3)
        _draw_band(axes, rows[rows["part"] == "forecast"], style.BLUE)
    names = {"Measured": style.BLACK, "Forecast, with 95% interval": style.BLUE}
    style.legend(figure, style.swatches(names))
    return figure


PLOTS = {
    "trajectories": Plot(
        title="Trajectories",
        caption="Each marker against disease time, with a 95% band for the curve. Circles, "
        f"if any, are the mean measurements of {_FEWEST} or more subjects at like estimated "
        "disease times, adjusted for any covariates.",
        table=_trajectories,
        draw=_draw_trajectories,
        pooled=_binned,
    ),
    "timeline": Plot(
        title="Times of fastest change",
        caption="When each marker changes fastest, with a 95% interval.",
        table=_timeline,
        draw=_draw_timeline,
    ),
    "splits": Plot(
        title="Which markers split",
        caption="A marker above one half has a curve of its own in each subtype.",
        table=_splits,
        draw=_draw_splits,
        applies=lambda fit: len(fit.fractions) > 1,
    ),
    "forecast": Plot(
        title="A subject's forecast",
        caption="Measurements so far, and the range that should hold 95% of later ones.",
        table=_forecast,
        draw=_draw_forecast,
    ),
}
