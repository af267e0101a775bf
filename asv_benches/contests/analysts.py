"""Reports by segment, and Python functions of data frames."""

from functools import partial

import numpy as np

import fastbag as fb

from ..contest import Contest
from .metrics import correlation_of_tables

TAILS = [0.025, 0.975]


def make_table(n_rows, n_segments=1):
    import pandas as pd

    rng = np.random.default_rng(0)
    x, y = rng.lognormal(size=n_rows), rng.random(n_rows) < 0.3
    labels = {
        "segment": rng.integers(n_segments, size=n_rows),
        "user": rng.integers(n_rows // 10, size=n_rows),
    }
    return pd.DataFrame({"x": x, "y": y, "score": y + rng.normal(size=n_rows), **labels})


def fastbag_by(statistic, table, n_resamples, threads):
    pairs = {
        "auc": (table.y, table.score),
        "mcc": (table.y, table.score > 0.5),
        "ols": (table.score, table.x),
    }
    data = pairs.get(statistic, table.x)
    keywords = {"n_resamples": n_resamples, "random_state": 0, "n_jobs": threads}
    return partial(fb.bootstrap, data, statistic, by=table.segment, **keywords)


def scipy_by(statistic, table, n_resamples, threads):
    from scipy import stats

    interval = partial(stats.bootstrap, statistic=getattr(np, statistic), n_resamples=n_resamples, rng=0)
    return lambda: [interval((x.to_numpy(),)) for _, x in table.groupby("segment").x]


def numpy_by(statistic, table, n_resamples, threads):
    """Percentile intervals for a line, with all of a segment's resamples at once."""
    rng = np.random.default_rng(0)

    def interval(x, y):
        rows = rng.integers(len(x), size=(n_resamples, len(x)))
        x, y = x[rows], y[rows]
        deviations = x - (centres := x.mean(axis=1))[:, None]
        slopes = np.einsum("ij,ij->i", deviations, y) / np.einsum("ij,ij->i", deviations, deviations)
        return np.quantile([y.mean(axis=1) - slopes * centres, slopes], TAILS, axis=1)

    return lambda: [interval(d.score.to_numpy(), d.x.to_numpy()) for _, d in table.groupby("segment")]


def numpy_tables_by(statistic, table, n_resamples, threads):
    """Percentile intervals, from one multinomial over the cells of all the segments."""
    rng, flagged = np.random.default_rng(0), table.score.to_numpy() > 0.5

    def call():
        cells = np.bincount(4 * table.segment.to_numpy() + 2 * table.y.to_numpy() + flagged)
        tables = rng.multinomial(len(table), cells / len(table), n_resamples).reshape(-1, 4)
        values = correlation_of_tables(tables, 2).reshape(n_resamples, -1).T.copy()
        values.sort()
        return values[:, (np.array(TAILS) * n_resamples).astype(int)]

    return call


def rapidstats_by(statistic, table, n_resamples, threads):
    from rapidstats import Bootstrap

    # It gets the easier job: the BCa method of version 0.4.2 crashes on a few thousand rows.
    bootstrap = Bootstrap(n_resamples, method="percentile", seed=0, n_jobs=threads)
    if statistic == "mean":
        return lambda: [bootstrap.mean(x.to_numpy()) for _, x in table.groupby("segment").x]
    return lambda: [
        bootstrap.roc_auc(d.y.to_numpy(), d.score.to_numpy()) for _, d in table.groupby("segment")
    ]


def by_segment(statistic, n_rows, n_segments, n_resamples, **peers):
    def enter(way, threads):
        return way(statistic, make_table(n_rows, n_segments), n_resamples, threads)

    entrants = {name: partial(enter, way) for name, way in {"fastbag": fastbag_by, **peers}.items()}
    name = f"{statistic}, n = {n_rows:,}, {n_segments:,} segments, {n_resamples:,} resamples"
    return Contest("BCa intervals by segment", name, entrants, "ns a draw", n_rows * n_resamples)


def ratio_of_columns(table):
    return table["x"].mean() / table["score"].std()


def mean_of_users(table):
    return table.groupby("user")["x"].mean().mean()


def fastbag_frame(table, is_grouped, n_resamples, threads):
    function, groups = (mean_of_users, table.user) if is_grouped else (ratio_of_columns, None)
    keywords = {"n_resamples": n_resamples, "method": "percentile", "random_state": 0, "n_jobs": threads}
    return partial(fb.bootstrap, table, function, groups=groups, **keywords)


def pandas_frame(table, is_grouped, n_resamples, threads):
    rng, users = np.random.default_rng(0), list(table.groupby("user").indices.values())

    def replicate():
        if not is_grouped:
            return ratio_of_columns(table.take(rng.integers(len(table), size=len(table))))
        drawn = [users[k] for k in rng.integers(len(users), size=len(users))]
        labels = np.repeat(np.arange(len(drawn)), [len(rows) for rows in drawn])
        return mean_of_users(table.take(np.concatenate(drawn)).assign(user=labels))

    return lambda: np.quantile([replicate() for _ in range(n_resamples)], TAILS)


def arch_frame(table, is_grouped, n_resamples, threads):
    from arch.bootstrap import IIDBootstrap

    return lambda: IIDBootstrap(table, seed=0).conf_int(ratio_of_columns, n_resamples, "percentile")


def of_frames(n_rows, is_grouped, n_resamples):
    def enter(way, threads):
        return way(make_table(n_rows), is_grouped, n_resamples, threads)

    ways = {"fastbag": fastbag_frame, "pandas loop": pandas_frame} | (
        {} if is_grouped else {"arch": arch_frame}
    )
    name = (
        f"{'mean of users' if is_grouped else 'ratio of columns'}, n = {n_rows:,}, {n_resamples:,} resamples"
    )
    entrants = {name: partial(enter, way) for name, way in ways.items()}
    return Contest("functions of a frame", name, entrants, "µs a resample", n_resamples)


CONTESTS = [
    by_segment("mean", 100_000, 1000, 999, SciPy=scipy_by),
    by_segment("mean", 20_000, 10, 999, SciPy=scipy_by, rapidstats=rapidstats_by),
    by_segment("median", 20_000, 200, 999, SciPy=scipy_by),
    by_segment("auc", 5000, 20, 999, rapidstats=rapidstats_by),
    by_segment("ols", 50_000, 500, 999, NumPy=numpy_by),
    by_segment("mcc", 100_000, 1000, 999, NumPy=numpy_tables_by),
    by_segment("mcc", 1_000_000, 1000, 999, NumPy=numpy_tables_by),
    of_frames(1000, False, 999),
    of_frames(50_000, False, 199),
    of_frames(1000, True, 499),
    of_frames(50_000, True, 99),
]
