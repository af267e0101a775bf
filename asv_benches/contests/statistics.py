"""Bootstrap statistics. Each entrant returns a 95% percentile interval unless the contest says otherwise."""

from functools import partial

import numpy as np

import fastbag as fb

from ..contest import Contest

RESAMPLES = {50: 9999, 10_000: 2000, 1_000_000: 100}
BLOCK = 10


def make_data(job, n):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=n)
    if job == "correlation":
        return x, x + rng.normal(size=n)
    if job == "AUC":
        y = np.arange(n) % 3 == 0
        return y, y + rng.normal(size=n)
    return (x,)


def fastbag(job, data, n_resamples, threads, method="percentile", **keywords):
    statistic = {"correlation": "pearson", "AUC": "auc", "block mean": "mean"}.get(job, job)
    if job == "block mean":
        keywords["scheme"] = fb.Blocks(BLOCK, "moving")
    return lambda: fb.bootstrap(
        data, statistic, n_resamples=n_resamples, method=method, random_state=0, n_jobs=threads, **keywords
    )


def scipy(job, data, n_resamples, threads, method="percentile"):
    from scipy import stats

    batch = max(2**20 // len(data[0]), 1)
    return lambda: stats.bootstrap(
        data, getattr(np, job), n_resamples=n_resamples, batch=batch, method=method, rng=0
    )


def foostrap(job, data, n_resamples, threads):
    from foostrap import foostrap

    return partial(
        foostrap,
        np.column_stack(data) if job == "correlation" else data[0],
        statistic={"median": "quantile", "correlation": "pearson"}.get(job, job),
        boot_samples=n_resamples,
        ci_method="percentile",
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
    n_units = n * n_resamples if unit == "ns a draw" else 1
    return Contest(family, f"{job}, n = {n:,}, {n_resamples:,} resamples", entrants, unit, n_units)


def with_design(keyword, job, data, n_resamples, threads):
    n, rng = len(data[0]), np.random.default_rng(1)
    values = {
        "groups": rng.integers(n // 5, size=n),
        "strata": rng.integers(4, size=n),
        "draw_weight": rng.exponential(size=n),
    }
    return fastbag(job, data, n_resamples, threads, **{keyword: values[keyword]})


# Beside fastbag's plain call, these are its own other settings, so a ratio is what the setting costs.
BCA = {"fastbag": fastbag, "BCa": partial(fastbag, method="BCa")}
DESIGNS = {"fastbag": fastbag, **{k: partial(with_design, k) for k in ("groups", "strata", "draw_weight")}}
SMALL_CALL = {"fastbag": partial(fastbag, method="BCa"), "SciPy": partial(scipy, method="BCa")}

CONTESTS = [
    *(
        contest("bootstrap", job, n, n_resamples, {"fastbag": fastbag, **peers})
        for job, peers in PEERS.items()
        for n, n_resamples in RESAMPLES.items()
    ),
    contest("small BCa call", "mean", 30, 1000, SMALL_CALL, "µs a call"),
    contest("many replicates", "mean", 100, 10_000_000, {"fastbag": partial(fastbag, method="BCa")}),
    *(contest("cost of BCa", job, n, 2000, BCA) for job in ("mean", "median", "AUC") for n in RESAMPLES),
    *(contest("cost of a design", "mean", n, max(b, 2000), DESIGNS) for n, b in RESAMPLES.items()),
]
