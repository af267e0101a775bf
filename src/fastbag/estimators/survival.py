"""Survival trees and forests, for times to an event of which some are censored."""

import math
from dataclasses import KW_ONLY
from typing import ClassVar

from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Floats

from ..docstrings import documented, entries
from ..ensembles.survival import predict_curves, predict_curves_out_of_bag
from ..inputs.features import CategoricalFeatures
from ..inputs.parameters import RandomState
from ..inputs.rows import check_alignment, check_sample_weight
from ..inputs.training import Training
from ..metrics.registry import BY_NAME
from ..metrics.targets import Targets
from ..trees.monotonic import MonotonicConstraints
from ..trees.settings import TreeParameters, TreeSettings, resolve_settings
from .attributes import Fitted, ReadOnly
from .base import Estimator
from .forests import Forest
from .glossary import ARGUMENTS, ATTRIBUTES, ENSEMBLE, TREE
from .parameters import parameters
from .resampled import oob_outputs
from .trees import SingleTree

SURVIVAL = entries("""
    min_samples_split : int or float, default 6
        The fewest copies of rows in a node that is split. A float is a share of the rows of X.
    min_samples_leaf : int or float, default 5
        The fewest copies of rows in a leaf. A float is a share of the rows of X. In a bag, five copies are about
        the three distinct rows that scikit-survival asks for.
    max_features : int, float, {"sqrt", "log2"} or None
        How many features each node tries, or what share of them. The default is "sqrt" in a forest, and all in a
        single tree.
    times : float or array-like of shape (n_times,), optional
        The times at which to read the curves, in any order. By default, `unique_times_`. A curve has its new value
        at the time of an event, and is flat after the last.
    oob_prediction_ : ndarray of shape (n_rows,)
        The mean risk score from the trees that did not see each training row, or NaN where all did.
    oob_score_ : float
        Harrell's C of those scores, weighted by `sample_weight`.
    oob_error_ : float
        1 minus Harrell's C.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the variance of a tree's risk scores, averaged over the trees. It favours features
        with many values.
    """)


@parameters
class SurvivalModel(Estimator):
    """It has those of a tree's parameters that mean something without an impurity."""

    criterion: ClassVar[str] = "log_rank"
    min_impurity_decrease: ClassVar[float] = 0.0
    ccp_alpha: ClassVar[float] = 0.0
    monotonic_cst: ClassVar[MonotonicConstraints] = None
    _: KW_ONLY
    min_samples_split: int | float = 6
    min_samples_leaf: int | float = 5
    categorical_features: CategoricalFeatures = "from_dtype"

    _classifies = False

    unique_times_ = ReadOnly[Floats](lambda state: state.members.times.copy())

    def _read_columns(self, X: object, y: object, sample_weight: ArrayLike | None) -> Training:
        choice = self.categorical_features
        return Training.read(
            X,
            y,
            sample_weight,
            classify=False,
            is_survival=True,
            categorical_features=choice,
            loop=self._loop,
        )

    def __sklearn_tags__(self) -> object:
        tags = super().__sklearn_tags__()
        tags.estimator_type = tags.regressor_tags = None
        return tags

    @documented(ARGUMENTS)
    def predict(self, X: object) -> Floats:
        """Predict each row's risk score, which is higher where the event comes sooner.

        It is the sum of the row's cumulative hazard over the distinct times of the training events.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows,)
            The scores.

        Raises
        ------
        {NotFittedError, ValueError, TypeError}
        """
        return self._outputs(self._fitted(), X)[:, 0]

    @documented(ARGUMENTS)
    def score(self, X: object, y: object, sample_weight: ArrayLike | None = None) -> float:
        """Harrell's C of the risk scores for X.

        Parameters
        ----------
        {X, y, sample_weight}

        Returns
        -------
        float
            Of the pairs of rows in which one is known to have its event first, the share in which that one has the
            higher score. Chance gives 0.5.

        Raises
        ------
        {NotFittedError, ValueError, TypeError}
        """
        check_alignment(X, y=y, sample_weight=sample_weight)
        risks = self.predict(X)
        weights = check_sample_weight(sample_weight, len(risks))
        targets = Targets.read("y", y, len(risks), None, weights, is_survival=True)
        metric = BY_NAME["c_index"]
        if math.isnan(score := metric.overall(targets, risks[:, None])):
            raise ValueError(f"{metric.title} is undefined, since {metric.undefined}")
        return score

    @documented(ARGUMENTS, SURVIVAL)
    def predict_survival_function(self, X: object, times: ArrayLike | None = None) -> Floats:
        """Predict each row's chance of having had no event by each time.

        It is the mean of the Kaplan-Meier curves of the leaves that the row reaches.

        Parameters
        ----------
        {X, times}

        Returns
        -------
        ndarray of shape (n_rows, n_times), or (n_rows,) for one time that is not in a list
            The chances.

        Raises
        ------
        {NotFittedError, ValueError, TypeError}
        """
        state = self._fitted()
        return predict_curves(state, self._read(state, X), times, True, self.n_jobs)

    @documented(ARGUMENTS, SURVIVAL)
    def predict_cumulative_hazard_function(self, X: object, times: ArrayLike | None = None) -> Floats:
        """Predict each row's cumulative hazard at each time.

        It is the mean of the Nelson-Aalen curves of the leaves that the row reaches.

        Parameters
        ----------
        {X, times}

        Returns
        -------
        ndarray of shape (n_rows, n_times), or (n_rows,) for one time that is not in a list
            The cumulative hazards.

        Raises
        ------
        {NotFittedError, ValueError, TypeError}
        """
        state = self._fitted()
        return predict_curves(state, self._read(state, X), times, False, self.n_jobs)


@documented(TREE, ATTRIBUTES, SURVIVAL)
@parameters
class SurvivalTree(SurvivalModel, TreeParameters, SingleTree):
    """A tree for censored times, whose every split has the largest log-rank statistic of all thresholds.

    y is a structured array or two columns: whether the event happened, and the time.

    Parameters
    ----------
    {max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, max_features, max_leaf_nodes}
    {categorical_features, date_parts, random_state, n_jobs}

    Attributes
    ----------
    {unique_times_, tree_, feature_importances_}
    {expected_value_, n_features_in_, feature_names_in_, encoded_names_, categories_, n_outputs_, seed_}

    Examples
    --------
    Without a split, it gives the Kaplan-Meier curve of all the rows.

    >>> import fastbag as fb
    >>> y = [(True, 2), (False, 3), (True, 5), (False, 8)]
    >>> fb.SurvivalTree(max_depth=0).fit([[0]] * 4, y).predict_survival_function([[0]], [1, 2, 6])
    array([[1.   , 0.75 , 0.375]])
    """

    _: KW_ONLY
    random_state: RandomState = None
    n_jobs: int | None = None

    splitter = "best"

    def _resolve(self, training: Training, n_features: int | None = None) -> TreeSettings:
        return resolve_settings(self, self.splitter, training, n_features)


@documented(ENSEMBLE, TREE, ATTRIBUTES, SURVIVAL)
@parameters
class RandomSurvivalForest(SurvivalModel, Forest):
    """A random survival forest: the mean curve of log-rank trees that are each grown on a resample of the rows.

    y is a structured array or two columns: whether the event happened, and the time at which it did or at which the
    row was last seen. SHAP values, partial dependence and exports are those of the risk score that `predict` gives.

    Parameters
    ----------
    {n_estimators, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, max_features}
    {max_leaf_nodes, categorical_features, bootstrap, max_samples, scheme, oob_score, loss, keep_members}
    {date_parts, warm_start, notes, random_state, n_jobs, progress, verbose}

    Attributes
    ----------
    {unique_times_, oob_prediction_, oob_score_, oob_error_, oob_curve_, oob_votes_, oob_coverage_}
    {feature_importances_, estimator_, estimators_, estimators_samples_, n_estimators_}
    {expected_value_, n_features_in_, feature_names_in_, encoded_names_, categories_, n_outputs_, seed_, record_}

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((500, 3))
    >>> lifetime = rng.exponential(np.exp(3 * X[:, 0]))
    >>> y = np.column_stack([lifetime <= 10, np.minimum(lifetime, 10)])
    >>> forest = fb.RandomSurvivalForest(oob_score=True, random_state=0).fit(X, y)
    >>> frail, sturdy = forest.predict_survival_function([[0.1, 0.5, 0.5], [0.9, 0.5, 0.5]], 5)
    >>> bool(frail < 0.3 < sturdy), forest.oob_score_ > 0.65
    (True, True)
    """

    _: KW_ONLY
    max_features: int | float | str | None = "sqrt"

    _tree = SurvivalTree  # type: ignore[assignment]

    oob_prediction_ = Fitted[Floats](oob_outputs)

    @documented(ARGUMENTS, SURVIVAL)
    def oob_survival_function(self, X: object, times: ArrayLike | None = None) -> Floats:
        """Predict each training row's survival function from the trees whose bags left it out.

        These are the curves to compare with what happened. X must be that of the fit.

        Parameters
        ----------
        {X, times}

        Returns
        -------
        ndarray
            In the shape that `predict_survival_function` gives, with NaN for a row that was in every bag.

        Raises
        ------
        {NotFittedError}
        ValueError
            If the bags leave no row out, X differs from the fit's, or a time is negative or missing.
        """
        state = self._fitted()
        return predict_curves_out_of_bag(state, self._read(state, X), times, self.n_jobs)
