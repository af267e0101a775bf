"""Bias and RMSE of each estimate where the true error is known: `python -m asv_benches.studies.error_estimates`.

Two equally likely classes are standard normal in 5 dimensions, with means `gap` apart. The true error of a
model fitted on a training set is its error on 20,000 new rows. Prints a Markdown table.
"""

import argparse

import numpy as np

import fastbag as fb

N_FEATURES, N_TEST = 5, 20_000
ESTIMATES = {
    "apparent": "apparent",
    "optimism_corrected": "optimism-corrected",
    "point632": ".632",
    "point632plus": ".632+",
    "loo_bootstrap": "Err1",
}


class NearestMean:
    """A stable learner: the class whose mean is nearer."""

    _estimator_type = "classifier"

    def fit(self, X, y):
        self.means = np.array([X[y == label].mean(axis=0) for label in (0, 1)])

    def predict(self, X):
        return ((X - self.means.mean(axis=0)) @ (self.means[1] - self.means[0]) > 0).astype(int)


def sample(rng, n_rows, gap):
    y = rng.integers(2, size=n_rows)
    return rng.normal(size=(n_rows, N_FEATURES)) + y[:, None] * gap / np.sqrt(N_FEATURES), y


def trial(model, n_rows, gap, seed):
    """The true error, each estimate of it, and the standard error of Err1."""
    rng = np.random.default_rng(seed)
    (X, y), (X_test, y_test) = sample(rng, n_rows, gap), sample(rng, N_TEST, gap)
    e = fb.prediction_error(model, X, y, random_state=seed, n_jobs=1)
    folds = [
        fb.cross_validate_error(model, X, y, folds=k, random_state=seed, n_jobs=1).error for k in (10, "loo")
    ]
    model.fit(X, y)
    return (
        np.mean(model.predict(X_test) != y_test),
        *(getattr(e, name) for name in ESTIMATES),
        *folds,
        e.standard_error,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--rows", type=int, default=50)
    options = parser.parse_args()
    learners = {"nearest mean": NearestMean(), "full tree": fb.DecisionTreeClassifier(random_state=0)}
    columns = [
        ["", "true error", *ESTIMATES.values(), "10-fold", "leave-one-out", "Err1: `standard_error`, actual"]
    ]
    for name, model in learners.items():
        for signal, gap in {"signal": 2.0, "noise": 0.0}.items():
            trials = np.array([trial(model, options.rows, gap, seed) for seed in range(options.trials)])
            truth, *estimates, standard_errors = trials.T
            cells = [
                f"{(each - truth).mean():+.3f}, {np.sqrt(((each - truth) ** 2).mean()):.3f}"
                for each in estimates
            ]
            spreads = f"{standard_errors.mean():.3f}, {estimates[len(ESTIMATES) - 1].std():.3f}"
            columns.append([f"{name}, {signal}", f"{truth.mean():.3f}", *cells, spreads])
    header, *rows = zip(*columns, strict=True)
    for row in header, ["---"] * len(header), *rows:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
