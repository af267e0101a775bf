import numba
import numpy as np
import pytest

import fastbag as fb
from fastbag.inputs.features import table_of
from fastbag.trees import coding
from fastbag_kernels.compiler import simd
from fastbag_kernels.sparse.entries import SparseColumns
from fastbag_kernels.trees.criteria.impurities import logarithm


@pytest.mark.parametrize("n_rows", [1, 2, 50, 73, 3000, 66_000])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_ranks_are_numpys(n_rows, dtype):
    rng = np.random.default_rng(n_rows)
    tiny, huge = np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max
    centres = rng.choice([-1e30, -1, 1, 1.5, 1e30], n_rows)
    columns = [
        rng.normal(size=n_rows),
        rng.integers(-5, 5, n_rows),
        rng.choice([-huge, -tiny, -0.0, 0.0, tiny, huge, np.nan], n_rows),
        centres * (1 + rng.integers(2 ** rng.integers(1, 40, n_rows)) * 2.0**-52),
        np.full(n_rows, np.nan),
        rng.standard_cauchy(n_rows),
        rng.integers(n_rows // 2 + 1, size=n_rows) - 0.5,
        rng.choice([1, 0, tiny, -0.0], n_rows),
        rng.choice([1, 2, np.nan], n_rows),
        2.0**53 - rng.integers(-4, 4, n_rows),
        rng.choice([-1, 1], n_rows) * 2.0 ** rng.uniform(-120, 120, n_rows),
        np.where(rng.random(n_rows) < 0.9, np.nan, huge * rng.uniform(0.9, 1, n_rows)),
        np.sort(rng.exponential(size=n_rows).round(2)),
    ]
    X = np.column_stack(columns).astype(dtype)
    codes = coding.code_columns(table_of(X), None).codes
    codes = codes.values[: n_rows * codes.n_columns].reshape(n_rows, -1)
    for feature, x in enumerate(X.T):
        np.testing.assert_array_equal(codes[:, feature], np.unique(x, return_inverse=True)[1])


def test_logarithm():
    @numba.njit
    def logarithms(x):
        for first in range(0, len(x), 4):
            simd.store(x, first, logarithm(simd.load(x, first, 4)))
        return x

    rng = np.random.default_rng(0)
    x = np.concatenate([np.arange(1.0, 4001), 2 ** rng.uniform(-1000, 1000, 4000), rng.uniform(0.5, 2, 4000)])
    np.testing.assert_allclose(logarithms(x.copy()), np.log(x), rtol=5e-16, atol=0)


@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray, np.float32])
@pytest.mark.parametrize("n_features", [1, 30])
def test_a_mostly_zero_table_is_searched_as_sparse(monkeypatch, form, n_features):
    rng = np.random.default_rng(0)
    X = rng.choice([0, np.nan, -1, 2, 3], (1500, n_features), p=[0.97, 0.005, 0.005, 0.01, 0.01])
    X, y = form(X * rng.integers(1, 9, X.shape)), rng.random(1500)
    forest = fb.RandomForestRegressor(5, max_features=0.3, random_state=0)
    assert isinstance(coding.code_table(table_of(X), 1), SparseColumns)
    found = [member.tree_ for member in forest.fit(X, y).estimators_]
    monkeypatch.setattr(coding, "SPARSE_SHARE", 0)
    for tree, member in zip(found, forest.fit(X, y).estimators_, strict=True):
        for name in "children_left", "feature", "threshold", "missing_go_to_left", "weighted_n_node_samples":
            np.testing.assert_array_equal(getattr(tree, name), getattr(member.tree_, name))
        np.testing.assert_allclose(tree.value, member.tree_.value, rtol=1e-14)  # The sums have another order.
