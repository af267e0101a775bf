"""What intervals need to know of how the replicates were drawn, without the data."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats
from fastbag_kernels.sampling.blocks import expect_moving_counts

from ...sampling.schemes import Scheme
from ..data.samples import Sample
from ..data.schemes import SchemeRules, name_unit, rules_for, unit_length


class Resampling(NamedTuple):
    scheme: Scheme  # With the length of any blocks as a number.
    unit: str  # "row" or "group".
    degrees: float  # Of freedom, in all strata and samples together.
    is_by_segment: bool  # Whether the outputs come from segments, of which some may have no result.
    is_corrected: bool  # Whether every result allows for few groups or small strata.
    is_full_size: bool = True  # Whether a resample is as large as the data.
    shrinkage: float = 1.0  # What scales a replicate's deviation to that of a resample of full size.
    keeps_proportions: bool = True  # Whether the strata have the same shares of a resample as of the data.
    has_fits: bool = False  # Whether the outputs come from regressions.

    @property
    def may_lack_estimates(self) -> bool:
        """Whether some outputs may have none, while the others do."""
        return self.is_by_segment or self.has_fits

    @property
    def rules(self) -> SchemeRules:
        return rules_for(self.scheme)

    @property
    def is_tapered(self) -> bool:
        return unit_length(self.scheme) > 1 and self.rules.is_tapered


def describe_resampling(scheme: Scheme, samples: Sequence[Sample], is_by_segment: bool) -> Resampling:
    degrees, is_grouped, is_full_size = 0.0, False, True
    for sample in samples:
        degrees += sample.units.n_copies / unit_length(scheme) - len(sample.units.stratum_sizes)
        is_grouped = is_grouped or sample.design.groups is not None or sample.design.strata is not None
        is_full_size = is_full_size and sample.fraction == 1
    is_corrected = rules_for(scheme).is_corrected
    if is_corrected is None:
        is_corrected = is_grouped or is_by_segment
    resampling = Resampling(scheme, name_unit(samples[0].design), degrees, is_by_segment, is_corrected)
    if is_full_size:
        return resampling
    keeps_proportions = all(map(_keeps_proportions, samples))
    return resampling._replace(
        is_full_size=False, shrinkage=_shrinkage(samples), keeps_proportions=keeps_proportions
    )


def _keeps_proportions(sample: Sample) -> bool:
    shares = sample.design.sizes / sample.units.stratum_totals
    return bool((shares == shares[0]).all())


def _shrinkage(samples: Sequence[Sample]) -> float:
    factors = [math.sqrt(s.fraction if s.rules.replaces else s.fraction / (1 - s.fraction)) for s in samples]
    if max(factors) > 1.1 * min(factors):
        drawn = " and ".join(f"{s.design.size} of {s.units.n_copies}" for s in samples)
        raise ValueError(
            f"size must be the same share of every sample, so that one factor rescales the errors, but it "
            f"draws {drawn}. Give it as a fraction"
        )
    return sum(factors) / len(factors)


def expect_counts(sample: Sample) -> Floats:
    """Each unit's mean count under moving blocks."""
    expected = np.empty(sample.units.n_units)
    expect_moving_counts(expected, sample.units.bounds, int(unit_length(sample.design.scheme)))
    return expected
