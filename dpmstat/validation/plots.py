"""The two pictures of a validation, each drawn from its table alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dpmstat.display import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PASSING = "#D9E8F2"
_MARKS: dict[str, dict[str, Any]] = {
    "Passed": {"marker": "o", "color": style.BLUE},
    "Weak pass": {"marker": "o", "color": style.BLUE, "markerfacecolor": "white"},
    "Failed": {"marker": "X", "color": style.VERMILION},
}


def checks_table(table: pd.DataFrame) -> pd.DataFrame:
    """The checks that were run, each with the ends of an axis that holds all its numbers."""
    run = table[table["passed"].notna()].astype({"passed": bool}).reset_index(drop=True)
    numbers = run[["estimate", "reference", "least", "most"]].replace([-np.inf, np.inf], np.nan)
    low, high = numbers.min(axis=1), numbers.max(axis=1)
    room = (0.15 * (high - low)).where(high > low, 0.1)
    return run.drop(columns="note").assign(left=low - room, right=high + room)


@style.styled
def draw_checks(table: pd.DataFrame) -> Figure:
    figure, panels = style.panels(len(table), columns=2, height=0.85)
    for axes, row in zip(panels, table.to_dict("records"), strict=True):
        least, most = max(row["least"], row["left"]), min(row["most"], row["right"])
        _strip(axes, 0, row["estimate"], row["reference"], (least, most), _verdict(row))
        axes.set(xlim=(row["left"], row["right"]), ylim=(-0.5, 0.5), yticks=[])
        axes.set_title(f"{row['check']}: {row['question']}", fontsize=8.5)
        axes.locator_params(axis="x", nbins=5)
        axes.spines["left"].set_visible(False)
    style.legend(figure)
    return figure


@style.styled
def draw_calibration(table: pd.DataFrame) -> Figure:
    figure, axes = style.figure(height=0.6 + 0.26 * len(table))
    for place, row in enumerate(table.to_dict("records")):
        passing = row["least"], row["most"]
        _strip(axes, place, row["forecast"], row["observed"], passing, _verdict(row), "Observed")
    axes.set_yticks(range(len(table)), table["event"])
    axes.set(
        ylim=(len(table) - 0.5, -0.5),
        xlabel="Net share of subjects who pass the event's threshold during follow-up",
    )
    axes.use_sticky_edges = False
    style.legend(figure, title="Forecasts from the first visit")
    return figure


def _verdict(row: dict[Any, Any]) -> str:
    return "Weak pass" if row.get("weak") else "Passed" if row["passed"] else "Failed"


def _strip(
    axes: Axes,
    place: int,
    estimate: float,
    reference: float,
    passing: tuple[float, float],
    verdict: str,
    named: str = "Reference",
) -> None:
    low, high = place - 0.35, place + 0.35
    axes.fill_between(passing, low, high, color=_PASSING, linewidth=0, label="Range that passes")
    axes.plot([reference] * 2, [low, high], color=style.BLACK, linewidth=1.2, label=named)
    axes.plot(estimate, place, linestyle="none", markersize=7, label=verdict, **_MARKS[verdict])
