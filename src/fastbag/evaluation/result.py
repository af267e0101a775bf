"""What `prediction_error` returns, and how far it can be trusted."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fastbag_kernels.compiler.dtypes import Ints

from ..docstrings import documented, entries
from ..statistics.result import ConfidenceInterval
from ..tables import format_table, make_frame

FEWEST_VOTES = 20
_UNKNOWN = ConfidenceInterval(math.nan, math.nan)
_RATINGS = {"sound": 0.8, "doubtful": 0.5, "unsound": -math.inf}

TITLES = {
    "apparent": "apparent",
    "optimism_corrected": "optimism-corrected",
    "point632": ".632",
    "point632plus": ".632+",
    "loo_bootstrap": "leave-one-out bootstrap",
    "size_corrected": "size-corrected",
    "no_information": "no information",
}


RESULT = entries("""
    loss : str
        The name of the loss or score.
    block_length : int, float or None
        The length of the blocks, as given or as ``Blocks("auto")`` chose it. None under other schemes.
    seed : int
        The ``random_state`` that repeats the result.
    """)

FRAME = entries("""
    library : {"pandas", "polars", "pyarrow"}, optional
        The kind of frame. The default is the kind that X came in, or else the first that is installed.
    data frame
        Its columns are ``estimate``, the ``low`` and ``high`` ends of its interval, and the other figures of a
        `PredictionError`. The name of the loss is the index in pandas, and the first column in other libraries.
    ImportError
        If the library is not installed.
    ValueError
        If ``library`` is none of the three.
    """)
_COLUMNS = (
    *("recommended", "apparent", "training", "test", "optimism", "optimism_corrected", "loo_bootstrap"),
    *("standard_error", "point632", "point632plus", "no_information", "n_undefined"),
)


class Caveat(NamedTuple):
    """One entry of a result's ``findings``: something that weakens its estimates."""

    cause: str
    remedy: str
    penalty: float = 0.0  # What it takes from `reliability`.


NOT_632 = "Report `estimate`, and not .632."
CHECK_632 = "Check it against cross_validate_error."
TOO_NOISY = Caveat(
    "The standard error covers the rows left out, but not the change in the model with its rows, which Monte "
    "Carlo noise hides.",
    "Raise n_resamples to measure that too.",
)


@documented(RESULT)
@dataclass(frozen=True, repr=False, eq=False)
class PredictionError:
    """The result of `prediction_error`: several estimates of a learner's loss on new rows.

    Report ``estimate``. A score of a whole sample, such as AUC, has the same figures in its own direction, so that
    more is better.

    Attributes
    ----------
    {loss}
    apparent : float
        The loss of the model fitted on all rows, on those same rows. It is usually too good.
    optimism : float
        The mean over resamples of a fit's loss on all rows, less its loss on its own resample.
    votes : ndarray of shape (n_rows,)
        How many resamples left each row out.
    n_resamples : int
        The number of resamples.
    n_undefined : int
        The number of resamples on whose rows a score was NaN. They are left out of ``optimism``.
    {block_length, seed}
    loo_bootstrap : float
        The leave-one-out bootstrap error. It is each row's mean loss in the resamples that leave it out, averaged
        over the rows. For a score, it is the mean over resamples of the score on the rows left out.
    point632 : float
        A weighted mean of ``apparent`` and ``loo_bootstrap``, by Efron's .632 rule.
    point632plus : float
        The same, moved towards ``loo_bootstrap`` as far as the learner overfits.
    no_information : float
        The loss if predictions were paired with targets at random.
    overfitting_rate : float
        Where ``loo_bootstrap`` lies between ``apparent``, at 0, and ``no_information``, at 1.
    standard_error : float
        The standard error of ``loo_bootstrap``.
    inclusion : float
        The weight of ``loo_bootstrap`` in ``point632``. It is 0.632 unless resamples have another size.
    findings : tuple
        What weakens the estimates. Each entry has a ``cause`` and a ``remedy`` in words, and the ``penalty`` that
        it takes from ``reliability``.
    size_corrected : float or None
        For average precision, ``loo_bootstrap`` less what that score gains from being taken on few rows. For
        other losses it is None.
    recommended : str
        The name of the attribute that ``estimate`` gives.
    confidence_interval : ConfidenceInterval
        The ``low`` and ``high`` ends of an interval about ``estimate``. It is meant to hold the loss that the model
        fitted on all rows has on new rows from the same population.
    confidence_level : float
        The share of data sets for which such an interval should hold that loss.
    training : float
        The mean over resamples of a fit's loss on its own resample.

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[x] for x in range(40)], [x + 3 * (x % 2) for x in range(40)]
    >>> e = fb.prediction_error(fb.DecisionTreeRegressor(), X, y, random_state=0)
    >>> e.apparent, e.recommended, e.estimate == e.loo_bootstrap
    (0.0, 'loo_bootstrap', True)
    """

    loss: str
    apparent: float
    optimism: float
    votes: Ints
    n_resamples: int
    n_undefined: int
    seed: int
    loo_bootstrap: float = math.nan
    point632: float = math.nan
    point632plus: float = math.nan
    no_information: float = math.nan
    overfitting_rate: float = math.nan
    standard_error: float = math.nan
    inclusion: float = math.nan
    findings: tuple[Caveat, ...] = ()
    size_corrected: float | None = None
    block_length: int | float | None = None
    recommended: str = "point632plus"
    confidence_interval: ConfidenceInterval = _UNKNOWN
    confidence_level: float = 0.95
    training: float = math.nan
    _library: str | None = field(default=None, repr=False)

    @property
    def test(self) -> float:
        """The mean over resamples of a fit's loss on all rows, which is ``training`` plus ``optimism``."""
        return self.training + self.optimism

    @property
    def optimism_corrected(self) -> float:
        """The apparent loss plus the optimism, which is the figure that clinical studies often report."""
        return self.apparent + self.optimism

    @property
    def coverage(self) -> float:
        """The share of the rows that at least one resample left out."""
        return float((self.votes > 0).mean())

    @property
    def reliability(self) -> float:
        """How far the plain .632 figure can be trusted, from 0 to 1.

        It is sound from 0.8, and doubtful from 0.5. The recommended ``estimate`` does not depend on this rating.
        """
        if math.isnan(self.loo_bootstrap):  # The first pickles of scores have no .632 figure.
            return math.nan
        return round(1 - math.fsum(caveat.penalty for caveat in self.findings), 10)

    @property
    def estimate(self) -> float:
        """The figure to report, which is that of the attribute that ``recommended`` names."""
        return getattr(self, self.recommended)

    @documented(FRAME)
    def to_frame(self, library: str | None = None) -> Any:
        """Make a data frame with one row.

        Parameters
        ----------
        {library}

        Returns
        -------
        {data}

        Raises
        ------
        {ImportError, ValueError}
        """
        return frame_of([self.loss], [self], library, self._library)

    def _recommendation(self) -> str:
        low, high = self.confidence_interval
        advice = f"Use {TITLES[self.recommended]}: {self.estimate:.4g}"
        if not math.isnan(low):
            advice += f" ({100 * self.confidence_level:g}% interval {low:.4g} to {high:.4g})"
        for rating, least in _RATINGS.items():
            if self.reliability >= least:
                return f"{advice}.\nPlain .632 is {rating} here (reliability {self.reliability:g})."
        return f"{advice}."

    def __repr__(self) -> str:
        notes = {"loo_bootstrap": f"± {self.standard_error:.2g} "}
        notes[self.recommended] = notes.get(self.recommended, "") + "<- use this"
        rows = [(title, getattr(self, name), notes.get(name, "").strip()) for name, title in TITLES.items()]
        title = f"PredictionError: {self.loss}, {self.n_resamples:,} resamples, seed {self.seed}"
        table = format_table(row for row in rows if row[1] is not None)
        caveats = [
            textwrap.fill(f"- {c.cause} {c.remedy}", 88, subsequent_indent="  ") for c in self.findings
        ]
        return "\n".join([title, table, self._recommendation(), *caveats])


def frame_of(names: Sequence[str], results: Sequence[PredictionError], *libraries: str | None) -> Any:
    figures = {
        "estimate": [each.estimate for each in results],
        "low": [each.confidence_interval.low for each in results],
        "high": [each.confidence_interval.high for each in results],
    }
    figures |= {column: [getattr(each, column) for each in results] for column in _COLUMNS}
    return make_frame({"loss": list(names)}, figures, *libraries)
