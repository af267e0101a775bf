"""The loss by which a model is judged, in every call that compares, ranks or stops.

It is the user's `loss`, exactly as given. By default it is `default_loss`, with the classes weighted as the model
was asked to weigh them: an unweighted loss would favour whichever model had best undone the balance.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..foreign.conventions import is_fastbags
from ..inputs.class_weights import EACH_BAG, balance, weigh_rows
from ..inputs.training import Training
from ..metrics.choosing import choose_metric
from ..metrics.losses import LossArgument, Metric
from ..metrics.targets import Targets
from ..sampling.design import Design
from ..sampling.schemes import Balanced, Scheme
from ..sampling.units import Labels
from .bags import choose_strata


@dataclass(frozen=True)
class Judge:
    unweighted: Metric
    training: Training
    factors: Floats | None = None  # The weight of each training row's class, unless all are equal.

    @classmethod
    def of_ensemble(
        cls, loss: LossArgument, response: str, training: Training, member: object, design: Design
    ) -> "Judge":
        metric = choose_metric(loss, response, training)
        if loss is not None:
            return cls(metric, training)
        factors = weigh_classes(member, training, design.scheme, design.strata, design.groups)
        return cls(metric, training, factors)

    @property
    def metric(self) -> Metric:
        """With a name that tells of any weights."""
        metric, suffix = self.unweighted, "(class-weighted)"
        if self.factors is None:
            return metric
        return replace(metric, name=metric.name + suffix, title=f"{metric.title} {suffix}")

    @property
    def judged(self) -> Training:
        """The training rows, with the weights that they have in the loss."""
        if self.factors is None:
            return self.training
        return replace(self.training, weights=_scale_weights(self.training) * self.factors)

    def list_factors(self, n_classes: int) -> Floats:
        """For one target, the weight of each class. One that training never saw weighs as an average row does."""
        by_class = np.ones(n_classes)
        if self.factors is not None:
            by_class[self.training.targets.astype(np.intp)] = self.factors
        return by_class

    def weigh(self, targets: Targets) -> Targets:
        """Any rows' targets, with the weights that they have in the loss."""
        if self.factors is None or targets.classes is None:
            return targets
        factors = self.list_factors(len(targets.classes))[targets.codes]
        return replace(targets, sample_weight=targets.weights * factors)


def weigh_classes(
    learner: object, training: Training, scheme: Scheme | None, strata: Labels, groups: Labels
) -> Floats | None:
    """The weight that each row's class was asked to have, with a mean of 1, or None if they are all equal.

    `scheme`, `strata` and `groups` describe the outermost bags: the learner's own, or those that it is fitted on.
    """
    if training.classes is None:
        return None
    layers, weights = list(_list_layers(learner)), _scale_weights(training)
    asked = [getattr(each, "class_weight", None) for each in layers]
    if any(isinstance(each, str) and each in ("balanced", EACH_BAG) for each in asked):
        factors = balance(training, weights)
    else:
        if not isinstance(scheme, Balanced):
            inner = (getattr(each, "scheme", None) for each in layers)
            scheme = next((each for each in inner if isinstance(each, Balanced)), None)
            strata = groups = None
        factors = _rates_of_classes(training, scheme, strata, groups)
        for each in asked:
            if isinstance(each, Mapping) or (isinstance(each, list) and training.n_targets > 1):
                factors = weigh_rows(each, replace(training, weights=factors))  # type: ignore[assignment]
    factors = factors / factors.max()
    return None if np.allclose(factors, 1) else factors / np.average(factors, weights=weights)


def _scale_weights(training: Training) -> Floats:
    weights = training.weights
    return np.ones(training.table.n_rows) if weights is None else weights / weights.max()


def _list_layers(learner: Any) -> Iterator[object]:
    """A learner and those whose predictions it passes on. Other wrappers may undo a balance, as calibration does."""
    while learner is not None:
        yield learner
        if hasattr(learner, "named_steps"):
            learner = learner.steps[-1][1]
        else:
            learner = getattr(learner, "estimator", None) if is_fastbags(learner) else None


def _rates_of_classes(training: Training, scheme: Balanced | None, strata: Labels, groups: Labels) -> Floats:
    """Under `Balanced`, how often a bag draws a row of each row's class on average. Otherwise ones."""
    n_rows = training.table.n_rows
    if scheme is None or training.n_targets > 1:
        return np.ones(n_rows)
    strata = choose_strata(strata, scheme, training)
    design = Design(n_rows, scheme=scheme, strata=strata, groups=groups, random_state=0)
    units, codes = design.units, training.targets.astype(np.intp)
    rates = units.of_rows(units.of_strata(design.sizes / units.stratum_totals))
    return np.bincount(codes, rates)[codes] / np.bincount(codes)[codes]
