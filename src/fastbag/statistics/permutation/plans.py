"""A test as a plan: its statistics, bound to samples whose designs permute one table."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ...sampling.design import Design
from ...sampling.schemes import Subsample
from ..data.columns import DataColumn
from ..data.samples import Sample
from ..functions.callables import PythonFunction
from ..functions.statistic import PythonStatistic
from ..plan.expression import Expression
from ..plan.plan import Plan, PlanInputs
from ..terms.statistic import Statistic
from .association import bind_association
from .designs import Permutations, PermutedDesign, permute_arms, permute_orders
from .pooling import Table

_SCHEME = Subsample(1.0)
_EPSILON = float(np.finfo(float).eps)


class PermutedSample(Sample):
    """A built-in statistic is bound to all the rows, since any of them may come to its arm."""

    design: PermutedDesign

    def __init__(self, design: PermutedDesign, columns: list[DataColumn], missing: Array | None) -> None:
        super().__init__(design, columns, None)
        self.fraction, self.missing = 1.0, missing


class OwnRows(PermutedSample):
    """A function is first called on its own rows."""

    @property
    def population(self) -> Floats:
        return self.design.is_own.astype(float)


class Test(NamedTuple):
    """All that stays the same in each segment."""

    statistics: list[Statistic]
    is_list: bool
    n_samples: int  # As the user passed them.
    n_resamples: float
    seed: int

    @property
    def takes_functions(self) -> bool:
        return isinstance(self.statistics[0], PythonStatistic)

    def prepare(self, table: Table) -> tuple[PlanInputs, Permutations]:
        groups, strata = table.by_row.get("groups"), table.by_row.get("strata")
        whole = Design(table.n_rows, scheme=_SCHEME, groups=groups, strata=strata, random_state=self.seed)
        kind = OwnRows if self.takes_functions else PermutedSample
        if "arm" in table.by_row:
            arm_of_unit = whole.units.of_units("arm", table.by_row["arm"])
            permutations = permute_arms(whole, arm_of_unit, max(self.n_samples, 2), self.n_resamples)
            by_sample = [table.columns] * self.n_samples
        else:
            by_sample = [[column] for column in table.columns] if self.takes_functions else [table.columns]
            permutations = permute_orders(whole, len(by_sample), self.n_resamples)
        pairs = zip(permutations.designs, by_sample, strict=False)
        samples: list[Sample] = [kind(design, columns, table.missing) for design, columns in pairs]
        arms = [[(sample, column) for column in sample.columns] for sample in samples]
        if self.takes_functions:
            arms = [[argument for (argument,) in arms]]
        contrast = "difference" if len(arms) == 2 else None
        inputs = PlanInputs(self.statistics, self.is_list, samples, arms, _SCHEME, contrast)
        if not (self.takes_functions or "arm" in table.by_row):
            inputs = inputs._replace(bind=bind_association)
        return inputs, permutations


@np.errstate(all="ignore")
def observe(plan: Plan, null: Floats) -> tuple[Floats, Floats]:
    """The outputs on the data as it is, and how far from each a value in `null` may be and still tie with it."""
    observed, tolerances, first = [], [], 0
    for expression in plan.expressions:
        of_terms, term = _evaluate_terms(expression), expression.terms[0]
        observed.append(expression.combine(of_terms))
        values, first = null[first : first + len(observed[-1])], first + len(observed[-1])
        if isinstance(term, PythonFunction):  # SciPy's rule.
            is_single = getattr(term.adapter.last_returned, "dtype", None) == np.float32
            tolerances.append(100 * (np.finfo(np.float32).eps if is_single else _EPSILON) * abs(observed[-1]))
        else:  # Sums in another order round by their terms' sizes, and a difference by those of its two sides.
            spread = np.ptp(np.where(np.isfinite(values), values, observed[-1][:, None]), axis=1)
            tolerances.append(_EPSILON * (4096 * spread + 4 * sum(map(abs, of_terms))))
    tolerance = np.concatenate(tolerances)
    return np.concatenate(observed), np.where(np.isfinite(tolerance), tolerance, 0)


def _evaluate_terms(expression: Expression) -> Sequence[Floats]:
    sample = expression.samples[0]
    if isinstance(sample, OwnRows) or sample.design.is_full_size:
        return expression.estimates
    designs = [term.samples[0].design for term in expression.terms]
    return [
        term.at([design.is_own.astype(float)])
        for term, design in zip(expression.terms, designs, strict=True)
        if isinstance(design, PermutedDesign)
    ]


def with_batches_first(function: Callable[..., object], n_dimensions: int) -> Callable[..., object]:
    """SciPy's tests put a batch on the first axis of a vectorised function's arrays, unlike its bootstrap."""

    def call(*arrays: Array, axis: int) -> object:
        if arrays[0].ndim <= n_dimensions:
            return function(*arrays, axis=axis)
        if n_dimensions > 1:
            arrays = tuple(np.moveaxis(array, -2, 0) for array in arrays)
        values = function(*arrays, axis=axis)
        return np.moveaxis(values, 0, -1) if isinstance(values, np.ndarray) and values.ndim > 1 else values

    return call
