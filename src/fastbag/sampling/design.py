"""The resampling keywords, checked and resolved in one place for every call that takes them."""

from numpy.typing import ArrayLike

from fastbag_kernels.compiler.dtypes import Array, Int32s
from fastbag_kernels.drivers.counts import CountsJob, write_counts
from fastbag_kernels.sampling.sampler import Sampler

from ..inputs.parameters import MAX_ROWS, RandomState, check_integer, resolve_seed
from ..inputs.rows import check_counts
from ..launch import launch
from .schemes import Multinomial, Scheme


class Design:
    """Everything that decides a replicate's counts, apart from its number."""

    def __init__(
        self,
        n_rows: int,
        *,
        scheme: Scheme | None = None,
        counts: ArrayLike | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.n_rows = check_integer("n", n_rows, low=1, high=MAX_ROWS)
        self.scheme = Multinomial() if scheme is None else scheme
        if not isinstance(self.scheme, Scheme):
            raise TypeError(f"scheme must be a scheme such as fastbag.Multinomial(), got {scheme!r}")
        self.size = self.scheme.n_draws(self.n_rows)
        self.given: Int32s | None = None if counts is None else check_counts(counts, self.n_rows)
        self.seed = resolve_seed(random_state)

    @property
    def replicate_ns(self) -> float:
        """Roughly what a replicate costs to draw."""
        return 20 + 0.5 * (self.n_rows + self.size)

    def sampler(self) -> Sampler:
        """The compiled form of the design, for one thread."""
        return Sampler(self.seed, self.size)

    def fill(self, out: Array, start: int, n_jobs: int | None, progress: bool | None = False) -> None:
        """Write the counts of replicate `start + b` into row b of `out`."""
        if self.given is not None:
            out[:] = self.given[start : start + len(out)]
            return
        launch(
            write_counts,
            lambda: CountsJob(self.sampler(), start, out),
            len(out),
            self.replicate_ns,
            n_jobs=n_jobs,
            progress=progress,
        )
