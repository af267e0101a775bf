"""Fit a self-tuning forest to a table with text, dates and gaps, as it comes, and read its out-of-bag results.

Takes the path of a CSV file whose last column is the target, or else makes up a table of deliveries.
"""

import sys

import numpy as np
import pandas as pd

import fastbag as fb


def deliveries(n_rows=20_000):
    """The hours depend on the carrier, the town and the date, but not on the weight or the order's number."""
    rng = np.random.default_rng(0)
    carrier, town, day = (rng.integers(size, size=n_rows) for size in (3, 300, 730))
    return pd.DataFrame(
        {
            "order": [f"A{number}" for number in range(n_rows)],
            "carrier": np.array(["air", "rail", "road"])[carrier],
            "town": [f"town {number}" for number in town],
            "placed": np.datetime64("2024-01-01") + day,
            "weight": np.where(rng.random(n_rows) < 0.1, np.nan, rng.gamma(2, 5, n_rows)),
            "hours": np.array([10, 40, 25])[carrier]
            + rng.gamma(4, 4, 300)[town]
            + day / 50
            + rng.gamma(4, 2, n_rows),
        }
    )


def main(path=None):
    table = pd.read_csv(path) if path else deliveries()
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    kind = fb.AutoForestRegressor if pd.api.types.is_numeric_dtype(y) else fb.AutoForestClassifier
    forest = kind(random_state=0).fit(X, y)

    print(table.head(3), end="\n\n")
    print(forest, end="\n\n")
    print(f"Out-of-bag score {forest.oob_score_:.4f}, from {forest.oob_votes_.mean():.0f} votes a row")
    print(forest.oob_permutation_importance(X, y))


if __name__ == "__main__":
    main(*sys.argv[1:])
