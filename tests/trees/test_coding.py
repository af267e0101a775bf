import numba
import numpy as np
import pytest

from fastbag.inputs.features import table_of
from fastbag.trees.coding import code_columns
from fastbag_kernels.compiler import simd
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
        np.sort(rng.exponential(size=n_rows).round(2)),
    ]
    X = np.column_stack(columns).astype(dtype)
    codes = code_columns(table_of(X), None).codes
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
