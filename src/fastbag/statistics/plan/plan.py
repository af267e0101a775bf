"""A bootstrap that is ready to run, on any range of replicates."""

import copy
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.sampling.blocks import expect_moving_counts

from ...sampling.schemes import Blocks, Subsample
from ..builtin.causes import explain_undefined
from ..data.names import STATISTIC, Axis, label_last_axis
from ..data.samples import Arguments, Sample
from ..segments.passes import bind_by_segment
from ..terms.statistic import UNLIMITED, Statistic, ValueRange
from ..terms.term import Designs, Term, run_terms

CONTRASTS = {"difference": (operator.sub, "difference in {}"), "ratio": (operator.truediv, "ratio of {}")}


class BootstrapPlan:
    """Outputs are those of each entry of `entries` in turn: of its one term, or the contrast of its two.

    Attributes
    ----------
    estimate : the outputs on the data
    shrinkage : what scales a replicate's deviation to that of a resample of full size
    keeps_proportions : whether the strata have the same shares of a resample as of the data
    is_tapered : whether rows near the ends of a series are drawn less often
    is_corrected : whether every result allows for few groups or small strata
    names, limits : the name and the range of each statistic. They have as many outputs each.
    shape : of the outputs, as the result shows them
    axes : the labels along each of its axes, or None if it has none
    library : that of the data, if it came as frames or series
    remake : makes the plan again. It pickles as the data alone, without the arrays that the terms prepare.
    """

    _centre: Floats | None = None
    axes: Sequence[Axis] | None = None
    library: str | None = None
    is_by_segment = False  # Whether the outputs come from segments, of which some may have no result.
    has_segment_axis = (
        False  # It is then the first as the result shows the outputs, and the last as they are held.
    )
    is_derived = False  # Whether its outputs are a user's function of others.
    remake: Callable[[], "BootstrapPlan"]

    def __init__(
        self,
        samples: list[Sample],
        entries: Sequence[Sequence[Term]],
        contrast: Callable[[Array, Array], Array] | None,
        limits: Sequence[ValueRange] = (UNLIMITED,),
        names: tuple[str, ...] = (),
        shape: tuple[int, ...] = (),
    ) -> None:
        self.names, self.shape = names, shape
        self.samples, self.entries, self.contrast, self.limits = samples, entries, contrast, limits
        self.terms = [term for entry in entries for term in entry]
        self.designs = {sample: sample.design for sample in samples}
        self.estimates = {term: term.estimate() for term in self.terms}
        self.estimate = self.assemble(list(self.estimates.values()))
        self.is_full_size = {sample.fraction for sample in samples} == {1}
        self.shrinkage = 1.0 if self.is_full_size else _shrinkage(samples)
        self.keeps_proportions = self.is_full_size or all(map(_keeps_proportions, samples))
        scheme, self.is_corrected, self.is_tapered = samples[0].design.scheme, False, False
        if isinstance(scheme, Blocks):
            self.is_tapered = scheme.kind == "moving" and scheme.length > 1
            self._centre = self._find_moving_centre(int(scheme.length)) if self.is_tapered else None
        else:
            for sample in samples:
                self.is_corrected |= sample.design.groups is not None or sample.design.strata is not None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "remake"}

    @property
    def centre(self) -> Floats:
        """The outputs at the resamples' mean counts, about which the replicates scatter. NaN where unknown."""
        if self._centre is not None:
            return self._centre
        return self.estimate if self.keeps_proportions else np.full(len(self.estimate), np.nan)

    def _find_moving_centre(self, length: int) -> Floats:
        expected = {}
        for sample in self.samples:
            expected[sample] = np.empty(sample.units.n_units)
            expect_moving_counts(expected[sample], sample.units.bounds, length)
        return self.assemble(
            [
                term.at([expected[s] for s in term.samples]) if term.takes_fractions else np.nan * estimate
                for term, estimate in self.estimates.items()
            ]
        )

    @property
    def calls_users_code(self) -> bool:
        return self.is_derived or any(term.is_users for term in self.terms)

    def arrange(self, values: Array) -> Array:
        """With the first axis, which has an entry for each output, in the shape that the result shows."""
        if not self.has_segment_axis:
            return values.reshape(self.shape + values.shape[1:])
        held = values.reshape(*self.shape[1:], self.shape[0], *values.shape[1:])
        return np.moveaxis(held, len(self.shape) - 1, 0)

    def flatten(self, arranged: Array) -> Array:
        """The inverse of `arrange`."""
        if self.has_segment_axis:
            arranged = np.moveaxis(arranged, 0, len(self.shape) - 1)
        return arranged.reshape(-1, *arranged.shape[len(self.shape) :])

    def limits_of(self, output: int) -> ValueRange:
        low, high = self.limits[output * len(self.limits) // len(self.estimate)]
        if self.contrast is operator.truediv:
            return (0, math.inf) if low >= 0 else UNLIMITED
        return (low, high) if self.contrast is None else (low - high, high - low)

    def require_defined(self) -> None:
        n_defined = np.count_nonzero(defined := np.isfinite(self.estimate))
        if n_defined < (1 if self.is_by_segment else len(defined)):
            k, position = divmod(int(defined.argmin()), len(defined) // len(self.names))
            raise ValueError(
                f"{self.names[k]} is undefined on the data itself: it is {self.estimate[defined.argmin()]}"
                + f" in output {position}" * (len(defined) > len(self.names))
                + "."
                + (
                    explain_undefined([self.names[k]])
                    or " Look for a constant column, a single class or a zero denominator"
                )
            )

    def without_terms(self) -> "BootstrapPlan":
        """A copy that still describes the design, but cannot run."""
        plan = copy.copy(self)
        plan.entries, plan.terms, plan.estimates = [], [], {}
        return plan

    def split(self) -> Iterator["BootstrapPlan"]:
        """Plans for as few outputs each as can be run alone."""
        for entry in self.entries:
            for terms in zip(*(term.split() for term in entry), strict=True):
                samples = [s for s in self.samples if any(s in term.samples for term in terms)]
                yield BootstrapPlan(samples, [terms], self.contrast)

    def for_terms(self, entry: Sequence[Term]) -> "BootstrapPlan":
        """A copy that has the estimates of other terms, which is enough for their jackknife."""
        plan = copy.copy(self)
        plan.estimates = {term: term.estimate() for term in entry}
        return plan

    def combine(self, values: Sequence[Array]) -> Array:
        """An entry's outputs, from those of its terms."""
        return values[0] if self.contrast is None else self.contrast(*values)

    def assemble(self, values: list[Array]) -> Array:
        """All the outputs, from those of all the terms."""
        if self.contrast is not None:
            values = list(map(self.contrast, values[::2], values[1::2]))
        return values[0] if len(values) == 1 else np.concatenate(values)

    @np.errstate(all="ignore")  # Undefined replicates are counted, and reported once.
    def fill(
        self,
        out: Floats,
        start: int,
        n_jobs: int | None,
        progress: bool | None = False,
        designs: Designs | None = None,
    ) -> None:
        """Write the outputs of replicate `start + b` into column b of `out`."""
        stop = start + out.shape[1]
        for place, raws in run_terms(self.terms, designs or self.designs, start, stop, n_jobs, progress):
            out[:, place] = self.assemble([t.finish(raw) for t, raw in zip(self.terms, raws, strict=True)])


@np.errstate(all="ignore")
def make_plan(
    asked: object,
    statistics: list[Statistic],
    samples: list[Sample],
    arms: Sequence[Arguments],
    contrast: str | None,
) -> BootstrapPlan:
    """Bind each statistic to each arm. If the user `asked` for a list, the outputs have an axis for it."""
    segments = samples[0].segments
    combine, title = (None, "{}") if contrast is None else CONTRASTS[contrast]
    entries: list[Sequence[Term]] = []
    shapes: set[tuple[int, ...]] = set()
    labels: list[Sequence[Any] | None] = []
    for statistic in statistics:
        statistic = statistic if segments is None and len(arms) == 1 else statistic.for_parts(arms)
        bound = map(statistic.bind, arms) if segments is None else bind_by_segment(statistic, arms)
        terms_by_arm, shapes_by_arm = zip(*bound, strict=True)
        shapes.update(shapes_by_arm)
        if len(shapes) > 1:
            raise ValueError(f"every statistic and arm must give one shape, got {sorted(shapes)}")
        if shapes_by_arm[0]:
            labels += map(
                statistic.name_outputs, ([column for _, column in arm] for arm in arms), terms_by_arm
            )
        if len(arms) > 1 and len({tuple(term.shape for term in terms) for terms in terms_by_arm}) > 1:
            terms_by_arm = tuple([part for term in terms for part in term.split()] for terms in terms_by_arm)
        entries += zip(*terms_by_arm, strict=True)
    names = tuple(title.format(statistic.name) for statistic in statistics)
    named = [list(own) for own in labels if own is not None]
    axes = label_last_axis(shapes.pop(), named[0] if named and named == named[:1] * len(named) else None)
    if len(axes) == 2 and statistics[0].is_built_in:  # Several outputs for each column, as of a curve.
        series = [column.series_names for _, column in arms[0] if column.values.ndim > 1]
        axes[0] = Axis("series", series[0]) if len(series) == 1 and series[0] else axes[0]
    if isinstance(asked, (list, tuple)):
        axes.insert(0, Axis(STATISTIC, names))
    if segments is not None:
        axes.insert(0, segments.axis)
    shape = tuple(len(axis.labels) for axis in axes)
    plan = BootstrapPlan(samples, entries, combine, [each.limits for each in statistics], names, shape)
    plan.axes, plan.library = axes, next((c.library for arm in arms for _, c in arm if c.library), None)
    if segments is not None:
        plan.is_by_segment = plan.has_segment_axis = True
        plan.is_corrected |= not isinstance(samples[0].design.scheme, Blocks)
    plan.remake = partial(make_plan, asked, statistics, samples, arms, contrast)
    return plan


def _keeps_proportions(sample: Sample) -> bool:
    shares = sample.design.sizes / sample.units.stratum_totals
    return bool((shares == shares[0]).all())


def _shrinkage(samples: list[Sample]) -> float:
    without_replacement = isinstance(samples[0].design.scheme, Subsample)
    factors = [math.sqrt(s.fraction / (1 - s.fraction * without_replacement)) for s in samples]
    if max(factors) > 1.1 * min(factors):
        drawn = " and ".join(f"{s.design.size} of {s.units.n_copies}" for s in samples)
        raise ValueError(
            f"size must be the same share of every sample, so that one factor rescales the errors, but it "
            f"draws {drawn}. Give it as a fraction"
        )
    return sum(factors) / len(factors)
