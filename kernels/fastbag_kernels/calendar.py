"""Finds where times fall in the week, the year, the month and the day."""

import math

from .compiler import kernel
from .compiler.dtypes import Floats

WEEKDAY, DAY_OF_YEAR, MONTH, DAY_OF_MONTH, TIME_OF_DAY = range(5)
SECONDS_A_DAY = 86_400
_DAYS_IN_400_YEARS = 146_097
_DAYS_FROM_MARCH_OF_YEAR_0 = 719_468  # To 1970.
_DAYS_FROM_MARCH_TO_JANUARY = 306
_DAYS_IN_LEAP_YEAR = 366
_LARGEST = 2.0**62


@kernel
def find_parts(seconds: Floats, parts: Floats) -> None:
    """Write a row of `parts` for each part of `seconds`, which are whole and count from 1970. NaN stays NaN.

    Monday is 0, and the time of day is in whole minutes. The others count from 1. Every year is numbered as a leap
    year is, so that a day such as 25 December always has the same number. Years are first counted from March, which
    puts their leap day last and gives every five months 153 days.
    """
    for row in range(len(seconds)):
        if math.isnan(seconds[row]):
            for part in range(len(parts)):
                parts[part, row] = math.nan
            continue
        days, second = divmod(int(min(max(seconds[row], -_LARGEST), _LARGEST)), SECONDS_A_DAY)
        day = (days + _DAYS_FROM_MARCH_OF_YEAR_0) % _DAYS_IN_400_YEARS
        year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
        from_march = day - (365 * year + year // 4 - year // 100)
        month = (5 * from_march + 2) // 153
        parts[WEEKDAY, row] = (days + 3) % 7
        parts[DAY_OF_YEAR, row] = (from_march - _DAYS_FROM_MARCH_TO_JANUARY) % _DAYS_IN_LEAP_YEAR + 1
        parts[MONTH, row] = (month + 2) % 12 + 1
        parts[DAY_OF_MONTH, row] = from_march - (153 * month + 2) // 5 + 1
        parts[TIME_OF_DAY, row] = second // 60
