"""Bagging helps a tree, which changes with its rows, and hardly helps nearest neighbours, which do not."""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import make_friedman1
from sklearn.neighbors import KNeighborsRegressor

import fastbag as fb

X, y = make_friedman1(300, 5, noise=1, random_state=0)
X_test, y_test = make_friedman1(500, 5, noise=1, random_state=1)
learners = {"full tree": fb.DecisionTreeRegressor(random_state=0), "10 neighbours": KNeighborsRegressor(10)}

figure, axes = plt.subplots(1, 2, figsize=(9, 3.3), layout="constrained", sharey=True)
for (name, learner), ax in zip(learners.items(), axes, strict=True):
    bagged = fb.BaggingRegressor(learner, 100, oob_score=True, random_state=0).fit(X, y)
    alone = learner.fit(X, y).score(X_test, y_test)
    print(f"{name}: test R² {alone:.2f} alone, {bagged.score(X_test, y_test):.2f} bagged")
    fb.plot.oob_curve(bagged, X_test, y_test, single=learner, ax=ax).set(title=name, ylim=(0, 16))
if sys.argv[1:]:
    figure.savefig(sys.argv[1])
else:
    plt.show()
