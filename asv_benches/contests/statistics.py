"""Bootstrap statistics. Each entrant returns a 95% percentile interval unless the contest says otherwise."""

from functools import partial

import numba
import numpy as np

import fastbag as fb

from ..contest import Contest

RESAMPLES = {50: 9999, 10_000: 2000, 1_000_000: 100}
BLOCK = 10
N_COLUMNS = 100
N_OBSERVATIONS = 10**9
MANY_MEANS = f"mean of {N_COLUMNS} columns"


def make_data(job, n):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=n)
    if job == "correlation":
        return x, x + rng.normal(size=n)
    if job == "AUC":
        y = np.arange(n) % 3 == 0
        return y, y + rng.normal(size=n)
    return (rng.lognormal(size=(n, N_COLUMNS)) if job == MANY_MEANS else x,)


def fastbag(job, data, n_resamples, threads, method="percentile", **keywords):
    if job == "block mean":
        keywords["scheme"] = fb.Blocks(BLOCK, "moving")
    keywords.update(n_resamples=n_resamples, method=method, random_state=0, n_jobs=threads)
    return partial(fb.bootstrap, data, STATISTICS[job], **keywords)


def scipy(job, data, n_resamples, threads, method="percentile"):
    from scipy import stats

    keywords = {
        "n_resamples": n_resamples,
        "batch": max(2**20 // data[0].size, 1),
        "method": method,
        "rng": 0,
    }
    return partial(stats.bootstrap, data, STATISTICS[job], **keywords)


def foostrap(job, data, n_resamples, threads, method="percentile"):
    from foostrap import foostrap

    return partial(
        foostrap,
        np.column_stack(data) if job == "correlation" else data[0],
        statistic={"median": "quantile", "correlation": "pearson"}.get(job, job),
        boot_samples=n_resamples,
        ci_method=method,
        random_state=0,
        parallel=threads > 1,
    )


def tsbootstrap(job, data, n_resamples, threads):
    from tsbootstrap import IID, MovingBlock, bootstrap_reduce

    method = MovingBlock(block_length=BLOCK) if job == "block mean" else IID()
    return lambda: bootstrap_reduce(
        data[0], method=method, statistic="mean", n_bootstraps=n_resamples, random_state=0, backend="compiled"
    ).quantile([0.025, 0.975])


def arch(job, data, n_resamples, threads):
    from arch.bootstrap import MovingBlockBootstrap

    return lambda: MovingBlockBootstrap(BLOCK, *data, seed=0).conf_int(np.mean, n_resamples, "percentile")


def rapidstats(job, data, n_resamples, threads):
    from rapidstats import Bootstrap

    return lambda: Bootstrap(n_resamples, seed=0, n_jobs=threads).roc_auc(*data)


PEERS = {
    "mean": {"tsbootstrap": tsbootstrap, "foostrap": foostrap, "SciPy": scipy},
    "median": {"foostrap": foostrap, "SciPy": scipy},
    "correlation": {"foostrap": foostrap},
    "AUC": {"rapidstats": rapidstats},
    "block mean": {"tsbootstrap": tsbootstrap, "arch": arch},
}


def contest(family, job, n, n_resamples, ways, unit="ns a draw"):
    def enter(way, threads):
        return way(job, make_data(job, n), n_resamples, threads)

    entrants = {name: partial(enter, way) for name, way in ways.items()}
    n_units = n * n_resamples * (N_COLUMNS if job == MANY_MEANS else 1) if unit == "ns a draw" else 1
    return Contest(family, f"{job}, n = {n:,}, {n_resamples:,} resamples", entrants, unit, n_units)


def with_design(keyword, job, data, n_resamples, threads):
    n, rng = len(data[0]), np.random.default_rng(1)
    values = {
        "groups": rng.integers(n // 5, size=n),
        "strata": rng.integers(4, size=n),
        "sample_weight": rng.exponential(size=n),
    }
    return fastbag(job, data, n_resamples, threads, **{keyword: values[keyword]})


def with_frequency(job, data, n_resamples, threads):
    return fastbag(job, data, n_resamples, threads, frequency=frequencies(len(data[0])))


def numpy_multinomial(job, data, n_resamples, threads):
    rng, chances = np.random.default_rng(0), frequencies(len(data[0])) / N_OBSERVATIONS
    return lambda: np.quantile(
        rng.multinomial(N_OBSERVATIONS, chances, n_resamples) @ data[0] / N_OBSERVATIONS, [0.025, 0.975]
    )


def frequencies(n):
    rng = np.random.default_rng(1)
    return rng.multinomial(N_OBSERVATIONS, rng.dirichlet(np.ones(n)))


@numba.njit
def mean_of_counts(counts, x):
    total = 0.0
    for row in range(len(x)):
        total += counts[row] * x[row]
    return total / len(x)


@numba.njit(parallel=True)
def means_in_a_loop(x, means):
    for replicate in numba.prange(len(means)):
        total = 0.0
        for _ in range(len(x)):
            total += x[np.random.randint(0, len(x))]  # noqa: NPY002
        means[replicate] = total / len(x)
    return means


def numba_loop(job, data, n_resamples, threads):
    return lambda: np.quantile(means_in_a_loop(data[0], np.empty(n_resamples)), [0.025, 0.975])


def numpy_counts(n, n_resamples):
    """Batches of counts, tall enough for BLAS. Long resamples are counted singly, which stays in the cache."""
    rng, step = np.random.default_rng(0), max(2**18 // n, 32)
    for first in range(0, n_resamples, step):
        counts = np.empty((min(step, n_resamples - first), n))
        for part in counts[:, None] if n > 2000 else [counts]:
            drawn = rng.integers(n, size=part.shape)
            drawn[1:] += np.arange(n, part.size, n)[:, None]
            part[:] = np.bincount(drawn.ravel(), minlength=part.size).reshape(part.shape)
        yield counts


def numpy_summary(batches):
    """The standard errors and percentile intervals, from batches with a row for each output."""
    replicates = np.hstack(list(batches))
    replicates.sort()
    ranks = (np.array([0.025, 0.975]) * (replicates.shape[1] - 1)).round().astype(int)
    return replicates.std(axis=1), replicates[:, ranks]


def numpy_means(X, n_resamples, groups):
    if groups is None:
        return numpy_summary(X.T @ counts.T / len(X) for counts in numpy_counts(len(X), n_resamples))
    totals = np.array([np.bincount(groups), *(np.bincount(groups, column) for column in X.T)])
    sums = (totals @ counts.T for counts in numpy_counts(totals.shape[1], n_resamples))
    return numpy_summary(own[1:] / own[0] for own in sums)


def numpy_least_squares(X, y, n_resamples, groups):
    """By the normal equations of the columns as they are, which is less precise than fastbag."""
    columns = np.column_stack([np.ones(len(y)), X, y])
    i, j = np.triu_indices(columns.shape[1])
    entry = np.empty((columns.shape[1],) * 2, int)
    entry[i, j] = entry[j, i] = np.arange(len(i))
    if groups is None:
        columns = columns.T.copy()
        products = (columns[i] * columns[j]).T
    else:
        order = groups.astype(np.uint16).argsort(kind="stable")
        parts = np.split(columns.take(order, axis=0), np.bincount(groups).cumsum()[:-1])
        products = np.array([part.T @ part for part in parts])[:, i, j]
    sums = ((counts @ products)[:, entry] for counts in numpy_counts(len(products), n_resamples))
    return numpy_summary(np.linalg.solve(own[:, :-1, :-1], own[:, :-1, -1:])[..., 0].T for own in sums)


def product_contest(statistic, n, n_columns, n_resamples, n_groups=None):
    """Statistics that NumPy finds from a matrix product with the counts."""

    def make_table():
        rng = np.random.default_rng(0)
        X, groups = rng.normal(size=(n, n_columns)), n_groups and rng.integers(n_groups, size=n)
        return ((X, X.sum(axis=1) + rng.normal(size=n)) if statistic == "ols" else (X,)), groups

    def own(threads):
        data, groups = make_table()
        return fastbag(statistic, data, n_resamples, threads, groups=groups)

    def numpy(threads):
        data, groups = make_table()
        return partial(numpy_least_squares if statistic == "ols" else numpy_means, *data, n_resamples, groups)

    family = f"bootstrap of {'least squares' if statistic == 'ols' else 'means'}"
    family += " by group" if n_groups else " by row"
    name = f"{n:,} x {n_columns:,}{f', {n_groups:,} groups' if n_groups else ''}, {n_resamples:,} resamples"
    return Contest(family, name, {"fastbag": own, "NumPy": numpy}, "ms a call", 1)


PRODUCTS = [
    ("mean", 50, 100, 9999),
    ("mean", 200, 5000, 1000),
    ("mean", 1000, 1000, 2000),
    ("mean", 10_000, 100, 2000),
    ("mean", 50_000, 1, 2000, 5000),
    ("mean", 1_000_000, 1, 2000, 5000),
    ("ols", 200, 3, 9999),
    ("ols", 1000, 10, 2000),
    ("ols", 2000, 50, 1000),
    ("ols", 10_000, 20, 1000),
    ("ols", 5000, 5, 9999, 50),
    ("ols", 100_000, 10, 2000, 50),
    ("ols", 200_000, 20, 2000, 500),
]
STATISTICS = {
    "ols": "ols",
    **dict.fromkeys(["mean", "block mean", MANY_MEANS], np.mean),
    "median": np.median,
    "correlation": "pearson",
    "AUC": "auc",
    "Numba function": fb.weighted(mean_of_counts),
    "Python function": lambda x: x.mean(),
    "Python function with axis": lambda x, axis: x.mean(axis),
}
FUNCTIONS = {
    "Numba function": {"Numba loop": numba_loop},
    "Python function": {"SciPy": scipy},
    "Python function with axis": {"SciPy": scipy},
}
# Beside fastbag's plain call, these are its own other settings, so a ratio is what the setting costs.
BCA = {"fastbag": fastbag, "BCa": partial(fastbag, method="BCa")}
DESIGNS = {"fastbag": fastbag, **{k: partial(with_design, k) for k in ("groups", "strata", "sample_weight")}}
SMALL_CALL = {"fastbag": partial(fastbag, method="BCa"), "SciPy": partial(scipy, method="BCa")}
# Each library's own default. Those of tsbootstrap and rapidstats are percentile intervals, and the others' are BCa.
_DEFAULTS = {foostrap: partial(foostrap, method="BCa"), scipy: partial(scipy, method="BCa")}
DEFAULT_CALLS = {
    job: {"fastbag": partial(fastbag, method=None)}
    | {name: _DEFAULTS.get(way, way) for name, way in PEERS[job].items()}
    for job in ("mean", "median", "correlation", "AUC")
}

CONTESTS = [
    *(
        contest("default call", job, n, n_resamples, ways, "µs a call")
        for job, ways in DEFAULT_CALLS.items()
        for n, n_resamples in [(30, 9999), (200, 9999), (10_000, 2000)]
    ),
    *(
        contest("bootstrap", job, n, n_resamples, {"fastbag": fastbag, **peers})
        for job, peers in PEERS.items()
        for n, n_resamples in RESAMPLES.items()
    ),
    *(
        contest("bootstrap of your own function", job, n, RESAMPLES[n], {"fastbag": fastbag, **peers})
        for job, peers in FUNCTIONS.items()
        for n in (50, 10_000)
    ),
    contest("bootstrap of many columns", MANY_MEANS, 50, 9999, {"fastbag": fastbag, "SciPy": scipy}),
    *(product_contest(*case) for case in PRODUCTS),
    contest(
        "a billion observations by frequency",
        "mean",
        1000,
        2000,
        {"fastbag": with_frequency, "NumPy": numpy_multinomial},
    ),
    contest("small BCa call", "mean", 30, 1000, SMALL_CALL, "µs a call"),
    contest("many replicates", "mean", 100, 10_000_000, {"fastbag": partial(fastbag, method="BCa")}),
    *(contest("cost of BCa", job, n, 2000, BCA) for job in ("mean", "median", "AUC") for n in RESAMPLES),
    *(contest("cost of a design", "mean", n, max(b, 2000), DESIGNS) for n, b in RESAMPLES.items()),
]
