"""What regressors have that classifiers do not, and the reverse."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..docstrings import documented
from ..ensembles.prediction import by_target, decide, predict_labels
from ..ensembles.state import ModelState
from ..inputs.labels import encode_classes
from ..inputs.rows import check_alignment, check_sample_weight
from ..inputs.targets import Classes, list_classes, match_classes, read_values, split_outputs
from ..metrics.formulas import r_squared
from .attributes import Fitted
from .base import Estimator
from .glossary import ARGUMENTS


def _require_targets(n_targets: int, predicted: Array) -> None:
    if n_targets != (n_fitted := np.size(predicted[:1])):
        raise ValueError(f"y has {n_targets} output(s), but the model was fitted on {n_fitted}")


class Regressor(Estimator):
    _classifies, _estimator_type = False, "regressor"  # scikit-learn reads the second before 1.6.

    @documented(ARGUMENTS)
    def predict(self, X: Any, check_input: bool = True) -> Floats:
        """Predict the target of each row.

        Parameters
        ----------
        {X, check_input}

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions.

        Raises
        ------
        {NotFittedError, ValueError, TypeError}
        """
        return decide(None, self._outputs(self._fitted(), X))

    @documented(ARGUMENTS)
    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """R² of the predictions for X.

        Parameters
        ----------
        {X, y, sample_weight}

        Returns
        -------
        float
            The share of the variance of y that is predicted. For several outputs, the mean of theirs.

        Raises
        ------
        {NotFittedError, ValueError, TypeError}
        """
        check_alignment(X, y=y, sample_weight=sample_weight)
        predicted = self.predict(X)
        actual = read_values(y, len(predicted))
        _require_targets(actual[0].size, predicted)
        return r_squared(actual, predicted, check_sample_weight(sample_weight, len(predicted)))


def _count_classes(state: Any) -> int | list[int]:
    return list(map(len, state.classes)) if isinstance(state.classes, list) else len(state.classes)


class Classifier(Estimator):
    _classifies, _estimator_type = True, "classifier"

    classes_ = Fitted[Classes](lambda state: state.classes)
    n_classes_ = Fitted(_count_classes)

    def _labels(self, state: ModelState) -> Any:
        """A subclass that fits on codes may set `classes_` to their labels."""
        return vars(self).get("classes_", state.classes)

    @documented(ARGUMENTS)
    def predict(self, X: Any, check_input: bool = True) -> Array:
        """Predict the most probable class of each row. In a tie, it is the first in `classes_`.

        Parameters
        ----------
        {X, check_input}

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The labels.

        Raises
        ------
        {NotFittedError, ValueError, TypeError}
        """
        state = self._fitted()
        return predict_labels(
            state, self._read(state, X), self._labels(state), self._votes_hard(), self.n_jobs
        )

    @documented(ARGUMENTS)
    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Predict each row's probability of each of `classes_`.

        Parameters
        ----------
        {X, check_input}

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or a list with one for each output
            The probabilities.

        Raises
        ------
        {NotFittedError, ValueError, TypeError}
        """
        state = self._fitted()
        return by_target(state.classes, self._outputs(state, X))

    @documented(ARGUMENTS)
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        {X}

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or a list with one for each output
            The natural logarithms, which are minus infinity where a probability is 0.

        Raises
        ------
        {NotFittedError, ValueError, TypeError}
        """
        state = self._fitted()
        with np.errstate(divide="ignore"):
            return by_target(state.classes, np.log(self._outputs(state, X)))

    @documented(ARGUMENTS)
    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy of the predictions for X.

        Parameters
        ----------
        {X, y, sample_weight}

        Returns
        -------
        float
            The share of the rows that are right. With several outputs, a row counts only if all are right.

        Raises
        ------
        {NotFittedError, ValueError, TypeError}
        """
        check_alignment(X, y=y, sample_weight=sample_weight)
        predicted, columns = self.predict(X), split_outputs(y, classify=True)
        _require_targets(len(columns), predicted)
        n_rows = len(predicted)
        is_right = np.ones(n_rows, bool)
        outputs = zip(columns, predicted.reshape(n_rows, -1).T, list_classes(self.classes_), strict=True)
        for column, own, classes in outputs:
            labels, codes = encode_classes("y", column, n_rows)
            positions = match_classes(labels, np.asarray(classes))[codes]
            is_right &= (positions >= 0) & (np.asarray(classes)[positions] == own)
        return float(np.average(is_right, weights=check_sample_weight(sample_weight, n_rows)))
