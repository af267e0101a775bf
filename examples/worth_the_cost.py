"""Tune a forest out of bag, then see where it beats simple baselines on later rows."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_friedman1

import fastbag as fb

X, y = make_friedman1(900, noise=1, random_state=0)
X, X_later, y, y_later = X[:600], X[600:], y[:600], y[600:]
depots = np.random.default_rng(0).choice(["north", "south"], 300)
y_later = np.where(depots == "south", y_later[::-1], y_later)  # Here the old pattern has gone.

grid = {"max_features": [2, 5, 10], "min_samples_leaf": [1, 10]}
tuned = fb.tune(fb.RandomForestRegressor(), grid, X, y, random_state=0)
best = tuned.best_estimator
report = fb.compare_baselines(best, X, y, X_later, y_later, slices=depots, loss="absolute", random_state=0)
print(tuned, report, best.distill(X), sep="\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.3), width_ratios=(1, 2), layout="constrained")
fb.plot.tuning(tuned, ax=left)
fb.plot.baselines(report, ax=right)
if sys.argv[1:]:
    figure.savefig(sys.argv[1])
else:
    plt.show()
