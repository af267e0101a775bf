"""Bagging: the same learner fitted on each resample."""

import contextlib
import dataclasses
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Floats, Ints

from ..docstrings import documented
from ..ensembles.state import EnsembleState
from ..foreign.conventions import check_learner, classifies, clone, is_pairwise, predicts_survival
from ..foreign.table import ForeignSchema
from ..inputs.parameters import check_flag, check_fraction, check_integer, is_integer
from ..inputs.training import Training
from ..sampling.schemes import Multinomial, Scheme, Subsample
from ..trees.settings import TreeSettings, add_date_parts
from .attributes import ReadOnly
from .ensemble import Ensemble, EnsembleClassifier, EnsembleRegressor
from .glossary import ATTRIBUTES, CLASSIFICATION, ENSEMBLE, REGRESSION
from .parameters import parameters
from .trees import DecisionTreeClassifier, DecisionTreeRegressor, is_own_tree


def read_training(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: ArrayLike | None,
    classify: bool,
    is_member: bool = False,
    *,
    is_survival: bool = False,
) -> Training:
    """The data as `estimator` takes it."""
    check_learner(estimator)
    if classifies(estimator) not in (None, classify) or (predicts_survival(estimator) and not is_survival):
        raise TypeError(f"estimator must be a {'classifier' if classify else 'regressor'}, got {estimator!r}")
    if is_own_tree(estimator):
        return add_date_parts(estimator._read_columns(X, y, sample_weight), estimator, is_member)
    return Training.read(
        X, y, sample_weight, classify=classify, is_survival=is_survival, reader=ForeignSchema
    )


def _list_features(state: EnsembleState) -> Ints:
    drawn = state.bags("estimators_features_").features()
    return np.tile(np.arange(state.schema.n_features), (state.n_members, 1)) if drawn is None else drawn


@parameters
class Bagging(Ensemble):
    estimator: Any = None
    n_estimators: int | str = 10
    _: KW_ONLY
    max_features: int | float = 1.0
    bootstrap_features: bool = False

    estimators_features_ = ReadOnly(_list_features)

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

    def _read_training(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Training:
        return read_training(self._estimator(), X, y, sample_weight, self._classifies, is_member=True)

    def _resolve_members(self, training: Training) -> tuple[Any, TreeSettings | None, Scheme | None]:
        estimator, n_features, tree = self._estimator(), training.schema.n_features, None
        if is_integer(self.max_features):
            size = check_integer("max_features", self.max_features, low=1, high=n_features)
        else:
            size = max(int(check_fraction("max_features", self.max_features) * n_features), 1)
        replaces = check_flag("bootstrap_features", self.bootstrap_features)
        draws_features = size < n_features or replaces
        if is_own_tree(estimator):
            tree = dataclasses.replace(
                estimator._resolve(training, size), draws_features=draws_features, is_member=True
            )
            estimator = clone(estimator).set_params(random_state=None, n_jobs=self.n_jobs)
        if not draws_features:
            return estimator, tree, None
        if is_pairwise(estimator):
            raise ValueError(
                "max_features and bootstrap_features cannot draw from a matrix of pairs, whose columns are rows"
            )
        if tree is not None and tree.feature is not None:
            raise ValueError("max_features and bootstrap_features cannot draw a stump's declared feature")
        return estimator, tree, Multinomial(size) if replaces else Subsample(size)


@documented(ENSEMBLE, REGRESSION, ATTRIBUTES)
@parameters
class BaggingRegressor(Bagging, EnsembleRegressor):
    """The mean of many copies of one regressor, each fitted on a resample of the rows.

    Parameters
    ----------
    {estimator, n_estimators, bootstrap, max_samples, scheme, oob_score, loss, keep_members, warm_start, notes}
    {random_state, n_jobs, progress, verbose, quantiles, shrinkage, max_features, bootstrap_features}

    Attributes
    ----------
    {shrinkage_, oob_prediction_, oob_score_, oob_error_, oob_curve_, oob_votes_, oob_coverage_}
    {feature_importances_, estimator_, estimators_, estimators_samples_, estimators_features_, n_estimators_}
    {expected_value_}
    {n_features_in_, feature_names_in_, encoded_names_, categories_, n_outputs_, seed_, record_}

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.linspace(0, 1, 200)[:, None]
    >>> stumps = fb.BaggingRegressor(fb.StumpRegressor(), 50, random_state=0).fit(X, X[:, 0] > 0.5)
    >>> stumps.predict([[0.2], [0.8]])
    array([0., 1.])
    """


@documented(ENSEMBLE, CLASSIFICATION, ATTRIBUTES)
@parameters
class BaggingClassifier(Bagging, EnsembleClassifier):
    """The vote of many copies of one classifier, each fitted on a resample of the rows.

    Parameters
    ----------
    {estimator, n_estimators, bootstrap, max_samples, scheme, oob_score, loss, keep_members, warm_start, notes}
    {random_state, n_jobs, progress, verbose, voting, shrinkage, max_features, bootstrap_features}

    Attributes
    ----------
    {classes_, n_classes_}
    {shrinkage_, oob_decision_function_, oob_score_, oob_error_, oob_curve_, oob_votes_, oob_coverage_}
    {feature_importances_, estimator_, estimators_, estimators_samples_, estimators_features_, n_estimators_}
    {expected_value_}
    {n_features_in_, feature_names_in_, encoded_names_, categories_, n_outputs_, seed_, record_}

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.linspace(0, 1, 200)[:, None]
    >>> trees = fb.BaggingClassifier(random_state=0).fit(X, np.where(X[:, 0] > 0.5, "high", "low"))
    >>> trees.predict([[0.2], [0.8]]).tolist()
    ['low', 'high']
    """

    @property
    def decision_function(self) -> Callable[[Any], Floats]:
        """A method of X that gives the mean of the members' own. It exists only if `estimator` has one."""
        if not hasattr(self._estimator(), "decision_function"):
            raise AttributeError(f"{self._estimator()!r} has no decision_function, so its ensemble has none")

        def decision_function(X: Any) -> Floats:  # scikit-learn's scorers go by the name.
            state = self._fitted()
            kept: Any = state.kept_members()
            scores = kept.sum_responses(self._read(state, X), "decision_function", self.n_jobs) / len(kept)
            return scores[:, 1] if scores.shape[1] == 2 else scores

        return decision_function
