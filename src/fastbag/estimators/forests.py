"""Forests: ensembles of trees whose nodes each try a random few of the features, or of the thresholds."""

from dataclasses import KW_ONLY, replace
from typing import ClassVar

from ..docstrings import documented
from ..inputs.class_weights import ClassWeight
from ..inputs.training import Training
from ..trees.settings import TreeParameters, TreeSettings, resolve_settings
from .ensemble import Ensemble, EnsembleClassifier, EnsembleRegressor
from .glossary import ATTRIBUTES, CLASSIFICATION, ENSEMBLE, REGRESSION, TREE
from .parameters import declared_parameters, parameters
from .trees import (
    DecisionTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
    SingleTree,
)


@parameters
class Forest(Ensemble, TreeParameters):
    n_estimators: int | str = 100

    _tree: ClassVar[type[DecisionTree]]

    def _resolve_members(self, training: Training) -> tuple[SingleTree, TreeSettings, None]:
        tree = self._tree()
        shared = {name: value for name, value in declared_parameters(self).items() if name in vars(tree)}
        vars(tree).update(shared, random_state=None)
        return tree, replace(resolve_settings(self, tree.splitter, training), is_member=True), None


@documented(ENSEMBLE, TREE, REGRESSION, ATTRIBUTES)
@parameters
class RandomForestRegressor(Forest, EnsembleRegressor):
    """A random forest: the mean of regression trees that are each grown on a resample of the rows.

    Parameters
    ----------
    {n_estimators, criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf}
    {max_features, max_leaf_nodes, min_impurity_decrease, ccp_alpha, categorical_features, monotonic_cst}
    {date_parts}
    {bootstrap, max_samples, scheme, oob_score, loss, keep_members, warm_start, notes}
    {random_state, n_jobs, progress, verbose, quantiles, shrinkage}

    Attributes
    ----------
    {shrinkage_, oob_prediction_, oob_score_, oob_error_, oob_curve_, oob_votes_, oob_coverage_}
    {feature_importances_, estimator_, estimators_, estimators_samples_, n_estimators_}
    {expected_value_, n_features_in_, feature_names_in_, encoded_names_, categories_, n_outputs_, seed_, record_}

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).random((500, 3))
    >>> forest = fb.RandomForestRegressor(oob_score=True, random_state=0).fit(X, 10 * X[:, 0])
    >>> forest.predict([[0.3, 0.5, 0.5]]).round(1), forest.oob_score_ > 0.99
    (array([3.]), True)
    """

    _: KW_ONLY
    max_features: int | float | str | None = 1.0

    _tree = DecisionTreeRegressor


@documented(ENSEMBLE, TREE, CLASSIFICATION, ATTRIBUTES)
@parameters
class RandomForestClassifier(Forest, EnsembleClassifier):
    """A random forest: the vote of classification trees that are each grown on a resample of the rows.

    Parameters
    ----------
    {n_estimators, criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf}
    {max_features, max_leaf_nodes, min_impurity_decrease, ccp_alpha, categorical_features, monotonic_cst}
    {date_parts}
    {bootstrap, max_samples, scheme, oob_score, loss, keep_members, warm_start, notes}
    {random_state, n_jobs, progress, verbose, voting, shrinkage, class_weight}

    Attributes
    ----------
    {classes_, n_classes_}
    {shrinkage_, oob_decision_function_, oob_score_, oob_error_, oob_curve_, oob_votes_, oob_coverage_}
    {feature_importances_, estimator_, estimators_, estimators_samples_, n_estimators_}
    {expected_value_, n_features_in_, feature_names_in_, encoded_names_, categories_, n_outputs_, seed_, record_}

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).random((500, 3))
    >>> y = np.where(X[:, 0] > X[:, 1], "won", "lost")
    >>> forest = fb.RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> forest.predict([[0.9, 0.2, 0.5]]).tolist(), forest.oob_score_ > 0.9
    (['won'], True)
    """

    _: KW_ONLY
    criterion: str = "gini"
    max_features: int | float | str | None = "sqrt"
    class_weight: ClassWeight = None

    _tree = DecisionTreeClassifier


@documented(ENSEMBLE, TREE, REGRESSION, ATTRIBUTES)
@parameters
class ExtraTreesRegressor(Forest, EnsembleRegressor):
    """Extremely randomised trees: the mean of regression trees whose thresholds are drawn at random.

    By default each tree gets all the rows. Out-of-bag results need ``bootstrap=True``.

    Parameters
    ----------
    {n_estimators, criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf}
    {max_features, max_leaf_nodes, min_impurity_decrease, ccp_alpha, categorical_features, monotonic_cst}
    {date_parts}
    {bootstrap, max_samples, scheme, oob_score, loss, keep_members, warm_start, notes}
    {random_state, n_jobs, progress, verbose, quantiles, shrinkage}

    Attributes
    ----------
    {shrinkage_, oob_prediction_, oob_score_, oob_error_, oob_curve_, oob_votes_, oob_coverage_}
    {feature_importances_, estimator_, estimators_, estimators_samples_, n_estimators_}
    {expected_value_, n_features_in_, feature_names_in_, encoded_names_, categories_, n_outputs_, seed_, record_}

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).random((500, 3))
    >>> forest = fb.ExtraTreesRegressor(random_state=0).fit(X, 10 * X[:, 0])
    >>> forest.predict([[0.3, 0.5, 0.5]]).round(1)
    array([3.])
    """

    _: KW_ONLY
    bootstrap: bool = False
    max_features: int | float | str | None = 1.0

    _tree = ExtraTreeRegressor


@documented(ENSEMBLE, TREE, CLASSIFICATION, ATTRIBUTES)
@parameters
class ExtraTreesClassifier(Forest, EnsembleClassifier):
    """Extremely randomised trees: the vote of classification trees whose thresholds are drawn at random.

    By default each tree gets all the rows. Out-of-bag results need ``bootstrap=True``.

    Parameters
    ----------
    {n_estimators, criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf}
    {max_features, max_leaf_nodes, min_impurity_decrease, ccp_alpha, categorical_features, monotonic_cst}
    {date_parts}
    {bootstrap, max_samples, scheme, oob_score, loss, keep_members, warm_start, notes}
    {random_state, n_jobs, progress, verbose, voting, shrinkage, class_weight}

    Attributes
    ----------
    {classes_, n_classes_}
    {shrinkage_, oob_decision_function_, oob_score_, oob_error_, oob_curve_, oob_votes_, oob_coverage_}
    {feature_importances_, estimator_, estimators_, estimators_samples_, n_estimators_}
    {expected_value_, n_features_in_, feature_names_in_, encoded_names_, categories_, n_outputs_, seed_, record_}

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).random((500, 3))
    >>> y = np.where(X[:, 0] > X[:, 1], "won", "lost")
    >>> forest = fb.ExtraTreesClassifier(random_state=0).fit(X, y)
    >>> forest.predict([[0.9, 0.2, 0.5]]).tolist()
    ['won']
    """

    _: KW_ONLY
    bootstrap: bool = False
    criterion: str = "gini"
    max_features: int | float | str | None = "sqrt"
    class_weight: ClassWeight = None

    _tree = ExtraTreeClassifier
