"""The keywords of `bootstrap`: the scalars that it shares with SciPy's, and those with one entry a row."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ...inputs.parameters import RandomState, check_integer, resolve_seed
from ...tables import library_of, series_names_of
from .columns import DataColumn

Checked = TypeVar("Checked")
ByRow = dict[str, Any]  # Those that are given of the keywords with one entry a row, in any form.

NO_DRAW_WEIGHT = (
    "draw_weight gives no valid interval: it shows how a sample drawn by those weights would vary, and yours was "
    "not. Pass survey weights as sample_weight=, and the numbers of observations that rows stand for as frequency="
)


class ArgumentTypeError(TypeError, ValueError):
    """SciPy raises `ValueError` for an argument of the wrong type, and the rest of fastbag `TypeError`."""


def as_in_scipy(check: Callable[..., Checked], name: str, value: object, **limits: float) -> Checked:
    try:
        return check(name, value, **limits)
    except TypeError as error:
        raise ArgumentTypeError(str(error)) from None


def check_count(name: str, value: object, low: int) -> int:
    if isinstance(value, float) and value.is_integer():  # SciPy takes 1e4 for a count.
        value = int(value)
    return as_in_scipy(check_integer, name, value, low=low)


def seed_from(random_state: RandomState, rng: RandomState) -> int:
    if random_state is not None and rng is not None:
        raise TypeError("random_state and rng are two names for one argument: pass only one")
    return resolve_seed(rng if random_state is None else random_state)


def gather_by_row(groups: object, strata: object, draw_weight: object, *others: object) -> ByRow:
    if draw_weight is not None:
        raise ValueError(NO_DRAW_WEIGHT)
    keywords = zip(
        ("groups", "strata", "sample_weight", "frequency", "counts", "by"),
        (groups, strata, *others),
        strict=True,
    )
    return {name: value for name, value in keywords if value is not None}


def list_named_columns(by_row: ByRow, frames: Sequence[Any]) -> list[str]:
    """The columns of the data's frames that keywords name, in place of giving values."""
    return [name for value in by_row.values() for name in _list_names(value, frames)]


def _list_names(value: object, frames: Sequence[Any]) -> list[str]:
    """A list that has an entry for each row holds labels, even if those are also the names of columns."""
    if isinstance(value, str):
        return [value]
    if not (isinstance(value, list | tuple) and len(value) <= sum(frame.shape[1] for frame in frames)):
        return []
    is_labels = any(len(value) == frame.shape[0] for frame in frames)
    return [] if is_labels else [entry for entry in value if isinstance(entry, str)]


def _is_names(keyword: str, value: object, frames: Sequence[Any]) -> bool:
    """One name or, for `by`, a list of them."""
    if keyword == "by" and isinstance(value, list):
        return 0 < len(value) == len(_list_names(value, frames))
    return isinstance(value, str)


def share_keywords(by_row: ByRow, by_sample: Sequence[Sequence[DataColumn]]) -> list[ByRow]:
    """The keywords of each sample, with the values of any of its frames' columns that they name."""
    if not by_row:
        return [{} for _ in by_sample]
    sizes = [columns[0].n_rows for columns in by_sample]
    frames = [[column.frame for column in columns if column.frame is not None] for columns in by_sample]
    shared: list[ByRow] = [{} for _ in sizes]
    for keyword, value in by_row.items():
        values = _share(keyword, value, sizes, frames[0])
        for keywords, given, tables in zip(shared, values, frames, strict=True):
            if _is_names(keyword, given, tables):
                keywords[keyword] = _look_up_columns(keyword, given, tables)
            elif given is not None:
                keywords[keyword] = given
    if "counts" in by_row and len({len(keywords.get("counts", ())) for keywords in shared}) > 1:
        raise ValueError("counts must hold the same number of resamples for every sample")
    return shared


def _share(keyword: str, value: Any, sizes: Sequence[int], frames: Sequence[Any]) -> Sequence[object]:
    """Names serve every sample. Otherwise a tuple has an entry for each, and those of paired samples must agree."""
    if _is_names(keyword, value, frames):
        return [value] * len(sizes)
    if len(sizes) > 1:
        if not (isinstance(value, list | tuple) and len(value) == len(sizes)):
            raise ValueError(
                f"{keyword} must be a tuple with an entry, or None, for each of the {len(sizes)} independent "
                "samples. If their rows belong together, pass paired=True"
            )
        return value
    n_dimensions = 2 if keyword == "counts" else 1
    if not (isinstance(value, tuple) and 0 < len(value) < sizes[0] and np.ndim(value[0]) == n_dimensions):
        return [value]
    if not all(np.array_equal(value[0], other) for other in value[1:]):
        raise ValueError(
            f"{keyword} must be the same for paired samples, whose rows are drawn together. For independent ones, "
            "pass paired=False"
        )
    return value[:1]


def _look_up_columns(keyword: str, value: Any, frames: Sequence[Any]) -> object:
    """The column of that name, or the frame of those in a list."""
    is_list = isinstance(value, list)
    for frame in frames:
        if set(value if is_list else [value]) <= set(series_names_of(frame) or ()):
            return frame.select(value) if is_list and library_of(frame) == "pyarrow" else frame[value]
    if not frames:
        raise ValueError(
            f"{keyword}={value!r} names a column, but a sample has no frame. Pass its values, or paired=True if "
            "its rows belong with those of a frame"
        )
    columns = [name for frame in frames for name in series_names_of(frame) or ()]
    raise ValueError(f"{keyword}={value!r} must name a column of the data, which has {columns[:20]}")
