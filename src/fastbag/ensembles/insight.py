"""What a fitted ensemble can say about its members, its features and its own error."""

import functools
from dataclasses import replace
from typing import Any, NoReturn, Self, cast

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats, Ints

from ..estimators.trees import SingleTree
from ..foreign.fitted import FittedEstimators, Member
from ..foreign.table import ForeignTable
from ..inputs.parameters import RandomState, resolve_seed
from ..inputs.targets import read_classes, read_values, split_shares
from ..inputs.training import Training
from ..inspection.methods import Inspectable, NoTreesError
from ..inspection.permutation import PermutationImportance, permutation_importance, runs_in_kernels
from ..inspection.structure import indicate_paths, number_nodes
from ..metrics.choosing import choose_metric
from ..metrics.losses import LossArgument
from ..sampling.design import Design
from ..trees.fitted import FittedTrees
from ..uncertainty.jackknife import BagSummary, standard_errors, summarise_bags
from .members import Members, draw_counts
from .record import Record, complete_record, describe_fit

# What an ensemble learned that is as true of each of its trees.
SHARED = {"_schema_", "_is_weighted_", "seed_", "n_features_in_", "feature_names_in_", "n_outputs_"}
SHARED |= {"classes_", "n_classes_"}

READ_ONLY = (
    "estimators_ cannot be changed, since out-of-bag results and counts belong to these members. For the "
    "first k, fit with n_estimators=k and random_state=model.seed_; for more, use warm_start=True"
)


class MemberList(list[Any]):
    """A list that refuses edits, which the ensemble would not see. Its slices and copies are plain lists."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError(READ_ONLY)

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class Insight(Inspectable):
    """Subclasses give `_kept` and `_member`."""

    n_jobs: int | None
    progress: bool | None
    n_estimators_: int
    seed_: int
    record_: Record
    estimator_: Any
    _design_: Design
    _members_: Members
    _sample_weight_: Floats | None

    def _kept(self) -> Members:
        raise NotImplementedError

    def _member(self) -> Any:
        """An unfitted learner with the members' parameters."""
        raise NotImplementedError

    def _publish(self, training: Training, **learned: Any) -> Self:
        member, weights = self._member(), None if training.weights is None else training.weights.copy()
        has_class_weight = any(getattr(each, "class_weight", None) is not None for each in (self, member))
        is_weighted = weights is not None or has_class_weight or learned["_design_"].is_fractional
        return super()._publish(
            training, estimator_=member, _sample_weight_=weights, _is_weighted_=is_weighted, **learned
        )

    def _catch_up(self) -> None:
        if self.__sklearn_is_fitted__():
            self.record_ = complete_record(self.record_, self, self._design_)

    def _trees(self, call: str) -> FittedTrees:
        self._require_fit()
        if not isinstance(self._members_, FittedTrees):
            raise NoTreesError(f"{call} needs fastbag's own trees or stumps, and not {self.estimator_!r}")
        if not len(self._members_):
            raise NoTreesError(f"{call} needs the trees, but this model was fitted with keep_members=False")
        return self._members_

    @functools.cached_property
    def _estimators_(self) -> list[Any]:
        self._require_fit()
        if isinstance(self._members_, FittedEstimators):
            return MemberList(member.model for member in self._members_.members)
        shared = {name: value for name, value in vars(self).items() if name in SHARED}
        trees: list[SingleTree] = [object.__new__(type(self.estimator_)) for _ in range(len(self._members_))]
        for b, tree in enumerate(trees):
            vars(tree).update(vars(self.estimator_), **shared)
            vars(tree).update(_grove_=self._members_[b : b + 1], _is_member_=True)
        return MemberList(trees)

    @property
    def estimators_(self) -> list[Any]:
        """The fitted members, read-only. fastbag's trees share the ensemble's arrays, and take all of X."""
        return self._estimators_

    @estimators_.setter
    def estimators_(self, members: Any) -> None:
        raise AttributeError(READ_ONLY)

    @property
    def estimators_samples_(self) -> list[Ints]:
        """The rows that each member was fitted on, in order and with repeats. Drawn again from `seed_`."""
        self._require_fit()
        rows = np.arange(self._design_.n_rows)
        bags = (draw_counts(self._design_, b, b + 1, 1)[0] for b in range(self.n_estimators_))
        return [rows.repeat(counts > 0 if self._design_.is_fractional else counts) for counts in bags]

    def decision_path(self, X: Any) -> tuple[Any, Ints]:
        """A SciPy matrix of the nodes that each row passes, and where each tree's columns start in it."""
        forest = self._trees("decision_path")
        return indicate_paths(forest, forest.leaves(self._read(X), self.n_jobs)), number_nodes(forest)

    def oob_permutation_importance(
        self,
        X: Any,
        y: Any,
        *,
        loss: LossArgument = None,
        response: str = "predict",
        random_state: RandomState = None,
    ) -> PermutationImportance:
        """How much each member's out-of-bag loss rises when a feature is shuffled.

        `loss` and `response` are as in `prediction_error`, but a classifier's default is the Brier score.
        X and y must be those of the fit, whose `sample_weight` is used. The seed is `seed_` unless one is given.
        """
        members, table, design = self._kept(), self._read(X), self._design_
        design.require_out_of_bag("oob_permutation_importance")
        n_rows = table.n_rows
        classes, targets = read_classes(y, n_rows) if self._classifies else (None, read_values(y, n_rows))
        training = Training(self._schema_, table, targets, classes, self._sample_weight_)
        given, fitted = describe_fit(self, training, design)["data"], self.record_["data"]
        differences = {
            "X": given["X"] != fitted["X"] or n_rows != design.n_rows,
            "y": given["y"] != fitted["y"] or training.n_outputs != members.n_outputs,
        }
        if name := next(filter(differences.get, differences), None):
            raise ValueError(
                f"{name} differs from the one that the model was fitted on. Out-of-bag importance needs the "
                "training rows, in their order"
            )
        seed = self.seed_ if random_state is None else resolve_seed(random_state)
        metric = choose_metric(loss, response, training)
        if isinstance(members, FittedTrees) and not runs_in_kernels(
            metric
        ):  # Each tree predicts as any learner.
            labels, width = training.sole_classes(f"Importance with loss={loss!r}"), members.n_outputs
            trees = (Member(tree, b, None, labels, width) for b, tree in enumerate(self.estimators_))
            members = FittedEstimators(tuple(trees), width)
            training = replace(training, table=cast(Any, ForeignTable(X)))
        return permutation_importance(members, design, training, metric, seed, self.n_jobs, self.progress)

    @functools.cached_property
    def _bags_(self) -> BagSummary:
        return summarise_bags(self._design_, self.n_estimators_, self.n_jobs)

    def predict_std(self, X: Any) -> Any:
        """The standard error of `predict`, or of `predict_proba`, over training sets, in the same shape.

        It comes from the bias-corrected jackknife-after-bootstrap over the units that were drawn: rows, or
        groups. It covers neither the model's bias nor the noise of a new response.
        """
        members, table = self._kept(), self._read(X)
        errors = standard_errors(members, self._bags_, table, self._votes_hard(), self.n_jobs)
        if not self._classifies:
            return self._decide(errors)
        classes = vars(self)["classes_"]
        return split_shares(classes, errors) if isinstance(classes, list) else errors
