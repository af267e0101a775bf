"""The wild bootstrap of a regression, from each unit's scores and never from its rows (Roodman et al. 2019).

A lane is a replicate, with its own stream. Weights are drawn again on each pass over the units, unless
many small segments share the stream.
"""

from typing import Any, NamedTuple

import numpy as np

from ..compiler import kernel, simd, subroutine
from ..compiler.dtypes import Array, Floats, Ints, Words, uint64
from ..sampling.sampler import clear
from ..sampling.streams import COUNTS, Stream, next_word, open_stream

REPLICATES_AT_ONCE = 16
UNITS_AT_ONCE = 4  # The number of units is padded to a multiple of this, with zeros.

# The rows of a pivot. If the null lies `shift` below the estimate, a replicate's deviation from it is
# `CONSTANT + LINEAR * shift`, and its variance is `SQUARES + 2 * CROSS * shift + SHIFT_SQUARES * shift**2`.
CONSTANT, LINEAR, SQUARES, CROSS, SHIFT_SQUARES = range(5)
TIE = 1e-9


class Weights(NamedTuple):
    """A unit gets `values[k]` if its random word is at least `cuts[k]`, and below any later cut."""

    seed: int
    values: Floats
    cuts: Words
    states: Words  # Scratch, for four words a lane.

    @subroutine
    def open(self, first_replicate: int) -> Stream:
        states = self.states
        for lane in range(REPLICATES_AT_ONCE):
            stream = open_stream(self.seed, first_replicate + lane, COUNTS)
            for word in range(4):
                states[word * REPLICATES_AT_ONCE + lane] = stream[word]
        a, b = (
            simd.load(states, 0, REPLICATES_AT_ONCE),
            simd.load(states, REPLICATES_AT_ONCE, REPLICATES_AT_ONCE),
        )
        return (
            a,
            b,
            simd.load(states, 2 * REPLICATES_AT_ONCE, REPLICATES_AT_ONCE),
            simd.load(states, 3 * REPLICATES_AT_ONCE, REPLICATES_AT_ONCE),
        )

    @subroutine
    def draw(self, stream: Stream) -> tuple[simd.Vector, Stream]:
        word, stream = next_word(stream)
        weight = simd.splat(self.values[0], REPLICATES_AT_ONCE)
        for k in range(1, len(self.values)):
            weight = simd.where(word >= self.cuts[k], self.values[k], weight)
        return weight, stream


class StoredWeights(NamedTuple):
    """Some units' weights, as `write_choices` gave them. A position among those takes the place of a stream."""

    values: Floats
    choices: Array  # A row for each item, with a vector for each unit.
    first_replicate: int

    @subroutine
    def open(self, first_replicate: int) -> int:
        return (first_replicate - self.first_replicate) // REPLICATES_AT_ONCE * self.choices.shape[1]

    @subroutine
    def draw(self, position: int) -> tuple[simd.Vector, int]:
        choice = simd.convert(simd.load(self.choices, position, REPLICATES_AT_ONCE), np.float64)
        weight = simd.splat(self.values[0], REPLICATES_AT_ONCE)
        for k in range(1, len(self.values)):
            weight = simd.where(choice >= float(k), self.values[k], weight)
        return weight, position + REPLICATES_AT_ONCE


class ChoicesJob(NamedTuple):
    weights: Weights  # Whose values are their own positions.
    first_replicate: int
    units: Ints  # In rising order.
    choices: Array


@kernel
def write_choices(job: ChoicesJob, start: int, stop: int) -> None:
    for item in range(start, stop):
        stream, n_drawn = job.weights.open(job.first_replicate + item * REPLICATES_AT_ONCE), 0
        for k in range(len(job.units)):
            for _ in range(job.units[k] - n_drawn):
                stream = next_word(stream)[1]
            choice, stream = job.weights.draw(stream)
            n_drawn = job.units[k] + 1
            for lane in range(REPLICATES_AT_ONCE):
                job.choices[item, k * REPLICATES_AT_ONCE + lane] = choice[lane]


@subroutine
def _sum_columns(sums: Floats, summands: Floats, weights: Any, stream: Stream | int) -> None:
    """Set the kth vector of `sums` to the weighted sum of column k of `summands`."""
    clear(sums)
    for unit in range(0, len(summands), UNITS_AT_ONCE):
        v0, stream = weights.draw(stream)
        v1, stream = weights.draw(stream)
        v2, stream = weights.draw(stream)
        v3, stream = weights.draw(stream)
        f0, f1, f2, f3 = summands[unit], summands[unit + 1], summands[unit + 2], summands[unit + 3]
        for k in range(len(f0)):
            added = (v0 * f0[k] + v1 * f1[k]) + (v2 * f2[k] + v3 * f3[k])
            simd.store(
                sums,
                k * REPLICATES_AT_ONCE,
                simd.load(sums, k * REPLICATES_AT_ONCE, REPLICATES_AT_ONCE) + added,
            )


class WildJob(NamedTuple):
    """Item i is the `REPLICATES_AT_ONCE` replicates from `first_replicate + i * REPLICATES_AT_ONCE`."""

    weights: Any  # `Weights` or `StoredWeights`.
    first_replicate: int
    summands: Floats  # A row for each unit.
    leverages: Floats  # A row for each unit. Only pivots need them.
    sums: Floats  # Scratch, with a vector for each column of `summands`.
    out: Floats


@kernel
def write_wild_sums(job: WildJob, start: int, stop: int) -> None:
    """Each column's weighted sum, in a row of `out`."""
    for item in range(start, stop):
        _sum_columns(
            job.sums,
            job.summands,
            job.weights,
            job.weights.open(job.first_replicate + item * REPLICATES_AT_ONCE),
        )
        for k in range(len(job.out)):
            simd.store(
                job.out[k],
                item * REPLICATES_AT_ONCE,
                simd.load(job.sums, k * REPLICATES_AT_ONCE, REPLICATES_AT_ONCE),
            )


@kernel
def write_pivots(job: WildJob, start: int, stop: int) -> None:
    """One coefficient's pivots.

    Summands come in pairs: a unit's score at the estimate, and its change for each unit of shift. The first pair
    is that of the coefficient, and the others are those of the whole fit. `leverages` says how much of a change in
    the fit comes out of the unit's score for the coefficient.
    """
    summands, leverages, sums = job.summands, job.leverages, job.sums
    for item in range(start, stop):
        stream = job.weights.open(job.first_replicate + item * REPLICATES_AT_ONCE)
        _sum_columns(sums, summands, job.weights, stream)
        squares = cross = shift_squares = simd.splat(0.0, REPLICATES_AT_ONCE)
        for unit in range(0, len(summands), 2):
            v, stream = job.weights.draw(stream)
            w, stream = job.weights.draw(stream)
            a, b = v * summands[unit, 0], v * summands[unit, 1]
            c, d = w * summands[unit + 1, 0], w * summands[unit + 1, 1]
            one, other = leverages[unit], leverages[unit + 1]
            for k in range(len(one)):
                fit = simd.load(sums, (2 * k + 2) * REPLICATES_AT_ONCE, REPLICATES_AT_ONCE)
                change = simd.load(sums, (2 * k + 3) * REPLICATES_AT_ONCE, REPLICATES_AT_ONCE)
                a, b, c, d = a - fit * one[k], b - change * one[k], c - fit * other[k], d - change * other[k]
            squares += a * a + c * c
            cross += a * b + c * d
            shift_squares += b * b + d * d
        simd.store(job.out[CONSTANT], item * REPLICATES_AT_ONCE, simd.load(sums, 0, REPLICATES_AT_ONCE))
        simd.store(
            job.out[LINEAR],
            item * REPLICATES_AT_ONCE,
            simd.load(sums, REPLICATES_AT_ONCE, REPLICATES_AT_ONCE),
        )
        simd.store(job.out[SQUARES], item * REPLICATES_AT_ONCE, squares)
        simd.store(job.out[CROSS], item * REPLICATES_AT_ONCE, cross)
        simd.store(job.out[SHIFT_SQUARES], item * REPLICATES_AT_ONCE, shift_squares)


@kernel
def chance_beyond(pivots: Floats, n: int, t: float, side: float) -> float:
    """The p-value of `t` among the first n replicates, with ties as half.

    `side` is 1 for the upper tail, -1 for the lower and 0 for both. Pivots are in units of the estimate's standard
    error, so that `t` is also the shift.
    """
    constant, linear = pivots[CONSTANT], pivots[LINEAR]
    squares, cross, shift_squares = pivots[SQUARES], pivots[CROSS], pivots[SHIFT_SQUARES]
    n_halves, observed = 0, t * (side * abs(t) if side else t)
    for b in range(n):
        deviation = constant[uint64(b)] + linear[uint64(b)] * t
        variance = squares[uint64(b)] + t * (2 * cross[uint64(b)] + t * shift_squares[uint64(b)])
        excess = deviation * (side * abs(deviation) if side else deviation) - observed * variance
        tie = TIE * deviation * deviation
        n_halves += (excess > tie) + (excess >= -tie)
    return (1 + n_halves / 2) / (n + 1)
