"""Permutation importance: how each member's out-of-bag loss rises when a feature is shuffled."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.statistics.student import student_quantile

from ..ensembles.bags import require_out_of_bag
from ..ensembles.judging import Judge
from ..ensembles.origins import Bags
from ..ensembles.record import fingerprint_targets, require_same_rows
from ..ensembles.state import EnsembleState
from ..inputs.parameters import RandomState, resolve_seed
from ..inputs.training import Training
from ..metrics.losses import CompiledLoss, LossArgument
from ..parallel.launch import rounds
from ..tables import format_table
from .feature_sets import Features, read_feature_sets
from .shufflers import BATCH_CELLS, make_shuffler

CALL = "oob_permutation_importance"
MOST_SHOWN = 20
FAMILY_LEVEL = 0.05  # The chance that any useless feature is called significant.


@dataclass(frozen=True, repr=False, eq=False)
class PermutationImportance:
    """The rise in a member's out-of-bag `loss` when one feature is shuffled among its out-of-bag rows.

    For a score such as AUC it is the fall, so a larger number is a more important feature in every case. A set
    of columns that were shuffled together counts as one feature. Under the default loss, a tree's rows are
    shuffled at one split at a time.

    Attributes
    ----------
    importances : ndarray of shape (n_features, n_members)
        The rise for each member that left out two rows or more, and has a defined loss on them.
    importances_mean, importances_std : ndarray of shape (n_features,)
        The mean and standard deviation over those members.
    standard_error : ndarray of shape (n_features,)
        The standard error of each mean. It measures how the mean varies with the seed, and not with the data.
    feature_names : tuple of str
        The columns' names, or x0, x1, ..., or the names of the sets.
    loss : str
        The name of the loss.
    sampling_error : ndarray of shape (n_features,) or None
        A standard error that also allows for the sampling of the rows or groups.
    is_significant : ndarray of shape (n_features,) or None
        Whether each mean is above zero, at a level of 5% for all the features together. This and
        `sampling_error` are None in a result that was pickled before they existed.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).random((300, 3))
    >>> y = X[:, 1] + 3 * X[:, 2]
    >>> fb.RandomForestRegressor(random_state=0).fit(X, y).oob_permutation_importance(X, y).ranking
    array([2, 1, 0])
    """

    importances: Floats
    importances_mean: Floats
    importances_std: Floats
    standard_error: Floats
    feature_names: tuple[str, ...]
    loss: str
    _change: str = "rise"
    sampling_error: Floats | None = None
    is_significant: Array | None = None

    @property
    def ranking(self) -> Ints:
        """The features, from the most important."""
        return np.argsort(-self.importances_mean, kind="stable")

    def _describe_errors(self) -> tuple[str, Floats, Array]:
        """The name and sizes of the errors to show, and the features to mark."""
        if self.sampling_error is None or self.is_significant is None:
            return "standard error", self.standard_error, np.zeros(len(self.feature_names), bool)
        return "sampling error", self.sampling_error, self.is_significant

    def __repr__(self) -> str:
        shown, n_hidden = self.ranking[:MOST_SHOWN], len(self.feature_names) - MOST_SHOWN
        title, errors, is_marked = self._describe_errors()
        marks = np.where(is_marked, "significant", "").tolist()
        rows = [(self.feature_names[k], self.importances_mean[k], errors[k], marks[k]) for k in shown]
        return (
            f"PermutationImportance: {self._change} in out-of-bag {self.loss}, "
            f"over {self.importances.shape[1]} members\n"
            + format_table([("feature", "mean", title, ""), *rows])
            + f"\n  and {n_hidden:,} more" * (n_hidden > 0)
        )


def permutation_importance(
    state: EnsembleState,
    X: Any,
    table: Any,
    y: Any,
    loss: LossArgument,
    features: Features,
    response: str,
    random_state: RandomState,
    n_jobs: int | None,
    progress: bool | None,
) -> PermutationImportance:
    """`table` is X as the state's schema reads it."""
    members, bags, sets = state.kept_members(), state.bags(CALL), read_feature_sets(features, state.schema)
    require_out_of_bag(bags.design, CALL)
    training = _read_again(state, table, y)
    seed = state.seed if random_state is None else resolve_seed(random_state)
    judge = Judge.of_ensemble(loss, response, training, state.estimator, bags.design)
    metric, training = judge.metric, _weigh_out_of_bag(judge, bags, n_jobs)
    is_default = loss is None and isinstance(metric, CompiledLoss)
    shuffler = make_shuffler(
        members, X, training, None if is_default else metric, sets, bags.design, seed, n_jobs
    )
    parts, influences = [], np.zeros((shuffler.n_folds, len(sets.names)))
    is_weighed = True if training.weights is None else training.weights > 0
    for start, stop in rounds(0, len(members), shuffler.step, progress, "member"):
        out_of_bag = bags.out_of_bag(start, stop, n_jobs) & is_weighed
        for rise, own in zip(shuffler.rises(start, out_of_bag.view(np.uint8)), out_of_bag, strict=True):
            if np.count_nonzero(own) > 1 and not np.isnan(rise.mean).any():
                parts.append(rise.mean)
                influences += rise.influences
    if len(parts) < 2:
        raise ValueError(
            "oob_permutation_importance needs two members that each leave out two rows or more, on which the "
            "loss is defined. Raise n_estimators, or lower max_samples"
        )
    rises = np.array(parts)
    spread, error = _measure_spread(rises, influences / len(rises))
    level = student_quantile(-NormalDist().inv_cdf(FAMILY_LEVEL / len(sets.names)), shuffler.n_folds - 1.0)
    change = "worsening" if metric.is_two_sided else "fall" if metric.is_maximised else "rise"
    return PermutationImportance(
        importances=rises.T,
        importances_mean=rises.mean(axis=0),
        importances_std=spread,
        standard_error=spread / math.sqrt(len(rises)),
        feature_names=sets.names,
        loss=metric.title,
        _change=change,
        sampling_error=error,
        is_significant=rises.mean(axis=0) > level * error,
    )


def _measure_spread(rises: Floats, influences: Floats) -> tuple[Floats, Floats]:
    """The standard deviation over the members, and the standard error of their mean.

    The folds' influences give the variance that comes from the rows that were scored. Those rows also trained other
    members. A useless feature's importance is a sum over pairs of rows, which that doubles the variance of. Where
    the members differ by more, their variance takes the place of the second half.
    """
    unit, n_folds = np.abs(rises).max() or 1.0, len(influences)  # The unit keeps squares in range.
    spread = (rises / unit).std(axis=0, ddof=1)
    of_rows = ((influences / unit) ** 2).sum(axis=0) * n_folds / (n_folds - 1)
    return unit * spread, unit * np.sqrt(of_rows + np.maximum(of_rows, spread**2 / len(rises)))


def _weigh_out_of_bag(judge: Judge, bags: Bags, n_jobs: int | None) -> Training:
    """A class that is drawn more often is left out less often, and must make up for that to keep its weight."""
    judged = judge.judged
    if judge.factors is None:
        return judged
    n_times_out, step = np.zeros(len(judge.factors)), max(BATCH_CELLS // len(judge.factors), 1)
    for start, stop in rounds(0, bags.n_members, step, False, "member"):
        n_times_out += bags.out_of_bag(start, stop, n_jobs).sum(axis=0)
    classes = np.unique(judged.targets, axis=0, return_inverse=True)[1].ravel()
    means = np.bincount(classes, n_times_out) / np.bincount(classes)
    return replace(judged, weights=judged.weights / np.where(means > 0, means, 1)[classes])


def _read_again(state: EnsembleState, table: Any, y: Any) -> Training:
    """The data of the fit, as far as its fingerprints can tell."""
    require_same_rows(state.record, table, CALL)
    training = Training.with_targets(
        state.schema,
        table,
        y,
        state.sample_weight,
        classify=state.classes is not None,
        is_survival=state.is_survival,
    )
    if (
        fingerprint_targets(training) != state.record["data"]["y"]
        or training.n_outputs != state.members.n_outputs
    ):
        raise ValueError(
            f"y differs from the one that the model was fitted on. {CALL} needs the training rows, in their order"
        )
    return training
