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
    arms: Mapping[str, object], statistic: Statistics, by_row: ByRow, options: CallOptions, is_paired: bool
) -> Data:
    """`arms` has one or two, by the names of their arguments."""
    arrays = [array for arm in arms.values() for array in list_arrays(arm)]
    frames = list(filter(is_frame, arrays))
    named = list_named_columns(by_row, frames)
    if frames:
        options = options._replace(frames=frames, names_columns=bool(named))
    statistics = look_up_all(statistic, options)
    reader = Reader(
        options.axis, statistics[0].n_columns, all(each.takes_frames for each in statistics), named
    )
    of_arms = [reader.read(name, arm) for name, arm in arms.items()]
    every = [column for arm in of_arms for column in arm]
    if options.as_frame and all(column.source is None for column in every):
        raise ValueError(
            "as_frame=True needs a pandas, Polars or PyArrow frame or series as data, with axis=0"
        )

    if is_paired or (len(arms) == 1 and any(each.is_paired for each in statistics)):
        columns = [every]
    else:
        columns = of_arms if len(arms) > 1 else [[column] for column in every]
    sizes = [of_sample[0].n_rows for of_sample in columns]
    tables = [[column.frame for column in of_sample if column.frame is not None] for of_sample in columns]
    keywords = share_keywords(by_row, sizes, tables)
    for of_sample, given in zip(columns, keywords, strict=True):
        check_pairing(of_sample, given)
    segments = None
    if "by" in by_row:
        segments, numbers = encode_segments([given.get("by") for given in keywords], sizes)
        keywords = [given | {"by": of_rows} for given, of_rows in zip(keywords, numbers, strict=True)]
    if all(each.is_built_in for each in statistics):  # Dropping rows need not take those of the frames too.
        columns = [[c if c.source is None else c._replace(source=None) for c in paired] for paired in columns]
    return Data(
        statistics, isinstance(statistic, list | tuple), columns, keywords, list(map(len, of_arms)), segments
    )


def prepare(
    data: Data, contrast: str | None, scheme: Scheme | None, seed: int, nan_policy: str
) -> PlanInputs:
    if is_automatic(scheme):
        pilot = make_plan(prepare(data, contrast, Blocks(1, scheme.kind), seed, nan_policy))
        scheme = choose_blocks(pilot, scheme.kind)
    if isinstance(scheme, Wild) and contrast is None:
        check_wild(data.statistics, data.by_row[0])
        inputs = prepare(data, contrast, Multinomial(), seed, nan_policy)  # Its design never draws.
        return inputs._replace(scheme=scheme, bind=partial(bind_wild, scheme))

    samples = _make_samples(data, scheme, seed, nan_policy)
    arguments = [(sample, column) for sample in samples for column in sample.columns]
    n_first = data.arm_sizes[0]
    arms = [arguments] if contrast is None else [arguments[:n_first], arguments[n_first:]]
    inputs = PlanInputs(data.statistics, data.is_list, samples, arms, samples[0].design.scheme, contrast)
    return inputs if data.segments is None else inputs._replace(segments=data.segments, bind=bind_by_segment)


def _make_samples(data: Data, scheme: Scheme | None, seed: int, nan_policy: str) -> list[Sample]:
    check_choice("nan_policy", nan_policy, NAN_POLICIES)
    if nan_policy == "raise" and all(each.skips_missing for each in data.statistics):
        nan_policy = "propagate"
    samples, is_by_series = [], partial(are_by_series, data.statistics)
    is_built_in = all(each.is_built_in for each in data.statistics)
    for k, (columns, by_row) in enumerate(zip(data.columns, data.by_row, strict=True)):
        sample_seed = np.random.SeedSequence([seed, k]) if k else seed
        sample = merge_rows(
            data.statistics, make_sample(columns, by_row, scheme, sample_seed, nan_policy, is_by_series)
        )
        if (
            is_built_in
        ):  # A pickled result makes its plan again, from data that the user may have changed since.
            sample.columns = [column.detached() for column in sample.columns]
        lone_strata = None
        if data.segments is not None and sample.segment_of_row is not None:
            sample.divide(data.segments, sample.segment_of_row)
            lone_strata = sample.subunits.find_lone_strata() if "strata" in by_row else None
        check_design(sample.design, lone_strata)
        samples.append(sample)
    return samples
