"""Plots of a timeline at work: risk, one subject's course, and stage occupancy."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dpmstat.data.disclosure import pooled_counts
from dpmstat.display import style
from dpmstat.display.events.parts import (
    label_rows,
    labels_of,
    rows_height,
    rows_width,
    scale_bar,
    small_panels,
    tints,
    with_meanings,
)
from dpmstat.display.text import number
from dpmstat.results import follow_up

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from dpmstat.data.cohort import Cohort
    from dpmstat.results.events import EventFit


def pooled_risk(table: pd.DataFrame) -> pd.DataFrame:
    """Small cells join the nearest risk of their stage, and a small stage is left out."""
    counts = table["subjects"].to_numpy().reshape(table["stage"].nunique(), -1)
    return table.assign(subjects=pooled_counts(counts).ravel())


@style.styled
def draw_risk(table: pd.DataFrame) -> Figure:
    from matplotlib.colors import PowerNorm

    grid = table.pivot(index="risk", columns="stage", values="subjects").to_numpy()
    figure, axes = style.figure(min(style.WIDTH, 3.6 + 0.3 * grid.shape[1]), 2.9)
    norm = PowerNorm(0.5, 1, max(grid.max(), 2))
    image = axes.imshow(
        np.where(grid, grid, np.nan), "viridis_r", norm, origin="lower",
        extent=(-0.5, grid.shape[1] - 0.5, 0, 1), aspect="auto", interpolation="none",
    )  # fmt: skip
    within = f"{number(table['horizon'].iloc[0])} ({table['unit'].iloc[0]})"
    axes.set(xlabel="Stage at the first visit", ylabel=f"Risk of advancing within {within}")
    axes.set_ylim(0, min(1, table["risk"].where(table["subjects"] > 0, 0).max() + 0.125))
    style.whole_ticks(axes.xaxis)
    style.whole_ticks(figure.colorbar(image, label="Subjects").ax.yaxis)
    return figure


def subject_table(
    fit: EventFit, cohort: Cohort, subject: object, horizon: float | None = None
) -> pd.DataFrame:
    return with_meanings(fit, follow_up.subject_table(fit, cohort, subject, horizon))


@style.styled
def draw_subject(table: pd.DataFrame) -> Figure:
    events = list(table["event"].unique())
    labels = labels_of(table, "event", "meaning")
    width, below = rows_width(labels), rows_height(len(events), 0.2)
    figure, (top, bottom) = style.panels(
        2, columns=1, width=width, height=1 + below / 2, sharex=True, height_ratios=[2, below]
    )
    times = table[table["event"] == events[0]]
    _draw_stage(top, times[times["part"] == "history"], times[times["part"] == "forecast"])
    time = times["time"].to_numpy()
    grid = table["probability"].to_numpy().reshape(len(time), -1).T
    edges = np.append(time, time[-1])
    bottom.pcolormesh(
        edges, np.arange(len(events) + 1) - 0.5, grid, cmap=tints(), vmin=0, vmax=1, rasterized=True
    )
    for axes in (top, bottom):
        axes.axvline(times["time"][times["part"] == "forecast"].iloc[0], color="black", lw=0.7)
    label_rows(bottom, labels)
    bottom.set_xlabel(f"Time ({table['unit'].iloc[0]})")
    bottom.set_xlim(time[0] - 0.015 * np.ptp(time), time[-1])
    scale_bar(figure, "P(has happened)", beside=[bottom])
    style.legend(figure)
    return figure


def _draw_stage(axes: Axes, history: pd.DataFrame, future: pd.DataFrame) -> None:
    axes.vlines(history["time"], history["stage_lower"], history["stage_upper"], "black", lw=1)
    axes.plot(
        history["time"],
        history["expected_stage"],
        "o",
        color="black",
        ms=4,
        label="visit, 95% range",
    )
    axes.plot(future["time"], future["expected_stage"], color=style.BLUE, label="forecast")
    limits = future["stage_lower"], future["stage_upper"]
    axes.fill_between(
        future["time"], *limits, step="mid", color=style.BLUE, alpha=0.2, lw=0, label="95% range"
    )
    axes.set_ylabel("Stage")
    axes.grid(axis="y")
    style.whole_ticks(axes.yaxis)


@style.styled
def draw_occupancy(table: pd.DataFrame) -> Figure:
    stages = [rows for _, rows in table.groupby("stage", sort=False)]
    figure, panels = small_panels(
        [f"Stage {s}" for s in table["stage"].unique()], sharex=True, sharey=True
    )
    for axes, rows in zip(panels, stages, strict=True):
        axes.plot(
            rows["time"], rows["observed"], "o", color="black", ms=3.5, zorder=3, label="observed"
        )
        axes.plot(rows["time"], rows["expected"], color=style.BLUE, label="expected")
        axes.fill_between(
            rows["time"],
            rows["lower"],
            rows["upper"],
            color=style.BLUE,
            alpha=0.2,
            lw=0,
            label="95% range",
        )
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    panels[0].set_ylim(bottom=0)
    figure.supxlabel(f"Time since the first visit ({table['unit'].iloc[0]})")
    figure.supylabel("Share of visits")
    style.legend(figure)
    return figure
