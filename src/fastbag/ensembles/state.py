"""All that a fit learns, as one object that is never changed. A model is its parameters and such a state."""

import functools
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats
from fastbag_kernels.uncertainty.quantiles import LeafRows

from ..inputs.features import Schema
from ..inputs.targets import Classes, list_classes
from ..inputs.training import require_one_target
from ..sampling.design import Design
from ..trees.fitted import FittedTrees
from .members import Members
from .origins import Bags, Origins
from .out_of_bag import OutOfBagVotes
from .quantile_shifts import QuantileShifts
from .record import Record


class NoTreesError(ValueError, AttributeError):
    """The model has none of fastbag's trees. `hasattr` is then False for what needs them."""


class NoBagsError(ValueError, AttributeError):
    """The members' bags are not known. `hasattr` is then False for what needs them."""


@dataclass(frozen=True, eq=False)
class ModelState:
    """A lone tree has this state, with one member."""

    schema: Schema
    classes: Classes | None
    members: Members
    seed: int
    is_weighted: bool  # Whether anything but counts weighed the rows.

    @property
    def n_targets(self) -> int:
        return self.members.n_outputs if self.classes is None else len(list_classes(self.classes))

    @property
    def is_survival(self) -> bool:
        return isinstance(self.members, FittedTrees) and self.members.times is not None

    def check_voting(self, hard: bool) -> None:
        """The fit checked this too, but `voting` can be set after it."""
        if hard:
            require_one_target(self.n_targets, "voting='hard'")

    def kept_members(self) -> Members:
        if not len(self.members):
            raise ValueError(
                "This model was fitted with keep_members=False, so it has only its out-of-bag results. "
                "To predict, fit it again with keep_members=True"
            )
        return self.members

    def trees(self, call: str) -> FittedTrees:
        """The members, for a call that needs fastbag's own trees."""
        if not isinstance(self.members, FittedTrees):
            raise NoTreesError(
                f"{call} needs fastbag's own trees or stumps, and not another library's learner"
            )
        if not len(self.members):
            raise NoTreesError(f"{call} needs the trees, but this model was fitted with keep_members=False")
        return self.members


@dataclass(frozen=True, eq=False)
class EnsembleState(ModelState):
    n_members: int  # Those that were fitted, whether or not they were kept.
    estimator: Any  # An unfitted learner with the members' parameters.
    design: Design | None  # None if the members' bags are not independent draws of one design.
    feature_design: Design | None  # How each member's features were drawn, if it did not get them all.
    sample_weight: Floats | None
    record: Record
    out_of_bag: OutOfBagVotes | None
    # Only for quantiles: the training targets, with a column for each, and the rows in every leaf.
    targets: Floats | None = None
    leaf_rows: LeafRows | None = None
    # Only for a slice or a merged model. Its `seed`, `estimator` and `record` are those of the first fit.
    origins: Origins | None = None
    # Only for quantiles, and only if some rows were out of bag.
    calibration: QuantileShifts | None = None

    def list_origins(self) -> Origins:
        """Those of the members that were kept, also for a plain fit."""
        if self.origins is not None:
            return self.origins
        n_kept = len(self.members)
        return Origins([self.record], [self.estimator], np.zeros(n_kept, np.int64), np.arange(n_kept))

    def bags(self, call: str) -> Bags:
        """For a call that draws the members' bags again."""
        if self.design is None:
            raise NoBagsError(
                f"{call} needs the members' bags, which this model does not have. A merged model has them only "
                "if its fits had the same data and settings, different seeds and no given counts, and if no "
                "member is repeated"
            )
        return Bags(self.design, self.feature_design, self.n_members, self.origins)


Result = TypeVar("Result")


def once_per_state(function: Callable[..., Result]) -> Callable[..., Result]:
    """Keep what follows from a state for as long as the state lives. Later arguments must not bear on it."""
    results: weakref.WeakKeyDictionary[ModelState, Result] = weakref.WeakKeyDictionary()

    @functools.wraps(function)
    def remembered(state: ModelState, *arguments: Any) -> Result:
        if state not in results:
            results[state] = function(state, *arguments)
        return results[state]

    return remembered
