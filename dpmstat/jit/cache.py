"""Where compiled kernels are kept. They are run when read, so no other user may write there."""

import hashlib
import multiprocessing
import os
import stat
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
import platformdirs

_KEPT = 16
"""Versions of one kernel that stay on disk, for other processors, releases and installations."""


@cache
def folder_for(source: Path) -> Path | None:
    """The first folder that this user, and no other, can write kernels to.

    Parameters
    ----------
    source : Path
        The folder of the module that defines the kernels.

    Returns
    -------
    Path or None
        A folder in ``NUMBA_CACHE_DIR``, beside the source, in the user's cache or in the temporary
        folder. None, with one warning, if none of these will do.
    """
    name = "dpmstat" if sys.platform == "win32" else f"dpmstat-{os.geteuid()}"
    for parent in _places(source):
        with suppress(OSError):
            (folder := parent / name).mkdir(mode=0o700, parents=True, exist_ok=True)
            if _is_private(folder.lstat()) and not folder.is_symlink():
                tempfile.TemporaryFile(dir=folder).close()
                return folder
    if multiprocessing.parent_process() is None:  # workers would repeat what their parent said
        _warn_once("no folder that only you can write was found")
    return None


def read(path: Path) -> bytes | None:
    """What `write` put at `path`; None if that is missing, damaged or another user's."""
    with suppress(OSError), path.open("rb") as stream:
        if _is_private(os.fstat(stream.fileno())):
            seal, _, content = stream.read().partition(b"\n")
            if seal == _seal(path, content):
                return content
    return None


def write(path: Path, content: bytes) -> None:
    """Keep `content` at `path`, named ``<kernel>-<key>``. A failure costs the cache, not a fit."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as drafts:
            (draft := Path(drafts, "draft")).touch(mode=0o600)
            draft.write_bytes(_seal(path, content) + b"\n" + content)
            draft.replace(path)
    except OSError as error:
        _warn_once(f"a write failed: {error.strerror}")
    with suppress(OSError):  # another process may be tidying too
        versions = path.parent.glob(f"{path.name.rpartition('-')[0]}-*")
        for old in sorted(versions, key=os.path.getmtime)[:-_KEPT]:
            old.unlink()


def _places(source: Path) -> Iterator[Path]:
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR).absolute()
    yield source / "__pycache__"
    with suppress(RuntimeError):  # the user has no home
        if (home_cache := platformdirs.user_cache_path()).is_absolute():
            yield home_cache
    if sys.platform != "win32":  # there, `_is_private` cannot tell whose a folder is
        with suppress(FileNotFoundError):
            yield Path(tempfile.gettempdir())


def _is_private(status: os.stat_result) -> bool:
    if sys.platform == "win32":  # the installation and the profile have their own access lists
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _seal(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).hexdigest().encode()


@cache
def _warn_once(cause: str) -> None:
    warnings.warn(
        f"dpmstat cannot keep its compiled code ({cause}), so every run compiles it again, for up "
        "to a minute. Set the environment variable NUMBA_CACHE_DIR to a folder of your own "
        "with 50 MB free.",
        stacklevel=1,
    )
