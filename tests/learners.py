"""Learners with nothing but `fit` and `predict`, to send down the foreign path."""

import numpy as np


class Mean:
    def fit(self, X, y, sample_weight=None):
        self.mean = np.average(y, weights=sample_weight)

    def predict(self, X):
        return np.full(len(X), self.mean)


class Disguised:
    """One of fastbag's trees, which it does not recognise."""

    def __init__(self, tree):
        self.tree = tree
        self._estimator_type = "classifier" if hasattr(tree, "predict_proba") else "regressor"

    def fit(self, X, y, sample_weight=None):
        self.tree.fit(X, y, sample_weight)

    def predict(self, X):
        return self.tree.predict(X)

    @property
    def predict_proba(self):
        return self.tree.predict_proba
