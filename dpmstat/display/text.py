"""Numbers, counts and lists as a reader wants them."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

_MISSING = "-"


def number(value: float) -> str:
    """Three significant digits, or all that stand before the point."""
    if pd.isna(value):
        return _MISSING
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value + 0.0:.3g}"


def interval(lower: float, upper: float) -> str:
    return number(lower) if lower == upper else f"{number(lower)} to {number(upper)}"


def intervals(values: pd.Series, lower: pd.Series, upper: pd.Series) -> list[str]:
    """A column of intervals, with the decimals that `cells` gives their `values`."""
    decimals = _decimals(values.to_numpy(float))
    pairs = (
        (_aligned(a, decimals), _aligned(b, decimals)) for a, b in zip(lower, upper, strict=True)
    )
    return [a if a == b else f"{a} to {b}" for a, b in pairs]


def count(n: float, noun: str) -> str:
    """ "1 visit", "1,200 visits"."""
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"


def nth(n: int) -> str:
    """ "1st", "12th", "22nd"."""
    suffix = "th" if n % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(n % 10, "th")
    return f"{n}{suffix}"


def listing(names: Iterable[Any], most: int = 8) -> str:
    """ "a, b and c", or the first `most` "and 12 more"."""
    texts = [str(name) for name in names]
    if len(texts) > most + 1:
        texts = [*texts[:most], f"{len(texts) - most} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def cells(column: pd.Series) -> list[str]:
    """A column as text; its numbers share one count of decimals, so that they line up."""
    if not is_numeric(column):
        return [_word(value) for value in column]
    values = column.to_numpy(dtype=float, na_value=np.nan)
    decimals = _decimals(values)
    return [_aligned(value, decimals) for value in values]


def _word(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return _MISSING if pd.isna(value) is True else str(value)


def _decimals(values: Any) -> int:
    values = values[np.isfinite(values)]
    if (values == np.round(values)).all():
        return 0
    typical = np.median(np.abs(values[values != 0]))
    return int(np.clip(2 - math.floor(math.log10(typical)), 1, 3))


def _aligned(value: float, decimals: int) -> str:
    if np.isnan(value):
        return _MISSING
    if 0 < abs(value) < 10.0**-decimals or abs(value) >= 1e12:
        return f"{value:.2g}"
    return f"{value + 0.0:,.{decimals}f}"
