"""What single trees and ensembles of trees can both say about themselves."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats
from fastbag_kernels.sparse.table import SparseTable

from ..estimators.base import Estimator
from ..exports.shap import to_shap
from ..exports.treelite import to_treelite
from ..inputs.features import NUMERIC, column_of
from ..inputs.parameters import check_flag
from ..trees.fitted import FittedTrees
from .structure import TreeStructure, describe_tree, impurity_importances


class NoTreesError(ValueError, AttributeError):
    """The model has none of fastbag's trees. `hasattr` is then False for what needs them."""


class Inspectable(Estimator):
    """Subclasses give `_trees`."""

    _is_weighted_: bool  # Whether anything but counts weighed the rows.

    def _trees(self, call: str) -> FittedTrees:
        raise NotImplementedError

    def _votes_hard(self) -> bool:
        return False

    def _structures(self, call: str) -> Iterator[TreeStructure]:
        forest, classes = self._trees(call), getattr(self, "classes_", None)
        return (
            describe_tree(forest, b, self._schema_, classes, self._is_weighted_) for b in range(len(forest))
        )

    @functools.cached_property
    def _importances_(self) -> Floats:
        return impurity_importances(self._trees("feature_importances_"), self.n_features_in_)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the fall in impurity, as a mean over trees. It favours those with many values."""
        return self._importances_.copy()

    @property
    def categories_(self) -> list[tuple[Any, ...] | None]:
        """For each feature, its categories in the order of their codes, or None if it has none."""
        self._require_fit()
        return [self._schema_.columns.get(k, NUMERIC).categories for k in range(self.n_features_in_)]

    def encode(self, X: Any) -> Floats:
        """X as the numbers that the trees compare, and that exported models take.

        A category is its position in `categories_`, a time is in seconds, and NaN is missing or unseen.
        """
        self._trees("encode")
        table = self._read(X)
        if isinstance(table, SparseTable):
            raise ValueError(
                "encode takes a dense X: a sparse one needs no encoding, but X.toarray() gives its zeros"
            )
        return np.column_stack([column_of(table, feature) for feature in range(table.n_features)])

    def predict_encoded(self, X: Any) -> Any:
        """For rows that `encode` gave: `predict`, or a classifier's probabilities, output after output.

        It lets tools that take only numbers, such as SHAP's explainers, call a model with categories or times.
        """
        self._trees("predict_encoded")
        outputs = self._outputs_of(self._schema_.read_encoded(X, type(self).__name__))
        return outputs if self._classifies else self._decide(outputs)

    def to_treelite(self, *, sparse: bool | None = None) -> Any:
        """The model as a `treelite.Model`, which predicts from `encode(X)`.

        Treelite takes the absent entries of a sparse matrix as missing. With `sparse=True`, the default after
        a fit on such a matrix, the export therefore reads every missing value as 0.
        """
        trees, schema = list(self._structures("to_treelite")), self._schema_
        if sparse is None and schema.is_sparse_with_gaps:
            raise ValueError(
                "This model was fitted on a sparse matrix with NaN, which Treelite cannot tell from an absent "
                "entry. Pass sparse=False and predict from dense rows, or sparse=True to read NaN as 0"
            )
        is_sparse = schema.is_sparse if sparse is None else check_flag("sparse", sparse)
        if is_sparse and schema.n_categories is not None:
            raise ValueError("sparse=True needs a model without categories")
        return to_treelite(trees, self._votes_hard(), is_sparse)

    def to_shap(self, X: Any = None) -> dict[str, Any]:
        """The model as `shap.TreeExplainer` takes it, to explain `encode(X)`.

        Given background data, SHAP rounds thresholds to single precision. Then pass as X both the background
        and the rows to explain: each threshold becomes a single that divides those rows as the model does.
        """
        trees, rows = list(self._structures("to_shap")), None if X is None else self.encode(X)
        return to_shap(trees, self._schema_, self._classifies, self._votes_hard(), rows)
