"""Fits copies of a foreign learner to one data set, a batch of counts at a time."""

import contextlib
import copy
import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints

from ..inputs.survival import as_outcomes
from ..inputs.training import Training
from ..parallel.processes import ProcessExecutor
from . import conventions, inner_splits
from .constant import fit_constant
from .fitted import ALL_ROWS, FittedEstimators, Member, MemberError, naming_the_member
from .table import ForeignTable

BATCH_BYTES = 2**23  # Of counts, for each worker.


def member_seeds(seed: int, replicate: int, n_seeds: int) -> list[int]:
    entropy = np.random.SeedSequence(seed, spawn_key=(replicate + 1,))
    return (entropy.generate_state(n_seeds) >> 1).tolist()  # Some libraries take only an int32.


class ForeignFitter:
    """All that a worker needs to fit any member."""

    def __init__(self, estimator: Any, training: Training, seed: int) -> None:
        self.template, self.seed = conventions.clone(estimator), seed
        self.seed_parameters = conventions.seed_parameters(self.template)
        self.seed_holders = conventions.seed_holders(self.template, self.seed_parameters)
        self.table = cast(ForeignTable, training.table)
        self.takes_arrays = conventions.is_plain(self.template) and self.table.numbers is not None
        self.is_pairwise = conventions.is_pairwise(self.template)
        if self.is_pairwise and self.table.shape != (self.table.n_rows,) * 2:
            raise ValueError(
                f"X must be a square matrix of pairs of rows for {estimator!r}, got shape {self.table.shape}"
            )
        self.weights_are_copies = conventions.weights_are_copies(self.template)
        self.may_split = any(inner_splits.find_splitters(self.template, math.inf))
        self.targets: Array = training.targets
        self.is_survival = training.is_survival
        self.classes = training.sole_classes("Resampling a classifier from another library")
        self.weights, self.n_outputs = training.weights, training.n_outputs
        if self.classes is not None:
            self.targets = self.targets.astype(np.intp)

    def fit(self, replicate: int, counts: Array, features: Ints | None) -> Member:
        rows, weights = self._bag(counts)
        weighed = rows if weights is None else rows[weights[rows] > 0]
        if weights is not None and not len(weighed):
            return replace(self._constant(replicate, self.targets, self.weights), abstains=True)
        try:
            return self._fit(replicate, rows, weights, features, is_coded=False)
        except MemberError:
            if self.classes is None:
                raise
            seen = np.unique(self.targets[weighed])
            if len(seen) == 1 < len(self.classes):
                return self._constant(replicate, seen, None)
            # Some learners take only the labels 0 to k - 1, and some no class without weight.
            if len(weighed) < len(rows) or self.classes[seen].tolist() != list(range(len(seen))):
                with contextlib.suppress(MemberError):
                    return self._fit(replicate, weighed, weights, features, is_coded=True)
            raise

    def _constant(self, replicate: int, targets: Array, weights: Floats | None) -> Member:
        model = fit_constant(targets, self.classes, weights)
        return Member(model, replicate, None, self.classes, self.n_outputs, self.takes_arrays)

    def _fit(
        self, replicate: int, rows: Ints, weights: Floats | None, features: Ints | None, is_coded: bool
    ) -> Member:
        model = self._new_model(replicate)
        splitters = list(inner_splits.find_splitters(model, len(rows))) if self.may_split else []
        if inner_splits.needs_distinct_rows(splitters):
            rows, weights = self._without_copies(rows, weights)
        y, labels, coded = self.targets[rows], None, None
        if self.is_survival:
            y = as_outcomes(y)
        if self.classes is not None:
            is_seen = np.bincount(y, minlength=len(self.classes)) > 0
            seen = labels = self.classes[is_seen]
            y = (is_seen.cumsum() - 1)[y] if is_coded else self.classes[y]
            if is_coded:
                coded, labels = seen, np.arange(len(seen))
            if is_coded or not is_seen.all():
                conventions.relabel_class_weights(model, seen.tolist(), labels.tolist())
        features = rows if self.is_pairwise else features
        member = Member(model, replicate, features, self.classes, self.n_outputs, self.takes_arrays, coded)
        X = member.take(self.table, rows)
        keywords = {} if weights is None else {conventions.weight_keyword(model): weights[rows]}
        with naming_the_member(model, "fit", replicate):
            with contextlib.ExitStack() as settings:
                if self.takes_arrays:
                    settings.enter_context(conventions.in_place(model))
                if splitters:
                    seed, classifies = member_seeds(self.seed, replicate, 1)[0], labels is not None
                    settings.enter_context(inner_splits.copies_together(splitters, rows, y, classifies, seed))
                model.fit(X, y, **keywords)
            if labels is not None:
                conventions.check_classes(model, labels)
        if (
            labels is not None
            and len(labels) == 1 < self.n_outputs
            and not _gives_one_share(member, self.table)
        ):
            return self._constant(replicate, self.targets[rows], None)
        return member

    def _bag(self, counts: Array) -> tuple[Ints, Floats | None]:
        """The rows to fit on, and a weight for every row. To most learners, a weight is not a repetition."""
        rows, is_fractional = np.arange(len(counts)), counts.dtype.kind == "f"
        if not (is_fractional or self.weights_are_copies):
            return rows.repeat(counts), self.weights
        weights = counts * (1.0 if self.weights is None else self.weights)
        return rows if is_fractional else rows[counts > 0], weights

    def _without_copies(self, rows: Ints, weights: Floats | None) -> tuple[Ints, Floats | None]:
        """Each of `rows` once. Its copies become its weight, if the learner takes weights."""
        counts = np.bincount(rows, minlength=self.table.n_rows)
        if counts.max() > 1 and (weights is not None or conventions.takes_weights(self.template)):
            weights = counts.astype(float) * (1.0 if weights is None else weights)
        return np.flatnonzero(counts), weights

    def _new_model(self, replicate: int) -> Any:
        """Each member has seeds of its own. A fit on all the rows keeps any that the user gave."""
        model, holders = copy.deepcopy((self.template, self.seed_holders))
        is_whole = replicate == ALL_ROWS
        names = conventions.seed_parameters(model, only_unset=True) if is_whole else self.seed_parameters
        if not names:
            return model
        seeds = member_seeds(self.seed, replicate, len(names))
        if holders is None or is_whole:
            return conventions.configure(model, dict(zip(names, seeds, strict=True)))
        for holder, seed in zip(holders, seeds, strict=True):
            holder.random_state = seed  # scikit-learn's set_params can take a tenth as long as a small fit.
        return model


def _gives_one_share(member: Member, table: ForeignTable) -> bool:
    """Whether a fit on one class says so. Many learners carry on as if there were two."""
    if hasattr(member.model, "decision_function"):
        return False
    try:
        return bool(member.outputs(table, np.zeros(1, np.int64), "predict_proba").max() == 1)
    except MemberError:
        return False


class ForeignLearner:
    """Fits a batch of members, in worker processes where that pays."""

    def __init__(
        self, estimator: Any, training: Training, seed: int, n_members: int, n_jobs: int | None
    ) -> None:
        self.fitter = ForeignFitter(estimator, training, seed)
        per_worker = min(max(BATCH_BYTES // (4 * training.table.n_rows), 2), 64)
        self.executor = ProcessExecutor(n_jobs, n_members, per_worker)
        self.batch_size = min(n_members, self.executor.n_workers * per_worker)

    def fit(self, start: int, counts: Array, features: Ints | None = None) -> FittedEstimators:
        calls = ((start + b, bag, None if features is None else features[b]) for b, bag in enumerate(counts))
        return FittedEstimators(tuple(self.executor.map(self.fitter.fit, calls)), self.fitter.n_outputs)
