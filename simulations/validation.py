"""Coverage of the intervals for validating a model: `python -m simulations.validation`.

"metrics" bootstraps the metrics of fixed predictions, and logistic regression. "estimates" measures how often the
interval of `prediction_error` holds the true loss of the model that was fitted on all rows. A true value is the
same figure on very many new rows. Prints Markdown tables.
"""

import warnings

import numpy as np
from scipy import special

import fastbag as fb

from .calibration import Line
from .printing import run, show

N_POPULATION, N_TEST, CLUSTER = 2_000_000, 20_000, 5


def risks(rng, n_rows):
    """About 30% positives, and probabilities that are too extreme and too high."""
    log_odds = rng.normal(-1.1, 1.3, n_rows)
    return log_odds + rng.logistic(size=n_rows) > 0, special.expit(1.25 * log_odds + 0.6)


def labels(rng, n_rows):
    y, chances = risks(rng, n_rows)
    return y, chances > 0.5


def shares(rng, n_rows):
    scores = 1.2 * rng.normal(size=(n_rows, 3)) + [0.7, 0, -0.5]
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1), special.softmax(scores, axis=1)


def three_labels(rng, n_rows):
    y, chances = shares(rng, n_rows)
    return y, chances.argmax(axis=1)


def values(rng, n_rows):
    y = rng.uniform(5, 15, n_rows)
    return y, y + rng.normal(size=n_rows)


def outcomes(rng, n_rows, size=1):
    """Rows share half of their features' variance, and an effect on their log odds, with `size` others."""
    clusters = np.arange(n_rows) // size
    X = (rng.normal(size=(n_rows, 3)) + rng.normal(size=(n_rows, 3))[clusters]) / np.sqrt(2)
    return X, X @ [1, -0.5, 0] - 0.7 + rng.normal(size=n_rows)[clusters] + rng.logistic(size=n_rows) > 0


OF_LABELS = ["precision", "recall", "specificity", "balanced_accuracy", "mcc", "kappa"]
OF_RISKS = [fb.metric("f1", threshold=0.3), "calibration_slope", "calibration_intercept"]
# The data, its rows, the statistics, and the keywords.
METRICS = {
    "30% positives in 300": (labels, 300, OF_LABELS, {}),
    "30% positives in 400": (risks, 400, OF_RISKS, {}),
    "3 classes in 1,200": (three_labels, 1200, [fb.metric("f1", average="macro"), "mcc"], {}),
    "3 classes in 300": (shares, 300, [fb.metric("auc", average="macro"), "brier", "log_loss"], {}),
    "200 predictions": (values, 200, ["rmse", "mape"], {}),
    "500 rows": (outcomes, 500, "logistic", {}),
    "100 clusters of 5": (
        lambda rng, n_rows: outcomes(rng, n_rows, CLUSTER),
        500,
        "logistic",
        {"groups": np.arange(500) // CLUSTER},
    ),
}


def show_metrics(n_trials):
    def rows(case, make, n_rows, statistics, keywords):
        whole = fb.bootstrap(
            make(np.random.default_rng(n_trials), N_POPULATION), statistics, n_resamples=1, method="basic"
        )
        n_covered = 0
        for seed in range(n_trials):
            data = make(np.random.default_rng(seed), n_rows)
            result = fb.bootstrap(data, statistics, n_resamples=999, random_state=seed, n_jobs=1, **keywords)
            low, high = result.confidence_interval
            n_covered += (low <= whole.estimate) & (whole.estimate <= high)
        design = "`groups=`" if keywords else "rows"
        covered = zip(whole.names, n_covered / n_trials, strict=True)
        if statistics == "logistic":
            return [(f"`bootstrap`, {design}", f"Logistic slope, {case}", f"{n_covered[1] / n_trials:.1%}")]
        return [(f"`bootstrap`, {design}", f"`{name}`, {case}", f"{share:.1%}") for name, share in covered]

    show(
        ["Call and design", "Case", "Coverage"],
        (row for case, own in METRICS.items() for row in rows(case, *own)),
    )


class Logistic:
    """By Newton's method, which on such small data is many times faster than a general solver."""

    classes_ = np.array([False, True])

    def fit(self, X, y):
        Z, self.slopes = np.c_[X, np.ones(len(y))], np.zeros(X.shape[1] + 1)
        for _ in range(10):
            chances = special.expit(Z @ self.slopes)
            self.slopes += (step := np.linalg.solve((Z.T * (chances - chances**2)) @ Z, Z.T @ (y - chances)))
            if abs(step).max() < 0.01:
                break

    def predict_proba(self, X):
        chances = special.expit(X @ self.slopes[:-1] + self.slopes[-1])
        return np.c_[1 - chances, chances]

    def predict(self, X):
        return self.predict_proba(X)[:, 1] > 0.5


def training_rows(model, rng, n_rows, n_features, size):
    """Four features matter. A cluster of `size` rows shares half of the variance of its features and its noise."""
    X = rng.normal(size=(n_rows, n_features + 1))
    X = (X + rng.normal(size=X.shape)[np.arange(n_rows) // size]) / np.sqrt(2)
    X, noise, signal = X[:, 1:], X[:, 0], X[:, 1:5].sum(axis=1) / 2
    return X, signal + 1.7 * noise > 1 if hasattr(model, "predict_proba") else 1.5 * signal + noise


RISK, VALUE = ["auc", "brier", "calibration_slope", "calibration_intercept"], ["mse", "r2"]
FOREST = {"n_estimators": 20, "min_samples_leaf": 5, "random_state": 0, "n_jobs": 1}
SMOOTH = FOREST | {"n_estimators": 30, "min_samples_leaf": 10}
# The learner, the numbers of rows and features, the losses, and the rows in a cluster.
LEARNERS = {
    "Logistic, 500 x 8": (Logistic(), 500, 8, RISK, 1),
    "Logistic, 150 x 10": (Logistic(), 150, 10, RISK, 1),
    "Logistic, 300 x 15": (Logistic(), 300, 15, RISK, 1),
    "Logistic, 250 x 25": (Logistic(), 250, 25, RISK, 1),
    "Logistic, 400 x 40": (Logistic(), 400, 40, ["calibration_slope"], 1),
    "Logistic, 200 x 30": (Logistic(), 200, 30, ["calibration_slope"], 1),
    "Logistic, 100 clusters of 5": (Logistic(), 500, 8, RISK, CLUSTER),
    "Line, 200 x 5": (Line(), 200, 5, VALUE, 1),
    "Tree of depth 3, 200 x 5": (fb.DecisionTreeRegressor(max_depth=3, random_state=0), 200, 5, VALUE, 1),
    "Full tree, 200 x 5": (fb.DecisionTreeClassifier(random_state=0), 200, 5, ["zero_one"], 1),
    "Forest, 200 x 5": (fb.RandomForestClassifier(**FOREST), 200, 5, RISK[:3], 1),
    "Forest with leaves of 10, 400 x 10": (fb.RandomForestClassifier(**SMOOTH), 400, 10, RISK[:3], 1),
}


def estimate_coverage(model, n_rows, n_features, losses, size, n_trials):
    n_covered, keywords = np.zeros(len(losses)), {"groups": np.arange(n_rows) // size} if size > 1 else {}
    X_test, y_test = training_rows(model, np.random.default_rng(n_trials), N_TEST, n_features, 1)
    for seed in range(n_trials):
        X, y = training_rows(model, np.random.default_rng(seed), n_rows, n_features, size)
        options = {"loss": losses, "n_resamples": 100, "random_state": seed, "n_jobs": 1, **keywords}
        low, high = fb.prediction_error(model, X, y, **options).confidence_interval
        model.fit(X, y)
        predicted = model.predict_proba(X_test)[:, 1] if set(losses) <= set(RISK) else model.predict(X_test)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A forest may be certain.
            truths = fb.bootstrap((y_test, predicted), losses, n_resamples=1, method="basic").estimate
        n_covered += (low <= truths) & (truths <= high)
    return n_covered / n_trials


def show_estimates(n_trials):
    def row(case, model, n_rows, n_features, losses, size):
        shares = estimate_coverage(model, n_rows, n_features, losses, size, n_trials // 4)
        covered = ", ".join(f"`{loss}` {share:.1%}" for loss, share in zip(losses, shares, strict=True))
        return f"`prediction_error`, {'`groups=`' if size > 1 else 'rows'}", case, covered

    show(["Call and design", "Case", "Coverage"], (row(case, *own) for case, own in LEARNERS.items()))


if __name__ == "__main__":
    run({"metrics": show_metrics, "estimates": show_estimates}, __doc__, 2000)
