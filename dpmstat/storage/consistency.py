"""Whether the parts of a loaded fit belong together.

Compiled kernels do not check bounds, so a file whose checksums were recomputed must not reach them
with arrays of the wrong size.
"""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from dpmstat.events.model.noise import Noise
from dpmstat.results.base import Fit
from dpmstat.results.typicality import MisfitQuantiles
from dpmstat.serialise.codec import Mismatch
from dpmstat.serialise.tags import tag_of

_AXES = {
    "Account": {"marker": "observed lost"},
    "Design": {"marker": "markers readings directions"},
    "EventFit": {
        "subtype": "fractions",
        "marker": "marker_models influence signal histograms",
        "subtype event": "position",
        "subtype stage": "weights",
        "subtype event event": "position_probability tie_probability",
        "label subtype_or_none stage": "stage_counts",
        "label": "labels",
    },
    "Noise": {"marker passing": "passing", "marker lasting": "lasting", "marker": "offset drift"},
    "Spread": {"marker progress": "square", "marker": "square_variance"},
    "Draws": {
        "draw subtype event": "position",
        "draw subtype": "fractions",
        "draw subtype stage": "weights",
    },
    "Timeline": {
        "subtype stage": "sojourn sojourn_lower sojourn_upper informed",
        "subtype event": "time_lower time_upper",
    },
    "CurveFit": {"subtype": "fractions", "marker": "split_probability split_frequency"},
    "Scales": {"marker": "centre unit worst"},
    "Parameters": {
        "marker": "split",
        "subtype marker coefficient": "coefficients",
        "marker source": "log_sds",
        "subtype": "logits",
    },
    "Mixture": {"component marker sigmoid": "coefficients", "marker": "sigma xi"},
}
"""For each record, by its tag: a list of axes, and the fields that have them."""


def check(fit: Fit) -> None:
    markers, n_subtypes = fit.design.markers, fit.fractions.size
    n_events = sum(marker.n_events for marker in markers)
    if not (markers and n_subtypes):
        raise Mismatch("it has no markers or no subtypes")
    sizes = {"marker": len(markers), "event": n_events, "stage": n_events + 1}
    sizes |= {"subtype": n_subtypes, "subtype_or_none": n_subtypes + 1, "source": 3, "sigmoid": 4}
    sizes["progress"] = 3
    _check_record(fit, sizes)


def _check_record(record: Any, sizes: dict[str, int]) -> None:
    for axes, names in _AXES.get(tag_of(type(record)) or "", {}).items():
        for name in names.split():
            if (value := getattr(record, name)) is not None:
                _check_shape(name, value, axes.split(), sizes)
                _check_values(name, value, sizes)
    if isinstance(record, Noise) and not (record.common_share + record.offset**2 < 1).all():
        raise Mismatch("the noise leaves a marker no variance of its own")
    if isinstance(record, MisfitQuantiles) and not record.is_whole:
        raise Mismatch("the quantiles of misfit do not match their levels")
    for field in fields(record):
        _check_part(getattr(record, field.name), sizes)


def _check_part(part: Any, sizes: dict[str, int]) -> None:
    if isinstance(part, Fit):
        check(part)
    elif is_dataclass(part):
        _check_record(part, sizes)
    elif isinstance(part, tuple):
        for item in part:
            _check_part(item, sizes)


def _check_shape(name: str, value: Any, axes: list[str], sizes: dict[str, int]) -> None:
    """An axis that `sizes` lacks takes its size from the first field that has it."""
    shape = value.shape if isinstance(value, np.ndarray) else (len(value),)
    expected = tuple(sizes.setdefault(axis, n) for axis, n in zip(axes, shape, strict=False))
    if shape != expected or len(shape) != len(axes):
        raise Mismatch(f"{name} is not of the size [{', '.join(axes)}]")


def _check_values(name: str, value: Any, sizes: dict[str, int]) -> None:
    if name == "position" and not ((value >= 1) & (value <= sizes["event"])).all():
        raise Mismatch("a position lies outside the order")
    if name in ("fractions", "weights", "sojourn", "drift") and not (value >= 0).all():
        raise Mismatch(f"{name} holds a negative or missing value")
