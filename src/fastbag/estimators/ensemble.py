"""The one ensemble behind forests and bagging."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.trees.table import Table

from ..ensembles.builder import EnsembleBuilder
from ..ensembles.classes import choose_strata, draw_by_class_weight, find_needed_rows, refuse_idle_draw_weight
from ..ensembles.insight import Insight
from ..ensembles.members import Bagger, Learner, Members, draw_counts
from ..ensembles.out_of_bag import OutOfBag, ScoreFunction
from ..ensembles.record import Record, describe_fit, require_same_fit
from ..ensembles.stopping import CHECKPOINTS, Stopping
from ..inputs.parameters import GENERATORS, RandomState, check_choice, check_flag, check_integer
from ..inputs.rows import check_alignment
from ..inputs.training import Training, require_one_target
from ..metrics.losses import LossArgument
from ..parallel.executor import claim_executor
from ..sampling.design import Design
from ..sampling.schemes import Multinomial, Scheme, Subsample
from ..trees.fitted import FittedTrees
from ..uncertainty.quantiles import Quantiles
from .base import Classifier, Regressor, parameters
from .distillation import Distillation, distill

MAX_MEMBERS = 10**8
LARGEST_TARGET = 1e300
BATCH_OUTPUTS = 2**22


@parameters
class EnsembleParameters:
    """The parameters that all ensembles share. `RandomForestRegressor` describes them."""

    _: KW_ONLY
    bootstrap: bool = True
    max_samples: int | float | None = None
    scheme: Scheme | None = None
    oob_score: bool | ScoreFunction = False
    loss: LossArgument = None
    keep_members: bool = True
    warm_start: bool = False
    notes: Any = None
    random_state: RandomState = None
    n_jobs: int | None = None
    progress: bool | None = None
    verbose: int = 0


class Ensemble(EnsembleParameters, Insight):
    """Subclasses give `_learner` and `_member`."""

    n_estimators: int | str
    n_estimators_: int
    seed_: int
    record_: Record
    oob_votes_: Ints
    oob_coverage_: float
    oob_score_: float
    oob_error_: float
    oob_curve_: Floats
    _design_: Design
    _columns_: Design | None
    _members_: Members
    _tally_: dict[str, Array] | None

    def _learner(self, training: Training, seed: int, n_members: int) -> Learner:
        raise NotImplementedError

    def _columns(self, training: Training, seed: int) -> Design | None:
        """How each member's features are drawn, if it does not get them all."""
        return None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        strata: ArrayLike | None = None,
        draw_weight: ArrayLike | None = None,
        counts: ArrayLike | None = None,
    ) -> Self:
        """Fit member b on replicate b of `fastbag.counts` with the same design and seed.

        `sample_weight` weighs rows in fits and scores, and never changes what is drawn. `counts`, of shape
        (members, rows), is used in place of drawing, and of `n_estimators`.
        """
        executor = claim_executor()
        check_alignment(X, groups=groups, strata=strata, draw_weight=draw_weight)
        training = self._training(X, y, sample_weight)
        if np.abs(training.targets).max() > LARGEST_TARGET:
            raise ValueError(
                f"y must be at most {LARGEST_TARGET:g} in size, or the members' sum could overflow"
            )
        is_warm = check_flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()
        is_seed_drawn = self.random_state is None or isinstance(self.random_state, GENERATORS)
        class_weight = self._settings().get("class_weight")
        design = Design(
            training.table.n_rows,
            scheme=(scheme := self._scheme()),
            groups=groups,
            strata=choose_strata(strata, scheme, training),
            draw_weight=draw_weight,
            counts=counts,
            random_state=self.seed_ if is_warm and is_seed_drawn else self.random_state,
            needed=find_needed_rows(class_weight, training),
        )
        refuse_idle_draw_weight(design)
        training, design = draw_by_class_weight(class_weight, training, design)
        n_members, record = self._count_members(design), describe_fit(self, training, design)
        if is_warm:
            self._require_continuation(training, record, design, n_members)
        builder = self._assembly(training, design, n_members, is_warm)

        n_wanted = (n_members or CHECKPOINTS[-1]) - builder.size
        columns = self._columns(training, design.seed)
        is_voting = builder.out_of_bag is not None
        make = partial(self._unfitted()._bagger, training, design, columns, max(n_wanted, 1), is_voting)
        batches = executor.open(make, self.n_jobs, self._progress(), "member")
        for start, stop in builder.ranges(n_members):
            for batch in batches(start, stop):
                builder.add(batch)

        out_of_bag, score_function = builder.out_of_bag, self.oob_score if callable(self.oob_score) else None
        return self._publish(
            training,
            _members_=builder.members(),
            _design_=design,
            _columns_=columns,
            _tally_=None if out_of_bag is None else out_of_bag.state(),
            n_estimators_=builder.size,
            seed_=design.seed,
            record_={**record, "n_estimators": builder.size},
            **({} if out_of_bag is None else out_of_bag.attributes(score_function)),
        )

    def _unfitted(self) -> Self:
        model = object.__new__(type(self))
        vars(model).update(self._unlearned())
        return model

    def _bagger(
        self,
        training: Training,
        design: Design,
        columns: Design | None,
        n_members: int,
        is_voting: bool,
        n_jobs: int | None,
    ) -> Bagger:
        """Called on a copy, in the process that is to fit members, with the threads that it has."""
        self.n_jobs = n_jobs
        return Bagger(self._learner(training, design.seed, n_members), design, columns, is_voting, n_jobs)

    def _progress(self) -> bool | None:
        verbose = (
            self.verbose
            if isinstance(self.verbose, bool | np.bool_)
            else check_integer("verbose", self.verbose)
        )
        return True if verbose and self.progress is None else self.progress

    def _count_members(self, design: Design) -> int | None:
        """None if the out-of-bag curve is to decide."""
        if isinstance(self.n_estimators, str):
            if self.n_estimators != "auto":
                raise ValueError(f"n_estimators must be an integer or 'auto', got {self.n_estimators!r}")
            n_members = None
        else:
            n_members = check_integer("n_estimators", self.n_estimators, low=1, high=MAX_MEMBERS)
        return n_members if design.given is None else len(design.given)

    def _require_continuation(
        self, training: Training, record: Record, design: Design, n_members: int | None
    ) -> None:
        if n_members is not None and n_members < self.n_estimators_:
            raise ValueError(
                f"n_estimators={n_members} must be at least the {self.n_estimators_} already fitted, "
                "since warm_start=True only adds members"
            )
        require_same_fit(self.record_, record, design)
        if training.schema != self._schema_ or training.n_outputs != self._members_.n_outputs:
            raise ValueError(
                "warm_start adds members to the same fit, but the categories or classes have changed"
            )

    def _assembly(
        self, training: Training, design: Design, n_members: int | None, is_warm: bool
    ) -> EnsembleBuilder:
        hard, keeps_members = self._votes_hard(), check_flag("keep_members", self.keep_members)
        if hard:
            require_one_target(training.n_targets, "voting='hard'")
        needs = {
            "oob_score": callable(self.oob_score) or check_flag("oob_score", self.oob_score),
            "n_estimators='auto'": n_members is None,
            "keep_members=False": not keeps_members,
        }
        out_of_bag = stopping = None
        if reason := next(filter(needs.get, needs), None):
            design.require_out_of_bag(reason)
            out_of_bag = OutOfBag(training, hard, self._tally_ if is_warm else None)
            if n_members is None:
                stopping = Stopping(self.loss, out_of_bag)
                if is_warm and keeps_members and not stopping.has_curve:  # The earlier members vote again.
                    stopping.out_of_bag = out_of_bag = OutOfBag(training, hard)
        builder = EnsembleBuilder(out_of_bag, stopping, keeps_members, self.n_jobs)
        if is_warm:
            builder.resume(self._members_, self.n_estimators_, design)
        return builder

    def _scheme(self) -> Scheme | None:
        replace = check_flag("bootstrap", self.bootstrap)
        if replace and self.max_samples is None:
            return self.scheme
        if self.scheme is not None:
            raise ValueError(
                "scheme already says how to draw: leave bootstrap and max_samples at their defaults"
            )
        size = 1.0 if self.max_samples is None else self.max_samples
        try:
            return Multinomial(size) if replace else Subsample(size)
        except (TypeError, ValueError) as error:
            raise type(error)(f"max_samples: {error}") from None

    def _kept(self) -> Members:
        self._require_fit()
        if not len(self._members_):
            raise ValueError(
                f"This {type(self).__name__} was fitted with keep_members=False, so it has only its "
                "out-of-bag results. To predict, fit it again with keep_members=True"
            )
        return self._members_

    def _outputs_of(self, table: Table) -> Floats:
        members, hard = self._kept(), self._votes_hard()
        if hard:
            self._require_one_target("voting='hard'")
        sums = members.sum_outputs(table, hard, self.n_jobs)
        sums /= len(members)
        return sums

    def predict_members(self, X: Any) -> Array:
        """Each member's own prediction, with shape (members, rows), or (members, rows, outputs)."""
        members, table = self._kept(), self._read(X)
        if isinstance(members, FittedTrees) and isinstance(
            classes := getattr(self, "classes_", None), np.ndarray
        ):
            return classes[members.majorities(table, self.n_jobs)]
        step = max(BATCH_OUTPUTS // (table.n_rows * members.n_outputs), 1)
        parts = (members[start : start + step] for start in range(0, len(members), step))
        return np.concatenate([self._decide(part.member_outputs(table, self.n_jobs)) for part in parts])

    def apply(self, X: Any) -> Ints:
        """The number of the leaf at which each row ends in each tree, with shape (rows, members)."""
        return self._kept().leaves(self._read(X), self.n_jobs).T

    def distill(
        self,
        X: Any,
        *,
        max_depth: int | None = 5,
        holdout: float = 0.25,
        groups: ArrayLike | None = None,
        random_state: RandomState = None,
        **settings: Any,
    ) -> Distillation:
        """Fit one small tree to this ensemble's predictions for X, which needs no targets.

        The share `holdout` of the rows, or of `groups`, is kept from the tree to measure its fidelity. Other
        keywords, such as `min_samples_leaf`, are the tree's. The seed is `seed_` unless one is given.
        """
        self._require_fit()
        seed = self.seed_ if random_state is None else random_state
        return distill(self, X, holdout, groups, seed, {"max_depth": max_depth, **settings})

    def inbag_counts(self) -> Array:
        """How often each member saw each training row, with shape (members, rows). Drawn again from `seed_`."""
        self._require_fit()
        return draw_counts(self._design_, 0, self.n_estimators_, self.n_jobs)


class EnsembleRegressor(Regressor, Quantiles, Ensemble):
    oob_prediction_: Floats


@parameters
class Voting:
    _: KW_ONLY
    voting: str = "soft"


class EnsembleClassifier(Voting, Classifier, Ensemble):
    oob_decision_function_: Floats

    def _votes_hard(self) -> bool:
        return check_choice("voting", self.voting, ("soft", "hard")) == "hard"
