"""The cache of compiled kernels on disk.

Numba's own cache will not do. It misses changes outside a kernel's file, its shared index lets two processes
give one data file to different signatures, and it does not read a folder that it cannot write to.
"""

import contextlib
import functools
import hashlib
import itertools
import os
import pickle
import secrets
import shutil
import sys
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import llvm_version_info
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

from .memory import require_memory
from .target import list_targets

KERNELS: list[Any] = []  # All that use this cache.
BYTES_TO_LOAD, BYTES_TO_COMPILE = 2**24, 2**27


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


_PACKAGE = Path(__file__).resolve().parents[1]


def _digest_of_sources() -> str:
    """Of the files that the kernels are imported from: sources, bytecode alone, an archive or a frozen program."""
    modules = [
        path
        for path in sorted(_PACKAGE.rglob("*.py*"))
        if path.suffix in (".py", ".pyc") and path.parent.name != "__pycache__"
    ]
    files = modules or [next(filter(Path.is_file, _PACKAGE.parents), Path(sys.executable))]
    return _digest(b"".join(path.read_bytes() for path in files))


# Taken now: after an upgrade, this process's old code must not be filed under the new sources.
_RELEASE = _digest_of_sources()

# What was compiled when the package was built. It belongs to the installer, and is only ever read.
PRECOMPILED = _PACKAGE / "precompiled" / _RELEASE


@functools.cache
def cache_folders() -> list[Path]:
    """Kernels are read from any of these, and written to the first that takes them."""
    install = f"fastbag-{_digest(os.fsencode(_PACKAGE))}"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, install, _RELEASE)]
    return [
        _PACKAGE / "__pycache__" / "compiled" / _RELEASE,
        Path(user_cache_dir("numba"), install, _RELEASE),
    ]


def _write(path: Path, content: bytes) -> None:
    """Readers see all of the file or none. Those of other releases, whose files go, just compile again."""
    if _digest_of_sources() != _RELEASE:  # This process is the stale one.
        return
    folder = path.parent
    folder.mkdir(parents=True, exist_ok=True)
    for stale in set(folder.parent.iterdir()) - {folder}:
        shutil.rmtree(stale, ignore_errors=True)
    draft = folder / f"{secrets.token_hex(8)}.tmp"
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _has_users_code(signature: Any) -> bool:
    """Another package's function in a signature is code that the digest does not cover."""
    return "Dispatcher" in repr(signature)


@functools.cache
def _announce_compiling() -> None:
    with contextlib.suppress(AttributeError, OSError, ValueError):  # The stream is None, broken or closed.
        sys.stderr.write(
            "fastbag is compiling code that it has not used here before. Later runs will load it.\n"
        )
        sys.stderr.flush()


def list_setups() -> list[str]:
    """Digests of all but the source that machine code depends on. This process writes the first, and loads any."""
    versions = numba.__version__, llvm_version_info[0], sys.implementation.cache_tag, EXTENSION_SUFFIXES[0]
    settings = numba.config.BOUNDSCHECK, numba.config.OPT, numba.config.USING_SVML
    return [_digest(repr((target, versions, settings)).encode()) for target in list_targets()]


class KernelCache(NullCache):
    """One file for each signature of a kernel, in a folder named by all the kernels' sources."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def _file_name(self, signature: Any, setup: str) -> str:
        variant = repr((self.function.__module__, signature))
        return f"{self.function.__name__}-{setup}-{_digest(variant.encode())}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        require_memory(BYTES_TO_LOAD)
        # This is all that loaded code needs. `refresh` would also import the whole compiler.
        rtsys.initialize(context)
        for setup, folder in itertools.product(list_setups(), [PRECOMPILED, *cache_folders()]):
            path = folder / self._file_name(signature, setup)
            try:
                check, _, content = path.read_bytes().partition(b"\n")
            except OSError:
                continue
            if check == _digest(content).encode():  # A crash can leave a file short.
                saved_for, payload = pickle.loads(content)
                if saved_for == signature:
                    return CompileResult._rebuild(context, *payload)
        require_memory(BYTES_TO_COMPILE)
        if not _has_users_code(signature):
            _announce_compiling()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if _has_users_code(signature) or result.library.has_dynamic_globals:
            return
        # The annotation is a listing of the source, under the path that it had when it was compiled.
        content = serialize.dumps((signature, result._replace(type_annotation=None)._reduce()))
        name = self._file_name(signature, list_setups()[0])
        for folder in cache_folders():
            with contextlib.suppress(OSError):
                _write(folder / name, _digest(content).encode() + b"\n" + content)
                return
