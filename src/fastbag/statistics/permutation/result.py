"""What a permutation test returns."""

import itertools
import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ...tables import format_table, make_frame
from ..data.layout import OutputLayout
from ..result import MOST_SHOWN


@dataclass(frozen=True, repr=False, eq=False)
class PermutationTestResult:
    """The result of `permutation_test`.

    For one statistic of one series, each figure is a number. Otherwise it is an array with an entry for each
    output, and the segments of ``by`` are its first axis.

    Attributes
    ----------
    statistic : float or ndarray
        The statistic of the data itself.
    pvalue : float or ndarray
        The chance of a value at least as extreme, if the null hypothesis is true. Two-sided, it is twice the
        smaller tail. Permutations on which the statistic is NaN are left out.
    null_distribution : ndarray
        The statistic of each permutation, along the first axis. NaN fills up a segment that has fewer than others.
    is_exact : bool or ndarray
        Whether every permutation was taken. Otherwise they were random, and the data counts as one more.
    alternative : str
        "two-sided", "less" or "greater".
    seed : int
        The ``random_state`` that repeats the result.

    Examples
    --------
    >>> import fastbag as fb
    >>> result = fb.permutation_test(([7, 8, 9], [1, 2, 3]), "mean")
    >>> float(result.pvalue), bool(result.is_exact), result.null_distribution.shape
    (0.1, True, (20,))
    """

    statistic: Any
    pvalue: Any
    null_distribution: Floats
    is_exact: Any
    alternative: str
    seed: int
    _layout: OutputLayout

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each output, in the order of ``statistic.ravel()``."""
        return tuple(self._layout.list_names())

    @property
    def segments(self) -> tuple[Hashable, ...] | None:
        """The labels from ``by``, in the order of the first axis, or None without it."""
        return tuple(self._layout.axes[0].labels) if self._layout.has_segment_axis else None

    def to_frame(self, library: str | None = None) -> Any:
        """Make a data frame with a row for each output.

        Parameters
        ----------
        library : {"pandas", "polars", "pyarrow"}, optional
            The kind of frame. The default is the kind that the data came in, or else the first that is installed.

        Returns
        -------
        data frame
            Its columns are ``estimate``, which holds ``statistic``, and ``p_value``. The outputs are labelled as in
            `BootstrapResult.to_frame`.

        Examples
        --------
        >>> import fastbag as fb
        >>> fb.permutation_test(([7, 8, 9], [1, 2, 3]), ["mean", "std"]).to_frame()["p_value"].to_dict()
        {'difference in mean': 0.1, 'difference in std': 1.0}
        """
        figures = {"estimate": np.ravel(self.statistic), "p_value": np.ravel(self.pvalue)}
        return make_frame(self._layout.list_labels_by_axis(), figures, library, self._layout.library)

    def __repr__(self) -> str:
        layout, kind = self._layout, "exact" if np.all(self.is_exact) else f"seed {self.seed}"
        names = list(itertools.islice(layout.list_names(), MOST_SHOWN))
        title = "" if layout.statistics[0] in names[0] else layout.statistics[0]
        rows = zip(names, np.ravel(self.statistic), np.ravel(self.pvalue), strict=False)
        heading = (
            f"PermutationTestResult: {self.alternative}, {len(self.null_distribution):,} permutations, {kind}"
        )
        lines = [
            heading + layout.describe_positives(),
            format_table([[title, "statistic", "p-value"], *rows], digits=6),
        ]
        if math.prod(layout.shape) > MOST_SHOWN:
            lines.append(f"  and {math.prod(layout.shape) - MOST_SHOWN:,} more")
        return "\n".join(lines)
