"""Compilation through numba's public interface alone, for releases that were not tested.

numba's cache notices a change only in a kernel's own file, and can mix up the files of two
processors. So each state of the package's source, on each processor, gets a folder of its own.
"""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba.extending import register_jitable


def compile_kernel(
    function: FunctionType, folder: Path | None, allocates: bool, **options: Any
) -> Callable[..., Any]:
    """`function` as a kernel that Python calls, cached under `folder` unless that is None.

    References are counted whether or not it `allocates`: the switch for that is private.
    """
    usual = numba.config.CACHE_DIR
    try:
        if folder is not None:
            numba.config.CACHE_DIR = str(folder / _build(function.__module__.partition(".")[0]))
        compiled: Callable[..., Any] = numba.njit(cache=folder is not None, **options)(function)
    finally:
        numba.config.CACHE_DIR = usual
    return compiled


def link_subroutine(function: FunctionType, apart: bool = False, **options: Any) -> None:
    """Let kernels call `function`. numba has no public way to keep it `apart` from them."""
    register_jitable(**options)(function)


@cache
def _build(package: str) -> str:
    """A digest of the source of dpmstat and `package`, of the libraries and of the processor."""
    roots = {root for name in ("dpmstat", package) for root in _folders_of(name)}
    files = sorted(file for root in roots for file in Path(root).rglob("*.py"))
    settings = [getattr(numba.config, name, None) for name in ("CPU_NAME", "CPU_FEATURES")]
    processor = binding.get_host_cpu_name(), _processor_features(), settings
    digest = hashlib.sha256(repr((numba.__version__, np.__version__, processor)).encode())
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def _folders_of(package: str) -> list[str]:
    return list(getattr(sys.modules.get(package), "__path__", ()))


def _processor_features() -> str:
    try:
        return str(binding.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot tell on some processors
        return ""
