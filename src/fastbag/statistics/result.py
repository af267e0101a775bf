"""What a bootstrap returns."""

import functools
import itertools
import math
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..inputs.parameters import check_flag
from ..inputs.rows import as_floats
from ..sampling.schemes import Blocks, Wild
from ..tables import format_table, make_frame
from .builtin.causes import advise_on_undefined, explain_undefined
from .data.names import FIGURES, Axis, label_last_axis, list_labels_by_axis, list_names
from .data.segments import NO_SEGMENT
from .intervals.bands import find_grid
from .intervals.options import IntervalOptions, check_interval
from .intervals.replicates import Replicates
from .plan.plan import BootstrapPlan
from .wild.regression import describe_dependence
from .wild.replicates import WildReplicates

MOST_SHOWN, MOST_NAMED = 20, 5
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
    statistics : tuple of str
        The names of the statistics.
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
    statistics: tuple[str, ...]
    seed: int
    _replicates: Replicates = field(repr=False)

    @property
    def n_resamples(self) -> int:
        """The number of resamples, including any on which the statistic is undefined."""
        return self.bootstrap_distribution.shape[-1]

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """A name for each output, in the order of ``estimate.ravel()``.

        It is that of the statistic, column or coefficient. If the outputs have several axes, it joins their labels,
        as in "mean, height". An axis without labels gives its position, as in "mean[2]".
        """
        return tuple(list_names(self._replicates.plan.names[0], self._axes))

    @property
    def segments(self) -> tuple[Any, ...] | None:
        """The labels from ``by``, in the order of the first axis, or None if the outputs have no such axis."""
        plan = self._replicates.plan
        return tuple(self._axes[0].labels) if plan.has_segment_axis else None

    @property
    def _axes(self) -> Sequence[Axis]:
        plan = self._replicates.plan
        return plan.axes or label_last_axis(plan.shape, None)

    @property
    def block_length(self) -> int | float | None:
        """The length of the blocks, as given or as ``Blocks("auto")`` chose it. None under other schemes."""
        scheme = self._replicates.plan.samples[0].design.scheme
        return scheme.length if isinstance(scheme, Blocks) else None

    @property
    def grid(self) -> Floats | None:
        """For a curve such as `roc_curve`, each output's place on the horizontal axis. Otherwise None."""
        return find_grid(self._replicates.plan)

    @property
    def acceleration(self) -> Any:
        """The acceleration of the BCa interval, which measures skewness by the jackknife.

        It has the shape of the estimate. Reading it raises ``ValueError`` if the design has no BCa interval.
        """
        self.interval(method="BCa")
        return _shaped(self._replicates.acceleration, self._replicates.plan)

    def interval(
        self,
        confidence_level: float | None = None,
        method: str | None = None,
        alternative: str | None = None,
        *,
        simultaneous: bool = False,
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
        simultaneous : bool, default=False
            Whether the level is the chance that the intervals of all the outputs hold their true values at once.
            Such a band allows for how the outputs vary together.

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
        replicates, options = self._replicates, self._options(confidence_level, method, alternative)
        _warn_of_shortage(options, self.n_resamples, stacklevel=3)
        ends = replicates.find_ends(replicates.summarise(), options, check_flag("simultaneous", simultaneous))
        low, _, high, _ = ends.T
        return ConfidenceInterval(_shaped(low, replicates.plan), _shaped(high, replicates.plan))

    def _options(self, level: float | None, method: str | None, alternative: str | None) -> IntervalOptions:
        return check_interval(
            self._replicates.plan,
            self.confidence_level if level is None else level,
            self.method if method is None else method,
            self.alternative if alternative is None else alternative,
        )

    def p_value(
        self,
        null: Any = None,
        alternative: str | None = None,
        method: str | None = None,
        *,
        simultaneous: bool = False,
    ) -> Any:
        """Test whether the true value is ``null``, by the test that inverts the interval.

        The p-value is below 0.05 just when the 95% interval leaves out ``null``, and likewise at other levels. B
        resamples cannot show a chance below 1 / (B + 1) on each side, so only the "normal" method gives less.

        Parameters
        ----------
        null : float or array-like, optional
            The value to test, or one for each output. The default is 0, or 1 for ``contrast="ratio"``.
        alternative : {"two-sided", "less", "greater"}, optional
            Where the true value lies if it is not ``null``. The default is that of the result.
        method : str, optional
            The method of the interval. The default is that of the result.
        simultaneous : bool, default=False
            Whether to allow for testing all the outputs at once, by inverting their joint band.

        Returns
        -------
        float or ndarray
            The p-value, in the shape of the estimate.

        Raises
        ------
        ValueError
            If ``null`` is not finite or does not fit the estimate's shape, or for the reasons that `interval` gives.

        Warns
        -----
        RuntimeWarning
            If an interval of no width leaves out ``null``, because the data then says nothing of its own error.

        Examples
        --------
        >>> import fastbag as fb
        >>> result = fb.bootstrap(range(100), "mean", random_state=0)
        >>> bool(result.p_value(40) < 0.05 < result.p_value(45))
        True
        """
        replicates, plan = self._replicates, self._replicates.plan
        options = self._options(None, method, alternative)
        nulls = _check_null(float(plan.contrast is operator.truediv) if null is None else null, plan.shape)
        if n_flat := np.count_nonzero(self.degenerate & (self.estimate != nulls)):
            message = f"The interval of {n_flat} of the outputs has no width, so its p-value means little."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        is_joint = check_flag("simultaneous", simultaneous)
        return _shaped(replicates.find_p_values(plan.flatten(nulls), options, is_joint), plan)

    def apply(self, function: Callable[[Any], Any], *, vectorized: bool | None = None) -> "BootstrapResult":
        """Find the result for a function of the outputs, from the same replicates.

        It has the level, the method and the corrections that it would have if the function were part of the
        statistic. But BCa needs the data and the statistic, so where a result lacks them it becomes BC. That is so
        for a Dask array, and for a result that held your own function and was pickled.

        Parameters
        ----------
        function : callable
            It takes the outputs, in the shape of the estimate, and returns a number or an array. If it returns a
            dict, a named tuple or a pandas Series, that names the new outputs.
        vectorized : bool, optional
            Whether it takes many replicates at once, along a last axis that it keeps. By default only NumPy's
            universal functions do, such as ``np.exp``, and their outputs keep their labels.

        Returns
        -------
        BootstrapResult
            The function of the estimate, with its standard error, bias and interval.

        Raises
        ------
        ValueError
            If the function is undefined on the estimate, or the shape of its values varies.
        TypeError
            If it cannot be called, or does not return real numbers.

        Warns
        -----
        UndefinedReplicatesWarning
            If it is NaN on some replicates.

        Examples
        --------
        >>> import fastbag as fb
        >>> result = fb.bootstrap(range(1, 101), ["std", "mean"], random_state=0)
        >>> variation = result.apply(lambda outputs: outputs[0] / outputs[1])
        >>> print(f"{variation.estimate:.2f} ± {variation.standard_error:.2f}")
        0.57 ± 0.04
        """
        if not callable(function):
            raise TypeError(f"function must be callable, got {function!r}")
        is_vectorised = isinstance(function, np.ufunc) if vectorized is None else vectorized
        return self._derive(function, check_flag("vectorized", is_vectorised))

    def _derive(self, function: Callable[[Any], Any], is_vectorised: bool) -> "BootstrapResult":
        replicates = self._replicates.derive(function, is_vectorised)
        method = replicates.method_for_derived(self.method)
        return make_result(replicates, self._options(None, method, None), self.seed)

    def to_frame(self, library: str | None = None) -> Any:
        """Make a data frame with a row for each output.

        Parameters
        ----------
        library : {"pandas", "polars", "pyarrow"}, optional
            The kind of frame. The default is the kind that the data came in, or else the first that is installed.

        Returns
        -------
        data frame
            Its columns are ``estimate``, ``standard_error``, ``bias``, ``low`` and ``high``. The outputs' labels,
            one for each of their axes, are the index in pandas, and the first columns in other libraries.

        Raises
        ------
        ImportError
            If the library is not installed.
        ValueError
            If ``library`` is none of the three.

        Examples
        --------
        >>> import fastbag as fb
        >>> frame = fb.bootstrap(range(101), ["mean", "median"], random_state=0).to_frame()
        >>> frame["estimate"].to_dict()
        {'mean': 50.0, 'median': 50.0}
        """
        plan = self._replicates.plan
        figures = dict(zip(FIGURES, self._list_figures(), strict=True))
        return make_frame(list_labels_by_axis(plan.names[0], self._axes), figures, library, plan.library)

    def _list_figures(self) -> list[Floats]:
        figures = self.estimate, self.standard_error, self.bias, *self.confidence_interval
        return [np.array(each).ravel() for each in figures]

    def __repr__(self) -> str:
        shape, statistics = self._replicates.plan.shape, self._replicates.plan.names
        names = list(itertools.islice(list_names(statistics[0], self._axes), MOST_SHOWN))
        title = "" if statistics[0] in names[0] else statistics[0]
        rows: list[list[Any]] = [[title, "estimate", "std. error", "bias", "low", "high", ""]]
        for *row, is_degenerate in zip(names, *self._list_figures(), np.ravel(self.degenerate), strict=False):
            rows.append([*row, "degenerate" * bool(is_degenerate)])
        lines = [
            f"BootstrapResult: {100 * self.confidence_level:g}% {self.method} interval, "
            f"{self.n_resamples:,} resamples, seed {self.seed}"
            + f", blocks of {self.block_length}"
            * (self.block_length is not None),
            format_table(rows, digits=6),
        ]
        if math.prod(shape) > MOST_SHOWN:
            lines.append(f"  and {math.prod(shape) - MOST_SHOWN:,} more")
        if np.any(self.n_undefined):
            lines.append(
                _explain_undefined(self._replicates.plan, np.ravel(self.n_undefined), self.n_resamples)
            )
        options = IntervalOptions(self.confidence_level, self.method, self.alternative)
        if shortage := options.describe_shortage(self.n_resamples):
            lines.append(shortage)
        return "\n".join(lines)


def _shaped(values: Any, plan: BootstrapPlan, dtype: Any = np.float64) -> Any:
    return plan.arrange(np.array(values, dtype)) if plan.shape else dtype(values[0])


def _check_null(null: Any, shape: tuple[int, ...]) -> Floats:
    nulls = as_floats("null", null)
    if not np.isfinite(nulls).all():
        raise ValueError(f"null must be finite, got {null!r}")
    try:
        return np.broadcast_to(nulls, shape)
    except ValueError:
        raise ValueError(
            f"null must be a number or have the estimate's shape {shape}, got {nulls.shape}"
        ) from None


def _explain_undefined(plan: BootstrapPlan, n_undefined: Array, n_resamples: int) -> str:
    """`n_undefined` is in the order of the result's names."""
    design, is_void = plan.samples[0].design, n_undefined == n_resamples
    is_dependent = isinstance(design.scheme, Wild) and not n_undefined[~is_void].any()
    if not (is_dependent or plan.is_by_segment):
        return _describe_undefined(n_undefined.tolist(), n_resamples, plan.names)
    names, sentences = np.array(list(list_names(plan.names[0], plan.axes or ())), object), []
    if is_dependent:
        return f"No interval for {_list_some(names[is_void], len(names))}. {describe_dependence(design)}."
    if is_void.any():
        sentences.append(
            f"No interval for {_list_some(names[is_void], len(names))}. A segment needs at least 2 rows, groups or "
            "blocks, and the statistic must be defined on them."
        )
    if (is_rough := ~is_void & (n_undefined > 0)).any():
        sentences.append(
            f"Up to {n_undefined[is_rough].max():,} of {n_resamples:,} resamples are undefined, and left out, for "
            f"{_list_some(names[is_rough], len(names))}. Those lack rows that the statistic needs. To keep the "
            "size of every segment, pass its labels as strata= too."
        )
    return " ".join(sentences) + explain_undefined(plan.names)


def _list_some(names: Array, n_outputs: int) -> str:
    listed = ", ".join(map(repr, names[:MOST_NAMED])) + ", ..." * (len(names) > MOST_NAMED)
    return f"{len(names):,} of the {n_outputs:,} outputs ({listed})"


def _describe_undefined(n_undefined: list[int], n_resamples: int, names: tuple[str, ...]) -> str:
    n_affected, subject = sum(map(bool, n_undefined)), "The statistic is"
    if n_affected < len(n_undefined):
        subject = f"{n_affected} of the {len(n_undefined)} outputs {'is' if n_affected == 1 else 'are'}"
    size = len(n_undefined) // len(names)
    affected = [name for k, name in enumerate(names) if any(n_undefined[k * size : (k + 1) * size])] or names
    share = f"{'up to ' * (n_affected > 1)}{max(n_undefined):,} of {n_resamples:,}"
    causes, remedy = explain_undefined(affected), advise_on_undefined(affected)
    return f"{subject} undefined on {share} resamples, left out.{causes} {remedy}."


def _warn_of_shortage(options: IntervalOptions, n_resamples: int, stacklevel: int) -> None:
    if options.confidence_level > USUAL_LEVEL and (shortage := options.describe_shortage(n_resamples)):
        warnings.warn(shortage, RuntimeWarning, stacklevel=stacklevel)


def make_result(replicates: Replicates, options: IntervalOptions, seed: int) -> BootstrapResult:
    plan, names = replicates.plan, replicates.plan.names
    outputs, n_resamples = replicates.summarise(), replicates.values.shape[1]
    n_undefined = (n_resamples - outputs["n"]).tolist()
    _warn_of_shortage(options, n_resamples, stacklevel=5)
    if most := max(n_undefined):
        if plan.is_by_segment and min(n_undefined) == n_resamples:
            raise ValueError(NO_SEGMENT)
        if most == n_resamples and not (plan.is_by_segment or isinstance(replicates, WildReplicates)):
            raise ValueError("the statistic is undefined (NaN) on every resample, although not on the data")
        message = _explain_undefined(plan, np.ravel(_shaped(n_undefined, plan, int)), n_resamples)
        warnings.warn(message, UndefinedReplicatesWarning, stacklevel=4)
    ends, is_constant = replicates.find_ends(outputs, options), outputs["is_constant"]
    if widened := list(replicates.wideners):
        is_constant[widened] = False
    is_degenerate = is_constant | (ends[:, 0] == ends[:, 2])
    columns: Iterator[Any]
    if plan.shape:
        figures = [outputs["estimate"], outputs["standard_error"], outputs["bias"], *ends.T]
        columns = map(plan.arrange, np.array(figures))
    else:
        first = outputs[0]
        columns = map(
            np.float64, (first["estimate"], first["standard_error"], first["bias"], *ends[0].tolist())
        )
    estimate, standard_error, bias, low, low_error, high, high_error = columns
    return BootstrapResult(
        estimate,
        plan.arrange(replicates.values),
        standard_error,
        bias,
        ConfidenceInterval(low, high),
        ConfidenceInterval(low_error, high_error),
        _shaped(is_degenerate, plan, bool),
        _shaped(n_undefined, plan, int),
        *options,
        names,
        seed,
        replicates,
    )
