"""Quantiles of the response, from the training rows that share a row's leaves."""

import functools
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s, Ints
from fastbag_kernels.uncertainty import quantiles as kernels
from fastbag_kernels.uncertainty.quantiles import LeafRows, WeightsByRank

from ..ensembles.insight import Insight
from ..ensembles.members import draw_counts
from ..estimators.base import parameters
from ..foreign.table import ForeignTable
from ..inputs.parameters import check_flag
from ..inputs.rows import as_floats, read_only
from ..inputs.training import Training
from ..inspection.structure import number_nodes
from ..parallel.launch import launch
from ..sampling.design import Design
from ..trees.fitted import FittedTrees
from ..trees.objective import tamed
from .chunks import chunks

BATCH_CELLS = 2**20
ENTRY_NS = 10
MOST_DISTINCT = 0.5  # Of the targets, as a share of the rows, for which ties are merged.


@parameters
class QuantileParameters:
    _: KW_ONLY
    quantiles: bool = False


class Quantiles(QuantileParameters, Insight):
    """Comes before the ensemble among a regressor's bases."""

    keep_members: bool
    _residents_: dict[str, Array]  # The training `targets`, and the fields of `LeafRows`.

    def _training(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Training:
        training = super()._training(X, y, sample_weight)
        if check_flag("quantiles", self.quantiles):
            if isinstance(training.table, ForeignTable):
                raise ValueError("quantiles=True needs fastbag's own trees or stumps as the estimator")
            if not self.keep_members:
                raise ValueError("quantiles=True needs keep_members=True")
        return training

    def _publish(self, training: Training, **learned: Any) -> Self:
        if self.quantiles:
            forest, earlier = learned["_members_"], getattr(self, "_residents_", None)
            is_warm = earlier is not None and self._trees("quantiles").trees[0] is forest.trees[0]
            earlier = earlier if is_warm else None
            learned["_residents_"] = _settle(forest, learned["_design_"], training, earlier, self.n_jobs)
        return super()._publish(training, **learned)

    @functools.cached_property
    def _ranking_(self) -> list[tuple[Int32s, Floats]]:
        """For each output, the rank of each training row's target, and the distinct targets."""
        distinct = (np.unique(column, return_inverse=True) for column in self._residents_["targets"].T)
        return [(ranks.astype(np.int32), values) for values, ranks in distinct]

    def predict_quantiles(self, X: Any, q: ArrayLike) -> Floats:
        """Quantiles of the response at each row, with a last axis for `q` if that is a sequence.

        Each is the least training target at which the forest's distribution reaches its level. That
        distribution's mean is `predict`. The model must have been fitted with `quantiles=True`.
        """
        self._require_fit()
        if not hasattr(self, "_residents_"):
            raise ValueError("predict_quantiles needs a model that was fitted with quantiles=True")
        levels = as_floats("q", q)
        if levels.ndim > 1 or not levels.size or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"q must be a number from 0 to 1, or a sequence of them, got {q!r}")
        forest, table = self._trees("predict_quantiles"), self._read(X)
        leaf_rows = LeafRows(*(read_only(self._residents_[name]) for name in LeafRows._fields))
        rising, places = np.unique(levels.ravel(), return_inverse=True)
        found = np.empty((table.n_rows, forest.n_outputs, levels.size))
        for rows, part in chunks(table, len(forest)):
            leaves = forest.leaves(part, self.n_jobs)
            for output, (ranks, values) in enumerate(self._ranking_):
                at_levels = _find(leaf_rows, ranks, len(values), rising, leaves, self.n_jobs)
                found[rows, output] = values[at_levels[:, places]]
        found = found[:, 0] if forest.n_outputs == 1 else found
        return found if levels.ndim else found[..., 0]


def _settle(
    forest: FittedTrees,
    design: Design,
    training: Training,
    earlier: dict[str, Array] | None,
    n_jobs: int | None,
) -> dict[str, Array]:
    """List each leaf's rows. `earlier` has done so for the first trees."""
    n_rows, roots = design.n_rows, number_nodes(forest)
    empty = LeafRows(roots[:1], roots[:1], np.empty(0, np.int32), np.empty(0))
    kept = earlier or empty._asdict()
    starts, rows, shares = [kept["starts"]], [kept["rows"]], [kept["shares"]]
    factors = 1.0 if training.weights is None else tamed(training.weights)
    targets = training.targets.reshape(n_rows, -1).copy()
    step, first_alike = max(BATCH_CELLS // n_rows, 1), _find_ties(targets)
    for first in range(len(kept["roots"]) - 1, len(forest), step):
        part = forest[first : first + step]
        weights = draw_counts(design, first, first + len(part), n_jobs) * factors
        batch = _settle_batch(number_nodes(part), part.leaves(training.table, n_jobs), weights, n_jobs)
        if first_alike is not None:
            kernels.merge_ties(batch, first_alike, np.full(n_rows, -1))
        starts.append(starts[-1][-1] + batch.starts[1:])
        rows.append(batch.rows[: batch.starts[-1]].copy())
        shares.append(batch.shares[: batch.starts[-1]].copy())
    leaf_rows = LeafRows(roots, *map(np.concatenate, (starts, rows, shares)))
    return {"targets": targets, **leaf_rows._asdict()}


def _find_ties(targets: Floats) -> Int32s | None:
    """The first row with each row's targets, or None if ties are too few to repay merging them."""
    if len(np.unique(targets[:, 0])) > MOST_DISTINCT * len(targets):
        return None
    keys = targets[:, 0] if targets.shape[1] == 1 else targets
    _, firsts, codes = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return firsts[codes.ravel()].astype(np.int32)


def _settle_batch(roots: Ints, leaves: Ints, weights: Floats, n_jobs: int | None) -> LeafRows:
    firsts = np.cumsum([0, *np.count_nonzero(weights, axis=1)])
    starts = np.zeros(roots[-1] + 1, np.int64)
    batch = LeafRows(roots, starts, np.empty(firsts[-1], np.int32), np.empty(firsts[-1]))
    job = kernels.SettlingJob(batch, firsts, leaves, weights)
    launch(kernels.settle_rows, lambda: job, len(leaves), ENTRY_NS * leaves.shape[1], n_jobs=n_jobs)
    return batch


def _find(
    leaf_rows: LeafRows, ranks: Int32s, n_ranks: int, levels: Floats, leaves: Ints, n_jobs: int | None
) -> Int32s:
    n_trees, n_rows = leaves.shape
    found, lowered = np.empty((n_rows, len(levels)), np.int32), kernels.lowered(levels)

    def make_job() -> kernels.QuantilesJob:
        marks, busy = (scratch((n_ranks >> bits) + 1, np.int64) for bits in (6, 12))
        masses, spans = WeightsByRank(scratch(n_ranks), marks, busy), np.empty((n_trees, 2), np.int64)
        return kernels.QuantilesJob(leaf_rows, ranks, lowered, leaves, masses, spans, found)

    row_ns = ENTRY_NS * n_trees * (1 + 2 * len(leaf_rows.rows) / len(leaf_rows.starts))
    launch(kernels.find_quantiles, make_job, n_rows, row_ns, n_jobs=n_jobs)
    return found
