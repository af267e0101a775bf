"""Odd, extreme and wrong arguments, chosen by Hypothesis."""

import inspect

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from frames import CATEGORICAL, COLUMNS, draw_frames
from hypothesis import strategies as st
from scipy import sparse

import fastbag as fb

WRONG_VALUES = [None, -1, 0, 1, 2**70, 0.5, -0.0, np.nan, np.inf, True, 1j, "", "x"]
WRONG_VALUES += [[], [[]], [1, [2]], {}, np.zeros((2, 2, 2))]
EXTREMES = [0, -0.0, 1, 1 + 2**-52, 5e-324, 1e-170, 1e9, 1e150, -1e150]


class ArgumentGenerator:
    """Arguments for calls on `n` rows. Unless it `is_wide`, they keep to a few kernels, which compile quickly."""

    def __init__(self, data, is_wide):
        self.data, self.is_wide = data, is_wide
        self.rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
        self.n = self.one(33, 1, 2, 3, 5, 8, 15, 16, 17, 31, 64, 65, 191, 193, 257, 600)

    def wide(self, *options):
        return list(options) if self.is_wide else []

    def one(self, *options):
        return options[self.data.draw(st.integers(0, len(options) - 1))]

    def some(self, **options):
        """About a quarter of the keywords, each with one of its values."""
        return {
            name: self.one(*values) for name, values in options.items() if values and self.one(0, 0, 0, 1)
        }

    def values(self, *shape):
        shape, rng = (self.n, *shape), self.rng
        return self.one(
            lambda: rng.normal(size=shape),
            lambda: rng.integers(3, size=shape),
            lambda: rng.choice(EXTREMES, shape),
            lambda: np.where(rng.random(shape) < 2 / self.n, 1e100, rng.random(shape)),
            lambda: np.where(rng.random(shape) < 0.1, rng.normal(size=shape), 0),
            lambda: np.ones(shape),
            lambda: rng.integers(1, 6, shape) * 0.1,
            lambda: rng.normal(size=shape)[rng.integers(min(self.n, 4), size=self.n)],
        )()

    def labels(self, *sizes):
        return self.rng.integers(self.one(*sizes), size=self.n)

    def weights(self):
        return np.abs(self.values()) if self.one(1, 1, 0) else self.distant_weights()

    def distant_weights(self):
        """They span twenty orders of magnitude."""
        return self.one(
            10 ** self.rng.uniform(-20, 0, self.n),
            np.logspace(0, -20, self.n),
            np.where(self.rng.random(self.n) < self.one(0.5, 2 / self.n), 0.7, 1e-20),
        )

    def frequency(self):
        return self.rng.integers(self.one(4, 2, 1000, 2**40), size=self.n)

    def counts(self):
        return self.rng.integers(self.one(3, 2, 70_000, 3, 9, 1), size=(self.one(5, 1, 20), self.n))

    def scheme(self):
        size, length = self.one(0.5, 1, 7, 0.999), self.one(3, 1, 16, 1000, "auto")
        blocks = [fb.Blocks(length, kind) for kind in ("circular", "moving", "stationary")]
        others = self.wide(fb.Subsample(size), fb.Poisson(), fb.Bayesian(), self.one(*blocks))
        return self.one(None, None, None, fb.Multinomial(size), fb.Multinomial(2.5), *others)

    def design(self):
        groups = self.labels(self.n, 2, 5)
        return self.some(
            groups=[groups, groups.astype(str)],
            strata=[groups % 2, self.labels(3, self.n)],
            draw_weight=self.wide(self.weights(), groups + 0.0),
        )

    def _with_missing(self, width):
        X = self.values(width).astype(float)
        X[self.rng.random(X.shape) < self.one(0, 0, 0.2, 1)] = np.nan
        return X

    def _array(self, width):
        X = self._with_missing(width)
        singles = self.wide(X.clip(-1e30, 1e30).astype("f4"))
        return self.one(
            X, np.asfortranarray(X), X[::-1], X.tolist(), np.ma.masked_invalid(X), X > 0, *singles
        )

    def _sparse(self, width):
        X = self._with_missing(width) * (self.rng.random((self.n, width)) < self.one(0.2, 1, 0.01, 0))
        doubled = sparse.coo_array(X / 2)  # Each entry is stored twice, and out of order.
        doubled = sparse.coo_array((np.tile(doubled.data, 2), np.tile(doubled.coords, 2)), X.shape)
        return self.one(sparse.csr_array(X), sparse.csc_matrix(X), doubled, sparse.csr_array(X > 0))

    def table_maker(self, width):
        """A function that gives tables with the same columns, each time with other values."""
        kinds = [kind for kind in COLUMNS if kind not in CATEGORICAL] + 2 * self.wide(*CATEGORICAL)
        kinds = [self.one(*kinds) for _ in range(min(width, 6))]
        return self.one(
            lambda: self._array(width),
            lambda: self._array(width),
            lambda: self.one(*draw_frames(self, kinds)),
            *self.wide(lambda: self._sparse(width)),
        )

    def _corrupted(self, value):
        options = [self.one(*WRONG_VALUES)]
        if isinstance(value, np.ndarray) and value.size and value.ndim:
            options += [value[:-1], value[:0], value[None], value.T, np.repeat(value, 2, axis=-1)]
            for entry in np.nan, np.inf, -1, 2.0**40, None, "x":
                options.append(value.astype(float if value.dtype.kind in "fiub" and entry != "x" else object))
                options[-1].flat[-1] = entry
        elif isinstance(value, pd.DataFrame):
            options += [value[:-1], value[:0], value.iloc[:, ::-1], value.iloc[:, 1:], value.astype(str)]
            options += [value.to_numpy(), value.set_axis(["x"] * value.shape[1], axis=1)]
        elif isinstance(value, pl.DataFrame | pa.Table):
            options += [value[1:], value[:0]]
        elif sparse.issparse(value):
            rows = sparse.csr_array(value)
            options += [rows[:-1], rows[:0], rows.T, rows * np.inf, rows * 1j, rows[:, 1:]]
            options.append(sparse.csr_array((rows.data, rows.indices + 10**6, rows.indptr), rows.shape))
        return self.one(*options)

    def corrupt(self, function, arguments):
        """One time in five, any parameter gets a wrong type, shape or entry."""
        parameters = inspect.signature(function).parameters
        names = [name for name, each in parameters.items() if each.kind != each.VAR_KEYWORD]
        names = [name for name in (*names, *arguments) if name not in ("ax", "deep")]  # Others' conventions.
        if not names or self.one(1, 1, 1, 1, 0):
            return arguments
        name = self.one(*names)
        return arguments | {name: self._corrupted(arguments.get(name))}
