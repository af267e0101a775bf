"""The descriptions that several docstrings share, and the decorator that puts them in."""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import TypeVar

Documented = TypeVar("Documented", bound=Callable[..., object])

_ENTRY = re.compile(r"^(\w+).*\n(?: .*\n)+", re.M)
_NAMES = re.compile(r"^( *)\{([\w, ]+)\}\n", re.M)


def entries(text: str) -> dict[str, str]:
    """The entries of a numpydoc section, by name."""
    return {entry[1]: entry[0] for entry in _ENTRY.finditer(inspect.cleandoc(text) + "\n")}


RESAMPLING = entries("""
    scheme : scheme, optional
        How to draw, such as ``Subsample(0.5)`` or ``Blocks(20)``. The default is ``Multinomial()``, the
        ordinary bootstrap.
    groups : array-like of shape (n_rows,), optional
        A label for each row. Whole groups are drawn, so a row is out of bag only when its group is.
    strata : array-like of shape (n_rows,), optional
        A label for each row. Each stratum is resampled by itself and keeps its size.
    draw_weight : array-like of shape (n_rows,), optional
        Each row's relative chance of being drawn.
    sample_weight : array-like of shape (n_rows,), optional
        Each row's weight in fits, statistics and scores. It never changes what is drawn.
    frequency : array-like of shape (n_rows,), optional
        How many observations each row stands for. The result is that of the expanded table, at the cost of
        its distinct rows.
    counts : array-like of shape (n_resamples, n_rows), optional
        How often each resample holds each row. They are used in place of drawing, and their number of rows is
        the number of resamples.
    random_state : int, SeedSequence, BitGenerator, Generator or RandomState, optional
        The source of the seed. The same integer gives the same result on any machine. By default, the seed
        comes from NumPy's global state, so ``np.random.seed`` repeats it.
    n_jobs : int, optional
        The number of threads. None and -1 use all of them, and -2 all but one. It never changes the result.
    progress : bool, optional
        Whether to show a progress bar. By default, one appears on a terminal or in a notebook once the work
        has run for two seconds.
    """)


def documented(*glossaries: dict[str, str]) -> Callable[[Documented], Documented]:
    """Replace each line such as `{groups, strata}` in a docstring by the entries of those names.

    They are looked up in `glossaries`, the last one first, and then in `RESAMPLING`.
    """
    glossary = {name: entry for each in (RESAMPLING, *glossaries) for name, entry in each.items()}

    def expand(line: re.Match[str]) -> str:
        return textwrap.indent("".join(glossary[name] for name in line[2].split(", ")), line[1])

    def decorate(target: Documented) -> Documented:
        target.__doc__ = target.__doc__ and _NAMES.sub(expand, target.__doc__)
        return target

    return decorate
