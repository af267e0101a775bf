"""Single trees and stumps."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from typing import Any, Self, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Ints

from ..docstrings import documented
from ..ensembles.prediction import find_leaves
from ..ensembles.state import ModelState, once_per_state
from ..inputs.class_weights import EACH_BAG, ClassWeight
from ..inputs.features import CategoricalFeatures
from ..inputs.parameters import RandomState, resolve_seed
from ..inputs.rows import as_array, check_alignment, check_counts, check_length
from ..inputs.training import Training
from ..inspection.pruning_path import PruningPath, pruning_path
from ..inspection.structure import TreeStructure, describe_tree, indicate_paths
from ..inspection.text import write_rules
from ..trees.learner import TreeLearner
from ..trees.settings import TreeParameters, TreeSettings, count_of_features, resolve_settings, resolve_stump
from .attributes import ReadOnly
from .base import Estimator
from .glossary import ARGUMENTS, ATTRIBUTES, CLASSIFICATION, REGRESSION, TREE
from .parameters import parameters
from .tasks import Classifier, Regressor


class SingleTree(Estimator):
    random_state: RandomState
    _is_member = False  # Of an ensemble's `estimators_`. A copy or a pickle is not.

    tree_ = ReadOnly[TreeStructure](once_per_state(lambda state: describe_tree(state, 0)))

    def _resolve(self, training: Training, n_features: int | None = None) -> TreeSettings:
        """For trees that each use `n_features` of the features: by default, all."""
        raise NotImplementedError

    def _class_weight(self) -> ClassWeight:
        """A count of k is k copies of a row, so a lone tree balances its bag."""
        choice = getattr(self, "class_weight", None)
        return EACH_BAG if isinstance(choice, str) and choice == "balanced" else choice

    @documented(ARGUMENTS)
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
        *,
        counts: ArrayLike | None = None,
    ) -> Self:
        """Grow the tree. A fit that fails or is interrupted leaves the model as it was.

        Parameters
        ----------
        {X, y, sample_weight, check_input}
        counts : array-like of shape (n_rows,), optional
            The number of copies of each row, such as one row of `fastbag.counts`. By default, one of each.

        Returns
        -------
        self
            The fitted tree.

        Raises
        ------
        {ValueError, TypeError}
        """
        if self._is_member:
            raise ValueError("Fitting a member would not change its ensemble. Fit a copy: copy.copy(member)")
        check_alignment(X, counts=counts)
        training = self._read_training(X, y, sample_weight)
        n_rows, seed = training.table.n_rows, resolve_seed(self.random_state)
        if counts is None:
            bags = np.ones((1, n_rows), np.int32)
        else:
            counts = as_array("counts", counts)
            check_length("counts", counts, n_rows)
            bags = check_counts(counts[None], n_rows)
        tree = TreeLearner(self._resolve(training), training, seed, 1, self.n_jobs).fit(0, bags)
        is_weighted = training.weights is not None or self._class_weight() is not None
        return self._set_state(ModelState(training.schema, training.classes, tree, seed, is_weighted))

    @documented(ARGUMENTS)
    def apply(self, X: Any, check_input: bool = True) -> Ints:
        """Find the leaf at which each row ends.

        Parameters
        ----------
        {X, check_input}

        Returns
        -------
        ndarray of shape (n_rows,)
            The number of each leaf in `tree_`.

        Raises
        ------
        {NotFittedError, ValueError, TypeError}
        """
        state = self._fitted()
        return find_leaves(state, self._read(state, X), self.n_jobs)[0]

    @documented(ARGUMENTS)
    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Find the nodes that each row passes.

        Parameters
        ----------
        {X, check_input}

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_rows, n_nodes)
            Ones at the nodes on each row's way to its leaf.

        Raises
        ------
        {NotFittedError, ValueError, TypeError}
        ImportError
            If SciPy is not installed.
        """
        state = self._fitted()
        return indicate_paths(state.trees("decision_path"), self._read(state, X), self.n_jobs)

    @documented(ARGUMENTS)
    def get_depth(self) -> int:
        """The depth of the tree.

        Returns
        -------
        int
            The most splits on the way to any leaf.

        Raises
        ------
        {NotFittedError}
        """
        return self._fitted().trees("get_depth").trees[0].depth

    @documented(ARGUMENTS)
    def get_n_leaves(self) -> int:
        """The size of the tree.

        Returns
        -------
        int
            The number of leaves.

        Raises
        ------
        {NotFittedError}
        """
        return self._fitted().trees("get_n_leaves").n_leaves


@parameters
class DecisionTree(TreeParameters, SingleTree):
    _: KW_ONLY
    splitter: str = "best"
    random_state: RandomState = None
    n_jobs: int | None = None

    def _resolve(self, training: Training, n_features: int | None = None) -> TreeSettings:
        settings = resolve_settings(self, self.splitter, training, n_features)
        return replace(settings, class_weight=self._class_weight())

    @documented(ARGUMENTS)
    def cost_complexity_pruning_path(
        self, X: Any, y: Any, sample_weight: ArrayLike | None = None
    ) -> PruningPath:
        """Grow the whole tree, and find the values of `ccp_alpha` at which it loses splits.

        The model itself is not changed.

        Parameters
        ----------
        {X, y, sample_weight}

        Returns
        -------
        PruningPath
            The values, and the impurity of the tree that each gives.

        Raises
        ------
        {ValueError, TypeError}
        """
        training = self._read_training(X, y, sample_weight)
        return pruning_path(self._resolve(training), training, resolve_seed(self.random_state), self.n_jobs)

    @property
    def max_features_(self) -> int:
        """`max_features` as a count."""
        return count_of_features(self.max_features, self.n_features_in_)


@documented(TREE, REGRESSION, ATTRIBUTES)
@parameters
class DecisionTreeRegressor(Regressor, DecisionTree):
    """A CART regression tree, whose every split is the best of all thresholds.

    Parameters
    ----------
    {criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, max_features}
    {max_leaf_nodes, min_impurity_decrease, ccp_alpha, categorical_features, monotonic_cst, date_parts, splitter}
    {random_state, n_jobs}

    Attributes
    ----------
    {tree_, feature_importances_, max_features_}
    {expected_value_, n_features_in_, feature_names_in_, encoded_names_, categories_, n_outputs_, seed_}

    Examples
    --------
    >>> import fastbag as fb
    >>> fb.DecisionTreeRegressor().fit([[0], [1]], [10, 20]).predict([[0.4], [0.6]])
    array([10., 20.])
    """


@documented(TREE, CLASSIFICATION, ATTRIBUTES)
@parameters
class DecisionTreeClassifier(Classifier, DecisionTree):
    """A CART classification tree, whose every split is the best of all thresholds.

    Parameters
    ----------
    {criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, max_features}
    {max_leaf_nodes, min_impurity_decrease, ccp_alpha, categorical_features, monotonic_cst, date_parts, splitter}
    {random_state, n_jobs, class_weight}

    Attributes
    ----------
    {classes_, n_classes_, tree_, feature_importances_, max_features_}
    {expected_value_, n_features_in_, feature_names_in_, encoded_names_, categories_, n_outputs_, seed_}

    Examples
    --------
    >>> import fastbag as fb
    >>> tree = fb.DecisionTreeClassifier().fit([[0], [1], [2]], ["cold", "mild", "cold"])
    >>> tree.predict([[0.9]]).tolist(), tree.get_n_leaves()
    (['mild'], 3)
    """

    _: KW_ONLY
    criterion: str = "gini"
    class_weight: ClassWeight = None


@documented(TREE, REGRESSION, ATTRIBUTES)
@parameters
class ExtraTreeRegressor(DecisionTreeRegressor):
    """An extremely randomised regression tree, which tries one random threshold in each feature.

    It is meant as a member of an ensemble, such as `ExtraTreesRegressor`.

    Parameters
    ----------
    {criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, max_features}
    {max_leaf_nodes, min_impurity_decrease, ccp_alpha, categorical_features, monotonic_cst, date_parts, splitter}
    {random_state, n_jobs}

    Attributes
    ----------
    {tree_, feature_importances_, max_features_}
    {expected_value_, n_features_in_, feature_names_in_, encoded_names_, categories_, n_outputs_, seed_}

    Examples
    --------
    >>> import fastbag as fb
    >>> fb.ExtraTreeRegressor().fit([[0], [1]], [10, 20]).predict([[0], [1]])
    array([10., 20.])
    """

    _: KW_ONLY
    splitter: str = "random"
    max_features: int | float | str | None = 1.0


@documented(TREE, CLASSIFICATION, ATTRIBUTES)
@parameters
class ExtraTreeClassifier(DecisionTreeClassifier):
    """An extremely randomised classification tree, which tries one random threshold in each of a few features.

    It is meant as a member of an ensemble, such as `ExtraTreesClassifier`.

    Parameters
    ----------
    {criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, max_features}
    {max_leaf_nodes, min_impurity_decrease, ccp_alpha, categorical_features, monotonic_cst, date_parts, splitter}
    {random_state, n_jobs, class_weight}

    Attributes
    ----------
    {classes_, n_classes_, tree_, feature_importances_, max_features_}
    {expected_value_, n_features_in_, feature_names_in_, encoded_names_, categories_, n_outputs_, seed_}

    Examples
    --------
    >>> import fastbag as fb
    >>> fb.ExtraTreeClassifier().fit([[0], [1], [2]], ["cold", "mild", "cold"]).predict([[1]]).tolist()
    ['mild']
    """

    _: KW_ONLY
    splitter: str = "random"
    max_features: int | float | str | None = "sqrt"


@parameters
class Stump(SingleTree):
    feature: int | str | None = None
    threshold: Any = None
    _: KW_ONLY
    criterion: str = "squared_error"
    categorical_features: CategoricalFeatures = "from_dtype"
    date_parts: bool | None = None
    random_state: RandomState = None
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        (tags.classifier_tags or tags.regressor_tags).poor_score = True
        return tags

    def _resolve(self, training: Training, n_features: int | None = None) -> TreeSettings:
        settings = resolve_stump(self.criterion, self.feature, self.threshold, training, n_features)
        return replace(settings, class_weight=self._class_weight())


@documented(TREE, REGRESSION, ATTRIBUTES)
@parameters
class StumpRegressor(Regressor, Stump):
    """A regression tree with one split, which is searched for unless you declare it.

    Parameters
    ----------
    {feature, threshold, criterion, categorical_features, date_parts, random_state, n_jobs}

    Attributes
    ----------
    {tree_, feature_importances_}
    {expected_value_, n_features_in_, feature_names_in_, encoded_names_, categories_, n_outputs_, seed_}

    Examples
    --------
    >>> import fastbag as fb
    >>> fb.StumpRegressor(0, 2).fit([[0], [1], [2]], [1, 3, 8]).predict([[1.9], [2]])
    array([2., 8.])
    """


@documented(TREE, CLASSIFICATION, ATTRIBUTES)
@parameters
class StumpClassifier(Classifier, Stump):
    """A classification tree with one split, which is searched for unless you declare it.

    Parameters
    ----------
    {feature, threshold, criterion, categorical_features, date_parts, random_state, n_jobs, class_weight}

    Attributes
    ----------
    {classes_, n_classes_, tree_, feature_importances_}
    {expected_value_, n_features_in_, feature_names_in_, encoded_names_, categories_, n_outputs_, seed_}

    Examples
    --------
    >>> import fastbag as fb
    >>> fb.StumpClassifier().fit([[0], [1], [2]], ["no", "no", "yes"]).predict_proba([[1.6]])
    array([[0., 1.]])
    """

    _: KW_ONLY
    criterion: str = "gini"
    class_weight: ClassWeight = None


def is_own_tree(estimator: Any) -> TypeGuard[SingleTree]:
    return isinstance(estimator, SingleTree) and has_own_methods(estimator)


def has_own_methods(estimator: Estimator) -> bool:
    """Whether the kernels can stand in for it. They would skip a subclass's own way to fit or predict."""
    methods = (getattr(estimator, name, None) for name in ("fit", "predict", "predict_proba"))
    return all(method is None or method.__module__.partition(".")[0] == "fastbag" for method in methods)


def export_text(
    decision_tree: SingleTree,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = 10,
    decimals: int | None = None,
    show_weights: bool = False,
) -> str:
    """Write a fitted tree as indented rules.

    Parameters
    ----------
    decision_tree : tree or stump
        One of fastbag's, such as a member of a forest's `estimators_`.
    feature_names : sequence of str, optional
        By default, the columns' own names.
    class_names : sequence of str, optional
        By default, the classes themselves.
    max_depth : int or None, default 10
        Splits deeper than this are summed up in a line.
    decimals : int, optional
        Places after the point. By default, numbers have 6 digits, and thresholds 12.
    show_weights : bool, default False
        Whether each leaf shows its weight, or that of each class.

    Returns
    -------
    str
        The rules, with a line for each branch and leaf.

    Raises
    ------
    NotFittedError
        If the tree has not been fitted.
    TypeError
        If `decision_tree` is not one tree.
    ValueError
        If a list of names has the wrong length.

    Examples
    --------
    >>> import fastbag as fb
    >>> print(fb.export_text(fb.StumpRegressor().fit([[0], [1], [2]], [1, 1, 8])))
    |--- feature_0 <= 1.5 or missing
    |   |--- value: [1]
    |--- feature_0 >  1.5
    |   |--- value: [8]
    """
    if not isinstance(decision_tree, SingleTree):
        raise TypeError(f"export_text takes one tree, such as model.estimators_[0], got {decision_tree!r}")
    return write_rules(decision_tree._fitted(), feature_names, class_names, max_depth, decimals, show_weights)
