"""A built-in statistic, which makes a term for each series of the data."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from ...inputs.labels import as_ranks
from ...inputs.rows import as_floats, check_finite, find_missing
from ..data.columns import DataColumn, broadcast_series
from ..data.layout import UNLIMITED, ValueRange
from ..data.missing import fill_gaps
from ..data.samples import Arguments, Sample, require_values
from ..terms.statistic import BoundTerms, Statistic
from ..terms.term import Term

VALUES_A_TERM = 2**23  # Of many series. NumPy's steps on more would keep Ctrl-C waiting.

# The public function that makes a statistic, and its keywords.
Recipe = tuple[str, dict[str, object]]


@dataclass(frozen=True, repr=False)
class BuiltIn(Statistic):
    name: str
    make_term: Callable[..., Term] = field(compare=False)
    n_columns: int = 1
    n_labels: int = 0  # Leading columns that hold labels, not numbers.
    limits: ValueRange = UNLIMITED
    skips_missing: bool = False
    takes_matrices: bool = False  # Whether one term can hold many series.
    takes_ranks: bool = False  # Whether only the order of its numbers counts, so that ordered labels will do.
    recipe: Recipe | None = field(default=None, compare=False)  # If its name alone does not give it.

    is_built_in = True

    @property
    def is_paired(self) -> bool:  # type: ignore[override]
        return self.n_columns > 1

    def is_by_series(self, columns: list[DataColumn]) -> bool:
        return any(column.values.ndim > 1 for column in columns)

    def _check_number(self, arguments: Arguments) -> None:
        if len(arguments) != self.n_columns:
            wanted = "a pair of arrays" if self.is_paired else "one sample (fastbag.compare takes two)"
            raise ValueError(f'"{self.name}" takes {wanted}, got {len(arguments)}')

    def bind(self, arguments: Arguments) -> BoundTerms:
        self._check_number(arguments)
        sample, columns = arguments[0][0], [column for _, column in arguments]
        missing = sample.missing
        if self.skips_missing and missing is None and find_missing(columns[0].values).any():
            missing = find_missing(columns[0].values)
            require_values(sample, missing)
        if missing is not None:
            return self._bind_around_gaps(sample, columns, missing)
        arrays = self._convert(columns)
        if shape := broadcast_series(columns):
            arrays = [np.broadcast_to(array, (*shape, array.shape[-1])) for array in arrays]
            return self._bind_series(sample, [array.reshape(-1, array.shape[-1]) for array in arrays]), shape
        term = self.make_term(sample, *arrays)
        return [term], term.shape

    def _bind_series(self, sample: Sample, arrays: list[Array]) -> list[Term]:
        n_series, n_rows = arrays[0].shape
        if not (self.takes_matrices and sample.takes_matrices):
            return [self.make_term(sample, *series) for series in zip(*arrays, strict=True)]
        step = max(VALUES_A_TERM >> n_rows.bit_length(), 1)  # Arms of similar sizes get the same.
        return [self.make_term(sample, *(a[k : k + step] for a in arrays)) for k in range(0, n_series, step)]

    def _convert(self, columns: list[DataColumn]) -> list[Array]:
        labels, numbers = columns[: self.n_labels], columns[self.n_labels :]
        if self.takes_ranks and any(column.values.dtype.metadata for column in numbers):
            numbers = [column._replace(values=as_ranks(column.values)) for column in numbers]
        return [column.values for column in labels] + list(map(_as_numbers, numbers))

    def _bind_around_gaps(self, sample: Sample, columns: list[DataColumn], missing: Array) -> BoundTerms:
        """Each series shares the draws, and gives no weight to the rows that it lacks."""
        shape, terms = broadcast_series([*columns, DataColumn("the missing values", missing)]), []
        missing, *arrays = np.broadcast_arrays(missing, *(column.values for column in columns))
        for index in np.ndindex(shape):
            filled = [
                DataColumn(c.name, fill_gaps(a[index], missing[index]))
                for c, a in zip(columns, arrays, strict=True)
            ]
            terms.append(self.make_term(sample.without(missing[index]), *self._convert(filled)))
        return terms, shape


def spans_flags(labels: Array) -> bool:
    """A quick test that they run from False or 0 to True or 1, so that no positive class needs naming."""
    if labels.dtype.kind not in "biuf" or labels.dtype.metadata is not None:
        return False
    return bool(labels.item(labels.argmin()) == 0 and labels.item(labels.argmax()) == 1)


def _as_numbers(column: DataColumn) -> Array:
    values = column.values
    if values.dtype == object and values.ndim == 2:  # So that an error names the column.
        for name, series in zip(column.series_names or (), values, strict=False):
            as_floats(f"column {name!r} of {column.name}", series)
    if values.dtype != np.float64 or np.count_nonzero(np.isfinite(values)) < values.size:
        values = as_floats(column.name, values)
        check_finite(column.name, values.T)
    return values
