"""Each replicate's deviation in its own standard errors, for the bootstrap-t interval.

Functions of sums get their errors from the delta method. Other statistics get them from a nested bootstrap.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats, Ints
from fastbag_kernels.drivers.stages import VarianceJob, write_variances
from fastbag_kernels.sampling.nested import NestedBinomialSampler, NestedSampler
from fastbag_kernels.sampling.sampler import Sampler

from ...parallel.launch import rounds
from ...sampling.design import Design
from ..data.samples import Sample
from ..plan.expression import Expression
from ..plan.plan import Plan
from ..segments.term import SegmentVariance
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
        multiple = max(term.tile_multiple for term in terms) if terms else 1
        step = max(step // multiple * multiple, multiple, 4, *(term.smallest_batch for term in terms))
        delta = _DeltaMethod(expression, terms) if terms else None
        run = delta.run if delta else functools.partial(_run_nested, expression)
        values = np.empty((n_outputs, stop - start))
        for first, last in rounds(start, stop, step, progress, "resample"):
            outputs, spread = run(plan.designs, first, last, n_jobs)
            changes = outputs - expression.estimate[:, None]
            is_kept = (changes == 0) | np.isinf(changes)
            values[:, first - start : last - start] = np.where(is_kept, changes, changes / spread)
        pivots.append(values)
        errors.append(delta.find_error_of_estimate() if delta else np.full(n_outputs, np.nan))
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
    """What one sample adds to the variances, given gradients by summand, output and item."""

    def __init__(self, sample: Sample, summands: Floats, gradients: Floats) -> None:
        self.samples, self.summands, self.gradients = [sample], summands, gradients
        self.width = gradients.shape[1]
        self.item_ns = self.width * summands.size

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        tile, units = pipeline.tile(self.samples[0]), self.samples[0].units
        job = VarianceJob(tile, self.summands, units.bounds, self.gradients, np.empty(units.n_units), interim)
        pipeline.add(write_variances, job)


class _DeltaMethod:
    """The standard errors of an expression whose `terms` are functions of sums."""

    def __init__(self, expression: Expression, terms: Sequence[SumsTerm]) -> None:
        self.expression, self.terms = expression, terms
        self.sizes = [term.find_sizes() for term in terms]
        self.summands = {
            sample: np.concatenate([term.summands for term in terms if term.sample.whole is sample])
            for sample in expression.samples
        }

    def run(self, designs: Designs, start: int, stop: int, n_jobs: int | None) -> tuple[Floats, Floats]:
        """The outputs of a range of replicates, and their standard errors."""
        sums = _collect(self.terms, designs, start, stop, n_jobs)
        variances, scale = self._linearise(sums)
        errors = scale * np.sqrt(sum(_collect(variances, designs, start, stop, n_jobs)))
        return self.expression.combine(finish_terms(self.terms, sums)), errors

    def find_error_of_estimate(self) -> Floats:
        variances, scale = self._linearise([t.sum_population() * t.sample.fraction for t in self.terms])
        # The gradients are those of a resample of the design's size; the error is wanted at full size.
        return scale[:, 0] * np.sqrt(sum(v.estimate() * v.samples[0].fraction ** 2 for v in variances))

    def _linearise(self, sums: list[Floats]) -> tuple[list[Term], Floats]:
        """Each sample's variance, in the square of the units that are returned beside them."""
        shape = len(self.expression.estimate), sums[0].shape[1]
        gradients = {sample: np.empty((len(summands), *shape)) for sample, summands in self.summands.items()}
        unfilled, scale = {sample: iter(each) for sample, each in gradients.items()}, np.zeros(shape)
        for sample, sizes, change in self._find_changes(sums):
            np.maximum(scale, np.abs(change), out=scale)
            by_segment = change.reshape(-1, len(sizes), shape[1])
            slopes = next(unfilled[sample]).reshape(by_segment.shape)
            np.divide(by_segment, np.where(sizes > 0, sizes, 1)[:, None], out=slopes)
        scale[scale == 0] = 1
        kind = SegmentVariance if self.expression.is_by_segment else _Variance
        variances: list[Term] = []
        for sample, of_sample in gradients.items():
            of_sample /= scale
            variances.append(kind(sample, self.summands[sample], of_sample))
        return variances, scale

    def _find_changes(self, sums: list[Floats]) -> Iterator[tuple[Sample, Floats, Floats]]:
        """For each summand: its sample, its size in each segment, and how the outputs change with so much of it."""
        at_rest = []
        if len(self.terms) > 1:
            at_rest = finish_terms(self.terms, [each.astype(complex) for each in sums])
        for k, (term, sizes) in enumerate(zip(self.terms, self.sizes, strict=True)):
            for size, nudged in zip(sizes, term.nudge(sums[k], _STEP * sizes), strict=True):
                outputs = self.expression.combine([*at_rest[:k], nudged, *at_rest[k + 1 :]])
                yield term.sample.whole, size, outputs.imag * (1 / _STEP)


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
