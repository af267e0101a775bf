"""The processor that kernels are compiled for, and the levels of the instruction set that it can run."""

import functools

from llvmlite import binding
from numba import config
from numba.core.codegen import get_host_cpu_features

_V2 = "64bit cmov crc32 cx16 cx8 fxsr mmx popcnt sahf sse sse2 sse3 sse4.1 sse4.2 ssse3"
_V3 = f"{_V2} avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
_V4 = f"{_V3} avx512bw avx512cd avx512dq avx512f avx512vl"
_ICE_LAKE = (
    f"{_V4} avx512bitalg avx512ifma avx512vbmi avx512vbmi2 avx512vnni avx512vpopcntdq gfni"  # And Zen 4.
)
LEVELS = {"icelake": _ICE_LAKE.split(), "x86-64-v4": _V4.split(), "x86-64-v3": _V3.split()}  # The best first.


def cpu_name() -> str:
    return config.CPU_NAME or binding.get_host_cpu_name()


def _listed_features() -> str:
    return get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES


def cpu_features() -> list[str]:
    return [name[1:] for name in _listed_features().split(",") if name.startswith("+")]


def runnable_levels() -> list[str]:
    features = set(cpu_features())
    return [level for level, needed in LEVELS.items() if features.issuperset(needed)]


def features_of_level(level: str) -> str:
    """For `NUMBA_CPU_FEATURES`. It turns off all others, so the processor's name only tunes the code."""
    known = sorted(binding.get_host_cpu_features().keys() - {"evex512"})  # That one goes with avx512f.
    return ",".join(("+" if name in LEVELS[level] else "-") + name for name in known)


def features_for_build() -> str | None:
    """Those of the level that `NUMBA_CPU_NAME` names, or else of the best that runs here, if any does."""
    levels = runnable_levels()
    if not levels:
        return None
    return features_of_level(cpu_name() if cpu_name() in levels else levels[0])


@functools.cache
def list_targets() -> list[str]:
    """What this process compiles for, and then the other targets whose code it can run."""
    levels = runnable_levels()
    if levels and _listed_features() == features_of_level(levels[0]):
        return levels
    return [f"{cpu_name()} {_listed_features()}", *levels]
