"""Ways to draw. A scheme holds no data, so it can be an estimator's parameter."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeGuard

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats, Ints
from fastbag_kernels.sampling import frequencies, weighted
from fastbag_kernels.sampling.bayesian import BayesianSampler
from fastbag_kernels.sampling.blocks import BlocksSampler
from fastbag_kernels.sampling.multinomial import MIN_ROWS_FOR_POISSON, MultinomialSampler, PoissonSampler
from fastbag_kernels.sampling.sampler import Sampler
from fastbag_kernels.sampling.subsample import SubsampleSampler, SuccessiveSampler, room_for

from ..docstrings import documented, entries
from ..inputs.categories import locate_labels
from ..inputs.labels import list_labels
from ..inputs.parameters import (
    MAX_DRAWS,
    MAX_ROWS,
    check_choice,
    check_flag,
    check_fraction,
    check_integer,
    check_real,
    is_integer,
)
from ..inputs.training import Training
from ..parallel.launch import interruptibly
from .block_length import KINDS, Kind, choose_length, series_of_targets
from .units import MAX_OBSERVATIONS, Units

# A binomial variate costs about as much as this many single draws.
DRAWS_A_BINOMIAL = 4

SIZE_ERRORS = entries("""
    TypeError
        If `size` is not a number.
    ValueError
        If `size` is not positive, or is too large.
    """)


class Scheme:
    """What a design asks of its scheme."""

    def _for_data(self, units: Units, training: Training | None) -> "Scheme":
        """The same scheme with nothing left to look up: strata go by their codes, and blocks have a length."""
        return self

    def _sizes(self, units: Units) -> Ints:
        """The draws from each stratum. Refuses units that the scheme has no meaning for."""
        return units.stratum_totals

    def _sampler(self, seed: int, units: Units, sizes: Ints) -> Sampler:
        raise NotImplementedError

    def _inclusion(self, units: Units, sizes: Ints) -> Floats:
        """Each unit's chance of being in a resample."""
        raise NotImplementedError


@documented(SIZE_ERRORS)
@dataclass(frozen=True)
class Multinomial(Scheme):
    """Draw rows with replacement. This is the ordinary bootstrap, and the default scheme.

    Parameters
    ----------
    size : int or float, optional
        The number of draws in a resample. An integer is a count, and a float is a multiple of the number of
        rows, which is rounded to at least 1. By default, there are as many draws as rows. With `groups`, it
        counts groups. Strata share it in proportion to their sizes.

    Raises
    ------
    {TypeError, ValueError}

    Examples
    --------
    >>> import fastbag as fb
    >>> fb.counts(10, 3, scheme=fb.Multinomial(0.5)).sum(axis=1)
    array([5, 5, 5])
    """

    size: int | float | None = None

    def __post_init__(self) -> None:
        if self.size is not None:
            _check_size(self.size, MAX_DRAWS)

    def _sizes(self, units: Units) -> Ints:
        return (
            units.stratum_totals if self.size is None else _apportion(self.size, units.stratum_totals, units)
        )

    def _sampler(self, seed: int, units: Units, sizes: Ints) -> Sampler:
        shares = units.shares
        if units.copies is not None:
            if sizes.sum() > DRAWS_A_BINOMIAL * units.n_units:
                return frequencies.BinomialSampler(
                    seed, units.bounds, sizes, units.copies, units.stratum_totals
                )
            shares = units.share_out(units.copies)
        if shares is None:
            return MultinomialSampler(seed, units.bounds, sizes)
        # Two standard deviations short, so that one Poisson start in forty overshoots and is redrawn.
        rates = units.of_strata(np.maximum(sizes - 2 * np.sqrt(sizes), 0) / units.stratum_sizes)
        is_dense = sizes >= np.maximum(MIN_ROWS_FOR_POISSON, units.stratum_sizes // 4)
        return _weighted_sampler(seed, units.bounds, sizes, is_dense, rates * shares, shares)

    def _inclusion(self, units: Units, sizes: Ints) -> Floats:
        chances = (1 if units.shares is None else units.shares) / units.of_strata(units.stratum_sizes)
        return 1 - (1 - chances) ** units.of_strata(sizes)


@documented(SIZE_ERRORS)
@dataclass(frozen=True)
class Balanced(Multinomial):
    """Draw the same number of rows from each stratum, with replacement.

    Use it to make a classifier find a rare class more often. It needs `strata`, and a classifier uses its
    classes unless you pass others. `bootstrap` and `compare` refuse it, because it changes what is estimated.

    Parameters
    ----------
    size : int, float or mapping, optional
        The number of draws from each stratum. An integer is a count, a float is a multiple of the smallest
        stratum's size, and a mapping gives a count for each stratum's label. The default is the smallest
        stratum's size. With `groups`, it counts groups.

    Raises
    ------
    TypeError
        If `size` is neither a number nor a mapping to integers.
    {ValueError}

    Examples
    --------
    >>> import fastbag as fb
    >>> labels = ["rare"] * 2 + ["common"] * 8
    >>> drawn = fb.counts(10, 3, scheme=fb.Balanced(), strata=labels)
    >>> drawn[:, :2].sum(axis=1), drawn[:, 2:].sum(axis=1)
    (array([2, 2, 2]), array([2, 2, 2]))
    """

    size: int | float | Mapping[Any, int] | None = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if isinstance(self.size, Mapping):
            for label, size in self.size.items():
                check_integer(f"size[{label!r}]", size, low=1, high=MAX_DRAWS)
        else:
            super().__post_init__()

    def _for_data(self, units: Units, training: Training | None) -> Scheme:
        if units.stratum_labels is None:
            raise ValueError("Balanced() draws from each stratum: pass strata=, such as the classes")
        if not isinstance(self.size, Mapping):
            return self
        labels = list_labels(units.stratum_labels)
        places, sizes = locate_labels(labels, list(self.size)), list(self.size.values())
        if -1 in places:
            raise ValueError(f"Balanced's size has no entry for the stratum {labels[places.index(-1)]!r}")
        return Balanced({code: int(sizes[place]) for code, place in enumerate(places)})

    def _sizes(self, units: Units) -> Ints:
        if isinstance(self.size, Mapping):
            sizes = np.array(list(self.size.values()))
        else:
            smallest = units.stratum_totals.min(keepdims=True)
            sizes = _apportion(self.size or 1.0, smallest, units).repeat(len(units.stratum_sizes))
        check_integer("the draws from all strata", sum(sizes.tolist()), high=_most_draws(units))
        return sizes


@documented(SIZE_ERRORS)
@dataclass(frozen=True)
class Subsample(Scheme):
    """Draw rows without replacement, so that no resample holds a row twice.

    With `draw_weight`, each draw takes one of the remaining rows, in proportion to its weight.

    Parameters
    ----------
    size : int or float
        The number of rows in a resample. An integer is a count, which the data must be able to supply. A
        float is a fraction of the rows, up to 1.0, and is rounded to at least one row. With `groups`, it
        counts groups. Strata share it in proportion to their sizes.

    Raises
    ------
    {TypeError, ValueError}

    Examples
    --------
    >>> import fastbag as fb
    >>> drawn = fb.counts(10, 3, scheme=fb.Subsample(4))
    >>> drawn.sum(axis=1).tolist(), int(drawn.max())
    ([4, 4, 4], 1)
    """

    size: int | float

    def __post_init__(self) -> None:
        _check_size(self.size, 1.0)

    def _sizes(self, units: Units) -> Ints:
        if self.size > units.n_copies:
            noun = "rows" if units.groups is None else "groups"
            raise ValueError(f"Subsample's size must be at most the {units.n_copies} {noun}, got {self.size}")
        sizes = _apportion(self.size, units.stratum_totals, units)
        if units.shares is not None and (np.add.reduceat(units.shares > 0, units.bounds[:-1]) < sizes).any():
            raise ValueError(f"draw_weight is positive in too few rows to draw {self} without replacement")
        return sizes

    def _sampler(self, seed: int, units: Units, sizes: Ints) -> Sampler:
        if units.copies is not None:
            return frequencies.HypergeometricSampler(
                seed, units.bounds, sizes, units.copies, units.stratum_totals
            )
        if units.shares is None:
            return SubsampleSampler(seed, units.bounds, sizes)
        integer_weights = np.ceil(units.shares * units.of_strata(2.0**61 / units.stratum_sizes))
        return SuccessiveSampler(
            seed, units.bounds, sizes, integer_weights.astype(np.int64), room_for(units.n_units)
        )

    def _inclusion(self, units: Units, sizes: Ints) -> Floats:
        # With unequal weights, this is each stratum's mean.
        return units.of_strata(sizes / units.stratum_sizes)


@dataclass(frozen=True)
class Poisson(Scheme):
    """Give each row an independent Poisson count with a mean of 1.

    Resamples differ in size, so this scheme cannot be combined with `strata`. `draw_weight` scales each
    row's mean count.

    Examples
    --------
    >>> import fastbag as fb
    >>> sizes = fb.counts(100, 1000, scheme=fb.Poisson(), random_state=0).sum(axis=1)
    >>> bool(sizes.min() < 100 < sizes.max())
    True
    """

    def _sizes(self, units: Units) -> Ints:
        if len(units.stratum_sizes) > 1:
            raise ValueError(
                "Poisson() cannot be combined with strata: independent counts cannot keep a stratum's "
                "size. Use Multinomial()"
            )
        return units.stratum_totals

    def _sampler(self, seed: int, units: Units, sizes: Ints) -> Sampler:
        if units.copies is not None:
            return frequencies.PoissonSumSampler(seed, units.copies)
        if units.shares is None:
            return PoissonSampler(seed)
        sizes = np.array([weighted.ANY_SIZE])
        return _weighted_sampler(seed, units.bounds, sizes, np.array([True]), units.shares, units.shares)

    def _inclusion(self, units: Units, sizes: Ints) -> Floats:
        return -np.expm1(-(np.ones(units.n_units) if units.shares is None else units.shares))


@dataclass(frozen=True)
class Bayesian(Scheme):
    """Give every row a random positive weight in place of a count. This is the Bayesian bootstrap.

    The weights follow a flat Dirichlet distribution, and are floats with a mean of 1 in each stratum. No row
    is ever left out, so there are no out-of-bag results. It cannot be combined with `draw_weight`.

    Examples
    --------
    >>> import fastbag as fb
    >>> weights = fb.counts(4, 2, scheme=fb.Bayesian(), random_state=0)
    >>> weights.mean(axis=1).round(6), bool((weights > 0).all())
    (array([1., 1.]), True)
    """

    def _sizes(self, units: Units) -> Ints:
        if units.shares is not None:
            raise ValueError(
                "Bayesian() cannot be combined with draw_weight: it weights every row and draws none. "
                "Use sample_weight"
            )
        return units.stratum_totals

    def _sampler(self, seed: int, units: Units, sizes: Ints) -> Sampler:
        if units.copies is not None:
            return frequencies.GammaSampler(seed, units.bounds, units.copies, units.stratum_totals)
        return BayesianSampler(seed, units.bounds)

    def _inclusion(self, units: Units, sizes: Ints) -> Floats:
        return np.ones(units.n_units)


@dataclass(frozen=True)
class Blocks(Scheme):
    """Draw runs of neighbouring rows, for data in time order.

    A resample is as long as the series, so its last block is cut to fit. With `groups`, the runs are of
    groups, in order of first appearance. Each stratum is a series of its own. It cannot be combined with
    `draw_weight`, or with `frequency` unless there are `groups`.

    Parameters
    ----------
    length : int, float or "auto", default "auto"
        The number of rows in a block, from 1 to the length of the series. For stationary blocks it is the
        mean length, and need not be whole. "auto" applies the rule of `block_length`: to each row's influence
        on the statistic in `bootstrap` and `compare`, and to y in a call that fits models. Those two
        functions at least double any length above 1, up to a third of the series. Calls that see no data,
        such as `counts`, need a number.
    kind : {"circular", "moving", "stationary"}, default "circular"
        Circular blocks wrap from the last row to the first. Moving blocks do not, so they draw the rows near
        the ends less often. Stationary blocks wrap, and their lengths are geometrically distributed.

    Raises
    ------
    TypeError
        If `length` is not a number, or not an integer where it must be.
    ValueError
        If `length` is out of range, or `kind` is none of the three.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> rows = fb.indices(12, 1, scheme=fb.Blocks(4, "moving"))
    >>> np.diff(rows.reshape(3, 4))
    array([[1, 1, 1],
           [1, 1, 1],
           [1, 1, 1]])
    """

    length: Any = "auto"  # A number, in any design.
    kind: Kind = "circular"

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, KINDS)
        if isinstance(self.length, str):
            if self.length != "auto":
                raise ValueError(f"length must be a number or 'auto', got {self.length!r}")
        elif self.kind == "stationary":
            check_real("length", self.length, low=1, high=MAX_ROWS)
        else:
            check_integer("length", self.length, low=1, high=MAX_ROWS)

    def _for_data(self, units: Units, training: Training | None) -> Scheme:
        if self.length != "auto":
            return self
        if training is None:
            raise ValueError(
                'Blocks("auto") chooses its length from the data, and this call has none. '
                "Give a length, such as Blocks(fastbag.block_length(series))"
            )
        return Blocks(choose_length(series_of_targets(training, units), units, self.kind).length, self.kind)

    def _sizes(self, units: Units) -> Ints:
        if units.shares is not None:
            raise ValueError(
                "Blocks cannot be combined with draw_weight: a row is drawn with its neighbours, so it has "
                "no chance of its own. Use sample_weight"
            )
        if units.copies is not None:
            raise ValueError(
                "Blocks cannot be combined with frequency: the observations that a row stands for have no "
                "places in time. Pass the series itself, or its periods as groups"
            )
        if self.length > (shortest := units.stratum_sizes.min()):
            series = "the data" if units.strata is None else "the shortest stratum"
            raise ValueError(f"Blocks' length must be at most {series}'s {shortest}, got {self.length}")
        return units.stratum_sizes

    def _sampler(self, seed: int, units: Units, sizes: Ints) -> Sampler:
        is_geometric = self.kind == "stationary" and self.length > 1
        return BlocksSampler(seed, units.bounds, float(self.length), self.kind != "moving", is_geometric)

    def _inclusion(self, units: Units, sizes: Ints) -> Floats:
        return np.concatenate([1 - np.broadcast_to(self._chance_to_miss(n), n) for n in sizes])

    def _chance_to_miss(self, n: int) -> Floats | float:
        if self.kind == "stationary":
            # A step for (the chance of a first visit to the row now, the chance of no visit so far).
            goes_on, lands = 1 - 1 / self.length, 1 / (self.length * n)
            step = np.array([[goes_on, lands], [-goes_on, 1 - lands]])
            return (np.linalg.matrix_power(step, n - 1) @ [1 / n, 1 - 1 / n])[1]
        n_whole, rest = divmod(n, int(self.length))
        if self.kind == "circular":
            return (1 - self.length / n) ** n_whole * (1 - rest / n)
        row, n_starts = np.arange(1, n + 1), n - self.length + 1
        whole, cut = (row.clip(0, n_starts) - (row - k).clip(0, n_starts) for k in (self.length, rest))
        return (1 - whole / n_starts) ** n_whole * (1 - cut / n_starts)


def is_automatic(scheme: Scheme | None) -> TypeGuard[Blocks]:
    return isinstance(scheme, Blocks) and scheme.length == "auto"


@dataclass(frozen=True)
class Wild(Scheme):
    """Keep the rows of a regression, and multiply their residuals by random weights. This is the wild bootstrap.

    It is for ``bootstrap((X, y), "ols")``, and every other call refuses it. With `groups`, a group's rows share one
    weight. P-values come from resamples in which the null hypothesis is true, and the default interval holds the
    values that this test does not reject. Both stay accurate with far fewer groups than resampling them needs.

    Parameters
    ----------
    weights : {"rademacher", "webb", "mammen"}, default "rademacher"
        The distribution of the weights, whose mean is 0 and variance 1. Rademacher's are -1 and 1. Webb's take six
        values, and are better for fewer than about 12 groups. Mammen's take two, and keep the residuals' skewness.
    jackknife : bool, optional
        Whether to take each group's residuals from the fit without that group. Use it if a few groups are
        much larger than the rest, or a few rows have high leverage: a fit hides much of their error. By default
        it is used if one group has over a quarter of the weight, and over twice the mean.

    Raises
    ------
    ValueError
        If `weights` is none of the three.
    TypeError
        If `jackknife` is not a bool.

    Examples
    --------
    >>> import numpy as np
    >>> import fastbag as fb
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
    >>> site = np.arange(200) // 25
    >>> result = fb.bootstrap((x, 2 * x + noise), "ols", scheme=fb.Wild("webb"), groups=site, random_state=0)
    >>> bool(result.confidence_interval.low[1] < 2 < result.confidence_interval.high[1])
    True
    """

    weights: Literal["rademacher", "webb", "mammen"] = "rademacher"
    jackknife: bool | None = None

    def __post_init__(self) -> None:
        check_choice("weights", self.weights, ("rademacher", "webb", "mammen"))
        if self.jackknife is not None:
            check_flag("jackknife", self.jackknife)

    def _sizes(self, units: Units) -> Ints:
        raise ValueError(
            'Wild() draws no rows: it reweights the residuals of a regression, so only bootstrap((X, y), "ols") '
            "takes it. Use Multinomial(), with groups= if there are clusters"
        )


def _check_size(size: int | float, largest_fraction: float) -> None:
    if is_integer(size):
        check_integer("size", size, low=1, high=MAX_DRAWS)
    else:
        check_fraction("size", size, high=largest_fraction)


def _most_draws(units: Units) -> int:
    return MAX_DRAWS if units.copies is None else MAX_OBSERVATIONS


def _apportion(size: int | float, stratum_sizes: Ints, units: Units) -> Ints:
    """Share `size` among strata in proportion, with at least one draw each."""
    if not is_integer(size):
        sizes = np.maximum(np.rint(float(size) * stratum_sizes), 1)
        check_integer("size", int(sizes.sum()), high=_most_draws(units))
        return sizes.astype(np.int64)
    if size < len(stratum_sizes):
        raise ValueError(f"size must be at least the number of strata, {len(stratum_sizes)}, got {size}")
    sizes = _largest_remainders(int(size), stratum_sizes)
    return sizes if sizes.all() else 1 + _largest_remainders(int(size) - len(sizes), stratum_sizes - 1)


def _largest_remainders(total: int, parts: Ints) -> Ints:
    whole = int(parts.sum())
    products = total * (parts if total * whole < 2**63 else parts.astype(object))
    sizes, remainders = (products // whole).astype(np.int64), products % whole
    sizes[np.argsort(-remainders, kind="stable")[: total - sizes.sum()]] += 1
    return sizes


def _weighted_sampler(
    seed: int, bounds: Ints, sizes: Ints, is_dense: Array, rates: Floats, shares: Floats
) -> Sampler:
    n = len(shares)
    levels = np.empty((weighted.N_LEVELS, n + weighted.LANES), np.int16)
    tables = np.column_stack([rates, rates]), levels, np.empty(n, np.int64), np.empty(n, np.int32)
    sampler = weighted.WeightedSampler(seed, bounds, sizes, is_dense, *tables)
    interruptibly(partial(weighted.tabulate, sampler, shares.copy(), np.empty(n, np.int32)), 50 * n)
    return sampler
