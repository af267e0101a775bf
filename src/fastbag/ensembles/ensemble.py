"""The one ensemble behind forests and bagging."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints

from ..estimator import Classifier, Estimator, Regressor, parameters
from ..inputs.parameters import RandomState, check_choice, check_flag, check_integer
from ..inputs.training import Training
from ..launch import rounds
from ..sampling.design import Design
from ..sampling.schemes import Multinomial, Scheme, Subsample
from ..trees.grove import Grove
from ..trees.learner import TreeLearner
from .out_of_bag import Metric, OutOfBag

MAX_MEMBERS = 10**8


@parameters
class EnsembleParameters:
    """The parameters that all ensembles share. `RandomForestRegressor` describes them."""

    _: KW_ONLY
    bootstrap: bool = True
    max_samples: int | float | None = None
    scheme: Scheme | None = None
    oob_score: bool | Metric = False
    random_state: RandomState = None
    n_jobs: int | None = None
    progress: bool | None = None


class Ensemble(EnsembleParameters, Estimator):
    """Subclasses give `_learner`."""

    n_estimators: int
    seed_: int
    oob_votes_: Ints
    oob_coverage_: float
    oob_score_: float
    oob_error_: float
    oob_curve_: Floats
    _design_: Design
    _members_: Grove

    def _learner(self, training: Training, seed: int, n_members: int) -> TreeLearner:
        raise NotImplementedError

    def _votes_hard(self) -> bool:
        return False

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
        training = Training.read(X, y, sample_weight, classify=self._classifies)
        design = Design(
            training.table.n_rows,
            scheme=self._scheme(),
            groups=groups,
            strata=strata,
            draw_weight=draw_weight,
            counts=counts,
            random_state=self.random_state,
        )
        n_members = check_integer("n_estimators", self.n_estimators, low=1, high=MAX_MEMBERS)
        n_members = n_members if design.given is None else len(design.given)
        hard, out_of_bag = self._votes_hard(), None
        metric = self.oob_score if callable(self.oob_score) else None
        if metric or check_flag("oob_score", self.oob_score):
            design.require_out_of_bag("oob_score")
            out_of_bag = OutOfBag(training, hard)

        learner = self._learner(training, design.seed, n_members)
        buffer = np.empty((learner.batch_size, design.n_rows), design.dtype)
        batches = []
        for start, stop in rounds(0, n_members, learner.batch_size, self.progress, "member"):
            bags = buffer[: stop - start]
            design.fill(bags, start, self.n_jobs)
            batches.append(learner.fit(start, bags))
            if out_of_bag is not None:
                out_of_bag.add(batches[-1], design.out_of_bag(bags), self.n_jobs)

        results = {} if out_of_bag is None else out_of_bag.attributes(metric)
        members = batches[0].joined(batches[1:])
        return self._publish(training, _members_=members, _design_=design, seed_=design.seed, **results)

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

    def _outputs(self, X: Any) -> Floats:
        table = self._read(X)
        sums = self._members_.sum_outputs(table, self._votes_hard(), self.n_jobs)
        sums /= len(self._members_)
        return sums

    def predict_members(self, X: Any) -> Array:
        """Each member's own prediction, with shape (members, rows)."""
        table, members = self._read(X), self._members_
        return np.stack(
            [
                self._decide(members[b : b + 1].sum_outputs(table, False, self.n_jobs))
                for b in range(len(members))
            ]
        )

    def apply(self, X: Any) -> Ints:
        """The number of the leaf at which each row ends in each tree, with shape (rows, members)."""
        table = self._read(X)
        return self._members_.leaves(table, self.n_jobs).T

    def inbag_counts(self) -> Array:
        """How often each member saw each training row, with shape (members, rows). Drawn again from `seed_`."""
        self._require_fit()
        counts = np.empty((len(self._members_), self._design_.n_rows), self._design_.dtype)
        self._design_.fill(counts, 0, self.n_jobs)
        return counts


class EnsembleRegressor(Regressor, Ensemble):
    oob_prediction_: Floats


@parameters
class Voting:
    _: KW_ONLY
    voting: str = "soft"


class EnsembleClassifier(Voting, Classifier, Ensemble):
    oob_decision_function_: Floats

    def _votes_hard(self) -> bool:
        return check_choice("voting", self.voting, ("soft", "hard")) == "hard"
