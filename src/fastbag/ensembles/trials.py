"""Tries a few trees on the rows that they left out, under several strengths of shrinkage at once.

The mean of a few votes is noisier than that of a forest, which would favour too much shrinkage. The variance
between the votes tells how much noisier, so losses here are those that `FULL_SIZE` trees are expected to have.
"""

import math
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.trees.nodes import SECOND_CLASS
from fastbag_kernels.trees.shrinkage import ShrunkVotes, add_shrunk_votes, weigh_tree

from ..inputs.targets import list_classes
from ..inputs.training import Training
from ..metrics.choosing import score_rows
from ..metrics.losses import Metric
from ..parallel.launch import rounds
from ..sampling.design import Design
from ..trees.fitted import FittedTrees
from ..trees.shrinkage import count_values
from .bags import draw_counts
from .judging import Judge

STRENGTHS = np.array([0.0, 1, 3, 10, 30, 100, 300, 1000])  # In the weight of an average copy of a row.
GREATER_STRENGTHS = np.array([1e3, 3e3, 1e4, 3e4, 1e5, 3e5, 1e6, 3e6])
FULL_SIZE = 100
MOST_CELLS = 2**17  # Rows times outputs. A larger table is judged by a sample of its rows.
BATCH_CELLS = 2**21
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2  # Its multiples fall in step with no period of the rows.


class Trial(NamedTuple):
    """What some trees predict for a sample of the rows, out of bag, under the best strength."""

    strength: float
    targets: Floats  # By output and row. They and the next two are in a unit of the targets' size.
    errors: Floats  # The mean vote less the target.
    variances: Floats  # Of one vote for each row, added over the outputs.
    n_votes: Ints  # At least 2.
    weights: Floats  # Of each row in the loss. A row that had fewer votes has none.


def try_shrinkage(
    forest: FittedTrees,
    design: Design,
    judge: Judge,
    n_jobs: int | None,
    *,
    metric: Metric | None = None,
    strengths: Floats = STRENGTHS,
) -> Trial:
    """The trees are the first of `design`. `metric` replaces the squared error or Brier score."""
    training = judge.judged
    rows = _sample_rows(design.n_rows, count_values(forest))
    targets = _read_targets(training, rows, forest.leaf_kind)
    unit = max(float(np.abs(targets).max()), 1e-300)
    for tried in _list_strengths(strengths, forest, design):
        votes = ShrunkVotes.allocate(tried, rows, targets, unit, forest._sizes.most_nodes)
        n_votes = _add_votes(votes, forest, design, training, n_jobs)
        is_judged, counts = n_votes > 1, np.maximum(n_votes, 2)[:, None]
        weights, errors = _weigh_rows(judge, rows, is_judged), votes.sums / counts
        squares = (errors * errors).sum(axis=0)
        variances = np.maximum(votes.squares - counts * squares, 0) / (counts - 1)
        if metric is None:
            losses = (weights[:, None] * (squares - variances * (1 / counts - 1 / FULL_SIZE))).sum(axis=0)
        else:
            outputs = (errors * unit + targets[..., None])[:, is_judged]
            losses = np.array([_score(metric, training, rows[is_judged], own) for own in outputs.T])
        best = int(np.where(np.isnan(losses), np.inf, losses).argmin())
        if best < len(tried) - 1:
            break
    errors, variances = errors[..., best], variances[:, best]
    return Trial(float(tried[best]), targets / unit, errors, variances, counts[:, 0], weights)


def _list_strengths(strengths: Floats, forest: FittedTrees, design: Design) -> list[Floats]:
    """Those to try first, and those for when the last of them is best.

    None exceeds the weight of a bag. Trees would then predict little but the bag's mean, which leaving a row out
    moves away from that row, and so the out-of-bag AUC of noise would be far below chance.
    """
    n_copies = float(draw_counts(design, 0, 1, 1).sum())
    copy_weight = float(f"{weigh_tree(forest._compiled, 0) / n_copies:.2g}")
    return [np.minimum(each, round(n_copies)) * copy_weight for each in (strengths, GREATER_STRENGTHS)]


def _sample_rows(n_rows: int, n_values: int) -> Ints:
    share = MOST_CELLS / (n_rows * n_values)
    return np.arange(n_rows) if share >= 1 else np.flatnonzero(np.arange(n_rows) * GOLDEN_RATIO % 1 < share)


def _read_targets(training: Training, rows: Ints, leaf_kind: int) -> Floats:
    """What a perfect leaf would hold, by output and row."""
    columns = training.targets[rows].reshape(len(rows), -1).T
    if training.classes is None or leaf_kind == SECOND_CLASS:
        return np.ascontiguousarray(columns)
    pairs = zip(columns, list_classes(training.classes), strict=True)
    return np.vstack([codes == np.arange(len(labels))[:, None] for codes, labels in pairs], dtype=float)


def _weigh_rows(judge: Judge, rows: Ints, is_judged: Array) -> Floats:
    """A class that is drawn more often has fewer rows with votes, and they make up for the rest."""
    given = judge.judged.weights
    weights = np.ones(len(rows)) if given is None else given[rows] / given.max()
    if judge.factors is not None:
        classes = np.unique(judge.factors[rows], return_inverse=True)[1]
        weights *= (np.bincount(classes) / np.maximum(np.bincount(classes, is_judged), 1))[classes]
    return weights * is_judged


def _add_votes(
    votes: ShrunkVotes, forest: FittedTrees, design: Design, training: Training, n_jobs: int | None
) -> Ints:
    """Returns the number of votes that each row got."""
    n_votes = np.zeros(len(votes.rows), np.int64)
    for start, stop in rounds(0, len(forest), max(BATCH_CELLS // design.n_rows, 1), False, "tree"):
        leaves = forest[start:stop].leaves(training.table, n_jobs)
        out_of_bag = design.out_of_bag(draw_counts(design, start, stop, n_jobs), n_jobs)
        for k, tree in enumerate(forest.trees[start:stop]):
            add_shrunk_votes(
                votes, forest._compiled, start + k, tree.splits, leaves[k], out_of_bag[k], n_votes
            )
    return n_votes


def _score(metric: Metric, training: Training, rows: Ints, outputs: Floats) -> float:
    if outputs.shape[1] < training.n_outputs:
        outputs = np.column_stack([1 - outputs, outputs])
    if training.classes is not None:
        outputs = outputs.clip(0, 1)
    return metric.as_loss(score_rows(metric, training, rows, outputs))
