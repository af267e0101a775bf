"""What every model shares: scikit-learn's conventions, without needing scikit-learn."""

import dataclasses
import functools
import sys
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.trees.table import Table

from .inputs.features import Schema
from .inputs.labels import encode_labels
from .inputs.rows import check_weights
from .inputs.training import Training, read_values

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


class Estimator:
    """Subclasses give `_outputs`. What a fit learns is in attributes that end with an underscore."""

    _classifies: ClassVar[bool]
    _schema_: Schema
    n_features_in_: int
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
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags() if self._classifies else None,
            regressor_tags=None if self._classifies else RegressorTags(),
            input_tags=InputTags(allow_nan=True),
        )

    def _publish(self, training: Training, **learned: Any) -> Self:
        """Replace all that the last fit learned, in one step: a fit that fails earlier changes nothing."""
        schema = training.schema
        learned.update(_schema_=schema, n_features_in_=schema.n_features)
        if schema.names is not None:
            learned.update(feature_names_in_=np.array(schema.names, object))
        if training.classes is not None:
            learned.update(classes_=training.classes, n_classes_=len(training.classes))
        self.__dict__ = {name: value for name, value in vars(self).items() if name[-1] != "_"} | learned
        return self

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise _not_fitted(f"This {type(self).__name__} is not fitted yet: call fit first")

    def _read(self, X: Any) -> Table:
        self._require_fit()
        return self._schema_.read(X, type(self).__name__)

    def _outputs(self, X: Any) -> Floats:
        """One row for each of X: the prediction, or each class's probability."""
        raise NotImplementedError

    def _decide(self, outputs: Floats) -> Array:
        """Predictions from outputs, along the last axis."""
        raise NotImplementedError


class Regressor(Estimator):
    _classifies = False

    def _decide(self, outputs: Floats) -> Floats:
        return outputs[..., 0]

    def predict(self, X: Any) -> Floats:
        """The predicted target of each row."""
        return self._decide(self._outputs(X))

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """R² of the predictions."""
        predicted = self.predict(X)
        return r_squared(read_values(y, len(predicted)), predicted, _weights(sample_weight, len(predicted)))


class Classifier(Estimator):
    _classifies = True
    classes_: Array
    n_classes_: int

    def _decide(self, outputs: Floats) -> Array:
        return self.classes_[outputs.argmax(axis=-1)]

    def predict(self, X: Any) -> Array:
        """The most probable class of each row; in a tie, the first in `classes_`."""
        return self._decide(self._outputs(X))

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each of `classes_`."""
        return self._outputs(X)

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy of the predictions."""
        predicted = self.predict(X)
        labels, codes = encode_labels("y", y, len(predicted))
        return float(np.average(labels[codes] == predicted, weights=_weights(sample_weight, len(predicted))))


def _weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats | None:
    return None if sample_weight is None else check_weights("sample_weight", sample_weight, n_rows)


def r_squared(actual: Floats, predicted: Floats, weights: Floats | None) -> float:
    """For a constant target: 1 if it is predicted exactly and 0 if not, as in scikit-learn."""
    offsets = actual - actual[0]
    unit = np.abs(offsets).max() or 1.0  # Keeps squares in range.
    offsets /= unit
    spread = np.average((offsets - np.average(offsets, weights=weights)) ** 2, weights=weights)
    error = np.average(((actual - predicted) / unit) ** 2, weights=weights)
    return float(1 - error / spread if spread else error == 0)
