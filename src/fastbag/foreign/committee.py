"""Fitted foreign learners, and their predictions in the form that trees give theirs."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.voting.outputs import add_outputs
from fastbag_kernels.voting.tally import Tally

from ..inputs.labels import encode_labels
from ..inputs.rows import as_floats, check_finite, read_only
from ..inspection.methods import NoTreesError
from .crew import Crew
from .table import ForeignTable

MOST_OUTPUTS = 2**22  # That a worker holds at once, unless one member has more.
ALL_ROWS = -1  # The replicate number of a fit that is on no resample.


class MemberError(RuntimeError, ValueError):
    """A foreign learner raised an error. `replicate` is its row of `fastbag.counts`, or -1 for all the data."""

    def __init__(self, message: str, replicate: int = ALL_ROWS) -> None:
        super().__init__(message)
        self.replicate = replicate


@contextlib.contextmanager
def blame(model: Any, verb: str, replicate: int, advice: str = "") -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        where = "the whole data" if replicate == ALL_ROWS else f"replicate {replicate}"
        failure = f"{type(model).__name__} failed to {verb} on {where}{advice}"
        raise MemberError(f"{failure}: {type(error).__name__}: {error}", replicate) from error


@dataclass(frozen=True)
class Member:
    model: Any
    replicate: int
    features: Ints | None
    classes: Array | None  # Of all the training rows; the bag may lack some.
    n_outputs: int
    takes_arrays: bool = False  # Whether it was fitted on `take_array`.

    def shown(self, table: ForeignTable, rows: Ints | None) -> Any:
        return (table.take_array if self.takes_arrays else table.take)(rows, self.features)

    def outputs(self, table: ForeignTable, rows: Ints | None, hard: bool) -> Floats:
        """For each of `rows`, or of all: the prediction, or a share for each class."""
        n_rows = table.n_rows if rows is None else len(rows)
        if n_rows == 0:
            return np.empty((0, self.n_outputs))
        X = self.shown(table, rows)
        with blame(self.model, "predict", self.replicate):
            if self.classes is None:
                return _checked("its prediction", self.model.predict(X), n_rows, self.n_outputs)
            outputs = np.zeros((n_rows, self.n_outputs))
            if hard or not hasattr(self.model, "predict_proba"):
                labels, codes = encode_labels("its prediction", np.ravel(self.model.predict(X)), n_rows)
                outputs[np.arange(n_rows), self._columns(labels)[codes]] = 1
            else:
                shares, columns = self.model.predict_proba(X), self._columns(np.asarray(self.model.classes_))
                outputs[:, columns] = _checked("predict_proba", shares, n_rows, len(columns))
            return outputs

    def _columns(self, labels: Array) -> Ints:
        assert self.classes is not None
        columns = {label: column for column, label in enumerate(self.classes.tolist())}
        if unknown := [label for label in labels.tolist() if label not in columns]:
            raise ValueError(f"it gave {unknown[0]!r}, which is not a class of y")
        return np.array([columns[label] for label in labels.tolist()])


def _checked(name: str, values: Any, n_rows: int, width: int) -> Floats:
    array = as_floats(name, values)
    if array.shape[:1] != (n_rows,) or array.size != n_rows * width:
        raise ValueError(f"{name} must have shape ({n_rows}, {width}), got {array.shape}")
    check_finite(name, array)
    return array.reshape(n_rows, width)


@dataclass(frozen=True)
class Committee:
    """What a `Grove` is for trees."""

    members: tuple[Member, ...]
    n_outputs: int

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, members: slice) -> "Committee":
        return replace(self, members=self.members[members])

    def joined(self, others: Sequence["Committee"]) -> "Committee":
        return replace(self, members=tuple(member for each in (self, *others) for member in each.members))

    def _outputs(
        self, table: ForeignTable, rows: Sequence[Any], hard: bool, n_jobs: int | None
    ) -> Iterator[Floats]:
        calls = ((member, table, chosen, hard) for member, chosen in zip(self.members, rows, strict=True))
        most_at_once = max(MOST_OUTPUTS // (table.n_rows * self.n_outputs), 1)
        return Crew(n_jobs, len(self), most_at_once).map(Member.outputs, calls)

    def member_outputs(self, table: ForeignTable, n_jobs: int | None) -> Floats:
        """Each member's own `predict`, with shape (members, rows, outputs)."""
        return np.stack(list(self._outputs(table, [None] * len(self), True, n_jobs)))

    def sum_outputs(self, table: ForeignTable, hard: bool, n_jobs: int | None) -> Floats:
        sums = np.zeros((table.n_rows, self.n_outputs))
        for outputs in self._outputs(table, [None] * len(self), hard, n_jobs):
            sums += outputs
        return sums

    def vote_out_of_bag(
        self, table: ForeignTable, hard: bool, out_of_bag: Array, tally: Tally, n_jobs: int | None
    ) -> tuple[Floats, Floats]:
        rows = [np.flatnonzero(mask) for mask in out_of_bag]
        ballots = zip(rows, self._outputs(table, rows, hard, n_jobs), strict=True)
        totals = np.array([add_outputs(tally, chosen, read_only(outputs)) for chosen, outputs in ballots])
        return totals[:, 0], totals[:, 1]

    def leaves(self, table: ForeignTable, n_jobs: int | None) -> Ints:
        if not hasattr(model := self.members[0].model, "apply"):
            raise NoTreesError(f"apply needs members that have leaves, and {type(model).__name__} has none")
        return np.stack([member.model.apply(member.shown(table, None)) for member in self.members])
