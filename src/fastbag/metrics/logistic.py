"""Logistic regression at any counts of the rows, and the calibration of probabilities, which is one."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s
from fastbag_kernels.drivers.metrics import LogisticJob, write_logistic_fits
from fastbag_kernels.statistics.least_squares import ROWS_IN_REGISTERS
from fastbag_kernels.statistics.logistic import BLOCK, LogisticRows, LogisticSolver
from fastbag_kernels.voting.losses import SMALLEST_PROBABILITY

from ..parallel.launch import interruptibly
from .losses import PROBABILITIES
from .scores import AtCounts, Score
from .targets import Targets

CLIPPED = (
    "have a probability of exactly 0 for their true class. Calibration takes that as 2^-52, and depends on "
    "this choice."
)


def new_columns(n_columns: int, n_rows: int) -> Floats:
    """Zeros, with room for the kernel's padding. Long columns start in different sets of the cache."""
    width = (-(-n_rows // ROWS_IN_REGISTERS) | (n_rows > BLOCK)) * ROWS_IN_REGISTERS
    return scratch(n_columns * width).reshape(n_columns, width)


class LogisticModel:
    """`columns` come from `new_columns`, and are as `LogisticRows` describes them. So is `transform`."""

    def __init__(self, columns: Floats, transform: Floats, is_positive: Array, offsets: Floats | None = None):
        signs, padded = new_columns(2, len(is_positive))
        signs[: len(is_positive)] = 2.0 * is_positive - 1
        if offsets is not None:
            padded[: len(offsets)] = offsets
        extents = np.maximum(columns.max(axis=1), -columns.min(axis=1))
        self.rows = LogisticRows(columns, signs, padded[: 0 if offsets is None else None], extents, transform)
        self.start = np.zeros(len(columns))
        self.fit_ns = len(is_positive) * (6 + 0.1 * len(columns) ** 2) + len(columns) ** 3 + 500

    def job(self, tile: Array, unit_of_row: Int32s, weights: Floats, interim: Floats) -> LogisticJob:
        """The job that writes to `interim` the outputs at each row of counts in `tile`."""
        p, width = self.rows.columns.shape
        row_weights, residuals = scratch(2 * width).reshape(2, -1)
        sums, factors = np.zeros((p + 1, p + 3)), np.zeros((p + 2, p))
        solver = LogisticSolver(
            self.rows,
            row_weights,
            factors[p],
            residuals,
            scratch(BLOCK),
            sums[p],
            sums[:p],
            factors[:p],
            factors[-1],
        )
        return LogisticJob(tile, unit_of_row, weights, self.start, solver, np.nan, interim)

    def fit_once(self, counts: Array, unit_of_row: Int32s, weights: Floats) -> tuple[Floats, LogisticSolver]:
        """The outputs, and the state in which the search ended."""
        interim = np.empty((self.rows.transform.shape[1], 1))
        job = self.job(counts.astype(float)[None], unit_of_row, weights, interim)
        interruptibly(partial(write_logistic_fits, job, 0, 1), 2 * self.fit_ns)
        return interim[:, 0], job.solver


@dataclass(frozen=True)
class Calibration(Score):
    """The slope of the outcome on the predicted log odds or, with that slope held at 1, the intercept."""

    _: KW_ONLY
    is_slope: bool
    responses: tuple[str, ...] = PROBABILITIES
    is_binary: bool = True
    is_two_sided: bool = True

    def model(self, is_positive: Array, probabilities: Floats) -> LogisticModel:
        clipped = probabilities.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
        log_odds, n_rows = np.log(clipped / (1 - clipped)), len(clipped)
        columns = new_columns(1 + self.is_slope, n_rows)
        columns[0, :n_rows] = 1
        if not self.is_slope:
            return LogisticModel(columns, np.ones((1, 1)), is_positive, log_odds)
        log_odds -= log_odds[0]  # All zero if they tie.
        log_odds -= log_odds.mean()
        scale = np.abs(log_odds).mean() or 1.0
        columns[1, :n_rows] = log_odds / scale
        return LogisticModel(columns, np.array([[0], [1 / scale]]), is_positive)

    def _bind(self, targets: Targets, y: Array, predicted: Array) -> AtCounts:
        model, rows, weights = self.model(y, predicted), np.arange(len(y), dtype=np.int32), targets.weights
        return lambda counts: model.fit_once(counts, rows, weights)[0].item()

    def _pair_at_random(self, targets: Targets, outputs: Floats) -> float:
        """The intercept only matches the mean probability to the mean outcome, so pairing does not change it."""
        return 0.0 if self.is_slope else self.overall(targets, outputs)


def count_clipped(is_positive: Array, probabilities: Floats) -> int:
    """The rows on which a calibration rests on the limit that is put on the log odds."""
    return int(np.count_nonzero(probabilities == ~is_positive))
