"""The matrix X: checked, turned into numbers, and matched against the one that a model was fitted on."""

import functools
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s, Ints
from fastbag_kernels.sparse.table import SparseTable
from fastbag_kernels.trees.table import Table

from .categories import Category
from .cell_encoders import Encoder, encode_distinct, encode_lists, encoder_of
from .cells import FEW_ROWS, LABELS, NUMBERS, Cells, read_array
from .columns import Column
from .date_parts import DatePart, append_parts, has_dates, list_parts, read_part
from .dicts import open_dicts
from .frames import open_frame
from .frames.pandas import PandasSource
from .headers import MAX_FEATURES, Header
from .parameters import MAX_ROWS, check_integer
from .rows import refuse_infinity
from .sources import ArraySource, Source, SparseSource, is_matrix
from .sparse import is_sparse, rows_of
from .text import read_dates, read_numbers

CategoricalFeatures = str | Iterable[Hashable] | None
# Calls a function on each of some features, given the nanoseconds that one takes. It may use threads.
Loop = Callable[[Callable[[int], None], Sequence[int], float], None]

NUMERIC = Column()
CELL_NS = 5
MOST_ROWS_TRANSPOSED = 2**13  # Few rows are read where they lie, which is faster row by row. More are copied.
PIECE = 2**16  # Values that are checked at once, in cache.
FLAGS = "is_sparse", "is_sparse_with_gaps"


def in_turn(call: Callable[[int], None], features: Sequence[int], feature_ns: float) -> None:
    for feature in features:
        call(feature)


@dataclass(frozen=True)
class Schema(Header):
    """The columns that a model was fitted on.

    Trees split on the *encoded* columns: one for each of the `n_features` of X, and then one for each of `parts`.
    """

    columns: Mapping[int, Column] = field(default_factory=dict)  # Those that are not plain numbers.
    # How a sparse X was, for exports that cannot tell its absent entries from missing ones.
    is_sparse: bool = field(default=False, compare=False)
    is_sparse_with_gaps: bool = field(default=False, compare=False)
    parts: tuple[DatePart, ...] = field(default=(), kw_only=True)

    @classmethod
    def learn(
        cls, X: object, categorical_features: CategoricalFeatures = "from_dtype", loop: Loop = in_turn
    ) -> tuple["Schema", Table]:
        source = _open_source(X, None)
        header, columns = source.header, {}
        chosen = _chosen_features(categorical_features, header)
        if isinstance(source, SparseSource):
            if chosen:
                raise ValueError("categorical_features needs a dense X, and this one is sparse")
            table = source.table()
            return cls.with_header(header, {}, True, table.has_missing), table
        matrix, features = _start_matrix(source, chosen or ())

        def learn_column(feature: int) -> None:
            try:
                cells = _read_cells(source, feature, chosen, categorical_features is not None)
                column = Column.learn(cells, cells.is_categorical)
                matrix[:, feature] = column.encode(cells)
            except (TypeError, ValueError) as error:
                raise _naming_the_column(error, source, feature) from None
            if column != NUMERIC:
                columns[feature] = column

        loop(learn_column, features, CELL_NS * len(matrix))
        schema = cls.with_header(header, dict(sorted(columns.items())))
        return schema, table_of(matrix, schema.n_categories)

    @classmethod
    def with_header(cls, header: Header, columns: Mapping[int, Column], *flags: bool) -> Self:
        return cls(header.n_features, header.names, columns, *flags, labels=header.labels)

    def read(self, X: Any, model: str, loop: Loop = in_turn) -> Table:
        if is_matrix(X) and X.shape[1:] == (self.n_features,) and 0 < len(X) <= MAX_ROWS and not self.columns:
            return table_of(X)  # As below, but the way there would be a tenth of predicting one row.
        source = _open_source(X, self.names)
        self.require_match(source.header, model)
        if isinstance(source, SparseSource):
            if self.columns:
                raise ValueError(f"X cannot be sparse, since {model} was fitted on categories or times")
            return source.table()
        matrix, features = self._start_reading(source)

        def encode_column(feature: int) -> None:
            try:
                matrix[:, feature] = self._encode(source, feature)
            except (TypeError, ValueError) as error:
                raise _naming_the_column(error, source, feature) from None

        if features:
            loop(encode_column, features, CELL_NS * len(matrix))
        if len(matrix) <= MOST_ROWS_TRANSPOSED and (self.columns or not isinstance(source, ArraySource)):
            matrix = np.ascontiguousarray(matrix)
        return self.make_table(matrix)

    def make_table(self, matrix: Array) -> Table:
        """From the columns of X as numbers."""
        encoded = append_parts(matrix, self.columns, self.parts) if self.parts else matrix
        return table_of(encoded, self.n_categories)

    def choose_parts(self, table: Table, skipped: Collection[int]) -> tuple[DatePart, ...]:
        """Those that vary in the table, of all its dates but the skipped ones."""
        dated = (k for k, column in self.columns.items() if has_dates(column) and k not in skipped)
        return tuple(part for k in dated for part in list_parts(k, self.columns[k], column_of(table, k)))

    @property
    def n_encoded(self) -> int:
        return self.n_features + len(self.parts)

    @functools.cached_property
    def owners(self) -> Int32s:
        """For each encoded column, the column of X that it comes from."""
        return np.append(np.arange(self.n_features), [part.feature for part in self.parts]).astype(np.int32)

    def list_encoded_names(self) -> tuple[str, ...]:
        names = self.list_names()
        return names + tuple(f"{names[part.feature]} ({part.name})" for part in self.parts)

    def sum_by_owner(self, amounts: Floats) -> Floats:
        """From an amount for each encoded column, one for each column of X."""
        return np.asarray(np.bincount(self.owners, amounts), np.float64)

    def add_parts_to(self, features: Ints) -> Ints:
        """Each row's features of X, and their parts. A repeat of a feature stands in for each part of another."""
        if not self.parts:
            return features
        parts = np.arange(self.n_features, self.n_encoded)
        is_wanted = (features[:, :, None] == self.owners[parts]).any(axis=1)
        return np.hstack([features, np.where(is_wanted, parts, features[:, parts % features.shape[1]])])

    def _start_reading(self, source: Source) -> tuple[Array, Sequence[int]]:
        """As `_start_matrix`, but with the plain cells of a few rows written already."""
        if source.shape[0] <= FEW_ROWS:
            if not self.columns and (numbers := source.numbers()) is not None:
                return numbers, ()
            if (lists := source.lists(self._timed)) is not None:
                return encode_lists(self._encoders, lists, source.shape[0])
        return _start_matrix(source, self.columns)

    def _encode(self, source: Source, feature: int) -> Array:
        column = self.columns.get(feature, NUMERIC)
        labels = None if column.categories is None else source.labels(feature)
        if labels is not None and (numbers := encode_distinct(self._encoders[feature], labels)) is not None:
            return numbers
        return column.encode(source.cells(feature, column.categories is not None))

    @functools.cached_property
    def _encoders(self) -> list[Encoder]:
        return [encoder_of(self.columns.get(feature, NUMERIC)) for feature in range(self.n_features)]

    @functools.cached_property
    def _timed(self) -> list[int]:
        return [feature for feature, column in self.columns.items() if column.kind not in (NUMBERS, LABELS)]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[0] != "_"}

    def read_encoded(self, X: object, model: str) -> Table:
        """Rows in which categories and times are numbers already."""
        if is_sparse(X):
            raise ValueError("X must be dense, as encode gives it")
        plain = Schema(self.n_encoded) if self.parts else Schema.with_header(self, {})
        table = plain.read(X, model)
        for feature in self.categorical:
            codes, size = column_of(table, feature), len(self.columns[feature].categories or ())
            if (is_stray := (codes == codes) & ~np.isin(codes, np.arange(size))).any():
                raise ValueError(
                    f"Column {feature} of X must hold positions among its {size} categories, as encode gives "
                    f"them, but holds {codes[is_stray][0]:g}"
                )
        return table._replace(n_categories=self.n_categories)

    def as_number(self, name: str, feature: int, value: object) -> object:
        """One value of a column of times on the scale that trees see. A number is left as it is."""
        column = self.columns.get(feature, NUMERIC)
        cells = read_array(np.fromiter([value], object))
        if column.kind in (NUMBERS, LABELS) or cells.kind == NUMBERS:
            return value
        if cells.kind != column.kind:
            raise TypeError(f"{name} must be like its column, which holds {column.kind}, got {value!r}")
        return column.encode(cells)[0]

    @property
    def categorical(self) -> list[int]:
        """The features whose values are categories, ordered or not."""
        return sorted(feature for feature, column in self.columns.items() if column.categories is not None)

    def list_categories(self) -> list[tuple[Category, ...] | None]:
        return [self.columns.get(feature, NUMERIC).categories for feature in range(self.n_features)]

    @functools.cached_property
    def n_categories(self) -> Int32s | None:
        """For each encoded column, with 0 for one that is split at thresholds. None if all are."""
        unordered = {k: len(each.categories or ()) for k, each in self.columns.items() if not each.is_ordered}
        if not any(unordered.values()):
            return None
        sizes = np.zeros(self.n_encoded, np.int32)
        sizes[list(unordered)] = list(unordered.values())
        return sizes

    def to_state(self) -> dict[str, Any]:
        """All of the schema, as strict JSON can hold it."""
        columns = [{"feature": feature, **column.to_state()} for feature, column in self.columns.items()]
        flags = {name: getattr(self, name) for name in FLAGS}
        return {**super().to_state(), "columns": columns, **flags, "parts": list(map(list, self.parts))}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Raises KeyError, TypeError or ValueError for what `to_state` cannot have given."""
        header = Header.read_state(state)
        columns = {
            check_integer("feature", each["feature"], high=header.n_features - 1): Column.from_state(each)
            for each in state["columns"]
        }
        flags = (state.get(name) is True for name in FLAGS)  # Format 1 has none.
        parts = tuple(read_part(each, columns) for each in state.get("parts", ()))  # From format 6.
        return replace(cls.with_header(header, columns, *flags), parts=parts)


def _open_source(X: object, fitted: tuple[str, ...] | None) -> Source:
    source: Source | None = open_frame("X", X)
    if source is None:
        source = SparseSource(X) if is_sparse(X) else open_dicts(X, fitted) or ArraySource(X)
    shape = source.shape
    if len(shape) != 2:
        raise ValueError(
            f"X must be 2-d, rows by features, got shape {shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row"
        )
    for size, what, limit in (shape[0], "row", MAX_ROWS), (shape[1], "feature", MAX_FEATURES):
        if size == 0:
            raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
        if size > limit:
            raise ValueError(f"X has {size:,} {what}s, and the limit is {limit:,}")
    return source.simplified() if isinstance(source, PandasSource) else source


def _chosen_features(choice: CategoricalFeatures, header: Header) -> set[int] | None:
    """The features that `categorical_features` names, or None if the columns' types are to decide."""
    if isinstance(choice, str) and choice == "from_dtype":
        return None
    if isinstance(choice, str) or not isinstance(choice, Iterable | None):
        allowed = "'from_dtype', None, or a list of booleans, positions or names"
        raise TypeError(f"categorical_features must be {allowed}, got {choice!r}")
    items = [] if choice is None else header.list_references(choice)
    if not (items and all(isinstance(item, bool | np.bool_) for item in items)):
        return {header.find_feature("categorical_features", item) for item in items}
    if len(items) != header.n_features:
        raise ValueError(
            f"categorical_features' mask must have {header.n_features} entries, got {len(items)}"
        )
    return {feature for feature, item in enumerate(items) if item}


def _read_cells(source: Source, feature: int, chosen: set[int] | None, allows_text: bool) -> Cells:
    """For a fit. Text may turn out to be dates or numbers, unless the user has called it categorical.

    Choosing some columns changes nothing for the text in the others.
    """
    if feature in (chosen or ()):
        return source.cells(feature, True)._replace(is_categorical=True)
    cells = source.cells(feature, False)
    if cells.kind == LABELS and not cells.is_declared and len(cells.values):
        cells = read_dates(cells)
        if cells.is_categorical and allows_text:
            cells = read_numbers(cells)
    if chosen is None or (cells.kind == LABELS and allows_text):
        return cells
    return cells._replace(is_categorical=False)


def _start_matrix(source: Source, special: Collection[int]) -> tuple[Array, Sequence[int]]:
    """A matrix for X, and the features that are still to be written into it. With none, it may be X itself."""
    if (numbers := source.numbers()) is None:
        return np.empty(source.shape, order="F"), range(source.shape[1])
    return (np.array(numbers, np.float64), sorted(special)) if special else (numbers, ())


def _naming_the_column(error: Exception, source: Source, feature: int) -> Exception:
    kind = TypeError if isinstance(error, TypeError) else ValueError
    return kind(f"Column {source.header.name_of(feature)!r} of X: {error}")


def table_of(matrix: Array, n_categories: Int32s | None = None) -> Table:
    """A contiguous matrix of floats, once it is known to hold no infinity."""
    values, has_missing = matrix.ravel("K"), False
    for piece in (values,) if len(values) <= PIECE else np.array_split(values, len(values) // PIECE):
        if np.count_nonzero(np.isfinite(piece)) < len(piece):
            has_missing = True
            if np.isinf(piece).any():
                refuse_infinity(*np.argwhere(np.isinf(matrix))[0])
    n_rows, n_features = matrix.shape
    row_step, feature_step = (n_features, 1) if matrix.flags.c_contiguous else (1, n_rows)
    values.setflags(write=False)  # As some input is, so that each kernel is compiled once.
    return Table(values, n_rows, n_features, row_step, feature_step, has_missing, n_categories)


def encoded_matrix(table: Table) -> Array:
    if isinstance(table, SparseTable):
        raise ValueError(
            "encode takes a dense X: a sparse one needs no encoding, but X.toarray() gives its zeros"
        )
    return np.array(matrix_of(table), np.float64, order="C")


def matrix_of(table: Table) -> Array:
    """A view of a dense table's values, with a row for each row."""
    return table.values.reshape(table.n_rows, -1, order="C" if table.feature_step == 1 else "F")


def column_of(table: Table | SparseTable, feature: int) -> Array:
    """A copy of one feature's values, as doubles."""
    if isinstance(table, SparseTable):
        values, chosen = np.zeros(table.n_rows), table.features == feature
        values[rows_of(table.starts)[chosen]] = table.values[chosen]
        return values
    start = feature * table.feature_step
    return table.values[start : start + table.n_rows * table.row_step : table.row_step].astype(np.float64)
