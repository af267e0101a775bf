"""`select_features`: the features whose importance beats that of shuffled copies of X."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints

from ..docstrings import documented
from ..estimators.bagging import Bagging
from ..estimators.base import Estimator
from ..estimators.forests import Forest
from ..estimators.resampled import ResampledModel
from ..evaluation.result import FRAME
from ..foreign.conventions import check_learner, clone, configure, parameters_named, weight_keyword
from ..foreign.table import ForeignSchema
from ..inputs.features import Schema, matrix_of
from ..inputs.parameters import RandomState, check_integer, check_real, is_integer, resolve_seed
from ..inputs.rows import check_alignment
from ..inputs.sparse import is_sparse
from ..parallel.launch import rounds
from ..sampling.schemes import Blocks, Scheme
from ..sampling.units import Units
from ..tables import format_table, library_of, make_frame
from ..trees.settings import count_of_features
from .fits import seeded

MOST_SHOWN = 20
TRIES_AT_THE_ROOT = 12  # Of each column, in one forest. With fewer, the luck of the draws hides weak ones.
FEWEST_RESAMPLES, MOST_RESAMPLES = 20, 10**6
RESAMPLES_A_RATE = 3  # Over the false discovery rate. With under 1, a lone feature could never be selected.


@dataclass(frozen=True, repr=False, eq=False)
class FeatureSelection:
    """The result of `select_features`: which columns of X are related to y.

    Attributes
    ----------
    support : ndarray of shape (n_features,)
        Whether each column is selected.
    p_values : ndarray of shape (n_features,)
        For each column, about the chance that one unrelated to y would beat its shadows by as much.
    q_values : ndarray of shape (n_features,)
        The lowest false discovery rate at which each column would be selected.
    importances : ndarray of shape (n_features,)
        Each column's mean importance less that of its shadows, in units of the total importance of X.
    feature_names : tuple of str
        The columns' names, or x0, x1, ...
    false_discovery_rate : float
        The rate that was asked for.
    n_resamples : int
        The number of fits.
    seed : int
        The `random_state` that repeats the result.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).normal(size=(200, 4))
    >>> fb.select_features(fb.RandomForestRegressor(20), X, X[:, 1] + X[:, 3], random_state=0).selected
    ('x1', 'x3')
    """

    support: Array
    p_values: Floats
    q_values: Floats
    importances: Floats
    feature_names: tuple[str, ...]
    false_discovery_rate: float
    n_resamples: int
    seed: int
    _library: str | None = None

    @property
    def selected(self) -> tuple[str, ...]:
        """The names of the selected columns, in their order in X."""
        return tuple(self.feature_names[k] for k in np.flatnonzero(self.support))

    @documented(FRAME)
    def to_frame(self, library: str | None = None) -> Any:
        """Make a data frame with a row for each column of X, in their order.

        Parameters
        ----------
        {library}

        Returns
        -------
        data frame
            Its columns are ``importance``, ``p_value``, ``q_value`` and ``selected``. The feature's name is the
            index in pandas, and the first column in other libraries.

        Raises
        ------
        {ImportError, ValueError}
        """
        figures = {
            "importance": self.importances,
            "p_value": self.p_values,
            "q_value": self.q_values,
            "selected": self.support,
        }
        return make_frame({"feature": self.feature_names}, figures, library, self._library)

    def __repr__(self) -> str:
        n_features = len(self.support)
        shown = np.lexsort((-self.importances, self.p_values))[:MOST_SHOWN]
        marks = np.where(self.support, "selected", "").tolist()
        rows = [
            (self.feature_names[k], self.importances[k], self.p_values[k], self.q_values[k], marks[k])
            for k in shown
        ]
        lines = [
            f"FeatureSelection: {self.support.sum():,} of {n_features:,} features at a false discovery rate of "
            f"{self.false_discovery_rate:g}, from {self.n_resamples:,} fits, seed {self.seed}",
            format_table([("feature", "importance", "p-value", "q-value", ""), *rows], digits=3),
        ]
        if n_features > MOST_SHOWN:
            lines.append(f"  and {n_features - MOST_SHOWN:,} more, which to_frame() lists")
        return "\n".join(lines)


@documented()
def select_features(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    false_discovery_rate: float = 0.1,
    n_resamples: int | None = None,
    scheme: Scheme | None = None,
    groups: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    draw_weight: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> FeatureSelection:
    """Find all the columns of X that are related to y, with a limit on the share of false discoveries.

    Each fit is given X beside its *shadow*, a copy whose rows are shuffled. The shadow keeps the columns'
    distributions and their correlations with one another, so it shows how important they would be by chance. Each
    column's p-value comes from those of all the shadows, and Benjamini and Hochberg's rule selects among them.

    A column that is related to y only through another is selected too, as is a copy of a selected one. With
    `groups`, the shadow moves whole groups. Under `Blocks`, it is the series shifted in a circle.

    Parameters
    ----------
    estimator : estimator
        A forest, or any learner that has ``feature_importances_`` once it is fitted. Copies of it are fitted,
        without any monotonic constraints. One of fastbag's forests gets more trees if X is too wide for its own
        number. Its ``random_state``, ``scheme`` and ``n_jobs`` hold unless they are given
        here.
    X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
        The features. Another library's learner is given their categories and times as numbers.
    y : array-like
        The targets, as the estimator takes them.
    false_discovery_rate : float, default 0.1
        The largest share of the selected columns that may, on average, be unrelated to y.
    n_resamples : int, optional
        The number of fits, each with a new shadow. The default is 3 over the rate, and at least 20.
    {scheme, groups, strata, draw_weight, sample_weight, random_state, n_jobs, progress}

    Returns
    -------
    FeatureSelection
        A mask of the selected columns, and each column's p-value.

    Raises
    ------
    ValueError
        If the data is invalid, the rate is not between 0 and 1, or `n_resamples` is too few for that rate.
    TypeError
        If the estimator has no ``feature_importances_``.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> X = np.random.default_rng(0).normal(size=(200, 4))
    >>> fb.select_features(fb.RandomForestClassifier(20), X, X[:, 2] > 0, random_state=0).support
    array([False, False,  True, False])
    """
    check_learner(estimator)
    rate = check_real(
        "false_discovery_rate", false_discovery_rate, low=RESAMPLES_A_RATE / MOST_RESAMPLES, high=1
    )
    n_resamples = _count_resamples(n_resamples, rate)
    check_alignment(
        X, y=y, groups=groups, strata=strata, draw_weight=draw_weight, sample_weight=sample_weight
    )
    schema, matrix = _encode(estimator, X, y)
    template = _prepare(estimator, schema, scheme, n_jobs)
    seed = resolve_seed(getattr(template, "random_state", None) if random_state is None else random_state)
    keywords: dict[str, Any] = {} if sample_weight is None else {weight_keyword(template): sample_weight}
    if isinstance(template, ResampledModel):
        keywords |= {"groups": groups, "strata": strata, "draw_weight": draw_weight}
    elif not (strata is None and draw_weight is None and isinstance(scheme, Blocks | None)):
        raise ValueError(
            "strata, draw_weight and any scheme but Blocks would do nothing, since only fastbag's ensembles draw rows"
        )

    rng, importances = np.random.default_rng(seed), np.empty((2, n_resamples, schema.n_features))
    is_series = isinstance(getattr(template, "scheme", scheme), Blocks)
    shuffles = _shuffle_rows(Units(matrix.shape[0], groups, None, None), is_series, n_resamples, rng)
    for (fit, _), donors in zip(rounds(0, n_resamples, 1, progress, "fit"), shuffles, strict=True):
        model = seeded(template, int(rng.integers(2**63)))
        model.fit(_add_shadow(matrix, donors), y, **keywords)
        if not hasattr(model, "feature_importances_"):
            raise TypeError(f"select_features needs feature_importances_, which a fitted {estimator!r} lacks")
        halves = np.split(np.asarray(model.feature_importances_), 2)
        importances[:, fit] = [schema.sum_by_owner(half) for half in halves]

    # X is in every fit. In shares of the whole, its own luck would also lower the shadows, and so count twice.
    totals = importances[0].sum(axis=1, keepdims=True)
    real, shadows = importances / np.where(totals > 0, totals, 1)
    p_values = _find_p_values(real.mean(axis=0), shadows)
    q_values = _adjust(p_values)
    excess = real.mean(axis=0) - shadows.mean(axis=0)
    return FeatureSelection(
        q_values <= rate,
        p_values,
        q_values,
        excess,
        schema.list_names(),
        rate,
        n_resamples,
        seed,
        library_of(X),
    )


def _count_resamples(given: int | None, rate: float) -> int:
    if given is None:
        return max(math.ceil(RESAMPLES_A_RATE / rate), FEWEST_RESAMPLES)
    count = check_integer("n_resamples", given, low=2, high=MOST_RESAMPLES)
    if count < (needed := math.ceil(1 / rate)):
        raise ValueError(
            f"n_resamples must be at least {needed} for a false_discovery_rate of {rate:g}, got {count}"
        )
    return count


def _encode(estimator: Any, X: Any, y: Any) -> tuple[Schema, Any]:
    """The columns of X, and a dense or sparse matrix of the encoded ones."""
    training = estimator._read_training(X, y, None) if isinstance(estimator, Estimator) else None
    if training is None or isinstance(training.schema, ForeignSchema):
        schema, table = Schema.learn(X)
    else:
        schema, table = training.schema, training.table
    if not schema.is_sparse:
        return schema, matrix_of(table)
    from scipy.sparse import csr_matrix

    entries: Any = table
    return schema, csr_matrix(
        (entries.values, entries.features, entries.starts), (table.n_rows, table.n_features)
    )


def _prepare(estimator: Any, schema: Schema, scheme: Scheme | None, n_jobs: int | None) -> Any:
    """A copy of the estimator for the encoded columns and their shadows."""
    settings: dict[str, Any] = dict.fromkeys(parameters_named(estimator, "monotonic_cst"))
    if isinstance(estimator, Estimator):
        sizes = () if schema.n_categories is None else np.tile(schema.n_categories, 2)
        categorical = np.flatnonzero(sizes).tolist()
        if isinstance(estimator, Bagging):  # Its default tree must be there to take a parameter.
            estimator = clone(estimator).set_params(estimator=estimator._estimator())
        settings |= dict.fromkeys(parameters_named(estimator, "categorical_features"), categorical)
        settings |= {} if n_jobs is None else {"n_jobs": n_jobs}
    if isinstance(estimator, ResampledModel):
        settings |= {"progress": False} | ({} if scheme is None else {"scheme": scheme})
    if isinstance(estimator, Forest) and is_integer(estimator.n_estimators):
        width = 2 * schema.n_encoded
        n_needed = math.ceil(TRIES_AT_THE_ROOT * width / count_of_features(estimator.max_features, width))
        settings["n_estimators"] = max(int(estimator.n_estimators), n_needed)
    return configure(clone(estimator), settings)


def _shuffle_rows(units: Units, is_series: bool, n_shadows: int, rng: np.random.Generator) -> Iterator[Ints]:
    """For each shadow, the row whose features each row takes. Rows that are alike in X must be alike in it too.

    The rows of a group take those of one other group in turn, and start again if that one is smaller.
    """
    starts, sizes = units.member_bounds[:-1], units.n_members
    places = units.places - starts[units.numbers]
    for shadow in range(1, n_shadows + 1):
        if is_series:
            yield np.roll(np.arange(units.n_rows), shadow * units.n_rows // (n_shadows + 1))
        else:
            donors = rng.permutation(units.n_units)[units.numbers]
            yield units.members[starts[donors] + places % sizes[donors]]


def _add_shadow(matrix: Any, donors: Ints) -> Any:
    if not is_sparse(matrix):
        return np.hstack([matrix, matrix[donors]])
    from scipy.sparse import hstack

    return hstack([matrix, matrix[donors]], "csr")


def _find_p_values(real: Floats, shadows: Floats) -> Floats:
    """The share of all the shadows that stand out from their column's others as far as each real importance does.

    A column with many values gains more by chance and varies more, so an excess is taken relative to its shadows'
    mean. The mean of all the shadows is added to that, or a column that is seldom split would decide the tail.
    """
    means, floor = shadows.mean(axis=0), shadows.mean() or 1.0
    of_others = (shadows.sum(axis=0) - shadows) / (len(shadows) - 1)
    null = np.sort((shadows - of_others) / (of_others + floor), axis=None)
    n_as_large = len(null) - null.searchsorted((real - means) / (means + floor))
    return (1.0 + n_as_large) / (1 + len(null))


def _adjust(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's adjusted p-values."""
    order, adjusted = np.argsort(-p_values), np.empty(len(p_values))
    ranks = np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum.accumulate(p_values[order] * len(order) / ranks)
    return adjusted
