"""What `prediction_error` returns for several losses."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ..docstrings import documented
from ..metrics.choosing import name_as_given, name_of
from ..metrics.losses import LossArgument
from ..metrics.registry import title_of
from ..statistics.result import ConfidenceInterval
from ..tables import format_table
from .result import CHECK_632, FRAME, NOT_632, TITLES, TOO_NOISY, PredictionError, frame_of

_WIDTH = 100
_OVERFITS = "The learner does much better on its own rows than on others, so corrected may be too good."
_HEADER = "apparent", "training", "test", "optimism", "corrected", "estimate", "low", "high"


@dataclass(frozen=True, repr=False, eq=False)
class ValidationReport:
    """The result of `prediction_error` with several losses, which were all measured on the same fits.

    Indexing it by an entry of ``names``, or by a loss as you passed it, gives that loss's `PredictionError`.
    Iterating over it gives the names, and printing it gives the table that a validation study reports.

    Attributes
    ----------
    names : tuple of str
        The names of the losses, in order.
    results : tuple of PredictionError
        The result for each of them.

    Examples
    --------
    >>> import fastbag as fb
    >>> X, y = [[x] for x in range(40)], [0] * 20 + [1] * 20
    >>> report = fb.prediction_error(fb.StumpClassifier(), X, y, loss=["auc", "brier"], random_state=0)
    >>> report.names, report["auc"].apparent
    (('auc', 'brier'), 1.0)
    """

    names: tuple[str, ...]
    results: tuple[PredictionError, ...]
    _library: str | None = field(default=None, repr=False)

    def __getitem__(self, loss: LossArgument) -> PredictionError:
        name = name_as_given(loss)
        if isinstance(name, str) and name in self.names:
            return self.results[self.names.index(name)]
        found = [result for result in self.results if result.loss == name_of(loss)]
        # A result also names a positive class that was not asked for.
        found = found or [
            each for each in self.results if each.loss.startswith(f"{name_of(loss)}(pos_label=")
        ]
        if len(found) != 1:
            raise KeyError(f"{loss!r} is not one of the losses {self.names}")
        return found[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def estimate(self) -> Floats:
        """The figure to report for each loss."""
        return np.array([each.estimate for each in self.results])

    @property
    def recommended(self) -> tuple[str, ...]:
        """For each loss, the name of the attribute that its estimate was taken from."""
        return tuple(each.recommended for each in self.results)

    @property
    def confidence_interval(self) -> ConfidenceInterval:
        """The ends of each loss's interval, as two arrays."""
        return ConfidenceInterval(*np.transpose([each.confidence_interval for each in self.results]))

    @documented(FRAME)
    def to_frame(self, library: str | None = None) -> Any:
        """Make a data frame with a row for each loss.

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
        return frame_of(self.names, self.results, library, self._library)

    def __repr__(self) -> str:
        first = self.results[0]
        title = (
            f"ValidationReport: {len(first.votes):,} rows, {first.n_resamples:,} resamples, seed {first.seed}"
        )
        legend = (
            "Optimism is test (each fit on all rows) less training (on its own resample), over n resamples, and "
            f"corrected is apparent plus optimism. Report estimate, with its {100 * first.confidence_level:g}% "
            "interval from low to high."
        )
        return "\n".join([title, self._format_table(), textwrap.fill(legend, _WIDTH), *self._format_notes()])

    def _format_table(self) -> str:
        rows = [["", *_HEADER, "n", "estimate by"]]
        for name, result in zip(self.names, self.results, strict=True):
            n_defined = result.n_resamples - result.n_undefined
            rows.append([name, *_format_figures(result), f"{n_defined:,}", TITLES[result.recommended]])
        for column in range(1, len(_HEADER) + 2):  # The numbers, which are text by now, are set to the right.
            width = max(len(row[column]) for row in rows)
            for row in rows:
                row[column] = row[column].rjust(width)
        return format_table(rows)

    def _format_notes(self) -> list[str]:
        """Each note once, after the names of the losses that it bears on."""
        affected: dict[str, list[str]] = {}
        for name, result in zip(self.names, self.results, strict=True):
            if "pos_label=" in result.loss and "pos_label=" not in name:
                affected[f"This is the {title_of(result.loss)}."] = [name]
            for note in _list_notes(result):
                affected.setdefault(note, []).append(name)
        notes = [f"- {', '.join(names)}: {note}" for note, names in affected.items()]
        return [textwrap.fill(note, _WIDTH, subsequent_indent="  ") for note in notes]


def _list_notes(result: PredictionError) -> list[str]:
    """The findings that bear on the table, which shows neither plain .632 nor the standard error."""
    kept = [each for each in result.findings if each != TOO_NOISY and each.remedy != CHECK_632]
    notes = (_OVERFITS if each.remedy == NOT_632 else f"{each.cause} {each.remedy}" for each in kept)
    return list(dict.fromkeys(notes))


def _format_figures(result: PredictionError) -> list[str]:
    """To the same decimal place, which is the third of a proportion, or more if the interval is narrow."""
    low, high = result.confidence_interval
    figures = (
        result.apparent,
        result.training,
        result.test,
        result.optimism,
        result.optimism_corrected,
        result.estimate,
        low,
        high,
    )
    if not 1e-6 < high - low < 1e9:
        return [f"{each:z.4g}" for each in figures]
    order = math.floor(math.log10(high - low))
    decimals = max(1 - order, min(3, 3 - order), 0)
    return [f"{each:z.{decimals}f}" for each in figures]
