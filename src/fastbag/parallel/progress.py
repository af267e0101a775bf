"""A progress bar that appears when it is wanted."""

import sys
import time
from typing import Any

SECONDS_BEFORE_PROGRESS = 2.0


def _wants_bar(progress: bool | None) -> bool:
    if progress is None:
        return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return progress


class Progress:
    """Shown at once, never, or if `progress` is None, to someone who is watching a long wait."""

    def __init__(self, total: int, progress: bool | None, unit: str) -> None:
        self.total, self.progress, self.unit = total, progress, unit
        self.due = time.monotonic() + (0.0 if progress else SECONDS_BEFORE_PROGRESS)
        self.n_done = 0
        self.bar: Any = None
        if progress:
            self.advance(0)

    def advance(self, n_items: int) -> None:
        self.n_done += n_items
        if self.bar is not None:
            self.bar.update(n_items)
        elif self.n_done < self.total and time.monotonic() >= self.due and _wants_bar(self.progress):
            from tqdm import tqdm  # Takes longer to import than most calls take to run.

            self.bar = tqdm(total=self.total, initial=self.n_done, unit=self.unit, leave=bool(self.progress))

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
