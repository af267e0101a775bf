"""The statistics of (X, y), which give an intercept, unless X has a constant, and then slopes."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...inputs.categories import plain_label
from ..data.columns import DataColumn
from ..data.samples import Arguments
from ..terms.statistic import BoundTerms
from ..terms.term import Term
from .fixed_effects import AbsorbedLeastSquares
from .least_squares import LeastSquares, find_constant
from .statistic import BuiltIn

_NAMES_OF_INTERCEPTS = "const", "constant", "intercept"


@dataclass(frozen=True, repr=False)
class Regression(BuiltIn):
    n_columns: int = 2
    absorbed: tuple[Hashable, ...] = ()  # `encode_regressors` makes them the last columns of X.

    is_regression = True

    def is_by_series(self, columns: list[DataColumn]) -> bool:
        return False

    def name_outputs(self, columns: list[DataColumn], terms: list[Term]) -> Sequence[Hashable] | None:
        x = np.atleast_2d(columns[0].values)
        given = columns[0].series_names or [None] * len(x)
        names = [f"x{k}" if name is None else name for k, name in enumerate(given)]
        if self.absorbed:
            return names[: -len(self.absorbed)]
        if terms[0].shape[0] > len(names):
            return ["intercept", *names]
        place = find_constant(x)
        if place is not None and str(names[place]).lower() not in _NAMES_OF_INTERCEPTS:
            names[place] = "intercept" if x[place, 0] == 1 else f"intercept / {x[place, 0]:g}"
        return names

    def bind(self, arguments: Arguments) -> BoundTerms:
        self._check_number(arguments)
        x, y = self._convert([column for _, column in arguments])
        if x.ndim > 2 or y.ndim > 1:
            raise ValueError(f'"{self.name}" takes (X, y): a matrix or a vector, and a vector')
        if len(np.atleast_2d(x)) == len(self.absorbed):
            raise ValueError("X must have a column that is not absorbed")
        term = self.make_term(arguments[0][0], x, y)
        return [term], term.shape


def ols(*, absorb: Hashable | Sequence[Hashable] = None) -> BuiltIn:
    """Make the statistic "ols" with fixed effects, for `bootstrap` and `compare` on ``(X, y)``.

    The slopes are those of a fit with a dummy for each level of each absorbed column. The dummies are never
    formed, so there may be millions of levels.

    Parameters
    ----------
    absorb : label or list of labels, optional
        The columns of X that hold fixed effects: their labels in a frame, or their positions in an array. They may
        be of any type, and ``groups`` may name one too. The outputs are the other columns' slopes, with no
        intercept.

    Returns
    -------
    statistic
        An object to pass as the ``statistic`` argument.

    Raises
    ------
    TypeError
        If ``absorb`` holds the values of a column in place of its label.

    Examples
    --------
    >>> import pandas as pd
    >>> import fastbag as fb
    >>> X = pd.DataFrame({"price": [1, 2, 4, 3, 5, 6, 7, 9, 9], "shop": list("aaabbbccc")})
    >>> sales = [9, 7, 3, 24, 20, 18, 46, 42, 42]
    >>> result = fb.bootstrap((X, sales), fb.ols(absorb="shop"), groups="shop", random_state=0)
    >>> result.names, result.estimate.round(6).tolist()
    (('price',), [-2.0])
    """
    if absorb is None:
        absorb = []
    keys = list(absorb) if isinstance(absorb, list | tuple) else [absorb]
    if not all(isinstance(key, Hashable) for key in keys):
        raise TypeError("absorb takes the labels of columns of X, and not their values: add those to X")
    absorbed = tuple(dict.fromkeys(map(plain_label, keys)))
    if not absorbed:
        return Regression("ols", LeastSquares)
    make_term = partial(AbsorbedLeastSquares, n_sets=len(absorbed))
    return Regression("ols", make_term, recipe=("ols", {"absorb": list(absorbed)}), absorbed=absorbed)
