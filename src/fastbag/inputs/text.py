"""Columns of text that are not labels: numbers and dates, which would make a poor model as categories.

Only what has a single reading is converted. Anything else that looks like them is an error.
"""

import datetime
import re
from collections.abc import Hashable
from typing import NoReturn

import numpy as np

from .cells import DATES, FEW_CATEGORIES, NUMBERS, Cells, classify, has_leading_zero
from .factorising import Factorised

MOST_EXAMINED = 1000  # Distinct values, to judge a column by.
USUAL_SHARE = 0.8

_GAP = re.compile(r"|[?.–—-]+|#?n/?a|nan|nat|null|none", re.IGNORECASE)
DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_DIGITS = r"(\d{1,3}([,.'\u2019\s]\d{2,3})+|\d+)([.,]\d+)?"
_UNIT = r"\s?[%$€£¥]|\s[a-zµ°][a-zA-Z/²³]{0,7}"
_AMOUNT = re.compile(rf"[(+\u2212-]?[$€£¥]?\s?-?({_DIGITS}([eE][+-]?\d+)?|[.,]\d+)({_UNIT})?[)-]?")
_PUNCTUATED = re.compile(r"[.,]\d")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(?P<zone>Z|[+-]\d\d:?\d\d)?)?")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY_IN_DIGITS = r"\d{4}([-/.]\d\d?){2}|(\d\d?[-/.]){2}\d{4}|(\d\d?/){2}\d\d"
_DAY_IN_WORDS = rf"(\d\d?[ -]{_MONTH}|{_MONTH} \d\d?,?)[ -]\d{{2,4}}"
_DATE = re.compile(rf"({_DAY_IN_DIGITS}|{_DAY_IN_WORDS})([T ,]+\d\d?:\d\d.*)?", re.IGNORECASE)
_OTHER_TIME = re.compile(
    rf"\d{{4}}-(0[1-9]|1[0-2])|{_MONTH}[ -]\d{{2,4}}|\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?|(\d\d?[-.]){{2}}\d\d",
    re.IGNORECASE,
)

_TO_GAP = "Make such cells missing, with read_csv's na_values= in pandas or null_values= in Polars"
_TO_NUMBER = (
    "Convert it, with pandas.to_numeric or read_csv's thousands= and decimal=, or in Polars with "
    "str.replace_all and cast(pl.Float64)"
)
_TO_TIME = "Convert it, with pandas.to_datetime(format=...) or Polars' str.to_datetime(format)"


def without_blanks(cells: Cells) -> Cells:
    """Labels, with those that are empty or all blanks as gaps."""
    values = cells.values.tolist()
    kept = [k for k, value in enumerate(values) if not isinstance(value, str) or value.strip()]
    if cells.codes is None or len(kept) == len(values):
        return cells
    return cells._replace(values=cells.values[kept], codes=Factorised(values, cells.codes).select(kept).codes)


def read_dates(cells: Cells) -> Cells:
    """Labels that are all dates or datetimes in ISO 8601, as those. Any others are left as they are."""
    filled, matches = without_blanks(cells), []
    for value in filled.values.tolist():
        if not (match := isinstance(value, str) and ISO_DATE.fullmatch(value.strip())):
            return cells
        matches.append(match)
    try:
        if matches and not any(match["zone"] for match in matches):
            return Cells(DATES, np.array([match[0] for match in matches], "M8"), filled.codes)
        if all(match["zone"] for match in matches) and filled.codes is not None:
            instants: list[Hashable] = [datetime.datetime.fromisoformat(match[0]) for match in matches]
            return classify(Factorised(instants, filled.codes))
    except ValueError:  # Such as a 13th month.
        pass
    return cells


def read_numbers(cells: Cells) -> Cells:
    """Labels that all spell decimals, as those. Raises ValueError if they look like other numbers, or times."""
    step = len(cells.values) // MOST_EXAMINED + 1
    texts = list(dict.fromkeys(str(value).strip() for value in cells.values[::step].tolist()))
    present = [text for text in texts if not _GAP.fullmatch(text)]
    are_many = len(present) > FEW_CATEGORIES
    for pattern in (_DATE, _OTHER_TIME) if are_many else (_DATE,):
        if _are_usual(pattern, present):
            _refuse(cells, "dates or times", ISO_DATE, _TO_TIME)
    if not _are_usual(_AMOUNT, present) or not (are_many or all(map(_AMOUNT.fullmatch, present))):
        return cells
    if not any(map(_PUNCTUATED.search, present)):
        # Whole numbers may well be codes, and a few of them lose nothing as categories.
        has_stray_mark = len(present) < len(texts) and all(map(DECIMAL.fullmatch, present))
        if any(map(has_leading_zero, present)) or not (are_many or has_stray_mark):
            return cells
    else:
        filled = without_blanks(cells)
        texts = [str(value).strip() for value in filled.values.tolist()]
        if all(map(DECIMAL.fullmatch, texts)) and not any(map(has_leading_zero, texts)):
            numbers = np.array(texts).astype(np.float64)
            if len(np.unique(numbers)) == len(set(texts)):  # Or they may be versions, such as 1.1 and 1.10.
                return Cells(NUMBERS, numbers, filled.codes)
    _refuse(cells, "numbers", DECIMAL, _TO_NUMBER)


def _are_usual(pattern: re.Pattern[str], texts: list[str]) -> bool:
    return sum(pattern.fullmatch(text) is not None for text in texts) >= max(USUAL_SHARE * len(texts), 1)


def _refuse(cells: Cells, kind: str, plain: re.Pattern[str], conversion: str) -> NoReturn:
    """Names the first cell that is not `plain`, or else the first of all."""
    is_odd = np.array([not plain.fullmatch(str(value).strip()) for value in cells.values.tolist()])
    row = int(np.nanargmax(cells.spread(1.0 * is_odd)))
    cell = cells.values[row if cells.codes is None else cells.codes[row]]
    raise ValueError(
        f"it seems to hold {kind} as text, such as {cell!r} in row {row}. "
        f"{_TO_GAP if _GAP.fullmatch(str(cell).strip()) else conversion}. "
        "If they are labels, give the column a categorical type or name it in categorical_features"
    )
