"""The corrections for few units, where each output rests on the units of one segment, or is a function of others."""

from collections.abc import Callable, Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats
from fastbag_kernels.statistics.student import DEGREES, SHOWN, SIZE, pool_variances

from ...sampling.schemes import Bayesian
from ..data.samples import Sample
from ..plan.derived import DerivedPlan
from ..plan.plan import BootstrapPlan
from ..segments.each import SegmentTerm
from .corrections import Correction, describe_strata
from .jackknife import Influence

NUDGED_AT_ONCE = 2**20  # Values in all the copies of the outputs.


def find_segment_corrections(
    plan: BootstrapPlan, run_jackknife: Callable[[], list[Sequence[Influence]]]
) -> list[Correction]:
    """One for each output. Independent samples are pooled as strata are."""
    tables = []
    for entry in plan.entries:
        sizes = {s: own for term in entry if isinstance(term, SegmentTerm) for s, own in term.sizes.items()}
        table = np.stack([_describe_segments(s, *sizes[s]) for s in plan.samples], axis=2)
        tables.append(np.tile(table, (1, len(plan.estimates[entry[0]]) // table.shape[1], 1)))
    table = np.concatenate(tables, axis=1)
    if len(plan.samples) == 1:
        return list(map(Correction, (1 / table[SHOWN, :, 0]).tolist(), table[DEGREES, :, 0].tolist()))
    deviations = np.array([[each.deviation for each in own] for own in run_jackknife()])
    largest = deviations.max(axis=1, keepdims=True)
    variances = np.divide(deviations, largest, out=1 / np.sqrt(table[SIZE]), where=largest > 0) ** 2
    by_output = np.ascontiguousarray(table.swapaxes(0, 1))
    return [Correction(*pooled) for pooled in map(pool_variances, variances, by_output)]


def _describe_segments(sample: Sample, n_units: Floats, n_effective: Floats) -> Floats:
    """As `describe_strata` does, with a column for each segment.

    A segment of k units that is a stratum shows (k - 1) / k of its variance. One whose size varies shows nearly
    all, since its small resamples make up for the rest. Dirichlet weights show (k - 1) / (k + 1) in both cases.
    """
    cells, strata, table = (
        sample.cells,
        describe_strata(sample, weighs_units=False),
        np.empty((3, len(n_units))),
    )
    k = table[SIZE] = np.maximum(n_units, 2)
    runs = cells.stratum_bounds
    segments, own, sizes = (
        cells.segment_of_cell[runs[:-1]],
        strata[:, cells.stratum_of_cell[runs[:-1]]],
        np.diff(runs),
    )
    degrees, shown, n_cells = (
        np.bincount(segments, w, len(k)) for w in (own[DEGREES], own[SHOWN] * sizes, sizes)
    )
    table[DEGREES] = np.maximum(np.minimum(n_effective - 1, degrees), 1)
    most = (k - 1) / (k + 1) if isinstance(sample.design.scheme, Bayesian) else 1 - 1 / k**2
    table[SHOWN] = np.minimum(np.divide(shown, n_cells, out=most.copy(), where=shown > 0), most)
    return table


@np.errstate(all="ignore")
def pass_on_corrections(
    plan: DerivedPlan, errors: Floats, corrections: Sequence[Correction]
) -> list[Correction]:
    """Those of a function, from those of the outputs that it reads, by what their `errors` add to its variance.

    Segments are pooled by Satterthwaite's formula, since they are independent but for the units that they share.
    """
    source, (ratios, degrees) = plan.source, np.array(corrections).T
    n_outputs = len(errors)
    n_segments = source.shape[0] if source.has_segment_axis else 1
    variances, scaled, unsure = np.zeros((3, len(plan.estimate), n_segments))
    step = max(NUDGED_AT_ONCE // max(n_outputs, len(plan.estimate)), 1)
    for chosen in np.array_split(np.arange(n_outputs), -(-n_outputs // step)):
        nudged = np.repeat(source.estimate[:, None], len(chosen), axis=1)
        nudged[chosen, np.arange(len(chosen))] += errors[chosen] / 16
        added = np.nan_to_num((plan.transform(nudged) - plan.estimate[:, None]) ** 2, posinf=0)
        for total, factor in (variances, 1), (scaled, ratios[chosen]), (unsure, 1 / degrees[chosen]):
            np.add.at(total.T, chosen % n_segments, (added * factor).T)
    most = sum(describe_strata(sample, weighs_units=False)[DEGREES].sum() for sample in plan.samples)
    total = variances.sum(axis=1, keepdims=True)
    pooled = np.minimum(1 / ((variances / total) * (unsure / total)).sum(axis=1), most)
    safest = Correction(float(ratios.max()), float(degrees.min()))
    return [
        Correction(ratio, max(own, 1.0)) if ratio > 0 else safest
        for ratio, own in zip((scaled / total).sum(axis=1).tolist(), pooled.tolist(), strict=True)
    ]
