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

from ...parallel.launch import rounds
from ...sampling.design import Design
from ..builtin.moments import Moments, sum_population
from ..data.samples import Sample
from ..plan.plan import BootstrapPlan
from ..terms.term import Pipeline, Term, run_terms

N_INNER = 100
BATCH_VALUES = 2**18
_STEP = 2.0**-60  # Relative to a feature. A complex step has no cancellation, so it can be tiny.


@np.errstate(all="ignore")
def studentize(
    plan: BootstrapPlan, start: int, stop: int, n_jobs: int | None, progress: bool | None
) -> tuple[Floats, Floats]:
    """The t values, and the estimate's standard errors: NaN where the bootstrap's own should be used."""
    pivots, errors = [], []
    for part in plan.split():
        moments = [term for term in part.terms if isinstance(term, Moments) and not part.is_derived]
        n_outputs = len(part.estimate)
        width = sum(term.width for term in moments) or N_INNER
        step = max(min(BATCH_VALUES // (n_outputs * width), 2**27 // (width * _n_rows(part))), 4)
        values = np.empty((n_outputs, stop - start))
        for first, last in rounds(start, stop, step, progress, "resample"):
            batch = values[:, first - start : last - start]
            part.fill(batch, first, n_jobs)
            batch -= part.estimate[:, None]
            if moments:
                spread = _delta_errors(part, moments, first, last, n_jobs)
            else:
                spread = _nested_errors(part, first, last, n_jobs)
            batch[:] = np.where((batch == 0) | np.isinf(batch), batch, batch / spread)
        pivots.append(values)
        errors.append(_delta_error_of_estimate(part, moments) if moments else np.full(n_outputs, np.nan))
    return np.concatenate(pivots), np.concatenate(errors)


def _n_rows(plan: BootstrapPlan) -> int:
    return sum(sample.units.n_rows for sample in plan.samples)


class _Variance(Term):
    """What one sample adds to the variance, given the outputs' gradients in its features' sums."""

    def __init__(self, sample: Sample, features: Floats, gradients: Floats) -> None:
        self.samples, self.features, self.gradients = [sample], features, gradients
        self.width, self.item_ns = len(gradients), len(gradients) * float(features.size)

    def add_stages(self, pipeline: Pipeline, raw: Floats) -> None:
        units, tile = self.samples[0].units, pipeline.tile(self.samples[0])
        job = VarianceJob(tile, self.features, units.bounds, self.gradients, np.empty(units.n_units), raw)
        pipeline.add(write_variances, job)


def _linearise(
    plan: BootstrapPlan, terms: Sequence[Moments], sums: list[Floats]
) -> tuple[list[_Variance], Floats]:
    """Each sample's variance, in the square of the units that are returned beside them."""
    gradients: dict[Sample, list[Array]] = {sample: [] for sample in plan.samples}
    scale = np.zeros((len(plan.estimate), sums[0].shape[1]))
    for k, term in enumerate(terms):
        for feature, size in enumerate(np.abs(term.features).max(axis=1)):
            nudged: list[Array] = [own.astype(complex) for own in sums]
            nudged[k][feature] += 1j * _STEP * size
            change = plan.combine([t.finish(own) for t, own in zip(terms, nudged, strict=True)]).imag / _STEP
            scale = np.maximum(scale, np.abs(change))
            gradients[term.sample.whole].append(change / (size or 1))
    scale[scale == 0] = 1
    variances = []
    for sample, slopes in gradients.items():
        features = np.concatenate([term.features for term in terms if term.sample.whole is sample])
        variances.append(_Variance(sample, features, np.stack(slopes, axis=1) / scale[:, None]))
    return variances, scale


def _delta_errors(
    plan: BootstrapPlan, terms: Sequence[Moments], start: int, stop: int, n_jobs: int | None
) -> Floats:
    variances, scale = _linearise(plan, terms, _collect(terms, plan, start, stop, n_jobs))
    return scale * np.sqrt(sum(_collect(variances, plan, start, stop, n_jobs)))


def _delta_error_of_estimate(plan: BootstrapPlan, terms: Sequence[Moments]) -> Floats:
    sums = [sum_population(t.sample, t.features) * t.sample.fraction for t in terms]
    variances, scale = _linearise(plan, terms, sums)
    # The gradients are those of a resample of the design's size; the error is wanted at full size.
    return scale[:, 0] * np.sqrt(sum(v.estimate() * v.samples[0].fraction ** 2 for v in variances))


def _collect(
    terms: Sequence[Term], plan: BootstrapPlan, start: int, stop: int, n_jobs: int | None
) -> list[Floats]:
    collected = [np.empty((term.width, stop - start)) for term in terms]
    for place, raws in run_terms(terms, plan.designs, start, stop, n_jobs, False):
        for whole, raw in zip(collected, raws, strict=True):
            whole[:, place] = raw
    return collected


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


def _nested_errors(plan: BootstrapPlan, start: int, stop: int, n_jobs: int | None) -> Floats:
    inner = np.empty((len(plan.estimate), stop - start, N_INNER))
    designs = {sample: _NestedDesign(sample.design) for sample in plan.samples}
    plan.fill(inner.reshape(len(inner), -1), start * N_INNER, n_jobs, designs=designs)
    is_defined = np.isfinite(inner)
    n_defined = is_defined.sum(axis=2, keepdims=True)
    deviations = inner - np.where(is_defined, inner, 0).sum(axis=2, keepdims=True) / n_defined
    return np.hypot.reduce(np.where(is_defined, deviations, 0), axis=2) / np.sqrt(n_defined[..., 0] - 1)
