"""Designs that permute units within strata: among the arms of a test, or among each other's places."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Ints
from fastbag_kernels.drivers.counts import CountsJob, write_counts
from fastbag_kernels.sampling.permutations import OrderSampler, SplitSampler
from fastbag_kernels.sampling.sampler import Sampler

from ...inputs.parameters import resolve_seed
from ...parallel.launch import launch
from ...sampling.design import Design
from ...sampling.units import Units

MOST_LISTED = 2**31


class PermutedDesign(Design):
    """It draws the units that take the places of its own, which `is_own` marks among those of `whole`."""

    def __init__(self, whole: Design, is_own: Array, sampler: Sampler) -> None:
        vars(self).update(vars(whole), sampler=sampler)
        self.is_own, self.size = is_own, int(np.count_nonzero(is_own))

    def _draw_units(self, start: int, n_items: int, n_jobs: int | None) -> Ints:
        """A row for each permutation, stratum by stratum."""
        raise NotImplementedError

    def _draw(self, sampler: Sampler, out: Array, start: int, n_jobs: int | None) -> Array:
        job = CountsJob(sampler, self.new_scratch(), start, out, np.empty(0, np.int32), out[0, :0])
        launch(write_counts, lambda: job, len(out), self.replicate_ns, n_jobs=n_jobs)
        return out

    def list_rows(self, start: int, stop: int, n_jobs: int | None) -> Ints | list[Ints]:
        """If groups are of one size, each row takes the place of the one at its position in the other group."""
        units, drawn = self.units, self._draw_units(start, stop - start, n_jobs)
        if units.of_row is None:
            return drawn
        if not has_even_groups(units):
            listed = [np.empty(n_rows, np.int64) for n_rows in units.n_members[drawn].sum(axis=1)]
            for chosen, rows in zip(drawn, listed, strict=True):
                units.list_rows(chosen, rows)
            return listed
        own_rows = np.flatnonzero(self.is_own[units.of_row])
        own_units = units.of_row[own_rows]
        positions = units.places[own_rows] - units.member_bounds[own_units]
        replacing = drawn.take(self.is_own.cumsum()[own_units] - 1, axis=1)
        return units.members[
            replacing if units.groups is None else units.member_bounds[replacing] + positions
        ]


def has_even_groups(units: Units) -> bool:
    """Whether the units of each stratum have the same number of rows."""
    return units.groups is None or bool(
        (units.of_strata(units.n_members[units.bounds[:-1]]) == units.n_members).all()
    )


class ArmDesign(PermutedDesign):
    """Its `splits` each divide the units that the one before kept. So only one of two arms has counts."""

    def __init__(self, whole: Design, is_own: Array, splits: Sequence[SplitSampler]) -> None:
        super().__init__(whole, is_own, splits[0])
        self.splits = splits

    def _draw_units(self, start: int, n_items: int, n_jobs: int | None) -> Ints:
        units = None
        for split in self.splits:
            counts = self._draw(split, np.empty((n_items, split.bounds[-1]), np.uint8), start, n_jobs)
            kept = np.flatnonzero(counts.view(bool)).reshape(n_items, -1)
            units = (
                kept - np.arange(0, counts.size, counts.shape[1])[:, None]
                if units is None
                else units.take(kept)
            )
        assert units is not None
        return units


class OrderDesign(PermutedDesign):
    def _draw_units(self, start: int, n_items: int, n_jobs: int | None) -> Ints:
        return self._draw(self.sampler, np.empty((n_items, self.size), np.int64), start, n_jobs)


class Permutations(NamedTuple):
    designs: Sequence[PermutedDesign]
    n_resamples: int
    is_exact: bool


def permute_arms(whole: Design, arm_of_unit: Array, n_arms: int, n_resamples: float) -> Permutations:
    """Each arm in turn chooses from the units that are left, as many as it has in each stratum."""
    are_own = [arm_of_unit == arm for arm in range(n_arms)]
    sizes = np.array([np.add.reduceat(is_own, whole.units.bounds[:-1], dtype=np.int64) for is_own in are_own])
    n_left = sizes[::-1].cumsum(axis=0)[::-1]
    has_choice = (sizes > 0) & (sizes < n_left)
    choices = map(_count_subsets, n_left[has_choice], sizes[has_choice])
    n_drawn, is_exact = _choose_number(choices, n_resamples)
    splits, stride = [], int(is_exact)
    for arm in range(n_arms - 1):
        n_subsets = np.ones(sizes.shape[1] * is_exact, np.int64)
        for stratum in np.flatnonzero(has_choice[arm]) if is_exact else ():
            n_subsets[stratum] = math.comb(n_left[arm, stratum], sizes[arm, stratum])
        bounds = np.append(0, n_left[arm].cumsum())
        are_pairs = bool(bounds[-1] == 2 * sizes.shape[1] and has_choice[arm].all())
        splits.append(
            SplitSampler(_seed_for(whole, arm), stride, bounds, sizes[arm], n_subsets, are_pairs, False)
        )
        stride *= int(n_subsets.prod())
    rests = [split._replace(counts_rest=True) for split in splits]
    designs = [
        ArmDesign(whole, is_own, rests[:arm] + splits[arm : arm + 1]) for arm, is_own in enumerate(are_own)
    ]
    return Permutations(designs, n_drawn, is_exact)


def permute_orders(whole: Design, n_samples: int, n_resamples: float) -> Permutations:
    """Each sample has an order of its own."""
    units = whole.units
    if not has_even_groups(units):
        raise ValueError(
            'permutation_type="pairings" puts one group in the place of another, so the groups of a stratum must '
            "have the same number of rows. Pass one row for each group, or pass the groups' sizes as strata="
        )
    sizes = units.stratum_sizes[units.stratum_sizes > 1]
    choices = (n for _ in range(n_samples) for size in sizes for n in range(2, size + 1))
    n_drawn, is_exact = _choose_number(choices, n_resamples)
    n_orders = math.prod(map(math.factorial, sizes)) if is_exact else 1
    samplers = [
        OrderSampler(_seed_for(whole, k), is_exact * n_orders**k, units.bounds) for k in range(n_samples)
    ]
    is_own = np.ones(units.n_units, bool)
    return Permutations([OrderDesign(whole, is_own, sampler) for sampler in samplers], n_drawn, is_exact)


def _seed_for(whole: Design, k: int) -> int:
    return resolve_seed(np.random.SeedSequence([whole.seed, k])) if k else whole.seed


def _count_subsets(n: int, size: int) -> int:
    """Or fewer, if even those are too many to list."""
    return math.comb(n, min(size, n - size, MOST_LISTED.bit_length()))


def _choose_number(choices: Iterable[int], n_resamples: float) -> tuple[int, bool]:
    """The permutations to take, and whether those are all. Their number is the product of `choices`."""
    n_permutations = 1
    for n_options in choices:
        n_permutations *= n_options
        if n_permutations <= min(n_resamples, MOST_LISTED):
            continue
        if math.isinf(n_resamples):
            raise ValueError(
                f"an exact test needs over {MOST_LISTED:,} permutations here. Pass a finite n_resamples"
            )
        return int(n_resamples), False
    return n_permutations, True
