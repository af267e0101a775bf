"""Estimates of error against a known truth: `python -m simulations.error_estimates`.

Rows are standard normal, and y is a linear function of four features plus standard normal noise, or the side of
a threshold on which that falls. The true error of a fitted model is its error on many new rows. Prints Markdown
tables.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

import fastbag as fb

from .calibration import Line
from .printing import run, show

N_TEST, SIGNAL = 5000, 1.5
METRICS = {
    "squared": metrics.mean_squared_error,
    "absolute": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
    "zero_one": metrics.zero_one_loss,
    "brier": metrics.brier_score_loss,
    "auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
    "f1": metrics.f1_score,
}


class Case(NamedTuple):
    learner: str
    model: Any
    loss: str
    n_rows: int = 100
    n_features: int = 5
    threshold: float = 0.0  # In standard deviations of y.
    design: str = "rows"
    keywords: Any = lambda X, y: {}
    run: int = 1  # Rows that share their noise, and are alike.


def sample(case, rng, n_rows, signal=SIGNAL):
    X = rng.normal(size=(n_rows // case.run, case.n_features)).repeat(case.run, axis=0)
    y = signal * X[:, :4].sum(axis=1) / 2 + rng.normal(size=n_rows // case.run).repeat(case.run)
    X += rng.normal(0, 0.05, X.shape) * (case.run > 1)
    return X, 1 * (y > case.threshold * np.hypot(signal, 1)) if hasattr(case.model, "predict_proba") else y


def true_error(case, X, y, rng, signal=SIGNAL):
    X_test, y_test = sample(case._replace(run=1), rng, N_TEST, signal)
    weights, test_weights = (case.keywords(*rows).get("sample_weight") for rows in ((X, y), (X_test, y_test)))
    case.model.fit(X, y, **({} if weights is None else {"sample_weight": weights}))
    is_soft = case.loss in ("brier", "auc", "average_precision")
    predicted = case.model.predict_proba(X_test)[:, 1] if is_soft else case.model.predict(X_test)
    return METRICS[case.loss](y_test, predicted, sample_weight=test_weights)


FOREST = {"n_estimators": 30, "random_state": 0, "n_jobs": 1}
LEARNERS = [
    Case("line, 12 features", Line(), "r2", 60, 12),
    Case("neighbours by distance", KNeighborsRegressor(20, weights="distance"), "r2"),
    *(Case("forest", fb.RandomForestRegressor(**FOREST), loss) for loss in ("r2", "absolute")),
    Case("logistic", LogisticRegression(), "zero_one"),
    Case("logistic, 20 features", LogisticRegression(), "zero_one", 40, 20),
    *(Case("full tree", fb.DecisionTreeClassifier(random_state=0), loss) for loss in ("zero_one", "f1")),
    *(Case("forest", fb.RandomForestClassifier(**FOREST), loss) for loss in ("zero_one", "brier", "auc")),
    Case(
        "forest, 14% positive", fb.RandomForestClassifier(**FOREST), "average_precision", 200, threshold=1.1
    ),
]
FIGURES = {
    "optimism_corrected": "optimism-corrected",
    "point632": ".632",
    "point632plus": ".632+",
    "loo_bootstrap": "Err1",
    "estimate": "`estimate`",
}


def biases(case, signal, seeds, n_resamples=30):
    """The mean true error, and the bias of each of `FIGURES` and of 10-fold cross-validation."""
    results = []
    for seed in seeds:
        X, y = sample(case, rng := np.random.default_rng(seed), case.n_rows, signal)
        options = {"loss": case.loss, "random_state": seed, "n_jobs": 1}
        e = fb.prediction_error(case.model, X, y, n_resamples=n_resamples, **options)
        folds = fb.cross_validate_error(case.model, X, y, n_repeats=1, **options).error
        results.append([true_error(case, X, y, rng, signal), *(getattr(e, name) for name in FIGURES), folds])
    truth, *means = np.mean(results, axis=0)
    return truth, dict(zip([*FIGURES, "folds"], np.subtract(means, truth), strict=True))


def by_run(X, y):
    return {"groups": np.arange(len(y)) // 4}


def weights(name):
    return lambda X, y: {name: 1.0 + 2 * (X[:, 4] > 0)}


def scheme(value):
    return lambda X, y: {"scheme": value}


SMALL = Case("tree of depth 3", fb.DecisionTreeRegressor(max_depth=3, random_state=0), "squared", 200)
CLASSES = Case("tree of depth 3", fb.DecisionTreeClassifier(max_depth=3, random_state=0), "zero_one", 200)
FOLD_DESIGNS = [
    Case("line", Line(), "squared", 200),
    SMALL,
    CLASSES,
    Case("full tree", fb.DecisionTreeClassifier(random_state=0), "zero_one", 200),
    SMALL._replace(loss="r2"),
    CLASSES._replace(loss="auc"),
    CLASSES._replace(design="`strata=y`", keywords=lambda X, y: {"strata": y}),
    SMALL._replace(design="`groups`", keywords=by_run, run=4, n_rows=400),
    CLASSES._replace(loss="auc", design="`groups`", keywords=by_run, run=4, n_rows=400),
    SMALL._replace(design="`sample_weight`", keywords=weights("sample_weight")),
]
DESIGNS = [
    *FOLD_DESIGNS,
    SMALL._replace(design="`draw_weight`", keywords=weights("draw_weight")),
    SMALL._replace(design="`Subsample(0.632)`", keywords=scheme(fb.Subsample(0.632))),
    SMALL._replace(design="`Multinomial(0.5)`", keywords=scheme(fb.Multinomial(0.5))),
    SMALL._replace(design="`Poisson()`", keywords=scheme(fb.Poisson())),
    SMALL._replace(design="`Blocks(20)`", keywords=scheme(fb.Blocks(20)), run=4, n_rows=400),
    CLASSES._replace(design="`Balanced()`", keywords=lambda X, y: {"strata": y, "scheme": fb.Balanced()}),
]


def standard_errors(case, by_folds, seeds, **keywords):
    """How often 1.96 errors reach from the figure to its own mean, and from the estimate to the true error.

    Last comes the mean standard error over the figure's actual standard deviation.
    """
    results = []
    for seed in seeds:
        X, y = sample(case, rng := np.random.default_rng(seed), case.n_rows)
        options = {"loss": case.loss, "random_state": seed, "n_jobs": 1, **case.keywords(X, y), **keywords}
        e = (fb.cross_validate_error if by_folds else fb.prediction_error)(case.model, X, y, **options)
        figures = (e.error, e.error) if by_folds else (e.loo_bootstrap, e.estimate)
        results.append((*figures, e.standard_error, true_error(case, X, y, rng)))
    figures, estimates, errors, truths = np.transpose(results)
    distances = np.abs([figures - figures.mean(), estimates - truths])
    return *np.mean(distances <= 1.96 * errors, axis=1), errors.mean() / figures.std(ddof=1)


VARIANCE_CASES = [
    Case("line", Line(), "squared", 200),
    SMALL,
    Case("full tree", fb.DecisionTreeRegressor(), "squared", 200),
    Case("forest", fb.RandomForestRegressor(20, max_features=2, n_jobs=1), "squared", 200),
    SMALL._replace(design="`groups`", keywords=by_run, run=4, n_rows=400),
    SMALL._replace(design="`sample_weight`", keywords=weights("sample_weight")),
    SMALL._replace(design="`Poisson()`", keywords=scheme(fb.Poisson())),
    SMALL._replace(design="`Subsample(0.5)`", keywords=scheme(fb.Subsample(0.5))),
    Case("line", Line(), "squared", 200, design="`Subsample(0.9)`", keywords=scheme(fb.Subsample(0.9))),
]


def variance_ratios(case, seeds):
    """The mean `error`, `variance` and `floor` of `bias_variance`, each over its value on new training sets."""
    X_test, y_test = sample(case._replace(run=1), np.random.default_rng(seeds.stop), 300)
    is_ensemble = hasattr(case.model, "n_estimators")
    estimates, alone, halves = [], [], []
    for seed in seeds:
        X, y = sample(case, np.random.default_rng(seed), case.n_rows)
        keywords = case.keywords(X, y)
        options = {
            "n_resamples": 10,
            "n_members": 20 if is_ensemble else 5,
            "random_state": seed,
            "n_jobs": 1,
        }
        parts = fb.bias_variance(case.model, X, y, X_test, y_test, **options, **keywords)
        estimates.append((parts.error, parts.variance, parts.floor))
        keywords.pop("scheme", None)
        bagged = case.model if is_ensemble else fb.BaggingRegressor(case.model, 20, n_jobs=1)
        members = bagged.set_params(random_state=seed).fit(X, y, **keywords).predict_members(X_test)
        halves.append(members.reshape(2, 10, -1).mean(axis=1))
        if not is_ensemble:
            case.model.fit(X, y, keywords.get("sample_weight"))
        alone.append(case.model.predict(X_test))
    first, second = np.transpose(halves - np.mean(halves, axis=0), (1, 0, 2))
    floor = (first * second).mean() * len(seeds) / (len(seeds) - 1)
    truths = np.mean((np.array(alone) - y_test) ** 2), np.var(alone, axis=0, ddof=1).mean(), floor
    return np.mean(estimates, axis=0) / truths


BASELINE_CASES = [
    Case("line", Line(), "absolute"),
    Case("line, 20 later rows", Line(), "squared", 20),
    Case("logistic", LogisticRegression(), "zero_one"),
    Case("line", Line(), "absolute", design="`future_weight`", keywords=weights("sample_weight")),
    Case("line, 25 groups", Line(), "absolute", design="`future_groups`", keywords=by_run, run=4),
    Case(
        "line, runs of 4",
        Line(),
        "absolute",
        400,
        design="`Blocks(20)`",
        keywords=scheme(fb.Blocks(20)),
        run=4,
    ),
]


def baseline_coverage(case, seeds):
    """How often the intervals of `compare_baselines` on `n_rows` later rows hold the differences on very many."""
    rng = np.random.default_rng(seeds.start)
    X, y = sample(case._replace(run=1), rng, 100)

    def contrasts(n_rows, n_resamples, seed):
        X_future, y_future = sample(case, rng, n_rows)
        given = case.keywords(X_future, y_future)
        options = {"future_groups": given.get("groups"), "future_weight": given.get("sample_weight")}
        options |= {
            "scheme": given.get("scheme"),
            "n_resamples": n_resamples,
            "random_state": seed,
            "n_jobs": 1,
        }
        return fb.compare_baselines(case.model, X, y, X_future, y_future, loss=case.loss, **options).contrasts

    truths = [each.difference for each in contrasts(20 * N_TEST, 199, 0)]
    trials = (zip(contrasts(case.n_rows, 999, seed), truths, strict=True) for seed in seeds)
    return np.mean([each.low <= truth <= each.high for trial in trials for each, truth in trial])


def show_biases(n_trials):
    def row(case, name, signal):
        truth, found = biases(case, signal, range(n_trials // 5))
        return case.learner, case.loss, name, f"{truth:.3f}", *(f"{bias:+.3f}" for bias in found.values())

    rows = (row(case, *data) for case in LEARNERS for data in (("noise", 0.0), ("signal", SIGNAL)))
    show(["Learner", "Loss", "y", "True", *FIGURES.values(), "10-fold"], rows)


def show_standard_errors(n_trials):
    def row(case, by_folds):
        own, true, ratio = standard_errors(case, by_folds, range(n_trials))
        call = "cross_validate_error" if by_folds else "prediction_error"
        return (
            f"`{call}`, {case.design}",
            f"{case.learner}, {case.loss}",
            f"{own:.1%}",
            f"{true:.1%}",
            f"{ratio:.2f}",
        )

    header = [
        "Call and design",
        "Case",
        "Covers its own mean",
        "Covers the true error",
        "`standard_error` / actual",
    ]
    show(header, (row(case, by_folds) for by_folds in (0, 1) for case in (DESIGNS, FOLD_DESIGNS)[by_folds]))


def show_variances(n_trials):
    rows = (
        (
            case.design,
            case.learner,
            *(f"{ratio:.2f}" for ratio in variance_ratios(case, range(n_trials // 3))),
        )
        for case in VARIANCE_CASES
    )
    show(["Design", "Learner", "`error` / true", "`variance` / true", "`floor` / true"], rows)


def show_baselines(n_trials):
    rows = (
        (case.design, f"{case.learner}, {case.loss}", f"{baseline_coverage(case, range(2 * n_trials)):.1%}")
        for case in BASELINE_CASES
    )
    show(["Design", "Case", "Coverage"], rows)


if __name__ == "__main__":
    tables = {
        "bias": show_biases,
        "standard_error": show_standard_errors,
        "bias_variance": show_variances,
        "compare_baselines": show_baselines,
    }
    run(tables, __doc__, 300)
