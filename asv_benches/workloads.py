"""The data sets and forest settings that the contests use."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .contest import Unavailable

DIAMOND_GRADES = {
    "cut": ["Fair", "Good", "Very Good", "Premium", "Ideal"],
    "color": list("DEFGHIJ"),
    "clarity": ["I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"],
}


@dataclass(frozen=True, eq=False)
class Workload:
    name: str
    make: Callable  # Returns X and y. An integer y holds classes.
    n_rows: int
    n_trees: int
    max_features: float | str
    settings: dict = field(default_factory=dict)  # More of scikit-learn's parameters.
    is_weighted: bool = False
    categorical: list | None = None  # Peers get these columns as ordinal codes.

    @functools.lru_cache(maxsize=1)  # noqa: B019
    def split(self):
        """X and y for training, then for testing: 80% and 20% of the rows."""
        X, y = self.make(self.n_rows)
        rows = np.random.default_rng(0).permutation(len(X))
        train, test = np.sort(rows[: len(X) * 4 // 5]), rows[len(X) * 4 // 5 :]
        return X[train], y[train], X[test], y[test]

    @property
    def classifies(self):
        return self.split()[1].dtype.kind == "i"

    @property
    def n_tried(self):
        n_features = self.split()[0].shape[1]
        return max(int(n_features**0.5 if self.max_features == "sqrt" else self.max_features * n_features), 1)

    def error(self, predict):
        """The error rate or the mean squared error on the test rows."""
        X, y = self.split()[2:]
        predicted = np.asarray(predict(X)).reshape(y.shape)
        return float(np.mean(predicted != y if self.classifies else (predicted - y) ** 2))


def regression(n_rows):
    from sklearn.datasets import make_regression

    return make_regression(n_rows, 12, n_informative=8, noise=12, random_state=0)


def friedman(n_rows, n_features=20):
    from sklearn.datasets import make_friedman1

    return make_friedman1(n_rows, n_features, noise=1, random_state=0)


def classes(n_features, n_classes=2, **options):
    def make(n_rows):
        from sklearn.datasets import make_classification

        n_informative = min(n_features // 2, 20)
        return make_classification(
            n_rows, n_features, n_informative=n_informative, n_classes=n_classes, random_state=0, **options
        )

    return make


def read_table(name):
    import pandas as pd

    path = (
        Path(os.environ.get("FASTBAG_DATA", Path(__file__).parents[2] / "shared" / "data")) / f"{name}.csv.gz"
    )
    if not path.exists():
        raise Unavailable(f"{path.name} is absent; pass --data")
    return pd.read_csv(path)


def real(name):
    def make(n_rows):
        table = read_table(name)
        for column in table.columns.intersection(list(DIAMOND_GRADES)):
            table[column] = table[column].map(DIAMOND_GRADES[column].index)
        X, y = np.array(table.iloc[:, :-1], float, order="C"), table.iloc[:, -1].to_numpy()
        return X, np.unique(y, return_inverse=True)[1] if y.dtype.kind == "O" else y.astype(float)

    return make


WORKLOADS = [
    Workload("regression 600 x 12", regression, 600, 400, 1.0),
    Workload("friedman 25k x 20", friedman, 25_000, 32, 1.0),
    Workload("friedman 250k x 20, leaves of 5", friedman, 250_000, 16, 1 / 3, {"min_samples_leaf": 5}),
    Workload("binary 25k x 20", classes(20), 25_000, 100, "sqrt"),
    Workload("binary 250k x 50", classes(50), 250_000, 16, "sqrt"),
    Workload("wide 6k x 500", classes(500), 6000, 100, "sqrt"),
    Workload("stumps, friedman 125k x 20", friedman, 125_000, 100, 1.0, {"max_depth": 1}),
    Workload("letter", real("letter"), 20_000, 100, "sqrt"),
    Workload("shuttle", real("shuttle"), 58_000, 100, "sqrt"),
    Workload("diamonds", real("diamonds"), 53_940, 50, 1.0),
]


def altered(make, change):
    """`change(rng, X, y)` gives the new X and y."""
    return lambda n_rows: change(np.random.default_rng(0), *make(n_rows))


def with_gaps(rng, X, y):
    return np.where(rng.random(X.shape) < 0.1, np.nan, X), y


def duplicated(rng, X, y):
    rows = rng.integers(len(X) // 10, size=len(X))
    return X[rows], y[rows] + rng.normal(size=len(X))


def ten_features(n_rows):
    return friedman(n_rows, 10)


OTHER_KINDS = [
    Workload(
        "binary columns 25k x 60",
        altered(classes(60), lambda rng, X, y: (1.0 * (X > 0), y)),
        25_000,
        20,
        "sqrt",
    ),
    Workload(
        "five levels 25k x 20", altered(friedman, lambda rng, X, y: (np.floor(5 * X), y)), 25_000, 10, 1.0
    ),
    Workload(
        "mostly zero 12k x 200",
        altered(classes(200), lambda rng, X, y: (X * (rng.random(X.shape) < 0.05), y)),
        12_000,
        20,
        "sqrt",
    ),
    Workload(
        "heavy tails 25k x 10",
        altered(ten_features, lambda rng, X, y: (1 / X, y + rng.standard_t(2.5, len(y)))),
        25_000,
        10,
        1.0,
    ),
    Workload("duplicated rows 25k x 10", altered(ten_features, duplicated), 25_000, 20, 1.0),
    Workload(
        "sorted 25k x 10",
        altered(ten_features, lambda rng, X, y: (X[X[:, 3].argsort()], y[X[:, 3].argsort()])),
        25_000,
        10,
        1.0,
    ),
    Workload("rare class 60k x 20", classes(20, weights=[0.99]), 60_000, 10, "sqrt"),
    Workload("5 classes 25k x 20", classes(20, 5), 25_000, 20, "sqrt"),
    Workload("100 classes 25k x 20", classes(20, 100), 25_000, 10, "sqrt"),
    Workload(
        "noise 12k x 10",
        altered(ten_features, lambda rng, X, y: (X, rng.normal(size=len(y)))),
        12_000,
        10,
        1.0,
    ),
    Workload(
        "noise, 4 classes 12k x 10",
        altered(ten_features, lambda rng, X, y: (X, rng.integers(4, size=len(y)))),
        12_000,
        20,
        "sqrt",
    ),
    Workload("125 x 20,000", classes(20_000), 125, 100, "sqrt"),
    Workload("tiny 150 x 4", classes(4), 150, 100, "sqrt"),
    Workload("depth 4, 125k x 20", classes(20), 125_000, 20, "sqrt", {"max_depth": 4}),
    Workload("one tree 125k x 10", ten_features, 125_000, 1, 1.0),
    Workload("2.5M x 10", classes(10), 2_500_000, 2, "sqrt"),
    # fastforest samples the rows. This share gives fastbag about its test error.
    Workload("2.5M x 10, bags of a tenth", classes(10), 2_500_000, 10, "sqrt", {"max_samples": 0.1}),
]

# Only scikit-learn takes all of these.
OPTIONS = [
    Workload("missing values", altered(friedman, with_gaps), 25_000, 8, 1.0),
    Workload("weights", friedman, 25_000, 8, 1.0, is_weighted=True),
    Workload(
        "weights, leaves of 5", classes(20), 25_000, 20, "sqrt", {"min_samples_leaf": 5}, is_weighted=True
    ),
    Workload("entropy, 2 classes", classes(20), 25_000, 20, "sqrt", {"criterion": "entropy"}),
    Workload("entropy, letter", real("letter"), 20_000, 40, "sqrt", {"criterion": "entropy"}),
    Workload(
        "Poisson",
        altered(friedman, lambda rng, X, y: (X, 1.0 * rng.poisson(abs(y)))),
        25_000,
        8,
        1.0,
        {"criterion": "poisson"},
    ),
    Workload(
        "3 outputs",
        altered(friedman, lambda rng, X, y: (X, np.column_stack([y, 9 * X[:, 5:7] + y[:, None]]))),
        25_000,
        8,
        1.0,
    ),
    Workload("100 leaves", friedman, 25_000, 8, 1.0, {"max_leaf_nodes": 100}),
    Workload("categories, diamonds", real("diamonds"), 53_940, 10, 1.0, categorical=[1, 2, 3]),
]
