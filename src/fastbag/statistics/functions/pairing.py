"""Finds samples that were passed as independent, although the statistic reads their rows side by side."""

from collections.abc import Callable

import numpy as np

from fastbag_kernels.compiler.dtypes import Floats, Ints

from .callables import PythonFunction

N_SHUFFLES = 3  # One shuffle may leave a score such as accuracy as it was.


@np.errstate(all="ignore")
def refuse_unpaired(term: PythonFunction) -> None:
    """Raise if shuffling the samples apart changes the statistic, and shuffling them together does not."""
    sizes = [sample.units.n_rows for sample in term.samples]
    if len(set(sizes)) == len(sizes):
        return
    rng, estimate = np.random.default_rng(0), term.estimate()

    def change(draw: Callable[[], list[Ints]]) -> Floats:
        return np.fmax.reduce([abs(term.on_rows(draw()) - estimate) for _ in range(N_SHUFFLES)])

    def shuffle_together() -> list[Ints]:
        orders = {n: rng.permutation(n) for n in sizes}
        return [orders[n] for n in sizes]

    apart = change(lambda: [rng.permutation(n) for n in sizes])
    if not (apart > 1e-12 * abs(estimate)).any():
        return
    # A sum in another order differs by its rounding, which is far less than a resample differs.
    is_real = apart > 1e-2 * change(lambda: [rng.integers(n, size=n) for n in sizes])
    if (is_real & (change(shuffle_together) < 1e-2 * apart)).any():
        raise ValueError(
            "the statistic depends on how the samples' rows line up, but a tuple holds independent samples. "
            "Pass paired=True to draw their rows together, or paired=False if they are independent"
        )
