"""Programs that host fastbag. `python scenarios.py NAME ...` runs them, and exits with 0 if all went well."""

import atexit
import contextlib
import ctypes
import faulthandler
import gc
import importlib.abc
import multiprocessing
import os
import pickle
import resource
import signal
import sys
import tempfile
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

import fastbag as fb
from fastbag.inputs.columns import Column
from fastbag.parallel.launch import interruptibly
from fastbag_kernels.compiler.signals import deferring_signals
from fastbag_kernels.drivers import parallel

PR_SET_THP_DISABLE = 41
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
    """The host runs a parallel loop of its own first."""
    assert _total(np.ones(100)) == 100
    assert numba.threading_layer() == os.environ["NUMBA_THREADING_LAYER"]
    in_prange()


def without_tbb():
    sys.modules["numba.np.ufunc.tbbpool"] = None


@contextlib.contextmanager
def _watching(name):
    """Notes, at each call of a kernel, its number of frames and the calls that are in progress."""
    kernel, running, calls = getattr(parallel, name), {}, []

    def watched(frames, *arguments):
        running[threading.get_ident()] = arguments[0]
        calls.append((len(frames), list(running.values())))
        try:
            return kernel(frames, *arguments)
        finally:
            del running[threading.get_ident()]

    setattr(parallel, name, watched)
    try:
        yield calls
    finally:
        setattr(parallel, name, kernel)


def _most_threads(call=work):
    """The most threads that a launch was given in `prange`, and in an executor."""
    with _watching("run_in_prange") as in_prange, _watching("run_worker") as in_executor:
        call()
    return [max((n_frames for n_frames, _ in calls), default=0) for calls in (in_prange, in_executor)]


def in_prange():
    work()  # Compiles, which cannot be done while the kernels are replaced.
    assert _most_threads() == [3, 0]


def in_executor():
    work()
    assert _most_threads() == [0, 3]


def on_tbb():
    in_prange()
    assert numba.threading_layer() == "tbb"
    assert _most_threads(lambda: interruptibly(work, 1e10)) == [3, 0]
    numba.set_num_threads(2)
    assert _most_threads(lambda: interruptibly(work, 1e10)) == _most_threads() == [2, 0]


def long_call_in_executor():
    assert _most_threads(lambda: interruptibly(work, 1e10)) == [0, 3]


def thread_limits():
    import threadpoolctl

    work(3)
    assert _most_threads() == [0, 0]  # The test sets OMP_NUM_THREADS=1.
    with threadpoolctl.threadpool_limits(2):
        assert max(_most_threads()) == min(2, numba.config.NUMBA_NUM_THREADS)
        with threadpoolctl.threadpool_limits(1):
            assert _most_threads() == [0, 0]
    assert _most_threads() == [0, 0]
    assert max(_most_threads(lambda: work(2))) == 2


@numba.njit(parallel=True, cache=True)
def _total(values):
    total = 0.0
    for i in numba.prange(len(values)):
        total += values[i]
    return total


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
            signal.alarm(600)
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
    """GNU OpenMP would end the child, had the parent started it. TBB would print that it could not prepare."""
    expected = work()

    def child():
        assert _total(np.ones(100)) == 100
        check(expected)

    _in_a_fork(child)
    assert interruptibly(work, 1e10) == expected
    _in_a_fork(child)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() == expected
        _in_a_fork(child)
        check(expected)
        pool.submit(_in_a_fork, child).result()
    check(expected)


class _Foreign:
    """A learner that notes where it was fitted."""

    def fit(self, X, y):
        self.process = os.getpid()

    def predict(self, X):
        return np.zeros(len(X))


def start_method():
    model = fb.BaggingRegressor(_Foreign(), 4, n_jobs=2).fit(X, Y)
    assert {member.process for member in model.estimators_} - {os.getpid()}
    fb.counts(20_000, 200, progress=True)
    multiprocessing.set_start_method("spawn")


def join_all_threads():
    work()
    fb.counts(10, 2, progress=True)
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

    def child():
        with global_compiler_lock:
            work()

    threading.Thread(target=compile_slowly).start()
    is_compiling.wait()
    _in_a_fork(child)


def fork_during_first_fit_on_a_frame():
    """The fork comes while the other thread imports narwhals, to read the dates."""
    import pandas as pd

    frame, is_importing = (
        pd.DataFrame({"day": pd.date_range("2020", periods=len(Y), tz="UTC")}),
        threading.Event(),
    )

    class Slow(importlib.abc.MetaPathFinder):
        def find_spec(self, name, path, target=None):
            if name == "narwhals.stable.v2":
                is_importing.set()
                time.sleep(0.5)

    sys.meta_path.insert(0, Slow())
    threading.Thread(target=forest().fit, args=(frame, Y)).start()
    assert is_importing.wait(60)
    _in_a_fork(lambda: forest().fit(frame, Y))


def fork_during_a_cached_property():
    import pandas as pd

    frame, compute = pd.DataFrame({"kind": pd.Categorical(Y > 0)}), Column.position_of.func
    is_inside, has_forked = threading.Event(), threading.Event()

    def pause(column):
        Column.position_of.func = compute
        is_inside.set()
        has_forked.wait()
        return compute(column)

    Column.position_of.func = pause
    threading.Thread(target=forest().fit, args=(frame, Y), daemon=True).start()
    assert is_inside.wait(60)
    _in_a_fork(lambda: forest().fit(frame, Y))


def _threads_at_work(n_callers):
    """The result of `work` from joblib's threads, and the most threads that fastbag ever added to them."""
    import joblib

    with _watching("run_worker") as calls:
        results = joblib.Parallel(n_callers, prefer="threads")(
            joblib.delayed(work)() for _ in range(2 * n_callers)
        )
    return set(results), max((np.count_nonzero(workers) for _, workers in calls), default=0)


def joblib_workers():
    import joblib

    expected = work(1)
    results, n_added = _threads_at_work(4)
    assert results == {expected}
    assert 0 < n_added < numba.config.NUMBA_NUM_THREADS, n_added
    setting = os.environ.pop("NUMBA_NUM_THREADS")  # joblib gives each worker its share of cores, unless told.
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        found = joblib.Parallel(2)([joblib.delayed(_threads_at_work)(2)])
    os.environ["NUMBA_NUM_THREADS"] = setting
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
    numba.set_num_threads(3)


def at_exit():
    expected = work(1)

    def late():
        os._exit(0 if work() == expected else 1)

    atexit.register(os._exit, 1)
    atexit.register(late)


def exit_during_a_long_call():
    """After Ctrl-C, the background thread is still in a parallel loop when the program ends."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    work()
    _cpu_seconds_after_ctrl_c(lambda: interruptibly(lambda: [work() for _ in range(10**6)], 1e10), 0.3)


def memory_outlives_ctrl_c():
    """A job may point into an array that only its caller refers to."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    references, may_end = [], threading.Event()

    def press():
        os.kill(os.getpid(), signal.SIGINT)
        may_end.wait(60)

    def caller():
        array = np.zeros(10)
        references.append(weakref.ref(array))
        interruptibly(press, 1e10)

    with contextlib.suppress(KeyboardInterrupt):
        caller()
    gc.collect()
    assert references[0]() is not None
    may_end.set()
    join_all_threads()
    gc.collect()
    assert references[0]() is None


def ctrl_c_in_the_first_compile():
    """Ctrl-C comes as Numba fills its registries, which it does only once."""
    from numba.core.typing.context import BaseContext

    from fastbag_kernels.compiler import cache

    cache.PRECOMPILED = cache.cache_folders()[0]  # Which is empty.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    insert, events = BaseContext.insert_function, []

    def press(*arguments):
        BaseContext.insert_function = insert
        signal.raise_signal(signal.SIGINT)
        insert(*arguments)
        events.append("inserted")

    BaseContext.insert_function = press
    try:
        fb.counts(10, 2, random_state=0)
    except KeyboardInterrupt:
        events.append("interrupted")
    assert events == ["inserted", "interrupted"]
    assert (fb.counts(10, 2, random_state=0).sum(axis=1) == 10).all()


def signal_handlers():
    """A handler in native code, here faulthandler's, goes on being called before Python's."""
    received = []
    signal.signal(signal.SIGUSR1, lambda number, frame: received.append(number))
    with tempfile.TemporaryFile() as log:
        faulthandler.register(signal.SIGUSR1, log, chain=True)
        with deferring_signals():
            signal.raise_signal(signal.SIGUSR1)
            assert not received
        assert received == [signal.SIGUSR1]
        signal.raise_signal(signal.SIGUSR1)
        assert len(received) == 2
        assert os.fstat(log.fileno()).st_size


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
    total = 0.0
    for i in range(len(x)):
        for j in range(len(x)):
            total += counts[i] * counts[j] * abs(x[i] - x[j])
    return total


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
        assert _cpu_seconds_after_ctrl_c(call, 0.5) < 0.5
    assert pickle.dumps(model) == before
    check(expected)


def ctrl_c_in_one_long_tree():
    """Alternating targets peel off one row a level, which takes far longer than the size suggests."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    expected, model, rows = work(), fb.DecisionTreeRegressor(), np.arange(10**6)
    fb.StumpRegressor().fit(rows[:, None], rows % 2)  # Compiles.
    assert _cpu_seconds_after_ctrl_c(lambda: model.fit(rows[:, None], rows % 2), 1) < 0.5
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

    ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)  # Or Linux may fill out the heap to huge pages.
    grown = np.subtract(*[use(100), use(1000)][::-1])
    assert (grown <= [5 * 2**20, 900, 0]).all(), grown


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
