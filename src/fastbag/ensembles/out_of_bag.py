"""Out-of-bag results, gathered batch by batch in memory that does not grow with the members."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.voting.accumulator import VoteAccumulator

from ..estimators.base import r_squared
from ..inputs.targets import labels_at, likeliest, list_classes, split_shares
from ..inputs.training import Training
from .members import Members

GOOD_COVERAGE = 0.95
RUNNING = "sums", "votes", "leaders", "losses"  # The fields of a tally that votes change.

ScoreFunction = Callable[[Array, Array], float]


class CoverageWarning(UserWarning):
    """Many rows were in every bag, so out-of-bag results leave them out."""


class OutOfBag:
    def __init__(self, training: Training, hard: bool, state: dict[str, Array] | None = None) -> None:
        """`state` is that of an earlier fit on the same data, to go on from. It is not written to."""
        self.training, self.hard = training, hard
        n_rows, classes, weights = training.table.n_rows, training.classes, training.weights
        self.accumulator = VoteAccumulator(
            sums=np.zeros((n_rows, training.n_outputs)),
            votes=np.zeros(n_rows, np.int64),
            leaders=np.zeros(n_rows if isinstance(classes, np.ndarray) else 0, np.int32),
            losses=np.zeros(n_rows + 16),
            targets=training.targets.reshape(n_rows, -1).copy(),
            weights=np.ones(n_rows) if weights is None else weights / weights.max(),
            bounds=np.cumsum([0, *map(len, classes)] if isinstance(classes, list) else [], dtype=np.int64),
        )
        self.losses: list[Floats] = []
        self.newly_covered: list[Floats] = []
        if state is not None:
            for name in RUNNING:
                getattr(self.accumulator, name)[...] = state[name]
            self.losses, self.newly_covered = [state["total_losses"]], [state["newly_covered"]]

    def __len__(self) -> int:
        """The members that have voted."""
        return sum(map(len, self.losses))

    def state(self) -> dict[str, Array]:
        totals = {
            "total_losses": np.concatenate(self.losses),
            "newly_covered": np.concatenate(self.newly_covered),
        }
        return {name: getattr(self.accumulator, name) for name in RUNNING} | totals

    def add(self, members: Members, out_of_bag: Array, n_jobs: int | None) -> None:
        """Let the next members vote on the rows that they did not see."""
        losses, covered = members.vote_out_of_bag(
            self.training.table, self.hard, out_of_bag, self.accumulator, n_jobs
        )
        self.losses.append(losses)
        self.newly_covered.append(covered)

    def curve(self) -> Floats:
        """The error after each member; NaN until a row with any weight has a vote."""
        with np.errstate(invalid="ignore"):
            return np.concatenate(self.losses) / np.concatenate(self.newly_covered).cumsum()

    def attributes(self, score_function: ScoreFunction | None) -> dict[str, Any]:
        """An ensemble's fitted `oob_` attributes."""
        accumulator, classes, curve = self.accumulator, self.training.classes, self.curve()
        with np.errstate(invalid="ignore"):
            outputs = accumulator.sums / accumulator.votes[:, None]
        covered = accumulator.votes > 0
        self._report_coverage(covered)
        return {
            "oob_prediction_" if classes is None else "oob_decision_function_": self._shaped(outputs),
            "oob_votes_": accumulator.votes.copy(),
            "oob_coverage_": float(covered.mean()),
            "oob_error_": float(curve[-1]),
            "oob_score_": self._score(
                outputs, covered & (accumulator.weights > 0), float(curve[-1]), score_function
            ),
            "oob_curve_": curve,
        }

    def _shaped(self, outputs: Floats) -> Floats:
        """As in scikit-learn, several outputs' probabilities are by row, class and output."""
        classes = self.training.classes
        if classes is None:
            return outputs.reshape(self.training.targets.shape)
        if not isinstance(classes, list):
            return outputs
        shaped = np.zeros((len(outputs), max(map(len, classes)), len(classes)))
        for output, shares in enumerate(split_shares(classes, outputs)):
            shaped[:, : shares.shape[1], output] = shares
        shaped[self.accumulator.votes == 0] = np.nan
        return shaped

    def _score(
        self, outputs: Floats, scored: Array, error: float, score_function: ScoreFunction | None
    ) -> float:
        if not scored.any():
            return np.nan
        classes, actual = self.training.classes, self.training.targets[scored]
        if classes is None:
            predicted = self._shaped(outputs)[scored]
            if score_function is None:
                return r_squared(actual, predicted, self.accumulator.weights[scored])
        elif score_function is None:
            return 1 - error
        else:
            actual = labels_at(classes, actual)
            predicted = labels_at(classes, likeliest(classes, self.accumulator.sums[scored]))
        if self.training.weights is None:
            return float(score_function(actual, predicted))
        return float(score_function(actual, predicted, sample_weight=self.training.weights[scored]))  # type: ignore[call-arg]

    def _report_coverage(self, covered: Array) -> None:
        share, rows, classes = covered.mean(), "the rows", self.training.classes
        if classes is not None and share >= GOOD_COVERAGE:
            for labels, codes in zip(
                list_classes(classes), self.accumulator.targets.T.astype(np.intp), strict=True
            ):
                shares = np.bincount(codes, covered) / np.bincount(codes)
                if shares.min() < share:
                    share, rows = shares.min(), f"the rows of class {labels[shares.argmin()]}"
        if share < GOOD_COVERAGE:
            warnings.warn(
                f"Only {share:.0%} of {rows} have an out-of-bag vote; the others are NaN and stay out of the "
                "score. Raise n_estimators, or lower max_samples.",
                CoverageWarning,
                stacklevel=4,
            )
