"""Small results of every kind, and what they say. This module must run under every release.

    python -m tests.pickling.specimens FILE [NAME ...]

pickles each result that the installed release can make, or only those named, beside its answers, for `test_stored.py`.
"""

import contextlib
import lzma
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.linear_model import Ridge

import fastbag as fb

N = 40
_rng = np.random.RandomState(0)  # Its stream is frozen.
X = _rng.randint(-500, 500, (N, 2)) / 256
Y = X[:, 0] + _rng.randint(-128, 128, N) / 128
POSITIVE, WEIGHTS = np.exp(Y), _rng.randint(1, 9, N) / 4
IS_HIGH, SCORE = Y > 0, 1 / (1 + np.exp(-X[:, 0]))
LABELS, GUESSES = (np.array(["low", "mid", "top"])[np.digitize(y, [-0.7, 0.7])] for y in (Y, X[:, 0]))
SHARES = np.exp(X[:, :1] * [-1, 0, 1]) / np.exp(X[:, :1] * [-1, 0, 1]).sum(axis=1, keepdims=True)
GROUPS, STRATA, REGIONS = np.arange(N) // 2, np.arange(N) // 20, np.array(["south", "north"] * 20)
FREQUENCY = (40 * WEIGHTS).astype(int)
COUNTS = _rng.multinomial(N, np.ones(N) / N, 49)
GAPS = np.where(_rng.rand(N, 2) < 0.1, np.nan, X)
FRAME = pd.DataFrame(X, columns=["age", "dose"])
SHOPS = FRAME.assign(shop=[f"s{k % 5}" for k in range(N)])
KEYS = pd.DataFrame({"region": REGIONS, "half": STRATA})
RISKS = pd.Series(pd.Categorical.from_codes(1 * IS_HIGH, ["low", "high"], ordered=True))
DAYS = np.datetime64("2020-01-01") + STRATA


def bootstrap(data, statistic, **keywords):
    return fb.bootstrap(data, statistic, **{"n_resamples": 49, "method": "percentile", "rng": 1} | keywords)


def compare(a, b, statistic, **keywords):
    return fb.compare(a, b, statistic, **{"n_resamples": 49, "method": "percentile", "rng": 1} | keywords)


def describe(rows: pd.DataFrame):
    return {"age": rows["age"].mean(), "dose": rows["dose"].std()}


def of_dask_array():
    import dask.array
    import distributed

    from fastbag.dask import bootstrap

    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(processes=False, dashboard_address=None, scheduler_kwargs=http) as client:
        return bootstrap(client, dask.array.from_array(Y, chunks=20), ["mean", "std"], n_resamples=49, rng=1)


def wild(**keywords):
    return bootstrap((FRAME, Y), "ols", scheme=fb.Wild("webb"), method=None, **keywords)


def error(model, y, **keywords):
    return fb.prediction_error(model, FRAME, y, n_resamples=8, random_state=1, **keywords)


def forest():
    return fb.RandomForestRegressor(4, max_depth=2, random_state=1)


BOOTSTRAPS = {
    "mean": lambda: bootstrap(POSITIVE, "mean", method=None),
    "list": lambda: bootstrap(Y, ["sum", "var", "std", "median", fb.quantile(0.2), fb.trimmed_mean(0.1)]),
    "list of one": lambda: bootstrap(Y, ["mean"]),
    "studentized": lambda: bootstrap(Y, "std", method="studentized"),
    "one-sided": lambda: bootstrap(Y, "mean", alternative="less", confidence_level=0.9),
    "matrix": lambda: bootstrap(X, ["mean", "median"]),
    "frame": lambda: bootstrap(FRAME, "mean"),
    "gaps": lambda: bootstrap(GAPS, "mean", nan_policy="omit"),
    "nanmean": lambda: bootstrap(GAPS, np.nanmean, nan_policy="propagate"),
    "pairs": lambda: bootstrap((Y, POSITIVE), ["ratio", "pearson", "mse", "mae", "r2"]),
    "more pairs": lambda: bootstrap((POSITIVE, Y), ["spearman", "rmse", "mape"]),
    "scores": lambda: bootstrap((IS_HIGH, SCORE), ["auc", "average_precision", "brier", "log_loss"]),
    "calibration": lambda: bootstrap((IS_HIGH, SCORE), ["calibration_slope", "calibration_intercept"]),
    "labels": lambda: bootstrap((IS_HIGH, SCORE > 0.5), ["accuracy", "f1"]),
    "confusion": lambda: bootstrap(
        (IS_HIGH, SCORE > 0.5), ["precision", "recall", "specificity", "balanced_accuracy", "mcc", "kappa"]
    ),
    "merged rows": lambda: bootstrap((IS_HIGH.repeat(8), SCORE.repeat(8) > 0.5), "f1"),
    "many cells": lambda: bootstrap((np.arange(9000) % 9, np.arange(9000) % 10 % 9), "accuracy"),
    "many classes": lambda: bootstrap((np.arange(N), np.arange(N) // 2 * 2), "mcc"),
    "options": lambda: bootstrap(
        (LABELS, GUESSES), [fb.metric("f1", average="macro"), fb.metric("recall", pos_label="mid")]
    ),
    "ordered labels": lambda: bootstrap((RISKS, SCORE), "auc"),
    "threshold": lambda: bootstrap((IS_HIGH, SCORE), fb.metric("recall", threshold=0.3)),
    "classes": lambda: bootstrap((LABELS, SHARES), [fb.metric("auc", average="macro"), "brier", "log_loss"]),
    "scikit-learn": lambda: bootstrap((IS_HIGH, SCORE), metrics.roc_auc_score),
    "scikit-learn's positive": lambda: bootstrap((2 - IS_HIGH, 2 - (SCORE > 0.5)), metrics.f1_score),
    "curves": lambda: bootstrap((IS_HIGH, SCORE), fb.roc_curve(fpr=[0.1, 1 / 3], pos_label=False)),
    "recall curve": lambda: bootstrap((IS_HIGH, SCORE), fb.precision_recall_curve(recall=[0.5, 0.9])),
    "calibration curve": lambda: bootstrap((IS_HIGH, SCORE), fb.calibration_curve(n_bins=3)),
    "uniform bins": lambda: bootstrap((IS_HIGH, SCORE), fb.calibration_curve(n_bins=12, strategy="uniform")),
    "ols": lambda: bootstrap((FRAME, Y), "ols"),
    "logistic": lambda: bootstrap((X[:, 1], IS_HIGH), "logistic"),
    "weights": lambda: bootstrap(Y, ["mean", "median"], sample_weight=WEIGHTS),
    "frequency": lambda: bootstrap(Y, "mean", frequency=FREQUENCY),
    "frequency of groups": lambda: bootstrap(Y, "mean", frequency=FREQUENCY, groups=GROUPS),
    "frequent subsample": lambda: bootstrap(Y, "mean", frequency=FREQUENCY, scheme=fb.Subsample(0.5)),
    "frequent poisson": lambda: bootstrap(Y, "mean", frequency=FREQUENCY, scheme=fb.Poisson()),
    "frequent bayesian": lambda: bootstrap(Y, "mean", frequency=FREQUENCY, scheme=fb.Bayesian()),
    "groups": lambda: bootstrap(Y, "mean", groups=GROUPS, strata=STRATA),
    "counts": lambda: bootstrap(Y, "mean", counts=COUNTS),
    "fewer": lambda: bootstrap(Y, "mean", scheme=fb.Multinomial(0.5)),
    "subsample": lambda: bootstrap(Y, "mean", scheme=fb.Subsample(0.5)),
    "poisson": lambda: bootstrap(Y, "mean", scheme=fb.Poisson()),
    "bayesian": lambda: bootstrap(Y, "mean", scheme=fb.Bayesian()),
    "blocks": lambda: bootstrap(Y, "mean", scheme=fb.Blocks(4, "moving")),
    "automatic blocks": lambda: bootstrap(Y.repeat(3), "mean", scheme=fb.Blocks()),
    "segments": lambda: bootstrap(Y, ["mean", "median"], by=REGIONS),
    "studentized segments": lambda: bootstrap(Y, ["mean", "std"], by=REGIONS, method="studentized"),
    "segments of blocks": lambda: bootstrap(Y, ["mean", "std"], by=STRATA, scheme=fb.Blocks(2, "moving")),
    "segments by day": lambda: bootstrap((IS_HIGH, SCORE), ["auc", "brier"], by=DAYS),
    "segments of fits": lambda: bootstrap((X[:, 0], Y), "ols", by=KEYS),
    "segments of curves": lambda: bootstrap((IS_HIGH, SCORE), fb.roc_curve(fpr=[0.2, 0.5]), by=REGIONS),
    "function": lambda: bootstrap(Y, lambda y: np.ptp(y[:30]), method="BCa"),
    "function of two": lambda: bootstrap((Y, X[:, 0]), lambda a, b: [a.mean(), b.std()], paired=False),
    "function by segment": lambda: bootstrap(FRAME, describe, by=REGIONS, method="BCa"),
    "difference": lambda: compare(Y[:15], Y[15:], ["mean", "median"]),
    "paired ratio": lambda: compare(POSITIVE, WEIGHTS, "mean", paired=True, contrast="ratio", groups=GROUPS),
    "two models": lambda: compare((IS_HIGH, SCORE), (IS_HIGH, X[:, 1]), "auc", paired=True),
    "arms by segment": lambda: compare(Y, X[:, 1], "mean", by=(REGIONS, REGIONS[::-1])),
    "applied": lambda: bootstrap(Y, ["mean", "std"], method="BCa").apply(lambda both: both[0] / both[1]),
    "applied by segment": lambda: bootstrap(Y, "mean", by=REGIONS).apply(np.exp),
    "wild": lambda: wild(groups=GROUPS),
    "wild by segment": lambda: wild(by=REGIONS),
    "wild contrast": lambda: wild().apply(lambda slopes: slopes[1] - slopes[2]),
    "wild exponent": lambda: wild().apply(np.exp),
    "skewed mean": lambda: bootstrap(POSITIVE**3, ["mean", "median"], method=None, by=REGIONS),
    "rate": lambda: bootstrap(IS_HIGH, "mean", method=None, groups=GROUPS),
    "applied to ends": lambda: bootstrap(IS_HIGH, "mean", method=None).apply(np.log1p),
    "tail": lambda: bootstrap(POSITIVE, fb.quantile(0.9), method=None),
    "few mistakes": lambda: bootstrap((IS_HIGH, SCORE), "auc", method=None),
    "function that is a mean": lambda: bootstrap(POSITIVE, lambda y: y.mean(), method=None),
    "function of the order": lambda: bootstrap(Y, lambda y: y[1:] @ y[:-1], scheme=fb.Blocks(4), method=None),
    "symmetric": lambda: compare(Y[:20], Y[20:], "mean", method=None),
    "Fieller": lambda: compare(POSITIVE, WEIGHTS, "mean", contrast="ratio", method=None),
    "pooled": lambda: compare(POSITIVE**4, POSITIVE[:10] ** 4, "mean", method=None),
    "paired rates": lambda: compare(IS_HIGH, SCORE > 0.5, "mean", paired=True, method=None),
    "skewed residuals": lambda: bootstrap((FRAME, POSITIVE**3), "ols", method=None),
    "absorbed": lambda: bootstrap((SHOPS, Y), fb.ols(absorb="shop"), groups="shop", method=None),
    "dummies": lambda: bootstrap((SHOPS, Y), "ols", method=None),
    "applied range": lambda: bootstrap(Y, "mean", by=REGIONS, method=None).apply(np.ptp),
    "interval": lambda: bootstrap(Y, "mean").confidence_interval,
}
OTHERS = {
    "permutations": lambda: fb.permutation_test((Y, -Y), "mean", by=(REGIONS,) * 2, n_resamples=9, rng=1),
    "error": lambda: error(fb.DecisionTreeRegressor(), Y),
    "stable error": lambda: error(Ridge(), Y, scheme=fb.Blocks(2)),
    "score": lambda: error(fb.StumpClassifier(), IS_HIGH, loss="auc"),
    "report": lambda: error(fb.StumpClassifier(), IS_HIGH, loss=["average_precision", "brier"]),
    "folds": lambda: fb.cross_validate_error(Ridge(), X, Y, folds=3, random_state=1),
    "tuning": lambda: fb.tune(forest(), {"scheme": [fb.Subsample(0.5), fb.Poisson()]}, X, Y),
    "tuning on splits": lambda: fb.tune(forest(), {"max_depth": [1, 2]}, X, Y, cv=2),
    "baselines": lambda: fb.compare_baselines(forest(), X, Y, X, Y, slices=REGIONS, random_state=1),
    "variance": lambda: fb.bias_variance(forest(), X, Y, X, Y, n_resamples=3, random_state=1),
    "seeds": lambda: fb.seed_stability(forest(), X, Y, 2),
    "selection": lambda: fb.select_features(forest(), FRAME, Y, n_resamples=10),
    "importance": lambda: forest().fit(FRAME, Y).oob_permutation_importance(FRAME, Y),
    "dependence": lambda: forest().fit(SHOPS, Y).partial_dependence(SHOPS, "shop", kind="both"),
    "pruning": lambda: fb.DecisionTreeRegressor(max_depth=2).cost_complexity_pruning_path(X, Y),
    "distillation": lambda: forest().fit(X, Y).distill(X, max_depth=2, random_state=1),
    "structure": lambda: fb.DecisionTreeClassifier(max_depth=2).fit(X, LABELS).tree_,
    "categories": lambda: fb.DecisionTreeRegressor(max_depth=2).fit(SHOPS[["shop"]], Y).tree_,
}
RECIPES = BOOTSTRAPS | OTHERS
# Later releases refuse the first three, and the last is slow.
ONLY_STORED = {
    "draw weights": lambda: bootstrap(Y, "mean", draw_weight=WEIGHTS),
    "function under draw weights": lambda: bootstrap(Y, lambda y: y.mean(), draw_weight=WEIGHTS),
    "text labels": lambda: bootstrap(
        (np.where(IS_HIGH, "bad", "good"), np.where(SCORE > 0.5, "bad", "good")), "f1"
    ),
    "dask": of_dask_array,
}

METHODS = "percentile", "expanded", "basic", "normal", "BC", "BCa", "studentized", "restricted"
QUESTIONS = {
    **{method: lambda result, method=method: result.interval(0.8, method) for method in METHODS},
    "band": lambda result: result.interval(0.8, simultaneous=True),
    "p-value": lambda result: result.p_value(0.4),
    "applied": lambda result: result.apply(np.tanh).confidence_interval,
    "frame": lambda result: result.to_frame().reset_index().to_dict("list"),
    "predict": lambda result: result.predict(X),
    "best": lambda result: result.best_estimator.predict(X),
    "leaves": lambda result: result.apply(X),
}


def as_plain(value):
    if hasattr(value, "_asdict"):
        return as_plain(value._asdict())
    if hasattr(value, "items"):
        return {key: as_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return np.array(value)
    if hasattr(value, "get_params") or isinstance(value, fb.Subsample | fb.Poisson):
        return type(value).__name__
    return observe(value) if hasattr(value, "__dataclass_fields__") else value


def observe(result):
    """Every public attribute, and the answer to each question that the result does not refuse."""
    names = [name for name in dir(result) if not name.startswith("_")]
    questions = {f".{name}": lambda result, name=name: getattr(result, name) for name in names} | QUESTIONS
    answers = {}
    for name, ask in questions.items():
        with (
            contextlib.suppress(AttributeError, TypeError, ValueError),
            warnings.catch_warnings(action="ignore"),
        ):
            if not callable(answer := ask(result)):
                answers[name] = as_plain(answer)
    return answers


def store(path, names):
    stored = {}
    recipes = RECIPES | ONLY_STORED
    for name in names or recipes:
        try:
            with warnings.catch_warnings(action="ignore"):
                pickled = pickle.dumps(recipes[name]())
        except Exception as error:
            print(f"{name}: {error!r}")
        else:
            stored[name] = pickled, observe(pickle.loads(pickled))
    with path.open("xb") as file:
        file.write(lzma.compress(pickle.dumps(stored)))


if __name__ == "__main__":
    store(Path(sys.argv[1]), sys.argv[2:])
