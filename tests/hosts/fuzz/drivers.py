"""Each driver makes one family of calls.

Hypothesis's first example takes the first of all options. Those are valid, and between them reach every call.
"""

import functools
import inspect
import pickle
import re
from pathlib import Path

import damage
import dask.array as da
import numba
import numpy as np
import onnxruntime
import pandas as pd
import sklearn
from distributed import Client
from frames import CATEGORICAL, COLUMNS, draw_frames
from matplotlib.figure import Figure
from outcomes import attempt, call, public_names, read

import fastbag as fb
import fastbag.dask

DRIVERS = {}
PER_SAMPLE = {"groups", "strata", "draw_weight", "sample_weight", "frequency", "counts", "by"}
sklearn.set_config(enable_metadata_routing=True)


def driver(share, main_calls, *variants):
    """Register a driver. Slow drivers get a smaller `share` of the examples.

    `main_calls` names the calls that must often succeed. A driver with `variants` is run on each of those
    estimators.
    """

    def register(function):
        for name in variants:
            DRIVERS[name] = functools.partial(function, kind=getattr(fb, name)), share, main_calls.split()
        if not variants:
            DRIVERS[function.__name__] = function, share, main_calls.split()

    return register


def both(*families):
    return [family + task for family in families for task in ("Regressor", "Classifier")]


def plot(draw, function, **arguments):
    """Figures are slow, so only some results get one."""
    if draw.one(1, 0, 0, 0, 0, 0):
        call(draw, function, ax=Figure().subplots(), **arguments)


@driver(1, "counts iter_counts indices sampler fill_indices choose shuffle resample")
def sampling(draw):
    design = {"n": draw.n, "scheme": draw.scheme(), "random_state": 0, **draw.design()}
    replicates = {"n_resamples": draw.one(3, 0, 40), "start": draw.one(0, 2**61)}
    into = draw.some(dtype=draw.wide("u1", "f8"), out=[np.zeros((3, draw.n), np.int32)])
    counts = call(draw, fb.counts, **design, **replicates, **into)
    assert counts is None or (counts >= 0).all()
    table = draw.some(frequency=draw.wide(draw.frequency()))
    batches = call(draw, fb.iter_counts, **design, **replicates, **table, batch_size=2)
    assert all((batch >= 0).all() for batch in batches or [])
    call(draw, fb.indices, **design, **replicates)
    call(draw, fb.oob_probability, n=draw.n)
    # Numba checks the types of compiled functions' arguments, so these are not corrupted.
    out, replicate = np.empty(draw.n, np.int32), draw.one(0, 2**62, -1)
    _call_compiled(fb.jit.fill_counts, out[1:], -1, replicate)
    _call_compiled(fb.jit.shuffle, out[1:], -1, replicate)
    sampler = call(draw, fb.jit.sampler, **design)
    if sampler and design["scheme"] != fb.Bayesian():
        _call_compiled(fb.jit.draw_counts, out, sampler, replicate)
    rows = np.zeros(draw.one(draw.n, 0, 1024, 1025), np.int64)
    n_rows = draw.one(2000, draw.n, 0, 2**18, 2**18 + 1, 2**63 - 1)
    for function in fb.jit.fill_indices, fb.jit.choose:
        _call_compiled(function, rows, n_rows, 0, replicate)
        assert ((rows >= 0) & (rows < max(n_rows, 1))).all()
    weights = np.tile(draw.one(draw.weights(), draw.values()), draw.one(1, 40)).astype(float)
    _call_compiled(fb.jit.resample, rows, weights, 0, replicate)


def _call_compiled(function, *arguments):
    def run():
        try:
            function(*arguments)
        except ValueError as error:  # A kernel leaves no frame by which to tell that the error is fastbag's.
            if not re.match("out|n must|weights|the sum of weights", str(error)):
                raise

    attempt(f"{function.__module__}.{function.__name__}", run, *arguments)


@driver(0.3, "point632 point632plus variance_of_average")
def formulas(draw):
    a, b, c = (draw.one(0.25, 0, 1, 1e300, 1e-300) for _ in range(3))
    call(draw, fb.point632, apparent=a, loo_bootstrap=b)
    call(draw, fb.point632plus, apparent=a, loo_bootstrap=b, no_information=c)
    call(draw, fb.variance_of_average, rho=min(a, 1), variance=b, n_estimators=5)
    plot(draw, fb.plot.variance_law, rho=min(a, 1), variance=b)
    for scheme in fb.Multinomial, fb.Balanced, fb.Subsample, fb.Blocks, fb.Poisson, fb.Bayesian:
        call(draw, scheme, **dict.fromkeys(list(inspect.signature(scheme).parameters)[:1], 3))


@numba.njit
def _total(counts, x):
    total = 0.0
    for row in range(len(x)):
        total += counts[row] * x[row]
    return total


def _metric(draw):
    options = draw.some(pos_label=[0], average=["macro", "micro"], threshold=[0.5])
    return call(draw, fb.metric, name=draw.one("precision", "specificity"), **options)


def _statistic(draw):
    x, y, labels = draw.values(), draw.values(), draw.labels(2, 1, 3)
    chances = draw.rng.random(draw.n).round(draw.one(0, 1, 9))
    quantile = call(draw, fb.quantile, q=draw.one(0.3, 0, 1))
    trimmed = call(draw, fb.trimmed_mean, proportion=draw.one(0.2, 0, 0.499))
    of_one = (
        "mean",
        "sum",
        "var",
        "std",
        "median",
        quantile,
        trimmed,
        np.max,
        np.nanmean,
        np.average,
        ["mean", "median"],
    )
    return draw.one(
        (draw.one(x, draw.values(2), pd.Series(x), pd.DataFrame(draw.values(2))), draw.one(*of_one)),
        ((x, y), draw.one("ratio", "pearson", "spearman", "mse", "mae", "r2", "rmse", "mape", "pinball")),
        ((draw.values(2), y), "ols"),
        ((draw.values(2), labels), "logistic"),
        ((labels, chances), draw.one("calibration_slope", "calibration_intercept", _metric(draw))),
        ((labels, chances), draw.one("auc", "average_precision", "brier", "log_loss")),
        ((labels, chances.round()), draw.one("accuracy", "f1", "mcc", "kappa", "balanced_accuracy")),
        (x * 1.0, draw.one("mean", *draw.wide(call(draw, fb.weighted, function=_total)))),
    )


def _interval(draw):
    return draw.some(
        method=["percentile", "expanded", "basic", "normal", "BC", "BCa", *draw.wide("studentized")],
        alternative=["less", "greater"],
        confidence_level=[0.5, 1e-9, 1 - 1e-12],
    )


def _without_conflicts(keywords):
    """Avoid the combinations that `bootstrap` always refuses, which would otherwise be most of the examples."""
    dropped = {"draw_weight"}
    if "counts" in keywords:
        dropped |= {"scheme", "groups", "strata"}
    elif isinstance(keywords["scheme"], fb.Blocks):
        dropped |= {"frequency", "groups", "strata"}
        if keywords.get("method", "BCa") == "BCa":
            keywords = keywords | {"method": "percentile"}
    return {name: value for name, value in keywords.items() if name not in dropped}


@driver(1.5, "bootstrap compare interval")
def statistics(draw):
    data, statistic = _statistic(draw)
    keywords = draw.design() | _interval(draw) | {"statistic": statistic, "random_state": 0}
    keywords |= {
        "scheme": draw.one(draw.scheme(), draw.scheme(), *draw.wide(fb.Blocks(3, "moving"))),
        "n_resamples": draw.one(50, 2, 9),
    }
    keywords |= draw.some(
        sample_weight=[draw.weights()],
        frequency=draw.wide(draw.frequency()),
        counts=draw.wide(draw.counts() % 100),
        nan_policy=["omit"],
        by=[np.arange(draw.n) % 2],
    )
    if draw.one(1, 1, 1, 1, 0):
        keywords = _without_conflicts(keywords)
    result = call(draw, fb.bootstrap, data=data, **keywords)
    if draw.one(0, 0, 0, 1):
        result = call(draw, fb.bootstrap, data=data, bootstrap_result=result, **keywords)
    if draw.one(1, 0, 0):
        other = draw.one(data, tuple(part[::-1] for part in data) if isinstance(data, tuple) else data[::-1])
        keywords |= {"paired": draw.one(True, False), "contrast": draw.one("difference", "ratio")}
        if not keywords["paired"]:  # Each sample then has its own entry for these.
            keywords |= {name: (keywords[name],) * 2 for name in keywords.keys() & PER_SAMPLE}
        result = call(draw, fb.compare, a=data, b=other, **keywords)
    if result and not np.any(result.n_undefined):
        call(draw, result.interval, **_interval(draw), simultaneous=draw.one(False, True))
        call(draw, result.p_value, null=0.5, simultaneous=draw.one(False, True))
        call(draw, result.apply, function=np.negative)
        call(draw, result.to_frame, library=draw.one(None, "polars"))
    plot(draw, fb.plot.bootstrap_distribution, result=result, **draw.some(index=[0]))


@driver(0.3, "permutation_test")
def permutations(draw):
    data, statistic = _statistic(draw)
    kind = draw.one("independent", "samples", "pairings")
    by_row = draw.some(groups=[draw.labels(draw.n, 5)], strata=[np.arange(draw.n) % 2])
    if kind == "independent":
        by_row = {name: (labels, labels) for name, labels in by_row.items()}
    keywords = {"permutation_type": kind, "n_resamples": draw.one(9, 50), "random_state": 0} | by_row
    data = data if kind == "pairings" else (data, data)
    if result := call(draw, fb.permutation_test, data=data, statistic=statistic, **keywords):
        call(draw, result.to_frame, library=draw.one(None, "polars"))


@driver(0.3, "from_replicates")
def own_replicates(draw):
    arguments = {"estimate": draw.values(2)[0], "replicates": draw.values(2).T}
    arguments |= {"jackknife": draw.one(draw.values(2).T, None), "names": draw.one(None, ["a", "b"])}
    make = fb.BootstrapResult.from_replicates
    arguments = draw.corrupt(make, arguments)
    if result := attempt("BootstrapResult.from_replicates", lambda: make(**arguments), arguments):
        call(draw, result.interval, **_interval(draw), simultaneous=draw.one(False, True))
        call(draw, result.apply, function=np.negative)


@driver(0.3, "Wild ols block_length roc_curve precision_recall_curve calibration_curve")
def regressions_and_curves(draw):
    call(
        draw,
        fb.block_length,
        series=draw.one(draw.values(), draw.values(2)),
        **draw.some(kind=["stationary"]),
    )
    keywords = {"n_resamples": draw.one(50, 2), "random_state": 0}
    keywords |= draw.some(groups=[draw.labels(draw.n, 2, 5)], sample_weight=[draw.weights()])
    scheme = call(draw, fb.Wild, **draw.some(weights=["webb", "mammen"], jackknife=[True]))
    call(draw, fb.bootstrap, data=(draw.values(2), draw.values()), statistic="ols", scheme=scheme, **keywords)
    table = pd.DataFrame({"x": draw.values(), "a": draw.labels(2, 1, draw.n), "b": draw.labels(5, 40)})
    absorbing = call(draw, fb.ols, absorb=draw.one("a", ["a", "b"], None))
    data = table.astype({"b": "category"}), draw.values()
    call(draw, fb.bootstrap, data=data, statistic=absorbing, scheme=draw.one(None, scheme), **keywords)
    curve = draw.one(
        call(draw, fb.roc_curve, fpr=[0, 0.3, 1], **draw.some(pos_label=[0])),
        call(draw, fb.precision_recall_curve, recall=[0, 0.3, 1]),
        call(draw, fb.calibration_curve, n_bins=3, **draw.some(strategy=["uniform"])),
    )
    data = draw.labels(2, 1, 3), draw.rng.random(draw.n).round(draw.one(0, 1, 9))
    plot(draw, fb.plot.curve, result=call(draw, fb.bootstrap, data=data, statistic=curve, **keywords))


class Problem:
    """A task, its data, and settings for its trees."""

    def __init__(self, draw, kind=None, n_outputs=1):
        self.classifies = hasattr(kind, "predict_proba") if kind else draw.one(False, True)
        width = draw.one(2, 1, 5, 17, 40)
        self.make_table = draw.table_maker(width)
        y = draw.labels(2, 1, 3, *draw.wide(20, 300)) if self.classifies else draw.values()
        y = draw.one(y, y.astype(str)) if self.classifies else y
        self.data = {"X": self.make_table(), "y": y if n_outputs == 1 else np.column_stack([y, y[::-1]])}
        self.tree = draw.some(
            criterion=draw.wide(*(["entropy"] if self.classifies else ["poisson", "absolute_error"])),
            monotonic_cst=draw.wide({0: 1}, [-1] * width),
            class_weight=["balanced"] * self.classifies,
            max_depth=[0, 1, 3],
            min_samples_split=[3, 0.5],
            min_samples_leaf=[2, 0.3, 1000],
            min_weight_fraction_leaf=[0.1, 0.5],
            max_features=[1, "sqrt", 0.5],
            min_impurity_decrease=[0.01],
            max_leaf_nodes=draw.wide(2, 7),
            ccp_alpha=draw.wide(0.01),
            categorical_features=["from_dtype", *draw.wide([0], range(min(width, 6)))],
        )

    def kind(self, name):
        return getattr(fb, name + ("Classifier" if self.classifies else "Regressor"))

    def learner(self):
        return self.kind("DecisionTree")(**self.tree, random_state=0)


class Foreign:
    """A learner that is not fastbag's."""

    def __init__(self, classifies):
        self._estimator_type = "classifier" if classifies else "regressor"

    def fit(self, X, y, sample_weight=None):
        self.first = np.asarray(y)[:1]

    def predict(self, X):
        return self.first.repeat(X.shape[0] if hasattr(X, "shape") else len(X), axis=0)


class Scoring(Foreign):
    """A foreign classifier with a decision function."""

    def __init__(self):
        super().__init__(True)

    def fit(self, X, y, sample_weight=None):
        super().fit(X, y)
        self.classes_ = np.unique(y)

    def decision_function(self, X):
        return 1.0 * (self.predict(X)[:, None] == self.classes_)


@driver(0.1, "fit decision_function")
def decisions(draw):
    problem = Problem(draw, fb.BaggingClassifier)
    model = fb.BaggingClassifier(Scoring(), 3, random_state=0)
    call(draw, model.fit, **problem.data, **draw.some(sample_weight=[draw.weights()]))
    X = problem.make_table()
    attempt("BaggingClassifier.decision_function", lambda: model.decision_function(X), model, X)


def use(draw, model, problem):
    """Every method and attribute of a model, fitted or not."""
    if not hasattr(model, "seed_") and draw.one(1, 1, 1, 1, 0):
        return
    new = problem.make_table()
    given = {"X": new, "y": problem.data["y"], "q": draw.one(0.5, [0, 0.3, 1]), "path": "model"}
    for name in sorted(set(public_names(model)) - {"fit", "set_params"}):
        if not inspect.isfunction(getattr(type(model), name, None)):
            if name.endswith("_"):
                read(model, name)
            continue
        method = getattr(model, name)
        arguments = {key: given[key] for key in inspect.signature(method).parameters if key in given}
        if name == "predict_encoded" and (encoded := call(draw, model.encode, X=new)) is not None:
            arguments["X"] = encoded
        if name == "to_shap" and draw.one(1, 0):
            arguments = {}
        if name in ("shap_values", "explain"):
            arguments |= draw.some(background=[problem.data["X"]])
        if name == "proximity":
            arguments |= draw.some(other=[problem.data["X"]], n_neighbors=[1, 3, 10**6])
        if name == "cost_complexity_pruning_path":
            arguments = problem.data
        if name.endswith("_function"):
            arguments |= draw.some(times=[1, [2, 0, np.inf, 2]])
        if name in ("oob_quantiles", "oob_survival_function"):
            arguments |= {"X": problem.data["X"]}
        if name.endswith("_quantiles"):
            arguments |= draw.some(calibrate=[False])
        if name == "oob_permutation_importance":
            arguments = problem.data | draw.some(features=[[0], {"twice": [0, 0], "once": 0}])
        if name == "partial_dependence":
            arguments["features"] = draw.one(0, [0], (1, 0))
            arguments |= draw.some(kind=["both"], percentiles=[(0, 1)], custom_values=[{0: [0, 1]}])
            arguments["grid_resolution"] = draw.one(2, 5)
        result = call(draw, method, **arguments)
        if name == "oob_permutation_importance":
            plot(draw, fb.plot.permutation_importance, result=result)
        elif name == "partial_dependence":
            plot(draw, fb.plot.partial_dependence, result=result, output=0, **draw.some(centered=[True]))
        elif name == "distill" and result:
            call(draw, result.predict, X=new)
    for copy in call(draw, fb.load, path="model"), pickle.loads(pickle.dumps(model)):
        if type(copy) is type(model):
            call(draw, copy.predict, X=new)
    call(
        draw,
        fb.export_text,
        decision_tree=model,
        **draw.some(show_weights=[True], decimals=[0], max_depth=[1]),
    )
    options = draw.some(filled=[True], proportion=[True], precision=[0], max_categories=[1])
    call(draw, fb.export_graphviz, decision_tree=model, **options)
    plot(draw, fb.plot.tree, decision_tree=model, max_depth=1, **options)
    if hasattr(model, "tree_"):
        for method in model.tree_.apply, model.tree_.decision_path, model.tree_.predict:
            call(draw, method, X=new)
        call(draw, model.tree_.compute_node_depths)
        call(draw, model.tree_.compute_feature_importances)
    repr(model)
    model._repr_html_()


@driver(0.25, "fit predict", *both("DecisionTree", "ExtraTree", "Stump"))
def trees(draw, kind):
    problem = Problem(draw, kind, draw.one(1, 1, 1, *draw.wide(2)))
    if kind is not problem.kind("Stump"):
        model = call(draw, kind, **problem.tree, random_state=0)
    else:
        declared = {"feature": draw.one(0, None, 1), "threshold": draw.one(None, 0.5)}
        model = call(draw, kind, **declared, random_state=0)
    if draw.one(1, 0, 0):
        call(draw, model.set_params, n_jobs=draw.one(None, 1))
    call(
        draw,
        model.fit,
        **problem.data,
        **draw.some(sample_weight=[draw.weights()], counts=[draw.counts()[0]]),
    )
    use(draw, model, problem)


@driver(0.5, "fit")
def ties_and_distant_weights(draw):
    """Under every criterion and splitter, a tree is in range, keeps its constraint, is shallow, and loads."""
    criterion = draw.one("squared_error", "gini", *draw.wide("entropy", "poisson", "absolute_error"))
    classifies, direction = criterion in ("gini", "entropy"), draw.one(0, *draw.wide(1, -1))
    y = draw.labels(2, 2 if direction else 5) if classifies else np.abs(draw.values())
    X = draw.one(draw.values(3), draw.rng.normal(size=(draw.n, 3)), np.arange(3 * draw.n).reshape(-1, 3) // 9)
    model = (fb.DecisionTreeClassifier if classifies else fb.DecisionTreeRegressor)(
        criterion=criterion,
        splitter=draw.one("best", "random"),
        monotonic_cst={0: direction},
        min_samples_leaf=draw.one(1, 3),
        random_state=0,
    )
    if attempt("ties.fit", functools.partial(model.fit, X, y, draw.distant_weights()), model, X, y) is None:
        return
    model.save("model")
    model = fb.load("model")
    predict = model.predict_proba if classifies else model.predict
    before, after = (predict(X + np.array([step, 0, 0])).reshape(draw.n, -1)[:, -1] for step in (0, 1))
    assert before.min() >= 0
    assert before.max() <= (1 if classifies else y.max())
    assert ((after - before) * direction >= 0).all()
    assert model.get_depth() <= 10 * draw.n.bit_length()


@driver(0.25, "fit predict", *both("RandomForest", "ExtraTrees", "Bagging"))
def ensembles(draw, kind):
    problem = Problem(draw, kind, draw.one(1, 1, 1, *draw.wide(2)))
    keywords = {"n_estimators": draw.one(12, 1, 40), "scheme": draw.scheme(), "random_state": 0}
    keywords |= draw.some(scheme=[fb.Balanced()] * problem.classifies, loss=[_loss(draw, problem)])
    keywords |= {"oob_score": draw.one(True, False)} | (
        {} if problem.classifies else {"quantiles": draw.one(True, False)}
    )
    keywords |= draw.some(voting=["hard"] * problem.classifies, n_jobs=[1, 2], warm_start=[True])
    keywords |= draw.some(shrinkage=[3.0, "auto"])
    keywords |= draw.one(
        {}, {}, {}, {}, {"keep_members": False}, {"bootstrap": False}, {"n_estimators": "auto"}
    )
    if kind is problem.kind("ExtraTrees") and keywords["oob_score"]:
        keywords.setdefault("bootstrap", True)
    if kind is not problem.kind("Bagging"):
        model = call(draw, kind, **keywords, **problem.tree)
    else:
        keywords |= draw.some(max_features=[1, 0.5], bootstrap_features=[True])
        member = draw.one(problem.learner(), problem.kind("Stump")(), Foreign(problem.classifies))
        model = call(draw, kind, estimator=member, **keywords)
    keywords = problem.data | draw.design() | draw.some(sample_weight=[draw.weights()])
    call(draw, model.fit, **draw.one(keywords, keywords, keywords, problem.data | {"counts": draw.counts()}))
    if draw.one(1, 0, 0):
        call(draw, model.set_params, n_estimators=45)
        call(draw, model.fit, **keywords)
    use(draw, model, problem)
    if hasattr(model, "seed_"):
        members = draw.one(slice(1), slice(None, None, -2), [0])
        part = attempt("Ensemble.__getitem__", lambda: model[members], model, members)
        if merged := call(draw, fb.merge, models=[model, part]):
            call(draw, merged.predict, X=problem.make_table())
    plot(draw, fb.plot.votes, result=model)
    plot(
        draw,
        fb.plot.oob_curve,
        model=model,
        **draw.one({}, {"X_test": problem.make_table(), "y_test": problem.data["y"]}),
    )


@driver(0.1, "fit predict", *both("AutoForest"))
def self_tuning(draw, kind):
    problem = Problem(draw, kind, draw.one(1, 1, 1, *draw.wide(2)))
    model = call(draw, kind, scheme=draw.scheme(), random_state=0)
    call(
        draw, model.set_params, **{name: value for name, value in problem.tree.items() if name in vars(model)}
    )
    keywords = problem.data | draw.design() | draw.some(sample_weight=[draw.weights()])
    call(draw, model.fit, **draw.one(keywords, keywords, problem.data | {"counts": draw.counts()}))
    use(draw, model, problem)


@driver(0.25, "fit predict_survival_function bootstrap", "RandomSurvivalForest", "SurvivalTree")
def survival(draw, kind):
    problem = Problem(draw, kind)
    is_event = draw.rng.random(draw.n) < draw.one(0.7, 1, 0.1)
    problem.data["y"] = y = np.column_stack([is_event, np.abs(problem.data["y"])])
    model = call(draw, kind, random_state=0)
    call(
        draw, model.set_params, **{name: value for name, value in problem.tree.items() if name in vars(model)}
    )
    keywords = problem.data | draw.some(sample_weight=[draw.weights()])
    if kind is fb.RandomSurvivalForest:
        model.set_params(n_estimators=draw.one(30, 1), scheme=draw.scheme(), oob_score=draw.one(True, False))
        keywords |= draw.design()
    call(draw, model.fit, **keywords)
    use(draw, model, problem)
    X = problem.make_table()
    plot(draw, fb.plot.survival_curves, model=model, X=X)
    if hasattr(model, "estimators_") and (merged := call(draw, fb.merge, models=[model[::-2], model])):
        curves = call(draw, merged.predict_survival_function, X=X)
        assert curves is None or curves.ndim == 1 or (np.diff(curves, prepend=1, append=0) <= 0).all()
    design = draw.some(groups=[draw.labels(9)], sample_weight=[draw.weights()], by=[np.arange(draw.n) % 2])
    call(draw, fb.bootstrap, data=(y, draw.values()), statistic="c_index", n_resamples=50, **design)


@driver(0.3, "fit predict")
def data_frames(draw):
    """Columns of every kind, with missing values, give the same model whichever library holds them."""
    kinds = draw.one(list(COLUMNS), [draw.one(*COLUMNS)], [draw.one(*CATEGORICAL), draw.one(*COLUMNS)])
    model, y = _small_model(draw, draw.one(False, *draw.wide(True)))
    training, new = draw_frames(draw, kinds), draw_frames(draw, kinds)
    predictions = []
    for X, X_new in zip(training, (*new[1:], new[0]), strict=True):
        is_fitted = attempt("frames.fit", functools.partial(model.fit, X, y), model, X) is not None
        predict = functools.partial(model.predict, X_new)
        predictions.append(attempt("frames.predict", predict, model, X_new) if is_fitted else None)
    for other in predictions[1:]:
        np.testing.assert_array_equal(other, predictions[0], f"{model!r} on\n{training[1]}")
    if predictions[0] is not None:
        call(draw, model.predict, X=draw.one(*new))
        call(draw, model.encode, X=draw.one(*new))
        call(draw, fb.export_text, decision_tree=getattr(model, "estimators_", [model])[0])


def _small_model(draw, classifies):
    """An unfitted forest or tree, and targets for it."""
    y = draw.labels(2, 3) if classifies else draw.rng.normal(size=draw.n)
    y = draw.one(y, *draw.wide(np.column_stack([y, y[::-1]])))
    options = {"oob_score": True} if classifies else {"oob_score": True, "quantiles": True}
    forest = fb.RandomForestClassifier if classifies else fb.RandomForestRegressor
    tree = fb.DecisionTreeClassifier if classifies else fb.DecisionTreeRegressor
    return draw.one(forest(8, **options), tree()).set_params(random_state=0), y


@driver(0.3, "fit")
def explanations(draw):
    """Under any design, and after slicing, merging or saving, each account of a forest agrees with its predictions."""
    draw.n, classifies = draw.one(33, 5, 65, 193), draw.one(False, True)
    y = draw.labels(2, 3) if classifies else draw.rng.normal(size=draw.n)
    kinds = ["float", "date", "flag", "ordered category", *draw.wide("text", "zoned datetime")]
    X, new = (draw_frames(draw, kinds)[0] for _ in range(2))
    kind = fb.RandomForestClassifier if classifies else fb.RandomForestRegressor
    settings = draw.some(
        shrinkage=[5.0], max_depth=[0, 2], min_samples_leaf=[3], voting=["hard"] * classifies, n_jobs=[2]
    )
    design = draw.design() | draw.some(sample_weight=[draw.weights()])
    fits = [kind(3, scheme=draw.scheme(), random_state=seed, **settings) for seed in range(2)]
    if attempt("explanations.fit", lambda: [each.fit(X, y, **design) for each in fits], fits, X) is None:
        return
    draw.one(lambda: fits[0], lambda: fits[0][1:], lambda: fb.merge(fits))().save("model")
    model, check = fb.load("model"), functools.partial(np.testing.assert_allclose, atol=1e-12)
    if attempt("explanations.predict", lambda: model.predict(new), model, new) is None:
        return
    predict = model.predict_proba if classifies else model.predict
    check(model.shap_values(new, X).sum(axis=1), predict(new) - predict(X).mean(axis=0))
    check(model.shap_interaction_values(new[:9]).sum(axis=(1, 2)), predict(new[:9]) - model.expected_value_)
    shares = (model.apply(new)[:, None] == model.apply(X)).mean(axis=2)
    check(model.proximity(new, X).toarray(), shares)
    check(np.sort(model.proximity(new, X, n_neighbors=2).toarray())[:, -2:], np.sort(shares)[:, -2:])
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    check(session.run(None, {"X": model.encode(new)})[-1], predict(new))


@driver(0.2, "load load_damaged predict")
def files(draw):
    """A saved model loads as it was. A damaged one is refused, or is safe to use."""
    draw.n, classifies = draw.one(193, 33, 8), draw.one(False, True)
    model, y = _small_model(draw, classifies)
    kinds = ["float", "date", "ordered category", *(draw.wide("text") if classifies else ["text"])]
    X, path = draw_frames(draw, kinds)[0], Path("model")
    if attempt("files.fit", lambda: model.fit(X, y), model, X) is None:
        return
    model.save(path)
    contents = path.read_bytes()
    path.write_bytes(damage.put_together(contents, *damage.take_apart(contents)))
    loaded = attempt("files.load", lambda: fb.load(path), model)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))

    for change in 5 * damage.CHANGES:
        parts = damage.take_apart(contents)
        change(draw.rng, *parts)
        path.write_bytes(damage.put_together(contents, *parts))
        loaded = attempt("files.load_damaged", lambda: fb.load(path), model, change)
        if loaded is not None:
            _follow_every_index(loaded, X, change)


def _follow_every_index(model, X, change):
    """Only the shapes of the results are kept, since wrong numbers in a file may rightly give NaN."""
    attempt("files.predict", lambda: model.predict(X).shape, change)
    attempt("files.apply", lambda: model.apply(X).shape, change)
    attempt("files.decision_path", lambda: model.decision_path(X)[0].shape, change)
    attempt("files.feature_importances_", lambda: model.feature_importances_.shape, change)
    if hasattr(model, "predict_quantiles"):
        attempt("files.predict_quantiles", lambda: model.predict_quantiles(X, 0.5).shape, change)


@driver(0.03, "fit predict bootstrap")
def long_tables(draw):
    """Rank codes wider than 16 bits, nodes past the small strategies, and threads that share a tree."""
    draw.n = draw.one(10_000, *draw.wide(70_000))
    problem = Problem(draw, None, draw.one(1, 1, *draw.wide(2)))
    model = problem.kind("RandomForest")(
        draw.one(1, 2), **problem.tree | {"max_depth": 12}, oob_score=True, random_state=0
    )
    call(draw, model.fit, **problem.data, **draw.some(sample_weight=[draw.weights()]))
    call(draw, model.predict, X=problem.make_table())
    call(draw, fb.bootstrap, data=draw.values(), statistic=["var", "median"], n_resamples=9, random_state=0)


def _loss(draw, problem):
    for_classes = "zero_one", "log", "brier", "auc", "average_precision", "accuracy", "f1", np.not_equal
    return draw.one(*for_classes if problem.classifies else ("squared", "absolute", "r2", np.not_equal))


@driver(1, "cross_validate_error prediction_error")
def errors(draw):
    problem = Problem(draw)
    keywords = {"estimator": draw.one(problem.learner(), problem.learner(), Foreign(problem.classifies))}
    keywords |= problem.data | {"loss": _loss(draw, problem), "random_state": 0}
    keywords |= draw.some(sample_weight=[draw.weights()], counts=[draw.counts()], groups=[draw.labels(9)])
    folds = call(draw, fb.cross_validate_error, **keywords, folds=draw.one(2, 5, "loo", draw.labels(3)))
    keywords |= draw.design() | {"scheme": draw.scheme(), "n_resamples": draw.one(10, 1)}
    result = call(draw, fb.prediction_error, **keywords)
    plot(draw, fb.plot.error_estimates, result=result, others={"folds": folds} if folds else None)
    if result:
        call(draw, result.to_frame)
        losses = ["accuracy", draw.one("mcc", _metric(draw))] if problem.classifies else ["rmse", "absolute"]
        if report := call(draw, fb.prediction_error, **keywords | {"loss": losses}):
            call(draw, report.to_frame)


@driver(0.5, "bias_variance compare_baselines seed_stability tune select_features")
def diagnostics(draw):
    problem = Problem(draw)
    model = draw.one(problem.kind("RandomForest")(12, random_state=0, **problem.tree), problem.learner())
    shared = {
        "estimator": model,
        **problem.data,
        **draw.design(),
        **draw.some(sample_weight=[draw.weights()]),
    }
    X, y, loss = problem.make_table(), problem.data["y"], draw.some(loss=[_loss(draw, problem)])
    result = call(draw, fb.bias_variance, **shared, X_test=X, y_test=y, n_resamples=3, random_state=0)
    plot(draw, fb.plot.variance_law, rho=result)
    future = {
        "X_future": X,
        "y_future": y,
        **draw.some(slices=[draw.labels(3)], future_weight=[draw.weights()]),
    }
    result = call(draw, fb.compare_baselines, **shared, **future, **loss, n_resamples=50, random_state=0)
    plot(draw, fb.plot.baselines, result=result)
    result = call(
        draw, fb.seed_stability, **shared, **loss, seeds=2, **draw.one({}, {"X_test": X, "y_test": y})
    )
    plot(draw, fb.plot.seed_stability, result=result)
    options = {"grid": {"max_depth": [1, 2]}, "n_resamples": 12, "random_state": 0} | draw.some(cv=[2])
    result = call(draw, fb.tune, **shared, **loss, **options)
    plot(draw, fb.plot.tuning, result=result)
    if result:
        call(draw, result.describe, candidate=1)
        call(draw, result.to_frame)
    if result := call(
        draw, fb.select_features, **shared, false_discovery_rate=0.5, n_resamples=2, random_state=0
    ):
        call(draw, result.to_frame)


@functools.cache
def _client():
    """Its worker is a thread of this process, and so checks bounds."""
    options = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return Client(processes=False, n_workers=1, threads_per_worker=1, scheduler_kwargs=http, **options)


@driver(0.05, "fit prediction_error compare bootstrap")
def cluster(draw):
    problem, (data, statistic) = Problem(draw), _statistic(draw)
    shared = {"client": _client(), **draw.some(sample_weight=[draw.weights()])}
    model = problem.kind("RandomForest")(5, oob_score=True, random_state=0, **problem.tree)
    call(draw, fb.dask.fit, model=model, **problem.data, **shared)
    shared |= {"n_resamples": 9, "random_state": 0}
    call(draw, fb.dask.prediction_error, estimator=problem.learner(), **problem.data, **shared)
    call(draw, fb.dask.compare, a=data, b=data, statistic=statistic, paired=True, **shared)
    size = max(draw.n // draw.one(2, 1, 5), 1)
    chunked = [
        da.from_array(np.asarray(part), size) for part in (data if isinstance(data, tuple) else [data])
    ]
    chunked = tuple(chunked) if isinstance(data, tuple) else chunked[0]
    for each in data, chunked:
        call(draw, fb.dask.bootstrap, data=each, statistic=statistic, **shared, **_interval(draw))
