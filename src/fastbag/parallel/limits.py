"""How many threads the host program allows: by its CPU quota, its environment and threadpoolctl."""

import contextlib
import functools
import math
import os
from pathlib import Path

import numba
import threadpoolctl

from ..version import __version__

_limit: int | None = None  # From threadpoolctl.


def cpu_quota(root: Path) -> float:
    """The CPUs that Linux's control groups allow this process, where `root` is the root of the file system."""
    groups, quota = [Path("/")], math.inf
    with contextlib.suppress(OSError):
        groups += [
            Path(line.split(":", 2)[2]) for line in (root / "proc/self/cgroup").read_text().splitlines()
        ]
    for group in {each.relative_to("/") for own in groups for each in (own, *own.parents)}:
        version_2 = [root / "sys/fs/cgroup" / group / "cpu.max"]
        version_1 = [
            root / "sys/fs/cgroup/cpu" / group / f"cpu.cfs_{part}_us" for part in ("quota", "period")
        ]
        for files in version_2, version_1:
            with contextlib.suppress(OSError, ValueError):  # No limit is written as "max", or as -1.
                allowed, period = map(int, " ".join(file.read_text() for file in files).split())
                quota = min(quota, allowed / period) if allowed > 0 else quota
    return quota


@functools.cache
def count_cpus() -> int:
    return math.ceil(min(numba.config.NUMBA_DEFAULT_NUM_THREADS, cpu_quota(Path("/"))))


@functools.cache
def _threads_from_environment() -> int:
    if "NUMBA_NUM_THREADS" in os.environ:
        return numba.config.NUMBA_NUM_THREADS
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(outermost), count_cpus()) if outermost.isdecimal() and int(outermost) else count_cpus()


def default_threads() -> int:
    """The threads that `n_jobs=None` stands for, and that overlapping calls share."""
    return _limit or _threads_from_environment()


class _Controller(threadpoolctl.LibController):
    """threadpoolctl knows a package by a shared library that it has loaded. For fastbag, that is llvmlite's."""

    user_api = internal_api = "fastbag"
    filename_prefixes = "libllvmlite", "llvmlite"

    def get_num_threads(self) -> int:
        return default_threads()

    def set_num_threads(self, num_threads: int) -> None:
        global _limit
        _limit = num_threads

    def get_version(self) -> str:
        return __version__


threadpoolctl.register(_Controller)
