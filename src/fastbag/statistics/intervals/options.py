"""The interval that is asked for, and the method that suits each design."""

import math
from typing import NamedTuple

from ...inputs.parameters import check_choice, check_level
from ...sampling.schemes import Bayesian, Blocks, Multinomial, Wild
from ..data.arguments import as_in_scipy
from ..plan.plan import BootstrapPlan
from .bands import has_curves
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
    plan: BootstrapPlan, confidence_level: float, method: str | None, alternative: str
) -> IntervalOptions:
    """The interval asked for, with the method that suits the design if none is named."""
    confidence_level = as_in_scipy(check_level, "confidence_level", confidence_level)
    alternative = check_choice("alternative", str(alternative).lower(), ALTERNATIVES)
    scheme = plan.samples[0].design.scheme
    if method is None:
        if isinstance(scheme, Blocks):
            method = "expanded"
        elif isinstance(scheme, Bayesian):
            method = "percentile"
        elif isinstance(scheme, Wild):
            method = "restricted"
        elif plan.is_full_size and has_curves(plan):  # A curve's steps make its jackknife noisy.
            method = "BC"
        else:
            method = "BCa" if plan.is_full_size else "basic"
    else:
        method = METHODS.get(str(method).lower()) or check_choice("method", method, METHODS.values())
    if method in (("BC", "BCa", "studentized") if isinstance(scheme, Wild) else ("restricted",)):
        raise ValueError(
            f'method "{method}" is not valid with {scheme}. Wild() takes "restricted", which no other scheme does, '
            'and "percentile", "expanded", "basic" or "normal"'
        )
    if method == "BCa" and isinstance(scheme, Blocks):
        raise ValueError(
            'method "BCa" is not valid with Blocks: its jackknife treats the rows as independent. '
            'Use "expanded"'
        )
    if method == "studentized" and not isinstance(scheme, Multinomial):
        raise ValueError(
            f'method "studentized" is not valid with {scheme}: the standard error of each resample is that '
            "of independent draws with replacement. Use Multinomial()"
        )
    if method in ("BC", "BCa", "studentized") and not plan.keeps_proportions:
        raise ValueError(
            f'method "{method}" needs the statistic of the population that is drawn from, but strata get '
            'unequal shares. Use "percentile", "basic" or "normal"'
        )
    return IntervalOptions(confidence_level, method, alternative)
