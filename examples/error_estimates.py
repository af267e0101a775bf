""".632, .632+, cross-validation and out-of-bag error on one data set, for a tree and for a forest."""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer

import fastbag as fb

X, y = load_breast_cancer(return_X_y=True)
tree, forest = fb.DecisionTreeClassifier(), fb.RandomForestClassifier(50)

figure, axes = plt.subplots(1, 2, figsize=(9, 3.3), layout="constrained", sharex=True)
for (name, model), ax in zip({"one tree": tree, "forest of 50": forest}.items(), axes, strict=True):
    e = fb.prediction_error(model, X, y, random_state=0)
    others = {"10-fold": fb.cross_validate_error(model, X, y, strata=y, random_state=0)}
    if model is forest:
        others["forest's own OOB"] = forest.set_params(oob_score=True, random_state=0).fit(X, y).oob_error_
    print(name, e, others, sep="\n")
    fb.plot.error_estimates(e, others, ax=ax).set_title(name)
if sys.argv[1:]:
    figure.savefig(sys.argv[1])
else:
    plt.show()
