"""Results as tables: plain text for their `repr`, and data frames."""

import datetime
import functools
import importlib.util
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

LIBRARIES = "pandas", "polars", "pyarrow"
_PLAIN = str, int, float, datetime.date, datetime.timedelta


def format_table(rows: Iterable[Sequence[Any]], digits: int = 4) -> str:
    """Columns that hold a number are set to the right, and the others to the left."""
    columns = []
    for cells in zip(*rows, strict=True):
        texts = [f"{cell:.{digits}g}" if isinstance(cell, float) else str(cell) for cell in cells]
        justify = str.ljust if all(isinstance(cell, str) for cell in cells) else str.rjust
        columns.append([justify(text, max(map(len, texts))) for text in texts])
    return "\n".join(("  " + "  ".join(row)).rstrip() for row in zip(*columns, strict=True))


def library_of(data: Any) -> str | None:
    """Which of `LIBRARIES` a frame or a series comes from."""
    kind: type = type(data)
    package = _find_package(kind)
    return library_of(data.to_native()) if package == "narwhals" else package


@functools.lru_cache
def _find_package(kind: type) -> str | None:
    """A subclass of a frame belongs to that frame's library."""
    packages = (str(base.__module__).partition(".")[0] for base in kind.__mro__)
    return next((package for package in packages if package in (*LIBRARIES, "narwhals")), None)


def is_frame(data: Any) -> bool:
    """Of one of `LIBRARIES`, and not a series."""
    return library_of(data) is not None and len(getattr(data, "shape", ())) == 2


def series_names_of(source: Any) -> list[Any] | None:
    if library_of(source) is None:
        return None
    if not is_frame(source):
        return [getattr(source, "name", None) or None]
    return list(source.column_names if library_of(source) == "pyarrow" else source.columns)


def make_frame(
    labels: Mapping[str, Sequence[Any]], figures: Mapping[str, Any], *libraries: str | None
) -> Any:
    """A frame of the first library given, or else installed. In pandas the `labels` are its index."""
    given = (each for each in libraries if each is not None)
    library = next(itertools.chain(given, filter(importlib.util.find_spec, LIBRARIES)), None)
    if library is None:
        raise ImportError("to_frame needs pandas, Polars or PyArrow: pip install pandas")
    if not isinstance(library, str) or library not in LIBRARIES:
        raise ValueError(f"library must be one of {', '.join(map(repr, LIBRARIES))}, got {library!r}")
    module = importlib.import_module(library)
    if library == "pandas":
        return module.DataFrame({**labels, **figures}).set_index(list(labels))
    columns = {**{title: _of_one_type(own) for title, own in labels.items()}, **figures}
    return module.DataFrame(columns) if library == "polars" else module.table(columns)


def _of_one_type(labels: Sequence[Any]) -> Any:
    """Only pandas can hold a mixture, or any object."""
    if isinstance(labels[0], np.datetime64 | np.timedelta64):
        return np.array(labels)
    is_plain = len(set(map(type, labels))) == 1 and isinstance(labels[0], _PLAIN)
    if is_plain and isinstance(labels[0], int) and not -(2**63) <= min(labels) <= max(labels) < 2**63:
        fits = min(labels) >= 0 and max(labels) < 2**64
        return np.array(labels, np.uint64) if fits else list(map(str, labels))
    return labels if is_plain else list(map(str, labels))
