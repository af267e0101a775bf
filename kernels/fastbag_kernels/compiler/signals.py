"""Keeps Ctrl-C out of the compiler. An exception there can leave Numba's registries half filled for good."""

import contextlib
import ctypes
import os
import signal
from collections.abc import Iterator
from types import FrameType

SIGACTION_BYTES = 256  # More than any system's `struct sigaction`.


@contextlib.contextmanager
def _keeping_native_handler(number: int) -> Iterator[None]:
    """`signal.signal` also replaces a handler that native code has put before Python's, as Polars does."""
    if os.name != "posix":
        yield
        return
    sigaction, saved = ctypes.CDLL(None).sigaction, ctypes.create_string_buffer(SIGACTION_BYTES)
    sigaction(number, None, saved)
    try:
        yield
    finally:
        sigaction(number, saved, None)


@contextlib.contextmanager
def deferring_signals() -> Iterator[None]:
    """Python's signal handlers run at the end of the block, as they would after one long call of native code."""
    received: dict[int, FrameType | None] = {}
    handlers = {
        number: each for number in signal.valid_signals() if callable(each := signal.getsignal(number))
    }

    def deliver(number: signal.Signals) -> None:
        if number in received:
            handlers[number](number, received[number])

    with contextlib.ExitStack() as deliveries, contextlib.ExitStack() as restorations:
        with contextlib.suppress(ValueError):  # This is not the main thread, so no handler runs on it.
            for number, handler in handlers.items():
                deliveries.callback(deliver, number)
                restorations.enter_context(_keeping_native_handler(number))
                signal.signal(number, received.__setitem__)
                restorations.callback(signal.signal, number, handler)
        yield
