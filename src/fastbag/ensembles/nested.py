"""Fits a whole ensemble of trees on a resample, as counts of the original rows, so that X is ranked only once."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..inputs.class_weights import fix_balance
from ..inputs.survival import list_times
from ..inputs.training import Training
from ..parallel.launch import rounds
from ..sampling.design import Design
from ..trees.coding import code_table
from ..trees.learner import TreeLearner
from .bags import design_bags, design_features, draw_counts, draw_features
from .settings import EnsembleSettings


def draw_from_bag(inner: Design, bag: Array, start: int, stop: int, n_jobs: int | None) -> Array:
    """Counts of the original rows in resamples of `bag`. The rows of `inner` are the bag's copies, in order."""
    counts = np.zeros((stop - start, len(bag)), inner.dtype)
    firsts = (bag.cumsum() - bag)[bag > 0]
    counts[:, bag > 0] = np.add.reduceat(draw_counts(inner, start, stop, n_jobs), firsts, axis=1)
    return counts


class EnsembleLearner:
    """`resolve` gives the settings for a bag. They must have a `tree`, and a number of members.

    `seed_of` gives the seed of each replicate's ensemble.
    """

    batch_size = 1

    def __init__(
        self,
        resolve: Callable[[Training], EnsembleSettings],
        seed_of: Callable[[int], int],
        training: Training,
        n_jobs: int | None,
    ) -> None:
        self.resolve, self.seed_of, self.training, self.n_jobs = resolve, seed_of, training, n_jobs
        self.columns = code_table(training.table, n_jobs)

    def fit_and_predict(self, replicate: int, bag: Array, table: Any) -> Floats:
        """The outputs on `table` of the ensemble that a fit on the bag's repeated rows would give."""
        seed, whole, rows = self.seed_of(replicate), self.training, np.arange(len(bag)).repeat(bag)
        weights = None if whole.weights is None else whole.weights[rows]
        # Settings and designs read only the size of its table.
        copies = replace(
            whole, table=whole.table._replace(n_rows=len(rows)), targets=whole.targets[rows], weights=weights
        )
        if whole.is_survival:
            whole = replace(whole, times=list_times(copies.targets, weights))
        settings = self.resolve(copies)
        assert settings.tree is not None
        assert settings.n_members is not None
        copies, design = design_bags(settings.scheme, settings.class_weight, copies, random_state=seed)
        if copies.draw_rates is not None:
            rates = np.zeros(len(bag))
            rates[rows] = copies.draw_rates
            whole = replace(whole, draw_rates=rates)
        tree = replace(settings.tree, class_weight=fix_balance(settings.tree.class_weight, copies))
        learner = TreeLearner(tree, whole, seed, settings.n_members, self.n_jobs, self.columns)
        features = design_features(settings.feature_scheme, whole, seed)
        batches = []
        for start, stop in rounds(0, settings.n_members, learner.batch_size, False, "member"):
            counts = draw_from_bag(design, bag, start, stop, self.n_jobs)
            batches.append(learner.fit(start, counts, draw_features(features, start, stop)))
        return (
            batches[0].joined(batches[1:]).sum_outputs(table, settings.hard, self.n_jobs) / settings.n_members
        )
