"""The markers' noise, in words and in a plot: what of it is shared, and what lasts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dpmstat.display import style
from dpmstat.display.events import facts
from dpmstat.display.events.parts import label_rows, subtype_panels
from dpmstat.display.text import number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dpmstat.results.events import EventFit

_SLIGHT = 0.2
"""A correlation under this is not named."""
_MOST_SHOWN = 60
"""Markers, beyond which the report leaves the plot out."""


def in_words(fit: EventFit) -> Iterator[str]:
    """The closest pair of markers, how much noise lasts, and the fastest drift."""
    if fit.noise is None:
        return
    names, pairs = [marker.name for marker in fit.design.markers], np.triu(fit.noise.correlation, 1)
    first, second = np.unravel_index(np.abs(pairs).argmax(), pairs.shape)
    if abs(closest := pairs[first, second]) >= _SLIGHT:
        yield (
            f"Within a stage, the most closely linked markers are {names[first]} and "
            f"{names[second]}: when one is worse than expected, the other tends to be "
            f"{'worse too' if closest > 0 else 'better'} (correlation {closest:.2f}). The model "
            "counts what markers share only once."
        )
    elif len(names) > 1:
        yield f"Within a stage, no two markers have a correlation as strong as {_SLIGHT}."
    if (lasting := fit.noise.lasting_share).any():
        yield (
            f"Of a typical marker's noise, {np.median(lasting):.0%} stays with the subject from "
            "visit to visit; the model does not take that part for progression."
        )
    if fit.noise.drift.any():
        fastest = fit.noise.drift.argmax()
        yield (
            "A marker may go on worsening after its event. The fastest such drift is that of "
            f"{names[fastest]}, {number(fit.noise.drift[fastest])} SDs per {facts.unit(fit)}."
        )


def method(fit: EventFit) -> Iterator[str]:
    """Its sentences in the methods paragraph."""
    if fit.noise is None:
        return
    yield "Within a stage, markers were correlated through a Gaussian copula with latent factors."
    if fit.noise.lasting_share.any():
        yield "Each subject had a lasting random offset in each marker."
    if fit.noise.drift.any():
        yield "After its event, a mixture marker could go on worsening at a steady rate."


def is_telling(table: pd.DataFrame) -> bool:
    is_pair = table["marker"] != table["other"]
    return len(table) <= _MOST_SHOWN**2 and bool(table["correlation"][is_pair].any())


@style.styled
def draw_correlations(table: pd.DataFrame) -> Figure:
    from matplotlib.colors import LinearSegmentedColormap

    names = list(table["marker"].unique())
    grid = table.pivot(index="marker", columns="other", values="correlation").loc[names, names]
    figure, [(axes, _)] = subtype_panels(
        table.assign(subtype=1, panel=""), names, len(names), below=0.06 * max(map(len, names))
    )
    ramp = LinearSegmentedColormap.from_list("signed", [style.VERMILION, "white", style.BLUE])
    image = axes.imshow(
        np.where(np.eye(len(names)), np.nan, grid), ramp.with_extremes(bad="#dcdcdc"),
        vmin=-1, vmax=1, aspect="auto", interpolation="none",
    )  # fmt: skip
    axes.spines[:].set(visible=True, color=style.GREY)
    label_rows(axes, names)
    axes.set_xticks(range(len(names)), names, rotation=90)
    axes.tick_params("x", length=0, labelsize=min(8.5, 380 / len(names)))
    figure.colorbar(image, label="Correlation", aspect=16, pad=0.03).outline.set_visible(False)
    return figure
