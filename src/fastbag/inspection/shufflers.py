"""Finds how each member's out-of-bag loss rises when features are shuffled, and which rows that is due to."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s, Ints
from fastbag_kernels.drivers.permutation import (
    LeafTargets,
    PermutationJob,
    permute_features,
    shuffle_out_of_bag,
)
from fastbag_kernels.inspection.permuted_paths import BLOCK, PermutedPaths
from fastbag_kernels.inspection.split_importance import ScoredRows, SplitBuffers, SplitsJob, shuffle_at_splits
from fastbag_kernels.trees.table import Table

from ..ensembles.members import Members
from ..foreign.fitted import FittedEstimators
from ..foreign.table import ForeignTable
from ..inputs.columns import held_out
from ..inputs.features import matrix_of, table_of
from ..inputs.targets import list_classes, split_shares
from ..inputs.training import Training
from ..metrics.choosing import score_rows
from ..metrics.concordance import Concordance
from ..metrics.losses import CompiledLoss, Metric
from ..metrics.scores import AtCounts, RankingScore
from ..metrics.targets import Targets
from ..parallel.launch import ROUND, count_workers, launch
from ..parallel.processes import ProcessExecutor
from ..sampling.design import Design
from ..sampling.schemes import Blocks
from ..trees.fitted import FittedTrees
from .feature_sets import FeatureSets

BATCH_CELLS = 2**21
MOST_FOLDS = 32
MOST_FOLDS_SCORED = 8  # Where the metric is called again without each.


class Rise(NamedTuple):
    """Of one member's loss."""

    mean: Floats  # By set.
    influences: Floats  # By fold and set: how much the fold's rows add to the mean.


class Problem(NamedTuple):
    training: Training
    metric: Metric | None  # None for the default squared error or Brier score, which has rules of its own.
    sets: FeatureSets
    folds: Int32s  # For each row.
    seed: int


def make_shuffler(
    members: Members,
    X: object,
    training: Training,
    metric: Metric | None,
    sets: FeatureSets,
    design: Design,
    seed: int,
    n_jobs: int | None,
) -> "_TreeShuffler | _PredictingShuffler":
    if isinstance(members, FittedTrees) and isinstance(metric, CompiledLoss | None):
        folds = _assign_folds(design, MOST_FOLDS)
        return _TreeShuffler(
            members, Problem(training, metric, sets.with_parts(training.schema), folds, seed), n_jobs
        )
    folds = _assign_folds(design, MOST_FOLDS if metric is None else MOST_FOLDS_SCORED)
    if isinstance(members, FittedTrees) and isinstance(training.table, Table):
        sets = sets.with_parts(training.schema)  # They are shuffled as numbers, so that X is read only once.
    else:
        training = replace(training, table=cast(Any, ForeignTable(X)))
    return _PredictingShuffler(members, Problem(training, metric, sets, folds, seed), n_jobs)


def _assign_folds(design: Design, most: int) -> Int32s:
    """Sets of rows that are nearly independent: stretches of a series, or whole units taken at random."""
    n_units = design.units.n_units
    if isinstance(design.scheme, Blocks):
        places, n_folds = np.arange(n_units), int(n_units // design.scheme.length)
    else:
        places, n_folds = np.random.default_rng(0).permutation(n_units), n_units
    return design.units.of_rows(places * min(max(n_folds, 2), most) // n_units).astype(np.int32)


class _TreeShuffler:
    def __init__(self, forest: FittedTrees, problem: Problem, n_jobs: int | None) -> None:
        training, sets = problem.training, problem.sets
        self.forest, self.problem, self.table = forest, problem, training.table
        self.n_folds = max(int(problem.folds.max()) + 1, 2)
        self.n_sets, self.passes = len(sets.names), sets.separate(training.table.n_features)
        self.targets, weights = training.targets.reshape(self.table.n_rows, -1).copy(), training.weights
        self.weights = np.ones(self.table.n_rows) if weights is None else weights / weights.max()
        classes = training.classes
        sizes = [1] * training.n_targets if classes is None else map(len, list_classes(classes))
        self.bounds = np.cumsum([0, *sizes], dtype=np.int64)
        n_rows, n_features, depth = self.table.n_rows, self.table.n_features, forest.trees[0].depth + 1
        n_cells = n_rows + self.n_folds * max(n_features, len(sets.features))
        tree_ns = n_rows * depth * (4 + min(depth, n_features)) // 5 + 1000
        per_worker = max(min(2 * ROUND // tree_ns, BATCH_CELLS // n_cells), 1)
        self.tree_ns, self.n_jobs = tree_ns, n_jobs
        self.step = count_workers(n_jobs, len(forest), tree_ns) * per_worker

    def rises(self, start: int, out_of_bag: Array) -> Iterator[Rise]:
        forest, metric = self.forest[start : start + len(out_of_bag)], self.problem.metric
        weights = np.zeros((len(forest), self.n_folds))
        if isinstance(metric, CompiledLoss):
            sums = self._shuffle_among_all_rows(forest, metric.kind, start, out_of_bag, weights)
        else:
            sums = self._shuffle_at_splits(forest, out_of_bag, weights)
        for own, fold_weights in zip(sums, weights, strict=True):
            total = fold_weights.cumsum()[-1] or 1.0
            mean = own.cumsum(axis=0)[-1] / total
            yield Rise(mean, (own - fold_weights[:, None] * mean) / total)

    def _shuffle_among_all_rows(
        self, forest: FittedTrees, kind: int, start: int, out_of_bag: Array, fold_weights: Floats
    ) -> Floats:
        """The weighted sums of the rows' rises, by member, fold and set. It also fills `fold_weights`."""
        sums, table = np.zeros((len(forest), self.n_folds, self.n_sets)), self.table
        shared = self.problem.seed, start, out_of_bag, self.problem.folds, fold_weights, sums

        def make_job(sets: Int32s | None) -> PermutationJob:
            leaf_targets = LeafTargets(
                kind, self.targets, self.weights, self.bounds, scratch(forest.n_outputs + 1)[None]
            )
            order = np.zeros(table.n_rows + 1, np.int64)
            buffers = order, PermutedPaths.allocate(sets, self.n_sets, forest.depth), scratch(BLOCK)
            return PermutationJob(forest._compiled, table, leaf_targets, *shared, *buffers)

        for sets in self.passes:
            fold_weights[:] = 0
            launch(permute_features, partial(make_job, sets), len(forest), self.tree_ns, n_jobs=self.n_jobs)
        return sums

    def _shuffle_at_splits(self, forest: FittedTrees, out_of_bag: Array, fold_weights: Floats) -> Floats:
        """The same, where the rise of a set is the sum of its features'."""
        table, sets, are_classes = self.table, self.problem.sets, self.problem.training.classes is not None
        targets = self.targets + self.bounds[:-1] if are_classes else self.targets - self.targets[0]
        scales = np.where(np.diff(self.bounds) == 2, 1, 2) / targets.shape[1]  # Two classes count once.
        rows = ScoredRows(targets, are_classes, scales, self.weights, self.problem.folds)
        sums = np.zeros((len(forest), self.n_folds, table.n_features))
        shared = forest._compiled, forest.leaves(table, self.n_jobs), out_of_bag, rows, fold_weights, sums

        def make_job() -> SplitsJob:
            buffers = SplitBuffers.allocate(
                forest._sizes.most_nodes, table.n_rows, forest.depth, forest.n_outputs
            )
            return SplitsJob(*shared, buffers)

        launch(shuffle_at_splits, make_job, len(forest), self.tree_ns, n_jobs=self.n_jobs)
        return np.add.reduceat(sums[..., sets.features], sets.sizes.cumsum() - sets.sizes, axis=2)


class _PredictingShuffler:
    """For any learner and metric: the same shuffles as in the kernels, with every row predicted again."""

    def __init__(self, members: Members, problem: Problem, n_jobs: int | None) -> None:
        self.members, self.problem, self.n_jobs = members, problem, n_jobs
        self.n_folds = max(int(problem.folds.max()) + 1, 2)
        self.step = min(max(BATCH_CELLS // problem.training.table.n_rows, 1), 64)

    def rises(self, start: int, out_of_bag: Array) -> Iterator[Rise]:
        calls = (
            (self.members[b : b + 1], b, own, self.problem, self.n_folds)
            for b, own in enumerate(out_of_bag, start)
        )
        return iter(
            list(ProcessExecutor(self.n_jobs, len(out_of_bag), self.step).map(_rise_by_predicting, calls))
        )


def _rise_by_predicting(
    member: Members, replicate: int, out_of_bag: Array, problem: Problem, n_folds: int
) -> Rise:
    training, metric, sets, folds, seed = problem
    table: Any = training.table
    rise = Rise(np.zeros(len(sets.names)), np.zeros((n_folds, len(sets.names))))
    order = np.zeros(table.n_rows + 1, np.int64)
    rows = order[: shuffle_out_of_bag(order, out_of_bag, seed, replicate)]
    if len(rows) < 2:
        return rise
    own = ForeignTable(matrix_of(table)[rows] if isinstance(table, Table) else table.take(rows))
    hard = training.classes is not None and metric is not None and not metric.is_soft

    @held_out()
    def predict(shown: ForeignTable) -> Floats:
        if isinstance(member, FittedEstimators):
            return member.sum_outputs(shown, hard, 1)
        if isinstance(table, Table):
            return member.sum_outputs(table_of(shown.data, table.n_categories), hard, 1)
        return member.sum_outputs(training.schema.read(shown.take(), "the model"), hard, 1)

    def judge(outputs: Floats) -> tuple[float, Floats]:
        if metric is None:
            return _find_net_loss(training, rows, outputs, folds[rows], n_folds)
        return _jackknife_metric(metric, training, rows, outputs, folds[rows], n_folds)

    usual, seen = predict(own), member.members[0].features if isinstance(member, FittedEstimators) else None
    before, influences_before = judge(usual)
    if np.isnan(before):
        return rise._replace(mean=rise.mean + np.nan)
    for k, features in enumerate(sets.list_features()):
        if seen is not None and not np.isin(features, seen).any():
            continue
        outputs = predict(_shifted(own, features.tolist()))
        if not np.array_equal(outputs, usual):
            after, influences = judge(outputs)
            rise.mean[k], rise.influences[:, k] = after - before, influences - influences_before
    rise.influences[np.isnan(rise.influences)] = 0  # Without that fold, the metric is undefined.
    return rise


def _find_net_loss(
    training: Training, rows: Ints, outputs: Floats, folds: Int32s, n_folds: int
) -> tuple[float, Floats]:
    """The squared error or Brier score less its mean over all pairs of a target and a prediction, and each fold's part.

    That leaves out what a shuffle does by changing the spread of the predictions, whatever the targets are.
    """
    weights = np.ones(len(rows)) if training.weights is None else training.weights[rows]
    shares, targets = weights / weights.sum(), training.targets[rows].reshape(len(rows), -1)
    classes = training.classes
    parts = np.hsplit(outputs, training.n_targets) if classes is None else split_shares(classes, outputs)
    losses = np.zeros(len(rows))
    for y, predicted in zip(targets.T[:, :, None], parts, strict=True):
        observed = y if classes is None else 1.0 * (y == np.arange(predicted.shape[1]))
        means = np.average(observed, 0, shares)
        scale = 1 if predicted.shape[1] == 2 else 2  # Two classes count once.
        losses -= scale * ((observed - means) * (predicted - means)).sum(axis=1) / len(parts)
    mean = float(np.average(losses, 0, shares))
    return mean, np.asarray(np.bincount(folds, shares * (losses - mean), n_folds), np.float64)


def _jackknife_metric(
    metric: Metric, training: Training, rows: Ints, outputs: Floats, folds: Int32s, n_folds: int
) -> tuple[float, Floats]:
    """The metric as a loss, and the influence of each fold."""

    def score(is_kept: Array) -> float:
        return score_rows(metric, training, rows[is_kept], outputs[is_kept])

    at_rows: AtCounts = score
    if (
        isinstance(metric, RankingScore | Concordance) and training.n_targets == 1
    ):  # These then sort only once.
        at_rows = metric.bind(Targets.of(training)[rows], outputs)
    whole, influences = metric.as_loss(at_rows(np.ones(len(rows), bool))), np.zeros(n_folds)
    for fold in np.unique(folds).tolist():
        is_kept = folds != fold
        influences[fold] = is_kept.mean() * (whole - metric.as_loss(at_rows(is_kept)))
    return whole, influences


def _shifted(table: ForeignTable, features: list[int]) -> ForeignTable:
    """The table in which each row has the next one's values of some features."""
    donors = np.roll(np.arange(table.n_rows), -1)
    if len(table.shape) < 2:
        return ForeignTable(table.take(donors))
    if table.is_frame:
        return ForeignTable(
            table.data.with_columns(*(table.data[:, k][donors] for k in features)).to_native()
        )
    data = table.data.tolil() if table.is_sparse else table.data.copy()
    data[:, features] = table.data[:, features][donors]
    return ForeignTable(data)
