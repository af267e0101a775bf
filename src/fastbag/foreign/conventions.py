"""What scikit-learn's conventions tell us about a learner, without importing scikit-learn."""

import contextlib
import copy
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array

from ..inputs.signatures import read_parameters

_TREES = "DecisionTreeClassifier", "DecisionTreeRegressor", "ExtraTreeClassifier", "ExtraTreeRegressor"


def is_fastbags(value: Any) -> bool:
    """Whether its class is one of fastbag's, or derives from one."""
    return any(kind.__module__.startswith("fastbag.") for kind in type(value).__mro__)


def check_learner(estimator: Any, name: str = "estimator") -> None:
    if isinstance(estimator, type):
        raise TypeError(f"{name} must be an instance, such as {estimator.__name__}(), and not the class")
    if not all(callable(getattr(estimator, method, None)) for method in ("fit", "predict")):
        raise TypeError(f"{name} must have the methods fit and predict, got {estimator!r}")


def classifies(estimator: Any) -> bool | None:
    """Whether the learner is a classifier, or None if it does not say."""
    kind = getattr(estimator, "_estimator_type", None)
    with contextlib.suppress(AttributeError):  # No tags, or a mixin's without the base class that they need.
        kind = kind or estimator.__sklearn_tags__().estimator_type
    if kind in ("classifier", "regressor"):
        return bool(kind == "classifier")
    return True if hasattr(estimator, "predict_proba") else None


def predicts_survival(estimator: Any) -> bool:
    """Whether the learner says that it takes censored times."""
    return hasattr(estimator, "predict_survival_function")


def is_pairwise(estimator: Any) -> bool:
    """Whether its X has a column for each training row, such as a precomputed kernel."""
    if is_fastbags(estimator):
        return hasattr(estimator, "estimator") and is_pairwise(estimator.estimator)
    with contextlib.suppress(AttributeError):
        return bool(estimator.__sklearn_tags__().input_tags.pairwise)
    with contextlib.suppress(AttributeError, KeyError):  # Before scikit-learn 1.6.
        return bool(estimator._get_tags()["pairwise"])
    settings = (getattr(estimator, name, None) for name in ("kernel", "metric"))
    return any(isinstance(setting, str) and setting == "precomputed" for setting in settings)


def clone(estimator: Any) -> Any:
    """A copy with the same parameters, and unfitted if the learner has a way to say what those are."""
    if hasattr(estimator, "__sklearn_clone__"):
        return estimator.__sklearn_clone__()
    if hasattr(estimator, "get_params") and not isinstance(estimator, type):
        params = estimator.get_params(deep=False)
        return type(estimator)(**{name: clone(value) for name, value in params.items()})
    return copy.deepcopy(estimator)


def own_parameters(estimator: Any) -> dict[str, Any]:
    return (
        estimator.get_params(deep=False)
        if hasattr(estimator, "get_params")
        else getattr(estimator, "__dict__", {})
    )


def inner_learners(estimator: Any) -> list[Any]:
    """The learners and transformers among its own parameters, such as steps and the candidates of a search."""
    found, values = [], list(own_parameters(estimator).values())
    while values:
        value = values.pop()
        if isinstance(value, dict | list | tuple):
            values += value.values() if isinstance(value, dict) else value
        elif hasattr(value, "fit") and hasattr(value, "get_params") and not isinstance(value, type):
            found.append(value)
    return found


def parameters_named(estimator: Any, name: str) -> dict[str, Any]:
    """Its parameter of that name and those of any learners inside it, by their paths."""
    has_params = hasattr(estimator, "get_params")
    params = estimator.get_params() if has_params else getattr(estimator, "__dict__", {})
    return {path: value for path, value in params.items() if path.rpartition("__")[2] == name}


def seed_parameters(estimator: Any, *, only_unset: bool = False) -> list[str]:
    """The names of its `random_state` and those of any learners inside it."""
    seeds = parameters_named(estimator, "random_state")
    # Text is no seed: scikit-learn marks a parameter "deprecated", and warns if it is set.
    return sorted(
        name for name, seed in seeds.items() if seed is None or not (only_unset or isinstance(seed, str))
    )


def seed_holders(estimator: Any, names: list[str]) -> list[Any] | None:
    """The objects of which those parameters are plain attributes, or None if any is kept in another way."""
    paths = [name.rpartition("__")[0] for name in names]
    inner = estimator.get_params() if any(paths) else {}
    holders = [inner.get(path) if path else estimator for path in paths]
    return holders if all("random_state" in getattr(each, "__dict__", ()) for each in holders) else None


def configure(estimator: Any, settings: dict[str, Any]) -> Any:
    """Set parameters, through `set_params` if there is one."""
    if settings and hasattr(estimator, "set_params"):
        estimator.set_params(**settings)
        return estimator
    for name, value in settings.items():
        if not hasattr(estimator, name):
            raise ValueError(f"{type(estimator).__name__} has no parameter {name!r}")
        setattr(estimator, name, value)
    return estimator


def relabel_class_weights(estimator: Any, classes: list[Any], labels: list[Any]) -> None:
    """Make each `class_weight` that lists classes list only `classes`, as the `labels` that it will see."""
    label_of = dict(zip(classes, labels, strict=True))
    for path, weights in parameters_named(estimator, "class_weight").items():
        if isinstance(weights, dict):
            configure(estimator, {path: {label_of[k]: w for k, w in weights.items() if k in label_of}})


def check_classes(model: Any, labels: Array) -> None:
    """Check a fitted classifier's `classes_` against the labels that it saw, or supply it if there is a need."""
    if hasattr(model, "classes_"):
        if not set(labels.tolist()) <= set(np.asarray(model.classes_).tolist()):
            raise ValueError(f"its classes_ are {model.classes_!r}, but its labels were {labels!r}")
    elif hasattr(model, "predict_proba") or hasattr(model, "decision_function"):
        model.classes_ = labels  # The usual order of the columns.


def is_plain(estimator: Any) -> bool:
    """Whether it is scikit-learn's own, with no parameter that could hold other code or name a column.

    Such a learner turns a frame of numbers into an array, and copies a read-only array before it writes.
    """
    if not type(estimator).__module__.startswith("sklearn."):
        return False
    return all(isinstance(value, int | float | str | None) for value in estimator.get_params().values())


def weights_are_copies(estimator: Any) -> bool:
    """Whether it is a tree that grows the same on a row of weight k as on k copies, and so can skip those."""
    if not (is_plain(estimator) and type(estimator).__name__ in _TREES):
        return False
    counts_rows = repr((estimator.min_samples_leaf, estimator.min_samples_split)) != "(1, 2)"  # 1.0 is all.
    return not (counts_rows or estimator.class_weight or estimator.criterion == "absolute_error")


@contextlib.contextmanager
def in_place(estimator: Any) -> Iterator[None]:
    """Meanwhile a plain linear model centres X where it lies, for an X that is a copy already."""
    settings = {"copy_X": True} if getattr(estimator, "copy_X", False) is True else {}
    vars(estimator).update(dict.fromkeys(settings, False))
    yield
    vars(estimator).update(settings)


def takes_weights(estimator: Any) -> bool:
    """Whether weights that it was not set up for are sure to reach every predictor in it."""
    sklearn = sys.modules.get("sklearn")
    if sklearn and sklearn.get_config()["enable_metadata_routing"] and inner_learners(estimator):
        return False
    if hasattr(estimator, "named_steps"):
        return takes_weights(estimator.steps[-1][1])
    inner = [each for each in inner_learners(estimator) if hasattr(each, "predict")]
    arguments = read_parameters(estimator.fit)
    passes_on = bool(inner) and any(each.kind is each.VAR_KEYWORD for each in arguments.values())
    is_taken_inside = all(takes_weights(each) and not hasattr(each, "named_steps") for each in inner)
    return is_taken_inside and (passes_on or "sample_weight" in arguments)


def weight_keyword(estimator: Any) -> str:
    """The argument of its `fit` that takes weights. A pipeline's go to the last step."""
    if hasattr(estimator, "named_steps"):
        import sklearn

        if not sklearn.get_config()["enable_metadata_routing"]:
            name, last = estimator.steps[-1]
            return f"{name}__{weight_keyword(last)}"
    arguments = read_parameters(estimator.fit).values()
    if not any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in arguments):
        raise TypeError(
            f"{type(estimator).__name__}.fit takes no sample_weight, so it cannot be fitted with weights or "
            "Bayesian(). To draw some rows more often, use draw_weight"
        )
    return "sample_weight"
