"""Random forests: bagged trees whose nodes each try a random few of the features."""

from dataclasses import KW_ONLY, replace

from ..inputs.class_weights import ClassWeight
from ..inputs.training import Training
from ..trees.learner import TreeLearner
from ..trees.settings import TreeParameters
from .base import parameters
from .ensemble import Ensemble, EnsembleClassifier, EnsembleRegressor
from .trees import DecisionTreeClassifier, DecisionTreeRegressor


@parameters
class Forest(Ensemble, TreeParameters):
    n_estimators: int | str = 100

    def _member(self) -> DecisionTreeClassifier | DecisionTreeRegressor:
        tree = DecisionTreeClassifier() if self._classifies else DecisionTreeRegressor()
        shared = {name: value for name, value in self._settings().items() if name in vars(tree)}
        return tree.set_params(**{**shared, "random_state": None})

    def _learner(self, training: Training, seed: int, n_members: int) -> TreeLearner:
        return TreeLearner(
            replace(self._tree_settings(training), is_member=True), training, seed, n_members, self.n_jobs
        )


@parameters
class RandomForestRegressor(EnsembleRegressor, Forest):
    """A random forest of exact regression trees. It also takes the parameters of `DecisionTreeRegressor`.

    Parameters
    ----------
    n_estimators : int or "auto"
        The number of trees. "auto" adds them until the out-of-bag `loss` is flat, and keeps their number in
        `n_estimators_`.
    loss : str or callable, optional
        What "auto" watches, as in `prediction_error`. By default, squared error or the Brier score.
    bootstrap : bool
        Whether rows are drawn with replacement.
    max_samples : int or float, optional
        Draws for each tree: a count, or a share of the rows. By default, as many as there are rows.
    scheme : scheme, optional
        Any other way to draw, in place of `bootstrap` and `max_samples`.
    oob_score : bool or callable
        Whether to gather out-of-bag results. A function `metric(y_true, y_pred)` gives `oob_score_`; in a
        weighted fit it is also passed `sample_weight`.
    keep_members : bool
        If False, each tree is dropped once it has voted: there are out-of-bag results, but no predictions.
    warm_start : bool
        Whether `fit` adds trees to those already fitted, which equals one larger fit.
    quantiles : bool
        Whether to keep each leaf's rows, for `predict_quantiles`.
    notes : optional
        Anything to keep in `record_`, such as `{"cutoff": date(2024, 6, 30)}`.
    progress : bool, optional
        Whether to show a progress bar. By default: on a terminal or in a notebook, after 2 s.
    verbose : int
        Above 0, it means `progress=True`.

    Attributes
    ----------
    oob_prediction_ : ndarray
        The mean prediction of the trees that did not see each row; NaN where all did.
    oob_votes_ : ndarray
        How many trees did not see each row. `oob_coverage_` is the share of rows with any.
    oob_score_, oob_error_ : float
        R² and mean squared error over the rows with votes, weighted by `sample_weight`.
    oob_curve_ : ndarray
        `oob_error_` after 1, 2, ... trees.
    seed_ : int
        As `random_state`, it repeats the fit.
    record_ : dict
        The seed, design, settings, versions and fingerprints of the data, ready for `json.dump`.
    """

    _: KW_ONLY
    max_features: int | float | str | None = 1.0


@parameters
class RandomForestClassifier(EnsembleClassifier, Forest):
    """A random forest of exact classification trees. See `RandomForestRegressor` and `DecisionTreeClassifier`.

    Parameters
    ----------
    voting : "soft" or "hard"
        Whether each tree gives its leaf's shares of the classes, or one vote for the largest.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", optional
        "balanced" gives each class the same weight in the whole data, and "balanced_subsample" in each bag.
        Under the ordinary bootstrap, a dict or "balanced" draws a row in proportion to its class's weight,
        but at most twice a bag on average; the rest weighs it in gains and leaves. Leaf sizes then count
        distinct rows. Scores are not weighted.

    Attributes
    ----------
    oob_decision_function_ : ndarray
        Class probabilities from the trees that did not see each row; NaN where all did.
    oob_score_, oob_error_ : float
        Accuracy and error rate over the rows with votes, weighted by `sample_weight`.
    """

    _: KW_ONLY
    criterion: str = "gini"
    max_features: int | float | str | None = "sqrt"
    class_weight: ClassWeight = None
