"""Ways to draw. A scheme holds no data, so it can be an estimator's parameter."""

from dataclasses import dataclass

from ..inputs.parameters import MAX_DRAWS, check_fraction, check_integer, is_integer


@dataclass(frozen=True)
class Multinomial:
    """Draw with replacement: the ordinary bootstrap.

    Parameters
    ----------
    size : int or float, optional
        Draws in a resample: a count, or a fraction of the rows, which is rounded to at least 1.
        By default, as many as there are rows.
    """

    size: int | float | None = None

    def __post_init__(self) -> None:
        self.n_draws(1)

    def n_draws(self, n_units: int) -> int:
        """The size of a resample from `n_units` rows."""
        size = self.size
        if size is None:
            return n_units
        if not is_integer(size):
            size = max(round(check_fraction("size", size, high=MAX_DRAWS) * n_units), 1)
        return check_integer("size", size, low=1, high=MAX_DRAWS)


Scheme = Multinomial
