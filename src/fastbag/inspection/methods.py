"""What single trees and ensembles of trees can both say about themselves."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats
from fastbag_kernels.sparse.table import SparseTable

from ..estimator import Estimator
from ..exports.shap import to_shap
from ..exports.treelite import to_treelite
from ..inputs.features import NUMERIC, column_of
from ..trees.grove import Grove
from .structure import TreeStructure, describe_tree, impurity_importances


class NoTreesError(ValueError, AttributeError):
    """The model has none of fastbag's trees. `hasattr` is then False for what needs them."""


class Inspectable(Estimator):
    """Subclasses give `_trees`."""

    _is_weighted_: bool  # Whether anything but counts weighed the rows.

    def _trees(self, call: str) -> Grove:
        raise NotImplementedError

    def _votes_hard(self) -> bool:
        return False

    def _structures(self, call: str) -> Iterator[TreeStructure]:
        grove, classes = self._trees(call), getattr(self, "classes_", None)
        return (
            describe_tree(grove, b, self._schema_, classes, self._is_weighted_) for b in range(len(grove))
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
        """For each feature, its categories in the order of their codes, or None if it is split at thresholds."""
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

    def to_treelite(self) -> Any:
        """The model as a `treelite.Model`, which predicts from `encode(X)`."""
        return to_treelite(list(self._structures("to_treelite")), self._votes_hard())

    def to_shap(self) -> dict[str, Any]:
        """The model as `shap.TreeExplainer` takes it, to explain `encode(X)`."""
        return to_shap(list(self._structures("to_shap")), self._schema_, self._classifies, self._votes_hard())
