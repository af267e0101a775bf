"""What a user's function turns out to be, by the values that it gives. Its name and its text say nothing."""

import contextlib

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..builtin.lookup import look_up_all
from ..functions.callables import PythonFunction
from ..plan.expression import Expression
from ..plan.plan import Plan, make_plan
from ..terms.term import Term

N_COMPARED = 4  # Resamples on which a function must give the mean.


def as_built_in_mean(plan: Plan) -> Plan | None:
    """The same call with "mean" in place of its one function, if that gives the same numbers."""
    inputs = plan.inputs
    if len(inputs.statistics) > 1 or inputs.statistics[0].is_built_in or len(inputs.arms[0]) > 1:
        return None
    if any(
        column.is_unread or column.values.dtype.kind not in "biuf" for arm in inputs.arms for _, column in arm
    ):
        return None
    try:
        mean = make_plan(inputs._replace(statistics=look_up_all("mean")))
    except ValueError:  # The function takes values that a mean does not.
        return None
    if mean.layout.shape != plan.layout.shape or not _are_close(mean.estimate, plan.estimate):
        return None
    own, of_mean = np.empty((2, len(plan.estimate), N_COMPARED))
    plan.fill(own, 0, 1)
    mean.fill(of_mean, 0, 1)
    return mean if _are_close(own - plan.estimate[:, None], of_mean - mean.estimate[:, None], 1e-3) else None


def _are_close(one: Floats, other: Floats, tolerance: float = 1e-5) -> bool:
    """Closely enough for a function that works in single precision."""
    size = np.abs(other[np.isfinite(other)]).max(initial=0)
    return np.allclose(one, other, tolerance, 1e-9 * size, equal_nan=True)


def evaluate_resample(term: Term, counts: Floats) -> Floats:
    """The outputs of a function of one sample, at whole counts of its units."""
    if not isinstance(term, PythonFunction):
        return term.at([counts])
    values = np.empty((term.width, 1))
    term.fill_from_counts(values, [counts[None]])
    return values[:, 0]


def reads_order(expression: Expression) -> bool:
    """Whether some function gives another value once its rows are shuffled, as an autocorrelation does."""
    for part in expression.list_parts():
        for term in part.expression.terms:
            if isinstance(term, PythonFunction) and not _ignores_order(term):
                return True
    return False


def _ignores_order(term: PythonFunction) -> bool:
    rng = np.random.default_rng(0)
    rows = [rng.permutation(sample.units.n_rows) for sample in term.samples]
    with contextlib.suppress(Exception):  # It may refuse rows that are out of order.
        return _are_close(term.on_rows(rows, term.adapter.weights_of(rows[0])), term.estimate())
    return False
