"""Bootstrap-t intervals for means, totals and ratios of sums, and for their differences and ratios.

The variance of such a statistic is itself made of sums, so the t values come from the same pass over the counts as
the replicates. Of a ratio a / b of two arms, they are those of a - r b, with r at the estimate.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints

from ..builtin.moments import ROUNDING, Moments
from ..plan.expression import Expression
from ..plan.plan import Plan
from ..segments.term import SegmentSums, SubunitSample
from ..terms.pipeline import Pipeline, pad
from ..terms.schedule import finish_terms, run_terms
from ..terms.term import Term
from .contrasts import solve_fieller, with_errors
from .ends import Rule, find_student_quantiles, make_quantiles
from .totals import MeanTerm, Totals, find_totals, list_mean_terms, split_sums

SIMILAR_SIZES = (
    4  # In a band, outputs share a critical value if their numbers of units are within this factor.
)


class MeanErrors(NamedTuple):
    """For each output. `lean` and `error_of_b` are as in `solve_fieller`, for one standard error."""

    error: Floats
    lean: Floats
    error_of_b: Floats
    is_positive: Floats  # 1 for a ratio of arms that have no negative totals.
    n_units: Floats
    # If both arms were like the larger in shape, and had their pooled variance:
    pooled_skewness: Floats  # That of the estimate.
    pooled_error: Floats

    def take(self, outputs: Ints | slice) -> "MeanErrors":
        return MeanErrors(*(field[outputs] for field in self))


def has_t_values(expression: Expression) -> bool:
    terms = list_mean_terms(expression)
    if not terms or not all(map(_has_simple_variance, terms)):
        return False
    is_paired = len(terms) > len(expression.samples)
    return not is_paired or np.array_equal(_denominators(terms[0]), _denominators(terms[1]))


def _denominators(term: MeanTerm) -> Floats:
    weights = split_sums(term)[1]
    return np.ones(1) if weights is None else weights


def _has_simple_variance(term: MeanTerm) -> bool:
    sample = term.sample
    if term.form == "ratio" and _denominators(term).min() < 0:
        return False
    if not isinstance(sample, SubunitSample):
        return True
    is_in_one_stratum = sample.design.strata is None or np.diff(sample.subunits.first_strata).max() == 1
    return term.form != "total" and bool(is_in_one_stratum)


class _Sums(Term):
    def __init__(self, totals: Totals, summands: Floats) -> None:
        self.samples, self.summands, self.summed = [totals.sample.whole], summands, summands
        self.width, self.item_ns = len(summands), 0.1 * summands.size

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        pipeline.add_sums(self.samples[0], self.summands, interim)


class _Part:
    """What one sample adds to an expression's t values. Influences are in units of each output's `scale`."""

    # A plain mean whose sum serves for that of the influences, and the factor between them. Two sums cost little
    # more than one, but three cost twice as much.
    shared: tuple[Moments, Floats] | None = None

    def __init__(self, totals: Totals, scale: Floats) -> None:
        self.totals, self.is_by_segment = totals, isinstance(totals.sample, SubunitSample)
        self.influences = self.in_strata = totals.influences / totals.spread(scale)
        units = totals.sample.units
        if units.strata is not None:  # A resample keeps the size of each, so their means do not vary.
            sums = np.add.reduceat(self.influences * totals.sample.population, units.bounds[:-1], axis=1)
            self.in_strata = self.influences - units.of_strata((sums / units.stratum_totals).T).T
        self.squares = self.in_strata * self.in_strata
        self.variance, self.n_units = totals.add(self.squares), totals.count_units()

    def find_skewness(self) -> Floats:
        """That of one unit."""
        return self.totals.add(self.squares * self.in_strata) / self.variance**1.5 * np.sqrt(self.n_units)

    def make_term(self) -> Term:
        totals, shares = self.totals, self.totals.shares
        first = self.influences if self.shared is None else self.shared[0].summands[:, : shares.shape[1]]
        rows = [first, self.squares]
        if not totals.has_equal_shares:
            rows += [self.in_strata * shares, shares, shares * shares]
        elif self.is_by_segment:
            rows += [shares]
        n_segments = len(self.variance) if self.is_by_segment else 1
        self.ends = list(itertools.accumulate(len(each) * n_segments for each in rows))
        summands = np.zeros((sum(map(len, rows)), pad(shares.shape[1])))
        np.concatenate(rows, out=summands[:, : shares.shape[1]])
        return SegmentSums(totals.sample, summands, (), {}) if self.is_by_segment else _Sums(totals, summands)

    def finish(self, interim: Floats) -> tuple[Floats, Floats]:
        """Each resample's error, and the variance that it would report."""
        error, squares, *others = (interim[a:b] for a, b in zip([0, *self.ends], self.ends, strict=False))
        if self.shared is not None:
            error = (error - self.shared[0].sum_population()) * self.shared[1]
        if not others:
            variance = error * error
            variance *= -1 / self.n_units[:, None]
        elif len(others) == 1:
            error, variance = error / others[0], error * error / (others[0] * -self.n_units[:, None])
        else:
            error = error / others[1]
            variance = error * (error * others[2] - 2 * others[0])
        variance += squares
        variance[variance <= ROUNDING * squares] = 0
        return error, variance / others[len(others) // 2] ** 2 if others else variance


class _Studentizer:
    """For an expression that `has_t_values`."""

    @np.errstate(all="ignore")
    def __init__(self, expression: Expression, contrast: str | None) -> None:
        terms = list_mean_terms(expression)
        arms = list(map(find_totals, terms))
        factors = [np.ones(len(expression.estimate)), -np.ones(len(expression.estimate))]
        if contrast == "ratio":
            factors = [1 / expression.estimates[1], -expression.estimate / expression.estimates[1]]
        weighted = list(map(_multiply, arms, factors)) if contrast else arms
        if len(arms) > len(expression.samples):
            weighted = [arms[0]._replace(influences=weighted[0].influences + weighted[1].influences)]
        scale = np.maximum.reduce([each.find_largest() for each in weighted])
        scale[scale == 0] = 1
        self.parts = [_Part(each, scale) for each in weighted]
        for part, term, factor in zip(self.parts, terms, factors, strict=False):
            is_plain = term.form == "mean" and term.sample.fixed_total is not None
            if is_plain and isinstance(term, Moments) and len(self.parts) == len(terms):
                part.shared = term, (factor / scale / term.sample.units.n_copies)[:, None]
        error = np.sqrt(sum(part.variance for part in self.parts))
        lean = error_of_b = is_positive = skewness = np.zeros(len(error))
        if contrast == "ratio":
            of_b = _Part(_multiply(arms[1], factors[0]), np.ones(len(error)))
            error_of_b = np.sqrt(of_b.variance)
            lean = arms[1].add(of_b.in_strata * self.parts[-1].in_strata) / error
            is_positive = 1.0 * np.logical_and(*map(_is_positive, arms, expression.estimates))
        pooled, n_units = error, np.minimum.reduce([part.n_units for part in self.parts])
        if len(self.parts) > 1:
            skewness, pooled = _pool(*self.parts)
        self.errors = MeanErrors(
            error * scale, lean, error_of_b, is_positive, n_units, skewness, pooled * scale
        )

    def finish(self, interims: Sequence[Floats]) -> Floats:
        error, variance = self.parts[0].finish(interims[0])
        for part, interim in zip(self.parts[1:], interims[1:], strict=True):
            other_error, other_variance = part.finish(interim)
            error, variance = error + other_error, variance + other_variance
        t_values = np.divide(error, np.sqrt(variance, out=variance), out=variance)
        t_values[error == 0] = 0
        return t_values


def _multiply(totals: Totals, factors: Floats) -> Totals:
    factors = np.where(np.isfinite(factors), factors, 0)
    return totals._replace(influences=totals.influences * totals.spread(factors))


def _is_positive(arm: Totals, estimate: Floats) -> Array:
    least = -arm.spread(estimate) * arm.shares * (1 + ROUNDING * 2**20)
    return (estimate >= 0) & (arm.add(arm.influences < least) == 0)


def _pool(one: _Part, other: _Part) -> tuple[Floats, Floats]:
    m, n = one.n_units, other.n_units
    of_unit = np.where(m > n, one.find_skewness(), other.find_skewness())
    of_unit[of_unit != of_unit] = 0
    skewness = of_unit * (m**-2 - n**-2) / (1 / m + 1 / n) ** 1.5
    return skewness, np.sqrt(one.variance * m / n + other.variance * n / m)


class Means:
    """The outputs of a plan that have t values. All figures of the others are NaN."""

    def __init__(self, plan: Plan) -> None:
        self.plan, contrast = plan, plan.layout.contrast
        self.studentizers = [
            _Studentizer(each, contrast) if has_t_values(each) else None for each in plan.expressions
        ]
        errors = [np.array(each.errors).T if each else None for each in self.studentizers]
        self.errors = MeanErrors(*self._join(errors, len(MeanErrors._fields)).T)

    def _join(self, blocks: Sequence[Floats | None], n_columns: int) -> Floats:
        filled = [
            np.full((len(expression.estimate), n_columns), np.nan) if block is None else block
            for block, expression in zip(blocks, self.plan.expressions, strict=True)
        ]
        return self.plan.layout.join(filled)

    @np.errstate(all="ignore")
    def fill(
        self, t_values: Floats, values: Floats | None, start: int, n_jobs: int | None, progress: bool | None
    ) -> None:
        """Write those of replicate `start + b` into column b, and the outputs themselves if there are `values`."""
        plan, stop = self.plan, start + t_values.shape[1]
        parts = [part for each in self.studentizers if each for part in each.parts]
        shared: dict[Term, int] = {part.shared[0]: k for k, part in enumerate(parts) if part.shared}
        own = [] if values is None else [term for term in plan.terms if term not in shared]
        terms = [part.make_term() for part in parts] + own
        for place, interims in run_terms(terms, plan.designs, start, stop, n_jobs, progress):
            if values is not None:
                others = iter(interims[len(parts) :])
                of_plan = [
                    interims[shared[t]][: t.width] if t in shared else next(others) for t in plan.terms
                ]
                values[:, place] = plan.assemble(finish_terms(plan.terms, of_plan))
            sums = iter(interims)
            blocks = [
                each.finish([next(sums) for _ in each.parts]) if each else None for each in self.studentizers
            ]
            t_values[:, place] = self._join(blocks, interims[0].shape[1])


def list_similar_sizes(n_units: Floats, outputs: Ints) -> Iterator[Ints]:
    """Those outputs in sets. A small segment's t values are wild, and would widen the band of a large one."""
    while len(outputs):
        sizes = np.nan_to_num(n_units[outputs])
        is_similar = sizes >= sizes.max() / SIMILAR_SIZES
        yield outputs[is_similar]
        outputs = outputs[~is_similar]


def find_equal_tails(t_values: Floats) -> Rule:
    """The rule for critical values, which are how many standard errors each end lies above the estimate."""
    return make_quantiles(-t_values)


def find_symmetric(sizes: Floats, to_tail: Callable[[Floats], Floats] = np.positive) -> Rule:
    """The same from the sizes of t values (Hall 1988). One row of them may serve all outputs."""
    quantiles = make_quantiles(sizes)

    def find_critical(levels: Floats) -> Floats:
        taken = np.maximum(1 - 2 * to_tail(np.minimum(levels, 1 - levels)), 0)
        critical = quantiles(taken.reshape(1, -1) if len(sizes) == 1 else taken)
        critical = critical.reshape(-1, 2 * levels.shape[1])
        critical[:, ::2] *= np.where(levels < 0.5, -1, 1)
        return critical

    return find_critical


def make_t_rule(
    find_critical: Rule, estimate: Floats, errors: MeanErrors, corrections: Floats, is_pooled: bool
) -> Rule:
    """No end is nearer than Student's, nor than that of the pooled variance if it `is_pooled`."""
    error, lean, of_b, is_positive, _, _, pooled = (field[:, None] for field in errors)
    ratio, degrees = np.sqrt(corrections[:, :1]), corrections[:, 1].copy()
    is_ratio = np.count_nonzero(of_b > 0) or np.count_nonzero(is_positive == 1)

    @np.errstate(all="ignore")
    def find_ends(levels: Floats) -> Floats:
        found, sides = find_critical(levels), np.where(levels < 0.5, -1.0, 1.0)
        least = abs(find_student_quantiles(levels, degrees)) * ratio
        if is_pooled:
            least *= np.fmax(pooled / error, 1)
        critical = np.fmax(sides * found[:, ::2], least)
        reach = np.where(error == 0, 0, critical * error)
        change = solve_fieller(sides, reach, critical * lean, critical * of_b) if is_ratio else sides * reach
        ends = estimate[:, None] + change
        if (
            is_ratio
        ):  # If b may be 0, the ratios that fit lie on both sides of infinity, unless none can be negative.
            ends = np.where((critical * of_b >= 1) & (is_positive == 0), sides * np.inf, ends)
            ends = np.where(is_positive == 1, np.maximum(ends, 0), ends)
        is_drawn = (critical > least) & np.isfinite(ends)
        return with_errors(ends, np.where(is_drawn, abs(change) * found[:, 1::2] / critical, 0))

    return find_ends
