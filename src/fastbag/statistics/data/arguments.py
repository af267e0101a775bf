"""Checks on the scalar arguments that `bootstrap` shares with SciPy's."""

from collections.abc import Callable
from typing import Any, TypeVar

from ...inputs.parameters import RandomState, check_integer, resolve_seed

Checked = TypeVar("Checked")


class ArgumentTypeError(TypeError, ValueError):
    """SciPy raises `ValueError` for an argument of the wrong type, and the rest of fastbag `TypeError`."""


def as_in_scipy(check: Callable[..., Checked], name: str, value: Any, **limits: float) -> Checked:
    try:
        return check(name, value, **limits)
    except TypeError as error:
        raise ArgumentTypeError(str(error)) from None


def check_count(name: str, value: Any, low: int) -> int:
    """SciPy takes 1e4 for a count."""
    is_whole = isinstance(value, float) and value.is_integer()
    return as_in_scipy(check_integer, name, int(value) if is_whole else value, low=low)


def seed_from(random_state: RandomState, rng: RandomState) -> int:
    if random_state is not None and rng is not None:
        raise TypeError("random_state and rng are two names for one argument: pass only one")
    return resolve_seed(rng if random_state is None else random_state)
