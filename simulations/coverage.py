"""How often intervals cover the true value: `python -m simulations.coverage --help`."""

import argparse
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import numba
import numpy as np

import fastbag as fb

METHODS = "percentile", "expanded", "basic", "normal", "BC", "BCa", "studentized"
SUMS = (
    "mean",
    "sum",
    "var",
    "std",
    "ratio",
    "pearson",
    "ols",
    "accuracy",
    "f1",
    "mse",
    "mae",
    "r2",
    "brier",
    "log_loss",
)
NESTED_CASE = "Median of 51 lognormal values"
NORMAL = NormalDist()
LOGNORMAL_MEAN = math.exp(0.5)


@dataclass(frozen=True)
class Case:
    design: str
    data: str
    simulate: Callable[[np.random.Generator], dict]  # Gives the call's data, and keywords that come with it.
    statistic: object
    truth: float
    keywords: dict
    output: tuple[int, ...] = ()
    is_wrong: bool = False
    applied: Callable | None = None  # A function of the outputs, to which `truth` and `output` then refer.
    is_joint: bool = False  # Whether a band must hold the truth of every output.
    is_test: bool = False  # Whether to count the p-values that accept the truth, and not the intervals.

    def accepts(self, result, level, method):
        if self.is_test:
            is_held = result.p_value(self.truth, method=method, simultaneous=self.is_joint) >= 1 - level
        else:
            is_found = method is None and level == result.confidence_level and not self.is_joint
            low, high = (
                result.confidence_interval
                if is_found
                else result.interval(level, method, simultaneous=self.is_joint)
            )
            is_held = (low <= self.truth) & (self.truth <= high)
        return bool(np.all(is_held if self.is_joint else np.asarray(is_held)[self.output]))


def case(design, data, simulate, statistic, truth, **keywords):
    own = {field.name: keywords.pop(field.name) for field in fields(Case) if field.name in keywords}
    return Case(design, data, simulate, statistic, truth, keywords, **own)


def normal(n):
    return lambda rng: {"data": rng.normal(size=n)}


def lognormal(n):
    return lambda rng: {"data": rng.lognormal(size=n)}


def correlated(n):
    def simulate(rng):
        x, noise = rng.normal(size=(2, n))
        return {"data": (x, 0.6 * x + 0.8 * noise)}

    return simulate


def predictions(rng):
    """The target has a variance of 1, and the errors 0.64."""
    x, y = correlated(200)(rng)["data"]
    return {"data": (y, 0.6 * x)}


def with_gaps(rng):
    table = rng.normal(size=(200, 3))
    return {"data": np.where(rng.random(table.shape) < 0.3, np.nan, table), "nan_policy": "omit"}


def clustered(sizes, is_grouped=True, effect=None):
    """Half of the variance is shared within a cluster."""
    groups = np.repeat(np.arange(len(sizes)), sizes)

    def simulate(rng):
        shared = rng.normal(size=len(sizes)) if effect is None else effect(rng, size=len(sizes))
        return {
            "data": shared[groups] + rng.normal(size=len(groups)),
            "groups": groups if is_grouped else None,
        }

    return simulate


def clustered_line(rng):
    x, noise = clustered([25] * 12)(rng), clustered([25] * 12)(rng)
    return {"data": (x["data"], x["data"] + noise["data"]), "groups": x["groups"]}


def with_labels(rng):
    drawn = clustered([5, 10, 20, 40] * 3)(rng)
    return {"data": (drawn["data"], drawn["groups"]), "groups": drawn["groups"], "paired": True}


def mean_of_group_means(x, labels):
    return (np.bincount(labels, x) / np.bincount(labels)).mean()


def stratified(sizes, spreads=1):
    strata = np.repeat(np.arange(len(sizes)), sizes)
    means = strata - strata.mean()
    return lambda rng: {
        "data": means + np.resize(spreads, len(sizes))[strata] * rng.normal(size=len(strata)),
        "strata": strata,
    }


def survey(rng):
    """Rows with a larger x are chosen less often, and so weigh from 1 to 20. The population's mean is 0."""
    weight = rng.uniform(1, 20, size=4000)
    weight = weight[rng.random(len(weight)) < 0.5 / weight]
    return {"data": (weight - 10.5) / 5 + rng.normal(size=len(weight)), "sample_weight": weight}


def staged_survey(rng):
    drawn = clustered([10] * 30)(rng)
    return drawn | {"strata": drawn["groups"] // 2, "sample_weight": rng.uniform(1, 20, size=300)}


def falling_chances(n_values):
    chances = np.geomspace(1, 0.01, n_values)
    return chances / chances.sum()


def tallied(n, n_values):
    """How often each of the values 0, 1, ... came up."""
    return lambda rng: {
        "data": np.arange(n_values),
        "frequency": rng.multinomial(n, falling_chances(n_values)),
    }


def tallied_mean(n_values):
    return falling_chances(n_values) @ np.arange(n_values)


def rare_events(rng):
    n_events = rng.binomial(10**9, 3e-8)
    return {"data": [0, 1], "frequency": [10**9 - n_events, n_events]}


def series(n):
    # A moving average of 60 terms: the next would weigh 0.6 ** 60.
    return lambda rng: {"data": np.convolve(rng.normal(size=n + 59), 0.6 ** np.arange(60), "valid")}


def panel(rng):
    return {
        "data": np.concatenate([series(250)(rng)["data"] for _ in range(4)]),
        "strata": np.arange(1000) // 250,
    }


def periods(rng):
    groups = np.arange(1500) // 5
    return {"data": series(300)(rng)["data"][groups] + rng.normal(size=1500), "groups": groups}


def classified(n, prevalence, form="score", is_stratified=False):
    """Scores are normal, and higher by 1.5 in the positive class. A score above 1.5 is flagged."""

    def simulate(rng):
        while (y := rng.random(n) < prevalence).sum() < 2:
            pass
        score = 1.5 * y + rng.normal(size=n)
        chance = 1 / (1 + (1 - prevalence) / prevalence * np.exp(1.125 - 1.5 * score))
        data = {
            "score": (y, score),
            "chance": (y, chance),
            "flag": (y, score > 1.5),
            "hit": (y & (score > 1.5), score > 1.5),
        }
        return {"data": data[form], "strata": y if is_stratified else None}

    return simulate


def true_scores(prevalence):
    """By integrating over the score."""
    score, step = np.linspace(-8, 10, 180_000, endpoint=False, retstep=True)
    score += step / 2
    positive, negative = (
        share * np.exp(-((score - mean) ** 2) / 2) * step / math.sqrt(math.tau)
        for share, mean in ((prevalence, 1.5), (1 - prevalence, 0))
    )
    chance, hits, alarms = (
        positive / (positive + negative),
        positive[score > 1.5].sum(),
        negative[score > 1.5].sum(),
    )
    above = positive[::-1].cumsum(), negative[::-1].cumsum()
    return {
        "auc": NORMAL.cdf(1.5 / math.sqrt(2)),
        "average_precision": positive[::-1] @ (above[0] / sum(above)) / prevalence,
        "brier": positive @ (1 - chance),
        "log_loss": -(positive @ np.log(chance) + negative @ np.log1p(-chance)),
        "accuracy": 1 - prevalence + hits - alarms,
        "f1": 2 * hits / (prevalence + hits + alarms),
        "precision": hits / (hits + alarms),
    }


COMMON, RARE = true_scores(0.3), true_scores(0.04)


def variance_component(rng):
    """Each row is a subject that was measured twice. The subjects' own variance is 0.05."""
    return {"data": tuple(math.sqrt(0.05) * rng.normal(size=50) + rng.normal(size=(2, 50))), "paired": True}


def clipped_covariance(x, y, axis):
    products = (x - x.mean(axis, keepdims=True)) * (y - y.mean(axis, keepdims=True))
    return np.maximum(products.sum(axis) / (x.shape[axis] - 1), 0)


@numba.njit
def mean_of_counts(counts, x):
    total = size = 0.0
    for row in range(len(x)):
        total, size = total + counts[row] * x[row], size + counts[row]
    return total / size


def arms(one, other):
    def simulate(rng):
        a, b = one(rng), other(rng)
        return {"a": a.pop("data"), "b": b.pop("data")} | {name: (a[name], b[name]) for name in a}

    return simulate


def two_models(rng):
    drawn = classified(500, 0.04, is_stratified=True)(rng)
    y, score = drawn["data"]
    return {"a": (y, score), "b": (y, score + rng.normal(size=500)), "strata": y, "paired": True}


def correlated_columns(n_rows, n_columns, correlation):
    def simulate(rng):
        shared, own = rng.normal(size=(n_rows, 1)), rng.normal(size=(n_rows, n_columns))
        return {"data": math.sqrt(correlation) * shared + math.sqrt(1 - correlation) * own}

    return simulate


def segmented(simulate, n_segments, is_stratified=False):
    """Rows are dealt to the segments in turn, so any cluster spans several."""

    def deal(rng):
        drawn = simulate(rng)
        by = np.arange(np.shape(drawn["data"])[-1]) % n_segments
        return drawn | {"by": by} | ({"strata": by} if is_stratified else {})

    return deal


def first_less_second(outputs):
    return outputs[0] - outputs[1]


def first_over_second(outputs):
    return outputs[0] / outputs[1]


rows = partial(case, "`bootstrap`, rows")
by_group = partial(case, "`bootstrap`, `groups=`")
by_stratum = partial(case, "`bootstrap`, `strata=`")
by_class = partial(case, "`bootstrap`, `strata=y`")
by_frequency = partial(case, "`bootstrap`, `frequency=`")
wrongly = partial(case, "`bootstrap`, rows (misuse)", is_wrong=True)
SCHEMES = {
    "Multinomial(0.5)": fb.Multinomial(0.5),
    "Subsample(0.5)": fb.Subsample(0.5),
    "Poisson()": fb.Poisson(),
    "Bayesian()": fb.Bayesian(),
}
BLOCKS = {
    "Blocks(20)": fb.Blocks(20),
    'Blocks(20, "moving")': fb.Blocks(20, "moving"),
    'Blocks(15, "stationary")': fb.Blocks(15, "stationary"),
}

CASES = [
    rows("Mean of 20 normal values", normal(20), "mean", 0),
    rows("Mean of 25 lognormal values", lognormal(25), "mean", LOGNORMAL_MEAN),
    rows("Mean of 200 lognormal values", lognormal(200), "mean", LOGNORMAL_MEAN),
    rows("Sum of 200 normal values", normal(200), "sum", 0),
    rows("Variance of 200 normal values", normal(200), "var", 1),
    rows("Standard deviation of 200 normal values", normal(200), "std", 1),
    rows(NESTED_CASE, lognormal(51), "median", 1),
    rows("0.9 quantile of 200 normal values", normal(200), fb.quantile(0.9), NORMAL.inv_cdf(0.9)),
    rows("Trimmed mean of 50 normal values", normal(50), fb.trimmed_mean(0.2), 0),
    rows("Correlation of 30 pairs", correlated(30), "pearson", 0.6),
    rows("OLS slope of 100 pairs", correlated(100), "ols", 0.6, output=(1,)),
    rows("MSE of 200 predictions", predictions, "mse", 0.64),
    rows("MAE of 200 predictions", predictions, "mae", 0.8 * math.sqrt(2 / math.pi)),
    rows("R² of 200 predictions", predictions, "r2", 0.36),
    *(
        rows(f"{title}, 30% positives in 300", classified(300, 0.3, form), name, COMMON[name])
        for title, name, form in (
            ("AUC", "auc", "score"),
            ("Average precision", "average_precision", "score"),
            ("Accuracy", "accuracy", "flag"),
            ("F1", "f1", "flag"),
            ("Log loss", "log_loss", "chance"),
        )
    ),
    rows("AUC, 4% positives in 500", classified(500, 0.04), "auc", RARE["auc"]),
    rows("Brier score, 4% positives in 500", classified(500, 0.04, "chance"), "brier", RARE["brier"]),
    rows(
        "Precision as a ratio, 4% positives in 500", classified(500, 0.04, "hit"), "ratio", RARE["precision"]
    ),
    rows(
        "Precision as a ratio, 4% positives in 100", classified(100, 0.04, "hit"), "ratio", RARE["precision"]
    ),
    rows("Mean of a column with gaps, 200 rows", with_gaps, "mean", 0, output=(0,)),
    rows("Mean by `fb.weighted`, 200 normal values", normal(200), fb.weighted(mean_of_counts), 0),
    rows("Variance component near 0, clipped, 50 rows", variance_component, clipped_covariance, 0.05),
    wrongly("Mean of 40 clusters of 10", clustered([10] * 40, False), "mean", 0),
    *(by_group(f"Mean of {k} clusters of 25", clustered([25] * k), "mean", 0) for k in (3, 7, 8, 40)),
    by_group("Mean of 8 clusters of 5 to 100", clustered([5, 5, 10, 10, 20, 30, 60, 100]), "mean", 0),
    by_group(
        "Mean of 8 skewed clusters of 25",
        clustered([25] * 8, effect=np.random.Generator.exponential),
        "mean",
        1,
    ),
    by_group("Median of 8 clusters of 25", clustered([25] * 8), "median", 0),
    by_group("OLS slope of 12 clusters of 25", clustered_line, "ols", 1, output=(1,)),
    by_group("Python mean of 12 group means", with_labels, mean_of_group_means, 0),
    by_stratum("Mean of 30 strata of 2", stratified([2] * 30), "mean", 0),
    by_stratum("Mean of 4 strata of 2", stratified([2] * 4), "mean", 0),
    by_stratum("Mean of 4 wide and 96 narrow values", stratified([4, 96], [20, 1]), "mean", 0),
    by_class("AUC, 4% positives in 500", classified(500, 0.04, "score", True), "auc", RARE["auc"]),
    by_class("AUC, 4% positives in 100", classified(100, 0.04, "score", True), "auc", RARE["auc"]),
    case(
        "`bootstrap`, `strata=y` (misuse)",
        "Brier score, 4% positives in 500",
        classified(500, 0.04, "chance", True),
        "brier",
        RARE["brier"],
        is_wrong=True,
        method="BCa",  # The default refuses it.
    ),
    case("`bootstrap`, `sample_weight=`", "Mean of a survey with weights of 1 to 20", survey, "mean", 0),
    case(
        "`bootstrap`, weights, groups and strata", "Mean of 15 strata of 2 clusters", staged_survey, "mean", 0
    ),
    by_frequency(
        "Mean of 10⁹ observations on 1,000 values", tallied(10**9, 1000), "mean", tallied_mean(1000)
    ),
    by_frequency("Rate of about 30 events in 10⁹", rare_events, "mean", 3e-8),
    *(
        case(f"`bootstrap`, `{name}`{design}", data, simulate, "mean", truth, scheme=scheme)
        for name, scheme in SCHEMES.items()
        for design, data, simulate, truth in (
            ("", "Mean of 100 normal values", normal(100), 0),
            (", `groups=`", "Mean of 8 clusters of 25", clustered([25] * 8), 0),
            (", `strata=`", "Mean of 10 strata of 4", stratified([4] * 10), 0),
            (
                ", `frequency=`",
                "Mean of 2,000 observations on 20 values",
                tallied(2000, 20),
                tallied_mean(20),
            ),
        )
        if (name, design) != ("Poisson()", ", `strata=`")
    ),
    case(
        "`bootstrap`, `Bayesian()`", "Mean of 20 normal values", normal(20), "mean", 0, scheme=fb.Bayesian()
    ),
    case(
        "`bootstrap`, `Subsample(20)`",
        "Maximum of 500 uniform values",
        lambda rng: {"data": rng.random(500)},
        fb.quantile(1),
        1,
        scheme=fb.Subsample(20),
    ),
    wrongly("Mean of an AR(1) series at 0.6, 1,000 rows", series(1000), "mean", 0),
    *(
        case(
            f"`bootstrap`, `{name}`", f"Mean of that series, {n:,} rows", series(n), "mean", 0, scheme=scheme
        )
        for name, scheme in BLOCKS.items()
        for n in (1000, 100)
    ),
    case(
        "`bootstrap`, `Blocks(20)`, `strata=`",
        "Mean of 4 such series of 250",
        panel,
        "mean",
        0,
        scheme=fb.Blocks(20),
    ),
    case(
        "`bootstrap`, `Blocks(20)`, `groups=`",
        "Mean of 300 periods of 5 rows",
        periods,
        "mean",
        0,
        scheme=fb.Blocks(20),
    ),
    case(
        "`compare`, rows",
        "Difference of means, 50 and 100 normal values",
        arms(normal(50), normal(100)),
        "mean",
        0,
    ),
    case(
        "`compare`, rows",
        "Ratio of medians, 100 lognormal values each",
        arms(lognormal(100), lognormal(100)),
        "median",
        1,
        contrast="ratio",
    ),
    case(
        "`compare`, `groups=`",
        "Difference of means, 4 and 12 clusters",
        arms(clustered([25] * 4), clustered([25] * 12)),
        "mean",
        0,
    ),
    case(
        "`compare`, `frequency=`",
        "Ratio of rates, about 30 events each",
        arms(rare_events, rare_events),
        "mean",
        1,
        contrast="ratio",
    ),
    case(
        "`compare`, paired, `strata=y`",
        "Difference in AUC, 4% positives in 500",
        two_models,
        "auc",
        RARE["auc"] - NORMAL.cdf(0.75),
    ),
]

by_segment = partial(case, "`by=`", output=(0,))
band = partial(case, "`simultaneous=True`", is_joint=True, output=(0,))
tested = partial(case, "`p_value`", is_test=True)
DECILES = np.arange(1, 10) / 10

CASES += [
    by_segment("Mean of a segment of 8 normal values", segmented(normal(80), 10), "mean", 0),
    by_segment("Mean of a segment of 8, also a stratum", segmented(normal(80), 10, True), "mean", 0),
    by_segment("Median of a segment of 50 lognormal values", segmented(lognormal(200), 4), "median", 1),
    by_segment("Mean of a segment that 10 clusters span", segmented(clustered([12] * 10), 3), "mean", 0),
    by_segment(
        "AUC of a segment of 200, 30% positives", segmented(classified(600, 0.3), 3), "auc", COMMON["auc"]
    ),
    by_segment(
        "Mean of every 7th of 1,000 rows in time, `Blocks(20)`",
        segmented(series(1000), 7),
        "mean",
        0,
        scheme=fb.Blocks(20),
    ),
    by_segment(
        "`compare`, segments of 10 and 30 values",
        arms(segmented(normal(40), 4), segmented(normal(120), 4)),
        "mean",
        0,
    ),
    case(
        "`apply`",
        "Standard deviation over mean, 200 gamma values",
        lambda rng: {"data": rng.gamma(16, size=200)},
        ["std", "mean"],
        0.25,
        applied=first_over_second,
    ),
    case(
        "`apply`",
        "Interquartile range of 100 normal values",
        normal(100),
        [fb.quantile(0.75), fb.quantile(0.25)],
        2 * NORMAL.inv_cdf(0.75),
        applied=first_less_second,
    ),
    case(
        "`apply`, `groups=`",
        "Exponential of the mean of 8 clusters",
        clustered([25] * 8),
        "mean",
        1,
        applied=np.exp,
    ),
    case(
        "`apply`, `by=`",
        "Difference of two segments of 10 values",
        segmented(normal(100), 10),
        "mean",
        0,
        applied=first_less_second,
    ),
    case(
        "`apply`, `by=`, `groups=`",
        "Difference of two segments that 10 clusters span",
        segmented(clustered([12] * 10), 3),
        "mean",
        0,
        applied=first_less_second,
    ),
    band("Means of 10 columns correlated at 0.7, 200 rows", correlated_columns(200, 10, 0.7), "mean", 0),
    band(
        "Nine deciles of 500 normal values",
        normal(500),
        [fb.quantile(q) for q in DECILES],
        np.vectorize(NORMAL.inv_cdf)(DECILES),
    ),
    band("Means of 20 segments of 30 normal values", segmented(normal(600), 20), "mean", 0),
    band("Means of 4 segments that 12 clusters span", segmented(clustered([12] * 12), 4), "mean", 0),
    *(
        band(
            f"Means of 10 segments of {n:,} lognormal values",
            segmented(lognormal(10 * n), 10),
            "mean",
            LOGNORMAL_MEAN,
        )
        for n in (100, 1000)
    ),
    band("Medians of 10 segments of 100 lognormal values", segmented(lognormal(1000), 10), "median", 1),
    tested("Mean of 200 normal values", normal(200), "mean", 0),
    tested("Mean of 8 clusters of 25, `groups=`", clustered([25] * 8), "mean", 0),
    tested("Mean of 1,000 rows in time, `Blocks(20)`", series(1000), "mean", 0, scheme=fb.Blocks(20)),
    tested(
        "Ratio of medians, 100 lognormal values each",
        arms(lognormal(100), lognormal(100)),
        "median",
        1,
        contrast="ratio",
    ),
    tested(
        "Any of 5 segments of 40, `simultaneous=True`",
        segmented(normal(200), 5),
        "mean",
        0,
        is_joint=True,
        output=(0,),
    ),
]


def regression(sizes, is_by_treatment=False):
    """The slope is 1. Half of the variance of the errors, and of x unless it is a treatment, is shared."""

    def simulate(rng):
        noise = clustered(sizes)(rng)
        x = noise["groups"] % 2 if is_by_treatment else clustered(sizes)(rng)["data"]
        return {"data": (x, x + noise["data"]), "groups": noise["groups"]}

    return simulate


def unequal_errors(rng):
    x = rng.lognormal(sigma=0.5, size=50)
    return {"data": (x, x + x * rng.normal(size=50))}


def line_in_time(rng):
    x, noise = (series(1000)(rng)["data"] for _ in range(2))
    return {"data": (x, x + noise)}


def calibrated(rng):
    risk = rng.random(1000)
    return {"data": (rng.random(1000) < risk, risk)}


def patients(rng):
    """Each has five rows of one class, and half of the variance of their scores is shared."""
    drawn = clustered([5] * 200)(rng)
    y = (rng.random(200) < 0.3)[drawn["groups"]]
    return {"data": (y, 1.5 * y + drawn["data"] / math.sqrt(2)), "groups": drawn["groups"]}


def wild(design, data, simulate, *arguments, **keywords):
    keywords = {"truth": np.array([0, 1]), "output": (1,), "scheme": fb.Wild(*arguments)} | keywords
    return case(design, data, simulate, "ols", **keywords)


def true_hit_rates(rates):
    return np.array([NORMAL.cdf(1.5 + NORMAL.inv_cdf(rate)) for rate in rates])


def true_precisions(recalls):
    alarms = np.array([NORMAL.cdf(NORMAL.inv_cdf(recall) - 1.5) for recall in recalls])
    return 0.3 * recalls / (0.3 * recalls + 0.7 * alarms)


UNEQUAL = regression([5, 5, 10, 10, 20, 30, 60, 100], is_by_treatment=True)
RATES = np.arange(1, 20) / 20
ROC = fb.roc_curve(fpr=RATES), true_hit_rates(RATES)
CURVES = {
    "`roc_curve`": ("30% positives in 1,000", classified(1000, 0.3), *ROC),
    "`roc_curve`, `groups=`": ("200 patients with 5 rows each", patients, *ROC),
    "`precision_recall_curve`": (
        "30% positives in 1,000",
        classified(1000, 0.3),
        fb.precision_recall_curve(recall=RATES),
        true_precisions(RATES),
    ),
    "`calibration_curve`": (
        "10 bins of 1,000 uniform risks",
        calibrated,
        fb.calibration_curve(strategy="uniform"),
        np.arange(0.5, 10) / 10,
    ),
}
automatic = partial(case, '`bootstrap`, `Blocks("auto")`', scheme=fb.Blocks())

CASES += [
    rows("Spearman's correlation of 50 pairs", correlated(50), "spearman", 6 / math.pi * math.asin(0.3)),
    automatic("Mean of that series, 1,000 rows", series(1000), "mean", 0),
    automatic("Mean of that series, only 100 rows", series(100), "mean", 0),
    automatic("OLS slope of two such series, 1,000 rows", line_in_time, "ols", 1, output=(1,)),
    wild("`Wild()`", "Slope of 50 rows, with errors that grow with x", unequal_errors),
    wild("`Wild()`, `groups=`", "Slope of 12 clusters of 25", regression([25] * 12)),
    wild(
        "`Wild()`, `groups=`, `p_value`",
        "Treatment of 6 of 12 clusters of 25",
        regression([25] * 12, True),
        is_test=True,
    ),
    wild(
        "`Wild()`, `groups=`, `simultaneous=True`",
        "Line of 12 clusters of 25",
        regression([25] * 12),
        is_joint=True,
    ),
    wild('`Wild("webb")`, `groups=`', "Slope of 8 clusters of 25", regression([25] * 8), "webb"),
    wild('`Wild("mammen")`, `groups=`', "Slope of 40 clusters of 25", regression([25] * 40), "mammen"),
    wild(
        '`Wild("webb")`, `groups=`', "Treatment of 4 of 8 clusters of 25", regression([25] * 8, True), "webb"
    ),
    wild(
        '`Wild("webb", jackknife=False)`, `groups=` (named)',
        "Treatment of 4 of 8 clusters of 5 to 100",
        UNEQUAL,
        "webb",
        False,
    ),
    wild(
        '`Wild("webb")`, `groups=`',
        "Treatment of 4 of 8 clusters of 5 to 100",
        UNEQUAL,
        "webb",
    ),
    *(
        wild(
            f"`Wild({option})`, `groups=`{' (named)' * bool(option)}",
            "Slope of 19 clusters of 10 and one of 200",
            regression([10] * 19 + [200]),
            "rademacher",
            jackknife,
        )
        for option, jackknife in (("jackknife=False", False), ("", None))
    ),
    *(
        case(design + ", `simultaneous=True`" * is_joint, *curve, output=(3,), is_joint=is_joint)
        for design, curve in CURVES.items()
        for is_joint in (False, True)
    ),
]


class Outcome(NamedTuple):
    default: float  # Its coverage.
    coverage: dict[str, float]  # Of each method that the design accepts.
    error_ratio: float  # The root mean square of the standard errors, over the estimates' true spread.


def study(case, level, n_datasets, n_resamples, methods=METHODS):
    """Simulate data sets. One on which the statistic itself is undefined has no interval, and is drawn again."""
    rng, results = np.random.default_rng(0), []
    hits, n_undefined = {}, 0
    is_nested = case.statistic not in SUMS or case.applied or "by" in case.simulate(np.random.default_rng(0))
    if is_nested and case.data != NESTED_CASE:  # A nested bootstrap of each would take hours.
        methods = [method for method in methods if method != "studentized"]
    with warnings.catch_warnings(action="ignore", category=fb.UndefinedReplicatesWarning):
        while len(results) < n_datasets:
            given = case.simulate(rng) | case.keywords
            call = fb.bootstrap if "data" in given else fb.compare
            try:
                result = call(
                    statistic=case.statistic, n_resamples=n_resamples, random_state=len(results), **given
                )
            except ValueError as error:
                n_undefined += 1
                if "undefined on the data" in str(error) and n_undefined < n_datasets:
                    continue
                raise
            if case.applied is not None:
                result = result.apply(case.applied, vectorized=True)
            if not results:
                hits = {method: 0 for method in (None, *methods) if _accepts(result, method)}
            for method in hits:
                hits[method] += case.accepts(result, level, method)
            results.append(np.array([result.estimate, result.standard_error])[:, *case.output])
    estimates, errors = np.transpose(results)
    shares = {method: n / n_datasets for method, n in hits.items()}
    return Outcome(shares.pop(None), shares, math.sqrt(np.mean(errors**2)) / estimates.std(ddof=1))


def _accepts(result, method):
    try:
        result.interval(method=method)
    except ValueError as error:
        if "is not valid with" in str(error) or "unequal shares" in str(error):
            return False
        raise
    return True


def describe(outcome, lists_all, is_test):
    default, others = outcome.default, outcome.coverage
    if is_test:  # Its size.
        default, others = 1 - default, {method: 1 - share for method, share in others.items()}
    if others and not lists_all:
        others = {
            method: others[method] for method in (min(others, key=others.get), max(others, key=others.get))
        }
    listed = ", ".join(f"{method} {share:.1%}" for method, share in others.items())
    return f"**{default:.1%}** ({listed}; error ratio {outcome.error_ratio:.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--level", type=float, default=0.95, help="nominal coverage")
    parser.add_argument("--datasets", type=int, default=2000, help="data sets to simulate in each case")
    parser.add_argument("--resamples", type=int, default=999)
    parser.add_argument("--only", default="", help="run the cases whose row holds this text")
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS, help="beside the default")
    parser.add_argument(
        "--all", action="store_true", help="list every method, not only the lowest and highest"
    )
    options = parser.parse_args()
    error = math.sqrt(options.level * (1 - options.level) / options.datasets)
    print(f"Nominal {options.level:.0%}; each figure has a standard error of about {error:.1%}.\n")
    print("| Call and design | Case | Coverage |\n|---|---|---|")
    for each in CASES:
        if options.only in (title := f"| {each.design} | {each.data} |"):
            outcome = study(each, options.level, options.datasets, options.resamples, options.methods)
            print(title, describe(outcome, options.all, each.is_test), "|", flush=True)


if __name__ == "__main__":
    main()
