"""The resampling keywords, checked and resolved in one place for every call that takes them."""

import functools
import itertools
import math
from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastbag_kernels.compiler import scratch
from fastbag_kernels.compiler.dtypes import Array, Int32s, Ints
from fastbag_kernels.drivers import counts as drivers
from fastbag_kernels.sampling import binomials, subsample
from fastbag_kernels.sampling.blocks import BlocksSampler
from fastbag_kernels.sampling.multinomial import MultinomialSampler
from fastbag_kernels.sampling.sampler import BatchSampler, GivenSampler, Sampler

from ..inputs.parameters import MAX_ROWS, RandomState, check_integer, resolve_seed
from ..inputs.rows import check_counts, check_length
from ..inputs.training import Training
from ..parallel.launch import launch, launch_calls
from .schemes import Bayesian, Blocks, Multinomial, Poisson, Scheme, Subsample
from .units import Labels, Units

_ORDINARY = Multinomial()
# Trees of sums that one thread works on at once, and the words that it may take for more than one.
MOST_TREES, MOST_FOR_TREES = 4, 2**23
UNITS_A_SORTED_DRAW = 8
COUNTS_COMPARED = 2**19  # By one thread at a time.


def draws_batches(sampler: Sampler) -> TypeGuard[BatchSampler]:
    return hasattr(sampler, "fill_batch")


def _are_zero(counts: Array, n_jobs: int | None) -> Array:
    flags, step = np.empty(counts.shape, bool), COUNTS_COMPARED // counts.shape[-1] + 1

    def compare(first: int) -> None:
        np.equal(counts[first : first + step], 0, out=flags[first : first + step])

    launch_calls(compare, range(0, len(counts), step), counts[:step].size / 2, n_jobs)
    return flags


class Design:
    """Everything that decides a replicate's counts, apart from its number.

    The attributes `n_rows`, `scheme`, `groups`, `strata`, `draw_weight`, `given` and `seed`, passed back as
    arguments, make the same design. Beside given `counts`, the other keywords say how those were drawn.
    `frequency` is trusted to be positive. `needed` marks rows of which an ensemble's bags must each hold one.
    `training` has the targets from which a length of blocks may be chosen.
    """

    def __init__(
        self,
        n_rows: int,
        *,
        scheme: Scheme | None = None,
        groups: Labels = None,
        strata: Labels = None,
        draw_weight: ArrayLike | None = None,
        frequency: Ints | None = None,
        counts: ArrayLike | None = None,
        random_state: RandomState = None,
        needed: Array | None = None,
        training: Training | None = None,
    ) -> None:
        self.n_rows = check_integer("n", n_rows, low=1, high=MAX_ROWS)
        self.scheme = _ORDINARY if scheme is None else scheme
        if not isinstance(self.scheme, Scheme):
            raise TypeError(f"scheme must be a scheme such as fastbag.Multinomial(), got {scheme!r}")
        self.units = units = Units(self.n_rows, groups, strata, draw_weight, frequency)
        self.groups, self.strata, self.draw_weight = units.groups, units.strata, units.draw_weight
        self.scheme = self.scheme._for_data(units, training)
        self.sizes = self.scheme._sizes(units)
        self.size = sum(self.sizes.tolist())  # Units in a resample; the mean under Poisson.
        self.given: Int32s | None = None if counts is None else check_counts(counts, self.n_rows)
        self.is_fractional = isinstance(self.scheme, Bayesian) and counts is None
        self.seed, self.needed = resolve_seed(random_state), needed
        if needed is not None:
            check_length("needed", needed, self.n_rows)

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return np.dtype(np.float64 if self.is_fractional else np.int32)

    @property
    def _is_successive(self) -> bool:
        """Whether units are drawn by weight and without replacement."""
        return isinstance(self.scheme, Subsample) and self.units.shares is not None

    @property
    def replicate_ns(self) -> float:
        """Roughly what a replicate costs to draw."""
        if self.units.copies is not None:
            return 20 + 30.0 * self.n_rows
        if self._is_successive:
            return 20 + 3.0 * self.n_rows + 50.0 * self.size
        return 20 + 0.5 * (self.n_rows + self.size)

    @property
    def keeps_size(self) -> bool:
        """Whether every resample holds `size` units."""
        return self.given is None and not isinstance(self.scheme, Poisson)

    @functools.cached_property
    def sampler(self) -> Sampler:
        """The compiled form of the design, which draws units."""
        if self.given is not None:
            return GivenSampler(np.ascontiguousarray(self.units.of_units("counts", self.given)))
        return self.scheme._sampler(self.seed, self.units, self.sizes)

    def new_scratch(self) -> Ints:
        """What one thread needs beside the sampler."""
        if self._is_successive:
            room = subsample.room_for(self.units.n_units)
            return scratch(room * min(max(MOST_FOR_TREES // room, 1), MOST_TREES), np.int64, zeros=False)
        return np.empty(4 * (self.units.n_units + 1) * isinstance(self.scheme, Blocks), np.int64)

    def fits(self, largest: int) -> bool:
        """Whether no count exceeds `largest`, but for a chance below 1e-40 a row."""
        if self.given is not None:
            return bool(self.given.max() <= largest)
        units, is_subsample = self.units, isinstance(self.scheme, Subsample)
        most_copies = 1 if units.copies is None else int(units.copies.max())
        if (is_subsample and most_copies <= largest) or (self.keeps_size and self.size <= largest):
            return True
        mean = 2.0  # No block bootstrap draws a row more often than this on average.
        if not isinstance(self.scheme, Blocks):
            shares = most_copies if units.shares is None else units.shares.max()
            mean = shares * (1.0 if self.is_full_size else (self.sizes / units.stratum_totals).max())
        # Chernoff's bound on the upper tail.
        return largest > mean and largest * (math.log(largest / mean) - 1) + mean > 93

    @property
    def is_full_size(self) -> bool:
        """Whether each stratum is drawn from as often as it has units."""
        sizes = self.sizes
        return self.size == self.units.n_copies and (
            len(sizes) == 1 or all(sizes == self.units.stratum_totals)
        )

    def fill(self, out: Array, start: int, n_jobs: int | None, progress: bool | None = False) -> None:
        """Write the counts of replicate `start + b` into row b of `out`."""
        if self.given is not None:
            out[:] = self.given[start : start + len(out)]
        else:
            self._write(out, self.units.mapping, start, n_jobs, progress)

    def _write(
        self, out: Array, mapping: Int32s, start: int, n_jobs: int | None, progress: bool | None
    ) -> None:
        is_batched = draws_batches(self.sampler)
        task = drivers.write_counts_at_once if is_batched else drivers.write_counts
        job = drivers.BatchCountsJob if is_batched else drivers.CountsJob

        def make_job() -> drivers.CountsJob:
            unit_counts = np.empty(self.units.n_units if len(mapping) else 0, out.dtype)
            return job(self.sampler, self.new_scratch(), start, out, mapping, unit_counts)

        grain = 4 * binomials.LANES if is_batched else None
        launch(task, make_job, len(out), self.replicate_ns, n_jobs=n_jobs, progress=progress, grain=grain)

    def count_units(self, start: int, n_items: int, n_jobs: int | None, dtype: DTypeLike) -> Array:
        """Each unit's count, in a row for each replicate from `start`."""
        counts = np.empty((n_items, self.units.n_units), dtype)
        self._write(counts, np.empty(0, np.int32), start, n_jobs, False)
        return counts

    @functools.cached_property
    def n_rows_drawn(self) -> int | None:
        """The rows in every resample, or None if that varies."""
        if not self.keeps_size:
            return None
        if self.groups is None:
            return self.size
        lengths = self.units.n_members[self.units.bounds[:-1]]
        is_even = (self.units.of_strata(lengths) == self.units.n_members).all()
        return int(lengths @ self.sizes) if is_even else None

    @functools.cached_property
    def has_few_draws(self) -> bool:
        """Whether it is faster to sort a replicate's draws than to count them for every unit."""
        are_few = (UNITS_A_SORTED_DRAW * self.sizes <= self.units.stratum_sizes).all()
        return bool(are_few) and isinstance(self.sampler, MultinomialSampler)

    def list_rows(self, start: int, stop: int, n_jobs: int | None) -> Ints | list[Ints]:
        """Replicates as row numbers: one array if they have one length, or else a list of them."""
        if self.n_rows_drawn is not None:
            out = np.empty((stop - start, self.n_rows_drawn), np.int64)
            self.fill_rows(out, start, n_jobs)
            return out
        units, (draws, sizes) = self.units, self._list_units(start, stop - start, n_jobs)
        drawn = draws[np.arange(draws.shape[1]) < sizes[:, None]]
        rows, ends = drawn, sizes.cumsum()
        if units.of_row is not None:
            ends = np.append(0, units.n_members[drawn].cumsum())[ends]
            units.list_rows(drawn, rows := np.empty(ends[-1], np.int64))
        return [rows[first:end] for first, end in itertools.pairwise([0, *ends.tolist()])]

    def fill_rows(self, out: Ints, start: int, n_jobs: int | None) -> None:
        """Write the `n_rows_drawn` row numbers of replicate `start + b` into row b of `out`."""
        units = self.units
        if units.of_row is None:
            self._list_units(start, len(out), n_jobs, out)
            return
        drawn = self._list_units(start, len(out), n_jobs)[0]
        is_placed = self.strata is not None and self.is_full_size and units.copies is None
        rows = np.empty_like(out) if is_placed else out
        units.list_rows(drawn.ravel(), rows.ravel())
        if is_placed:  # Each stratum's draws take the places of its rows.
            rows.take(units.places, axis=1, out=out, mode="clip")

    def _list_units(
        self, start: int, n_items: int, n_jobs: int | None, out: Ints | None = None
    ) -> tuple[Ints, Ints]:
        """Each replicate's units in the order drawn, at the start of a row, and how many they are."""
        sampler, sizes, cost = self.sampler, np.full(n_items, self.size), 4 * self.replicate_ns
        if isinstance(sampler, BlocksSampler):
            draws = np.empty((n_items, self.size), np.int64) if out is None else out

            def make_job() -> drivers.RunsJob:
                return drivers.RunsJob(sampler, self.new_scratch(), start, draws)

            launch(drivers.write_runs, make_job, n_items, cost, n_jobs=n_jobs)
            return draws, sizes
        if self.has_few_draws:
            assert isinstance(sampler, MultinomialSampler)
            draws = np.empty((n_items, self.size), np.int64) if out is None else out
            few = drivers.FewDrawsJob(sampler, start, draws)
            launch(drivers.write_few_draws, lambda: few, n_items, self.size, n_jobs=n_jobs)
            draws.sort(axis=1)
            launch(drivers.shuffle_few_draws, lambda: few, n_items, 2.0 * self.size, n_jobs=n_jobs)
            return draws, sizes
        counts = self.count_units(start, n_items, n_jobs, np.int32)
        sizes = sizes if self.keeps_size else counts.sum(axis=1)
        draws = np.empty((n_items, sizes.max()), np.int64) if out is None else out
        job = drivers.ShuffleJob(self.seed, self.units.bounds, start, counts, draws)
        launch(drivers.write_shuffled, lambda: job, n_items, cost, n_jobs=n_jobs)
        return draws, sizes

    def out_of_bag(self, counts: Array, n_jobs: int | None = 1) -> Array:
        """Which rows each bag of `counts` leaves out. A row is out only when its whole group is."""
        if self.groups is None or self.given is None:
            return _are_zero(counts, n_jobs)
        starts = self.units.n_members.cumsum() - self.units.n_members
        return self.units.of_rows(np.maximum.reduceat(counts[:, self.units.members], starts, axis=1) == 0)

    def require_out_of_bag(self, what: str) -> None:
        """Refuse `what` if the design never leaves a row out."""
        if self.inclusion_probability() < 1:
            return
        unit = "row" if self.groups is None else "group"
        if self.given is not None:
            reason = f"counts leave no {unit} out"
        elif self.is_fractional:
            reason = "Bayesian() gives every row a weight"
        else:
            reason = f"{self.scheme} draws every {unit} in every resample"
        raise ValueError(f"{what} needs rows that are out of bag, but {reason}")

    def inclusion_probability(self) -> float:
        """The chance that a resample includes a row, averaged over the rows."""
        if self.given is not None:
            return float(1 - self.out_of_bag(self.given).mean())
        return float(self.units.of_rows(self.scheme._inclusion(self.units, self.sizes)).mean())
