"""Permutation tests, the wild bootstrap, Spearman's correlation, bands for curves, and blocks of automatic length.

fastbag gives its default interval each time. Peers give the cheapest that they have, or only p-values.
"""

from functools import partial

import numpy as np

import fastbag as fb

from ..contest import Contest

GRID = np.arange(1, 100) / 100
CURVES = {
    "ROC": fb.roc_curve(),
    "precision-recall": fb.precision_recall_curve(),
    "calibration": fb.calibration_curve(),
}


def make_regression(n, n_columns, n_groups):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(n), rng.normal(size=(n, n_columns - 1))])
    return X, X[:, 1] + rng.normal(size=n), n_groups and rng.integers(n_groups, size=n)


def fastbag_wild(X, y, groups, n_resamples, threads):
    keywords = {"groups": groups, "n_resamples": n_resamples, "random_state": 0, "n_jobs": threads}
    return lambda: fb.bootstrap((X, y), "ols", scheme=fb.Wild(), **keywords).p_value()


def wildboottest(X, y, groups, n_resamples, threads):
    """It compiles a function in each call. With groups it tests one coefficient here, where fastbag tests all."""
    from statsmodels.api import OLS
    from wildboottest.wildboottest import wildboottest

    model, keywords = OLS(y, X), {"seed": 0, "parallel": threads > 1, "show": False}
    return partial(wildboottest, model, n_resamples, groups, None if groups is None else "x1", **keywords)


def make_panel(n, n_states, n_years):
    import pandas as pd

    rng = np.random.default_rng(0)
    state, year, (x, noise) = (
        rng.integers(n_states, size=n),
        rng.integers(n_years, size=n),
        rng.normal(size=(2, n)),
    )
    return (pd.DataFrame({"x": x + np.sin(state), "state": state, "year": year, "y": noise + np.cos(year)}),)


def fastbag_absorbed(panel, n_resamples, threads):
    keywords = {"groups": "state", "n_resamples": n_resamples, "random_state": 0, "n_jobs": threads}
    data, statistic = (panel.drop(columns="y"), panel["y"]), fb.ols(absorb=["state", "year"])
    return lambda: fb.bootstrap(data, statistic, scheme=fb.Wild(), **keywords).p_value()


def pyfixest_absorbed(panel, n_resamples, threads):
    """Its own `wildboottest` method forms all the dummies. Handing that package the demeaned data is far faster."""
    import pyfixest

    def test():
        levels, weights = panel[["state", "year"]].to_numpy(np.uint64), np.ones(len(panel))
        y, x = pyfixest.estimation.demean(panel[["y", "x"]].to_numpy(), levels, weights)[0].T
        return wildboottest(
            np.column_stack([weights, x]), y, panel["state"].to_numpy(), n_resamples, threads
        )()

    return test


def make_pairs(n):
    x, noise = np.random.default_rng(0).normal(size=(2, n))
    return x, x + noise


def make_scores(n):
    y = np.arange(n) % 3 == 0
    return y, 1 / (1 + np.exp(-np.random.default_rng(0).normal(2.0 * y - 1.5)))


def make_series(n):
    return (np.convolve(np.random.default_rng(0).normal(size=n + 59), 0.6 ** np.arange(60), "valid"),)


def fastbag(statistic, *arguments, **keywords):
    *data, n_resamples, threads = arguments
    keywords.update(n_resamples=n_resamples, random_state=0, n_jobs=threads)
    return partial(fb.bootstrap, tuple(data), statistic, **keywords)


def scipy_spearman(x, y, n_resamples, threads):
    from scipy import stats

    def spearman(x, y, axis):
        return stats.pearsonr(stats.rankdata(x, axis=axis), stats.rankdata(y, axis=axis), axis=axis).statistic

    keywords = {"paired": True, "method": "percentile", "batch": 2**18 // len(x) + 1, "rng": 0}
    return partial(stats.bootstrap, (x, y), spearman, n_resamples=n_resamples, **keywords)


def numpy_band(curve, y, scores, n_resamples, threads):
    """Sorts once, and takes each resample's curve from its counts."""

    def band():
        rng, n, heights = np.random.default_rng(0), len(y), []
        labels = y[np.argsort(-scores)]
        cells = 2 * (np.arange(n) * 10 // n) + labels
        for _ in range(n_resamples):
            rows = rng.integers(n, size=n)
            if curve == "calibration":
                heights.append(np.bincount(cells[rows], minlength=20))
                continue
            counts = np.bincount(rows, minlength=n)
            true, flagged = (counts * labels).cumsum(), counts.cumsum()
            if curve == "ROC":
                false = flagged - true
                heights.append(true[false.searchsorted(GRID * false[-1], "right")] / true[-1])
            else:
                places = true.searchsorted(GRID * true[-1])
                heights.append(true[places] / flagged[places])
        if curve == "calibration":
            tables = np.reshape(heights, (-1, 10, 2))
            heights = tables[..., 1] / tables.sum(axis=2)
        return np.quantile(heights, [0.025, 0.975], axis=0)

    return band


def arch_blocks(x, n_resamples, threads):
    from arch.bootstrap import CircularBlockBootstrap, optimal_block_length

    def interval():
        length = int(np.ceil(optimal_block_length(x)["circular"].iloc[0]))
        return CircularBlockBootstrap(length, x, seed=0).conf_int(np.mean, n_resamples, "percentile")

    return interval


def fastbag_permutations(name, kind, x, y, n_resamples, threads):
    keywords = {"permutation_type": kind, "n_resamples": n_resamples, "random_state": 0, "n_jobs": threads}
    return partial(fb.permutation_test, (x, y), name, **keywords)


def scipy_permutations(name, kind, x, y, n_resamples, threads):
    """Vectorised, in batches that stay in the cache. A correlation permutes only one of the arrays."""
    from scipy import stats

    def difference(x, y, axis):
        return getattr(np, name)(x, axis=axis) - getattr(np, name)(y, axis=axis)

    def correlation(y, axis):
        return stats.pearsonr(x, y, axis=axis).statistic

    data, statistic = ((y,), correlation) if kind == "pairings" else ((x, y), difference)
    keywords = {"permutation_type": kind, "n_resamples": n_resamples, "batch": 2**17 // len(x) + 1, "rng": 0}
    return partial(stats.permutation_test, data, statistic, **keywords)


def contest(family, name, make_data, n_resamples, ways):
    def enter(way, threads):
        return way(*make_data(), n_resamples, threads)

    entrants = {library: partial(enter, way) for library, way in ways.items()}
    return Contest(family, f"{name}, {n_resamples:,} resamples", entrants, "ms a call", 1)


CONTESTS = [
    *(
        contest(
            "permutation tests",
            f"{name}, {kind}, n = {n:,}",
            partial(make_pairs, n),
            n_resamples,
            {
                "fastbag": partial(fastbag_permutations, name, kind),
                "SciPy": partial(scipy_permutations, name, kind),
            },
        )
        for name, kind in [
            ("mean", "independent"),
            ("median", "independent"),
            ("mean", "samples"),
            ("pearson", "pairings"),
        ]
        for n, n_resamples in [(7, 9999), (30, 9999), (20_000, 199)]
    ),
    *(
        contest(
            "wild bootstrap",
            f"{n:,} x {n_columns}, {f'{n_groups} groups' if n_groups else 'by row'}",
            partial(make_regression, n, n_columns, n_groups),
            9999,
            {"fastbag": fastbag_wild, "wildboottest": wildboottest},
        )
        for n, n_columns, n_groups in [(1000, 3, 20), (10_000, 10, 50), (200_000, 10, 300), (1000, 4, None)]
    ),
    *(
        contest(
            "fixed effects",
            f"{n:,} rows, {n_states:,} states x {n_years} years",
            partial(make_panel, n, n_states, n_years),
            9999,
            {"fastbag": fastbag_absorbed, "pyfixest and wildboottest": pyfixest_absorbed},
        )
        for n, n_states, n_years in [
            (550, 50, 11),
            (6000, 300, 20),
            (100_000, 1000, 300),
        ]
    ),
    *(
        contest(
            "Spearman's correlation",
            f"n = {n:,}",
            partial(make_pairs, n),
            n_resamples,
            {"fastbag": partial(fastbag, "spearman"), "SciPy": scipy_spearman},
        )
        for n, n_resamples in [(50, 9999), (10_000, 500), (300_000, 20)]
    ),
    *(
        contest(
            "bands for curves",
            f"{curve}, n = {n:,}",
            partial(make_scores, n),
            n_resamples,
            {"fastbag": partial(fastbag, statistic), "NumPy, sorted once": partial(numpy_band, curve)},
        )
        for curve, statistic in CURVES.items()
        for n, n_resamples in [(500, 2000), (50_000, 500)]
    ),
    *(
        contest(
            "blocks of automatic length",
            f"mean, n = {n:,}",
            partial(make_series, n),
            2000,
            {"fastbag": partial(fastbag, "mean", scheme=fb.Blocks()), "arch": arch_blocks},
        )
        for n in (200, 100_000)
    ),
]
