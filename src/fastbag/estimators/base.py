"""What every model shares: its parameters, its state, and the calls that read any trees in that."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.trees.table import Table

from ..docstrings import documented, entries
from ..ensembles.prediction import decide, mean_outputs
from ..ensembles.state import ModelState
from ..exports.explanation import explain
from ..exports.onnx import to_onnx
from ..exports.shap import to_shap
from ..exports.treelite import to_treelite
from ..inputs.features import CategoricalFeatures, encoded_matrix
from ..inputs.rows import check_alignment
from ..inputs.training import Training
from ..inspection.background_shap import background_shap_values
from ..inspection.grids import GridSettings
from ..inspection.partial_dependence import PartialDependence, partial_dependence
from ..inspection.proximity import proximity
from ..inspection.shap import expected_value, shap_interaction_values, shap_values
from ..inspection.structure import impurity_importances
from ..inspection.summary import summarise
from ..parallel.launch import launch_calls
from ..storage.values import Request
from ..trees.settings import add_date_parts
from . import routing, saving
from .attributes import Fitted, ReadOnly
from .errors import not_fitted
from .glossary import ARGUMENTS
from .parameters import constructor_defaults, declared_parameters

if TYPE_CHECKING:
    from onnx import ModelProto
    from scipy.sparse import csr_matrix

_BACKGROUND = entries("""
    background : array-like, data frame, dict or sparse matrix of shape (n_background, n_features), optional
        Rows whose values stand in for those of an unknown feature, which gives interventional SHAP values. All
        are used, and about 100 are usual. By default, an unknown feature follows the training weight down the trees.
    """)


def _feature_names(state: ModelState) -> Array:
    if state.schema.names is None:
        raise AttributeError("feature_names_in_ needs a fit on columns with names")
    return np.array(state.schema.names, object)


class Estimator:
    """A model is its parameters and `_state`, which `fit` replaces whole.

    Each call reads `_state` once, so a fit on another thread cannot show it parts of two models.
    """

    _classifies: ClassVar[bool]
    _is_ensemble: ClassVar[bool] = False
    _state: ModelState | None = None
    n_jobs: int | None

    n_features_in_ = Fitted[int](lambda state: state.schema.n_features)
    feature_names_in_ = Fitted(_feature_names)
    encoded_names_ = ReadOnly[Array](lambda state: np.array(state.schema.list_encoded_names(), object))
    categories_ = ReadOnly[list[tuple[Any, ...] | None]](lambda state: state.schema.list_categories())
    n_outputs_ = Fitted[int](lambda state: state.n_targets)
    seed_ = Fitted[int](lambda state: state.seed)
    feature_importances_ = ReadOnly[Floats](lambda state: impurity_importances(state).copy())

    def _fitted(self) -> ModelState:
        if (state := self._state) is None:
            raise not_fitted(f"This {type(self).__name__} is not fitted yet: call fit first")
        return state

    def _set_state(self, state: ModelState) -> Self:
        """The last step of a fit, so that one which fails changes nothing."""
        for name in [
            name for name in vars(self).copy() if isinstance(getattr(type(self), name, None), Fitted)
        ]:
            vars(self).pop(name, None)
        self._state = state
        return self

    def _read_training(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Training:
        return add_date_parts(self._read_columns(X, y, sample_weight), self, self._is_ensemble)

    def _read_columns(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Training:
        choice: CategoricalFeatures = getattr(self, "categorical_features", "from_dtype")
        return Training.read(
            X, y, sample_weight, classify=self._classifies, categorical_features=choice, loop=self._loop
        )

    def _read(self, state: ModelState, X: Any) -> Table:
        return state.schema.read(X, type(self).__name__, self._loop)

    def _read_beside(self, state: ModelState, name: str, rows: object) -> Table | None:
        """An optional second table, which errors must not blame on X."""
        try:
            return None if rows is None else self._read(state, rows)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{name} must be rows that could be passed as X. {error}") from None

    def _loop(self, call: Callable[[int], None], features: Sequence[int], feature_ns: float) -> None:
        launch_calls(call, features, feature_ns, self.n_jobs)

    def _votes_hard(self) -> bool:
        return False

    def _progress(self) -> bool | None:
        return None

    def _outputs(self, state: ModelState, X: Any) -> Floats:
        return mean_outputs(state, self._read(state, X), self._votes_hard(), self.n_jobs)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters of the constructor.

        Parameters
        ----------
        deep : bool, default True
            Whether to add the parameters of nested estimators, under names such as ``estimator__max_depth``.

        Returns
        -------
        dict
            Each parameter's value, by name.
        """
        params = {name: getattr(self, name) for name in constructor_defaults(cast(type, type(self)))}
        for name, value in list(params.items()):
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                params.update({f"{name}__{inner}": item for inner, item in value.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Change parameters. Their values are checked by the next `fit`.

        Parameters
        ----------
        **params
            The new values, named as `get_params` names them.

        Returns
        -------
        self
            The model itself.

        Raises
        ------
        ValueError
            If the model has no parameter of one of the names.
        """
        known = declared_parameters(self) | self.get_params(deep=False)
        for key in params:
            if key.partition("__")[0] not in known:
                raise ValueError(f"{type(self).__name__} has no parameter {key!r}; it has {', '.join(known)}")
        for key in sorted(params, key=lambda key: "__" in key):
            name, _, inner = key.partition("__")
            if not inner:
                setattr(self, name, params[key])
            elif hasattr(getattr(self, name), "set_params"):
                getattr(self, name).set_params(**{inner: params[key]})
            else:
                raise ValueError(f"cannot set {key!r}: {name} is {getattr(self, name)!r}")
        return self

    def __repr__(self) -> str:
        defaults = constructor_defaults(cast(type, type(self)))
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        changed = (f"{name}={text}" for name, text in shown.items() if text != repr(defaults.get(name, ...)))
        return f"{type(self).__name__}({', '.join(changed)})"

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        return summarise(repr(self), self._state, getattr(self, "oob_score", False))

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier" if self._classifies else "regressor",
            target_tags=TargetTags(required=True, multi_output=True),
            classifier_tags=ClassifierTags(multi_label=True) if self._classifies else None,
            regressor_tags=None if self._classifies else RegressorTags(),
            input_tags=InputTags(allow_nan=True, sparse=True),
        )

    def _more_tags(self) -> dict[str, Any]:
        """The tags, as scikit-learn reads them before 1.6."""
        return {"allow_nan": True, "multioutput": True, "multilabel": self._classifies, "requires_y": True}

    @documented(routing.GLOSSARY)
    def set_fit_request(self, **requests: Request) -> Self:
        """Tell scikit-learn's meta-estimators which arguments to pass on to `fit`.

        {request_sections}
        """
        routing.change_requests(self, "fit", requests)
        return self

    @documented(routing.GLOSSARY)
    def set_score_request(self, **requests: Request) -> Self:
        """Tell scikit-learn's meta-estimators which arguments to pass on to `score`.

        {request_sections}
        """
        routing.change_requests(self, "score", requests)
        return self

    def get_metadata_routing(self) -> Any:
        """The arguments that the model wants scikit-learn's meta-estimators to pass on to it.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
            The requests of `fit` and `score`.
        """
        return routing.describe_routing(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file of plain arrays and JSON, which `fastbag.load` reads.

        Parameters
        ----------
        path : str or path-like
            The file. If one is there already it keeps its owner and mode, and a failure leaves it whole.

        Raises
        ------
        TypeError
            If the model holds code, such as another library's learners. Pickle it instead.
        OSError
            If the file is read-only, or cannot be written.
        """
        saving.save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        return saving.to_pickle(self)

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        saving.from_pickle(self, pickled)

    @documented(ARGUMENTS)
    def encode(self, X: Any) -> Floats:
        """X as the numbers that the trees compare, and that exported models take.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows, n_encoded)
            A category is its position in `categories_`, a time is in seconds, and NaN is missing or unseen. The
            columns of X are followed by any parts of dates, as `encoded_names_` lists them.

        Raises
        ------
        {NotFittedError}
        ValueError
            If X is sparse or has other columns, or the model has none of fastbag's trees.
        """
        state = self._fitted()
        state.trees("encode")
        return encoded_matrix(self._read(state, X))

    @documented(ARGUMENTS)
    def predict_encoded(self, X: Any) -> Any:
        """Predict from rows that `encode` gave.

        It lets tools that take only numbers, such as SHAP's explainers, call a model with categories or times.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_encoded)
            The encoded rows.

        Returns
        -------
        ndarray
            What `predict` gives, or a classifier's probabilities. Those of several outputs lie side by side.

        Raises
        ------
        {NotFittedError}
        ValueError
            If X holds what `encode` cannot have given, or the model has none of fastbag's trees.
        """
        state = self._fitted()
        state.trees("predict_encoded")
        table = state.schema.read_encoded(X, type(self).__name__)
        outputs = mean_outputs(state, table, self._votes_hard(), self.n_jobs)
        return outputs if self._classifies else decide(None, outputs)

    @property
    def expected_value_(self) -> Any:
        """The prediction that `shap_values` start from: the mean of the leaves, by their training weight.

        It is a float for a regressor with one output, and otherwise an array with one for each output or class.
        """
        return expected_value(self._fitted(), self._votes_hard(), self.n_jobs)

    @documented(ARGUMENTS, _BACKGROUND)
    def shap_values(self, X: Any, background: object = None) -> Floats:
        """How much each feature adds to each row's prediction, by exact TreeSHAP.

        A row's values add up to `predict`, or to a classifier's `predict_proba`, less `expected_value_`. With a
        background, they add up to that less the mean prediction for the background.

        Parameters
        ----------
        {X, background}

        Returns
        -------
        ndarray of shape (n_rows, n_features) or (n_rows, n_features, n_outputs)
            The last axis has a regressor's several outputs, or a classifier's classes. Those of several columns
            of y lie end to end.

        Raises
        ------
        {NotFittedError}
        ValueError
            If the rows have other columns, the model has none of fastbag's trees, or the result would have
            over 2**31 values.

        Examples
        --------
        >>> import fastbag as fb
        >>> tree = fb.DecisionTreeRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 10, 11])
        >>> tree.expected_value_, tree.shap_values([[1, 0]])
        (5.5, array([[ 5. , -0.5]]))
        >>> tree.shap_values([[1, 0]], background=[[0, 0]])
        array([[10.,  0.]])
        """
        state = self._fitted()
        state.trees("shap_values")
        table, others = self._read(state, X), self._read_beside(state, "background", background)
        if others is None:
            return shap_values(state, table, self._votes_hard(), self.n_jobs, self._progress())
        return background_shap_values(state, table, others, self._votes_hard(), self.n_jobs, self._progress())

    @documented(ARGUMENTS)
    def shap_interaction_values(self, X: object) -> Floats:
        """Each row's path-dependent `shap_values`, divided into each feature's own effect and those of pairs.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows, n_features, n_features) or (n_rows, n_features, n_features, n_outputs)
            A symmetric matrix for each row, in which each of a pair's two entries has half of its effect. The sum
            over either axis of features is ``shap_values(X)``.

        Raises
        ------
        {NotFittedError}
        ValueError
            If X has other columns, the model has none of fastbag's trees, or the result would have over 2**31
            values.

        Examples
        --------
        >>> import fastbag as fb
        >>> tree = fb.DecisionTreeRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 8])
        >>> tree.shap_interaction_values([[1, 1]])
        array([[[2., 1.],
                [1., 2.]]])
        """
        state = self._fitted()
        state.trees("shap_interaction_values")
        table = self._read(state, X)
        return shap_interaction_values(state, table, self._votes_hard(), self.n_jobs, self._progress())

    @documented(ARGUMENTS, _BACKGROUND)
    def explain(self, X: Any, background: object = None) -> Any:
        """The `shap_values` of X in the form that SHAP's plots take.

        Parameters
        ----------
        {X, background}

        Returns
        -------
        shap.Explanation
            The values, with what they start from, the rows, and the names of features, categories and classes.
            Its `data` is ``encode(X)``, except that dates are in years, such as 2022.5, and durations are in
            seconds from zero.

        Raises
        ------
        {NotFittedError}
        ValueError
            If X has other columns, or the model has none of fastbag's trees.
        ImportError
            If SHAP is not installed.
        """
        state = self._fitted()
        state.trees("explain")
        table, others = self._read(state, X), self._read_beside(state, "background", background)
        return explain(state, table, others, self._votes_hard(), self.n_jobs, self._progress())

    @documented(ARGUMENTS)
    def proximity(self, X: object, other: object = None, *, n_neighbors: int | None = None) -> "csr_matrix":
        """The share of the trees in which two rows end in the same leaf.

        Parameters
        ----------
        {X}
        other : array-like, data frame, dict or sparse matrix of shape (n_others, n_features), optional
            The rows to compare those of X with. By default they are compared with each other.
        n_neighbors : int, optional
            Keep only so many of the largest shares for each row of X. A tie goes to the earlier row. Without
            `other`, each row is the first of its own neighbours.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_rows, n_others)
            The shares. A pair that shares no leaf has no entry, so a row can have fewer than `n_neighbors`.

        Raises
        ------
        {NotFittedError}
        ValueError
            If the rows have other columns, the model has none of fastbag's trees, or the result would have
            over 2**30 entries.
        ImportError
            If SciPy is not installed.

        Examples
        --------
        >>> import fastbag as fb
        >>> X = [[1], [2], [8], [9]]
        >>> forest = fb.RandomForestRegressor(10, bootstrap=False).fit(X, [0, 0, 1, 1])
        >>> forest.proximity([[7]], X).toarray()
        array([[0., 0., 1., 1.]])
        """
        state = self._fitted()
        forest = state.trees("proximity")
        table, others = self._read(state, X), self._read_beside(state, "other", other)
        return proximity(forest, table, others, n_neighbors, self.n_jobs)

    @documented(ARGUMENTS)
    def partial_dependence(
        self,
        X: Any,
        features: int | str | Sequence[int | str],
        *,
        grid_resolution: int = 100,
        kind: str = "average",
        percentiles: tuple[float, float] = (0.05, 0.95),
        custom_values: Mapping[Any, Any] | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> PartialDependence:
        """Predict the rows of X with one or two features set to each point of a grid.

        The result is that of scikit-learn's brute method. A classifier gives probabilities.

        Parameters
        ----------
        {X}
        features : int, str, or a pair of them
            The position or name of a column, or of two.
        grid_resolution : int, default 100
            The number of evenly spaced points for each feature. A feature with fewer distinct values in X, or
            with categories, uses those that it has.
        kind : {"average", "individual", "both"}, default "average"
            The last two also keep each row's own predictions, which are its ICE curve.
        percentiles : pair of floats, default (0.05, 0.95)
            The quantiles of the feature between which the points lie. If they are equal, its whole range is used.
        custom_values : mapping, optional
            The points to use for a feature, by its position or name. None or NaN is a missing value.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight in the average.

        Returns
        -------
        PartialDependence
            The grid, the average and any ICE curves, which `fastbag.plot.partial_dependence` draws.

        Raises
        ------
        {NotFittedError, ValueError, TypeError}
        """
        state = self._fitted()
        settings = GridSettings.read(state.schema, features, grid_resolution, percentiles, custom_values)
        check_alignment(X, sample_weight=sample_weight)
        table = self._read(state, X)
        return partial_dependence(
            state, table, settings, kind, sample_weight, self._votes_hard(), self.n_jobs
        )

    @documented(ARGUMENTS)
    def to_onnx(self) -> "ModelProto":
        """The model in ONNX's form, which computes in double precision.

        Returns
        -------
        onnx.ModelProto
            A model whose input "X" is ``encode(X)``. A regressor's output is "prediction". A classifier's are
            "label", or "label_0" and so on for several columns of y, and then "probabilities".

        Raises
        ------
        {NotFittedError}
        ValueError
            If the model has none of fastbag's trees, or would take more than ONNX's 2 GiB.
        ImportError
            If ONNX is not installed.

        Examples
        --------
        >>> import fastbag as fb
        >>> import onnxruntime
        >>> tree = fb.DecisionTreeRegressor().fit([[0], [1]], [5, 7])
        >>> session = onnxruntime.InferenceSession(tree.to_onnx().SerializeToString())
        >>> session.run(None, {"X": tree.encode([[1]])})
        [array([7.])]
        """
        return to_onnx(self._fitted(), self._votes_hard())

    @documented(ARGUMENTS)
    def to_treelite(self, *, sparse: bool | None = None) -> Any:
        """The model in Treelite's form.

        Parameters
        ----------
        sparse : bool, optional
            Whether the export reads every missing value as 0. Treelite takes the absent entries of a sparse
            matrix as missing, so this is the default after a fit on such a matrix.

        Returns
        -------
        treelite.Model
            A model that predicts from ``encode(X)``.

        Raises
        ------
        {NotFittedError}
        ValueError
            If the model has none of fastbag's trees, or `sparse` is needed or does not suit its columns.
        ImportError
            If Treelite is not installed.
        """
        return to_treelite(self._fitted(), self._votes_hard(), sparse)

    @documented(ARGUMENTS)
    def to_shap(self, X: Any = None) -> dict[str, Any]:
        """The model as ``shap.TreeExplainer`` takes it, to explain ``encode(X)``.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features), optional
            Given background data, SHAP rounds thresholds to single precision. In that case pass here both the
            background and the rows to explain. Each threshold then divides those rows as the model does.

        Returns
        -------
        dict
            The trees as arrays.

        Raises
        ------
        {NotFittedError}
        ValueError
            If the model has none of fastbag's trees, splits a column of over two categories, or needs more
            than single precision for X.
        """
        state = self._fitted()
        state.trees("to_shap")
        return to_shap(state, self._votes_hard(), None if X is None else encoded_matrix(self._read(state, X)))
