"""What a bootstrap returns."""

import itertools
import math
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..metrics.registry import BY_NAME
from ..tables import format_table
from .interval_options import IntervalOptions, check_interval
from .replicates import Replicates

MOST_SHOWN = 20
# Up to this level, a few resamples are usually a quick first look, and only the result's `repr` remarks on them.
USUAL_LEVEL = 0.95


class UndefinedReplicatesWarning(RuntimeWarning):
    """A statistic or score was NaN on some resamples or folds, which the result leaves out.

    This happens when it rests on a few rows that a resample may lack, such as the rows of a rare class. The
    message says how many resamples it affected, and what you can do.

    Examples
    --------
    >>> import warnings
    >>> import fastbag as fb
    >>> y_true, y_score = [0, 0, 0, 0, 1, 1], [0.1, 0.2, 0.3, 0.7, 0.6, 0.9]
    >>> with warnings.catch_warnings(action="ignore", category=fb.UndefinedReplicatesWarning):
    ...     result = fb.bootstrap((y_true, y_score), "auc", random_state=0)
    >>> bool(result.n_undefined > 0)
    True
    """


class ConfidenceInterval(NamedTuple):
    """The two ends of an interval, as a named tuple.

    Attributes
    ----------
    low : float or ndarray
        The lower end, in the shape of the estimate. It is minus infinity if only an upper bound was asked for.
    high : float or ndarray
        The upper end. It is infinity if only a lower bound was asked for.

    Examples
    --------
    >>> import fastbag as fb
    >>> low, high = fb.bootstrap(range(100), "mean", random_state=0).confidence_interval
    >>> print(f"{low:.0f} to {high:.0f}")
    44 to 55
    """

    low: Any
    high: Any


@dataclass(frozen=True, repr=False, eq=False)
class BootstrapResult:
    """The result of `bootstrap` or `compare`.

    For one statistic of one series, each figure is a number. For a list of statistics, a matrix of data or a
    statistic that returns a vector, it is an array with an entry for each output. The statistic of one resample
    is called a replicate.

    Attributes
    ----------
    estimate : float or ndarray
        The statistic of the data itself.
    bootstrap_distribution : ndarray
        The replicates, along the last axis.
    standard_error : float or ndarray
        The standard deviation of the replicates. It is scaled to resamples of full size, and raised where groups
        are few or strata are small.
    bias : float or ndarray
        The mean of the replicates less the estimate, scaled likewise. It is NaN if the design hides it.
    confidence_interval : ConfidenceInterval
        The ``low`` and ``high`` ends of the interval.
    monte_carlo_error : ConfidenceInterval
        The standard deviation of each end from seed to seed. Four times as many resamples halve it.
    degenerate : bool or ndarray
        Whether the interval has no width, as on constant data.
    n_undefined : int or ndarray
        The number of replicates that are NaN. The other figures leave them out.
    confidence_level : float
        The level of the interval.
    method : str
        The method that found the interval.
    alternative : str
        "two-sided", "less" or "greater".
    names : tuple of str
        The names of the statistics. If there are several, they are in the order of the first axis.
    seed : int
        The ``random_state`` that repeats the result.

    Examples
    --------
    >>> import fastbag as fb
    >>> result = fb.bootstrap(range(101), ["mean", "median"], n_resamples=999, random_state=0)
    >>> result.names, result.estimate.tolist(), result.bootstrap_distribution.shape
    (('mean', 'median'), [50.0, 50.0], (2, 999))
    """

    estimate: Any
    bootstrap_distribution: Floats
    standard_error: Any
    bias: Any
    confidence_interval: ConfidenceInterval
    monte_carlo_error: ConfidenceInterval
    degenerate: Any
    n_undefined: Any
    confidence_level: float
    method: str
    alternative: str
    names: tuple[str, ...]
    seed: int
    _replicates: Replicates = field(repr=False)

    @property
    def n_resamples(self) -> int:
        """The number of resamples, including any on which the statistic is undefined."""
        return self.bootstrap_distribution.shape[-1]

    @property
    def acceleration(self) -> Any:
        """The acceleration of the BCa interval, which measures skewness by the jackknife.

        It has the shape of the estimate. Reading it raises ``ValueError`` if the design has no BCa interval.
        """
        self.interval(method="BCa")
        return _shaped(self._replicates.acceleration, self._replicates.plan.shape)

    def interval(
        self, confidence_level: float | None = None, method: str | None = None, alternative: str | None = None
    ) -> ConfidenceInterval:
        """Find another interval from the same replicates.

        Parameters
        ----------
        confidence_level : float, optional
            The level, above 0 and below 1. The default is that of the result.
        method : str, optional
            Any method that `bootstrap` takes. The default is that of the result.
        alternative : {"two-sided", "less", "greater"}, optional
            Which ends to find. The default is that of the result.

        Returns
        -------
        ConfidenceInterval
            The ends, each in the shape of the estimate.

        Raises
        ------
        ValueError
            If an argument is out of range, or the method does not suit the design. Also if the method must call
            your own function, which a result loses when it is pickled.

        Examples
        --------
        >>> import fastbag as fb
        >>> result = fb.bootstrap(range(100), "mean", random_state=0)
        >>> low, high = result.interval(0.99, "percentile")
        >>> print(f"{low:.0f} to {high:.0f}")
        42 to 57
        """
        replicates = self._replicates
        level = self.confidence_level if confidence_level is None else confidence_level
        method = self.method if method is None else method
        alternative = self.alternative if alternative is None else alternative
        options = check_interval(replicates.plan, level, method, alternative)
        _warn_of_shortage(options, self.n_resamples, stacklevel=3)
        low, _, high, _ = zip(*replicates.find_ends(replicates.summarise(), options), strict=True)
        shape = self._replicates.plan.shape
        return ConfidenceInterval(_shaped(low, shape), _shaped(high, shape))

    def __repr__(self) -> str:
        shape = self._replicates.plan.shape
        columns = self.estimate, self.standard_error, self.bias, *self.confidence_interval
        rows: list[list[Any]] = [["", "estimate", "std. error", "bias", "low", "high", ""]]
        for index in itertools.islice(np.ndindex(shape), MOST_SHOWN):
            name, rest = (self.names[index[0]], index[1:]) if len(self.names) > 1 else (self.names[0], index)
            numbers = [np.asarray(column)[index] for column in columns]
            flag = "degenerate" * bool(np.asarray(self.degenerate)[index])
            rows.append([name + (str(list(rest)) if rest else ""), *numbers, flag])
        lines = [
            f"BootstrapResult: {100 * self.confidence_level:g}% {self.method} interval, "
            f"{self.n_resamples:,} resamples, seed {self.seed}",
            format_table(rows, digits=6),
        ]
        if math.prod(shape) > MOST_SHOWN:
            lines.append(f"  and {math.prod(shape) - MOST_SHOWN:,} more")
        if np.any(self.n_undefined):
            lines.append(
                _describe_undefined(np.ravel(self.n_undefined).tolist(), self.n_resamples, self.names)
            )
        options = IntervalOptions(self.confidence_level, self.method, self.alternative)
        if shortage := options.describe_shortage(self.n_resamples):
            lines.append(shortage)
        return "\n".join(lines)


def _shaped(values: Any, shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    return np.array(values, dtype).reshape(shape) if shape else dtype(values[0])


def _describe_undefined(n_undefined: list[int], n_resamples: int, names: tuple[str, ...]) -> str:
    n_affected, subject = sum(map(bool, n_undefined)), "The statistic is"
    if n_affected < len(n_undefined):
        subject = f"{n_affected} of the {len(n_undefined)} outputs {'is' if n_affected == 1 else 'are'}"
    metric, *others = {BY_NAME.get(name.rpartition(" ")[2]) for name in names}
    if metric is not None and metric.ignores_prevalence and not others:
        reason = f"every resample then holds both classes, and the {metric.title} ignores their shares"
        remedy = f"Pass the labels as strata=: {reason}"
    else:
        remedy = (
            "It rests on a few rows that those lack, so its interval is rough until you have more such rows. "
            "Stratifying by class would make it too narrow, unless it ignores the classes' shares, as recall does"
        )
    share = f"{'up to ' * (n_affected > 1)}{max(n_undefined):,} of {n_resamples:,}"
    return f"{subject} undefined on {share} resamples, left out. {remedy}."


def _warn_of_shortage(options: IntervalOptions, n_resamples: int, stacklevel: int) -> None:
    if options.confidence_level > USUAL_LEVEL and (shortage := options.describe_shortage(n_resamples)):
        warnings.warn(shortage, RuntimeWarning, stacklevel=stacklevel)


def make_result(replicates: Replicates, options: IntervalOptions, seed: int) -> BootstrapResult:
    shape, names = replicates.plan.shape, replicates.plan.names
    outputs, n_resamples = replicates.summarise(), replicates.values.shape[1]
    n_undefined = [n_resamples - output.n for output in outputs]
    _warn_of_shortage(options, n_resamples, stacklevel=5)
    if most := max(n_undefined):
        if most == n_resamples:
            raise ValueError("the statistic is undefined (NaN) on every resample, although not on the data")
        message = _describe_undefined(n_undefined, n_resamples, names)
        warnings.warn(message, UndefinedReplicatesWarning, stacklevel=4)
    rows, is_degenerate = [], []
    for output, ends in zip(outputs, replicates.find_ends(outputs, options), strict=True):
        rows.append((output.estimate, output.standard_error, output.bias, *ends))
        is_degenerate.append(output.is_constant or ends[0] == ends[2])
    columns = np.array(rows).T.reshape(-1, *shape) if shape else map(np.float64, rows[0])
    estimate, standard_error, bias, low, low_error, high, high_error = columns
    return BootstrapResult(
        estimate,
        replicates.values.reshape(*shape, n_resamples),
        standard_error,
        bias,
        ConfidenceInterval(low, high),
        ConfidenceInterval(low_error, high_error),
        _shaped(is_degenerate, shape, bool),
        _shaped(n_undefined, shape, int),
        *options,
        names,
        seed,
        replicates,
    )
