"""Time zones: the name under which a model keeps one, and how far its clocks are from UTC."""

import datetime
import re
import zoneinfo

import numpy as np

from fastbag_kernels.calendar import SECONDS_A_DAY
from fastbag_kernels.compiler.dtypes import Floats

FEW_TIMES = 8  # These are looked up one by one.

_OFFSET = re.compile(r"(UTC)?([+-]\d\d:\d\d(:\d\d)?)")
_UTC = "UTC", "Etc/UTC", "+00:00", "UTC+00:00", ""
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_FIRST_SECOND, _LAST_SECOND = -62e9, 253e9  # Within the years that Python's datetimes have.


def name_zone(zone: datetime.tzinfo | str | None) -> str | None:
    """Its name in the IANA database, or its fixed offset. None for UTC, and for a zone that has neither."""
    if isinstance(zone, datetime.tzinfo):
        listed = getattr(zone, "key", None) or getattr(zone, "zone", None)  # Python's own, or pytz's.
        _, folder, filed = getattr(zone, "_filename", "").rpartition("zoneinfo/")  # dateutil's.
        zone = listed or (filed if folder else datetime.time(tzinfo=zone).isoformat()[len("00:00:00") :])
    return None if zone in _UTC else zone


def open_zone(name: str) -> datetime.tzinfo | None:
    if match := _OFFSET.fullmatch(name):
        return datetime.time.fromisoformat(f"00:00{match[2]}").tzinfo
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, OSError, ValueError):
        raise ValueError(f"the time zone {name!r} is unknown here: pip install --upgrade tzdata") from None


def find_offsets(seconds: Floats, name: str) -> Floats:
    """How far the zone's clocks are ahead of UTC. Only on a day when they change is each time looked up."""
    zone = open_zone(name)

    def look_up(times: Floats) -> Floats:
        return np.array([_find_offset(time, zone) for time in times.tolist()])

    if len(seconds) <= FEW_TIMES:
        return look_up(seconds)
    days, codes = np.unique(np.floor(seconds / SECONDS_A_DAY), return_inverse=True)
    at_start, at_end = look_up(days * SECONDS_A_DAY), look_up((days + 1) * SECONDS_A_DAY)
    offsets, is_changing = at_start[codes], (at_start != at_end)[codes]
    offsets[is_changing] = look_up(seconds[is_changing])
    return offsets


def _find_offset(second: float, zone: datetime.tzinfo | None) -> float:
    if second != second:
        return 0.0
    time = _EPOCH + datetime.timedelta(seconds=min(max(second, _FIRST_SECOND), _LAST_SECOND))
    return (time.astimezone(zone).utcoffset() or datetime.timedelta()).total_seconds()
