"""Users' Python functions of resampled arrays, as terms."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.statistics.sums import LANES

from ...tables import library_of
from ..data.samples import Arguments, Sample
from ..terms.pipeline import Designs
from ..terms.term import Term
from .adapter import CallConvention, FunctionAdapter, is_empty
from .frames import FrameAdapter
from .group_labels import GroupLabels
from .labels import are_close

BATCH_BYTES = 2**20  # Larger batches leave the cache, and cost fresh pages each time.
FRAMES_A_BATCH = 16
N_SHUFFLES = 12  # Two groups in a random order pass them all once in 4,096 calls.
N_PAIRING_SHUFFLES = 3  # One may leave a score such as accuracy as it was.
MOST_EXPANDED = 2**27


class PythonFunction(Term):
    """A function of resampled arrays, called as SciPy calls it.

    One that takes weights gets frequencies and Dirichlet weights there. Any other gets each row repeated.
    """

    is_users = runs_in_python = True
    labels: GroupLabels | None = None

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        convention: CallConvention,
        batch: int | None,
    ) -> None:
        kind = FrameAdapter if convention.takes_frames else FunctionAdapter
        self.adapter = adapter = kind(function, arguments, convention)
        self.is_one_at_a_time = not adapter.is_vectorised
        self.samples, first = adapter.samples, adapter.samples[0]
        self.takes_fractions = convention.weights is not None
        if not self.takes_fractions:
            _require_no_weights(self.samples)
        self.reads_counts = self.takes_fractions and (
            first.design.is_fractional or first.units.copies is not None
        )
        self.repeats_rows = not self.takes_fractions and any(s.repeats is not None for s in self.samples)

        rows, weights = self._list_rows([sample.population for sample in self.samples])
        self._estimate = self._evaluate(rows, weights).copy()
        self.shape, self.width = self._estimate.shape, self._estimate.size
        if isinstance(adapter, FrameAdapter):
            adapter.renumber_unless_read(self._repeat(rows), weights)
        if not convention.output_labels:
            adapter.ignore_row_numbers(self._repeat(rows), weights)
        output_labels = adapter.output_labels.get(())
        if output_labels and not adapter.outer:
            self.output_names = output_labels.names(len(self.shape))
        if convention.takes_frames or library_of(adapter.last_returned) is not None:
            self._require_fixed_order(rows, weights)
        self.labels = adapter.find_group_labels(arguments)
        if self.labels is not None:
            swapped = self._evaluate(rows, weights, self.labels.swapped())
            self.tells_groups_apart = self.labels.are_only_names(swapped, self._estimate)
            if not self.tells_groups_apart:
                self.labels, sample = None, arguments[0][0]
                reason = "the statistic reads these labels, so spell each in one way, without stray blanks"
                sample.units.of_units("groups", np.asarray(sample.group_labels), reason)

        n_drawn = {s: len(listed) * max(s.fraction, 1) for s, listed in zip(self.samples, rows, strict=True)}
        n_values = sum(
            a.size / a.shape[-1] * n_drawn[s] for s, a in zip(adapter.owners, adapter.arrays, strict=True)
        )
        most = BATCH_BYTES / (8 * n_values)
        if convention.takes_frames:  # Polars takes long to start a take, and pandas holds only one resample.
            most = max(most, min(4 * most, FRAMES_A_BATCH))
        self.batch = batch or max(int(most), 1)
        self.largest_batch = LANES * self.batch  # Whole tiles, and whole batches.

    def _require_fixed_order(self, rows: Sequence[Array], weights: Floats | None) -> None:
        """Frames may list groups in any order, which would mix up outputs that have no labels."""
        if self.width == len(self.output_names or [0]) or self.shape[0] == len(rows[0]):
            return
        rng, estimate = np.random.default_rng(0), self.estimate()
        for _ in range(N_SHUFFLES):
            orders = [rng.permutation(len(listed)) for listed in rows]
            try:
                found = self.on_rows(
                    list(map(np.take, rows, orders)), None if weights is None else weights[orders[0]]
                )
            except Exception:
                return  # It needs its rows in order.
            if not are_close(np.sort(found), np.sort(estimate)):
                return  # The order of the rows matters to it, as that of a series does.
            if not are_close(found, estimate):
                raise ValueError(
                    "statistic returns its values in an order that changes, as group_by does, so they cannot be "
                    "matched between resamples. Sort them by their group, or return a dict"
                )

    def _list_rows(self, counts: Sequence[Array]) -> tuple[list[Array], Floats | None]:
        """Each sample's rows at given counts of its units, and their weights, which then hold the counts."""
        rows, weights = [], None
        for sample, by_unit in zip(self.samples, counts, strict=True):
            by_row = sample.units.of_rows(by_unit)
            drawn = (by_row != 0).nonzero()[0]  # Several times faster than on floats.
            weights = self.adapter.weights_of(drawn)
            if weights is not None:
                weights *= by_row[drawn]
            elif sample.units.copies is not None:
                drawn = drawn.repeat(by_row[drawn].astype(np.intp))
            rows.append(drawn)
        return rows, weights

    def _repeat(self, rows: Sequence[Array]) -> Sequence[Array]:
        """Each row of a group as often as its frequency says, unless the function takes that as a weight."""
        if not self.repeats_rows:
            return rows
        pairs = zip(self.samples, rows, strict=True)
        return [drawn if s.repeats is None else drawn.repeat(s.repeats[drawn]) for s, drawn in pairs]

    def _evaluate(self, rows: Sequence[Array], weights: Floats | None, labels: Array | None = None) -> Floats:
        repeats = self.samples[0].repeats
        if self.repeats_rows and labels is not None and repeats is not None:
            labels = labels.repeat(repeats[rows[0]])
        rows = self._repeat(rows)
        if labels is None or self.labels is None:
            drawn = self.adapter.take(rows)
        else:
            drawn = self.adapter.take_relabelled(rows, self.labels, labels)
        return self.adapter.on_one(drawn, weights, rows)

    def on_rows(
        self, rows: Sequence[Array], weights: Floats | None = None, labels: Array | None = None
    ) -> Floats:
        """The outputs of one resample, from each sample's rows."""
        if is_empty(rows, weights):
            return np.full(self.width, np.nan)
        values = self._evaluate(rows, weights, labels)
        if self.adapter.has_gaps and np.isnan(values).all():  # Perhaps it was never called, and has no shape.
            return np.full(self.width, np.nan)
        self.adapter.require_shape(values.shape, self.shape)
        return values.flatten()

    def estimate(self) -> Floats:
        return self._estimate.ravel()

    def at(self, counts: list[Floats]) -> Floats:
        return self.on_rows(*self._list_rows(counts))

    def at_each(self, sample: Sample, counts: Floats) -> Floats:
        """Sets of rows of one size form batches."""
        has_frequency = any(each.units.frequency is not None for each in self.samples)
        if self.takes_fractions or self.adapter.has_gaps or has_frequency or len(counts) == 1:
            return super().at_each(sample, counts)
        is_kept = sample.units.of_rows(counts != 0)
        if np.ptp(np.count_nonzero(is_kept, axis=1)):
            return super().at_each(sample, counts)
        kept = is_kept.nonzero()[1].reshape(len(counts), -1)
        rows = [
            kept if s is sample else np.tile(np.arange(s.units.n_rows), (len(counts), 1))
            for s in self.samples
        ]
        values = np.empty((self.width, len(counts)))
        for first in range(0, len(counts), self.batch):
            batch = slice(first, first + self.batch)
            values[:, batch] = self.adapter.on_batch([listed[batch] for listed in rows], None, self.shape)
        return values

    def fill_in_python(self, interim: Floats, designs: Designs, start: int, n_jobs: int | None) -> None:
        for first in range(0, interim.shape[1], self.batch):
            batch = interim[:, first : first + self.batch]
            begin, end = start + first, start + first + batch.shape[1]
            if self.reads_counts:
                counts = designs[self.samples[0]].count_units(begin, end - begin, n_jobs, np.float64)
                batch[:] = np.stack([self.at([resample]) for resample in counts], axis=1)
            else:
                self.fill_from_rows(batch, [designs[s].list_rows(begin, end, n_jobs) for s in self.samples])

    def fill_from_counts(self, interim: Floats, counts: list[Array]) -> None:
        """From each sample's counts, which have a row for each resample. Resamples of one size form batches."""
        if self.reads_counts:
            interim[:] = np.stack([self.at([resample]) for resample in counts[0].astype(float)], axis=1)
            return
        by_row = [
            s.units.of_rows(drawn).astype(np.intp) for s, drawn in zip(self.samples, counts, strict=True)
        ]
        sizes, kinds = np.unique([drawn.sum(axis=1) for drawn in by_row], axis=1, return_inverse=True)
        interim[:] = np.nan
        for kind in np.flatnonzero(sizes.all(axis=0)):
            alike = np.flatnonzero(kinds == kind)
            for items in np.array_split(alike, -(-len(alike) // self.batch)):
                batch = np.empty((self.width, len(items)))
                self.fill_from_rows(batch, [_expand(drawn[items]) for drawn in by_row])
                interim[:, items] = batch

    def fill_from_rows(self, batch: Floats, rows: Sequence[Any]) -> None:
        """`rows` holds each sample's resamples: in a list if they differ in length."""
        adapter = self.adapter
        is_ragged = adapter.has_gaps or self.repeats_rows or any(isinstance(each, list) for each in rows)
        if not is_ragged and self.labels is None:
            weights = adapter.weights_of(rows[0])
            if weights is None or (adapter.is_vectorised and weights.any(axis=1).all()):
                batch[:] = adapter.on_batch(rows, weights, self.shape)
                return
        for item, resample in enumerate(zip(*rows, strict=True)):
            first = resample[0]
            labels = None if self.labels is None or not len(first) else self.labels.of_resample(first)
            batch[:, item] = self.on_rows(resample, adapter.weights_of(first), labels)


def _expand(counts: Ints) -> Ints:
    """The rows of resamples of one size, from their counts."""
    n_resamples, n_rows = counts.shape
    return np.tile(np.arange(n_rows), n_resamples).repeat(counts.ravel()).reshape(n_resamples, -1)


def _require_no_weights(samples: list[Sample]) -> None:
    remedy = "Give it a weights or sample_weight parameter, or use a built-in statistic or fastbag.weighted"
    if len(samples) > 1:
        remedy = "A function of independent samples cannot: use fastbag.compare, which calls it on each"
    for sample in samples:
        if sample.sample_weight is not None or sample.design.is_fractional:
            cause = "Bayesian()" if sample.sample_weight is None else "sample_weight"
            raise ValueError(f"{cause} needs a statistic that takes weights. {remedy}")
        if sample.units.frequency is not None and sample.units.frequency.sum() > MOST_EXPANDED:
            raise ValueError(
                f"a frequency of over {MOST_EXPANDED:,} in all needs a statistic that takes weights, or every "
                f"resample would have to be expanded. {remedy}"
            )


@np.errstate(all="ignore")
def refuse_unpaired(term: PythonFunction) -> None:
    """Raise if shuffling the samples apart changes the statistic, and shuffling them together does not."""
    sizes = [sample.units.n_rows for sample in term.samples]
    if len(set(sizes)) == len(sizes):
        return
    rng, estimate = np.random.default_rng(0), term.estimate()

    def change(draw: Callable[[], list[Ints]]) -> Floats:
        return np.fmax.reduce([abs(term.on_rows(draw()) - estimate) for _ in range(N_PAIRING_SHUFFLES)])

    def shuffle_together() -> list[Ints]:
        orders = {n: rng.permutation(n) for n in sizes}
        return [orders[n] for n in sizes]

    apart = change(lambda: [rng.permutation(n) for n in sizes])
    if not (apart > 1e-12 * abs(estimate)).any():
        return
    # A sum in another order differs by its rounding, which is far less than a resample differs.
    is_real = apart > 1e-2 * change(lambda: [rng.integers(n, size=n) for n in sizes])
    if (is_real & (change(shuffle_together) < 1e-2 * apart)).any():
        raise ValueError(
            "the statistic depends on how the samples' rows line up, but a tuple holds independent samples. "
            "Pass paired=True to draw their rows together, or paired=False if they are independent"
        )
