"""A term is one statistic bound to its data."""

import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats
from fastbag_kernels.statistics.sums import LANES

from ..data.samples import Sample
from .pipeline import Designs, Pipeline, pad


def as_outputs(values: object) -> Floats:
    array = np.asarray(list(values.values()) if isinstance(values, dict) else values)
    if array.dtype.kind not in "biuf" or array.size == 0:
        raise TypeError(f"statistic must return real numbers, got {values!r}")
    return array.astype(np.float64, copy=False)


class Term:
    """Gives `shape` values for each resample of its `samples`, by way of `width` interim values."""

    samples: list[Sample]
    shape: tuple[int, ...] = ()
    output_names: Sequence[Hashable] | None = None  # Along the last axis of `shape`.
    width = 1
    item_ns = 0.0
    largest_batch = 2**62  # Resamples that it can work on at once.
    smallest_batch = 1  # Resamples that make its Python time in each batch worth while.
    tile_multiple = 1  # Of which a tile's height must be one.
    is_serial = False
    runs_in_python = False
    is_one_at_a_time = False  # Whether Python calls a function for each resample.
    is_users = False
    summed: Floats | None = None  # The summands whose sums are its first interim values.
    tells_groups_apart = False  # Whether it reads their labels, and so may weigh them in any way.
    takes_fractions = True  # Whether the counts given to `at` need not be whole.

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        """Have `pipeline` fill `interim`."""

    def fill_in_python(self, interim: Floats, designs: Designs, start: int, n_jobs: int | None) -> None:
        """Or fill `interim` here, for the replicates from `start`."""

    def finish(self, interim: Array) -> Array:
        """From (width, B) to (outputs, B). Called with NumPy's warnings off."""
        return interim

    def estimate(self) -> Floats:
        return self.at([sample.population for sample in self.samples])

    def at(self, counts: list[Floats]) -> Floats:
        """The outputs at given counts of each sample's units. A term that adds sums needs its own."""
        pipeline, interim = Pipeline({}, 0, LANES, {}), np.zeros((self.width, LANES))
        for sample, units in zip(self.samples, counts, strict=True):
            pipeline.tiles[sample] = np.zeros((1, pad(len(units))))
            pipeline.tiles[sample][0, : len(units)] = units
        self.add_stages(pipeline, interim)
        pipeline.run(0, 1)
        return self.finish(interim[:, :1])[:, 0]

    def at_each(self, sample: Sample, counts: Floats) -> Floats:
        """The outputs in columns, at each row of `counts` for `sample`, with any other sample left as it is."""
        values = np.empty((math.prod(self.shape), len(counts)))
        for k, given in enumerate(counts):
            values[:, k] = self.at([given if s is sample else s.population for s in self.samples])
        return values

    def split(self) -> Sequence["Term"]:
        """A term for each series, if this one holds several."""
        return [self]

    def leave_units_out(self) -> Floats | None:
        """The outputs without one copy of each unit in turn, if the term has a quick way to them."""
        return None

    def as_sums(self) -> "SumsTerm | None":
        """The same statistic as a smooth function of sums, if it is one."""
        return None


class SumsTerm(Term):
    """Its interim values are the sums of `summands`. Run on complex numbers, `finish` gives its own gradient."""

    sample: Sample
    summands: Floats  # A row for each sum, with what one copy of each unit adds to it.

    def as_sums(self) -> "SumsTerm":
        return self

    def sum_population(self) -> Floats:
        """Its interim values on the data itself, as one column."""
        raise NotImplementedError

    def find_sizes(self) -> Floats:
        """The largest size of each summand, in a column for each segment."""
        return np.abs(self.summands).max(axis=1, keepdims=True)

    def nudge(self, sums: Floats, steps: Floats) -> Iterator[Array]:
        """For each summand in turn, the outputs once an imaginary step is added to its sums.

        `steps` has the shape of `find_sizes`. No segment reads another's sums, so all of them move at once.
        """
        for k, step in enumerate(steps):
            nudged = sums.astype(complex)
            nudged.imag[k * len(step) : (k + 1) * len(step)] = step[:, None]
            yield self.finish(nudged)
