"""Bagging unpruned trees: how the error falls with their number, and the floor that stops it."""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import make_regression
from sklearn.model_selection import train_test_split

import fastbag as fb

X, y = make_regression(600, 12, n_informative=8, noise=12, random_state=0)
X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=0)

tree = fb.DecisionTreeRegressor(random_state=0).fit(X, y)
bagged = fb.BaggingRegressor(n_estimators=400, oob_score=True, random_state=0).fit(X, y)
print(f"one tree, test MSE:   {((tree.predict(X_test) - y_test) ** 2).mean():6.0f}")
print(f"400 bagged, test MSE: {((bagged.predict(X_test) - y_test) ** 2).mean():6.0f}")
print(f"400 bagged, OOB MSE:  {bagged.oob_error_:6.0f}")

parts = fb.bias_variance(tree, X, y, X_test, y_test, random_state=0)
print(parts)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.3), layout="constrained")
fb.plot.oob_curve(bagged, X_test, y_test, single=tree, ax=left)
fb.plot.variance_law(parts, ax=right)
if sys.argv[1:]:
    figure.savefig(sys.argv[1])
else:
    plt.show()
