"""What a worker does with one chunk of rows.

The same few reference rows are put before every chunk, and are never drawn. They hold each column's extremes,
so all chunks agree on origins, units and classes, and their summands' sums can be added.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.sampling.chunks import ChunkSampler
from fastbag_kernels.sampling.sampler import Sampler

from ..inputs.rows import as_floats
from ..sampling.design import Design
from ..statistics.builtin.moments import Moments
from ..statistics.data.columns import DataColumn
from ..statistics.data.missing import split_gaps
from ..statistics.data.samples import Sample
from ..statistics.plan.plan import Plan, PlanInputs, make_plan
from ..statistics.terms.schedule import run_terms
from ..statistics.terms.statistic import Statistic

N_REFERENCE = 1024
Rows = list[Array]  # The columns and then the weights, each with its rows along the last axis.


def read_rows(names: Sequence[str], nan_policy: str, is_by_series: bool, *arrays: Array) -> Rows:
    """`arrays` have their rows first. The last is the weights. Cells that only some series lack stay NaN."""
    rows = [np.moveaxis(as_floats(name, array), 0, -1) for name, array in zip(names, arrays, strict=True)]
    if not (np.isfinite(rows[-1]) & (rows[-1] >= 0)).all():
        raise ValueError("sample_weight must be finite and at least 0")
    masks = []
    for name, values in zip(names, rows, strict=True):
        if (cells := np.isnan(values)).any():
            if nan_policy == "raise":
                raise ValueError(
                    f'{name} contains a missing value (NaN). Pass nan_policy="omit" to leave it out'
                )
            masks.append(cells)
        if np.isinf(values).any():
            raise ValueError(f"{name} contains infinity")
    if not masks:
        return rows
    kept = split_gaps(masks, is_by_series)[0]
    return [values[..., kept] for values in rows]


def find_missing_cells(rows: Rows) -> Array | None:
    masks = [cells for values in rows[:-1] if (cells := np.isnan(values)).any()]
    return split_gaps(masks, True)[1] if masks else None


def join_rows(parts: Sequence[Rows]) -> Rows:
    return [np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)]


class ChunkSummary(NamedTuple):
    """The number of rows in each of some consecutive chunks, and the reference rows among them."""

    sizes: Ints
    reference: Rows


def summarise_chunk(rows: Rows) -> ChunkSummary:
    positive = np.flatnonzero(rows[-1] > 0)
    chosen = [positive[:: len(positive) // N_REFERENCE + 1]]
    if len(positive):
        missing = find_missing_cells(rows)
        for values, sign in itertools.product(rows[:-1], (1, -1)):
            series = sign * values if missing is None else np.where(missing, np.inf, sign * values)
            chosen.append(positive[series[..., positive].reshape(-1, len(positive)).argmin(axis=1)])
    kept = np.unique(np.concatenate(chosen))
    return ChunkSummary(np.array([len(rows[-1])]), [values[..., kept] for values in rows])


def merge_summaries(*parts: ChunkSummary) -> ChunkSummary:
    reference = summarise_chunk(join_rows([part.reference for part in parts])).reference
    return ChunkSummary(np.concatenate([part.sizes for part in parts]), reference)


def share_of_draws(chunk: int, sizes: Ints, seed: int, start: int, stop: int) -> Ints:
    """The chunk's entry of one Multinomial(n, sizes / n) vector for each replicate.

    The chunks are halved until one is left, and each halving splits the draws binomially. Its generator is
    keyed by the range that it splits, so chunks agree on their shares without talking to each other.
    """
    low, high, draws = 0, len(sizes), np.full(stop - start, sizes.sum())
    while high - low > 1:
        middle = (low + high) // 2
        generator = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(low, high, start)))
        left = generator.binomial(draws, sizes[low:middle].sum() / max(sizes[low:high].sum(), 1))
        low, high, draws = (low, middle, left) if chunk < middle else (middle, high, draws - left)
    return draws


class _ChunkDesign(Design):
    def __init__(self, n_rows: int, sampler: ChunkSampler) -> None:
        super().__init__(n_rows, random_state=0)
        self.chunk_sampler = sampler

    @functools.cached_property
    def sampler(self) -> Sampler:
        return self.chunk_sampler


class ChunkedStatistic(NamedTuple):
    """The statistics, and what all chunks share. Its methods give arrays that add up over the chunks."""

    statistics: list[Statistic]
    names: Sequence[str]
    is_weighted: bool
    sizes: Ints
    reference: Rows
    seed: int

    def plan(self, rows: Rows | None = None) -> Plan:
        """For the reference rows, followed by `rows`. The shape has an axis for the statistics."""
        *arrays, weight = self.reference if rows is None else join_rows([self.reference, rows])
        columns = list(map(DataColumn, self.names, arrays))
        sample = Sample(Design(len(weight), random_state=0), columns, weight if self.is_weighted else None)
        sample.reference, sample.missing = (
            slice(len(self.reference[-1])),
            find_missing_cells([*arrays, weight]),
        )
        if sample.missing is not None and (sample.missing | (weight == 0)).all(axis=-1).any():
            raise ValueError("a column of the data holds only missing values")
        arm = [(sample, column) for column in columns]
        return make_plan(PlanInputs(self.statistics, True, [sample], [arm], sample.design.scheme))

    def _summands(self, plan: Plan) -> list[Floats]:
        chunk_rows = slice(len(self.reference[-1]), plan.samples[0].units.n_units)
        return [term.summands[:, chunk_rows] for term in sums_of(plan)]

    def totals(self, rows: Rows, chunk: int) -> Floats:
        return np.concatenate([summands.sum(axis=1) for summands in self._summands(self.plan(rows))])

    def resampled_sums(self, rows: Rows, chunk: int, start: int, stop: int) -> Floats:
        """A row for each summand, and a last one for the number of draws."""
        plan, draws = self.plan(rows), share_of_draws(chunk, self.sizes, self.seed, start, stop)
        sums = np.zeros((sum(term.width for term in plan.terms) + 1, stop - start))
        sums[-1] = draws
        if self.sizes[chunk]:
            key = np.random.SeedSequence(self.seed, spawn_key=(chunk, start)).generate_state(1, np.uint64)
            sample, sampler = plan.samples[0], ChunkSampler(int(key[0]) >> 1, len(self.reference[-1]), draws)
            designs = {sample: _ChunkDesign(sample.units.n_rows, sampler)}
            for place, interims in run_terms(plan.terms, designs, 0, stop - start, 1, False):
                sums[:-1, place] = np.concatenate(interims)
        return sums

    def influences(self, rows: Rows, chunk: int, totals: Floats, scale: Floats) -> Floats:
        """For each output, sums of the powers 0 to 3 of its jackknife influences in `scale`, and of their size."""
        plan, n_rows = self.plan(rows), int(self.sizes.sum())
        # Close to the mean of the jackknife values, so that little cancels when the powers are centred.
        origin = outputs_from(plan, (totals - totals / n_rows)[:, None], n_rows - 1)
        others = totals[:, None] - np.concatenate(self._summands(plan))
        with np.errstate(all="ignore"):
            z = (origin - outputs_from(plan, others, n_rows - 1)) / scale[:, None]
        is_defined = np.isfinite(z)
        z[~is_defined] = 0
        with np.errstate(all="ignore"):
            return np.array([each.sum(axis=1) for each in (is_defined, z, z * z, z * z * z, abs(z))])


def sums_of(plan: Plan) -> list[Moments]:
    terms = [term for term in plan.terms if isinstance(term, Moments)]
    if len(terms) < len(plan.terms):
        raise ValueError(NOT_SUMS)
    return terms


NOT_SUMS = (
    'statistic must be made of sums when data is a Dask array: "mean", "sum", "var", "std", "ratio", "pearson", '
    '"ols", or a metric that is neither a ranking nor a calibration. For others, pass data.compute()'
)


@np.errstate(all="ignore")
def outputs_from(plan: Plan, sums: Floats, n_rows: int) -> Floats:
    """From columns of all the terms' sums over `n_rows` draws."""
    terms = sums_of(plan)
    parts = np.split(sums, np.cumsum([term.width for term in terms])[:-1])
    return plan.assemble([term.apply(part, float(n_rows)) for term, part in zip(terms, parts, strict=True)])
