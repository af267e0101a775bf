"""The plot of a bootstrap distribution."""

from typing import Any

import numpy as np

from ..docstrings import documented
from ..inputs.parameters import check_choice, check_integer
from ..statistics.result import BootstrapResult
from .axes import AXES, axes_or_new, bin_edges, expect, literal, name_positive


@documented(AXES)
def bootstrap_distribution(result: BootstrapResult, index: Any = (), *, ax: Any = None) -> Any:
    """Plot a histogram of a bootstrap's replicates, with the estimate and its interval.

    Parameters
    ----------
    result : BootstrapResult
        The result of `fastbag.bootstrap` or `fastbag.compare`.
    index : int, tuple of int or str, optional
        Which output to show, by position or by name. It is needed if the result has several.
    {ax}

    Returns
    -------
    {matplotlib}

    Raises
    ------
    ValueError
        If ``index`` does not choose one of the outputs.
    TypeError
        If ``result`` is of another kind.
    {ImportError}

    Examples
    --------
    >>> import fastbag as fb
    >>> result = fb.bootstrap(range(100), ["mean", "median"], random_state=0)
    >>> fb.plot.bootstrap_distribution(result, 1).get_xlabel()
    'median'
    """
    expect(result, BootstrapResult, "bootstrap or compare")
    shape = result.bootstrap_distribution.shape[:-1]
    if isinstance(index, str):
        index = np.unravel_index(result.names.index(check_choice("index", index, result.names)), shape)
    index = tuple(np.ravel(index).tolist())
    if len(index) != len(shape):
        raise ValueError(f"index must choose one output, of shape {shape}")
    for position, size in zip(index, shape, strict=True):
        check_integer("index", position, low=-size, high=size - 1)
    values = result.bootstrap_distribution[index]
    if np.isnan(values).all():
        raise ValueError("index must choose an output that has an interval")
    values, ax = values[np.isfinite(values)], axes_or_new(ax)
    estimate, low, high = (np.asarray(each)[index] for each in (result.estimate, *result.confidence_interval))
    ax.hist(values, bin_edges(values))
    ends = values.min() if low == -np.inf else low, values.max() if high == np.inf else high
    label = f"{100 * result.confidence_level:g}% {result.method} interval"
    ax.axvspan(*ends, color="C1", alpha=0.2, zorder=0, label=label)
    ax.axvline(estimate, color="black", label=f"estimate {estimate:.4g}")
    name = np.reshape(result.names, shape)[index].item()
    ax.set(xlabel=literal(name), ylabel="resamples")
    ax.legend(title=name_positive(result._replicates.layout.positive_classes))
    return ax
