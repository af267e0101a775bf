"""Bagging: the same learner fitted on each resample."""

from typing import Any

from ..estimator import parameters
from ..inputs.training import Training
from ..trees.estimators import DecisionTreeClassifier, DecisionTreeRegressor, SingleTree
from ..trees.learner import TreeLearner
from .ensemble import Ensemble, EnsembleClassifier, EnsembleRegressor


@parameters
class Bagging(Ensemble):
    estimator: Any = None
    n_estimators: int = 10

    def _learner(self, training: Training, seed: int, n_members: int) -> TreeLearner:
        estimator = self.estimator
        if estimator is None:
            estimator = DecisionTreeClassifier() if self._classifies else DecisionTreeRegressor()
        if not (isinstance(estimator, SingleTree) and estimator._classifies == self._classifies):
            kind = "classification" if self._classifies else "regression"
            raise TypeError(f"estimator must be one of fastbag's {kind} trees or stumps, got {estimator!r}")
        return TreeLearner(estimator._plan(training), training, seed, n_members, self.n_jobs)


@parameters
class BaggingRegressor(EnsembleRegressor, Bagging):
    """The mean of `n_estimators` copies of `estimator`, by default a full tree, each fitted on a resample.

    The other parameters and the attributes are as in `RandomForestRegressor`.
    """


@parameters
class BaggingClassifier(EnsembleClassifier, Bagging):
    """The vote of `n_estimators` copies of `estimator`, by default a full tree, each fitted on a resample.

    The other parameters and the attributes are as in `RandomForestClassifier`.
    """
