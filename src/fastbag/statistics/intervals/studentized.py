"""Each replicate's deviation in its own standard errors, for the bootstrap-t interval.

Functions of sums get their errors from the delta method. Other statistics get them from a nested bootstrap.
"""

import functools
from collections.abc import Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.drivers.stages import VarianceJob, write_variances
from fastbag_kernels.sampling.nested import NestedBinomialSampler, NestedSampler
from fastbag_kernels.sampling.sampler import Sampler
from fastbag_kernels.statistics.sums import Runs

from ...parallel.launch import rounds
from ...sampling.design import Design
from ..data.samples import Sample
from ..data.segments import OneSegment, Subunits
from ..plan.expression import Expression
from ..plan.plan import Plan
from ..terms.pipeline import Designs, Pipeline
from ..terms.schedule import finish_terms, run_terms
from ..terms.term import SumsTerm, Term

N_INNER = 100
BATCH_VALUES, BATCH_PRODUCTS = 2**18, 2**27
_STEP = 2.0**-60  # Relative to a summand. A complex step has no cancellation, so it can be tiny.


@np.errstate(all="ignore")
def studentize(
    plan: Plan, start: int, stop: int, n_jobs: int | None, progress: bool | None
) -> tuple[Floats, Floats]:
    """The t values, and the estimate's standard errors: NaN where the bootstrap's own should be used."""
    pivots, errors = [], []
    n_rows = sum(sample.units.n_rows for sample in plan.samples)
    for expression in (series for each in plan.expressions for series in each.split()):
        terms = _as_sums(expression)
        n_outputs, width = len(expression.estimate), sum(len(term.summands) for term in terms) or N_INNER
        step = min(BATCH_VALUES // (n_outputs * width), BATCH_PRODUCTS // (width * n_rows))
        step = max(step, 4, *(term.smallest_batch for term in terms))
        values = np.empty((n_outputs, stop - start))
        for first, last in rounds(start, stop, step, progress, "resample"):
            if terms:
                outputs, spread = _run_delta_method(expression, terms, plan.designs, first, last, n_jobs)
            else:
                outputs, spread = _run_nested(expression, plan.designs, first, last, n_jobs)
            changes = outputs - expression.estimate[:, None]
            is_kept = (changes == 0) | np.isinf(changes)
            values[:, first - start : last - start] = np.where(is_kept, changes, changes / spread)
        pivots.append(values)
        errors.append(_find_error_of_estimate(expression, terms) if terms else np.full(n_outputs, np.nan))
    return plan.layout.join(pivots), plan.layout.join(errors)


def _as_sums(expression: Expression) -> list[SumsTerm]:
    """Its terms as functions of sums, or none if it needs a nested bootstrap."""
    terms = list(filter(None, (term.as_sums() for term in expression.terms if expression.is_smooth)))
    return terms if len(terms) == len(expression.terms) else []


def _collect(
    terms: Sequence[Term], designs: Designs, start: int, stop: int, n_jobs: int | None
) -> list[Floats]:
    """Each term's interim values."""
    collected = [np.empty((term.width, stop - start)) for term in terms]
    for place, interims in run_terms(terms, designs, start, stop, n_jobs, False):
        for whole, interim in zip(collected, interims, strict=True):
            whole[:, place] = interim
    return collected


class _Variance(Term):
    """What one sample adds to the variance, given the outputs' gradients in its summands' sums."""

    def __init__(
        self, sample: Sample, subunits: Subunits | OneSegment, summands: Floats, gradients: Floats
    ) -> None:
        self.samples, self.summands, self.gradients = [sample], summands, gradients
        self.subunits = subunits
        self.width, self.item_ns = len(gradients), len(gradients) / subunits.n_segments * summands.size

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        sample, subunits = self.samples[0], self.subunits
        units, bounds, strata = subunits.unit_of_subunit, subunits.stratum_bounds, sample.units.bounds
        runs = Runs(
            units, bounds, subunits.stratum_of_run, subunits.first_strata, strata, np.empty(len(strata) - 1)
        )
        job = VarianceJob(
            pipeline.tile(sample), self.summands, runs, self.gradients, np.empty(len(units)), interim
        )
        pipeline.add(write_variances, job)


def _linearise(
    expression: Expression, terms: Sequence[SumsTerm], sums: list[Floats]
) -> tuple[list[_Variance], Floats]:
    """Each sample's variance, in the square of the units that are returned beside them.

    No segment's outputs depend on another's sums, so one step moves a summand's sum in all of them.
    """
    gradients: dict[Sample, list[Array]] = {sample: [] for sample in expression.samples}
    scale = np.zeros((len(expression.estimate), sums[0].shape[1]))
    for k, term in enumerate(terms):
        for summand, sizes in enumerate(term.find_sizes()[:, :, None]):
            nudged: list[Array] = [each.astype(complex) for each in sums]
            nudged[k][summand * len(sizes) : (summand + 1) * len(sizes)] += 1j * _STEP * sizes
            change = expression.combine(finish_terms(terms, nudged)).imag / _STEP
            scale = np.maximum(scale, np.abs(change))
            slopes = change.reshape(-1, len(sizes), change.shape[1]) / np.where(sizes > 0, sizes, 1)
            gradients[term.sample.whole].append(slopes.reshape(change.shape))
    scale[scale == 0] = 1
    variances = []
    for sample, by_summand in gradients.items():
        summands = np.concatenate([term.summands for term in terms if term.sample.whole is sample])
        scaled = np.stack(by_summand, axis=1) / scale[:, None]
        variances.append(_Variance(sample, expression.divide(sample), summands, scaled))
    return variances, scale


def _run_delta_method(
    expression: Expression,
    terms: Sequence[SumsTerm],
    designs: Designs,
    start: int,
    stop: int,
    n_jobs: int | None,
) -> tuple[Floats, Floats]:
    """The outputs of a range of replicates, and their standard errors."""
    sums = _collect(terms, designs, start, stop, n_jobs)
    variances, scale = _linearise(expression, terms, sums)
    errors = scale * np.sqrt(sum(_collect(variances, designs, start, stop, n_jobs)))
    return expression.combine(finish_terms(terms, sums)), errors


def _find_error_of_estimate(expression: Expression, terms: Sequence[SumsTerm]) -> Floats:
    sums = [term.sum_population() * term.sample.fraction for term in terms]
    variances, scale = _linearise(expression, terms, sums)
    # The gradients are those of a resample of the design's size; the error is wanted at full size.
    return scale[:, 0] * np.sqrt(sum(v.estimate() * v.samples[0].fraction ** 2 for v in variances))


class _NestedDesign(Design):
    """Replicates `r * N_INNER` to `(r + 1) * N_INNER` are resamples of `outer`'s replicate r."""

    def __init__(self, outer: Design) -> None:
        vars(self).update({name: value for name, value in vars(outer).items() if name != "sampler"})
        self.outer = outer

    @functools.cached_property
    def sampler(self) -> Sampler:
        kind = NestedSampler if self.units.copies is None else NestedBinomialSampler
        return kind(self.outer.sampler, self.seed, self.units.bounds, N_INNER)

    def new_scratch(self) -> Ints:
        if self.units.copies is not None:
            return np.empty(0, np.int64)
        return np.empty(self.size if self.given is None else self.given.sum(axis=1).max(), np.int64)

    def fits(self, largest: int) -> bool:
        # A count is about Poisson with the outer count as its mean.
        return self.outer.fits(largest // 4)


def _find_outputs(
    expression: Expression, designs: Designs, start: int, stop: int, n_jobs: int | None
) -> Floats:
    outputs = np.empty((len(expression.estimate), stop - start))
    for place, interims in run_terms(expression.terms, designs, start, stop, n_jobs, False):
        outputs[:, place] = expression.combine(finish_terms(expression.terms, interims))
    return outputs


def _run_nested(
    expression: Expression, designs: Designs, start: int, stop: int, n_jobs: int | None
) -> tuple[Floats, Floats]:
    """The outputs of a range of replicates, and their standard errors."""
    nested = {sample: _NestedDesign(design) for sample, design in designs.items()}
    outputs = _find_outputs(expression, designs, start, stop, n_jobs)
    inner = _find_outputs(expression, nested, start * N_INNER, stop * N_INNER, n_jobs).reshape(
        *outputs.shape, -1
    )
    is_defined = np.isfinite(inner)
    n_defined = is_defined.sum(axis=2, keepdims=True)
    deviations = inner - np.where(is_defined, inner, 0).sum(axis=2, keepdims=True) / n_defined
    spread = np.hypot.reduce(np.where(is_defined, deviations, 0), axis=2)
    return outputs, spread / np.sqrt(n_defined[..., 0] - 1)
