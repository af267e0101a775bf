"""How often intervals cover the true value: `python -m asv_benches.studies.coverage --help`."""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import fastbag as fb

METHODS = "percentile", "basic", "normal", "BC", "BCa", "studentized"
CLUSTERS = np.repeat(np.arange(40), 10)


@dataclass(frozen=True)
class Case:
    data: str
    design: str
    simulate: Callable[[np.random.Generator], object]
    statistic: str
    truth: float
    keywords: dict = field(default_factory=dict)
    methods: tuple[str, ...] = METHODS


def lognormal(n):
    return lambda rng: rng.lognormal(size=n)


def correlated(rng):
    x, noise = rng.normal(size=(2, 30))
    return x, 0.6 * x + 0.8 * noise


def clustered(rng):
    """Half of the variance is shared within a cluster."""
    return rng.normal(size=CLUSTERS[-1] + 1)[CLUSTERS] + rng.normal(size=len(CLUSTERS))


def autoregressive(rng):
    # A moving average of 60 terms: the next would weigh 0.6 ** 60.
    return np.convolve(rng.normal(size=1059), 0.6 ** np.arange(60), "valid")


CASES = [
    Case("Lognormal, 25 rows", "rows", lognormal(25), "mean", math.exp(0.5)),
    Case("Lognormal, 200 rows", "rows", lognormal(200), "mean", math.exp(0.5)),
    Case("Lognormal, 51 rows", "rows", lognormal(51), "median", 1),
    Case("Normal pairs, 30 rows", "rows", correlated, "pearson", 0.6),
    Case("40 clusters of 10", "rows (wrong)", clustered, "mean", 0),
    Case("40 clusters of 10", "`groups=`", clustered, "mean", 0, {"groups": CLUSTERS}),
    Case("AR(1) at 0.6, 1,000 rows", "rows (wrong)", autoregressive, "mean", 0),
    *(
        Case("AR(1) at 0.6, 1,000 rows", label, autoregressive, "mean", 0, {"scheme": scheme}, METHODS[:4])
        for label, scheme in {
            "circular blocks of 20": fb.Blocks(20),
            "moving blocks of 20": fb.Blocks(20, "moving"),
            "stationary blocks of 15": fb.Blocks(15, "stationary"),
        }.items()
    ),
]


def coverage(case, level, n_datasets, n_resamples):
    """The share of simulated data sets on which each method's interval holds the truth."""
    rng, hits = np.random.default_rng(0), dict.fromkeys(case.methods, 0)
    for seed in range(n_datasets):
        result = fb.bootstrap(
            case.simulate(rng), case.statistic, n_resamples=n_resamples, random_state=seed, **case.keywords
        )
        for method in case.methods:
            low, high = result.interval(level, method)
            hits[method] += bool(low <= case.truth <= high)
    return {method: n / n_datasets for method, n in hits.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--level", type=float, default=0.95, help="nominal coverage")
    parser.add_argument("--datasets", type=int, default=2000, help="data sets to simulate in each case")
    parser.add_argument("--resamples", type=int, default=999)
    options = parser.parse_args()
    error = math.sqrt(options.level * (1 - options.level) / options.datasets)
    print(f"Nominal {options.level:.0%}; each figure has a standard error of about {error:.1%}.\n")
    print("| Data | Statistic | Drawn by |", " | ".join(METHODS), "|")
    print("|---" * (3 + len(METHODS)) + "|")
    for case in CASES:
        shares = coverage(case, options.level, options.datasets, options.resamples)
        cells = (f"{100 * shares[method]:.1f}" if method in shares else "" for method in METHODS)
        print(f"| {case.data} | {case.statistic} | {case.design} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
