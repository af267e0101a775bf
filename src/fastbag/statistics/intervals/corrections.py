"""What an interval from few units must allow for: a variance that resampling understates, and is unsure of.

Resampling k units shows (k - 1) / k of the variance that they add (Rao and Wu 1988), with k - 1 degrees of
freedom, or fewer if groups differ in size. Where there are several strata or samples, the jackknife says how
much each one adds.

Corrections are a matrix with a row for each output: the true variance over that of the replicates, and the degrees
of freedom. Strata are described as `pool_variances` takes them, for each segment.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.statistics.student import DEGREES, SHOWN, SIZE, discount_unequal_units, pool_variances

from ..data.samples import Sample
from ..data.schemes import unit_length
from ..plan.derived import OutputFunction
from ..plan.expression import Expression
from ..plan.plan import Plan
from ..segments.term import SegmentTerm
from .jackknife import CollapsedStrata, Influence

# From this many in every stratum, what each adds changes an interval by under 2%: less than it costs to find.
MANY_DEGREES = 100
# Cochran's (1977) rule: a mean is nearly normal from 25 times the square of its values' skewness, or as many events.
COCHRANS_COUNT = 25
NUDGED_AT_ONCE = 2**20  # Values in all the copies of the outputs.


def find_corrections(plan: Plan, run_jackknife: Callable[[], list[list[Influence]]]) -> Floats:
    samples, is_by_segment = plan.samples, plan.layout.has_segment_axis
    weighs_units = not (is_by_segment or any(term.tells_groups_apart for term in plan.terms))
    strata = [_describe_strata(sample, weighs_units) for sample in samples]
    if is_by_segment:
        return plan.layout.join(_correct_segments(plan, strata, run_jackknife))
    has_one_part = len(samples) == strata[0].shape[-1] == 1 or samples[0].rules.draws_blocks
    if has_one_part or min(described[0, DEGREES].min() for described in strata) >= MANY_DEGREES:
        return _pool_by_size(strata, len(plan.estimate))
    by_expression = run_jackknife()
    if len(by_expression) > 1 and all(each.collapsed is None for found in by_expression for each in found):
        return _pool(strata, list(map(_join_influences, zip(*by_expression, strict=True))))
    return plan.layout.join([_pool(strata, influences) for influences in by_expression])


def _correct_segments(
    plan: Plan, strata: list[Floats], run_jackknife: Callable[[], list[list[Influence]]]
) -> list[Floats]:
    """The corrections of each expression."""
    by_expression = [
        [_describe_segments(expression, *each) for each in zip(plan.samples, strata, strict=True)]
        for expression in plan.expressions
    ]
    if len(plan.samples) > 1:
        return list(map(_pool, by_expression, run_jackknife()))
    return list(map(_pool_by_size, by_expression, [len(each.estimate) for each in plan.expressions]))


def _join_influences(influences: Sequence[Influence]) -> Influence:
    deviations, skewnesses, shares, _ = zip(*influences, strict=True)
    return Influence(np.concatenate(deviations), np.concatenate(skewnesses), np.concatenate(shares))


@np.errstate(all="ignore")
def _pool(strata: list[Floats], influences: list[Influence]) -> Floats:
    n_outputs = len(influences[0].deviation)
    largest = functools.reduce(np.maximum, [influence.deviation for influence in influences])[:, None]
    collapsed, variances = [], []
    for described, influence in zip(strata, influences, strict=True):
        collapsed.append(_collapse(described, influence.collapsed))
        sizes = collapsed[-1][:, SIZE]
        squares = influence.shares
        if len(strata) > 1:
            squares = squares * (influence.deviation[:, None] / largest) ** 2
        # The jackknife discounts a unit as one of its stratum. In a mean or a total, it is one of the whole sample.
        factors = (sizes * ((1 - 1 / np.add.reduce(sizes, 1, keepdims=True)) / (sizes - 1))) ** 2
        variances.append(squares.reshape(-1, *sizes.shape) * factors)
    corrections = _pool_variances(variances, collapsed)
    if np.count_nonzero(largest) == n_outputs:
        return corrections
    return np.where(largest > 0, corrections, _pool_by_size(strata, n_outputs))


def _pool_by_size(strata: list[Floats], n_outputs: int) -> Floats:
    """As for a sum of the samples' means, where all units vary alike."""
    variances = [described[None, :, SIZE] for described in strata]
    if len(strata) > 1:
        variances = [sizes / sizes.sum(axis=-1, keepdims=True) ** 2 for sizes in variances]
    by_segment = _pool_variances(variances, strata)
    if len(by_segment) == n_outputs:
        return by_segment
    return by_segment[None].repeat(n_outputs // len(by_segment), axis=0).reshape(-1, 2)


def _pool_variances(variances: list[Floats], strata: list[Floats]) -> Floats:
    """Independent samples are pooled as strata are."""
    joined = _join(variances)
    corrections = np.empty((joined.shape[0] * joined.shape[1], 2))
    pool_variances(corrections, joined, _join(strata))
    return corrections


def _join(parts: list[Array]) -> Array:
    return np.ascontiguousarray(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1))


def _describe_strata(sample: Sample, weighs_units: bool) -> Floats:
    """As of one segment. A block is one unit."""
    rules, units = sample.rules, sample.units
    strata = np.empty((3, len(units.stratum_sizes)))
    sizes = strata[SIZE] = units.stratum_totals / unit_length(sample.design.scheme)
    strata[DEGREES] = sizes - 1
    if rules.replaces:
        strata[SHOWN] = rules.shown(sizes)
    else:  # Its rescaling has already allowed for the sample as a whole.
        strata[SHOWN] = (1 - sample.design.sizes / sizes) / (1 - sample.fraction)
    if weighs_units and units.groups is not None and not rules.draws_blocks:
        unit_weights = units.n_members if sample.weight is None else units.total(sample.weight)
        discount_unequal_units(strata, np.asarray(unit_weights, float), units.bounds)
    return strata[None]


@np.errstate(all="ignore")
def _describe_segments(expression: Expression, sample: Sample, strata: Floats) -> Floats:
    """Each segment as one stratum, from the units that it has in each of the sample's."""
    terms = [term for term in expression.terms if isinstance(term, SegmentTerm) and sample in term.sizes]
    n_units, n_effective = terms[-1].sizes[sample]
    subunits, sizes = sample.subunits, np.maximum(n_units, 2)
    segments = subunits.segment_of_subunit[subunits.stratum_bounds[:-1]]
    run_lengths = np.diff(subunits.stratum_bounds)
    of_runs = strata[0][:, subunits.stratum_of_run]
    degrees = np.bincount(segments, of_runs[DEGREES], len(sizes))
    shown = np.bincount(segments, of_runs[SHOWN] * run_lengths, len(sizes))
    most_shown = sample.rules.shown_in_segment(sizes)
    described = np.empty((len(sizes), 3, 1))
    described[:, SIZE, 0] = sizes
    described[:, DEGREES, 0] = np.maximum(np.minimum(n_effective - 1, degrees), 1)
    described[:, SHOWN, 0] = np.where(
        shown > 0, np.minimum(shown / np.diff(subunits.bounds), most_shown), most_shown
    )
    return described


def _collapse(strata: Floats, collapsed: CollapsedStrata | None) -> Floats:
    if collapsed is None:
        return strata
    merged = strata.take(collapsed.first, axis=-1)
    merged[:, SIZE] = collapsed.n_folds
    merged[:, DEGREES] *= collapsed.n_strata
    return merged


@np.errstate(all="ignore")
def pass_on_corrections(
    function: OutputFunction, outputs: Array, n_segments: int, values: Floats, most_degrees: float
) -> Floats:
    """Those of a function, by what each of the summarised `outputs` adds to the variance of its `values`.

    Segments are pooled by Satterthwaite's formula, since they are independent but for the units that they share.
    """
    estimate, ratios, degrees = outputs["estimate"], outputs["variance_ratio"], outputs["degrees"]
    centre = function(estimate)[:, None]
    unit = np.nan_to_num(abs(values[:, :16] - centre), posinf=0).max(axis=1, keepdims=True)
    unit[unit == 0] = 1  # It only keeps fourth powers in range.
    step = max(NUDGED_AT_ONCE // max(len(estimate), len(centre)), 1)
    by_segment = np.arange(len(estimate)).reshape(n_segments, -1)
    n_at_once = max(step // by_segment.shape[1], 1)
    total, corrected, unsure = np.zeros((3, len(centre)))
    for segments in np.split(by_segment, range(n_at_once, n_segments, n_at_once)):
        variances, over_degrees = np.zeros((2, len(centre), len(segments)))
        for chosen in np.hsplit(segments, range(step, segments.shape[1], step)):
            nudged = np.repeat(estimate[:, None], chosen.size, axis=1)
            nudged[chosen.ravel(), np.arange(chosen.size)] += outputs["standard_error"][chosen.ravel()] / 16
            added = np.nan_to_num(((function(nudged) - centre) / unit) ** 2, posinf=0).reshape(
                -1, *chosen.shape
            )
            variances += added.sum(axis=2)
            over_degrees += (added / degrees[chosen]).sum(axis=2)
            corrected += (added * ratios[chosen]).sum(axis=(1, 2))
        total += variances.sum(axis=1)
        unsure += (variances * over_degrees).sum(axis=1)
    pooled = np.column_stack([corrected / total, np.maximum(np.minimum(total**2 / unsure, most_degrees), 1)])
    return np.where(pooled[:, :1] > 0, pooled, [ratios.max(), degrees.min()])
