"""Partial dependence and ICE curves: predictions with one or two features set to each point of a grid."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.drivers.partial_dependence import DependenceJob, add_votes_on_grid
from fastbag_kernels.inspection.partial_dependence import Grid, GridWalk, Sums
from fastbag_kernels.trees.nodes import ABSENT, find_ranks_start
from fastbag_kernels.trees.table import Table

from ..ensembles.chunks import CHUNK_CELLS
from ..ensembles.state import ModelState
from ..inputs.decoding import count_categories
from ..inputs.features import NUMERIC, Schema, column_of
from ..inputs.parameters import check_choice
from ..inputs.rows import check_sample_weight
from ..inputs.targets import is_first_positive
from ..parallel.launch import count_workers, launch, launch_calls
from ..trees.fitted import FittedTrees
from .foreign_dependence import predict_on_grid
from .grids import Axis, GridSettings
from .outputs import name_outputs

BLOCK = 2**13  # The rows that go down a tree together.
ROWS_A_POINT = 16  # An average on a large grid takes more, since each block divides all the points again.
BLOCK_CELLS = 2**19  # ICE curves take fewer, so that their sums stay in cache.
MANY_CATEGORIES = 1000  # A grid of so many is worth sorting for each tree.


@dataclass(frozen=True, repr=False, eq=False)
class PartialDependence:
    """A model's predictions with one or two features set to each point of a grid.

    As with scikit-learn's result, ``result["average"]`` is the same as ``result.average``.

    Attributes
    ----------
    grid_values : list of ndarray
        For each feature, its numbers, categories or times. Times with a zone are in UTC.
    average : ndarray of shape (n_outputs, n_points) or (n_outputs, n_points_0, n_points_1)
        The mean prediction over the rows at each point.
    individual : ndarray of shape (n_outputs, n_rows, ...) or None
        Each row's own predictions, which are its ICE curve. It is None under ``kind="average"``.
    feature_names : tuple of str
        The features' names, or x0, x1, ...
    is_categorical : tuple of bool
        For each feature, whether its values are categories.
    output_names : tuple of str
        What each output is. A classifier has one for each class, but with two classes only the positive one.
    is_probability : bool
        Whether the outputs are the probabilities of classes.
    other_class : str or None
        With two classes, the name of the negative one, whose probability is one less that of the positive.

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 10, 11]
    >>> result = fb.DecisionTreeRegressor().fit(X, y).partial_dependence(X, 0)
    >>> result.grid_values, result.average
    ([array([0., 1.])], array([[ 0.5, 10.5]]))
    """

    grid_values: list[Array]
    average: Floats
    individual: Floats | None
    feature_names: tuple[str, ...]
    is_categorical: tuple[bool, ...]
    output_names: tuple[str, ...]
    is_probability: bool
    other_class: str | None = None

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __repr__(self) -> str:
        points = " × ".join(f"{len(values):,}" for values in self.grid_values)
        curves = "" if self.individual is None else f", with the curves of {self.individual.shape[1]:,} rows"
        return (
            f"PartialDependence on {' and '.join(map(repr, self.feature_names))} at {points} points: "
            f"the average runs from {self.average.min():.4g} to {self.average.max():.4g}{curves}"
        )


def partial_dependence(
    state: ModelState,
    table: Any,
    settings: GridSettings,
    kind: str,
    sample_weight: ArrayLike | None,
    hard: bool,
    n_jobs: int | None,
) -> PartialDependence:
    members, names, outputs = state.kept_members(), state.schema.list_names(), name_outputs(state)
    by_row = check_choice("kind", kind, ("average", "individual", "both")) != "average"
    weights = check_sample_weight(sample_weight, table.n_rows)
    weights = np.ones(table.n_rows) if weights is None else weights / weights.max()
    first_output = int(isinstance(state.classes, np.ndarray) and len(state.classes) == 2)
    state.check_voting(hard)
    if isinstance(members, FittedTrees):
        axes = [_own_axis(state.schema, table, settings, feature) for feature in settings.features]
        walker = _TreeWalker(
            members, table, _make_grid(state.schema, table, axes), first_output, hard, n_jobs
        )
        found = walker.individual() if by_row else walker.average(weights)
    else:
        axes, found = predict_on_grid(state, table, settings, None if by_row else weights, hard, n_jobs)
        found = found[first_output:]
    if is_first_positive(state.classes):
        found, outputs = 1 - found, outputs[::-1]
    found = found.reshape(*found.shape[:-1], *(len(axis.points) for axis in axes))
    return PartialDependence(
        grid_values=[axis.values for axis in axes],
        average=np.einsum("r,or...->o...", weights, found) / weights.sum() if by_row else found,
        individual=found if by_row else None,
        feature_names=tuple(names[axis.feature] for axis in axes),
        is_categorical=tuple(axis.column.categories is not None for axis in axes),
        output_names=outputs[first_output:],
        is_probability=state.classes is not None,
        other_class=outputs[0] if first_output else None,
    )


def _own_axis(schema: Schema, table: Table, settings: GridSettings, feature: int) -> Axis:
    column = schema.columns.get(feature, NUMERIC)
    return settings.make_axis(feature, schema.name_of(feature), column, column_of(table, feature))


def _make_grid(schema: Schema, table: Table, axes: list[Axis]) -> Grid:
    """The last axis comes first, since the kernel puts the points of its first side by side."""
    features, points = [axis.feature for axis in axes[::-1]], [axis.points for axis in axes[::-1]]
    if len(axes) == 1:
        features, points = [*features, -1], [*points, np.zeros(1)]
    with np.errstate(over="ignore"):  # The points take the precision that they would have in X.
        values = np.concatenate(points).astype(table.values.dtype).astype(np.float64)
    listed = Table(values, len(values), schema.n_encoded, 1, 0, True, None)  # One column serves for all.
    if any(part.feature in features for part in schema.parts):
        rows = np.broadcast_to(values[:, None], (len(values), schema.n_features))
        listed = schema.make_table(rows)._replace(n_categories=None)
        listed = listed._replace(values=listed.values.copy())  # Writable, so that one kernel serves.
    shape = len(points[0]), len(points[1])
    return Grid((features[0], features[1]), shape, listed, count_categories(schema), schema.owners)


class _TreeWalker:
    def __init__(
        self, forest: FittedTrees, table: Table, grid: Grid, first_output: int, hard: bool, n_jobs: int | None
    ) -> None:
        self.forest, self.table, self.grid = forest, table._replace(n_categories=None), grid
        self.first_output, self.hard, self.n_jobs = first_output, hard, n_jobs
        self.n_outputs, self.n_points = forest.n_outputs - first_output, math.prod(grid.shape)
        self.depth = forest.depth
        # The leaves that a row reaches, on the high side.
        n_reached = forest._sizes.most_nodes ** (1 / 2 if grid.features[1] < 0 else 2 / 3)
        self.step_ns = 3 * (self.depth + 1) + 20 * int(min(n_reached, self.n_points))  # For a row and tree.

    def individual(self) -> Floats:
        """By output, row and point."""
        n_rows, n_trees = self.table.n_rows, len(self.forest)
        sums, row_ns = (
            np.zeros((self.n_outputs, n_rows, self.n_points)),
            n_trees * (self.step_ns + self.n_points),
        )
        share = -(-n_rows // count_workers(self.n_jobs, n_rows, row_ns))
        size = max(min(BLOCK, share, BLOCK_CELLS // (self.n_points * self.n_outputs)), 1)
        self._launch(self.forest, self.grid, sums, np.empty(0), size, -(-n_rows // size), size * row_ns)
        sums /= n_trees
        return sums

    def average(self, weights: Floats) -> Floats:
        """By output and point. Each tree has sums of its own, so that threads cannot change their order."""
        total, n_rows = np.zeros((self.n_outputs, self.n_points)), self.table.n_rows
        step = max(CHUNK_CELLS // total.size, 1)
        tree_ns = n_rows * self.step_ns + self.n_points * min(n_rows, 100)
        size = min(max(BLOCK, ROWS_A_POINT * self.n_points), n_rows)
        for start in range(0, len(self.forest), step):
            forest = self.forest if step >= len(self.forest) else self.forest[start : start + step]
            sums = np.zeros((self.n_outputs, len(forest), self.n_points))
            if self._has_many_categories():
                add_tree = partial(self._add_in_order_of_ranks, forest, sums, weights)
                launch_calls(add_tree, range(len(forest)), tree_ns, self.n_jobs)
            else:
                self._launch(forest, self.grid, sums, weights, size, len(forest), tree_ns)
            total += sums.sum(axis=1)
        return total / (weights.sum() * len(self.forest))

    def _has_many_categories(self) -> bool:
        feature, other = self.grid.features
        return other < 0 and min(self.n_points, int(self.grid.n_categories[feature])) >= MANY_CATEGORIES

    def _add_in_order_of_ranks(self, forest: FittedTrees, sums: Floats, weights: Floats, member: int) -> None:
        """In a tree's own order of the categories, a split divides the points by bisection."""
        tree, points, n_rows = forest.trees[member], self.grid.points.values[:-1], self.table.n_rows

        def sum_at(chosen: Array, is_sorted: bool) -> Floats:
            listed = self.grid.points._replace(values=np.append(chosen, 0.0), n_rows=len(chosen) + 1)
            grid = self.grid._replace(shape=(len(chosen), 1), points=listed, is_sorted=is_sorted)
            found = np.zeros((self.n_outputs, 1, len(chosen)))
            self._launch(forest[member : member + 1], grid, found, weights, n_rows, 1, n_rows * self.step_ns)
            return found[:, 0]

        start = find_ranks_start(tree.nodes, self.grid.features[0])
        if start is None:
            sums[:, member] = sum_at(points, False)
            return
        is_known = points == points
        ranks = np.full(len(points), ABSENT)
        ranks[is_known] = tree.ranks[start + points[is_known].astype(np.intp)]
        ranked = ranks.argsort()[np.count_nonzero(ranks == ABSENT) :]
        sums[:, member] = sum_at(np.array([np.nan]), False)  # A category with no rank counts as missing.
        if len(ranked):
            sums[:, member, ranked] = sum_at(points[ranked], True)

    def _launch(
        self,
        forest: FittedTrees,
        grid: Grid,
        sums: Floats,
        weights: Floats,
        size: int,
        n_items: int,
        item_ns: int,
    ) -> None:
        out = Sums(sums, weights, self.first_output)
        job = partial(DependenceJob, forest._compiled, self.hard, self.table, size, grid, out)
        make_walk = partial(GridWalk.allocate, grid, size, self.depth, forest.n_outputs)
        launch(add_votes_on_grid, lambda: job(make_walk()), n_items, item_ns, n_jobs=self.n_jobs)
