"""How `bootstrap` takes `Wild`: the calls that it allows, and the term that takes the place of "ols"."""

from collections.abc import Collection, Sequence
from typing import cast

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats

from ...inputs.parameters import resolve_seed
from ...sampling.schemes import Wild
from ..builtin.least_squares import LeastSquares
from ..data.samples import Arguments
from ..segments.each import EachSegment, bind_each_segment
from ..terms.pipeline import Designs
from ..terms.statistic import BoundTerms, Statistic
from ..terms.term import Term
from .regression import WildRegression, find_cost
from .sandwich import check_size
from .weights import SharedWeights


def check_wild(statistics: list[Statistic], keywords: Collection[str]) -> None:
    if len(statistics) > 1 or not (statistics[0].is_regression and statistics[0].name == "ols"):
        names = ", ".join(repr(each.name) for each in statistics)
        raise ValueError(
            f'Wild() reweights the residuals of "ols", and takes no other statistic, got {names}'
        )
    if "strata" in keywords:
        raise ValueError(
            "Wild() cannot be combined with strata: it keeps every row, so each stratum already keeps its size. "
            "Leave them out, or give X a dummy for each"
        )
    if "counts" in keywords:
        raise ValueError("Wild() cannot be combined with counts: it reweights residuals, and draws no rows")


def bind_wild(scheme: Wild, statistic: Statistic, arms: Sequence[Arguments]) -> list[BoundTerms]:
    sample, x = arms[0][0]
    check_size(sample, n_columns=x.values.size // x.n_rows - len(statistic.absorbed))
    if sample.segment_of_row is None:
        terms, shape = statistic.bind(arms[0])
    else:
        ((terms, shape),) = bind_each_segment(statistic, arms, None)
    return [([WildFits(terms[0], scheme)], shape)]


class WildFits(Term):
    """What takes the place of "ols". `fits` has one for each segment, or None where it has no errors."""

    def __init__(self, term: Term, scheme: Wild) -> None:
        self.samples, self.shape, self.coefficients = term.samples, term.shape, term.estimate()
        self.fits: Sequence[WildRegression | None]
        if isinstance(term, LeastSquares):
            self.fits = [WildRegression(term, scheme, term.sample.design.seed)]
        else:
            self.fits = _fit_segments(cast(EachSegment, term), scheme)
        self.width = len(self.coefficients)
        self.item_ns = sum(find_cost(fit.summands) for fit in self.fits if fit)
        self.smallest_batch = term.smallest_batch

    def estimate(self) -> Floats:
        return self.coefficients

    def fill_in_python(self, interim: Floats, designs: Designs, start: int, n_jobs: int | None) -> None:
        interim[:] = np.nan
        shared = share_weights(self.fits, start, start + interim.shape[1])
        for segment, fit in enumerate(self.fits):
            if fit:
                fit.fill(
                    interim[segment :: len(self.fits)],
                    start,
                    n_jobs,
                    shared.take(segment, n_jobs) if shared else None,
                )


def share_weights(fits: Sequence[WildRegression | None], start: int, stop: int) -> SharedWeights | None:
    """None if every segment draws its own."""
    sharing = next((fit for fit in fits if fit and len(fit.shared_units)), None)
    if sharing is None:
        return None
    units = [fit.shared_units if fit else sharing.shared_units[:0] for fit in fits]
    return SharedWeights(sharing.scheme.weights, sharing.seed, units, start, stop)


def _fit_segments(term: EachSegment, scheme: Wild) -> list[WildRegression | None]:
    """A group has the same weight in all its segments. Where none spans two, each segment has its own stream."""
    sample, errors = term.samples[0], []
    are_shared = sample.subunits.n_units > sample.units.n_units
    fits: list[WildRegression | None] = [None] * sample.subunits.n_segments
    for segment, part in term.parts.items():
        seed, places = sample.design.seed, part.units[0] if are_shared else None
        seed = seed if are_shared else resolve_seed(np.random.SeedSequence([seed, segment]))
        try:
            fits[segment] = WildRegression(cast(LeastSquares, part.terms[0]), scheme, seed, places)
        except ValueError as error:
            errors.append(error)
    if not any(fits):
        raise errors[0]
    return fits
