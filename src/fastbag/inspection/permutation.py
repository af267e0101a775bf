"""Breiman's permutation importance: how each member's out-of-bag loss rises when a feature is shuffled."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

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

from ..ensembles.bags import require_out_of_bag
from ..ensembles.judging import Judge
from ..ensembles.members import Members
from ..ensembles.origins import Bags
from ..ensembles.record import fingerprint_targets, require_same_rows
from ..ensembles.state import EnsembleState
from ..foreign.fitted import FittedEstimators
from ..foreign.table import ForeignTable
from ..inputs.columns import held_out
from ..inputs.parameters import RandomState, resolve_seed
from ..inputs.targets import list_classes, read_classes, read_values
from ..inputs.training import Training
from ..metrics.choosing import score_rows
from ..metrics.losses import CompiledLoss, LossArgument, Metric
from ..parallel.launch import ROUND, count_workers, launch, rounds
from ..parallel.processes import ProcessExecutor
from ..tables import format_table
from ..trees.fitted import FittedTrees
from .feature_sets import Features, FeatureSets, read_feature_sets

CALL = "oob_permutation_importance"
BATCH_CELLS = 2**21
MOST_SHOWN = 20


@dataclass(frozen=True, repr=False, eq=False)
class PermutationImportance:
    """The rise in a member's out-of-bag `loss` when one feature is shuffled among its out-of-bag rows.

    For a score such as AUC it is the fall, so a larger number is a more important feature in every case. A set
    of columns that were shuffled together counts as one feature.

    Attributes
    ----------
    importances : ndarray of shape (n_features, n_members)
        The rise for each member that left out two rows or more, and has a defined loss on them.
    importances_mean, importances_std : ndarray of shape (n_features,)
        The mean and standard deviation over those members.
    standard_error : ndarray of shape (n_features,)
        The standard error of each mean. It measures how the mean varies with the seed, and not with the data.
    feature_names : tuple of str
        The columns' names, or x0, x1, ..., or the names of the sets.
    loss : str
        The name of the loss.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).random((300, 3))
    >>> y = X[:, 1] + 3 * X[:, 2]
    >>> fb.RandomForestRegressor(random_state=0).fit(X, y).oob_permutation_importance(X, y).ranking
    array([2, 1, 0])
    """

    importances: Floats
    importances_mean: Floats
    importances_std: Floats
    standard_error: Floats
    feature_names: tuple[str, ...]
    loss: str
    _change: str = "rise"

    @property
    def ranking(self) -> Ints:
        """The features, from the most important."""
        return np.argsort(-self.importances_mean, kind="stable")

    def __repr__(self) -> str:
        shown, n_hidden = self.ranking[:MOST_SHOWN], len(self.feature_names) - MOST_SHOWN
        rows = [(self.feature_names[k], self.importances_mean[k], self.standard_error[k]) for k in shown]
        return (
            f"PermutationImportance: {self._change} in out-of-bag {self.loss}, "
            f"over {self.importances.shape[1]} members\n"
            + format_table([("feature", "mean", "standard error"), *rows])
            + f"\n  and {n_hidden:,} more" * (n_hidden > 0)
        )


def permutation_importance(
    state: EnsembleState,
    X: Any,
    table: Any,
    y: Any,
    loss: LossArgument,
    features: Features,
    response: str,
    random_state: RandomState,
    n_jobs: int | None,
    progress: bool | None,
) -> PermutationImportance:
    """`table` is X as the state's schema reads it."""
    members, bags, sets = state.kept_members(), state.bags(CALL), read_feature_sets(features, state.schema)
    require_out_of_bag(bags.design, CALL)
    training = _read_again(state, table, y)
    seed = state.seed if random_state is None else resolve_seed(random_state)
    judge = Judge.of_ensemble(loss, response, training, state.estimator, bags.design)
    metric, training = judge.metric, _weigh_out_of_bag(judge, bags, n_jobs)
    shuffler: _TreeShuffler | _PredictingShuffler
    if isinstance(members, FittedTrees) and isinstance(metric, CompiledLoss):
        shuffler = _TreeShuffler(members, training, metric, sets.with_parts(state.schema), seed, n_jobs)
    else:
        shuffler = _PredictingShuffler(
            members, replace(training, table=cast(Any, ForeignTable(X))), metric, sets, seed, n_jobs
        )
    parts, is_weighed = [], True if training.weights is None else training.weights > 0
    for start, stop in rounds(0, len(members), shuffler.step, progress, "member"):
        out_of_bag = bags.out_of_bag(start, stop, n_jobs) & is_weighed
        rises = shuffler.rises(start, out_of_bag.view(np.uint8))
        parts.append(rises[(np.count_nonzero(out_of_bag, axis=1) > 1) & ~np.isnan(rises).any(axis=1)])
    rises = np.concatenate(parts)
    if len(rises) < 2:
        raise ValueError(
            "oob_permutation_importance needs two members that each leave out two rows or more, on which the "
            "loss is defined. Raise n_estimators, or lower max_samples"
        )
    unit = np.abs(rises).max() or 1.0  # Keeps squares in range.
    spread = unit * (rises / unit).std(axis=0, ddof=1)
    return PermutationImportance(
        importances=rises.T,
        importances_mean=rises.mean(axis=0),
        importances_std=spread,
        standard_error=spread / math.sqrt(len(rises)),
        feature_names=sets.names,
        loss=metric.title,
        _change="worsening" if metric.is_two_sided else "fall" if metric.is_maximised else "rise",
    )


def _weigh_out_of_bag(judge: Judge, bags: Bags, n_jobs: int | None) -> Training:
    """A class that is drawn more often is left out less often, and must make up for that to keep its weight."""
    judged = judge.judged
    if judge.factors is None:
        return judged
    n_times_out, step = np.zeros(len(judge.factors)), max(BATCH_CELLS // len(judge.factors), 1)
    for start, stop in rounds(0, bags.n_members, step, False, "member"):
        n_times_out += bags.out_of_bag(start, stop, n_jobs).sum(axis=0)
    classes = np.unique(judged.targets, axis=0, return_inverse=True)[1].ravel()
    means = np.bincount(classes, n_times_out) / np.bincount(classes)
    return replace(judged, weights=judged.weights / np.where(means > 0, means, 1)[classes])


def _read_again(state: EnsembleState, table: Any, y: Any) -> Training:
    """The data of the fit, as far as its fingerprints can tell."""
    require_same_rows(state.record, table, CALL)
    n_rows = table.n_rows
    classes, targets = (None, read_values(y, n_rows)) if state.classes is None else read_classes(y, n_rows)
    training = Training(state.schema, table, targets, classes, state.sample_weight)
    if (
        fingerprint_targets(training) != state.record["data"]["y"]
        or training.n_outputs != state.members.n_outputs
    ):
        raise ValueError(
            f"y differs from the one that the model was fitted on. {CALL} needs the training rows, in their order"
        )
    return training


class _TreeShuffler:
    def __init__(
        self,
        forest: FittedTrees,
        training: Training,
        metric: CompiledLoss,
        sets: FeatureSets,
        seed: int,
        n_jobs: int | None,
    ) -> None:
        self.forest, self.table, self.kind, self.seed = forest, training.table, metric.kind, seed
        self.n_sets, self.passes = len(sets.names), sets.separate(training.table.n_features)
        self.targets, weights = training.targets.reshape(self.table.n_rows, -1).copy(), training.weights
        self.weights = np.ones(self.table.n_rows) if weights is None else weights / weights.max()
        self.is_weighted, classes = weights is not None, training.classes
        sizes = [1] * training.n_targets if classes is None else map(len, list_classes(classes))
        self.bounds = np.cumsum([0, *sizes], dtype=np.int64)
        n_rows, n_features, depth = self.table.n_rows, self.table.n_features, forest.trees[0].depth + 1
        tree_ns = n_rows * depth * (4 + min(depth, n_features)) // 5 + 1000
        per_worker = max(min(2 * ROUND // tree_ns, BATCH_CELLS // n_rows), 1)
        self.tree_ns, self.n_jobs = tree_ns, n_jobs
        self.step = count_workers(n_jobs, len(forest), tree_ns) * per_worker

    def rises(self, start: int, out_of_bag: Array) -> Floats:
        """The weighted mean rise in loss, by member and set."""
        forest, table = self.forest[start : start + len(out_of_bag)], self.table
        rises, depth = np.zeros((len(forest), self.n_sets)), forest.depth

        def make_job(sets: Int32s | None) -> PermutationJob:
            leaf_targets = LeafTargets(
                self.kind, self.targets, self.weights, self.bounds, scratch(forest.n_outputs + 1)[None]
            )
            order = np.zeros(table.n_rows + 1, np.int64)
            buffers = order, PermutedPaths.allocate(sets, self.n_sets, depth), scratch(BLOCK)
            return PermutationJob(
                forest._compiled, table, leaf_targets, self.seed, start, out_of_bag, rises, *buffers
            )

        for sets in self.passes:
            launch(permute_features, partial(make_job, sets), len(forest), self.tree_ns, n_jobs=self.n_jobs)
        totals = (
            (out_of_bag * self.weights).cumsum(axis=1)[:, -1] if self.is_weighted else out_of_bag.sum(axis=1)
        )
        return rises / np.where(totals > 0, totals, 1)[:, None]


class _PredictingShuffler:
    """For any learner and metric: the same shuffles as in the kernels, with every row predicted again."""

    def __init__(
        self,
        members: Any,
        training: Training,
        metric: Metric,
        sets: FeatureSets,
        seed: int,
        n_jobs: int | None,
    ) -> None:
        self.members, self.arguments, self.n_jobs = members, (training, metric, sets, seed), n_jobs
        self.step = min(max(BATCH_CELLS // training.table.n_rows, 1), 64)

    def rises(self, start: int, out_of_bag: Array) -> Floats:
        calls = (
            (self.members[b : b + 1], b, own, *self.arguments) for b, own in enumerate(out_of_bag, start)
        )
        return np.array(
            list(ProcessExecutor(self.n_jobs, len(out_of_bag), self.step).map(_rises_by_predicting, calls))
        )


def _rises_by_predicting(
    member: Members,
    replicate: int,
    out_of_bag: Array,
    training: Training,
    metric: Metric,
    sets: FeatureSets,
    seed: int,
) -> Floats:
    table: Any = training.table
    rises, order = np.zeros(len(sets.names)), np.zeros(table.n_rows + 1, np.int64)
    rows = order[: shuffle_out_of_bag(order, out_of_bag, seed, replicate)]
    if len(rows) < 2:
        return rises
    own = ForeignTable(table.take(rows))
    hard = training.classes is not None and not metric.is_soft

    @held_out()
    def loss(shown: ForeignTable) -> float:
        read = (
            shown if isinstance(member, FittedEstimators) else training.schema.read(shown.take(), "the model")
        )
        return metric.as_loss(score_rows(metric, training, rows, member.sum_outputs(read, hard, 1)))

    before, seen = loss(own), member.members[0].features if isinstance(member, FittedEstimators) else None
    for k, features in enumerate(sets.list_features()):
        if seen is None or np.isin(features, seen).any():
            rises[k] = loss(_shifted(own, features.tolist())) - before
    return rises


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
