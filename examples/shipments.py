"""Bagging by hand on eight shipments: a declared stump, given bags, and the votes that each row gets."""

import random
import sys

import matplotlib.pyplot as plt
import numpy as np

import fastbag as fb

backlog = np.array([[8], [11], [15], [19], [23], [27], [31], [36]])
hours = np.array([3, 4, 4, 5, 7, 8, 9, 11])

draw = random.Random(47)
bags = [np.bincount([draw.randrange(8) for _ in range(8)], minlength=8) for _ in range(160)]
model = fb.BaggingRegressor(fb.StumpRegressor(threshold=21), oob_score=True).fit(backlog, hours, counts=bags)
print("OOB mean absolute error:", abs(model.oob_prediction_ - hours).mean())
print("votes:", model.oob_votes_, f"where {160 * fb.oob_probability(8):.0f} are expected")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.3), layout="constrained")
fb.plot.votes(model, ax=left)
fb.plot.bootstrap_distribution(fb.bootstrap(hours, "mean", random_state=0), ax=right)
if sys.argv[1:]:
    figure.savefig(sys.argv[1])
else:
    plt.show()
