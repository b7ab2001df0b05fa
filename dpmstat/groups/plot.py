"""The groups' orders, side by side."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dpmstat.display import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHAPES = "osD^vP"


@style.styled
def draw_orders(table: pd.DataFrame) -> Figure:
    """From `GroupComparison.plot_data`: a panel for each subtype, and a row for each event."""
    colours, quantity = style.colours(table["group"]), table["quantity"].iloc[0]
    n_subtypes, n_events = table["subtype"].nunique(), table["event"].nunique()
    title, caption = table[["title", "caption"]].iloc[0]
    height = 0.9 + 0.2 * len(caption.splitlines()) + n_events * (0.12 + 0.07 * len(colours))
    made, panels = style.panels(n_subtypes, columns=2, height=height, sharex=True)
    offsets = np.linspace(-0.4, 0.4, len(colours) + 2)[1:-1]
    for axes, (subtype, rows) in zip(panels, table.groupby("subtype"), strict=True):
        events = rows.drop_duplicates("event")
        for number, (group, own) in enumerate(rows.groupby("group", sort=False)):
            y, shape = np.arange(n_events) + offsets[number], _SHAPES[number % len(_SHAPES)]
            axes.hlines(y, own["lower"], own["upper"], colours[group], linewidth=1.1)
            axes.plot(own["estimate"], y, shape, color=colours[group], markersize=4.5)
        for row in np.flatnonzero(events["differs"]).tolist():
            axes.axhspan(row - 0.47, row + 0.47, color="#ececec", linewidth=0, zorder=0)
        axes.set_yticks(range(n_events), events["event"] + np.where(events["differs"], " *", ""))
        axes.set(ylim=(n_events - 0.5, -0.5), xlabel=quantity)
        axes.set_title(f"Subtype {subtype}" if n_subtypes > 1 else "")
        axes.grid(axis="x")
        if quantity == "Position":
            style.whole_ticks(axes.xaxis)
    style.legend(made, dict(zip(colours, panels[0].lines, strict=True)), title=title)
    made.supxlabel(caption)
    return made
