"""What each marker measures and what each event means, in the values of the user's table.

An event's name counts its marker's events, so `state:3` may mean that state reaches 4. All here is
read from the design, so that a model file of any age has it.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dpmstat.arrays import Floats
from dpmstat.data.cohort import Marker
from dpmstat.data.disclosure import OTHER
from dpmstat.data.formula.syntax import COMPARISONS, Call, Node, is_call, parse, walk
from dpmstat.data.prepare.design import Design
from dpmstat.data.prepare.readings import Reading
from dpmstat.data.tables import cells

_CONDITIONS = (*COMPARISONS, "&", "|", "!", "%in%", "is.na")
_MOST_LISTED = 4


def quantities(design: Design, adjusted: bool = True) -> dict[str, str]:
    """By marker, what its values are, as in "adjusted log(bili)"."""
    return {m.name: _quantity(m, reading, adjusted) for m, reading in _markers(design)}


def event_meanings(design: Design) -> dict[str, str]:
    """By event, as in "state reaches 4"."""
    return {
        event: _meaning(marker, reading, [index])
        for marker, reading in _markers(design)
        for index, event in enumerate(marker.events)
    }


def marker_meanings(design: Design) -> dict[str, str]:
    """By marker, all its events in order, as in "state reaches 2, 3, 4"."""
    return {m.name: _meaning(m, reading, range(m.n_events)) for m, reading in _markers(design)}


def _markers(design: Design) -> list[tuple[Marker, Reading]]:
    return list(zip(design.markers, design.readings, strict=True))


def _quantity(marker: Marker, reading: Reading, adjusted: bool = True) -> str:
    """The expression or, where the term was renamed, that name with any transform in brackets."""
    node, text = _expression(reading), marker.name
    if isinstance(node, Call) and marker.kind != "likelihood":
        parts = [part.text for part in walk(parse(reading.inputs[0]))]
        is_renamed = marker.name not in (*reading.columns, *parts)
        text = f"{marker.name} [{node.text}]" if is_renamed else node.text
    return f"adjusted {text}" if adjusted and reading.covariates is not None else text


def _expression(reading: Reading) -> Node:
    node = _without_codes(parse(reading.inputs[0]))
    while isinstance(node, Call) and node.function in ("(", "I", "as.numeric"):
        node = node.arguments[0]
    return node


def _without_codes(node: Node) -> Node:
    """The expression without the calls that only say which values count as missing."""
    if not isinstance(node, Call):
        return node
    arguments = tuple(map(_without_codes, node.arguments))
    if node.function in ("na_if", "accept") and arguments:
        return arguments[0]
    return Call(node.function, arguments, node.options)


def _meaning(marker: Marker, reading: Reading, events: Sequence[int]) -> str:
    """Of some events of one marker, which count from 0."""
    if marker.kind == "zscore":
        change = _z_change(marker, [marker.at[event] for event in events])
    elif marker.kind == "likelihood":
        change = f"moves to {_listed([marker.levels[event + 1] for event in events])}"
    elif marker.levels:
        change = _level_change(marker, reading, events)
    else:
        change = "rises" if marker.sign > 0 else "falls"
    return f"{_quantity(marker, reading)} {change}"


def _z_change(marker: Marker, thresholds: Sequence[float]) -> str:
    """One threshold is given in the marker's units too, to about a hundredth of an SD."""
    assert marker.mean is not None and marker.sd is not None
    if (marker.mean, marker.sd) == (0, 1):  # The column is itself a z-score.
        verb = "passes" if marker.sign > 0 else "falls below"
        return f"{verb} {_listed([marker.sign * z for z in thresholds])}"
    verb, side = ("rises", "above") if marker.sign > 0 else ("falls", "below")
    if len(thresholds) == 1:
        value = marker.mean + marker.sign * marker.sd * thresholds[0]
        verb += f" {side} {cells.label(round(value, 2 - round(np.log10(marker.sd))))}"
    return f"{verb} (z passes {_listed(thresholds)})"


def _level_change(marker: Marker, reading: Reading, events: Sequence[int]) -> str:
    numbers = np.array([cells.number(level) for level in marker.levels], float)
    is_falling = marker.sign < 0 if reading.cuts else bool((np.diff(numbers) < 0).all())
    if cuts := _cuts(marker, reading, numbers):
        passed = _listed([sorted(cuts, reverse=is_falling)[event] for event in events])
        return f"falls to {passed} or below" if is_falling else f"rises above {passed}"
    reached = _listed([marker.levels[event + 1] for event in events])
    if marker.n_events > 1 or marker.merged_range is not None:
        return f"falls to {reached}" if is_falling else f"reaches {reached}"
    if marker.other_checksum is not None and reached == OTHER:
        return f"is no longer {marker.levels[0]}"
    if is_call(_expression(reading), *_CONDITIONS):
        return "becomes false" if is_falling else "becomes true"
    return f"becomes {reached}"


def _cuts(marker: Marker, reading: Reading, numbers: Floats) -> Sequence[float]:
    """Where levels are ranges, their bounds. Rare numbers joined the nearest level, so unless the
    levels are 1 apart, the bounds lie halfway between them."""
    if marker.merged_range is None or (np.abs(np.diff(numbers)) == 1).all():
        return reading.cuts
    return [(a + b) / 2 for a, b in pairwise(numbers)]


def _listed(values: Sequence[object]) -> str:
    texts = [value if isinstance(value, str) else cells.label(value) for value in values]
    return ", ".join(texts if len(texts) <= _MOST_LISTED else [*texts[:2], "...", texts[-1]])
