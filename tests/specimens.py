"""Small fitted models of every kind, and rows to try them on."""

import functools

import numpy as np
import pandas as pd

import fastbag as fb

N_ROWS = 240
_rng = np.random.RandomState(0)  # Its stream is frozen, and saved models were fitted on these rows.
X = _rng.randint(-500, 500, (N_ROWS, 4)) / 256
Y = X[:, 0] + X[:, 1] * X[:, 2] + _rng.randint(-64, 64, N_ROWS) / 128
LABELS = np.array(["low", "mid", "top"])[np.digitize(Y, [-0.7, 0.7])]
WEIGHTS, GROUPS = _rng.randint(1, 9, N_ROWS) / 4, np.arange(N_ROWS) // 3
GAPS = np.where(_rng.rand(*X.shape) < 0.15, np.nan, X)
_shops = _rng.randint(90, size=N_ROWS)
FRAME = pd.DataFrame(
    {
        "size": GAPS[:, 0],
        "shop": [f"s{shop:02}" for shop in _shops],
        "colour": _rng.choice(np.array(["red", "green", "blue", None]), N_ROWS),
        "day": np.datetime64("2020-01-01") + _rng.randint(300, size=N_ROWS),
    }
)
SALES = X[:, 0] + _shops % 3 + (FRAME["colour"] == "red").to_numpy()

OOB = {"n_estimators": 12, "oob_score": True, "max_depth": 4, "random_state": 0}
# The model, then the arguments and keywords of its fit.
RECIPES = {
    "tree": (fb.DecisionTreeRegressor(max_depth=6, random_state=0), (GAPS, Y), {}),
    "tree_classes": (fb.DecisionTreeClassifier(max_depth=5, random_state=0), (GAPS, LABELS, WEIGHTS), {}),
    "stump": (fb.StumpRegressor(0, 0.25, random_state=0), (X, Y), {}),
    "stump_classes": (fb.StumpClassifier(random_state=0), (X, Y > 0), {}),
    "forest_quantiles": (
        fb.RandomForestRegressor(**OOB, quantiles=True),
        (X, Y, WEIGHTS),
        {"groups": GROUPS},
    ),
    "forest_categories": (fb.RandomForestRegressor(**OOB, notes={"by": ("a", 1)}), (FRAME, SALES), {}),
    "forest_outputs": (fb.RandomForestRegressor(**OOB), (X, np.c_[Y, X[:, 3]]), {}),
    "forest_classes": (
        fb.RandomForestClassifier(**OOB, voting="hard", class_weight={"low": 2}),
        (GAPS, LABELS),
        {"strata": LABELS},
    ),
    "forest_class_outputs": (
        fb.RandomForestClassifier(**OOB),
        (X, pd.DataFrame({"level": LABELS, "sign": X[:, 3] > 0})),
        {},
    ),
    "forest_balanced": (
        fb.RandomForestClassifier(**OOB, scheme=fb.Balanced({"low": 30, "mid": 40, "top": 30})),
        (
            FRAME.assign(colour=pd.Categorical(FRAME["colour"], ["red", "green", "blue"], ordered=True)),
            LABELS,
            WEIGHTS // 0.5,
        ),
        {},
    ),
    "extra_trees": (fb.ExtraTreesClassifier(5, max_depth=5, random_state=0), (FRAME, SALES > 1), {}),
    "forest_medians": (
        fb.RandomForestRegressor(**OOB, criterion="absolute_error"),
        (GAPS, np.c_[Y, X[:, 3]]),
        {},
    ),
    "forest_monotonic": (fb.RandomForestClassifier(**OOB, monotonic_cst={0: 1}), (GAPS, Y > 0), {}),
    "bagging": (
        fb.BaggingRegressor(fb.StumpRegressor(), 5, max_features=2, scheme=fb.Bayesian(), random_state=0),
        (X, Y),
        {},
    ),
    "bagging_classes": (
        fb.BaggingClassifier(n_estimators=4, max_samples=0.4, random_state=0),
        (X, Y > 0),
        {"draw_weight": WEIGHTS},
    ),
}


def fit(name, **changes):
    model, arguments, keywords = RECIPES[name]
    return type(model)(**model.get_params(deep=False) | changes).fit(*arguments, **keywords)


fitted = functools.cache(fit)


def rows(name):
    return RECIPES[name][1][0]


def new_rows(name):
    """With missing values, unseen categories, and values that only doubles can tell from thresholds."""
    if isinstance(rows(name), pd.DataFrame):
        return FRAME.assign(shop=np.roll(FRAME["shop"].replace("s03", "new"), 1))
    halves = np.round(X * 256) / 512
    return np.concatenate([GAPS, halves, np.nextafter(halves, 9), [[0.25] * 4]])


def outputs(model, rows):
    """Predictions or probabilities, with one row a row."""
    if not hasattr(model, "predict_proba"):
        return model.predict(rows).reshape(rows.shape[0], -1)
    shares = model.predict_proba(rows)
    return np.hstack(shares) if isinstance(shares, list) else shares
