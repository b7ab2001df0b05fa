"""Compilation through numba's private attributes, for the releases of numba that were tested.

It compiles sooner than `stock`, and its kernels round alike whatever has run before them.
"""

import hashlib
import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import Compiler, CompileResult
from numba.extending import register_jitable

from dpmstat.jit import cache
from dpmstat.jit.fingerprint import fingerprint


def compile_kernel(
    function: FunctionType, folder: Path | None, allocates: bool, **options: Any
) -> Callable[..., Any]:
    """`function` as a kernel that Python calls, cached in `folder` unless that is None."""
    private = {"pipeline_class": _SelfContained, "no_cfunc_wrapper": True, "_nrt": allocates}
    compiled = numba.njit(**private, **options)(function)
    if folder is not None:
        compiled._cache = _Cache(function, folder)
    return cast(Callable[..., Any], compiled)


def link_subroutine(function: FunctionType, apart: bool = False, **options: Any) -> None:
    """Let kernels call `function`, which allocates nothing. LLVM may inline it, unless `apart`."""
    register_jitable(_nrt=False, pipeline_class=_Apart if apart else _LinkOnly, **options)(function)


class _Cache(NullCache):  # type: ignore[misc]
    """Machine code on disk, found by a digest of all that it was made from.

    numba's own cache has numbered files and an index, which a failed write or a second process
    can leave pointing at other code.
    """

    def __init__(self, function: FunctionType, folder: Path) -> None:
        self._function, self._folder = function, folder

    def load_overload(self, arguments: Any, context: Any) -> Any:
        context.refresh()
        content = cache.read(self._path(arguments, context.codegen()))
        return None if content is None else CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, arguments: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # addresses that hold in this process only
            content = serialize.dumps(compiled._reduce())
            cache.write(self._path(arguments, compiled.codegen), content)

    def _path(self, arguments: Any, codegen: Any) -> Path:
        source = fingerprint(self._function), [_describe(kind) for kind in arguments]
        releases = numba.__version__, llvmlite.__version__, np.__version__
        target = codegen.magic_tuple(), numba.config.OPT, numba.config.BOUNDSCHECK
        key = hashlib.sha256(repr((source, releases, target)).encode()).hexdigest()[:32]
        module = self._function.__module__.rpartition(".")[2]
        return self._folder / f"{module}.{self._function.__name__}-{key}.kernel"


def _describe(kind: Any) -> Any:
    """An argument's type, with what numba's name for a named tuple omits: its fields and home."""
    if not isinstance(kind, numba.types.BaseTuple):
        return str(kind)
    record = getattr(kind, "instance_class", tuple)
    return repr(record), getattr(record, "_fields", ()), [_describe(member) for member in kind]


class _OwnLibrary(Compiler):  # type: ignore[misc]
    """A compiler that puts `optimise` in the place of numba's last step before machine code."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        library = self.state.library = self.state.targetctx.codegen().create_library("dpmstat")
        library.enable_object_caching()
        library._optimize_final_module = partial(self.optimise, library)

    def optimise(self, library: Any) -> None:
        raise NotImplementedError


class _LinkOnly(_OwnLibrary):
    """Leaves optimisation and machine code to the kernel that a subroutine ends up in. numba
    would otherwise redo both at every level of the calls between them."""

    def optimise(self, library: Any) -> None:
        library._shared_module = library._final_module.clone()
        _relink(library._shared_module, "linkonce_odr", only="external")
        _relink(library._final_module, "available_externally")


class _Apart(_LinkOnly):
    def optimise(self, library: Any) -> None:
        for function in library._final_module.functions:
            if not function.is_declaration and function.linkage.name == "external":
                function.add_function_attribute("noinline")
        super().optimise(library)


class _SelfContained(_OwnLibrary):
    """Makes a kernel's copies of its callees private. Shared, the copy loaded first would serve
    every kernel; copies round differently, so results would depend on what had run before."""

    def optimise(self, library: Any) -> None:
        _relink(library._final_module, "internal", only="linkonce_odr")
        type(library)._optimize_final_module(library)


def _relink(module: Any, linkage: str, only: str | None = None) -> None:
    for function in module.functions:
        if not function.is_declaration and only in (None, function.linkage.name):
            function.linkage = linkage
