"""Single trees and stumps."""

import functools
from dataclasses import KW_ONLY, replace
from typing import Any, Self, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Floats, Ints
from fastbag_kernels.trees.rules import Rules
from fastbag_kernels.trees.table import Table

from ..inputs.class_weights import EACH_BAG, ClassWeight
from ..inputs.features import CategoricalFeatures
from ..inputs.parameters import RandomState, check_integer, check_real, resolve_seed
from ..inputs.rows import as_array, check_alignment, check_counts, check_length
from ..inputs.training import Training
from ..inspection.methods import Inspectable
from ..inspection.structure import TreeStructure, indicate_paths
from ..trees.fitted import FittedTrees
from ..trees.learner import TreeLearner
from ..trees.settings import TreeParameters, TreeSettings, check_criterion, count_of_features
from .base import Classifier, Regressor, parameters


class SingleTree(Inspectable):
    random_state: RandomState
    n_jobs: int | None
    seed_: int
    _grove_: FittedTrees

    def _tree_settings(self, training: Training, n_features: int | None = None) -> TreeSettings:
        raise NotImplementedError

    def _class_weight(self) -> ClassWeight:
        """A count of k is k copies of a row, so a lone tree balances its bag."""
        choice = getattr(self, "class_weight", None)
        return EACH_BAG if isinstance(choice, str) and choice == "balanced" else choice

    def fit(
        self, X: Any, y: Any, sample_weight: ArrayLike | None = None, *, counts: ArrayLike | None = None
    ) -> Self:
        """Grow the tree. `counts` gives each row's number of copies; `sample_weight` multiplies it in gains."""
        if self._is_member_:
            raise ValueError("Fitting a member would not change its ensemble. Fit a copy: copy.copy(member)")
        check_alignment(X, counts=counts)
        training = self._training(X, y, sample_weight)
        n_rows, seed = training.table.n_rows, resolve_seed(self.random_state)
        if counts is None:
            bags = np.ones((1, n_rows), np.int32)
        else:
            counts = as_array("counts", counts)
            check_length("counts", counts, n_rows)
            bags = check_counts(counts[None], n_rows)
        forest = TreeLearner(self._tree_settings(training), training, seed, 1, self.n_jobs).fit(0, bags)
        is_weighted = training.weights is not None or self._class_weight() is not None
        return self._publish(training, _grove_=forest, _is_weighted_=is_weighted, seed_=seed)

    def _trees(self, call: str) -> FittedTrees:
        self._require_fit()
        return self._grove_

    @functools.cached_property
    def _is_member_(self) -> bool:
        """An ensemble sets it in its `estimators_`. Like all that is cached, a copy or a pickle drops it."""
        return False

    @functools.cached_property
    def _structure_(self) -> TreeStructure:
        return next(self._structures("tree_"))

    @property
    def tree_(self) -> TreeStructure:
        """The nodes as arrays, under scikit-learn's names. `fastbag.export_text` prints them as rules."""
        return self._structure_

    def decision_path(self, X: Any) -> Any:
        """A SciPy matrix with a row for each of X, and ones at the nodes that it passes."""
        leaves = self.apply(X)[None]
        return indicate_paths(self._grove_, leaves)

    def _outputs_of(self, table: Table) -> Floats:
        return self._grove_.sum_outputs(table, False, self.n_jobs)

    def apply(self, X: Any) -> Ints:
        """The number of the leaf at which each row ends."""
        table = self._read(X)
        return self._grove_.leaves(table, self.n_jobs)[0]

    def get_depth(self) -> int:
        """The most splits on the way to any leaf."""
        self._require_fit()
        return self._grove_.trees[0].depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        self._require_fit()
        return len(self._grove_.trees[0].nodes) // 2 + 1


@parameters
class DecisionTree(TreeParameters, SingleTree):
    _: KW_ONLY
    splitter: str = "best"
    random_state: RandomState = None
    n_jobs: int | None = None

    def _tree_settings(self, training: Training, n_features: int | None = None) -> TreeSettings:
        if not (isinstance(self.splitter, str) and self.splitter == "best"):
            raise ValueError(f"splitter={self.splitter!r} is not supported: every split is the 'best' one")
        return replace(super()._tree_settings(training, n_features), class_weight=self._class_weight())

    @property
    def max_features_(self) -> int:
        """`max_features` as a count."""
        self._require_fit()
        return count_of_features(self.max_features, self.n_features_in_)


@parameters
class DecisionTreeRegressor(Regressor, DecisionTree):
    """An exact CART regression tree. NaN in X is a missing value.

    Parameters
    ----------
    criterion : "squared_error" or "poisson"
        What a split reduces. A Poisson split must leave a positive mean on each side.
    max_depth : int, optional
        The most splits on the way to a leaf. With 0 the tree predicts the mean.
    min_samples_split, min_samples_leaf : int or float
        The fewest copies of rows in a node that is split, and in a leaf. A float is a share of the rows of X.
    min_weight_fraction_leaf : float
        The least share of the bag's weight in a leaf.
    max_leaf_nodes : int, optional
        The most leaves. The splits with the largest gains are kept.
    min_impurity_decrease : float
        The least by which a split must lower the tree's mean impurity.
    ccp_alpha : float
        The cost of a leaf in cost-complexity pruning, in units of mean impurity.
    max_features : int, float, "sqrt" or "log2", optional
        How many features each node tries, or what share of them. More are tried while all are constant.
    categorical_features : "from_dtype", None, or a list of booleans, positions or names
        The columns that are split by category. By default, those of text or of a categorical type. An
        ordered type keeps its order.
    splitter, monotonic_cst
        scikit-learn's defaults alone are supported.
    random_state : int, SeedSequence, Generator or RandomState, optional
        Decides the features tried and breaks ties. The seed used is kept in `seed_`.
    n_jobs : int, optional
        Threads; by default all. It never changes the result.

    >>> DecisionTreeRegressor().fit([[0], [1]], [10, 20]).predict([[0.4], [0.6]])
    array([10., 20.])
    """


@parameters
class DecisionTreeClassifier(Classifier, DecisionTree):
    """An exact CART classification tree, with the parameters of `DecisionTreeRegressor`.

    `criterion` is "gini" or "entropy", which is also called "log_loss". `class_weight` is "balanced", a dict
    from class to weight, or a list with a dict for each output; it multiplies `sample_weight`.
    """

    _: KW_ONLY
    criterion: str = "gini"
    class_weight: ClassWeight = None


@parameters
class Stump(SingleTree):
    feature: int | str | None = None
    threshold: Any = None
    _: KW_ONLY
    criterion: str = "squared_error"
    categorical_features: CategoricalFeatures = "from_dtype"
    random_state: RandomState = None
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        (tags.classifier_tags or tags.regressor_tags).poor_score = True
        return tags

    def _tree_settings(self, training: Training, n_features: int | None = None) -> TreeSettings:
        schema, feature, threshold = training.schema, self.feature, self.threshold
        if isinstance(feature, str):
            if feature not in (schema.names or ()):
                raise ValueError(f"feature {feature!r} is not one of the column names of X")
            feature = (schema.names or ()).index(feature)
        elif feature is not None:
            feature = check_integer("feature", feature, high=schema.n_features - 1)
        elif threshold is not None:
            if schema.n_features > 1:
                raise ValueError(f"threshold needs a feature as well, since X has {schema.n_features}")
            feature = 0
        if threshold is not None:
            if feature in schema.categorical:
                raise ValueError(f"threshold cannot split feature {self.feature!r}, which is categorical")
            threshold = check_real("threshold", schema.as_number("threshold", feature, threshold))
        n_features = (n_features or schema.n_features) if feature is None else 1
        rules = Rules(1, 2, 1, n_features, n_features)
        return TreeSettings(
            check_criterion(self.criterion, training), rules, feature, threshold, self._class_weight()
        )


@parameters
class StumpRegressor(Regressor, Stump):
    """A regression tree with one split, which is searched for unless you declare it.

    Parameters
    ----------
    feature : int or str, optional
        The column to split on.
    threshold : float, or a time in a column of times, optional
        Rows with `x < threshold` go left. A side with no rows predicts the mean of all.

    The others are as in `DecisionTreeRegressor`.

    >>> StumpRegressor(0, 2).fit([[0], [1], [2]], [1, 3, 8]).predict([[1.9], [2]])
    array([2., 8.])
    """


@parameters
class StumpClassifier(Classifier, Stump):
    """A classification tree with one split. See `StumpRegressor` and `DecisionTreeClassifier`."""

    _: KW_ONLY
    criterion: str = "gini"
    class_weight: ClassWeight = None


def is_own_tree(estimator: Any) -> TypeGuard[SingleTree]:
    """Whether the kernels can stand in for it. They would skip a subclass's own way to fit or predict."""
    methods = (getattr(estimator, name, None) for name in ("fit", "predict", "predict_proba"))
    return isinstance(estimator, SingleTree) and all(
        method is None or method.__module__.partition(".")[0] == "fastbag" for method in methods
    )
