"""Drawing multinomial counts."""

import numba
import numpy as np

import fastbag as fb

from ..contest import Contest

N_DRAWS = 10_000_000


@numba.njit(parallel=True)
def plain_loop(out):
    for replicate in numba.prange(len(out)):
        counts = out[replicate]
        counts[:] = 0
        for _ in range(len(counts)):
            counts[np.random.randint(0, len(counts))] += 1  # noqa: NPY002


def contest(n, reuse_bytes):
    shape = N_DRAWS // n, n

    def output():
        buffer = np.ones(shape, np.uint8)
        return lambda: buffer if reuse_bytes else np.empty(shape, np.int32)

    def fastbag(threads):
        out = output()
        return lambda: fb.counts(n, shape[0], out=out(), random_state=0, n_jobs=threads)

    def loop(threads):
        out = output()
        return lambda: plain_loop(out())

    def numpy(threads):
        rng = np.random.default_rng(0)
        offsets = np.arange(shape[0])[:, None] * n
        return lambda: np.bincount((rng.integers(n, size=shape) + offsets).ravel(), minlength=N_DRAWS)

    entrants = {"fastbag": fastbag, "Numba loop": loop, "NumPy": numpy}
    into = "reused bytes" if reuse_bytes else "new int32"
    return Contest("counts", f"n = {n:,}, {into}", entrants, "ns a draw", shape[0] * n)


CONTESTS = [
    *(contest(n, False) for n in (10, 30, 100, 1000, 10_000, 1_000_000)),
    *(contest(n, True) for n in (10_000, 1_000_000)),
]
