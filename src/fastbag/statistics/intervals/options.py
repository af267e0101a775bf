"""The interval that is asked for, and the method that suits each design."""

import math
from typing import NamedTuple

from ...inputs.parameters import check_choice, check_level
from ..data.keywords import as_in_scipy
from ..data.layout import OutputLayout
from ..plan.resampling import Resampling
from .ends import clip_level

METHODS = {
    name.lower(): name
    for name in ("percentile", "expanded", "basic", "normal", "BC", "BCa", "studentized", "restricted")
}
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
        if n_resamples >= n_needed or self.method == "normal":
            return None
        return (
            f"A {100 * self.confidence_level:.12g}% interval needs at least {n_needed:,} resamples, and ten times "
            f"that for steady ends. With n_resamples={n_resamples} it is too narrow."
        )


def check_interval(
    layout: OutputLayout,
    resampling: Resampling,
    confidence_level: float,
    method: str | None,
    alternative: str,
) -> IntervalOptions:
    """The interval asked for, with the method that suits the design if none is named."""
    confidence_level = as_in_scipy(check_level, "confidence_level", confidence_level)
    alternative = check_choice("alternative", str(alternative).lower(), ALTERNATIVES)
    if method is None:
        return IntervalOptions(confidence_level, _choose_method(layout, resampling), alternative)
    method = METHODS.get(str(method).lower()) or check_choice("method", method, METHODS.values())
    if reason := resampling.rules.refused.get(method):
        raise ValueError(f'method "{method}" is not valid with {resampling.scheme}: {reason}')
    if method in ("BC", "BCa", "studentized") and not resampling.keeps_proportions:
        raise ValueError(
            f'method "{method}" needs the statistic of the population that is drawn from, but strata get '
            'unequal shares. Use "percentile", "basic" or "normal"'
        )
    return IntervalOptions(confidence_level, method, alternative)


def _choose_method(layout: OutputLayout, resampling: Resampling) -> str:
    method = resampling.rules.default_method
    if method == "BCa" and not resampling.is_full_size:
        return "basic"
    if method == "BCa" and layout.has_curves:  # A curve's steps make its jackknife noisy.
        return "BC"
    return method
