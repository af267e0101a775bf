"""Harrell's C as a statistic of events, times and risk scores."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Int32s
from fastbag_kernels.statistics.rank_correlation import write_concordance

from ...inputs.survival import as_outcomes, read_survival, sign_times
from ...metrics.concordance import concordance_job, pair_rows
from ..data.columns import DataColumn
from ..data.samples import Arguments, Sample
from ..terms.pipeline import Pipeline
from ..terms.statistic import BoundTerms
from ..terms.term import Term
from .moments import scale_weights
from .rank_correlation import agreement_with_earlier
from .statistic import BuiltIn


@dataclass(frozen=True, repr=False)
class ConcordanceStatistic(BuiltIn):
    """It takes `(y, risk)`, with y as a survival forest takes it, or `(event, time, risk)`."""

    def is_by_series(self, columns: list[DataColumn]) -> bool:
        return False

    def name_outputs(self, columns: list[DataColumn], terms: list[Term]) -> Sequence[Hashable] | None:
        return columns[-1].series_names if len(terms) > 1 else None

    def bind(self, arguments: Arguments) -> BoundTerms:
        sample, columns = arguments[0][0], [column for _, column in arguments]
        if len(columns) == 1 and columns[0].values.shape[:-1] == (3,):
            columns = [DataColumn(columns[0].name, series) for series in columns[0].values]
        if len(columns) not in (2, 3):
            raise ValueError(
                f'"{self.name}" takes (y, risk) or (event, time, risk), got {len(columns)} arrays'
            )
        *outcome, risk = columns
        if len(outcome) == 1:
            signed = read_survival(outcome[0].name, outcome[0].values.T, risk.n_rows)
        else:
            signed = sign_times("data", outcome[0].values, outcome[1].values, risk.n_rows)
        (risks,) = self._convert([risk])
        terms = [self.make_term(sample, as_outcomes(signed), each) for each in risks.reshape(-1, risk.n_rows)]
        return terms, risks.shape[:-1]


class ConcordanceTerm(Term):
    def __init__(self, sample: Sample, outcomes: Array, risks: Floats) -> None:
        self.sample, self.samples, self.item_ns = sample, [sample.whole], 30.0 * len(risks)
        self.pairs = pair_rows(outcomes, risks, sample.units.numbers, scale_weights(sample))

    def add_stages(self, pipeline: Pipeline, interim: Floats) -> None:
        pipeline.add(write_concordance, concordance_job(self.pairs, pipeline.tile(self.sample), interim))

    def leave_units_out(self) -> Floats | None:
        """Take out each row's pairs. Two copies of a row are no pair, but two rows of a group may be one."""
        if self.sample.design.groups is not None:
            return None
        units, copy, ends, risks = self.pairs
        weights, is_event = copy * self.sample.population[units], ends & 1

        def sum_without_each_row(levels: Int32s) -> Floats:
            """Over the pairs: 1 if the event has the higher level, and -1 if it has the lower."""
            as_event = is_event * agreement_with_earlier(ends, levels, weights)
            as_later = -agreement_with_earlier(ends[::-1], levels[::-1], (weights * is_event)[::-1])[::-1]
            return (weights * as_event).sum() - copy * (as_event + as_later)

        left_out = np.empty((1, len(units)))
        left_out[0, units] = (1 + sum_without_each_row(risks) / sum_without_each_row(ends)) / 2
        return left_out
