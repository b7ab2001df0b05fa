"""The engine's side of the R package: one entry, `call`, and one converter each way.

Values cross as numbers, strings, lists and tagged dicts. Columns cross as doubles with NaN for
missing, because reticulate misreads R's other kinds of NA. R never holds a reference into Python:
each result carries its own bytes, and so survives saveRDS() and the trip to a worker.
"""

import atexit
import os
import pickle
import re
import sys
import threading
import warnings
from abc import ABC
from collections.abc import Callable, Mapping
from contextlib import nullcontext, redirect_stderr, suppress
from copy import copy
from dataclasses import fields, is_dataclass
from functools import lru_cache, partial
from inspect import signature
from multiprocessing import active_children
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO, cast

import numpy as np
import pandas as pd
from joblib import parallel_config
from joblib.externals.loky import get_reusable_executor
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

import dpmstat
from dpmstat.data.io.value_labels import labelled
from dpmstat.data.tables.columns import Columns
from dpmstat.display import plots, report
from dpmstat.display.summary import Summary
from dpmstat.errors import DataError, FormulaError
from dpmstat.models.base import Model

Tagged = dict[str, Any]

R_NAMES = {
    "EBM": "ebm",
    "SuStaIn": "sustain",
    "TEBM": "tebm",
    "GPPM": "gppm",
    "DPMoSt": "dpmost",
    "Pilot": "pilot",
    "EventPilot": "event_pilot",
    "power": "trial_power",
    "load": "read_model",
    "save": "write_model",
    "read_table": "read_cohort",
    "write_table": "write_cohort",
    "simulate.cohort": "simulate_cohort",
    "simulate.visits": "simulate_visits",
    "simulate.sigmoids": "simulate_sigmoids",
    "design": "design_for",
    "code": "trial_code",
}
"""The functions and methods that R calls by another name."""

_ERRORS = {DataError: "data", FormulaError: "formula", ImportError: "setup", OSError: "file"}
_FOR_DEVELOPERS = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ResourceWarning)
_FOREIGN_BASES = {ABC, *BaseEstimator.__mro__}
"""Base classes that R has no use for."""
_FIRST_PROCESS = os.getpid()


def call(name: str, target: Any, arguments: Tagged, watched: bool) -> Tagged:
    """Run the function `name`, or that method of `target`. Failures come back as values."""
    # A fork, as from mclapply(), inherits joblib's pool without the threads that serve it.
    backend = nullcontext() if os.getpid() == _FIRST_PROCESS else parallel_config("sequential")
    console = cast(TextIO, _Console(sys.stderr, watched))
    with warnings.catch_warnings(record=True) as caught, redirect_stderr(console), backend:
        warnings.simplefilter("always", UserWarning)
        try:
            reply = {"value": to_r(_run(name, from_r(target), from_r(arguments)))}
        except Exception as error:
            reply = _failure(error)
    raised = (str(w.message) for w in caught if not issubclass(w.category, _FOR_DEVELOPERS))
    return reply | {"warnings": [in_r_words(text) for text in dict.fromkeys(raised)]}


def stop_workers() -> None:
    """R ends without running Python's exit handlers, which would leave the workers waiting."""
    if os.getpid() == _FIRST_PROCESS and active_children():
        get_reusable_executor(reuse=True).terminate(kill_workers=True)
        atexit._run_exitfuncs()  # frees their semaphores, whose leak would be reported


def _run(name: str, target: Any, arguments: dict[str, Any]) -> Any:
    if name in _EXTRAS:
        return _with_arguments(partial(_EXTRAS[name], target), arguments)
    return _with_arguments(attrgetter(name)(dpmstat if target is None else target), arguments)


def _with_arguments(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Call `function`, first naming an argument that it does not take or cannot do without."""
    parameters = signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    unknown = arguments.keys() - {p.name for p in named}
    if unknown and not any(p.kind == p.VAR_KEYWORD for p in parameters):
        raise DataError(f"There is no argument {min(unknown)!r} for this model or function.")
    if lacking := [repr(p.name) for p in named if p.default is p.empty and p.name not in arguments]:
        raise DataError(f"There is no default for {' and '.join(lacking)}: give a value.")
    return function(**arguments)


def _fit(_: None, model: str, data: Any = None, **settings: Any) -> Model:
    if "markers" in settings:
        settings["markers"] = settings["markers"].markers_
    estimator: Model = _with_arguments(getattr(dpmstat, model), settings)
    return estimator if data is None else estimator.fit(data)


def _report(model: Model, path: str, code: str, data: Any = None, validation: Any = None) -> None:
    inputs = model._inputs("report", data)
    report.write(model._result, path, code=code, validation=validation, **inputs)


def _compare_groups(_: None, **arguments: Any) -> Any:
    """The groups of a logical column are named as R spells them."""
    found = _with_arguments(dpmstat.compare_groups, arguments)
    is_logical = Columns.of(arguments["data"]).series(found.by).dtype.kind == "b"
    return found._relabelled(_CONSTANTS) if is_logical else found


_EXTRAS: dict[str, Callable[..., Any]] = {
    "new_model": _fit,
    "model_report": _report,
    "compare_groups": _compare_groups,
    "plot_kinds": lambda model: list(plots.kinds(model._result)),
    "identity": lambda _, value: value,
}


class _Console:
    """Where progress goes. R's console may be written from the main thread only: a worker that
    tried would wait for the main thread, which is waiting for it."""

    def __init__(self, r_console: TextIO | None, watched: bool) -> None:
        self._r_console, self._watched = r_console, watched

    def write(self, text: str) -> int:
        on_main = threading.current_thread() is threading.main_thread()
        if (stream := self._r_console if on_main else sys.__stderr__) is not None:
            stream.write(text)
            stream.flush()
        return len(text)

    def flush(self) -> None:
        """Every write is flushed."""

    def isatty(self) -> bool:
        return self._watched


def _failure(error: Exception) -> Tagged:
    kind = next((kind for cls, kind in _ERRORS.items() if isinstance(error, cls)), "engine")
    text = re.sub(r"^\[Errno \d+\] ", "", str(error)) or type(error).__name__
    if isinstance(error, NotFittedError):
        kind, text = "data", "This model is not fitted: use update(model, data = your_data)."
    if kind == "setup":
        text += " See dpmstat_status()."
    return {"error": kind, "message": in_r_words(text)}


_CONSTANTS = {"True": "TRUE", "False": "FALSE", "None": "NULL"}
_MAPPING = re.compile(r"=\{('[^']*'): \[([^][]*)\]\}")
_SPELLINGS = re.compile(
    r"""(?<!\w)'[^']*'|"[^"]*"|(?:(?<==)|(?<=give )|(?<=or ))(?P<constant>True|False|None)\b"""
    r"|(?<==)\[(?P<list>[^][]*)\]|\bdpmstat\.(?P<named>power)\b|\b(?P<called>\w+)(?=\()"
)


def in_r_words(message: str) -> str:
    """A message with the code in it spelled as in R. What it quotes is the user's, and stays."""

    def respell(found: re.Match[str]) -> str:
        if found["list"] is not None:
            return f"c({found['list']})"
        name = found["named"] or found["called"]
        return R_NAMES.get(name, name) if name else _CONSTANTS.get(found["constant"], found[0])

    return _SPELLINGS.sub(respell, _MAPPING.sub(r"=list(\1 = c(\2))", message))


# From R


def from_r(value: Any) -> Any:
    if isinstance(value, list):
        return [from_r(item) for item in value]
    if not isinstance(value, dict):
        return int(value) if isinstance(value, float) and value.is_integer() else value
    if value["type"] == "object":
        return copy(_revive(value["format"], bytes(value["state"])))  # bootstrap() assigns
    if value["type"] == "table":
        return _table_from_r(value)
    return dict(zip(value["names"], from_r(value["values"]), strict=True))


def _table_from_r(table: Tagged) -> pd.DataFrame:
    """Indexed as R shows it, so that a message names the row that the user sees."""
    columns = dict(enumerate(map(_column_from_r, table["columns"])))
    frame = pd.DataFrame(columns, pd.RangeIndex(table["n_rows"]))
    rows = frame.index + 1 if table["rows"] is None else pd.Index(_column_from_r(table["rows"]))
    if table.get("left_out"):
        frame.attrs["left_out"] = from_r(table["left_out"])
    return frame.set_axis(rows).set_axis(table["names"], axis="columns")


def _column_from_r(column: Tagged) -> Any:
    missing = np.isnan(column["values"])
    values = np.where(missing, np.nan, column["values"])  # R's NA is a signalling NaN
    whole = np.where(missing, -1, values)
    match column["kind"]:
        case "integer" | "logical" as kind:
            plain = whole.astype(np.int64 if kind == "integer" else bool)
            masked: Any = pd.arrays.IntegerArray if kind == "integer" else pd.arrays.BooleanArray
            decoded = masked(plain, missing) if missing.any() else plain
        case "character":
            decoded = np.array([*column["levels"], None], object)[whole.astype(int)]
        case "factor" | "ordered" as kind:
            codes: Any = whole.astype(int)
            decoded = pd.Categorical.from_codes(codes, column["levels"], kind == "ordered")
        case "time":
            decoded = np.rint(values * 1e6).astype("datetime64[us]")
        case "duration":
            decoded = np.rint(values * 1e6).astype("timedelta64[us]")
        case _:
            decoded = values
    meanings = column.get("meanings")
    return decoded if meanings is None else labelled(pd.Series(decoded), from_r(meanings))


@lru_cache(maxsize=16)
def _revive(format: str, state: bytes) -> Any:
    if format == "pickle":
        return pickle.loads(state)  # from an R object, which is trusted as any RDS file must be
    with TemporaryDirectory() as folder:
        (path := Path(folder, "model.dpm")).write_bytes(state)
        return dpmstat.load(path)


# To R


def to_r(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return to_r(value.tolist())
    if value is None or isinstance(value, str | bool | float):
        return value
    if isinstance(value, int):
        return value if abs(value) < 2**31 else float(value)
    if isinstance(value, list | tuple):
        return [to_r(item) for item in value]
    if isinstance(value, pd.DataFrame):
        return _table_to_r(value)
    if isinstance(value, pd.Series):
        return _table_to_r(value.rename_axis("subject").reset_index())
    if isinstance(value, Mapping):
        return {"type": "list", "values": {str(k): to_r(item) for k, item in value.items()}}
    return _summary_to_r(value) if isinstance(value, Summary) else _object_to_r(value)


def _table_to_r(table: pd.DataFrame) -> Tagged:
    names = [_header(table.columns.names, key) for key in table.columns]
    columns = [_column_to_r(column) for _, column in table.items()]
    tagged = {"type": "table", "names": names, "columns": columns, "n_rows": len(table)}
    return tagged | {"left_out": table.attrs.get("left_out")}


def _header(axes: Any, key: Any) -> str:
    """Numbered columns say what they number: stage_0, or subtype_1_stage_0."""
    if isinstance(key, str) or axes[0] is None:
        return str(key)
    return "_".join(f"{axis}_{part}" for axis, part in zip(axes, np.ravel(key), strict=True))


def _column_to_r(column: pd.Series) -> Tagged:
    if column.dtype == object:
        column = column.convert_dtypes()
    if isinstance(column.dtype, pd.CategoricalDtype):
        kind = "ordered" if column.cat.ordered else "factor"
        return _coded(kind, column.cat.codes.to_numpy(), column.cat.categories)
    if column.dtype.kind in "mM":
        ticks = column.to_numpy(f"{column.dtype.kind}8[us]").view("m8[us]")
        kind = "time" if column.dtype.kind == "M" else "duration"
        return {"kind": kind, "values": ticks / np.timedelta64(1, "s")}
    if column.dtype.kind not in "biuf":
        return _coded("character", *pd.factorize(column))
    values = column.to_numpy(float, na_value=np.nan)
    kind = {"b": "logical", "f": "double"}.get(column.dtype.kind, "integer")
    too_long = kind == "integer" and (np.abs(values) >= 2**31).any()
    return {"kind": "double" if too_long else kind, "values": values}


def _coded(kind: str, codes: Any, levels: Any) -> Tagged:
    values = np.where(codes < 0, np.nan, codes)
    return {"kind": kind, "values": values, "levels": [str(level) for level in levels]}


def _summary_to_r(summary: Summary) -> Any:
    sections = [
        {
            "heading": section.heading,
            "facts": section.facts,
            "table": section.table,
            "notes": [in_r_words(text) for text in section.notes],
            "warnings": [in_r_words(text) for text in section.warnings],
        }
        for section in summary.sections
    ]
    return to_r({"title": summary.title, "sections": sections, "text": in_r_words(repr(summary))})


def _object_to_r(value: Any) -> Tagged:
    """A fit is kept as its model file, which holds no subject's rows and outlives upgrades."""
    fitted = isinstance(value, Model) and hasattr(value, "result_")
    own = (cls.__name__ for cls in type(value).__mro__ if cls not in _FOREIGN_BASES)
    return {
        "type": "object",
        "classes": [_class_name(name) for name in own if not name.startswith("_")],
        "values": {name: to_r(item) for name, item in _contents(value, fitted).items()},
        "format": "model" if fitted else "pickle",
        "state": bytearray(_model_file(value) if fitted else pickle.dumps(value)),
    }


def _class_name(name: str) -> str:
    return "dpmstat_" + R_NAMES.get(name, re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def _contents(value: Any, fitted: bool) -> dict[str, Any]:
    """Public fields and properties; a model's lose their trailing underscore."""
    names = [field.name for field in fields(value)] if is_dataclass(value) else []
    if fitted or names:
        names += [n for n in dir(type(value)) if isinstance(getattr(type(value), n), property)]
    contents = _about_model(value, fitted) if isinstance(value, Model) else {}
    for name in (name for name in names if not name.startswith("_")):
        with suppress(DataError):  # one that does not apply, such as the one order of subtypes
            contents[name.removesuffix("_")] = getattr(value, name)
    return contents


def _about_model(model: Model, fitted: bool) -> dict[str, Any]:
    about = {"model": R_NAMES[type(model).__name__], "formula": model.formula}
    if not fitted:
        return about
    fit, account = model.result_, model.result_.design.account
    sizes = {"n_subjects": account.n_subjects, "n_visits": account.n_visits}
    n_resamples = fit.resampled.n_resamples if fit.resampled else 0
    about["alerts"] = [in_r_words(text) for text in report.alerts(fit)]
    return about | sizes | {"n_resamples": n_resamples, "settings": fit.settings}


def _model_file(model: Model) -> bytes:
    with TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.dpm"))
        return path.read_bytes()
