"""Fits a forest that makes its own choices out of bag.

The first stage is a mixture of kinds of tree. A few trees of each kind are tried, and each kind gets its own
shrinkage. The mixture with the least loss says how many trees of each kind to grow. A regressor may then add
stages that are fitted to the out-of-bag residuals (Breiman 2001, iterated bagging).
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..inputs.training import Training
from ..parallel.launch import rounds
from ..sampling.design import Design
from ..trees.coding import code_table
from ..trees.fitted import FittedTrees
from ..trees.learner import TreeLearner
from ..trees.shrinkage import shrink
from .bags import change_design, draw_counts
from .judging import Judge
from .out_of_bag import OutOfBag, OutOfBagScore
from .record import Record
from .settings import EnsembleSettings
from .stages import Part, join_stages
from .state import EnsembleState
from .trials import FULL_SIZE, STRENGTHS, Trial, try_shrinkage


class TreeKind(NamedTuple):
    splitter: str
    share: float  # Of the features, that a node tries.
    min_samples_leaf: int = 1


class Recipe(NamedTuple):
    """What a first stage chooses from."""

    kinds: tuple[TreeKind, ...]
    strengths: Floats
    n_tried: int  # Trees of each kind, at least.
    fewest: int  # Trees in all.
    most: int


REGRESSION = Recipe(
    (TreeKind("best", 1 / 3), TreeKind("best", 1), TreeKind("random", 1)), STRENGTHS, 16, 50, 120
)
# Any shrinkage keeps a probability from 0 and 1. Random thresholds doubled the time, and gained under 1%.
CLASSIFICATION = Recipe((TreeKind("best", 0.2), TreeKind("best", 0.7)), STRENGTHS.clip(0.3), 30, 100, 200)
RESIDUAL_KIND = TreeKind("best", 1 / 3, 3)

TRIED_ROWS = (
    50_000  # Over the trees of a trial, or chance would decide it. A small table so tries more trees.
)
N_PARTS = 10  # The shares of a mixture are multiples of one over this.
TOLERANCE = 0.007  # The share of the loss that endless trees would remove.
STAGE_SIZE = 50
LONGEST_STEP = 1.5
GAIN_FOR_ONE_STAGE, GAIN_FOR_TWO_STAGES = 0.005, 0.03  # As shares of the loss.
MOST_ROOTS = (
    8  # A node tries at most this many square roots of the number of features, which bounds the time.
)
MOST_LEAF_VALUES = 2**19  # In one tree, since each leaf has one for every class or output.

# The settings of a forest, from its splitter, `max_features` and `min_samples_leaf`.
Resolve = Callable[[str, int, int], EnsembleSettings]


class _Grower:
    """Grows the trees of one kind, on bags of their own."""

    def __init__(self, fit: "SelfTuningFit", kind: TreeKind, training: Training) -> None:
        n_features = training.schema.n_features
        n_tried = max(round(min(kind.share * n_features, MOST_ROOTS * math.sqrt(n_features))), 1)
        n_values = training.n_outputs if training.n_outputs > 2 else 0
        leaf = max(kind.min_samples_leaf, training.table.n_rows * n_values // MOST_LEAF_VALUES)
        self.fit, self.training, self.design = fit, training, fit.next_design()
        self.settings = fit.resolve(kind.splitter, n_tried, leaf)
        assert self.settings.tree is not None
        seed = self.design.seed
        self.learner = TreeLearner(
            self.settings.tree, training, seed, fit.recipe.most, fit.n_jobs, fit.columns
        )
        self.record = {
            "seed": seed,
            "splitter": kind.splitter,
            "max_features": n_tried,
            "min_samples_leaf": leaf,
        }
        self.tried: FittedTrees | None = None

    def _grow(self, start: int, counts: Array) -> FittedTrees:
        """Trees that were tried are not grown again."""
        if self.tried is None:
            return self.learner.fit(start, counts)
        kept = self.tried[start : start + len(counts)]
        if len(kept) == len(counts):
            return kept
        return kept.joined([self.learner.fit(start + len(kept), counts[len(kept) :])])

    def _batches(self, n_trees: int) -> Iterator[tuple[FittedTrees, Array]]:
        if self.design.given is not None:
            n_trees = min(n_trees, len(self.design.given))
        for start, stop in rounds(0, n_trees, self.learner.batch_size, self.fit.progress, "tree"):
            counts = draw_counts(self.design, start, stop, self.fit.n_jobs)
            yield self._grow(start, counts), counts

    def try_some(self) -> Trial:
        recipe = self.fit.recipe
        n_tried = min(max(TRIED_ROWS // self.design.n_rows, recipe.n_tried), STAGE_SIZE)
        first, *others = (trees for trees, _ in self._batches(n_tried))
        self.tried = first.joined(others)
        judge = Judge.of_ensemble(None, "predict", self.training, self.settings.estimator, self.design)
        return try_shrinkage(self.tried, self.design, judge, self.fit.n_jobs, strengths=recipe.strengths)

    def finish(self, n_trees: int, strength: float, votes: OutOfBag, stage: int, step: float) -> Part:
        """Grow and shrink all the trees, and add their out-of-bag votes."""
        batches = []
        for trees, counts in self._batches(n_trees):
            batches.append(shrink(trees, strength, self.fit.n_jobs))
            votes.add(batches[-1], self.design.out_of_bag(counts, self.fit.n_jobs), self.fit.n_jobs)
        forest = batches[0].joined(batches[1:])
        choices = {"stage": stage, "step": step, "n_trees": len(forest), "shrinkage": strength}
        return Part(forest, self.settings.estimator, self.record | choices)


class SelfTuningFit:
    """What the stages of one fit share."""

    def __init__(
        self, resolve: Resolve, training: Training, design: Design, n_jobs: int | None, progress: bool | None
    ) -> None:
        self.resolve, self.training, self.design = resolve, training, design
        self.n_jobs, self.progress = n_jobs, progress
        self.recipe = REGRESSION if training.classes is None else CLASSIFICATION
        self.columns = code_table(training.table, n_jobs)
        self.votes = OutOfBag(training, hard=False)
        self.n_designs = 0

    def next_design(self) -> Design:
        """The fit's design with a new seed."""
        self.n_designs += 1
        seed = np.random.SeedSequence([self.design.seed, self.n_designs])
        return change_design(self.design, random_state=seed)

    def run(self, record: Record, oob_score: OutOfBagScore) -> EnsembleState:
        training, design, parts = self.training, self.design, self._fit_first_stage()
        if training.classes is None:
            parts += self._fit_later_stages()
        members, origins = join_stages(parts)
        if design.given is not None:
            design = change_design(design, counts=design.given[origins.replicates])
        has_class_weight = getattr(parts[0].estimator, "class_weight", None) is not None
        return EnsembleState(
            schema=training.schema,
            classes=training.classes,
            members=members,
            seed=design.seed,
            is_weighted=training.weights is not None or has_class_weight,
            n_members=len(members),
            estimator=parts[0].estimator,
            design=design,
            feature_design=None,
            sample_weight=None if training.weights is None else training.weights.copy(),
            record={**record, "n_estimators": len(members)},
            out_of_bag=self.votes.finish(oob_score),
            origins=origins,
        )

    def _fit_first_stage(self) -> list[Part]:
        growers = [_Grower(self, kind, self.training) for kind in self.recipe.kinds]
        trials = [grower.try_some() for grower in growers]
        given, most = self.design.given, self.recipe.most
        sizes = _count_trees(trials, self.recipe.fewest, most if given is None else min(len(given), most))
        return [
            grower.finish(n_trees, trial.strength, self.votes, stage=1, step=1.0)
            for grower, trial, n_trees in zip(growers, trials, sizes, strict=True)
            if n_trees
        ]

    def _fit_later_stages(self) -> list[Part]:
        """A row's target is in its neighbours' residuals with the opposite sign, so a stage looks worse out of
        bag than it is. By the third that hides all its gain, and so the second stage decides for both.
        """
        grower = self._start_stage()
        trial = grower.try_some()
        step, gain = _choose_step(trial)
        parts = []
        if gain >= GAIN_FOR_ONE_STAGE:
            parts.append(self._finish_stage(grower, trial.strength, 2, step))
        if gain >= GAIN_FOR_TWO_STAGES:
            parts.append(self._finish_stage(self._start_stage(), trial.strength, 3, step / 2))
        return parts

    def _start_stage(self) -> _Grower:
        targets = self.training.targets
        predicted = self.votes.predictions(targets.reshape(len(targets), -1))
        residuals = targets - predicted.reshape(targets.shape)
        return _Grower(self, RESIDUAL_KIND, replace(self.training, targets=residuals))

    def _finish_stage(self, grower: _Grower, strength: float, stage: int, step: float) -> Part:
        votes = OutOfBag(grower.training, hard=False)
        part = grower.finish(STAGE_SIZE, strength, votes, stage, step)
        self.votes.add_stage(step * votes.predictions(0.0), len(part.trees))
        return part


def _count_trees(trials: Sequence[Trial], fewest: int, most: int) -> list[int]:
    """The trees of each kind in the mixture with the least loss: as many as its variance calls for."""
    weights = np.min([trial.weights for trial in trials], axis=0)
    variances = np.array([_total(trial.variances * weights) for trial in trials])
    products = np.array([[_total(a.errors * b.errors * weights) for a in trials] for b in trials])
    products -= np.diag([_total(trial.variances / trial.n_votes * weights) for trial in trials])

    splits = itertools.product(range(N_PARTS + 1), repeat=len(trials))
    mixtures = np.array([split for split in splits if sum(split) == N_PARTS][::-1])
    shares = mixtures / N_PARTS
    floors = (shares[:, :, None] * products * shares[:, None, :]).sum(axis=(1, 2))  # Of endless forests.
    spreads = (shares * variances).sum(axis=1)
    best = (floors + spreads / FULL_SIZE).argmin()
    needed = float(spreads[best]) / max(TOLERANCE * float(floors[best]), 1e-300)
    n_trees = min(max(N_PARTS * round(min(needed, most) / N_PARTS), fewest), most)
    return [math.ceil(n_parts * n_trees / N_PARTS) for n_parts in mixtures[best].tolist()]


def _choose_step(trial: Trial) -> tuple[float, float]:
    """The factor on a stage that least squares gives, and the share of the loss that it removes."""
    predicted, weights = trial.errors + trial.targets, trial.weights
    excess = _total(trial.variances * (1 / trial.n_votes - 1 / STAGE_SIZE) * weights)
    square = _total(predicted * predicted * weights) - excess
    product = _total(predicted * trial.targets * weights)
    if product <= 0:
        return 0.0, 0.0
    step = round(product / max(square, product / LONGEST_STEP), 2)
    return step, step * (2 * product - step * square) / _total(trial.targets * trial.targets * weights)


def _total(values: Floats) -> float:
    """Added in order, so that every processor makes the same choices."""
    return float(values.cumsum()[-1])
