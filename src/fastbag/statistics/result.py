"""What a bootstrap returns."""

import functools
import itertools
import math
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..inputs.parameters import check_flag
from ..inputs.rows import as_floats
from ..sampling.schemes import Blocks, Wild
from ..tables import format_table, make_frame
from .builtin.causes import advise_on_undefined, explain_undefined
from .data.layout import FIGURES, OutputLayout
from .data.segments import NO_SEGMENT
from .intervals.options import IntervalOptions, check_interval
from .intervals.replicates import Replicates
from .intervals.supplied import read_replicates
from .plan.derived import OutputFunction
from .wild.regression import describe_dependence

NO_SEED = -1  # That of replicates which fastbag did not draw.
MOST_SHOWN, MOST_NAMED = 20, 5
# Up to this level, a few resamples are usually a quick first look, and only the result's `repr` remarks on them.
USUAL_LEVEL = 0.95
LOPSIDED = (
    "The smaller arm may lack the long tail of the larger, so the interval allows for it. "
    "fastbag.permutation_test is a sharper test of whether the arms differ."
)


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
        The method that found the interval. If the default gave the outputs different ones, it lists them all,
        and ``methods`` has that of each.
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

    @staticmethod
    def from_replicates(
        estimate: ArrayLike,
        replicates: ArrayLike,
        *,
        jackknife: ArrayLike | None = None,
        names: Sequence[str] | str | None = None,
        confidence_level: float = 0.95,
        method: str | None = None,
        alternative: str = "two-sided",
    ) -> "BootstrapResult":
        """Make a result from replicates that you have computed yourself.

        They are taken to come from resamples as large as the data, drawn with replacement from one sample.

        Parameters
        ----------
        estimate : float or array-like
            The statistic of the data itself.
        replicates : array-like
            The statistic of each resample, along the last axis. NaN marks one on which it is undefined.
        jackknife : array-like, optional
            The statistic without each row in turn, along the last axis, or without each group if groups were
            drawn. It gives BCa its acceleration, and says how few the rows or groups are.
        names : str or sequence of str, optional
            A name for each place on the estimate's last axis, or one for an estimate that is a number.
        confidence_level : float, default=0.95
            The level, above 0 and below 1.
        method : str, optional
            "percentile", "basic", "normal" or "BC", or with `jackknife` also "expanded", "BCa" or "widened BCa".
            The default is "BC" without `jackknife`. With it, it is "BCa", which is widened for up to 100 rows.
        alternative : {"two-sided", "less", "greater"}, default="two-sided"
            Which ends to find.

        Returns
        -------
        BootstrapResult
            It holds a copy of the replicates. Its ``seed`` is -1.

        Examples
        --------
        >>> import numpy as np
        >>> import fastbag as fb
        >>> x = np.arange(100.0)
        >>> means = fb.counts(100, 2000, random_state=0) @ x / 100
        >>> result = fb.BootstrapResult.from_replicates(x.mean(), means, jackknife=(x.sum() - x) / 99)
        >>> np.round(result.confidence_interval).tolist()
        [44.0, 55.0]
        """
        supplied, default = read_replicates(estimate, replicates, jackknife, names)
        method = default if method is None else method
        options = check_interval(supplied.resampling, confidence_level, method, alternative)
        return make_result(supplied, supplied.settle(options), NO_SEED)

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
        return tuple(self._replicates.layout.list_names())

    @functools.cached_property
    def methods(self) -> tuple[str, ...]:
        """The method of each output's interval, in the order of ``names``."""
        methods = np.empty(len(self._replicates.estimate), object)
        for method, outputs in self._replicates.list_methods(self.method).items():
            methods[outputs] = method
        return tuple(methods)

    @property
    def segments(self) -> tuple[Hashable, ...] | None:
        """The labels from ``by``, in the order of the first axis, or None if the outputs have no such axis."""
        layout = self._replicates.layout
        return tuple(layout.axes[0].labels) if layout.has_segment_axis else None

    @property
    def block_length(self) -> int | float | None:
        """The length of the blocks, as given or as ``Blocks("auto")`` chose it. None under other schemes."""
        scheme = self._replicates.resampling.scheme
        return scheme.length if isinstance(scheme, Blocks) else None

    @property
    def grid(self) -> Floats | None:
        """For a curve such as `roc_curve`, each output's place on the horizontal axis. Otherwise None."""
        layout, points = self._replicates.layout, self._replicates.points
        return (
            np.reshape([point.x if point else np.nan for point in points], layout.shape)
            if layout.has_curves
            else None
        )

    @property
    def acceleration(self) -> Any:
        """The acceleration of the BCa interval, which measures skewness by the jackknife.

        It has the shape of the estimate. Reading it raises ``ValueError`` if the design has no BCa interval.
        """
        self.interval(method="BCa")
        return _shaped(self._replicates.acceleration, self._replicates.layout)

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
        return ConfidenceInterval(_shaped(low, replicates.layout), _shaped(high, replicates.layout))

    def _options(self, level: float | None, method: str | None, alternative: str | None) -> IntervalOptions:
        is_own = method is None or method == self.method
        options = check_interval(
            self._replicates.resampling,
            self.confidence_level if level is None else level,
            None if is_own else method,
            self.alternative if alternative is None else alternative,
        )
        return options._replace(method=self.method) if is_own else self._replicates.settle(options)

    def p_value(
        self,
        null: ArrayLike | None = None,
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
            The value to test, or one for each output. The default is 0, or 1 for ``contrast="ratio"``. After `apply`
            it is the function of those. A metric such as AUC, a variance or a curve has no default.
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
            If ``null`` is needed, is not finite or does not fit the estimate's shape. If it is the least or greatest
            value of an applied function, which no replicate can reach. Also for the reasons that `interval` gives.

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
        replicates, layout = self._replicates, self._replicates.layout
        options = self._options(None, method, alternative)
        nulls = self._read_nulls(null)
        if np.isnan(nulls[np.isfinite(self.estimate)]).any():
            raise ValueError(
                f'{", ".join(self.statistics)} has no value that is known to mean "no effect" and can be tested: '
                "pass null, such as 0.5 for an AUC"
            )
        if n_flat := np.count_nonzero(self.degenerate & (self.estimate != nulls)):
            message = f"The interval of {n_flat} of the outputs has no width, so its p-value means little."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        is_joint = check_flag("simultaneous", simultaneous)
        return _shaped(replicates.find_p_values(np.nan_to_num(nulls.ravel()), options, is_joint), layout)

    def _read_nulls(self, null: ArrayLike | None) -> Floats:
        """In the shape of the estimate, with NaN where there is no default."""
        known, layout = self._replicates.nulls, self._replicates.layout
        if null is None and known is not None:
            return known.values.reshape(layout.shape)
        nulls = _check_null(float(layout.contrast == "ratio") if null is None else null, layout.shape)
        if known is not None and known.extremes is not None and (nulls.ravel() == known.extremes).any():
            raise ValueError(
                f"null is the least or greatest value of {self.statistics[0]}, so no replicate can reach it and every "
                "test would be significant. Test differences with simultaneous=True, or use fastbag.permutation_test"
            )
        return nulls

    def apply(self, function: Callable[[Any], Any], *, vectorized: bool | None = None) -> "BootstrapResult":
        """Find the result for a function of the outputs, from the same replicates.

        It has the level, the method and the corrections that it would have if the function were part of the
        statistic. But if the default went beyond the replicates, as for a rate, a function that rises or falls with
        each output alone is applied to those ends. BCa needs the data and the statistic, so where a result lacks
        them it becomes BC. That is so for a Dask array, and for a result that held your own function and was pickled.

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
        source = self._replicates
        of_outputs = OutputFunction(function, is_vectorised, source.layout, source.estimate)
        replicates = source.derive(of_outputs)
        options = source.pass_on(self._options(None, None, None), of_outputs, replicates)
        return make_result(replicates, options, self.seed)

    def to_frame(
        self, library: str | None = None, *, simultaneous: bool = False, null: ArrayLike | None = None
    ) -> Any:
        """Make a data frame with a row for each output.

        Parameters
        ----------
        library : {"pandas", "polars", "pyarrow"}, optional
            The kind of frame. The default is the kind that the data came in, or else the first that is installed.
        simultaneous : bool, default=False
            Whether the ends and the p-values hold for all the outputs at once.
        null : float or array-like, optional
            The value that `p_value` tests. By default, only a comparison, a coefficient, a correlation or a function
            of those is tested, for no effect.

        Returns
        -------
        data frame
            Its columns are ``estimate``, ``standard_error``, ``bias``, ``low`` and ``high``, and ``p_value`` if there
            is a null. The outputs' labels, one for each of their axes, are the index in pandas, and the first
            columns in other libraries.

        Raises
        ------
        ImportError
            If the library is not installed.
        ValueError
            If ``library`` is none of the three, or for the reasons that `p_value` gives.

        Examples
        --------
        >>> import fastbag as fb
        >>> frame = fb.bootstrap(range(101), ["mean", "median"], random_state=0).to_frame()
        >>> frame["estimate"].to_dict()
        {'mean': 50.0, 'median': 50.0}
        """
        layout = self._replicates.layout
        columns, known = self._list_figures(), self._replicates.nulls
        if check_flag("simultaneous", simultaneous):
            columns[-2:] = map(np.ravel, self.interval(simultaneous=True))
        if null is not None or (known is not None and known.are_effects and not np.isnan(known.values).all()):
            nulls = self._read_nulls(null)
            p_values = self.p_value(
                np.where(np.isnan(nulls), np.nan_to_num(self.estimate), nulls), simultaneous=simultaneous
            )
            columns.append(np.where(np.isnan(nulls), np.nan, p_values).ravel())
        figures = dict(zip(FIGURES, columns, strict=False))
        return make_frame(layout.list_labels_by_axis(), figures, library, layout.library)

    def _list_figures(self) -> list[Floats]:
        figures = self.estimate, self.standard_error, self.bias, *self.confidence_interval
        return [np.array(each).ravel() for each in figures]

    def __copy__(self) -> "BootstrapResult":
        """Unlike a pickle, it keeps a user's function."""
        return replace(self)

    def __repr__(self) -> str:
        layout = self._replicates.layout
        names = list(itertools.islice(layout.list_names(), MOST_SHOWN))
        title = "" if layout.statistics[0] in names[0] else layout.statistics[0]
        rows: list[list[object]] = [[title, "estimate", "std. error", "bias", "low", "high", ""]]
        flags = np.ravel(self.degenerate)
        for *row, method, is_degenerate in zip(
            names, *self._list_figures(), self.methods, flags, strict=False
        ):
            rows.append([*row, "degenerate" if is_degenerate else "" if method == self.method else method])
        heading = (
            f"BootstrapResult: {100 * self.confidence_level:g}% {self.method} interval, "
            f"{self.n_resamples:,} resamples"
        )
        if self.seed != NO_SEED:
            heading += f", seed {self.seed}"
        if self.block_length is not None:
            heading += f", blocks of {self.block_length}"
        if layout.positive_classes:
            heading += f", positive class {' or '.join(map(repr, layout.positive_classes))}"
        lines = [heading, format_table(rows, digits=6)]
        if math.prod(layout.shape) > MOST_SHOWN:
            lines.append(f"  and {math.prod(layout.shape) - MOST_SHOWN:,} more")
        if np.any(self.n_undefined) or self._replicates.find_dependent().any():
            lines.append(_explain_undefined(self._replicates, np.ravel(self.n_undefined)))
        if "pooled" in self._replicates.list_methods(self.method):
            lines.append(LOPSIDED)
        options = IntervalOptions(self.confidence_level, self.method, self.alternative)
        if shortage := options.describe_shortage(self.n_resamples):
            lines.append(shortage)
        return "\n".join(lines)


def _shaped(values: Any, layout: OutputLayout, dtype: type = np.float64) -> Any:
    """A number, or an array in the shape of the estimate."""
    return np.array(values, dtype).reshape(layout.shape) if layout.axes else dtype(values[0])


def _check_null(null: ArrayLike, shape: tuple[int, ...]) -> Floats:
    nulls = as_floats("null", null)
    if not np.isfinite(nulls).all():
        raise ValueError(f"null must be finite, got {null!r}")
    try:
        return np.broadcast_to(nulls, shape)
    except ValueError:
        raise ValueError(
            f"null must be a number or have the estimate's shape {shape}, got {nulls.shape}"
        ) from None


def _explain_undefined(replicates: Replicates, n_undefined: Array) -> str:
    layout, resampling, n_resamples = replicates.layout, replicates.resampling, replicates.values.shape[1]
    if not resampling.may_lack_estimates and not isinstance(resampling.scheme, Wild):
        return _describe_undefined(n_undefined.tolist(), n_resamples, layout.statistics)
    names, sentences = np.array(list(layout.list_names()), object), []
    if (is_dependent := replicates.find_dependent()).any():
        listed = _list_some(names[is_dependent], len(names))
        sentences.append(f"No interval for {listed}. {describe_dependence(resampling.unit)}.")
        n_undefined = np.where(is_dependent, 0, n_undefined)
    if not n_undefined.any():
        return sentences[0]
    is_void = n_undefined == n_resamples
    if not resampling.is_by_segment:
        if is_void.any():
            listed = _list_some(names[is_void], len(names))
            sentences.append(f"No estimate for {listed}.{explain_undefined(layout.statistics)}")
        if (n_rough := np.where(is_void, 0, n_undefined)).any():
            sentences.append(_describe_undefined(n_rough.tolist(), n_resamples, layout.statistics))
        return " ".join(sentences)
    if is_void.any():
        sentences.append(
            f"No interval for {_list_some(names[is_void], len(names))}. A segment needs at least 2 rows, groups or "
            "blocks, and the statistic must be defined on them."
        )
    is_rough = ~is_void & (n_undefined > 0)
    if is_rough.any():
        sentences.append(
            f"Up to {n_undefined[is_rough].max():,} of {n_resamples:,} resamples are undefined, and left out, for "
            f"{_list_some(names[is_rough], len(names))}. Those lack rows that the statistic needs. To keep the "
            "size of every segment, pass its labels as strata= too."
        )
    return " ".join(sentences) + explain_undefined(layout.statistics)


def _list_some(names: Array, n_outputs: int) -> str:
    listed = ", ".join(map(repr, names[:MOST_NAMED])) + (", ..." if len(names) > MOST_NAMED else "")
    return f"{len(names):,} of the {n_outputs:,} outputs ({listed})"


def _describe_undefined(n_undefined: list[int], n_resamples: int, names: tuple[str, ...]) -> str:
    n_affected, subject = sum(map(bool, n_undefined)), "The statistic is"
    if n_affected < len(n_undefined):
        subject = f"{n_affected} of the {len(n_undefined)} outputs {'is' if n_affected == 1 else 'are'}"
    size = len(n_undefined) // len(names)
    affected = [name for k, name in enumerate(names) if any(n_undefined[k * size : (k + 1) * size])] or names
    share = f"{'up to ' if n_affected > 1 else ''}{max(n_undefined):,} of {n_resamples:,}"
    causes, remedy = explain_undefined(affected), advise_on_undefined(affected)
    return f"{subject} undefined on {share} resamples, left out.{causes} {remedy}."


def _warn_of_shortage(options: IntervalOptions, n_resamples: int, stacklevel: int) -> None:
    if options.confidence_level > USUAL_LEVEL and (shortage := options.describe_shortage(n_resamples)):
        warnings.warn(shortage, RuntimeWarning, stacklevel=stacklevel)


def make_result(replicates: Replicates, options: IntervalOptions, seed: int) -> BootstrapResult:
    layout, resampling, n_resamples = replicates.layout, replicates.resampling, replicates.values.shape[1]
    outputs = replicates.summarise()
    n_undefined = n_resamples - outputs["n"]
    _warn_of_shortage(options, n_resamples, stacklevel=5)
    if np.count_nonzero(n_undefined) or (resampling.has_fits and replicates.find_dependent().any()):
        is_void = n_undefined == n_resamples
        if resampling.is_by_segment and is_void.all():
            raise ValueError(NO_SEGMENT)
        if is_void.any() and not (resampling.may_lack_estimates or isinstance(resampling.scheme, Wild)):
            raise ValueError("the statistic is undefined (NaN) on every resample, although not on the data")
        warnings.warn(_explain_undefined(replicates, n_undefined), UndefinedReplicatesWarning, stacklevel=4)
    ends, is_constant = replicates.find_ends(outputs, options), outputs["is_constant"]
    if np.count_nonzero(is_constant):  # Some methods give a width that the replicates lack.
        two_sided = options._replace(alternative="two-sided")
        both = ends if options == two_sided else replicates.find_ends(outputs, two_sided)
        is_constant = is_constant & np.isclose(both[:, 0], both[:, 2], 1e-12, 0)
    columns: Iterator[Any]
    shape = layout.shape
    if shape:
        figures = np.array([outputs["estimate"], outputs["standard_error"], outputs["bias"], *ends.T])
        columns = iter(figures.reshape(-1, *shape))
    else:  # Numbers are several times faster than arrays of one.
        only = outputs[0]
        columns = map(np.float64, (only["estimate"], only["standard_error"], only["bias"], *ends[0].tolist()))
    estimate, standard_error, bias, low, low_error, high, high_error = columns
    return BootstrapResult(
        estimate,
        replicates.values.reshape(*shape, -1),
        standard_error,
        bias,
        ConfidenceInterval(low, high),
        ConfidenceInterval(low_error, high_error),
        _shaped(is_constant | (ends[:, 0] == ends[:, 2]), layout, bool),
        _shaped(n_undefined, layout, int),
        *options,
        layout.statistics,
        seed,
        replicates,
    )
