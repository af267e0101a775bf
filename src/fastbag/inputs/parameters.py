"""Checks on scalar arguments. Each error names the argument, what is allowed and what was given."""

import functools
import math
import numbers
import os
import secrets
from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np

RandomState = (
    int
    | np.integer[Any]
    | np.random.SeedSequence
    | np.random.BitGenerator
    | np.random.Generator
    | np.random.RandomState
    | None
)
# A fit draws its seed from any of these, so only `seed_` repeats it.
GENERATORS = np.random.BitGenerator, np.random.Generator, np.random.RandomState
Choice = TypeVar("Choice")

MAX_ROWS = 2**30
MAX_DRAWS = 2**31 - 1
MAX_REPLICATES = 2**62


def is_integer(value: object) -> bool:
    return isinstance(value, (int, np.integer)) and not isinstance(value, bool)


def check_integer(name: str, value: Any, *, low: int = 0, high: int = MAX_REPLICATES) -> int:
    if type(value) is not int and not is_integer(value):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if value < low:
        raise ValueError(f"{name} must be at least {low}, got {value}")
    if value > high:
        raise ValueError(f"{name} must be at most {high:,}, got {value:,}")
    return int(value)


def check_real(name: str, value: Any, *, low: float = -math.inf, high: float = math.inf) -> float:
    if not isinstance(value, (float, numbers.Real)) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not (math.isfinite(value) and low <= float(value) <= high):
        raise ValueError(f"{name} must be finite and between {low:g} and {high:g}, got {value}")
    return float(value)


def check_level(name: str, value: object) -> float:
    if (level := check_real(name, value, low=0, high=1)) in (0, 1):
        raise ValueError(f"{name} must be above 0 and below 1, got {value}")
    return level


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def check_choice(name: str, value: Choice, choices: Collection[Choice]) -> Choice:
    for choice in choices:
        if isinstance(value, type(choice)) and value == choice:
            return value
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def check_fraction(name: str, value: object, *, high: float = 1.0) -> float:
    """For the float form of an argument that is either a count or a fraction."""
    if not isinstance(value, float | np.floating):
        raise TypeError(f"{name} must be a count or a fraction, got {value!r}")
    if not (0 < value <= high and math.isfinite(value)):
        raise ValueError(f"{name} as a fraction must be above 0 and at most {high:g}, got {value}")
    return float(value)


def resolve_seed(random_state: RandomState) -> int:
    """A seed below 2**63. An integer in that range is its own seed; a generator is advanced."""
    if type(random_state) is int and 0 <= random_state < 2**63:
        return random_state
    if random_state is None:
        return _draw_global_seed()
    if isinstance(random_state, np.random.BitGenerator):
        random_state = np.random.Generator(random_state)
    if isinstance(random_state, (np.random.Generator, np.random.RandomState)):
        return int.from_bytes(random_state.bytes(8), "little") >> 1
    if isinstance(random_state, np.random.SeedSequence):
        return int(random_state.generate_state(1, np.uint64)[0]) >> 1
    if not is_integer(random_state):
        raise TypeError(
            "random_state must be None, an integer, or a SeedSequence, BitGenerator, Generator or RandomState, "
            f"got {random_state!r}"
        )
    seed = int(random_state)
    if seed < 0:
        raise ValueError(f"random_state must be at least 0, got {seed}")
    return seed if seed < 2**63 else resolve_seed(np.random.SeedSequence(seed))


def _draw_global_seed() -> int:
    """From NumPy's global state, so that `np.random.seed` repeats it.

    Forked workers inherit that state. Unless the user has seeded it, each process adds a secret of its own.
    """
    seed = int(np.random.randint(2**63, dtype=np.int64))  # noqa: NPY002
    sequence = np.random.get_bit_generator().seed_seq  # type: ignore[attr-defined]
    entropy = getattr(sequence, "entropy", None)  # `np.random.seed` leaves no sequence.
    is_from_system = isinstance(entropy, int) and entropy >= 2**64
    return seed ^ _secret_of(os.getpid()) if is_from_system else seed


@functools.cache
def _secret_of(process: int) -> int:
    return secrets.randbits(63)
