"""From the arguments of a call to the inputs of its plan. Each rare feature is a branch that is taken here, once."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..inputs.parameters import check_choice
from ..sampling.schemes import Blocks, Multinomial, Scheme, Wild, is_automatic
from ..tables import is_frame
from .builtin.confusion import merge_rows
from .builtin.lookup import Statistics, look_up_all
from .data.columns import DataColumn, Reader, list_arrays
from .data.keywords import ByRow, list_named_columns, share_keywords
from .data.layout import Axis
from .data.missing import NAN_POLICIES
from .data.misuse import check_time_order, is_in_time_order, share_targets
from .data.regressors import encode_regressors
from .data.samples import Sample, check_pairing, make_sample
from .data.schemes import check_design
from .data.segments import encode_segments
from .functions.statistic import CallOptions
from .intervals.block_length import choose_blocks
from .plan.plan import PlanInputs, make_plan
from .segments.passes import bind_by_segment
from .terms.statistic import Statistic, are_by_series
from .wild.term import bind_wild, check_wild


class Data(NamedTuple):
    """The data of a call, read and divided among the samples that are resampled apart."""

    statistics: list[Statistic]
    is_list: bool  # Whether the user listed them.
    columns: list[list[DataColumn]]  # Of each sample.
    by_row: list[ByRow]  # Of each sample. `by` holds the numbers of the `segments`.
    arm_sizes: Sequence[int]  # The columns in each arm, of all those in turn.
    segments: Axis | None = None


def read_data(
    arms: Mapping[str, object],
    statistic: Statistics,
    by_row: ByRow,
    options: CallOptions,
    is_paired: bool | None,
) -> Data:
    """`arms` has one or two, by the names of their arguments. If `is_paired` is None, two arms' targets say."""
    frames = [array for arm in arms.values() for array in list_arrays(arm) if is_frame(array)]
    named: list[str] = []
    if frames:
        named = list_named_columns(by_row, frames)
        options = options._replace(frames=frames, names_columns=bool(named))
    statistics = look_up_all(statistic, options)
    takes_frames = {each.takes_frames for each in statistics}
    is_regression = any(each.is_regression for each in statistics)
    keeps_frames = is_regression or takes_frames != {False}
    reader = Reader(
        options.axis,
        statistics[0].n_columns,
        keeps_frames,
        takes_frames == {True},
        named,
        is_regression and options.axis == 0,
    )
    by_arm = [reader.read(name, arm) for name, arm in arms.items()]
    if is_regression and all(len(arm) == 2 for arm in by_arm):
        if len({each.absorbed for each in statistics}) > 1:
            raise ValueError("the statistics in a list share their X, so they must absorb the same columns")
        tables = encode_regressors([x for x, _ in by_arm], statistics[0].absorbed, named)
        by_arm = [[x, y] for x, (_, y) in zip(tables, by_arm, strict=True)]
    if options.as_frame and not any(column.library for arm in by_arm for column in arm):
        raise ValueError("as_frame=True needs a pandas, Polars or PyArrow frame or series as data")
    if is_paired is None:
        is_paired = share_targets(*by_arm)
    by_sample = _divide_columns(by_arm, statistics, is_paired)
    keywords = share_keywords(by_row, by_sample)
    for columns, given in zip(by_sample, keywords, strict=True):
        check_pairing(columns, given)
    segments = None
    if "by" in by_row:
        sizes = [columns[0].n_rows for columns in by_sample]
        segments, numbers = encode_segments([given.get("by") for given in keywords], sizes)
        keywords = [given | {"by": of_rows} for given, of_rows in zip(keywords, numbers, strict=True)]
    is_list = isinstance(statistic, list | tuple)
    return Data(statistics, is_list, by_sample, keywords, list(map(len, by_arm)), segments)


def _divide_columns(
    by_arm: list[list[DataColumn]], statistics: list[Statistic], is_paired: bool
) -> list[list[DataColumn]]:
    """The columns of each sample. Those of one of two arms are always paired."""
    if len(by_arm) > 1:
        return [by_arm[0] + by_arm[1]] if is_paired else by_arm
    if is_paired or len(by_arm[0]) == 1 or any(each.is_paired for each in statistics):
        return by_arm
    return [[column] for column in by_arm[0]]


def prepare(
    data: Data,
    contrast: str | None,
    scheme: Scheme | None,
    seed: int,
    nan_policy: str,
    n_jobs: int | None = 1,
) -> PlanInputs:
    if is_automatic(scheme):
        pilot = make_plan(prepare(data, contrast, Blocks(1, scheme.kind), seed, nan_policy, n_jobs))
        scheme = choose_blocks(pilot, scheme.kind)
    if isinstance(scheme, Wild) and contrast is None:
        check_wild(data.statistics, data.by_row[0])
        inputs = prepare(data, contrast, Multinomial(), seed, nan_policy, n_jobs)  # Its design never draws.
        return inputs._replace(scheme=scheme, bind=partial(bind_wild, scheme))

    samples = _make_samples(data, scheme, seed, nan_policy, n_jobs)
    arguments = [(sample, column) for sample in samples for column in sample.columns]
    n_first = data.arm_sizes[0]
    arms = [arguments] if contrast is None else [arguments[:n_first], arguments[n_first:]]
    inputs = PlanInputs(data.statistics, data.is_list, samples, arms, samples[0].design.scheme, contrast)
    return inputs if data.segments is None else inputs._replace(segments=data.segments, bind=bind_by_segment)


def _make_samples(
    data: Data, scheme: Scheme | None, seed: int, nan_policy: str, n_jobs: int | None
) -> list[Sample]:
    check_choice("nan_policy", nan_policy, NAN_POLICIES)
    if nan_policy == "raise" and all(each.skips_missing for each in data.statistics):
        nan_policy = "propagate"
    samples, is_by_series = [], partial(are_by_series, data.statistics)
    is_built_in = all(each.is_built_in for each in data.statistics)
    for k, (columns, by_row) in enumerate(zip(data.columns, data.by_row, strict=True)):
        sample_seed = np.random.SeedSequence([seed, k]) if k else seed
        sample = make_sample(columns, by_row, scheme, sample_seed, nan_policy, is_by_series)
        if sample.rules.draws_blocks:
            check_time_order(sample)
        sample.is_in_time_order = is_in_time_order(columns)
        if is_built_in:
            sample = merge_rows(data.statistics, sample)
            # A pickled result makes its plan again, from data that the user may have changed since.
            sample.columns = [column.detached() for column in sample.columns]
        sample.n_jobs, lone_strata = n_jobs, None
        if data.segments is not None and sample.segment_of_row is not None:
            sample.divide(data.segments, sample.segment_of_row)
            lone_strata = sample.subunits.find_lone_strata() if "strata" in by_row else None
        check_design(sample.design, lone_strata)
        samples.append(sample)
    return samples
