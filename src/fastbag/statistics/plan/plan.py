"""A bootstrap that is ready to run, on any range of replicates."""

import math
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ...sampling.schemes import Scheme
from ..builtin.causes import explain_undefined
from ..data.layout import STATISTIC, UNLIMITED, Axis, OutputLayout, ValueRange, label_last_axis
from ..data.samples import Arguments, Sample
from ..terms.pipeline import Designs
from ..terms.schedule import finish_terms, run_terms
from ..terms.statistic import BoundTerms, Statistic
from ..terms.term import Term
from .expression import Combine, Expression
from .resampling import Resampling, describe_resampling, expect_counts

CONTRASTS = {"difference": (operator.sub, "difference in {}"), "ratio": (operator.truediv, "ratio of {}")}


def bind_arms(statistic: Statistic, arms: Sequence[Arguments]) -> list[BoundTerms]:
    if len(arms) > 1:
        statistic = statistic.for_parts(arms)
    return [statistic.bind(arm) for arm in arms]


class PlanInputs(NamedTuple):
    """All that a plan is made from. It pickles as the data alone, without the arrays that terms prepare."""

    statistics: list[Statistic]
    is_list: bool  # Whether the outputs have an axis for the statistics.
    samples: list[Sample]
    arms: Sequence[Arguments]
    scheme: Scheme
    contrast: str | None = None  # Between two arms.
    segments: Axis | None = None
    bind: Callable[[Statistic, Sequence[Arguments]], list[BoundTerms]] = bind_arms


class Plan(NamedTuple):
    inputs: PlanInputs
    expressions: Sequence[Expression]
    terms: Sequence[Term]  # Those of each expression in turn.
    layout: OutputLayout
    resampling: Resampling

    @property
    def samples(self) -> list[Sample]:
        return self.inputs.samples

    @property
    def designs(self) -> Designs:
        return {sample: sample.design for sample in self.samples}

    @property
    def estimate(self) -> Floats:
        return self.layout.join([expression.estimate for expression in self.expressions])

    def assemble(self, values: Sequence[Array]) -> Array:
        """All the outputs, from those of all the terms."""
        blocks, first = [], 0
        for expression in self.expressions:
            blocks.append(expression.combine(values[first : first + len(expression.terms)]))
            first += len(expression.terms)
        return self.layout.join(blocks)

    @np.errstate(all="ignore")  # Undefined replicates are counted, and reported once.
    def fill(self, out: Floats, start: int, n_jobs: int | None, progress: bool | None = False) -> None:
        """Write the outputs of replicate `start + b` into column b of `out`."""
        terms, stop = self.terms, start + out.shape[1]
        for place, interims in run_terms(terms, self.designs, start, stop, n_jobs, progress):
            out[:, place] = self.assemble(finish_terms(terms, interims))

    def find_centre(self) -> Floats | None:
        """The outputs at the resamples' mean counts, if that is not the estimate. NaN where they are unknown."""
        if not self.resampling.keeps_proportions:
            return np.full(len(self.estimate), np.nan)
        if not self.resampling.is_tapered:
            return None
        expected = {sample: expect_counts(sample) for sample in self.samples}
        return self.assemble([_evaluate_at(term, expected) for term in self.terms])


@np.errstate(all="ignore")
def _evaluate_at(term: Term, counts: Mapping[Sample, Floats]) -> Floats:
    if not term.takes_fractions:
        return np.nan * term.estimate()
    return term.at([counts[sample] for sample in term.samples])


@np.errstate(all="ignore")
def make_plan(inputs: PlanInputs) -> Plan:
    """Bind each statistic to each arm."""
    bound = [inputs.bind(statistic, inputs.arms) for statistic in inputs.statistics]
    layout = _lay_out(inputs, bound)
    combine: Combine = operator.itemgetter(0)
    if inputs.contrast is not None:
        combine = partial(_contrast, CONTRASTS[inputs.contrast][0])
    expressions = [
        Expression.of(terms, inputs.samples, combine, layout.has_segment_axis)
        for by_arm in bound
        for terms in zip(*_align_arms(by_arm), strict=True)
    ]
    terms = [term for expression in expressions for term in expression.terms]
    resampling = describe_resampling(inputs.scheme, inputs.samples, layout.has_segment_axis)
    if all(statistic.is_regression for statistic in inputs.statistics):
        resampling = resampling._replace(has_fits=True)
    return Plan(inputs, expressions, terms, layout, resampling)


def _contrast(operation: Callable[[Array, Array], Array], values: Sequence[Array]) -> Array:
    return operation(*values)


def _align_arms(by_arm: list[BoundTerms]) -> list[list[Term]]:
    """Each arm's terms, split into series if the arms share those among their terms in different ways."""
    arms = [terms for terms, _ in by_arm]
    if len(arms) == 1 or [term.shape for term in arms[0]] == [term.shape for term in arms[1]]:
        return arms
    return [[series for term in terms for series in term.split()] for terms in arms]


def _lay_out(inputs: PlanInputs, bound: list[list[BoundTerms]]) -> OutputLayout:
    shapes = {shape for by_arm in bound for _, shape in by_arm}
    if len(shapes) > 1:
        raise ValueError(f"every statistic and arm must give one shape, got {sorted(shapes)}")
    shape = shapes.pop()
    axes = _label_axes(inputs, bound, shape) if shape else []
    title = "{}" if inputs.contrast is None else CONTRASTS[inputs.contrast][1]
    arms = [[column for _, column in arm] for arm in inputs.arms]
    names, limits, positives, has_curves = [], [], [], True
    for statistic in inputs.statistics:
        names.append(title.format(statistic.name))
        limits.append(limit_contrast(statistic.limits, inputs.contrast))
        has_curves = has_curves and statistic.is_curve
        for label in map(statistic.name_positive, arms):
            if label is not None and label not in positives:
                positives.append(label)
    if inputs.is_list:
        axes.insert(0, Axis(STATISTIC, tuple(names)))
    if inputs.segments is not None:
        axes.insert(0, inputs.segments)
    return OutputLayout(
        tuple(axes),
        tuple(names),
        tuple(limits),
        inputs.contrast,
        has_segment_axis=inputs.segments is not None,
        has_curves=has_curves,
        library=next((column.library for arm in arms for column in arm if column.library), None),
        positive_classes=tuple(positives),
    )


def _label_axes(inputs: PlanInputs, bound: list[list[BoundTerms]], shape: tuple[int, ...]) -> list[Axis]:
    """Those of one statistic. The last has labels if all the statistics and arms that have any agree on them."""
    found: list[list[Hashable]] = []
    for statistic, by_arm in zip(inputs.statistics, bound, strict=True):
        for arm, (terms, _) in zip(inputs.arms, by_arm, strict=True):
            labels = statistic.name_outputs([column for _, column in arm], terms)
            if labels is not None:
                found.append(list(labels))
    axes = label_last_axis(shape, found[0] if found and found.count(found[0]) == len(found) else None)
    if len(axes) == 2 and inputs.statistics[0].is_built_in:  # Several outputs for each column, as of a curve.
        series = [column.series_names for _, column in inputs.arms[0] if column.values.ndim > 1]
        if len(series) == 1 and series[0]:
            axes[0] = Axis("series", series[0])
    return axes


def limit_contrast(limits: ValueRange, contrast: str | None) -> ValueRange:
    low, high = limits
    if contrast == "ratio":
        return (0, math.inf) if low >= 0 else UNLIMITED
    return (low - high, high - low) if contrast else limits


def require_defined(estimate: Floats, layout: OutputLayout, resampling: Resampling) -> None:
    """Some segments or coefficients may lack an estimate, but no other output may."""
    is_defined = np.isfinite(estimate)
    if np.count_nonzero(is_defined) >= (1 if resampling.may_lack_estimates else len(estimate)):
        return
    first, n_each = int(is_defined.argmin()), len(estimate) // len(layout.statistics)
    name = layout.statistics[first // n_each]
    place = f" in output {first % n_each}" if n_each > 1 else ""
    cause = explain_undefined([name]) or " Look for a constant column, a single class or a zero denominator"
    raise ValueError(f"{name} is undefined on the data itself: it is {estimate[first]}{place}.{cause}")
