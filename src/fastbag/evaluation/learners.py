"""Fits any estimator on counts and hands over its outputs, keeping no fitted model."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Protocol, TypeGuard

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.trees.table import Table

from ..ensembles.nested import EnsembleLearner
from ..estimators.ensemble import Ensemble
from ..estimators.parameters import declared_parameters
from ..estimators.trees import has_own_methods, is_own_tree
from ..foreign.conventions import clone, seed_parameters
from ..foreign.fitted import ALL_ROWS
from ..foreign.learner import ForeignFitter, ForeignLearner, member_seeds
from ..foreign.table import ForeignTable
from ..inputs.parameters import RandomState, is_integer, resolve_seed
from ..inputs.training import Training
from ..trees.learner import TreeLearner
from ..trees.settings import TreeSettings

MOST_OUTPUTS = 2**18  # At once, unless one fit has more.

# Under the name of each response, such as "predict_proba". fastbag's own models give their shares of the classes
# for all of them, since the largest share is their `predict`.
Outputs = dict[str, Floats]


class Predictor(Protocol):
    """Any estimator with `fit` and `predict`. Libraries differ in the names of their arguments."""

    @property
    def fit(self) -> Callable[..., object]: ...
    @property
    def predict(self) -> Callable[..., object]: ...


class Learner(Protocol):
    """An estimator with its training rows. Row b of `counts` is the bag of replicate `start + b`."""

    @property
    def batch_size(self) -> int:
        """How many bags it is best given at once."""

    def predict(
        self, start: int, counts: Array, table: Table, responses: Sequence[str], features: Ints | None = None
    ) -> Iterator[Outputs]:
        """The outputs on all of `table`, by fit, row and output, for a few bags at a time and in their order."""

    def predict_rows(
        self, start: int, counts: Array, rows: Sequence[Ints], response: str
    ) -> Iterator[Floats]:
        """For each bag, its fit's outputs on its own list of the training rows."""

    def predict_apparent(self, responses: Sequence[str]) -> Outputs:
        """The outputs on the training rows of the model that the user would fit: a seed that it has is kept."""


def make_learner(
    estimator: Predictor, training: Training, seed: int, n_fits: int, n_jobs: int | None
) -> Learner:
    if is_own_tree(estimator):
        return _Trees(estimator._resolve(training), training, seed, n_fits, n_jobs, estimator.random_state)
    if is_own_ensemble(estimator):
        return _Ensembles(estimator, training, seed, estimator.n_jobs if n_jobs is None else n_jobs)
    return _Foreign(estimator, training, seed, n_fits, n_jobs)


def make_learner_of_members(
    member: TreeSettings | Predictor, training: Training, seed: int, n_fits: int, n_jobs: int | None
) -> Learner:
    """It fits `member` as an ensemble does, on the columns that `features` lists."""
    if isinstance(member, TreeSettings):
        return _Trees(member, training, seed, n_fits, n_jobs)
    return _Foreign(member, training, seed, n_fits, n_jobs)


def is_own_ensemble(estimator: object) -> TypeGuard[Ensemble]:
    """Whether the kernels can fit it on counts. One that chooses by its out-of-bag loss needs rows of its own."""
    if not (isinstance(estimator, Ensemble) and has_own_methods(estimator)):
        return False
    given = declared_parameters(estimator)
    has_trees = given.get("estimator") is None or is_own_tree(given["estimator"])
    return has_trees and is_integer(given["n_estimators"]) and not isinstance(given.get("shrinkage"), str)


class _Trees:
    """One of fastbag's trees. The kernels fit a batch of them at once."""

    def __init__(
        self,
        settings: TreeSettings,
        training: Training,
        seed: int,
        n_fits: int,
        n_jobs: int | None,
        random_state: RandomState = None,
    ) -> None:
        self.learner = TreeLearner(settings, training, seed, n_fits, n_jobs)
        self.batch_size = self.learner.batch_size
        self.settings, self.training = settings, training
        self.n_jobs, self.random_state = n_jobs, random_state

    def predict(
        self, start: int, counts: Array, table: Table, responses: Sequence[str], features: Ints | None = None
    ) -> Iterator[Outputs]:
        for first in range(0, len(counts), self.batch_size):
            bags = slice(first, first + self.batch_size)
            trees = self.learner.fit(
                start + first, counts[bags], None if features is None else features[bags]
            )
            step = _count_fits_at_once(table, trees.n_outputs)
            for k in range(0, len(trees), step):
                yield dict.fromkeys(responses, trees[k : k + step].member_outputs(table, self.n_jobs))

    def predict_rows(
        self, start: int, counts: Array, rows: Sequence[Ints], response: str
    ) -> Iterator[Floats]:
        return _select_rows(self.predict(start, counts, self.training.table, [response]), rows, response)

    def predict_apparent(self, responses: Sequence[str]) -> Outputs:
        learner = self.learner
        if is_integer(self.random_state):
            learner = TreeLearner(
                self.settings, self.training, resolve_seed(self.random_state), 1, self.n_jobs
            )
        tree = learner.fit(0, _whole_bag(self.training)[None])
        return dict.fromkeys(responses, tree.member_outputs(self.training.table, self.n_jobs)[0])


class _Ensembles:
    """One of fastbag's ensembles of trees. The kernels fit one at a time, and it draws its own features."""

    batch_size = 1

    def __init__(self, ensemble: Ensemble, training: Training, seed: int, n_jobs: int | None) -> None:
        self.learner = EnsembleLearner(ensemble._resolve, partial(_seed_of, ensemble, seed), training, n_jobs)
        self.training = training

    def predict(
        self, start: int, counts: Array, table: Table, responses: Sequence[str], features: Ints | None = None
    ) -> Iterator[Outputs]:
        for replicate, bag in enumerate(counts, start):
            yield dict.fromkeys(responses, self.learner.fit_and_predict(replicate, bag, table)[None])

    def predict_rows(
        self, start: int, counts: Array, rows: Sequence[Ints], response: str
    ) -> Iterator[Floats]:
        return _select_rows(self.predict(start, counts, self.training.table, [response]), rows, response)

    def predict_apparent(self, responses: Sequence[str]) -> Outputs:
        outputs = self.learner.fit_and_predict(ALL_ROWS, _whole_bag(self.training), self.training.table)
        return dict.fromkeys(responses, outputs)


class _Foreign:
    """Another library's estimator. A fitted copy never leaves the process that fitted it."""

    def __init__(
        self, estimator: Predictor, training: Training, seed: int, n_fits: int, n_jobs: int | None
    ) -> None:
        learner = ForeignLearner(estimator, training, seed, n_fits, n_jobs)
        self.fitter, self.executor, self.batch_size = learner.fitter, learner.executor, learner.batch_size
        self.training = training

    def predict(
        self, start: int, counts: Array, table: Table, responses: Sequence[str], features: Ints | None = None
    ) -> Iterator[Outputs]:
        calls = (
            (self.fitter, start + b, bag, responses, table, None, None if features is None else features[b])
            for b, bag in enumerate(counts)
        )
        fits = self.executor.map(_fit_and_predict, calls)
        step = _count_fits_at_once(table, self.fitter.n_outputs * len(responses))
        while some := list(itertools.islice(fits, step)):
            yield {response: np.stack([outputs[response] for outputs in some]) for response in responses}

    def predict_rows(
        self, start: int, counts: Array, rows: Sequence[Ints], response: str
    ) -> Iterator[Floats]:
        calls = (
            (self.fitter, start + b, bag, [response], self.fitter.table, rows[b])
            for b, bag in enumerate(counts)
        )
        return (outputs[response] for outputs in self.executor.map(_fit_and_predict, calls))

    def predict_apparent(self, responses: Sequence[str]) -> Outputs:
        return _fit_and_predict(
            self.fitter, ALL_ROWS, _whole_bag(self.training), responses, self.fitter.table
        )


def _fit_and_predict(
    fitter: ForeignFitter,
    replicate: int,
    bag: Array,
    responses: Sequence[str],
    table: ForeignTable,
    rows: Ints | None = None,
    features: Ints | None = None,
) -> Outputs:
    member = fitter.fit(replicate, bag, features)
    return {response: member.outputs(table, rows, response) for response in responses}


def _select_rows(batches: Iterator[Outputs], rows: Sequence[Ints], response: str) -> Iterator[Floats]:
    fits = itertools.chain.from_iterable(batch[response] for batch in batches)
    return (outputs[chosen] for outputs, chosen in zip(fits, rows, strict=True))


def _count_fits_at_once(table: Table, n_outputs: int) -> int:
    return max(MOST_OUTPUTS // (table.n_rows * n_outputs), 1)


def _whole_bag(training: Training) -> Array:
    return np.ones(training.table.n_rows, np.int32)


def _seed_of(ensemble: Ensemble, seed: int, replicate: int) -> int:
    """The `random_state` that a copy of any estimator would get. An ensemble's own comes after its member's."""
    is_whole = replicate == ALL_ROWS
    if is_whole and ensemble.random_state is not None:
        return resolve_seed(clone(ensemble.random_state))
    n_seeds = max(len(seed_parameters(ensemble, only_unset=is_whole)), 1)
    return member_seeds(seed, replicate, n_seeds)[-1]
