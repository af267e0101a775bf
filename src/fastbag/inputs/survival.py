"""Right-censored times. A fit holds one number a row: the time, with a minus sign if it is censored."""

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from .rows import as_array, as_floats, check_finite, check_index, check_length, index_of
from .targets import split_outputs

OUTCOME = np.dtype([("event", bool), ("time", np.float64)])  # As scikit-survival has it.


def read_survival(name: str, y: object, n_rows: int) -> Floats:
    """The signed times, from a structured array or two columns."""
    if isinstance(y, np.ndarray) and y.dtype.names:
        columns = [y[field] for field in y.dtype.names]
    elif isinstance(y, tuple) and len(y) == 2 != n_rows:
        columns = list(y)
        if (index := index_of(y[0])) is not None:
            check_index("time", index_of(y[1]), "event", index)
    else:
        columns = split_outputs(y, classify=False)
    if len(columns) != 2:
        raise ValueError(
            f"{name} must have two columns or fields, the event and then the time, but it has {len(columns)}"
        )
    return sign_times(name, columns[0], columns[1], n_rows)


def sign_times(name: str, event: object, time: object, n_rows: int) -> Floats:
    if any(as_array(name, column).dtype.kind in "mM" for column in (event, time)):
        raise ValueError(
            f"{name} must hold the event and then the time as numbers, and not dates or durations. Divide each "
            "duration by a unit, such as np.timedelta64(1, 'D')"
        )
    flags, times = as_floats(f"the event in {name}", event), as_floats(f"the time in {name}", time)
    for part, values in ("event", flags), ("time", times):
        check_length(f"the {part} in {name}", values, n_rows)
    if _is_swapped(flags, times) or as_array(name, time).dtype == bool:
        raise ValueError(
            f"{name} must have the event first and the time second, but they are in the other order"
        )
    for part, values in ("event", flags), ("time", times):
        check_finite(f"the {part} in {name}", values)
    if (is_other := ~_are_flags(flags)).any():
        row = is_other.argmax()
        raise ValueError(
            f"the event, which comes first in {name}, must be 1 or True where it happened and 0 or False where the "
            f"time is censored, got {flags[row]:g} in row {row}. For other codes, pass a test such as status == 2"
        )
    if times.min() < 0:
        raise ValueError(
            f"the time in {name} must not be negative, got {times.min():g} in row {times.argmin()}"
        )
    if not flags.any():
        raise ValueError(f"{name} has no event: every time is censored")
    return np.copysign(times, flags - 0.5)


def _are_flags(values: Floats) -> Array:
    return (values == 0) | (values == 1)


def _is_swapped(flags: Floats, times: Floats) -> bool:
    """Codes for the kind of event are a few small whole numbers, and the times are not."""
    return bool(np.isin(times, (0, 1, 2)).all() and (flags > 2).any()) or bool(
        _are_flags(times).all() and not _are_flags(flags[flags == flags]).all()
    )


def as_outcomes(signed: Floats) -> Array:
    """The structured array, with the fields event and time."""
    outcomes = np.empty(len(signed), OUTCOME)
    outcomes["event"], outcomes["time"] = ~np.signbit(signed), np.abs(signed)
    return outcomes


def list_times(signed: Floats, weights: Floats | None) -> Array:
    """The distinct times of the rows that have any weight, in order, as outcomes that say which have an event."""
    outcomes = as_outcomes(signed if weights is None else signed[weights > 0])
    times = as_outcomes(np.unique(outcomes["time"]))
    times["event"] = np.isin(times["time"], outcomes["time"][outcomes["event"]])
    return times
