"""The length of a block, by the rule of Politis and White (2004) as Patton, Politis and White (2009) correct it.

The rule balances the bias that short blocks give the variance of a mean against the noise that long ones give it.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..inputs.parameters import check_choice
from ..inputs.rows import as_floats, check_finite
from ..inputs.training import Training
from .units import Units

Kind = Literal["circular", "moving", "stationary"]
KINDS = "circular", "moving", "stationary"

FEWEST_TO_CHOOSE = 11
MOST_CLASSES = 16  # Of a target. The commonest stand for the rest.
LASTING_CORRELATION = 0.3


class Choice(NamedTuple):
    length: int | float
    is_persistent: bool  # Whether some series is still correlated at the longest lag that the rule reads.


def block_length(series: ArrayLike, kind: Kind = "circular") -> int | float:
    """Choose the length of the blocks in which to resample a time series.

    It is the rule of Politis and White, which ``Blocks("auto")`` follows in a model, and at least doubles for an
    interval. Call it to get a length for `counts` or `indices`, which see no data.

    Parameters
    ----------
    series : array-like of shape (n_rows,) or (n_rows, n_series)
        At least 11 rows, in time order. Of several series, the one that needs the longest blocks decides.
    kind : {"circular", "moving", "stationary"}, default "circular"
        The kind of `Blocks` that the length is for.

    Returns
    -------
    int or float
        The length, rounded up. For stationary blocks it is a mean length, rounded to one decimal.

    Raises
    ------
    ValueError
        If the series is too short or has missing or infinite values, or `kind` is none of the three.
    TypeError
        If the series does not hold numbers.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> noise = np.random.default_rng(0).normal(size=1000)
    >>> fb.block_length(noise) < 5 < fb.block_length(np.convolve(noise, np.ones(10)))
    True
    """
    check_choice("kind", kind, KINDS)
    values = as_floats("series", series)
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(
            f"series must be a vector, or a matrix with one in each column, got shape {values.shape}"
        )
    check_finite("series", values)
    return choose_length(np.atleast_2d(values.T), Units(len(values), None, None, None), kind).length


def choose_length(series: Iterable[Floats], units: Units, kind: str) -> Choice:
    """The longest that any of the series needs. Each has a value for each unit, and strata are pooled."""
    n, shortest = units.n_units, int(units.stratum_sizes.min())
    if shortest < FEWEST_TO_CHOOSE:
        raise ValueError(
            f'Blocks("auto") needs at least {FEWEST_TO_CHOOSE} {"rows" if units.groups is None else "groups"} in a '
            f"series to choose a length from, got {shortest}. Give the length yourself"
        )
    n_quiet = max(5, int(math.log10(n)))
    most_lags = math.ceil(math.sqrt(shortest)) + n_quiet
    ratio, is_persistent = 0.0, False
    for values in series:
        if (deviations := _deviations(values, units, most_lags)).any():
            covariances, window = _autocovariances(deviations, n, n_quiet, most_lags)
            lags = np.arange(1, window + 1)
            tapered = 2 * np.minimum(2 - 2 * lags / window, 1) * covariances[lags]
            ratio = max(ratio, abs((lags * tapered).sum()) / max(abs(covariances[0] + tapered.sum()), 1e-300))
            is_persistent |= window == most_lags and covariances[-1] > LASTING_CORRELATION * covariances[0]
    best = float(ratio) ** (2 / 3) * (n if kind == "stationary" else 1.5 * n) ** (1 / 3)
    best = min(max(best, 1), math.ceil(min(3 * math.sqrt(n), shortest / 3)))
    return Choice(round_length(best, kind), bool(is_persistent))


def round_length(length: float, kind: str) -> int | float:
    return round(length, 1) if kind == "stationary" else math.ceil(length)


def _deviations(values: Floats, units: Units, gap: int) -> Floats:
    """With zeros between the strata, so that no lag spans two."""
    return np.insert(centre_in_strata(values, units), units.bounds[1:-1].repeat(gap), 0)


def centre_in_strata(values: Floats, units: Units) -> Floats:
    """The deviations from each stratum's mean, in units of about the largest value."""
    values = np.ldexp(values, -math.frexp(np.abs(values).max())[1])
    values -= units.of_strata(values[units.bounds[:-1]])  # A constant is then exactly 0.
    values -= units.of_strata(np.add.reduceat(values, units.bounds[:-1]) / units.stratum_sizes)
    return values


def _autocovariances(x: Floats, n: int, n_quiet: int, most_lags: int) -> tuple[Floats, int]:
    """Sums of lagged products, and the window: twice the lag from which `n_quiet` in a row are insignificant."""
    products = [np.einsum("i,i", x, x)]
    # Correlations are scaled by the squares of the overlapping parts, as in arch.
    later, earlier = (
        np.maximum(products[0] - (end[: most_lags + 1] ** 2).cumsum(), 0) for end in (x, x[::-1])
    )
    bounds = 2 * np.sqrt(math.log10(n) / n * later * earlier)
    last_loud, window = 0, most_lags
    while (lag := len(products)) <= window:
        products.append(np.einsum("i,i", x[lag:], x[:-lag]))
        if lag <= last_loud + n_quiet and abs(products[lag]) >= bounds[lag]:
            last_loud = lag
        if lag == last_loud + n_quiet < most_lags:
            window = min(2 * (last_loud + 1), most_lags)
    return np.array(products), window


def total_deviations(values: Array, units: Units, weight: Floats | None) -> Floats:
    """What each unit adds to the error of the rows' weighted mean."""
    values = values - values[0] if values.dtype.kind == "f" else values.astype(float)
    deviations = values - np.average(values, weights=weight)
    return units.total(deviations if weight is None else weight * deviations)


def flag_classes(codes: Array) -> Iterator[Array]:
    """A series for each common class, which says where it occurs."""
    return map(codes.__eq__, np.argsort(-np.bincount(codes.astype(np.intp)), kind="stable")[:MOST_CLASSES])


def series_of_targets(training: Training, units: Units) -> Iterator[Floats]:
    for target in np.atleast_2d(training.targets.T):
        for values in [target] if training.classes is None else flag_classes(target):
            yield total_deviations(values, units, training.weights)
