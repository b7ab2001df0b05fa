"""Pieces that several plots of event models share."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from dpmstat.display import style
from dpmstat.results.meanings import event_meanings

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure

    from dpmstat.results.events import EventFit

_ROOMY_ROWS = 30
_SIDE_BY_SIDE = 3
_INCHES_A_LETTER = 0.065


def with_subtypes(fit: EventFit, table: pd.DataFrame) -> pd.DataFrame:
    """Add `panel`, a title for each subtype; it is empty where there is only one."""
    titles = {n: f"Subtype {n} ({share:.0%})" for n, share in enumerate(fit.fractions, 1)}
    return table.assign(panel=table["subtype"].map(titles) if len(titles) > 1 else "")


def with_meanings(fit: EventFit, table: pd.DataFrame) -> pd.DataFrame:
    """Add the `meaning` of each `event`."""
    return table.assign(meaning=table["event"].map(event_meanings(fit.design)))


def labels_of(table: pd.DataFrame, key: str, label: str) -> list[str]:
    """The `label` of each distinct `key`, in order of appearance."""
    return list(table.drop_duplicates(key)[label])


def rows_height(n_rows: int, roomy: float = 0.26) -> float:
    """Inches for a panel of labelled rows, which close up as they grow many."""
    return 0.55 + max(min(roomy * n_rows, 5.0), n_rows * (0.16 if n_rows <= 60 else 0.11))


def rows_width(names: Sequence[str]) -> float:
    """Inches for a figure of labelled rows: the usual, unless long labels would crowd it."""
    return max(style.WIDTH, 3.8 + _INCHES_A_LETTER * max(map(len, names)))


def label_rows(axes: Axes, names: Sequence[str]) -> None:
    size = 8.5 if len(names) <= _ROOMY_ROWS else 7.5 if len(names) <= 60 else 6
    axes.set_yticks(range(len(names)), names)
    axes.tick_params("y", length=0, labelsize=size)
    axes.set_ylim(len(names) - 0.5, -0.5)


def subtype_panels(
    table: pd.DataFrame, names: Sequence[str], n_cells: int, below: float = 0.0
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """A panel for each subtype, with its rows of the table, sized for a grid of cells."""
    groups = [rows for _, rows in table.groupby("subtype")]
    across = math.ceil(len(groups) / math.ceil(len(groups) / _SIDE_BY_SIDE))
    margins = 1.2 + _INCHES_A_LETTER * max(map(len, names))
    width = max(min(margins + across * max(0.34 * n_cells, 1.6), style.WIDTH), margins + 2.4)
    height = rows_height(len(names), 0.3 if across == 1 else 0.22) + below
    figure, panels = style.panels(len(groups), width=width, height=height, sharey=True)
    for axes, rows in zip(panels, groups, strict=True):
        axes.set_title(rows["panel"].iloc[0])
    return figure, list(zip(panels, groups, strict=True))


def heat_map(axes: Axes, cells: Any, names: Sequence[str], first: int) -> None:
    """Rows of shares (or of RGB colours) over whole numbers that start at `first`."""
    n_rows, n_columns = cells.shape[:2]
    extent = (first - 0.5, first + n_columns - 0.5, n_rows - 0.5, -0.5)
    axes.imshow(cells, tints(), vmin=0, vmax=1, extent=extent, aspect="auto", interpolation="none")
    axes.hlines([row + 0.5 for row in range(n_rows - 1)], *extent[:2], "#e2e2e2", lw=0.4)
    axes.spines[:].set(visible=True, color=style.GREY)
    style.whole_ticks(axes.xaxis)
    label_rows(axes, names)


def tints(colour: Any = style.BLUE) -> Colormap:
    from matplotlib.colors import LinearSegmentedColormap

    ramp = LinearSegmentedColormap.from_list("tints", ["white", colour])
    return ramp.with_extremes(bad="#dcdcdc")


def scale_bar(
    figure: Figure, label: str, colour: Any = style.BLUE, beside: Sequence[Axes] = ()
) -> None:
    """The key to shares from 0 to 1, beside these panels or else all."""
    from matplotlib.cm import ScalarMappable

    scale, shrink = ScalarMappable(cmap=tints(colour)), min(1.0, 2.6 / figure.get_figheight())
    bar = figure.colorbar(
        scale, ax=beside or figure.axes, label=label, shrink=shrink, aspect=16, pad=0.03
    )
    bar.outline.set_visible(False)


def small_panels(names: Sequence[str], **sharing: Any) -> tuple[Figure, list[Axes]]:
    """A titled panel for each name, smaller as they grow many."""
    columns, height = (3, 1.8) if len(names) <= 9 else (4, 1.4) if len(names) <= 20 else (5, 1.05)
    width = min(style.WIDTH, 1.6 + 2.4 * len(names))
    figure, panels = style.panels(
        len(names), columns=columns, width=width, height=height, **sharing
    )
    size = 11 - 0.8 * columns
    room = int(width / min(columns, len(names)) * 92 / size)
    for axes, name in zip(panels, names, strict=True):
        title = textwrap.fill(name.replace("_", "_ "), room + name.count("_") // 2)
        axes.set_title(title.replace("_ ", "_"), fontsize=size, pad=3)
        axes.tick_params(labelsize=size - 0.5, length=2)
    return figure, panels
