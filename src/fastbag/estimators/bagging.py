"""Bagging: the same learner fitted on each resample."""

import contextlib
import dataclasses
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Floats, Ints

from ..ensembles.members import draw_features
from ..foreign.conventions import check_learner, classifies, clone, is_pairwise
from ..foreign.learner import ForeignLearner
from ..foreign.table import ForeignSchema
from ..inputs.parameters import check_flag, check_fraction, check_integer, is_integer
from ..inputs.training import Training
from ..sampling.design import Design
from ..sampling.schemes import Multinomial, Subsample
from ..trees.learner import TreeLearner
from .base import parameters
from .ensemble import Ensemble, EnsembleClassifier, EnsembleRegressor
from .trees import DecisionTreeClassifier, DecisionTreeRegressor, is_own_tree


def read_training(
    estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None, classify: bool
) -> Training:
    """The data as `estimator` takes it."""
    check_learner(estimator)
    if classifies(estimator) not in (None, classify):
        raise TypeError(f"estimator must be a {'classifier' if classify else 'regressor'}, got {estimator!r}")
    if is_own_tree(estimator):
        return estimator._training(X, y, sample_weight)
    return Training.read(X, y, sample_weight, classify=classify, reader=ForeignSchema)


def make_learner(
    estimator: Any,
    training: Training,
    seed: int,
    n_members: int,
    n_jobs: int | None,
    n_features: int | None = None,
    is_member: bool = False,
) -> TreeLearner | ForeignLearner:
    if is_own_tree(estimator):
        settings = dataclasses.replace(estimator._tree_settings(training, n_features), is_member=is_member)
        return TreeLearner(settings, training, seed, n_members, n_jobs)
    return ForeignLearner(estimator, training, seed, n_members, n_jobs)


@parameters
class Bagging(Ensemble):
    estimator: Any = None
    n_estimators: int | str = 10
    _: KW_ONLY
    max_features: int | float = 1.0
    bootstrap_features: bool = False

    def _estimator(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        return DecisionTreeClassifier() if self._classifies else DecisionTreeRegressor()

    def __sklearn_tags__(self) -> Any:
        tags, estimator = super().__sklearn_tags__(), self._estimator()
        with contextlib.suppress(AttributeError):  # A learner need not have tags.
            inner = estimator.__sklearn_tags__()
            tags.input_tags = dataclasses.replace(inner.input_tags, pairwise=is_pairwise(estimator))
            tags.target_tags.multi_output = inner.target_tags.multi_output
            if self._classifies and not is_own_tree(estimator):
                tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags

    def _training(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Training:
        return read_training(self._estimator(), X, y, sample_weight, self._classifies)

    def _learner(self, training: Training, seed: int, n_members: int) -> TreeLearner | ForeignLearner:
        n_features = self._count_features(training)
        return make_learner(
            self._estimator(), training, seed, n_members, self.n_jobs, n_features, is_member=True
        )

    def _count_features(self, training: Training) -> int:
        n_features = training.table.n_features
        if is_integer(self.max_features):
            return check_integer("max_features", self.max_features, low=1, high=n_features)
        return max(int(check_fraction("max_features", self.max_features) * n_features), 1)

    def _columns(self, training: Training, seed: int) -> Design | None:
        n_features, size = training.table.n_features, self._count_features(training)
        replace = check_flag("bootstrap_features", self.bootstrap_features)
        if size == n_features and not replace:
            return None
        if is_pairwise(self.estimator):
            raise ValueError(
                "max_features and bootstrap_features cannot draw from a matrix of pairs, whose columns are rows"
            )
        if is_own_tree(self.estimator) and self.estimator._tree_settings(training).feature is not None:
            raise ValueError("max_features and bootstrap_features cannot draw a stump's declared feature")
        scheme = Multinomial(size) if replace else Subsample(size)
        return Design(n_features, scheme=scheme, random_state=np.random.SeedSequence(seed))

    def _member(self) -> Any:
        if is_own_tree(estimator := self._estimator()):
            return clone(estimator).set_params(random_state=None, n_jobs=self.n_jobs)
        return estimator

    @property
    def estimators_features_(self) -> Ints:
        """The columns of X that each member was given, with one row a member."""
        self._require_fit()
        if self._columns_ is None:
            return np.tile(np.arange(self.n_features_in_), (self.n_estimators_, 1))
        return draw_features(self._columns_, 0, self.n_estimators_)


@parameters
class BaggingRegressor(EnsembleRegressor, Bagging):
    """The mean of `n_estimators` copies of `estimator`, by default a full tree, each fitted on a resample.

    Parameters
    ----------
    estimator : object with `fit` and `predict`, optional
        fastbag's trees and stumps run in the kernels. Any other learner is cloned, seeded and given its
        bag's rows, repeated, in the form that X came in. The fitted copies are in `estimators_`.
    max_features : int or float
        How many columns each member gets, or what share of them. See `estimators_features_`.
    bootstrap_features : bool
        Whether columns are drawn with replacement.

    The other parameters and the attributes are as in `RandomForestRegressor`.
    """


@parameters
class BaggingClassifier(EnsembleClassifier, Bagging):
    """The vote of `n_estimators` copies of `estimator`, by default a full tree, each fitted on a resample.

    See `BaggingRegressor` and `RandomForestClassifier`. A learner without `predict_proba` votes hard.
    """

    @property
    def decision_function(self) -> Callable[[Any], Floats]:
        """`decision_function(X)` is the mean of the members' own. It exists only if `estimator` has one."""
        if not hasattr(self._estimator(), "decision_function"):
            raise AttributeError(f"{self._estimator()!r} has no decision_function, so its ensemble has none")

        def decision_function(X: Any) -> Floats:  # scikit-learn's scorers go by the name.
            members: Any = self._kept()
            scores = members.sum_responses(self._read(X), "decision_function", self.n_jobs) / len(members)
            return scores[:, 1] if scores.shape[1] == 2 else scores

        return decision_function
