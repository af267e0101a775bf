"""What an interval from few units must allow for: a variance that resampling understates, and is unsure of.

Resampling k units shows (k - 1) / k of the variance that they add (Rao and Wu 1988), with k - 1 degrees of
freedom, or fewer if groups differ in size. Where there are several strata or samples, the jackknife says how
much each one adds.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.statistics.student import DEGREES, SHOWN, SIZE, discount_unequal_units, pool_variances

from ...sampling.schemes import Bayesian, Blocks, Subsample
from ..data.samples import Sample
from ..plan.plan import BootstrapPlan
from .jackknife import CollapsedStrata, Influence

# From this many in every stratum, what each adds changes an interval by under 2%: less than it costs to find.
MANY_DEGREES = 100


class Correction(NamedTuple):
    variance_ratio: float  # The true variance, over that of the replicates.
    degrees: float


def find_corrections(
    plan: BootstrapPlan, run_jackknife: Callable[[], list[Sequence[Influence]]]
) -> list[Correction]:
    """One for each output."""
    samples = plan.samples
    weighs_units = not any(term.tells_groups_apart for term in plan.terms)
    strata = [describe_strata(sample, weighs_units) for sample in samples]
    is_alone = len(samples) == strata[0].shape[1] == 1
    is_series = isinstance(samples[0].design.scheme, Blocks)
    if is_alone or is_series or min(own[DEGREES].min() for own in strata) >= MANY_DEGREES:
        return [_by_size(strata)] * len(plan.estimate)
    corrections, tables = [], {}
    for influences in run_jackknife():
        if (largest := max(each.deviation for each in influences)) == 0:
            corrections.append(_by_size(strata))
            continue
        if (key := tuple(each.collapsed is None for each in influences)) not in tables:
            parts = [_collapse(own, each.collapsed) for own, each in zip(strata, influences, strict=True)]
            tables[key] = _join(parts), _join([_pooling_factors(own[SIZE]) for own in parts])
        variances = _join([each.shares * (each.deviation / largest) ** 2 for each in influences])
        corrections.append(Correction(*pool_variances(variances * tables[key][1], tables[key][0])))
    return corrections


def _pooling_factors(sizes: Floats) -> Floats:
    """The jackknife discounts a unit as one of its stratum. In a mean or a total, it is one of the whole sample."""
    return (sizes * ((1 - 1 / sizes.sum()) / (sizes - 1))) ** 2


def _by_size(strata: list[Floats]) -> Correction:
    """As for a sum of the samples' means, where all units vary alike."""
    variances = [own[SIZE] if len(strata) == 1 else own[SIZE] / own[SIZE].sum() ** 2 for own in strata]
    return Correction(*pool_variances(_join(variances), _join(strata)))


def _join(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def describe_strata(sample: Sample, weighs_units: bool) -> Floats:
    """As `pool_variances` takes them. A block is one unit."""
    scheme, units = sample.design.scheme, sample.units
    strata = np.empty((3, len(units.stratum_sizes)))
    sizes = strata[SIZE] = units.stratum_totals / (scheme.length if isinstance(scheme, Blocks) else 1)
    degrees = strata[DEGREES] = sizes - 1
    if isinstance(scheme, Subsample):  # Its rescaling has already allowed for the sample as a whole.
        strata[SHOWN] = (1 - sample.design.sizes / sizes) / (1 - sample.fraction)
    elif isinstance(scheme, Bayesian) or (isinstance(scheme, Blocks) and scheme.kind == "stationary"):
        strata[SHOWN] = degrees / (sizes + 1)
    else:
        strata[SHOWN] = degrees / sizes
    if weighs_units and units.groups is not None and not isinstance(scheme, Blocks):
        unit_weights = units.n_members if sample.weight is None else units.total(sample.weight)
        discount_unequal_units(strata, np.asarray(unit_weights, float), units.bounds)
    return strata


def _collapse(strata: Floats, collapsed: CollapsedStrata | None) -> Floats:
    if collapsed is None:
        return strata
    merged = strata.take(collapsed.first, axis=1)
    merged[SIZE] = collapsed.n_folds
    merged[DEGREES] *= collapsed.n_strata
    return merged
