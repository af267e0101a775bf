"""BCa's acceleration, from the jackknife over the resampled units, each sample and stratum apart."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats, Ints
from fastbag_kernels.statistics.summaries import influence_moments

from ..sampling.design import Design
from ..sampling.schemes import Subsample
from .plan import Plan
from .samples import Sample
from .terms import Term

# A term with no quick jackknife leaves out folds of units, where leaving out each would cost more than a
# small part of the bootstrap. F folds add a noise of about 0.4 / F: less than the replicates' own.
FEWEST_FOLDS = 100
RESAMPLES_A_FOLD = 20

Moments = tuple[float, float]  # A standard deviation and a skewness.


@np.errstate(all="ignore")
def accelerations(plan: Plan, n_resamples: int) -> list[float]:
    """One for each output."""
    n_folds = max(FEWEST_FOLDS, n_resamples // RESAMPLES_A_FOLD)
    found = []
    for entry in plan.entries:
        by_sample = [_moments(plan, entry, sample, n_folds) for sample in plan.samples]
        for parts in zip(*by_sample, strict=True):
            found.append(functools.reduce(_add_independent, parts)[1] / 6)
    return found


def _add_independent(one: Moments, other: Moments) -> Moments:
    deviation = math.hypot(one[0], other[0])
    return deviation, sum(skewness * (part / deviation) ** 3 for part, skewness in (one, other) if part)


def _moments(plan: Plan, entry: Sequence[Term], sample: Sample, n_folds: int) -> list[Moments]:
    """The standard deviation and skewness that `sample` gives to each of the entry's outputs."""
    masses, bounds = sample.population, sample.units.bounds
    values = [t.leave_units_out() if sample in t.samples else plan.estimates[t][:, None] for t in entry]
    if any(value is None for value in values):
        folds = np.arange(len(masses))
        if len(masses) > n_folds:
            folds, bounds = _deal_folds(sample, n_folds), np.array([0, n_folds])
        masses = np.asarray(np.bincount(folds, masses), float)
        for k, term in enumerate(entry):
            if values[k] is None:
                values[k] = _leave_folds_out(term, sample, folds)
    left_out = plan.combine(values)  # type: ignore[arg-type]
    estimates = plan.combine([plan.estimates[term] for term in entry]).tolist()
    return [influence_moments(left_out[k], estimate, masses, bounds) for k, estimate in enumerate(estimates)]


def _deal_folds(sample: Sample, n_folds: int) -> Ints:
    """Each unit's fold: at random, with every stratum dealt out evenly."""
    units = sample.units
    strata = units.of_strata(np.arange(len(units.stratum_sizes)))
    shuffled = Design(units.n_units, scheme=Subsample(1.0), strata=strata, random_state=0).list_rows(0, 1, 1)
    return shuffled[0] % n_folds


def _leave_folds_out(term: Term, sample: Sample, folds: Ints) -> Floats:
    values = np.full((math.prod(term.shape), folds.max() + 1), np.nan)
    for fold in range(values.shape[1]):
        counts = [s.population * (folds != fold) if s is sample else s.population for s in term.samples]
        values[:, fold] = term.at(counts)
    return values
