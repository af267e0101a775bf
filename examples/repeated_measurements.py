"""With many rows a subject, resampling rows finds skill where there is none. Resampling subjects does not."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import fastbag as fb

rng = np.random.default_rng(0)
subjects = np.arange(60).repeat(20)
X = rng.normal(size=(60, 5))[subjects] + rng.normal(0, 0.05, (1200, 5))
y = rng.normal(size=60)[subjects]  # Noise: X says nothing of a new subject.
X_new, y_new = rng.normal(size=(2000, 5)), rng.normal(size=2000)

figure, axes = plt.subplots(1, 2, figsize=(9, 3.3), layout="constrained", sharey=True)
for (name, groups), ax in zip({"rows drawn": None, "groups=subjects": subjects}.items(), axes, strict=True):
    forest = fb.RandomForestRegressor(oob_score=True, random_state=0).fit(X, y, groups=groups)
    print(f"{name}: OOB R² {forest.oob_score_:.2f}; on new subjects {forest.score(X_new, y_new):.2f}")
    fb.plot.oob_curve(forest, X_new, y_new, ax=ax).set(title=name, ylim=(-0.05, 3))
if sys.argv[1:]:
    figure.savefig(sys.argv[1])
else:
    plt.show()
