"""SHAP values, proximities and partial dependence of a fitted forest."""

import functools
import json
from dataclasses import replace

import numpy as np

from ..contest import Unavailable
from ..forest_peers import fit_ydf, named_columns
from .models import BINARY, FRIEDMAN, MANY_CLASSES, contest, own_forest, scikit_learns

SHALLOW = replace(FRIEDMAN, name=f"{FRIEDMAN.name}, depth 6", n_trees=100, settings={"max_depth": 6})
NO_PARENT = 2**31 - 1
N_BACKGROUND = 100


def own_shap(n_rows, workload, threads):
    return functools.partial(own_forest(workload, threads).shap_values, workload.split()[2][:n_rows])


def tree_explainer(n_rows, workload, threads):
    """On fastbag's own trees. It has only one thread."""
    import shap

    explainer = shap.TreeExplainer(own_forest(workload, threads).to_shap())
    return functools.partial(explainer.shap_values, workload.split()[2][:n_rows], check_additivity=False)


def as_xgboost_tree(number, tree, template):
    is_leaf, size = tree["children_left"] < 0, len(tree["features"])
    parents = np.full(size, NO_PARENT)
    for side in "children_left", "children_right":
        parents[tree[side][~is_leaf]] = np.flatnonzero(~is_leaf)
    arrays = {
        "left_children": tree["children_left"],
        "right_children": tree["children_right"],
        "parents": parents,
        "split_indices": tree["features"].clip(0),
        "split_conditions": np.where(is_leaf, tree["values"][:, -1], tree["thresholds"]),
        "base_weights": tree["values"][:, -1],
        "sum_hessian": tree["node_sample_weight"],
        "loss_changes": np.zeros(size),
        "default_left": np.zeros(size, int),
        "split_type": np.zeros(size, int),
    }
    own = {"id": number, "tree_param": template["tree_param"] | {"num_nodes": str(size)}}
    return template | own | {name: array.tolist() for name, array in arrays.items()}


def xgboost_contributions(n_rows, workload, threads):
    """fastbag's trees written into a booster, which explains them in single precision."""
    import xgboost

    if workload.name == MANY_CLASSES.name:
        raise Unavailable("a booster's tree has one output")
    X, y, rows = workload.split()[:3]
    trees = own_forest(workload, threads).to_shap()["trees"]
    booster = xgboost.train({"max_depth": 1, "base_score": 0}, xgboost.DMatrix(X[:9], y[:9]), len(trees))
    saved = json.loads(booster.save_raw("json"))
    model = saved["learner"]["gradient_booster"]["model"]
    model["trees"] = [as_xgboost_tree(k, tree, model["trees"][0]) for k, tree in enumerate(trees)]
    booster = xgboost.Booster({"nthread": threads}, model_file=bytearray(json.dumps(saved).encode()))
    return lambda: booster.predict(xgboost.DMatrix(rows[:n_rows], nthread=threads), pred_contribs=True)


def rows_contest(family, entrants, workload, n_rows):
    bound = {name: functools.partial(entrant, n_rows) for name, entrant in entrants.items()}
    named = contest(family, workload, bound, "µs a row and tree", n_rows * workload.n_trees)
    return replace(named, name=f"{workload.name}, {n_rows:,} row{'s' * (n_rows > 1)}")


def own_background(n_rows, workload, threads):
    X, _, rows, _ = workload.split()
    return functools.partial(own_forest(workload, threads).shap_values, rows[:n_rows], X[:N_BACKGROUND])


def background_explainer(n_rows, workload, threads):
    import shap

    X, _, rows, _ = workload.split()
    explainer = shap.TreeExplainer(own_forest(workload, threads).to_shap(), X[:N_BACKGROUND])
    return functools.partial(explainer.shap_values, rows[:n_rows], check_additivity=False)


def own_interactions(n_rows, workload, threads):
    model = own_forest(workload, threads)
    return functools.partial(model.shap_interaction_values, workload.split()[2][:n_rows])


def interaction_explainer(n_rows, workload, threads):
    import shap

    explainer = shap.TreeExplainer(own_forest(workload, threads).to_shap())
    return functools.partial(explainer.shap_interaction_values, workload.split()[2][:n_rows])


def own_proximity(n_rows, workload, threads):
    return functools.partial(own_forest(workload, threads).proximity, workload.split()[2][:n_rows])


def ydf_distance(n_rows, workload, threads):
    """It asks for a column of labels, which it does not read."""
    X, y = (part[:n_rows] for part in workload.split()[2:])
    return functools.partial(fit_ydf(workload, threads).distance, named_columns(X) | {"y": y})


SHAP = "SHAP values", {"fastbag": own_shap, "shap": tree_explainer, "XGBoost": xgboost_contributions}
BACKGROUND = (
    "SHAP values against 100 background rows",
    {"fastbag": own_background, "shap": background_explainer},
)
INTERACTIONS = "SHAP interaction values", {"fastbag": own_interactions, "shap": interaction_explainer}
PROXIMITY = "proximity", {"fastbag": own_proximity, "YDF": ydf_distance}


def own_dependence(n_rows, options, workload, threads):
    model = own_forest(workload, threads)
    return functools.partial(model.partial_dependence, workload.split()[2][:n_rows], **options)


def brute_dependence(n_rows, options, workload, threads):
    from sklearn.inspection import partial_dependence

    model, rows = scikit_learns(workload, threads), workload.split()[2][:n_rows]
    return functools.partial(partial_dependence, model, rows, method="brute", **options)


def dependence_contest(workload, name, n_rows, **options):
    entrants = {"fastbag": own_dependence, "scikit-learn": brute_dependence}
    bound = {library: functools.partial(entrant, n_rows, options) for library, entrant in entrants.items()}
    named = contest("partial dependence", workload, bound, "ns a row and tree", n_rows * workload.n_trees)
    return replace(named, name=f"{workload.name}, {name}")


CONTESTS = [
    rows_contest(*SHAP, FRIEDMAN, 1),
    rows_contest(*SHAP, FRIEDMAN, 32),
    rows_contest(*SHAP, BINARY, 128),
    rows_contest(*SHAP, replace(MANY_CLASSES, n_trees=5), 64),
    rows_contest(*SHAP, SHALLOW, 1000),
    rows_contest(*BACKGROUND, replace(FRIEDMAN, n_trees=4), 10),
    rows_contest(*BACKGROUND, replace(FRIEDMAN, n_trees=4), 250),
    rows_contest(*BACKGROUND, replace(BINARY, n_trees=4), 250),
    rows_contest(*BACKGROUND, replace(MANY_CLASSES, n_trees=1), 100),
    rows_contest(*BACKGROUND, SHALLOW, 100),
    rows_contest(*INTERACTIONS, replace(FRIEDMAN, n_trees=4), 1),
    rows_contest(*INTERACTIONS, replace(BINARY, n_trees=4), 10),
    rows_contest(*INTERACTIONS, SHALLOW, 20),
    *(rows_contest(*PROXIMITY, each, 2500) for each in (FRIEDMAN, BINARY, SHALLOW)),
    dependence_contest(FRIEDMAN, "one feature", 2500, features=[3]),
    dependence_contest(BINARY, "ICE curves", 2500, features=[0], kind="both"),
    dependence_contest(FRIEDMAN, "two features, 20 x 20 points", 1000, features=[0, 1], grid_resolution=20),
]
