"""Drawing resamples: as counts, in a user's own Numba loop, and as row numbers."""

from functools import partial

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


@numba.njit(parallel=True)
def filling_loop(out):
    for replicate in numba.prange(len(out)):
        fb.jit.fill_counts(out[replicate], 0, replicate)


@numba.njit(parallel=True)
def sampler_loop(out, sampler):
    for replicate in numba.prange(len(out)):
        fb.jit.draw_counts(out[replicate], sampler, replicate)


def jit_contest(n, takes_sampler):
    def calling(loop):
        return lambda threads: partial(loop, np.ones((N_DRAWS // n, n), np.int32))

    def with_sampler(threads):
        return partial(calling(sampler_loop)(threads), fb.jit.sampler(n, random_state=0))

    name, own = ("draw_counts", with_sampler) if takes_sampler else ("fill_counts", calling(filling_loop))
    entrants = {"fastbag": own, "Numba loop": calling(plain_loop)}
    return Contest("counts in your own loop", f"{name}, n = {n:,}", entrants, "ns a draw", N_DRAWS // n * n)


@numba.njit
def plain_indices(out, n, seed, replicate):
    for position in range(len(out)):
        out[position] = np.random.randint(0, n)  # noqa: NPY002


@numba.njit
def plain_choice(out, pool, seed, replicate):
    """The start of a shuffle, of a pool of row numbers that is kept between calls."""
    for position in range(len(out)):
        other = np.random.randint(position, len(pool))  # noqa: NPY002
        pool[position], pool[other] = pool[other], pool[position]
        out[position] = pool[position]


@numba.njit
def plain_shuffle(out, n, seed, replicate):
    np.random.shuffle(out)  # noqa: NPY002


@numba.njit
def own_shuffle(out, n, seed, replicate):
    fb.jit.shuffle(out, seed, replicate)


@numba.njit
def plain_resample(out, weights, seed, replicate):
    totals = np.cumsum(weights)
    for position in range(len(out)):
        out[position] = np.searchsorted(totals, np.random.random() * totals[-1])  # noqa: NPY002


@numba.njit
def repeat(draw, out, source, n_times):
    for replicate in range(n_times):
        draw(out, source, 0, replicate)


def sequence_contest(name, n):
    """`n` draws at a time on one thread, from `n` rows or, without replacement, from ten times as many."""
    n_times = max(N_DRAWS // (10 * n), 1)

    def entrant(library, threads):
        rng, out = np.random.default_rng(0), np.arange(n)
        weights = rng.dirichlet(np.ones(n))
        own, plain, numpy = {
            "fill_indices": (
                (fb.jit.fill_indices, n),
                (plain_indices, n),
                lambda: rng.integers(n, size=(n_times, n)),
            ),
            "choose": (
                (fb.jit.choose, 10 * n),
                (plain_choice, np.arange(10 * n)),
                lambda: [rng.choice(10 * n, n, replace=False) for _ in range(n_times)],
            ),
            "shuffle": (
                (own_shuffle, n),
                (plain_shuffle, n),
                lambda: rng.permuted(np.broadcast_to(out, (n_times, n)), axis=1),
            ),
            "resample": (
                (fb.jit.resample, weights),
                (plain_resample, weights),
                lambda: [rng.choice(n, n, p=weights) for _ in range(n_times)],
            ),
        }[name]
        draw, source = own if library == "fastbag" else plain
        return numpy if library == "NumPy" else partial(repeat, draw, out, source, n_times)

    entrants = {library: partial(entrant, library) for library in ("fastbag", "Numba loop", "NumPy")}
    return Contest("row numbers in your own loop", f"{name}, n = {n:,}", entrants, "ns a draw", n_times * n)


def indices_contest(n):
    entrants = {
        "fastbag": lambda threads: partial(fb.indices, n, N_DRAWS // n, random_state=0, n_jobs=threads),
        "NumPy": lambda threads: partial(np.random.default_rng(0).integers, n, size=(N_DRAWS // n, n)),
    }
    return Contest("row numbers", f"n = {n:,}", entrants, "ns a draw", N_DRAWS)


def subsample_contest(n):
    """Half of the rows, by weight and without replacement. NumPy keeps the smallest exponential keys."""
    n_resamples, weights = N_DRAWS // (10 * n), np.random.default_rng(0).lognormal(size=n)

    def fastbag(threads):
        design = {"scheme": fb.Subsample(0.5), "draw_weight": weights, "random_state": 0}
        return partial(fb.counts, n, n_resamples, n_jobs=threads, **design)

    def numpy():
        keys = np.random.default_rng(0).standard_exponential((n_resamples, n)) / weights
        return keys < np.partition(keys, n // 2)[:, n // 2, None]

    entrants = {"fastbag": fastbag, "NumPy": lambda threads: numpy}
    return Contest("weighted subsamples", f"n = {n:,}", entrants, "ns a row", n * n_resamples)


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
    *(jit_contest(n, takes_sampler) for takes_sampler in (False, True) for n in (10, 10_000)),
    *(
        sequence_contest(name, n)
        for name in ("fill_indices", "choose", "shuffle", "resample")
        for n in (10, 1000, 1_000_000)
    ),
    *map(indices_contest, (50, 10_000, 1_000_000)),
    *map(subsample_contest, (1000, 100_000)),
]
