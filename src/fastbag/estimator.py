"""What every model shares: scikit-learn's conventions, without needing scikit-learn."""

import dataclasses
import functools
import sys
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.trees.table import Table

from .inputs.features import CategoricalFeatures, Schema
from .inputs.labels import encode_labels
from .inputs.rows import check_sample_weight
from .inputs.targets import (
    Classes,
    labels_at,
    likeliest,
    list_classes,
    read_values,
    split_outputs,
    split_shares,
)
from .inputs.training import Training, require_one_target
from .routing import Routing
from .storage.models import Storable

Class = TypeVar("Class", bound=type)


@dataclass_transform(eq_default=False)
def parameters(cls: Class) -> Class:
    """Make a class's annotated attributes its constructor's parameters. They are checked by `fit`."""
    return dataclasses.dataclass(eq=False, repr=False)(cls)  # type: ignore[return-value]


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`. It is scikit-learn's error as well, once that is imported."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _not_fitted, self.args


def _not_fitted(message: str) -> NotFittedError:
    exceptions = sys.modules.get("sklearn.exceptions")
    return (_also(exceptions.NotFittedError) if exceptions else NotFittedError)(message)


@functools.cache
def _also(other: type) -> type:
    return type("NotFittedError", (NotFittedError, other), {})


class Estimator(Routing, Storable):
    """Subclasses give `_outputs`. What a fit learns is in attributes that end with an underscore."""

    _classifies: ClassVar[bool]
    _schema_: Schema
    n_features_in_: int
    n_outputs_: int
    feature_names_in_: Array

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's parameters; if `deep`, also those of nested estimators, as `outer__inner`."""
        params = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]
        for name, value in list(params.items()):
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                params.update({f"{name}__{inner}": item for inner, item in value.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Change parameters, named as `get_params` names them."""
        known = self.get_params(deep=False)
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
        defaults = type(self)().get_params(deep=False)
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        changed = (f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name]))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return "_schema_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier" if self._classifies else "regressor",
            target_tags=TargetTags(required=True, multi_output=True),
            classifier_tags=ClassifierTags(multi_label=True) if self._classifies else None,
            regressor_tags=None if self._classifies else RegressorTags(),
            input_tags=InputTags(allow_nan=True, sparse=True),
        )

    def _training(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Training:
        choice: CategoricalFeatures = getattr(self, "categorical_features", "from_dtype")
        return Training.read(X, y, sample_weight, classify=self._classifies, categorical_features=choice)

    def _publish(self, training: Training, **learned: Any) -> Self:
        """Replace all that the last fit learned, in one step: a fit that fails earlier changes nothing."""
        schema = training.schema
        learned.update(_schema_=schema, n_features_in_=schema.n_features, n_outputs_=training.n_targets)
        if schema.names is not None:
            learned.update(feature_names_in_=np.array(schema.names, object))
        if training.classes is not None:
            sizes = [len(labels) for labels in list_classes(training.classes)]
            learned.update(classes_=training.classes, n_classes_=sizes if len(sizes) > 1 else sizes[0])
        self.__dict__ = {name: value for name, value in vars(self).items() if name[-1] != "_"} | learned
        return self

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise _not_fitted(f"This {type(self).__name__} is not fitted yet: call fit first")

    def _require_one_target(self, call: str) -> None:
        self._require_fit()
        require_one_target(self.n_outputs_, call)

    def _require_targets(self, n_targets: int) -> None:
        if n_targets != self.n_outputs_:
            raise ValueError(f"y has {n_targets} output(s), but the model was fitted on {self.n_outputs_}")

    def _read(self, X: Any) -> Table:
        self._require_fit()
        return self._schema_.read(X, type(self).__name__)

    def _outputs(self, X: Any) -> Floats:
        """One row for each of X: the predictions, or each class's probability, output after output."""
        raise NotImplementedError

    def _decide(self, outputs: Floats) -> Array:
        """Predictions from outputs, along the last axis."""
        raise NotImplementedError


class Regressor(Estimator):
    _classifies = False

    def _decide(self, outputs: Floats) -> Floats:
        return outputs[..., 0] if outputs.shape[-1] == 1 else outputs

    def predict(self, X: Any) -> Floats:
        """The predicted target of each row, with a column an output if there are several."""
        return self._decide(self._outputs(X))

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """R² of the predictions; for several outputs, the mean of theirs."""
        predicted = self.predict(X)
        actual = read_values(y, len(predicted))
        self._require_targets(actual[0].size)
        return r_squared(actual, predicted, check_sample_weight(sample_weight, len(predicted)))


class Classifier(Estimator):
    _classifies = True
    classes_: Classes
    n_classes_: int | list[int]

    def _decide(self, outputs: Floats) -> Array:
        return labels_at(self.classes_, likeliest(self.classes_, outputs))

    def predict(self, X: Any) -> Array:
        """The most probable class of each row; in a tie, the first in `classes_`."""
        return self._decide(self._outputs(X))

    def _by_output(self, outputs: Floats) -> Any:
        return split_shares(self.classes_, outputs) if isinstance(self.classes_, list) else outputs

    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of `classes_`; for several outputs, a list with an array for each."""
        return self._by_output(self._outputs(X))

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return self._by_output(np.log(self._outputs(X)))

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy of the predictions. With several outputs, a row counts only if all are right."""
        predicted, columns = self.predict(X), split_outputs(y, classify=True)
        self._require_targets(len(columns))
        n_rows = len(predicted)
        is_right = np.ones(n_rows, bool)
        for column, own in zip(columns, predicted.reshape(n_rows, -1).T, strict=True):
            labels, codes = encode_labels("y", column, n_rows)
            is_right &= labels[codes] == own
        return float(np.average(is_right, weights=check_sample_weight(sample_weight, n_rows)))


def r_squared(actual: Floats, predicted: Floats, weights: Floats | None) -> float:
    """For a constant target: 1 if it is predicted exactly and 0 if not, as in scikit-learn."""
    if actual.ndim == 2:
        return float(np.mean([r_squared(a, b, weights) for a, b in zip(actual.T, predicted.T, strict=True)]))
    offsets = actual - actual[0]
    unit = np.abs(offsets).max() or 1.0  # Keeps squares in range.
    offsets /= unit
    spread = np.average((offsets - np.average(offsets, weights=weights)) ** 2, weights=weights)
    error = np.average(((actual - predicted) / unit) ** 2, weights=weights)
    return float(1 - error / spread if spread else error == 0)
