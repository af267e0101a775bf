"""Fits copies of a foreign learner to one data set, a batch of counts at a time."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints

from ..inputs.training import Training
from . import conventions
from .committee import ALL_ROWS, Committee, Member, blame
from .crew import Crew
from .table import ForeignTable

BATCH_BYTES = 2**23  # Of counts, for each worker.


class Fitter:
    """All that a worker needs to fit any member."""

    def __init__(self, estimator: Any, training: Training, seed: int) -> None:
        self.template, self.seed = conventions.clone(estimator), seed
        self.seed_parameters = conventions.seed_parameters(self.template)
        self.seed_holders = conventions.seed_holders(self.template, self.seed_parameters)
        self.table = cast(ForeignTable, training.table)
        self.takes_arrays = conventions.is_plain(self.template) and self.table.numbers is not None
        self.weights_are_copies = conventions.weights_are_copies(self.template)
        self.targets: Array = training.targets
        self.classes = training.sole_classes("Resampling a classifier from another library")
        self.weights, self.n_outputs = training.weights, training.n_outputs
        if self.classes is not None:
            self.targets = self.targets.astype(np.intp)

    def fit(self, replicate: int, counts: Array, features: Ints | None) -> Member:
        rows, weights = self._bag(counts)
        model = self._new_model(replicate)
        member = Member(model, replicate, features, self.classes, self.n_outputs, self.takes_arrays)
        X, y, advice = member.shown(self.table, rows), self.targets[rows], ""
        if self.classes is not None:
            if replicate != ALL_ROWS and len(y) and y.min() == y.max():
                advice = ", whose rows are all of one class (strata=y keeps every class in every bag)"
            y = self.classes[y]
        keywords = {} if weights is None else {conventions.weight_keyword(model): weights[rows]}
        with blame(model, "fit", replicate, advice):
            with conventions.in_place(model) if self.takes_arrays else contextlib.nullcontext():
                model.fit(X, y, **keywords)
            has_shares = self.classes is not None and hasattr(model, "predict_proba")
            if has_shares and not hasattr(model, "classes_"):
                model.classes_ = np.unique(y)  # The usual order of the columns.
        return member

    def _bag(self, counts: Array) -> tuple[Ints, Floats | None]:
        """The rows to fit on, and a weight for every row. To most learners, a weight is not a repetition."""
        rows, is_fractional = np.arange(len(counts)), counts.dtype.kind == "f"
        if not (is_fractional or self.weights_are_copies):
            return rows.repeat(counts), self.weights
        weights = counts * (1.0 if self.weights is None else self.weights)
        return rows if is_fractional else rows[counts > 0], weights

    def _new_model(self, replicate: int) -> Any:
        """Each member has seeds of its own. A fit on all the rows keeps any that the user gave."""
        model, holders = copy.deepcopy((self.template, self.seed_holders))
        is_whole = replicate == ALL_ROWS
        names = conventions.seed_parameters(model, only_unset=True) if is_whole else self.seed_parameters
        if not names:
            return model
        entropy = np.random.SeedSequence(self.seed, spawn_key=(replicate + 1,))
        seeds = entropy.generate_state(len(names)) >> 1  # Some libraries take only an int32.
        if holders is None or is_whole:
            return conventions.configure(model, dict(zip(names, seeds.tolist(), strict=True)))
        for holder, seed in zip(holders, seeds.tolist(), strict=True):
            holder.random_state = seed  # scikit-learn's set_params can take a tenth as long as a small fit.
        return model

    def fit_and_predict(
        self,
        replicate: int,
        counts: Array,
        features: Ints | None,
        table: ForeignTable,
        rows: Ints | None,
        hard: bool,
    ) -> Floats:
        return self.fit(replicate, counts, features).outputs(table, rows, hard)


class ForeignLearner:
    """What a `TreeLearner` is for trees."""

    def __init__(
        self, estimator: Any, training: Training, seed: int, n_members: int, n_jobs: int | None
    ) -> None:
        self.fitter = Fitter(estimator, training, seed)
        per_worker = min(max(BATCH_BYTES // (4 * training.table.n_rows), 2), 64)
        self.crew = Crew(n_jobs, n_members, per_worker)
        self.batch_size = min(n_members, self.crew.n_workers * per_worker)

    def fit(self, start: int, counts: Array, features: Ints | None = None) -> Committee:
        members = self.crew.map(self.fitter.fit, _calls(start, counts, features))
        return Committee(tuple(members), self.fitter.n_outputs)

    def fit_and_predict(
        self,
        start: int,
        counts: Array,
        features: Ints | None,
        table: ForeignTable,
        rows: Sequence[Ints | None],
        hard: bool,
    ) -> Iterator[Floats]:
        """Each member's outputs on its own `rows` of `table`. The member never leaves its worker."""
        calls = zip(_calls(start, counts, features), rows, strict=True)
        return self.crew.map(self.fitter.fit_and_predict, ((*call, table, own, hard) for call, own in calls))


def _calls(start: int, counts: Array, features: Ints | None) -> Iterator[tuple[int, Array, Ints | None]]:
    return ((start + b, bag, None if features is None else features[b]) for b, bag in enumerate(counts))
