"""What stands in for a learner on a bag that leaves it nothing to learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats


@dataclass(frozen=True, eq=False)
class ConstantRegressor:
    mean: Floats

    def predict(self, X: Any) -> Floats:
        return np.repeat([self.mean], np.shape(X)[0], axis=0)


@dataclass(frozen=True, eq=False)
class ConstantClassifier:
    classes_: Array
    shares: Floats

    def predict(self, X: Any) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: Any) -> Floats:
        return np.repeat([self.shares], np.shape(X)[0], axis=0)

    def decision_function(self, X: Any) -> Floats:
        """From -1 to 1, which are the margins of a support vector machine."""
        scores = 2 * self.predict_proba(X) - 1
        return scores[:, 1] if len(self.shares) == 2 else scores


def fit_constant(targets: Array, classes: Array | None, weights: Floats | None) -> Any:
    """The weighted mean of `targets`, or if they are positions in `classes`, the share of each."""
    if classes is None:
        return ConstantRegressor(np.average(targets, axis=0, weights=weights))
    totals = np.bincount(targets, weights, len(classes))
    return ConstantClassifier(classes, totals / totals.sum())
