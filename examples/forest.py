"""Fit a forest and read its out-of-bag results.

Takes the path of a CSV file whose last column is the target, or else uses scikit-learn's digits.
"""

import sys

import pandas as pd
from sklearn.datasets import load_digits

import fastbag as fb


def main(path=None):
    table = pd.read_csv(path) if path else load_digits(as_frame=True).frame.astype({"target": str})
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    kind = fb.RandomForestRegressor if pd.api.types.is_numeric_dtype(y) else fb.RandomForestClassifier
    forest = kind(oob_score=True, random_state=0).fit(X, y)

    print(f"{forest} on {len(X):,} rows of {X.shape[1]} features")
    print(f"Out-of-bag score {forest.oob_score_:.4f}, from {forest.oob_votes_.mean():.0f} votes a row")
    for n_trees in 1, 10, 100:
        print(f"Out-of-bag error after tree {n_trees}: {forest.oob_curve_[n_trees - 1]:.6g}")


if __name__ == "__main__":
    main(*sys.argv[1:])
