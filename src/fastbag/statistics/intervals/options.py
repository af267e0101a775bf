"""The interval that is asked for."""

import math
from typing import NamedTuple

from ...inputs.parameters import check_choice, check_level
from ..data.keywords import as_in_scipy
from ..plan.resampling import Resampling
from .defaults import NEEDS
from .ends import clip_level

_NAMES = (
    "percentile",
    "expanded",
    "centred",
    "basic",
    "normal",
    "BC",
    "BCa",
    "widened BCa",
    "studentized",
    "restricted",
)
METHODS = {name.lower(): name for name in (*_NAMES, *NEEDS)}
DEFAULT = "default"  # It stands for a method until the table has chosen.
WITHOUT_QUANTILES = "normal", "jackknife", "Wilson", "order"  # Their ends need no replicates beyond them.
ALTERNATIVES = "two-sided", "less", "greater"


class IntervalOptions(NamedTuple):
    confidence_level: float
    method: str
    alternative: str

    @property
    def tail(self) -> float:
        """The chance that is left beyond each end."""
        return clip_level((1 - self.confidence_level) / (2 if self.alternative == "two-sided" else 1))

    def describe_shortage(self, n_resamples: int) -> str | None:
        """What to tell the user, if no replicate can be expected beyond an end."""
        n_needed = math.ceil((1 - 1e-9) / self.tail) - 1
        if n_resamples >= n_needed or self.method in WITHOUT_QUANTILES:
            return None
        return (
            f"A {100 * self.confidence_level:.12g}% interval needs at least {n_needed:,} resamples, and ten times "
            f"that for steady ends. With n_resamples={n_resamples} it is too narrow."
        )


def check_interval(
    resampling: Resampling, confidence_level: float, method: str | None, alternative: str
) -> IntervalOptions:
    confidence_level = as_in_scipy(check_level, "confidence_level", confidence_level)
    alternative = check_choice("alternative", str(alternative).lower(), ALTERNATIVES)
    if method is None:
        return IntervalOptions(confidence_level, DEFAULT, alternative)
    method = METHODS.get(str(method).lower()) or check_choice("method", method, METHODS.values())
    if reason := resampling.rules.refused.get(method):
        raise ValueError(f'method "{method}" is not valid with {resampling.scheme}: {reason}')
    if method in ("BC", "BCa", "widened BCa", "studentized") and not resampling.keeps_proportions:
        raise ValueError(
            f'method "{method}" needs the statistic of the population that is drawn from, but strata get '
            'unequal shares. Use "percentile", "basic" or "normal"'
        )
    return IntervalOptions(confidence_level, method, alternative)
