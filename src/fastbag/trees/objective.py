"""The targets as the tree builder takes them, and the criterion that goes with them."""

import math

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats
from fastbag_kernels.survival.orders import ResidualOrderer
from fastbag_kernels.trees import nodes
from fastbag_kernels.trees.coding.orders import CategoryOrderer, Responses
from fastbag_kernels.trees.criteria import Criterion
from fastbag_kernels.trees.criteria.absolute_error import AbsoluteError
from fastbag_kernels.trees.criteria.classes import ClassificationCriterion
from fastbag_kernels.trees.criteria.impurities import Entropy, Gini
from fastbag_kernels.trees.criteria.outputs import MultiOutputCriterion, PoissonDeviance, SquaredLoss
from fastbag_kernels.trees.criteria.squared_error import SquaredError
from fastbag_kernels.trees.lanes import LANES
from fastbag_kernels.trees.weights import SMALLEST_SHARE

from ..inputs.class_weights import raise_smallest
from ..inputs.training import Training

# Targets and weights are rescaled by exact powers of two, so that no gain overflows or vanishes.
TARGET_EXPONENT = 380
# Targets that are this many times smaller than the largest are lost: their squares vanish, or they do in a total.
WIDEST_RANGES = {"squared_error": 1e200, "poisson": 1e12}


class Objective:
    def __init__(self, criterion: str, training: Training, is_constrained: bool) -> None:
        self.criterion, self.n_rows = criterion, training.table.n_rows
        classes, targets = training.classes, training.targets.reshape(self.n_rows, -1)
        n_targets, self.unit = targets.shape[1], 1.0
        self.n_targets = n_targets
        if criterion == "poisson" and (targets.min() < 0 or not targets.any(axis=0).all()):
            raise ValueError("criterion='poisson' needs a y that is never negative, and not always zero")
        if criterion in WIDEST_RANGES:
            _refuse_wide_range(targets, criterion)
        if classes is None:
            self.unit = _unit(np.abs(targets).max(), TARGET_EXPONENT)
            self.n_outputs, targets = n_targets, targets / self.unit
        else:
            sizes = [len(labels) for labels in (classes if isinstance(classes, list) else [classes])]
            self.n_outputs = sum(sizes)

        self.matrix: Floats | None = None  # Only for `MultiOutputCriterion`.
        order = np.arange(self.n_rows)
        is_two_classes = classes is not None and n_targets == 1 and self.n_outputs == 2
        if is_two_classes and (criterion == "gini" or is_constrained):
            self.leaf_kind = nodes.SECOND_CLASS
        else:
            self.leaf_kind = nodes.MEAN if classes is None and n_targets == 1 else nodes.OUTPUTS
        is_scalar = self.leaf_kind != nodes.OUTPUTS
        if criterion == "absolute_error":
            self.by_output = np.ascontiguousarray(targets.T)
            self.ranks = self.by_output.argsort(kind="stable").argsort().astype(np.int32)
        elif n_targets > 1 or (is_scalar and criterion in ("poisson", "entropy")):
            self.matrix = np.zeros((self.n_rows, -(-self.n_outputs // LANES) * LANES))
            if classes is None:
                self.matrix[:, :n_targets] = targets
            else:
                np.put_along_axis(
                    self.matrix, targets.astype(np.intp) + np.cumsum([0, *sizes[:-1]]), 1, axis=1
                )
        elif not is_scalar:
            order = np.argsort(targets[:, 0].astype(np.min_scalar_type(self.n_outputs)), kind="stable")
        self.order = np.concatenate([order, np.zeros(LANES, int)]).astype(np.uint32)
        self.targets = targets[self.order, 0]

        # The usual impurity is the criterion's times both of these. Their product could overflow.
        scale = {"entropy": 1 / math.log(2), "squared_error": self.unit}.get(criterion, 1.0)
        self.impurity_factors = (
            self.unit,
            (2 if is_two_classes and criterion == "gini" else scale) / n_targets,
        )

    @property
    def has_one_target(self) -> bool:
        """Whether a row's entry in `targets` is all that the criterion knows of its response."""
        return self.n_targets == 1 and self.matrix is None

    @property
    def is_squared_error(self) -> bool:
        """Whether the criterion is `SquaredError`."""
        return self.criterion in ("squared_error", "gini") and self.leaf_kind != nodes.OUTPUTS

    def in_gain_units(self, impurity: float) -> float:
        return impurity / self.impurity_factors[0] / self.impurity_factors[1]

    def new_orderer(self, responses: Responses, n_codes: int) -> CategoryOrderer | ResidualOrderer:
        """With scratch for one thread."""
        return CategoryOrderer.allocate(responses, n_codes)

    def new_criterion(self) -> Criterion:
        """With scratch for one thread."""
        if self.criterion == "absolute_error":
            return AbsoluteError.allocate(self.by_output, self.ranks, self.unit)
        if self.matrix is not None:
            # A Poisson leaf must predict more than zero, but a class may be absent.
            losses = {"poisson": PoissonDeviance(SMALLEST_SHARE), "entropy": PoissonDeviance(0.0)}
            return MultiOutputCriterion.allocate(
                losses.get(self.criterion, SquaredLoss()),
                self.matrix,
                self.n_outputs,
                self.leaf_kind != nodes.OUTPUTS,
                self.unit,
            )
        if self.leaf_kind == nodes.OUTPUTS:
            return ClassificationCriterion.allocate(
                Gini() if self.criterion == "gini" else Entropy.allocate(), self.n_outputs
            )
        return SquaredError.allocate(self.n_rows, self.unit, self.leaf_kind == nodes.SECOND_CLASS)


def _refuse_wide_range(targets: Floats, criterion: str) -> None:
    """A few tiny values among ordinary ones do no harm. Nor do two rows, which have only one split."""
    sizes = np.abs(targets)
    is_lost = sizes < sizes.max() / WIDEST_RANGES[criterion]
    if np.count_nonzero(is_lost) <= 2 or not (is_lost & (sizes > 0)).any():
        return
    lost, kept = np.unique(targets[is_lost]), np.unique(targets[~is_lost])
    if len(lost) >= max(len(kept), 2):
        raise ValueError(
            f"y has the value {targets.flat[sizes.argmax()]:.3g}, which is over {WIDEST_RANGES[criterion]:.0e} "
            f"times most of its values, so criterion={criterion!r} cannot tell those apart. If it stands for a "
            "missing value, drop its rows. Otherwise fit the logarithm of y, or use criterion='absolute_error'"
        )


def _unit(largest: float, exponent: int) -> float:
    """The power of two in which `largest` measures about 2 ** exponent."""
    return 2.0 ** max(math.frexp(largest)[1] - 1 - exponent, -1000)


def in_safe_range(weights: Floats) -> Floats:
    """A copy of the weights in a range that is safe for gains. Ordinary ones keep their values."""
    largest = weights.max()
    unit = 1.0 if 2.0**-30 <= largest <= 2.0**30 else _unit(largest, 0)
    return raise_smallest(weights, unit) / unit
