"""Rows that threads sort in parts come out as one stable sort would leave them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastbag.metrics import ranking

N_ROWS = 4 * ranking.FEWEST_IN_PART + 3
COLUMNS = {
    "distinct": lambda rng: rng.normal(size=N_ROWS),
    "rising": lambda rng: np.arange(N_ROWS, dtype=float),
    "tied": lambda rng: rng.choice([-np.inf, -0.0, 0.0, 0.0, 1.0, np.inf], N_ROWS),
    "constant": lambda rng: np.ones(N_ROWS),
}


@pytest.mark.parametrize("n_parts", [1, 2, 7])
@pytest.mark.parametrize("column", COLUMNS)
def test_the_order_is_that_of_a_stable_sort(monkeypatch, column, n_parts):
    monkeypatch.setattr(ranking, "count_callers", lambda *arguments: n_parts)
    values = COLUMNS[column](np.random.default_rng(0))
    order, ordered = ranking.sort_rows(values, 2)
    assert_array_equal(order, values.argsort(kind="stable"))
    assert ordered.tobytes() == values[order].tobytes()


@pytest.mark.parametrize("share", [0.7, 1])
def test_missing_values_come_last(monkeypatch, share):
    monkeypatch.setattr(ranking, "count_callers", lambda *arguments: 3)
    values = np.random.default_rng(0).random(N_ROWS)
    values[values < share] = np.nan
    order, ordered = ranking.sort_rows(values, 2)
    assert_array_equal(ordered, np.sort(values))
    assert_array_equal(np.sort(order), np.arange(N_ROWS))
