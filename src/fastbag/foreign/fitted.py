"""Fitted foreign learners, and their predictions in the form that trees give theirs."""

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.voting.accumulator import VoteAccumulator
from fastbag_kernels.voting.outputs import add_outputs

from ..inputs.columns import held_out
from ..inputs.factorising import factorise_objects
from ..inputs.rows import as_floats, check_finite, check_length, read_only
from ..parallel.processes import ProcessExecutor
from .table import ForeignTable

MOST_OUTPUTS = 2**22  # That a worker holds at once, unless one member has more.
ALL_ROWS = -1  # The replicate number of a fit that is on no resample.


class MemberError(RuntimeError, ValueError):
    """Another library's learner raised an error on one resample. That error is the `__cause__` of this one.

    Parameters
    ----------
    message : str
        What failed, and on which resample.
    replicate : int, default -1
        The resample's row of `fastbag.counts`, or -1 for a fit on all the data. It is kept as an attribute.

    Examples
    --------
    >>> import fastbag as fb
    >>> class Failing:
    ...     def fit(self, X, y):
    ...         raise ArithmeticError("no solution")
    ...     def predict(self, X):
    ...         return X[:, 0]
    >>> try:
    ...     fb.BaggingRegressor(Failing()).fit([[0], [1]], [0, 1])
    ... except fb.MemberError as error:
    ...     print(error.replicate, error.__cause__)
    0 no solution
    """

    def __init__(self, message: str, replicate: int = ALL_ROWS) -> None:
        super().__init__(message)
        self.replicate = replicate


@contextlib.contextmanager
def naming_the_member(model: Any, verb: str, replicate: int) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        where = "the whole data" if replicate == ALL_ROWS else f"replicate {replicate}"
        failure = f"{type(model).__name__} failed to {verb} on {where}"
        raise MemberError(f"{failure}: {type(error).__name__}: {error}", replicate) from error


@dataclass(frozen=True)
class Member:
    model: Any
    replicate: int
    features: Ints | None  # For a learner on a matrix of pairs, the rows of its bag.
    classes: Array | None  # Of all the training rows; the bag may lack some.
    n_outputs: int
    takes_arrays: bool = False  # Whether it was fitted on `take_array`.
    coded: Array | None = None  # The classes that it knows as 0, 1, ..., if it would not take their labels.
    abstains: bool = False  # Its bag had no weight, so it has no vote.

    def take(self, table: ForeignTable, rows: Ints | None) -> Any:
        return (table.take_array if self.takes_arrays else table.take)(rows, self.features)

    def outputs(self, table: ForeignTable, rows: Ints | None, response: str) -> Floats:
        """For each of `rows`, or of all: the prediction, or a number for each class from the method `response`."""
        n_rows = table.n_rows if rows is None else len(rows)
        if n_rows == 0:
            return np.empty((0, self.n_outputs))
        X = self.take(table, rows)
        with naming_the_member(self.model, "predict", self.replicate), held_out(rows is not None):
            if self.classes is None:
                return _checked("its prediction", self.model.predict(X), n_rows, self.n_outputs)
            if response == "decision_function":
                return self._decisions(X, n_rows)
            outputs = np.zeros((n_rows, self.n_outputs))
            if response == "predict" or not hasattr(self.model, "predict_proba"):
                predicted = np.ravel(self.model.predict(X))
                check_length("its prediction", predicted, n_rows)
                labels, codes = factorise_objects(predicted.tolist())
                outputs[np.arange(n_rows), self._columns(labels)[codes]] = 1
            else:
                shares, columns = (
                    self.model.predict_proba(X),
                    self._columns(np.asarray(self.model.classes_).tolist()),
                )
                outputs[:, columns] = _checked("predict_proba", shares, n_rows, len(columns))
            return outputs

    def _decisions(self, X: Any, n_rows: int) -> Floats:
        """A class that the bag lacks gets the member's lowest score for the row."""
        columns, scores = (
            self._columns(np.asarray(self.model.classes_).tolist()),
            self.model.decision_function(X),
        )
        if len(columns) == 2 and np.ndim(scores) == 1:
            scores = np.column_stack([-scores, scores])
        scores = _checked("decision_function", scores, n_rows, len(columns))
        outputs = scores.min(axis=1, keepdims=True).repeat(self.n_outputs, axis=1)
        outputs[:, columns] = scores
        return outputs

    def _columns(self, labels: list[Hashable]) -> Ints:
        assert self.classes is not None
        columns = {label: column for column, label in enumerate(self.classes.tolist())}
        if self.coded is not None:
            columns = {code: columns[label] for code, label in enumerate(self.coded.tolist())}
        if unknown := [label for label in labels if label not in columns]:
            raise ValueError(f"it gave {unknown[0]!r}, which is not a class of y")
        return np.array([columns[label] for label in labels])


def voting_response(hard: bool) -> str:
    return "predict" if hard else "predict_proba"


def _checked(name: str, values: Any, n_rows: int, width: int) -> Floats:
    array = as_floats(name, values)
    if array.shape[:1] != (n_rows,) or array.size != n_rows * width:
        raise ValueError(f"{name} must have shape ({n_rows}, {width}), got {array.shape}")
    check_finite(name, array)
    return array.reshape(n_rows, width)


@dataclass(frozen=True)
class FittedEstimators:
    """The members of an ensemble of another library's learners."""

    members: tuple[Member, ...]
    n_outputs: int

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, members: slice) -> "FittedEstimators":
        return replace(self, members=self.members[members])

    def joined(self, others: Sequence["FittedEstimators"]) -> "FittedEstimators":
        return replace(self, members=tuple(member for each in (self, *others) for member in each.members))

    def with_classes(self, classes: Array) -> "FittedEstimators":
        """With an output for each of `classes`, which include the members' own."""
        members = tuple(replace(member, classes=classes, n_outputs=len(classes)) for member in self.members)
        return FittedEstimators(members, len(classes))

    def _outputs(
        self, table: ForeignTable, rows: Sequence[Any], response: str, n_jobs: int | None
    ) -> Iterator[Floats]:
        calls = ((member, table, chosen, response) for member, chosen in zip(self.members, rows, strict=True))
        most_at_once = max(MOST_OUTPUTS // (table.n_rows * self.n_outputs), 1)
        return ProcessExecutor(n_jobs, len(self), most_at_once).map(Member.outputs, calls)

    def member_outputs(self, table: ForeignTable, n_jobs: int | None) -> Floats:
        """Each member's own `predict`, with shape (members, rows, outputs)."""
        return np.stack(list(self._outputs(table, [None] * len(self), "predict", n_jobs)))

    def sum_outputs(self, table: ForeignTable, hard: bool, n_jobs: int | None) -> Floats:
        return self.sum_responses(table, voting_response(hard), n_jobs)

    def sum_responses(self, table: ForeignTable, response: str, n_jobs: int | None) -> Floats:
        """A member that abstains counts as the mean of the others, if there are any."""
        voters = replace(self, members=tuple(each for each in self.members if not each.abstains)) or self
        sums = np.zeros((table.n_rows, self.n_outputs))
        for outputs in voters._outputs(table, [None] * len(voters), response, n_jobs):
            sums += outputs
        sums *= len(self) / len(voters)
        return sums

    def vote_out_of_bag(
        self,
        table: ForeignTable,
        hard: bool,
        out_of_bag: Array,
        accumulator: VoteAccumulator,
        n_jobs: int | None,
    ) -> tuple[Floats, Floats]:
        masks = zip(out_of_bag, self.members, strict=True)
        rows = [np.flatnonzero(mask & (not member.abstains)) for mask, member in masks]
        votes = zip(rows, self._outputs(table, rows, voting_response(hard), n_jobs), strict=True)
        totals = np.array([add_outputs(accumulator, chosen, read_only(outputs)) for chosen, outputs in votes])
        return totals[:, 0], totals[:, 1]

    def leaves(self, table: ForeignTable, n_jobs: int | None) -> Ints:
        return np.stack([member.model.apply(member.take(table, None)) for member in self.members])
