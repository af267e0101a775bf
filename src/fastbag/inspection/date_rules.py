"""The words for a split on a part of a date, such as "is a Saturday or Sunday"."""

import datetime
import math

from fastbag_kernels.calendar import DAY_OF_MONTH, DAY_OF_YEAR, MONTH, TIME_OF_DAY, WEEKDAY

from ..inputs.date_parts import PART_NAMES, DatePart

# Python's own names would follow the locale, and the rest of a rule does not.
WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August", "September", "October"),
    *("November", "December"),
)
LEAP_YEAR = 2000
# The words before a range of each part, and its lowest and highest value.
RANGES = {
    WEEKDAY: ("is a", 0, 6),
    DAY_OF_YEAR: ("is on", 1, 366),
    MONTH: ("is in", 1, 12),
    DAY_OF_MONTH: ("is on day", 1, 31),
    TIME_OF_DAY: ("is at", 0, 24 * 60 - 1),
}


def write_part_rules(part: DatePart, threshold: float) -> list[str]:
    """The conditions for going left and right."""
    kind = PART_NAMES.index(part.name)
    opening, lowest, highest = RANGES[kind]
    last_left = min(max(math.floor(threshold), lowest), highest - 1)
    closing = " of the month" if kind == DAY_OF_MONTH else ""
    if part.zone is not None:
        closing += f" ({part.zone})"
    sides = (lowest, last_left), (last_left + 1, highest)
    return [f"{opening} {_write_range(kind, *side)}{closing}" for side in sides]


def _write_range(kind: int, low: int, high: int) -> str:
    if low == high:
        return _write_value(kind, low)
    return f"{_write_value(kind, low)} {'or' if high == low + 1 else 'to'} {_write_value(kind, high)}"


def _write_value(kind: int, value: int) -> str:
    if kind == WEEKDAY:
        return WEEKDAYS[value]
    if kind == MONTH:
        return MONTHS[value - 1]
    if kind == DAY_OF_YEAR:
        day = datetime.date(LEAP_YEAR, 1, 1) + datetime.timedelta(value - 1)
        return f"{day.day} {MONTHS[day.month - 1]}"
    return f"{value // 60:02}:{value % 60:02}" if kind == TIME_OF_DAY else str(value)
