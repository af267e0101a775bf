"""A progress bar that appears when it is wanted."""

import contextlib
import functools
import sys
import threading
import time
from typing import Any

SECONDS_BEFORE_PROGRESS = 2.0


def _wants_bar(progress: bool | None) -> bool:
    try:
        if progress is False or not hasattr(sys.stderr, "write"):
            return False
        return bool(progress) or "ipykernel" in sys.modules or sys.stderr.isatty()
    except (AttributeError, ValueError):  # A stand-in with no `isatty`, or a closed file.
        return False


@functools.cache
def _bar_class() -> Any:
    from tqdm import tqdm  # Takes longer to import than most calls take to run.

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # The monitor is a thread that never ends.

    Bar.set_lock(threading.RLock())  # tqdm's own would fix the start method of `multiprocessing`.
    return Bar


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
            # A failure to draw the bar must not end the work.
            with contextlib.suppress(OSError, ValueError):
                options = {"unit": self.unit, "leave": bool(self.progress), "miniters": 1}
                self.bar = _bar_class()(total=self.total, initial=self.n_done, **options)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
