"""What every model shares: scikit-learn's conventions, without needing scikit-learn."""

import dataclasses
import functools
import inspect
import sys
from typing import Any, ClassVar, Self, TypeVar, cast, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.trees.table import Table

from ..inputs.features import CategoricalFeatures, Schema
from ..inputs.labels import encode_labels
from ..inputs.rows import check_alignment, check_sample_weight
from ..inputs.targets import (
    Classes,
    labels_at,
    likeliest,
    list_classes,
    read_values,
    require_comparable,
    split_outputs,
    split_shares,
)
from ..inputs.training import Training, require_one_target
from ..storage.models import Storable
from ..uncertainty.chunks import chunks
from .routing import Routing

Class = TypeVar("Class", bound=type)

FEW_CLASSES = 8  # With more, the probabilities of all rows would dwarf their labels.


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


@functools.cache
def _constructor_defaults(cls: type) -> dict[str, Any]:
    """A constructor with `**kwargs` is taken to pass them on to the next one."""
    defaults: dict[str, Any] = {}
    for base in cls.__mro__[:-1]:
        if constructor := vars(base).get("__init__"):
            arguments = list(inspect.signature(constructor).parameters.values())[1:]
            named = (each for each in arguments if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
            defaults = {each.name: each.default for each in named} | defaults
            if not any(each.kind == each.VAR_KEYWORD for each in arguments):
                break
    return defaults


@functools.cache
def _learned_names(cls: type) -> frozenset[str]:
    """The attributes that a fit replaces: those that fastbag's classes declare, and any that are cached."""
    names: set[str] = set()
    for base in cls.__mro__:
        if base.__module__.partition(".")[0] == "fastbag":
            names.update(inspect.get_annotations(base))
        names.update(name for name, each in vars(base).items() if isinstance(each, functools.cached_property))
    return frozenset(name for name in names if name.endswith("_"))


class Estimator(Routing, Storable):
    """Subclasses give `_outputs`. What a fit learns is in attributes that end with an underscore."""

    _classifies: ClassVar[bool]
    _schema_: Schema
    n_features_in_: int
    n_outputs_: int
    feature_names_in_: Array

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's parameters; if `deep`, also those of nested estimators, as `outer__inner`."""
        params = {name: getattr(self, name) for name in _constructor_defaults(cast(type, type(self)))}
        for name, value in list(params.items()):
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                params.update({f"{name}__{inner}": item for inner, item in value.get_params().items()})
        return params

    def _settings(self) -> dict[str, Any]:
        """fastbag's own parameters, which a subclass's constructor need not all take."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]

    def set_params(self, **params: Any) -> Self:
        """Change parameters, named as `get_params` names them."""
        known = self._settings() | self.get_params(deep=False)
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
        defaults = _constructor_defaults(cast(type, type(self)))
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        changed = (f"{name}={text}" for name, text in shown.items() if text != repr(defaults.get(name, ...)))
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

    def _more_tags(self) -> dict[str, Any]:
        """The tags, as scikit-learn reads them before 1.6."""
        return {"allow_nan": True, "multioutput": True, "multilabel": self._classifies, "requires_y": True}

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
        self.__dict__ = self._unlearned() | learned
        return self

    def _unlearned(self) -> dict[str, Any]:
        """The parameters, and whatever a subclass or a user has set."""
        learned = _learned_names(cast(type, type(self)))
        return {name: value for name, value in vars(self).items() if name not in learned}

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

    def _outputs_of(self, table: Table) -> Floats:
        """For each row: the predictions, or each class's probability, output after output."""
        raise NotImplementedError

    def _outputs(self, X: Any) -> Floats:
        return self._outputs_of(self._read(X))

    def _decide(self, outputs: Floats) -> Array:
        """Predictions from outputs, along the last axis."""
        raise NotImplementedError


class Regressor(Estimator):
    _classifies, _estimator_type = False, "regressor"  # scikit-learn reads the second before 1.6.

    def _decide(self, outputs: Floats) -> Floats:
        return outputs[..., 0] if outputs.shape[-1] == 1 else outputs

    def predict(self, X: Any) -> Floats:
        """The predicted target of each row, with a column an output if there are several."""
        return self._decide(self._outputs(X))

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """R² of the predictions; for several outputs, the mean of theirs."""
        check_alignment(X, y=y, sample_weight=sample_weight)
        predicted = self.predict(X)
        actual = read_values(y, len(predicted))
        self._require_targets(actual[0].size)
        return r_squared(actual, predicted, check_sample_weight(sample_weight, len(predicted)))


class Classifier(Estimator):
    _classifies, _estimator_type = True, "classifier"
    classes_: Classes
    n_classes_: int | list[int]

    def _decide(self, outputs: Floats) -> Array:
        return labels_at(self.classes_, likeliest(self.classes_, outputs))

    def predict(self, X: Any) -> Array:
        """The most probable class of each row; in a tie, the first in `classes_`."""
        table = self._read(X)
        n_outputs = sum(map(len, list_classes(self.classes_)))
        if n_outputs <= FEW_CLASSES:
            return self._decide(self._outputs_of(table))
        return np.concatenate([self._decide(self._outputs_of(part)) for _, part in chunks(table, n_outputs)])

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
        check_alignment(X, y=y, sample_weight=sample_weight)
        predicted, columns = self.predict(X), split_outputs(y, classify=True)
        self._require_targets(len(columns))
        n_rows = len(predicted)
        is_right = np.ones(n_rows, bool)
        outputs = zip(columns, predicted.reshape(n_rows, -1).T, list_classes(self.classes_), strict=True)
        for column, own, classes in outputs:
            labels, codes = encode_labels("y", column, n_rows)
            require_comparable(labels, classes)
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
