"""`python -m fastbag` describes the installation, and `python -m fastbag warmup` compiles the kernels."""

import argparse
import platform
import sys
import time
from importlib import metadata
from pathlib import Path

from fastbag_kernels.compiler.cache import KERNELS, PRECOMPILED, cache_folders, list_setups
from fastbag_kernels.compiler.target import cpu_features, cpu_name
from fastbag_kernels.compiler.threading_layer import current_layer, start_threads

from .parallel.limits import default_threads
from .version import __version__
from .warmup import PARTS, warm_up

PACKAGES = (
    "numba",
    "llvmlite",
    "tbb",
    "numpy",
    "narwhals",
    "scikit-learn",
    "scipy",
    "joblib",
    "dask",
    "matplotlib",
)
VECTOR_FEATURES = "sse4", "avx", "fma", "bmi", "neon", "sve"


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _count_kernels(folder: Path) -> int:
    """Those that this process can load."""
    return sum(len(list(folder.glob(f"*-{setup}-*"))) for setup in list_setups())


def _describe_folder(folder: Path) -> str:
    n_usable = _count_kernels(folder)
    n_others = len(list(folder.glob("*-*"))) - n_usable
    others = (
        f", and {n_others} for another processor, Numba or setting, which are ignored" if n_others else ""
    )
    return f"{folder} ({n_usable} kernels{others})"


def describe() -> None:
    start_threads()
    features = [name for name in cpu_features() if name.startswith(VECTOR_FEATURES)]
    rows = [
        ("fastbag", __version__),
        ("Python", f"{platform.python_version()} on {platform.platform()}"),
        *((package, _version(package)) for package in PACKAGES),
        ("CPU", cpu_name()),
        ("CPU features", " ".join(features) or "none"),
        ("threads", default_threads()),
        ("threading layer", current_layer() or "none (concurrent.futures)"),
        ("precompiled", _describe_folder(PRECOMPILED)),
        *(("cache", _describe_folder(folder)) for folder in cache_folders()),
    ]
    for name, value in rows:
        print(f"{name:<17}{value}")


def compile_parts(names: list[str]) -> None:
    for name in names:
        began = time.perf_counter()
        warm_up(PARTS[name])
        print(f"{name:<17}{time.perf_counter() - began:.1f} s", flush=True)
    has_compiled = any(kernel.stats.cache_misses for kernel in KERNELS)
    if has_compiled and not any(map(_count_kernels, cache_folders())):
        sys.exit("Nothing could be saved: set NUMBA_CACHE_DIR to a folder that can be written to")


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m fastbag", description="Describe this installation of fastbag."
    )
    warmup = parser.add_subparsers(dest="command").add_parser("warmup", help="compile and save the kernels")
    warmup.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to compile")
    options = parser.parse_args()
    if options.command:
        compile_parts(options.only)
    else:
        describe()


if __name__ == "__main__":
    main()
