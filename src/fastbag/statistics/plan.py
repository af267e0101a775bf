"""A bootstrap that is ready to run, on any range of replicates."""

import copy
import math
from collections.abc import Callable, Sequence

import numpy as np

from fastbag_kernels.compiler.dtypes import Array, Floats

from ..sampling.schemes import Subsample
from .samples import Sample
from .terms import Designs, Term, run_terms


class Plan:
    """Outputs are those of each entry of `entries` in turn: of its one term, or the contrast of its two.

    Attributes
    ----------
    estimate : the outputs on the data
    shrinkage : what scales a replicate's deviation to that of a resample of full size
    is_centred : whether the replicates scatter about the estimate, so that their mean shows its bias
    has_estimate : False where the estimate is unknown, and the replicates' mean must stand for it
    """

    def __init__(
        self,
        samples: list[Sample],
        entries: Sequence[Sequence[Term]],
        contrast: Callable[[Array, Array], Array] | None,
    ) -> None:
        self.samples, self.entries, self.contrast = samples, entries, contrast
        self.terms = [term for entry in entries for term in entry]
        self.designs = {sample: sample.design for sample in samples}
        self.estimates = {term: term.estimate() for term in self.terms}
        self.estimate = self.assemble(list(self.estimates.values()))
        self.is_full_size = {sample.fraction for sample in samples} == {1}
        self.shrinkage = 1.0 if self.is_full_size else _shrinkage(samples)
        self.has_estimate = all(term.has_estimate for term in self.terms)
        self.is_centred = self.has_estimate and (self.is_full_size or all(map(_keeps_proportions, samples)))

    def without_terms(self) -> "Plan":
        """A copy that still describes the design, but cannot run."""
        plan = copy.copy(self)
        plan.entries, plan.terms, plan.estimates = [], [], {}
        return plan

    def combine(self, values: Sequence[Array]) -> Array:
        """An entry's outputs, from those of its terms."""
        return values[0] if self.contrast is None else self.contrast(*values)

    def assemble(self, values: list[Array]) -> Array:
        """All the outputs, from those of all the terms."""
        if self.contrast is not None:
            values = list(map(self.contrast, values[::2], values[1::2]))
        return values[0] if len(values) == 1 else np.concatenate(values)

    @np.errstate(all="ignore")  # Undefined replicates are counted, and reported once.
    def fill(
        self,
        out: Floats,
        start: int,
        n_jobs: int | None,
        progress: bool | None = False,
        designs: Designs | None = None,
    ) -> None:
        """Write the outputs of replicate `start + b` into column b of `out`."""
        stop = start + out.shape[1]
        for place, raws in run_terms(self.terms, designs or self.designs, start, stop, n_jobs, progress):
            out[:, place] = self.assemble([t.finish(raw) for t, raw in zip(self.terms, raws, strict=True)])


def _keeps_proportions(sample: Sample) -> bool:
    design = sample.design
    return bool((design.sizes * sample.units.n_units == sample.units.stratum_sizes * design.size).all())


def _shrinkage(samples: list[Sample]) -> float:
    without_replacement = isinstance(samples[0].design.scheme, Subsample)
    factors = [math.sqrt(s.fraction / (1 - s.fraction * without_replacement)) for s in samples]
    if max(factors) > 1.1 * min(factors):
        drawn = " and ".join(f"{s.design.size} of {s.units.n_units}" for s in samples)
        raise ValueError(
            f"size must be the same share of every sample, so that one factor rescales the errors, but it "
            f"draws {drawn}. Give it as a fraction"
        )
    return sum(factors) / len(factors)
