"""Plain-text tables, for the `repr` of results."""

from collections.abc import Iterable, Sequence
from typing import Any


def format_table(rows: Iterable[Sequence[Any]], digits: int = 4) -> str:
    """Columns that hold a number are set to the right, and the others to the left."""
    columns = []
    for cells in zip(*rows, strict=True):
        texts = [f"{cell:.{digits}g}" if isinstance(cell, float) else str(cell) for cell in cells]
        justify = str.ljust if all(isinstance(cell, str) for cell in cells) else str.rjust
        columns.append([justify(text, max(map(len, texts))) for text in texts])
    return "\n".join(("  " + "  ".join(row)).rstrip() for row in zip(*columns, strict=True))
