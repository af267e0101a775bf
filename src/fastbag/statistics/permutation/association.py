"""Built-in statistics of a pair of arrays, with the second one's rows permuted."""

import math
from collections.abc import Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats, Ints

from ...inputs.labels import as_ranks
from ...inputs.rows import as_floats
from ..builtin.rank_correlation import centred_ranks
from ..data.columns import DataColumn
from ..data.samples import Arguments, find_scale
from ..terms.pipeline import Designs
from ..terms.statistic import BoundTerms, Statistic
from ..terms.term import Term

ROWS_AT_ONCE = 2**17  # Of all the orders in a batch, which stay in the cache.


def bind_association(statistic: Statistic, arms: Sequence[Arguments]) -> list[BoundTerms]:
    statistic = statistic.for_parts(arms)
    terms, shape = statistic.bind(arms[0])
    is_correlation = statistic.name in ("pearson", "spearman") and arms[0][-1][1].values.ndim == 1
    kind = Correlation if statistic.is_built_in and is_correlation else Association
    return [([kind(statistic, arms[0], terms, shape)], shape)]


class Association(Term):
    """The statistic is bound again for each permutation."""

    def __init__(
        self, statistic: Statistic, arguments: Arguments, terms: Sequence[Term], shape: tuple[int, ...]
    ) -> None:
        self.statistic, self.arguments, self.samples = statistic, arguments, [arguments[0][0]]
        self.shape, self.width, self.output_names = shape, math.prod(shape), terms[0].output_names
        self.observed = np.concatenate([term.estimate() for term in terms])
        self.item_ns = self._find_cost(arguments[0][1].n_rows)

    def _find_cost(self, n_rows: int) -> float:
        return 1e5 + 20.0 * n_rows * self.width

    def estimate(self) -> Floats:
        return self.observed

    def fill_in_python(self, interim: Floats, designs: Designs, start: int, n_jobs: int | None) -> None:
        design = designs[self.samples[0]]
        step = ROWS_AT_ONCE // design.n_rows + 1
        for first in range(0, interim.shape[1], step):
            last = min(first + step, interim.shape[1])
            interim[:, first:last] = self._evaluate(
                np.asarray(design.list_rows(start + first, start + last, n_jobs))
            )

    def _evaluate(self, orders: Ints) -> Floats:
        *fixed, (sample, column) = self.arguments
        bound = (self.statistic.bind([*fixed, (sample, column.take(order))])[0] for order in orders)
        return np.transpose([np.concatenate([term.estimate() for term in terms]) for terms in bound])


class Correlation(Association):
    """No permutation changes a mean, a variance or a rank, so one sum of products is left."""

    def __init__(
        self, statistic: Statistic, arguments: Arguments, terms: Sequence[Term], shape: tuple[int, ...]
    ) -> None:
        super().__init__(statistic, arguments, terms, shape)
        self.x, (self.y,) = (_standardise(column, statistic.name == "spearman") for _, column in arguments)

    def _find_cost(self, n_rows: int) -> float:
        return n_rows * (2 + 0.3 * self.width)

    def _evaluate(self, orders: Ints) -> Floats:
        products: Floats = np.einsum("sn,bn->sb", self.x, self.y.take(orders, mode="wrap"))
        return products.clip(-1, 1)


def _standardise(column: DataColumn, is_ranked: bool) -> Floats:
    """A row for each series, with a mean of 0 and a length of 1."""
    values = as_floats(column.name, as_ranks(column.values) if is_ranked else column.values)
    values = values.reshape(-1, column.n_rows)
    values = np.array(list(map(centred_ranks, values))) if is_ranked else values - values[:, :1]
    values /= find_scale(values)[:, None]
    values -= values.mean(axis=1, keepdims=True)
    lengths: Floats = np.sqrt((values * values).sum(axis=1, keepdims=True))
    return values / lengths
