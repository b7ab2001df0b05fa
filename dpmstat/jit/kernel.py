"""The decorators that compile numerical kernels."""

from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba

from dpmstat.jit import cache

TESTED_NUMBA = ("0.61", "0.62", "0.63", "0.64", "0.65", "0.66", "0.67", "0.68")
"""The releases whose private attributes are used. List one only if `tests/jit` passes with it."""

if ".".join(numba.__version__.split(".")[:2]) in TESTED_NUMBA:
    from dpmstat.jit.tuned import compile_kernel, link_subroutine
else:
    from dpmstat.jit.stock import compile_kernel, link_subroutine

Function = TypeVar("Function", bound=Callable[..., Any])

_ARITHMETIC: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, free of the GIL, and cache it on disk.

    Sums may be reordered so that loops vectorise; NaN and infinity keep their meaning.

    Parameters
    ----------
    function : callable
        Written in numba's subset of Python.

    Returns
    -------
    callable
        The kernel, which Python and other kernels can call.
    """
    return cast(Function, _compile(_marked(function, "kernel"), allocates=True))


def lean_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing, and so need not count references to its arrays."""
    return cast(Function, _compile(_marked(function, "lean kernel"), allocates=False))


def subroutine(function: Function) -> Function:
    """A `lean_kernel` for other kernels only. Having no Python entry, it compiles sooner."""
    link_subroutine(_marked(function, "subroutine"), forceinline=False, **_ARITHMETIC)
    return function


def outlined(function: Function) -> Function:
    """A `subroutine` that is kept out of its callers, so that a long kernel compiles sooner."""
    link_subroutine(_marked(function, "outlined"), forceinline=False, apart=True, **_ARITHMETIC)
    return function


def inlined(function: Function) -> Function:
    """A `subroutine` called so often that passing its arguments would cost more than its work."""
    link_subroutine(_marked(function, "inlined"), forceinline=True, **_ARITHMETIC)
    return function


def _marked(function: Any, role: str) -> FunctionType:
    function.compiled_as = role  # a change of decorator must change the fingerprint
    return cast(FunctionType, function)


def _compile(function: FunctionType, allocates: bool) -> Callable[..., Any]:
    source = Path(function.__code__.co_filename).absolute()  # no file, if typed at a prompt
    folder = cache.folder_for(source.parent) if source.is_file() else None
    return compile_kernel(function, folder, allocates, nogil=True, **_ARITHMETIC)
