"""The targets that predictions are compared with."""

import functools
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints

from ..inputs.categories import locate_labels
from ..inputs.labels import encode_classes, list_labels
from ..inputs.rows import as_floats, check_finite, check_length, check_weights, read_only
from ..inputs.survival import as_outcomes, read_survival
from ..inputs.training import Training, require_one_target
from .labels import join_labels


@dataclass(frozen=True)
class Targets:
    values: Floats  # Values, or positions in `classes`.
    classes: Array | None
    sample_weight: Floats | None
    is_survival: bool = False  # Whether the values are times, with a minus sign where they are censored.

    @classmethod
    def of(cls, training: Training) -> "Targets":
        call = "Estimating or comparing errors"
        require_one_target(training.n_targets, call)
        targets = read_only(np.ascontiguousarray(training.targets))
        return cls(targets, training.sole_classes(call), training.weights, training.is_survival)

    @classmethod
    def read(
        cls,
        name: str,
        y: object,
        n_rows: int,
        classes: Array | None,
        weight: ArrayLike | None = None,
        *,
        is_survival: bool = False,
    ) -> "Targets":
        """Targets of new rows. Classes that training never saw come after `classes`."""
        weights = None if weight is None else check_weights(f"the weight of {name}", weight, n_rows)
        if is_survival:
            return cls(read_only(read_survival(name, y, n_rows)), None, weights, is_survival)
        if classes is None:
            values = as_floats(name, y)
            check_length(name, values, n_rows)
            check_finite(name, values)
            return cls(read_only(values), None, weights)
        labels, codes = encode_classes(name, y, n_rows)
        positions = np.array(locate_labels(list_labels(labels), list_labels(classes)))
        if (is_unseen := positions < 0).all():
            raise ValueError(f"{name} has none of the classes that the model was fitted on")
        if is_unseen.any():
            positions[is_unseen] = len(classes) + np.arange(is_unseen.sum())
            classes = join_labels([classes, labels[is_unseen]])
        return cls(read_only(positions[codes].astype(float)), classes, weights)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array) -> "Targets":
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        return replace(self, values=read_only(self.values[rows]), sample_weight=weights)

    @functools.cached_property
    def codes(self) -> Ints:
        """Each row's position in `classes`."""
        return self.values.astype(np.intp)

    @property
    def y(self) -> Array:
        """The targets as the user gave them."""
        if self.is_survival:
            return as_outcomes(self.values)
        return self.values if self.classes is None else self.classes[self.codes]

    @property
    def weights(self) -> Floats:
        """At most 1."""
        given = self.sample_weight
        return np.ones(len(self)) if given is None else given / (given.max() or 1)

    def mean(self, values: Array) -> float:
        """Weighted, over the rows; NaN if they have no weight."""
        weights = self.weights
        return float((weights * values).sum() / weights.sum()) if weights.any() else np.nan

    def class_shares(self) -> Floats:
        assert self.classes is not None
        totals = np.bincount(self.codes, self.weights, len(self.classes))
        return totals / totals.sum()

    def widen(self, outputs: Floats) -> Floats:
        """Outputs with a share of zero for each class that training never saw."""
        n_unseen = 0 if self.classes is None else len(self.classes) - outputs.shape[-1]
        if not n_unseen:
            return outputs
        return np.concatenate([outputs, np.zeros((*outputs.shape[:-1], n_unseen))], -1)

    def as_outputs(self) -> Floats:
        """The outputs of a perfect model."""
        column = -abs(self.values[:, None]) if self.is_survival else self.values[:, None]
        return column if self.classes is None else 1.0 * (column == np.arange(len(self.classes)))
