"""Out-of-bag results, gathered batch by batch in memory that does not grow with the members."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s, Ints
from fastbag_kernels.voting.accumulator import VoteAccumulator

from ..inputs.parameters import check_flag
from ..inputs.survival import as_outcomes
from ..inputs.targets import Classes, labels_at, likeliest, list_classes, split_shares
from ..inputs.training import Training
from ..metrics.choosing import choose_metric, score_rows
from ..metrics.concordance import score_each
from ..metrics.formulas import r_squared
from ..metrics.losses import Metric
from ..metrics.options import MetricOptions
from ..metrics.registry import BY_NAME
from .members import Members

GOOD_COVERAGE = 0.95
ROW_PADDING = 16  # After the rows' losses, which are read in whole vectors.

ScoreFunction = Callable[..., float]
ScoreArgument = bool | str | MetricOptions | ScoreFunction
OutOfBagScore = bool | Metric | ScoreFunction


class CoverageWarning(UserWarning):
    """Many rows were in every bag, so out-of-bag results leave them out.

    `fit` gives this warning if under 95% of the rows, or of the rows of one class, have an out-of-bag vote.
    Use more members, or smaller bags.

    Examples
    --------
    >>> import warnings
    >>> import fastbag as fb
    >>> X, y = [[x] for x in range(50)], list(range(50))
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     forest = fb.RandomForestRegressor(2, oob_score=True, random_state=0).fit(X, y)
    >>> caught[0].category is fb.CoverageWarning
    True
    """


class OutOfBagVotes(NamedTuple):
    """What a fit keeps of its votes: enough for every out-of-bag result, and for a warm start to go on."""

    sums: Floats  # Of each row's outputs.
    n_votes: Ints
    predicted_classes: Int32s  # Empty unless there is one target, of classes.
    row_losses: Floats
    total_losses: Floats  # After each member.
    newly_covered: Floats  # The weight of the rows to which each member gave their first vote.
    score: float


def read_oob_score(given: ScoreArgument, training: Training) -> OutOfBagScore:
    """A function stays as it is, and gets labels as it does in scikit-learn."""
    if isinstance(given, MetricOptions) or (isinstance(given, str) and given in BY_NAME):
        return choose_metric(given, "predict", training, "oob_score")
    if isinstance(given, str):
        raise TypeError(f'oob_score must be True, False, a function or a metric such as "auc", got {given!r}')
    return given if callable(given) else check_flag("oob_score", given)


def error_curve(total_losses: Floats, newly_covered: Floats) -> Floats:
    """The error after each member; NaN until a row with any weight has a vote."""
    with np.errstate(invalid="ignore"):
        return total_losses / newly_covered.cumsum()


def mean_votes(sums: Floats, n_votes: Ints, classes: Classes | None) -> Floats:
    """NaN for a row with no vote. As in scikit-learn, several targets' probabilities are by row, class and target."""
    with np.errstate(invalid="ignore"):
        outputs = sums / n_votes[:, None]
    if not isinstance(classes, list):
        return outputs[:, 0] if classes is None and outputs.shape[1] == 1 else outputs
    shaped = np.zeros((len(outputs), max(map(len, classes)), len(classes)))
    for target, shares in enumerate(split_shares(classes, outputs)):
        shaped[:, : shares.shape[1], target] = shares
    shaped[n_votes == 0] = np.nan
    return shaped


def _score_by_metric(metric: Metric, training: Training, scored: Array, outputs: Floats) -> float:
    score = score_rows(metric, training, np.flatnonzero(scored), outputs)
    if np.isnan(score):
        cause = f", as it is when {metric.undefined}" * bool(metric.undefined)
        warnings.warn(f"oob_score_ is NaN: {metric.name!r} is undefined out of bag{cause}", RuntimeWarning, 6)
    return score


class OutOfBag:
    """The votes while a fit is gathering them."""

    def __init__(self, training: Training, hard: bool, earlier: OutOfBagVotes | None = None) -> None:
        """`earlier` are those of a fit on the same data, to go on from. They are not written to."""
        self.training, self.hard = training, hard
        n_rows, classes, weights = training.table.n_rows, training.classes, training.weights
        self.accumulator = VoteAccumulator(
            sums=np.zeros((n_rows, training.n_outputs)),
            votes=np.zeros(n_rows, np.int64),
            leaders=np.zeros(n_rows if isinstance(classes, np.ndarray) else 0, np.int32),
            losses=np.zeros(n_rows + ROW_PADDING),
            targets=training.targets.reshape(n_rows, -1).copy(),
            weights=np.ones(n_rows) if weights is None else weights / weights.max(),
            bounds=np.cumsum([0, *map(len, classes)] if isinstance(classes, list) else [], dtype=np.int64),
        )
        self.losses: list[Floats] = []
        self.newly_covered: list[Floats] = []
        if earlier is not None:
            own = self.accumulator
            own.sums[:], own.votes[:] = earlier.sums, earlier.n_votes
            own.leaders[:], own.losses[:] = earlier.predicted_classes, earlier.row_losses
            self.losses, self.newly_covered = [earlier.total_losses], [earlier.newly_covered]

    def __len__(self) -> int:
        """The members that have voted."""
        return sum(map(len, self.losses))

    def add(self, members: Members, out_of_bag: Array, n_jobs: int | None) -> None:
        """Let the next members vote on the rows that they did not see."""
        own, table = self.accumulator, self.training.table
        errors = self._follow_concordance(members, out_of_bag, n_jobs) if self.training.is_survival else None
        losses, covered = members.vote_out_of_bag(table, self.hard, out_of_bag, own, n_jobs)
        self.newly_covered.append(covered)
        if errors is not None:
            losses = errors * np.concatenate(self.newly_covered).cumsum()[-len(members) :]
        self.losses.append(losses)

    def _follow_concordance(self, members: Members, out_of_bag: Array, n_jobs: int | None) -> Floats:
        """1 minus Harrell's C after each of the next members. It is no sum of the rows' losses."""
        own, risks = self.accumulator, members.member_outputs(self.training.table, n_jobs)[..., 0]
        sums = np.vstack([own.sums.T, risks * out_of_bag]).cumsum(axis=0)[1:]
        votes = own.votes + out_of_bag.cumsum(axis=0)
        outcomes = as_outcomes(self.training.targets)
        return 1 - score_each(outcomes, own.weights, sums / np.maximum(votes, 1), votes > 0, n_jobs)

    def predictions(self, otherwise: Floats | float) -> Floats:
        """The mean vote by row and output, or `otherwise` where a row has none."""
        n_votes = self.accumulator.votes[:, None]
        return np.where(n_votes > 0, self.accumulator.sums / np.maximum(n_votes, 1), otherwise)

    @np.errstate(over="ignore", invalid="ignore")
    def add_stage(self, changes: Floats, n_members: int) -> None:
        """Move a regressor's predictions by what a further stage adds. Its members all get the loss at its end."""
        own = self.accumulator
        own.sums[:] += changes * own.votes[:, None]
        errors = self.predictions(own.targets) - own.targets
        own.losses[: len(errors)] = own.weights * (errors * errors).mean(axis=1)
        self.losses.append(np.full(n_members, own.losses.cumsum()[-1]))
        self.newly_covered.append(np.zeros(n_members))

    def curve(self) -> Floats:
        return error_curve(np.concatenate(self.losses), np.concatenate(self.newly_covered))

    def finish(self, oob_score: OutOfBagScore) -> OutOfBagVotes:
        own, covered = self.accumulator, self.accumulator.votes > 0
        self._report_coverage(covered)
        score = self._score(covered & (own.weights > 0), None if isinstance(oob_score, bool) else oob_score)
        total_losses, newly_covered = np.concatenate(self.losses), np.concatenate(self.newly_covered)
        return OutOfBagVotes(own.sums, own.votes, own.leaders, own.losses, total_losses, newly_covered, score)

    def _score(self, scored: Array, function: Metric | ScoreFunction | None) -> float:
        """By default, R², accuracy or Harrell's C."""
        classes, weights, accumulator = self.training.classes, self.training.weights, self.accumulator
        if not scored.any():
            return np.nan
        if function is None and (classes is not None or self.training.is_survival):
            return 1 - float(self.curve()[-1])
        actual, sums = self.training.targets[scored], accumulator.sums[scored]
        if isinstance(function, Metric):
            return _score_by_metric(function, self.training, scored, sums / accumulator.votes[scored, None])
        if classes is None:
            predicted = mean_votes(sums, accumulator.votes[scored], None)
            actual = as_outcomes(actual) if self.training.is_survival else actual
        else:
            actual, predicted = labels_at(classes, actual), labels_at(classes, likeliest(classes, sums))
        if function is None:
            return r_squared(actual, predicted, accumulator.weights[scored])
        return float(
            function(actual, predicted, **({} if weights is None else {"sample_weight": weights[scored]}))
        )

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
                stacklevel=5,
            )
