"""Programs that host fastbag. `python scenarios.py NAME ...` runs them, and exits with 0 if all went well."""

import atexit
import gc
import multiprocessing
import os
import pickle
import resource
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

import fastbag as fb

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2000, 5))
Y = X[:, 0] * X[:, 1] + RNG.normal(size=len(X))


def forest(n_jobs=None):
    return fb.RandomForestRegressor(16, oob_score=True, random_state=0, n_jobs=n_jobs)


def work(n_jobs=None):
    """Large enough that each call wants threads."""
    model = forest(n_jobs).fit(X, Y)
    means = fb.bootstrap(Y, "mean", n_resamples=4000, random_state=0, n_jobs=n_jobs).bootstrap_distribution
    return np.concatenate([model.predict(X), model.oob_curve_, means]).tobytes()


def check(expected):
    assert work() == expected


def use_numba():
    """From now on, fastbag's calls from the main thread run on the host's threads."""
    from fastbag_kernels.drivers import parallel

    assert _total(np.ones(100)) == 100
    assert numba.threading_layer() == os.environ["NUMBA_THREADING_LAYER"]
    work()
    assert parallel.spread.signatures


@numba.njit(parallel=True)
def _total(values):
    return values.sum()


def threads():
    expected, model = work(1), forest().fit(X, Y)
    rows = np.tile(X, (10, 1))
    predicted = model.predict(rows)

    def user():
        for _ in range(3):
            check(expected)
            assert (model.predict(rows) == predicted).all()
            model.fit(X, Y)

    with ThreadPoolExecutor(3) as pool:
        others = [pool.submit(user) for _ in range(3)]
        user()
        for other in others:
            other.result()


def _in_a_fork(call):
    if (child := os.fork()) == 0:
        try:
            call()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def processes():
    start_method, expected = multiprocessing.get_start_method(allow_none=True), work()
    _in_a_fork(lambda: check(expected))
    assert multiprocessing.get_start_method(allow_none=True) == start_method
    for method in "fork", "spawn":
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.apply_async(work).get(600) == expected
    check(expected)


def prange_in_a_fork():
    """GNU OpenMP would end the child, had the parent's fit started Numba's threads."""
    work()
    _in_a_fork(lambda: _total(Y))


def join_all_threads():
    work()
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join(60)
        assert not thread.is_alive()


def fork_while_compiling():
    from numba.core.compiler_lock import global_compiler_lock

    is_compiling = threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            is_compiling.set()
            time.sleep(0.5)

    threading.Thread(target=compile_slowly).start()
    is_compiling.wait()
    _in_a_fork(work)


def _threads_at_work(n_callers):
    """The result of `work` from joblib's threads, and the most threads that fastbag ever added to them."""
    import joblib

    from fastbag_kernels.drivers import relay

    lead, helpers, seen = relay.lead, {}, [0]

    def watched(desks, *arguments):
        helpers[threading.get_ident()] = len(desks)
        seen.append(sum(list(helpers.values())))
        try:
            return lead(desks, *arguments)
        finally:
            del helpers[threading.get_ident()]

    relay.lead = watched
    results = joblib.Parallel(n_callers, prefer="threads")(
        joblib.delayed(work)() for _ in range(2 * n_callers)
    )
    return set(results), max(seen)


def joblib_workers():
    import joblib

    expected = work(1)
    results, n_added = _threads_at_work(4)
    assert results == {expected}
    assert 0 < n_added < numba.config.NUMBA_NUM_THREADS, n_added
    del os.environ["NUMBA_NUM_THREADS"]  # joblib gives each worker its share of the cores, unless told.
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        found = joblib.Parallel(2)([joblib.delayed(_threads_at_work)(2)])
    assert found == [({expected}, 0)]


def inside_prange():
    expected = work()

    @numba.njit(parallel=True)
    def host(counts, agrees):
        for b in numba.prange(len(counts)):
            fb.jit.fill_counts(counts[b], 1, b)
            agrees[b] = call_back()

    @numba.njit
    def call_back():
        with numba.objmode(agrees="boolean"):
            agrees = work() == expected
        return agrees

    counts, agrees = np.zeros((4, 50), np.int32), np.zeros(4, bool)
    host(counts, agrees)
    assert agrees.all()
    assert (counts == fb.counts(50, 4, random_state=1)).all()
    check(expected)


def settings():
    def look():
        return dict(os.environ), np.geterr(), signal.getsignal(signal.SIGINT), np.random.get_state()[2]  # noqa: NPY002

    numba.set_num_threads(2)
    before = look()
    work()
    assert look() == before
    assert numba.get_num_threads() == 2


def at_exit():
    expected = work(1)

    def late():
        os._exit(0 if work() == expected else 1)

    atexit.register(os._exit, 1)
    atexit.register(late)


def _cpu_seconds_after_ctrl_c(call, delay):
    """Processor time, unlike the clock, does not depend on how busy the machine is."""
    sent, began = [], time.process_time()

    def press():
        while time.process_time() < began + delay:
            time.sleep(0.01)
        sent.append(time.process_time())
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press, daemon=True).start()
    try:
        call()
    except KeyboardInterrupt:
        return (time.process_time() - sent[0]) / numba.config.NUMBA_NUM_THREADS
    raise AssertionError("the call ended before Ctrl-C")


@numba.njit
def _mean_difference(counts, x):
    return sum([counts[i] * (counts * np.abs(x - x[i])).sum() for i in range(len(x))])


def ctrl_c():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    expected, model = work(), forest().fit(X, Y)
    before = pickle.dumps(model.set_params(n_estimators=10**6))
    slow = fb.weighted(_mean_difference)
    fb.bootstrap(Y[:10], slow, n_resamples=10)
    for call in (
        lambda: model.fit(X, Y),
        lambda: fb.bootstrap(np.tile(Y, 100), "mean", n_resamples=10**7),
        lambda: fb.bootstrap(Y, slow),
    ):
        assert _cpu_seconds_after_ctrl_c(call, 0.5) < 1
    assert pickle.dumps(model) == before
    check(expected)


def ctrl_c_in_one_long_tree():
    """Alternating targets peel off one row a level, which takes far longer than the size suggests."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    expected, model, rows = work(), fb.DecisionTreeRegressor(), np.arange(10**6)
    fb.StumpRegressor().fit(rows[:, None], rows % 2)  # Compiles.
    assert _cpu_seconds_after_ctrl_c(lambda: model.fit(rows[:, None], rows % 2), 1) < 1
    assert not hasattr(model, "n_features_in_")
    for thread in threading.enumerate():
        if thread.name == "fastbag":
            thread.join(120)  # The whole tree would take hours.
            assert not thread.is_alive()
    check(expected)


def _virtual_bytes():
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[0]) * resource.getpagesize()


def out_of_memory():
    """Under ever looser caps, a call either raises or is right."""
    rows, y = np.tile(X, (25, 1)), np.tile(Y, 25)
    work()

    def fit(model):
        return model.fit(rows, y).predict(X).tobytes()

    def resample(model):
        return fb.bootstrap(rows, "mean", n_resamples=200, random_state=0).bootstrap_distribution.tobytes()

    for call in fit, resample:
        n_refusals, found = 0, None
        while found is None:
            model = forest()
            resource.setrlimit(resource.RLIMIT_AS, (_virtual_bytes() + int(2**17 * 1.5**n_refusals), -1))
            try:
                found = call(model)
            except MemoryError:
                n_refusals += 1
                assert not hasattr(model, "seed_")
            finally:
                resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        assert n_refusals
        assert found == call(forest())


def leaks():
    import psutil

    def use(n_times):
        for _ in range(n_times):
            forest().fit(X[:100], Y[:100]).predict(X[:100])
            fb.bootstrap(Y, "mean", n_resamples=400)
        gc.collect()
        return psutil.Process().memory_info().rss, sys.getallocatedblocks(), psutil.Process().num_fds()

    grown = np.subtract(*[use(100), use(1000)][::-1])
    assert (grown <= [5 * 2**20, 900, 0]).all(), grown  # The heap grows by huge pages of 2 MiB.


def mapped_inputs():
    """A write to a page that is mapped read-only would end the process."""

    def mapped(array):
        path = tempfile.mkstemp(".npy", dir=".")[1]
        np.save(path, array)
        return np.load(path, mmap_mode="r")

    def use(X, y, w, groups, counts):
        model = forest().fit(X, y, w, groups=groups)
        return [
            model.predict(X),
            forest().fit(X, y, counts=counts).oob_curve_,
            fb.bootstrap(
                y, ["mean", "median"], sample_weight=w, strata=groups, random_state=0
            ).standard_error,
            fb.counts(len(w), 3, draw_weight=w, random_state=0),
            fb.prediction_error(
                fb.StumpRegressor(), X, y, sample_weight=w, counts=counts, random_state=0
            ).optimism,
        ]

    inputs = X, Y, np.abs(Y), np.arange(len(Y)) % 50, fb.counts(len(Y), 16, random_state=0)
    copies = [array.copy() for array in inputs]
    np.testing.assert_equal(use(*map(mapped, inputs)), use(*inputs))
    np.testing.assert_equal(inputs, copies)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
