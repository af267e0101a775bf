"""Drives the public calls with odd and bad input. `test_fuzz.py` runs it with bounds checks compiled in.

A call may refuse with ValueError or TypeError. It must not crash, hang, or give NaN without a warning.
`python fuzz.py EXAMPLES wide|narrow [DRIVER ...]`: narrow keeps to a few kernels, which compile quickly.
"""

import collections
import faulthandler
import pickle
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import fastbag as fb
from fastbag_kernels.compiler import kernel, subroutine

N_EXAMPLES, IS_WIDE = int(sys.argv[1]), sys.argv[2] == "wide"
JUNK = [
    None,
    -1,
    0,
    1,
    2**70,
    0.5,
    -0.0,
    np.nan,
    np.inf,
    True,
    "",
    "x",
    [],
    [[]],
    [1, [2]],
    {},
    1j,
    np.zeros((2, 2, 2)),
]
EXTREMES = [0, -0.0, 1, 1 + 2**-52, 5e-324, 1e-170, 1e9, 1e150, -1e150]
DRIVERS, OUTCOMES = {}, collections.Counter()


class Draw:
    """Arguments for one call on `n` rows."""

    def __init__(self, data):
        self.data, self.rng = data, np.random.default_rng(data.draw(st.integers(0, 2**32)))
        self.n = self.one(3, 1, 2, 5, 8, 15, 16, 17, 31, 33, 64, 65, 191, 193, 257, 600)

    def one(self, *options, wide=()):
        options = [*options, *wide] if IS_WIDE else options
        return options[self.data.draw(st.integers(0, len(options) - 1))]

    def some(self, **options):
        """About a quarter of the keywords, each with one of its values."""
        return {
            name: self.one(*values) for name, values in options.items() if values and self.one(0, 0, 0, 1)
        }

    def values(self, *shape):
        shape, rng = (self.n, *shape), self.rng
        kind = self.one("normal", "ties", "extremes", "outlier", "constant")
        if kind == "extremes":
            return rng.choice(EXTREMES, shape)
        if kind == "outlier":
            return np.where(rng.random(shape) < 2 / self.n, 1e100, rng.random(shape))
        return {
            "normal": rng.normal(size=shape),
            "ties": rng.integers(3, size=shape),
            "constant": np.ones(shape),
        }[kind]

    def labels(self, *sizes):
        return self.rng.integers(self.one(*sizes), size=self.n)

    def weights(self):
        return np.abs(self.values())

    def matrix(self, width):
        X = self.values(width).astype(float)
        X[self.rng.random(X.shape) < self.one(0, 0, 0.2, 1)] = np.nan
        return self.one(X, np.asfortranarray(X), X[::-1], X.tolist(), wide=[X.clip(-1e30, 1e30).astype("f4")])

    def scheme(self):
        size, length = self.one(0.5, 1, 7, 0.999), self.one(3, 1, 16, 1000)
        others = [fb.Subsample(size), fb.Poisson(), fb.Bayesian()]
        others += [fb.Blocks(length, kind) for kind in ("circular", "moving", "stationary")]
        return self.one(None, fb.Multinomial(size), fb.Multinomial(2.5), wide=others)

    def design(self):
        groups = self.labels(self.n, 2, 5)
        weights = [self.weights(), groups + 0.0] * IS_WIDE
        return self.some(groups=[groups], strata=[groups % 2, self.labels(3, self.n)], draw_weight=weights)

    def counts(self):
        return self.rng.integers(self.one(3, 2, 1, 70_000), size=(self.one(5, 1, 20), self.n))

    def spoil(self, **arguments):
        """One time in four, an argument is replaced, cut short, or given a bad entry."""
        if self.one(0, 0, 0, 1):
            name = self.one(*arguments)
            spoiled = list(JUNK)
            if isinstance(value := arguments[name], np.ndarray) and value.size:
                spoiled = [self.one(*JUNK), value[:-1], value[None], value.T, np.repeat(value, 2, axis=-1)]
                for entry in np.nan, np.inf, -1, 2.0**40:
                    spoiled.append(value.astype(float))
                    spoiled[-1].flat[-1] = entry
            arguments[name] = self.one(*spoiled)
        return arguments


def _is_refusal(error):
    """Whether fastbag raised it on purpose, with a message of its own."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    is_own = Path(last.filename).is_relative_to(Path(fb.__file__).parent) and last.line.startswith("raise")
    return is_own and not isinstance(error.__cause__, IndexError)


def driver(function):
    """`function` returns what must not be NaN."""

    @settings(
        max_examples=N_EXAMPLES,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.data())
    def run(data):
        faulthandler.dump_traceback_later(600, exit=True)
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                numbers = function(Draw(data))
        except (ValueError, TypeError) as error:
            if not _is_refusal(error):
                raise
            OUTCOMES[function.__name__, "refused"] += 1
            return
        OUTCOMES[function.__name__, "answered"] += 1
        is_warned = any(w.category in (fb.CoverageWarning, fb.UndefinedReplicatesWarning) for w in caught)
        assert is_warned or not any(np.isnan(np.asarray(each, float)).any() for each in numbers), numbers

    DRIVERS[function.__name__] = run
    return run


@driver
def sampling(draw):
    keywords = {
        "n": draw.n,
        "n_resamples": draw.one(3, 0, 40),
        "start": draw.one(0, 2**61),
        "random_state": 0,
    }
    keywords = draw.spoil(**keywords, scheme=draw.scheme(), **draw.design())
    counts = fb.counts(**keywords, **draw.some(dtype=["u1", "f8"] * IS_WIDE))
    assert (counts >= 0).all()
    batches = list(fb.iter_counts(**keywords, **draw.spoil(batch_size=2)))
    return [counts, fb.oob_probability(keywords["n"]), *batches, *fb.indices(**keywords)]


def _statistic(draw):
    x, y, labels = draw.values(), draw.values(), draw.labels(2, 1, 3)
    chances = draw.rng.random(draw.n).round(draw.one(0, 1, 9))
    windows = fb.quantile(draw.one(0.3, 0, 1)), fb.trimmed_mean(draw.one(0.2, 0, 0.499))
    return draw.one(
        (draw.one(x, draw.values(2)), draw.one("mean", "sum", "var", "std", "median", *windows, np.max)),
        ((x, y), draw.one("ratio", "pearson", "mse", "mae", "r2")),
        ((draw.values(2), y), "ols"),
        ((labels, chances), draw.one("auc", "average_precision", "brier", "log_loss")),
        ((labels, chances.round()), draw.one("accuracy", "f1")),
    )


@driver
def statistics(draw):
    data, statistic = _statistic(draw)
    methods = ["percentile", "basic", "normal", "BC", "BCa", *["studentized"] * IS_WIDE]
    keywords = draw.design() | draw.some(
        method=methods,
        alternative=["less", "greater"],
        confidence_level=[0.5, 1e-9, 1 - 1e-12],
        sample_weight=[draw.weights()],
        counts=[draw.counts() % 100] * IS_WIDE,
    )
    keywords |= {
        "statistic": statistic,
        "scheme": draw.scheme(),
        "n_resamples": draw.one(50, 2, 9),
        "random_state": 0,
    }
    if draw.one(1, 1, 0):
        result = fb.bootstrap(**draw.spoil(data=data, **keywords))
    else:
        other = draw.one(data, tuple(part[::-1] for part in data) if isinstance(data, tuple) else data[::-1])
        keywords |= {"paired": draw.one(True, False), "contrast": draw.one("difference", "ratio")}
        result = fb.compare(**draw.spoil(a=data, b=other, **keywords))
    repr(result)
    return [
        result.estimate,
        *result.confidence_interval,
        *result.interval(**draw.spoil(confidence_level=0.8)),
    ]


def _problem(draw):
    """Whether it is classification, X, y, and settings for its trees."""
    classifies, width = draw.one(False, True), draw.one(2, 1, 5, 17, 40)
    X, several = draw.matrix(width), draw.one(False, False, False, wide=[True])
    y = draw.labels(2, 1, *[3, 20, 300] * IS_WIDE) if classifies else draw.values()
    tree = draw.some(
        criterion=(["entropy"] if classifies else ["poisson"]) * IS_WIDE,
        max_depth=[0, 1, 3],
        min_samples_split=[3, 0.5],
        min_samples_leaf=[2, 0.3, 1000],
        min_weight_fraction_leaf=[0.1, 0.5],
        max_features=[1, "sqrt", 0.5],
        min_impurity_decrease=[0.01],
        max_leaf_nodes=[2, 7] * IS_WIDE,
        ccp_alpha=[0.01] * IS_WIDE,
        categorical_features=[[0], range(width)] * IS_WIDE,
    )
    return classifies, X, np.column_stack([y, y[::-1]]) if several else y, tree


def _kind(name, classifies):
    return getattr(fb, name + ("Classifier" if classifies else "Regressor"))


def _predictions(draw, model, X):
    X = draw.spoil(X=draw.matrix(np.shape(X)[1]))["X"]
    model = pickle.loads(pickle.dumps(model))
    names = "predict", "predict_proba", "apply", "predict_members"
    found = [getattr(model, name)(X) for name in names if hasattr(model, name)]
    return [
        *(part for each in found for part in (each if isinstance(each, list) else [each])),
        model.feature_importances_,
    ]


@driver
def trees(draw):
    classifies, X, y, tree = _problem(draw)
    if draw.one(1, 1, 0):
        model = _kind("DecisionTree", classifies)(**draw.spoil(**tree, random_state=0))
    else:
        model = _kind("Stump", classifies)(
            **draw.spoil(feature=draw.one(0, None, 1), threshold=draw.one(None, 0.5))
        )
    model.fit(**draw.spoil(X=X, y=y, **draw.some(sample_weight=[draw.weights()], counts=[draw.counts()[0]])))
    return _predictions(draw, model, X)


def _ensemble(draw, classifies, tree):
    keywords = {
        "n_estimators": draw.one(12, 1, 40),
        "scheme": draw.scheme(),
        "oob_score": draw.one(True, False),
    }
    keywords |= draw.some(voting=["hard"] * classifies, n_jobs=[1, 2]) | {"random_state": 0}
    if draw.one(1, 0):
        return _kind("RandomForest", classifies)(**draw.spoil(**keywords, **tree))
    keywords |= draw.some(max_features=[1, 0.5], bootstrap_features=[True])
    return _kind("Bagging", classifies)(_kind("DecisionTree", classifies)(**tree), **draw.spoil(**keywords))


@driver
def ensembles(draw):
    classifies, X, y, tree = _problem(draw)
    model = _ensemble(draw, classifies, tree)
    keywords = draw.design() | draw.some(sample_weight=[draw.weights()], counts=[draw.counts()])
    model.fit(**draw.spoil(X=X, y=y, **keywords))
    return [*_predictions(draw, model, X), model.inbag_counts(), getattr(model, "oob_error_", 0)]


@driver
def insight(draw):
    _, X, y, tree = _problem(draw)
    tree.pop("criterion", None)
    model = fb.RandomForestRegressor(30, quantiles=True, random_state=0, **tree).fit(X, y, **draw.design())
    new = draw.matrix(np.shape(X)[1])

    def reloaded():
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "model"))
            return fb.load(Path(folder, "model")).predict(new)

    calls = [
        lambda: model.predict_std(**draw.spoil(X=new)),
        lambda: model.predict_quantiles(**draw.spoil(X=new, q=draw.one(0.5, [0, 0.3, 1]))),
        lambda: len(repr(model.oob_permutation_importance(**draw.spoil(X=X, y=y)))),
        lambda: len(fb.export_text(fb.DecisionTreeRegressor(**tree).fit(X, y))),
        reloaded,
    ]
    return [draw.one(*calls)()]


@driver
def errors(draw):
    classifies, X, y, tree = _problem(draw)
    losses = ["zero_one", "log", "brier", "auc", "f1"] if classifies else ["squared", "absolute", "r2"]
    keywords = {"X": X, "y": y, "loss": draw.one(*losses), "random_state": 0}
    keywords |= draw.some(sample_weight=[draw.weights()], counts=[draw.counts()], groups=[draw.labels(9)])
    estimator = _kind("DecisionTree", classifies)(**tree)
    if draw.one(0, 1):
        return [
            fb.cross_validate_error(estimator, **draw.spoil(**keywords, folds=draw.one(2, 5, "loo"))).error
        ]
    keywords |= draw.design() | {"scheme": draw.scheme(), "n_resamples": draw.one(10, 1)}
    e = fb.prediction_error(estimator, **draw.spoil(**keywords))
    repr(e)
    figures = (
        e.apparent,
        e.optimism_corrected,
        *[e.point632plus] * (keywords["loss"] not in ("auc", "f1", "r2")),
    )
    return [figure for figure in figures if figure is not None]


@driver
def formulas(draw):
    a, b, c = (draw.one(0.25, 0, 1, 1e300, 1e-300) for _ in range(3))
    return [
        fb.point632(**draw.spoil(apparent=a, loo_bootstrap=b)),
        fb.point632plus(**draw.spoil(apparent=a, loo_bootstrap=b, no_information=c)),
        fb.variance_of_average(**draw.spoil(rho=min(a, 1), variance=b, n_estimators=5)),
    ]


@driver
def diagnostics(draw):
    classifies, X, y, tree = _problem(draw)
    model, data = _kind("RandomForest", classifies)(6, random_state=0, **tree), {"X": X, "y": y}
    calls = [
        lambda: fb.bias_variance(
            model, **draw.spoil(**data, X_test=X, y_test=y, n_resamples=3, random_state=0)
        ),
        lambda: fb.compare_baselines(model, **draw.spoil(**data, X_future=X, y_future=y, random_state=0)),
        lambda: fb.seed_stability(model, **draw.spoil(**data, seeds=2)),
        lambda: fb.tune(
            model, **draw.spoil(grid={"max_depth": [1, 2]}, **data, n_resamples=6, random_state=0)
        ),
        lambda: model.fit(X, y).distill(**draw.spoil(X=X, max_depth=2, holdout=0.25)),
    ]
    repr(draw.one(*calls)())
    return []


@subroutine
def _after_last(values):
    return values[len(values)]


def require_bounds_checks():
    def read(values):
        return _after_last(values)

    compiled = kernel(read)
    compiled._cache = type(compiled._cache).__base__()  # This is no kernel of the package's: keep it unsaved.
    try:
        compiled(np.zeros(2)[:1])
    except IndexError:
        return
    sys.exit("bounds are not checked: set NUMBA_BOUNDSCHECK=1")


if __name__ == "__main__":
    require_bounds_checks()
    for name in sys.argv[3:] or DRIVERS:
        DRIVERS[name]()
        print(name, OUTCOMES[name, "answered"], "answered,", OUTCOMES[name, "refused"], "refused", flush=True)
        assert OUTCOMES[name, "answered"] > N_EXAMPLES / 10, "too few calls got past the checks"
