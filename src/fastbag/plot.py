"""Pictures of results. Each function draws on a Matplotlib `ax`, by default a new one, and returns it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .diagnostics.baselines import BaselineComparison
from .diagnostics.curves import error_curves
from .diagnostics.seeds import SeedStability
from .diagnostics.tuning import Tuning
from .diagnostics.variance import BiasVariance, variance_of_average
from .estimators.ensemble import Ensemble
from .evaluation.folds import CrossValidation
from .evaluation.result import FEWEST_VOTES, TITLES, PredictionError
from .inputs.parameters import check_integer, check_real
from .inspection.permutation import PermutationImportance
from .statistics.result import BootstrapResult

__all__ = [
    "baselines",
    "bootstrap_distribution",
    "error_estimates",
    "oob_curve",
    "permutation_importance",
    "seed_stability",
    "tuning",
    "variance_law",
    "votes",
]

MOST_CANDIDATES = 25


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("fastbag.plot needs Matplotlib: pip install 'fastbag[plot]'") from error
    return pyplot.subplots(layout="constrained")[1]


def _literal(text: object) -> str:
    """Users' text, which Matplotlib would read as mathematics between dollar signs."""
    return str(text).replace("$", r"\$")


def _expect(value: Any, kind: type, source: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"this plot takes the result of {source}, got {type(value).__name__}")


def _out_of_bag(model: Any, name: str) -> Any:
    if not hasattr(model, name):
        raise ValueError(f"this plot needs an ensemble fitted with oob_score=True, got {model!r}")
    return getattr(model, name)


def _edges(values: Any, step: float | None = None) -> Any:
    """About 50 bins. Values on a lattice get a whole number of its steps in each, or some bins would spike."""
    low, span = values.min(), np.ptp(values)
    if step is None:
        if span <= 1e-12 * abs(low):
            return low + max(abs(low), 1) * np.array([-0.01, 0.01])
        step = span * min(np.median(np.diff(np.unique(((values - low) / span).round(9)))), 0.1)
    width = step * max(math.ceil(span / step / 50), 1)
    return low - step / 2 + width * np.arange(math.ceil((span + step) / width) + 1)


def _dots(ax: Any, labels: Sequence[object], values: Any, reaches: Any, highlighted: Sequence[bool]) -> None:
    """One row for each label, from the top. `reaches` are the bars' lengths to the left and right, or NaN."""
    places = np.arange(len(labels))
    ax.errorbar(values, places, xerr=reaches, fmt="none", ecolor="0.4", capsize=3)
    ax.scatter(values, places, c=["C1" if flag else "C0" for flag in highlighted], zorder=3)
    ax.set_yticks(places, [_literal(label) for label in labels])
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.grid(axis="y", color="0.92")


def oob_curve(
    model: Any, X_test: Any = None, y_test: Any = None, *, single: Any = None, ax: Any = None
) -> Any:
    """Out-of-bag error against the number of members, and with test rows, the test error.

    The level line is the test error of `single`, a fitted model, or by default the mean of the members' own.
    """
    if (X_test is None) != (y_test is None) or (single is not None and X_test is None):
        raise ValueError("pass X_test and y_test together; single needs them too")
    curves = {}
    if X_test is None or hasattr(model, "oob_curve_"):
        curves["out of bag"] = _out_of_bag(model, "oob_curve_")
    if X_test is not None:
        _expect(model, Ensemble, "fitting a forest or bagging")
        curves["test"], level = error_curves(model, X_test, y_test, single)
    ax = _axes(ax)
    for label, curve in curves.items():
        ax.plot(np.arange(1, len(curve) + 1), curve, label=label)
    if X_test is not None:
        label = "one member, test" if single is None else "single model, test"
        ax.axhline(level, color="0.4", linestyle="--", label=label)
    ax.set(xscale="log", xlabel="members", ylabel="error rate" if model._classifies else "mean squared error")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_ylim(bottom=0)
    ax.legend()
    return ax


def variance_law(
    rho: float | BiasVariance, variance: float = 1.0, n_estimators: int = 400, *, ax: Any = None
) -> Any:
    """The variance of an average of 1 to `n_estimators` members, and its floor. Takes `bias_variance`'s result too."""
    if isinstance(rho, BiasVariance):
        variance, rho = rho.member_variance, rho.rho
    rho, variance = check_real("rho", rho), check_real("variance", variance)
    variance_of_average(rho, variance, check_real("n_estimators", n_estimators))  # Checks their ranges.
    sizes, ax = np.geomspace(1, n_estimators, 200), _axes(ax)
    (line,) = ax.plot(sizes, variance_of_average(rho, variance, sizes), label=f"ρ = {rho:.2g}")
    ax.axhline(rho * variance, color=line.get_color(), linestyle=":", label=f"floor {rho * variance:.4g}")
    ax.set(xscale="log", xlabel="members", ylabel="variance of the average")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_ylim(bottom=0, auto=None)
    ax.legend()
    return ax


def votes(result: Any, *, ax: Any = None) -> Any:
    """How many rows had each number of out-of-bag votes, in an ensemble or in `prediction_error`'s result."""
    counts = result.votes if isinstance(result, PredictionError) else _out_of_bag(result, "oob_votes_")
    ax = _axes(ax)
    ax.hist(counts, _edges(counts, 1))
    ax.axvline(counts.mean(), color="C1", label=f"mean {counts.mean():.1f}")
    if counts.min() < FEWEST_VOTES:
        ax.axvline(FEWEST_VOTES, color="0.4", linestyle="--", label=f"{FEWEST_VOTES} votes")
    ax.set(xlabel="votes a row", ylabel="rows")
    ax.locator_params(integer=True)
    ax.legend()
    return ax


def error_estimates(
    result: PredictionError, others: Mapping[str, CrossValidation | float] | None = None, *, ax: Any = None
) -> Any:
    """The figures of `prediction_error`, then any `others`, with standard errors. The one to use stands out."""
    _expect(result, PredictionError, "prediction_error")
    if not isinstance(others, Mapping | None):
        raise TypeError(f"others must be a dict of figures by title, got {others!r}")
    rows = [
        (title, getattr(result, name), result.standard_error if name == "loo_bootstrap" else math.nan)
        for name, title in TITLES.items()
        if name != "no_information" and getattr(result, name) is not None
    ]
    for title, other in (others or {}).items():
        if isinstance(other, CrossValidation):
            rows.append((title, other.error, other.standard_error))
        else:
            rows.append((title, check_real(f"others[{title!r}]", other), math.nan))
    labels, values, errors = zip(*rows, strict=True)
    ax = _axes(ax)
    _dots(ax, labels, values, errors, [label == TITLES[result.recommended] for label in labels])
    ax.set_xlabel(_literal(f"{result.loss} (bars: one standard error)"))
    return ax


def bootstrap_distribution(result: BootstrapResult, index: Any = (), *, ax: Any = None) -> Any:
    """The replicates, the estimate and the interval. Where there are several outputs, `index` chooses one."""
    _expect(result, BootstrapResult, "bootstrap or compare")
    shape, index = result.bootstrap_distribution.shape[:-1], tuple(np.ravel(index).tolist())
    if len(index) != len(shape):
        raise ValueError(f"index must choose one output, of shape {shape}")
    for position, size in zip(index, shape, strict=True):
        check_integer("index", position, low=-size, high=size - 1)
    values = result.bootstrap_distribution[index]
    values, ax = values[np.isfinite(values)], _axes(ax)
    estimate, low, high = (np.asarray(each)[index] for each in (result.estimate, *result.confidence_interval))
    ax.hist(values, _edges(values))
    ends = values.min() if low == -np.inf else low, values.max() if high == np.inf else high
    label = f"{100 * result.confidence_level:g}% {result.method} interval"
    ax.axvspan(*ends, color="C1", alpha=0.2, zorder=0, label=label)
    ax.axvline(estimate, color="black", label=f"estimate {estimate:.4g}")
    name = result.names[index[0] if len(result.names) > 1 else 0]
    ax.set(xlabel=_literal(name), ylabel="resamples")
    ax.legend()
    return ax


def baselines(result: BaselineComparison, *, ax: Any = None) -> Any:
    """The model's loss less each baseline's, with its interval. Those that exclude zero stand out."""
    _expect(result, BaselineComparison, "compare_baselines")
    rows, ax = result.contrasts, _axes(ax)
    labels = [f"{'all' if row.slice is None else row.slice}: {row.baseline}" for row in rows]
    reaches = np.maximum([(row.difference - row.low, row.high - row.difference) for row in rows], 0).T
    is_clear = [row.verdict in ("better", "worse") for row in rows]
    _dots(ax, labels, [row.difference for row in rows], reaches, is_clear)
    ax.axvline(0, color="black", linewidth=1)
    ax.set_xlabel(_literal(f"{result.loss} loss, model less baseline"))
    return ax


def tuning(result: Tuning, *, ax: Any = None) -> Any:
    """The errors of the best candidates, in order."""
    _expect(result, Tuning, "tune")
    shown, ax = list(result.ranking[:MOST_CANDIDATES]), _axes(ax)
    _dots(ax, [result.describe(k) for k in shown], result.errors[shown], None, [k == shown[0] for k in shown])
    ax.set_xlabel(_literal(f"{result.loss}, out of bag"))
    return ax


def permutation_importance(
    result: PermutationImportance, max_features: int = MOST_CANDIDATES, *, ax: Any = None
) -> Any:
    """The most important features, in order. Those that are two standard errors above zero stand out."""
    _expect(result, PermutationImportance, "oob_permutation_importance")
    shown, ax = result.ranking[: check_integer("max_features", max_features, low=1)], _axes(ax)
    means, reaches = result.importances_mean[shown], 2 * result.standard_error[shown]
    _dots(ax, [result.feature_names[k] for k in shown], means, reaches, (means > reaches).tolist())
    ax.axvline(0, color="black", linewidth=1)
    ax.set_xlabel(f"rise in out-of-bag {result.loss} (bars: two standard errors)")
    return ax


def seed_stability(result: SeedStability, *, ax: Any = None) -> Any:
    """The error under each seed, and their mean."""
    _expect(result, SeedStability, "seed_stability")
    ax = _axes(ax)
    _dots(ax, result.seeds, result.errors, None, [False] * len(result.seeds))
    ax.axvline(result.mean, color="0.4", linestyle="--")
    ax.set(xlabel=_literal(result.loss), ylabel="seed")
    return ax
