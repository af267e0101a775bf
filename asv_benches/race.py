"""Race fastbag against its peers: `python -m asv_benches.race --help`."""

import argparse
import gc
import json
import multiprocessing
import os
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

from .contest import Unavailable
from .contests import CONTESTS
from .report import PUBLISHED

SECONDS = {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
THREAD_SETTINGS = [f"{pool}_NUM_THREADS" for pool in ("NUMBA", "OMP", "OPENBLAS", "MKL", "RAYON")]


def measure(call, budget):
    """The best time, and the result, of as many calls as fit in `budget` seconds."""
    times = []
    while sum(times) < budget:
        result = None  # Frees the last one outside the timing.
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
    return min(times), result


def serial_share(call, budget):
    """The least share of a call on one thread that is spent outside the loops that threads would share.

    It is None for a call that has no such loop in this process.
    """
    from fastbag.metrics import ranking
    from fastbag.parallel import launch, threads
    from fastbag.statistics.terms.pipeline import Pipeline

    in_loops = []

    def timing(owner, name):
        loop = getattr(owner, name)

        def timed(*arguments, **keywords):
            began = time.perf_counter()
            result = loop(*arguments, **keywords)
            in_loops.append(time.perf_counter() - began)
            return result

        return mock.patch.object(owner, name, timed)

    gc.collect()  # Or one full collection could be most of the serial time.
    shares, deadline = [], time.perf_counter() + budget
    with (
        timing(launch.ThreadedTask, "run"),
        timing(Pipeline, "run"),
        timing(threads, "run_calls"),
        timing(ranking, "_sort_in_parts"),
    ):
        while not shares or time.perf_counter() < deadline:
            in_loops.clear()
            seconds, _ = measure(call, 1e-9)
            shares.append(1 - sum(in_loops) / seconds)
    return min(shares) if in_loops else None


def race(index, threads, options):
    """One contest's results."""
    contest = CONTESTS[index]
    results = {}
    for name, entrant in contest.entrants.items():
        if name != "fastbag" and not re.search(options.peers, name):
            continue
        try:
            call = entrant(threads)
            seconds, result = measure(call, 1e-9)
        except (ImportError, Unavailable) as reason:
            print(f"skipped {name} in {contest.name}: {reason}")
            continue
        if name == "fastbag" or seconds < options.warm_below:
            seconds, result = measure(call, options.seconds)
        unit = contest.unit.split()[0]
        results[name] = {
            "time": result if unit == "MB" else seconds / contest.n_units / SECONDS[unit],
            "error": contest.error(result) if contest.error else None,
        }
        if name == "fastbag" and threads == 1:
            results[name] |= {"seconds": seconds, "serial": serial_share(call, options.seconds)}
    return {"family": contest.family, "name": contest.name, "unit": contest.unit, "results": results}


def describe(row):
    own = row["results"]["fastbag"]["time"]
    cells = [
        f"{name} {result['time']:.3g}"
        + (f" ({result['time'] / own:.1f}x)" if name != "fastbag" else "")
        + (f" [error {result['error']:.4g}]" if result["error"] is not None else "")
        + (f" [serial {result['serial']:.1%} of {result['seconds']:.2g} s]" if result.get("serial") else "")
        for name, result in row["results"].items()
    ]
    return f"{row['family']}: {row['name']}, {row['threads']} threads, {row['unit']}: " + "; ".join(cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="regular expression on 'family: name' of the contests")
    parser.add_argument("--published", action="store_true", help="run only the contests of the manual")
    parser.add_argument("--peers", default="", help="regular expression on the peers' names")
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, os.cpu_count()}))
    parser.add_argument("--seconds", type=float, default=1.0, help="repeat each call for this long")
    parser.add_argument("--warm-below", type=float, default=15.0, help="a peer's slower first call stands")
    parser.add_argument("--data", type=Path, help="folder of the real data sets")
    parser.add_argument("--save", type=Path, help="JSON file in which to replace the contests that ran")
    options = parser.parse_args()
    if options.data:
        os.environ["FASTBAG_DATA"] = str(options.data)

    for threads in options.threads:
        # Most libraries read their number of threads on import, so each number gets a new process.
        os.environ.update(dict.fromkeys([*THREAD_SETTINGS, "POLARS_MAX_THREADS"], str(threads)))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            for index, contest in enumerate(CONTESTS):
                is_wanted = contest.family in PUBLISHED or not options.published
                if is_wanted and re.search(options.only, f"{contest.family}: {contest.name}"):
                    row = {**pool.submit(race, index, threads, options).result(), "threads": threads}
                    if "fastbag" in row["results"]:
                        print(describe(row), flush=True)
                        if options.save:
                            save(row, options.save)


def save(row, path):
    rows = [*(json.loads(path.read_text()) if path.exists() else []), row]
    latest = {(row["family"], row["name"], row["threads"]): row for row in rows}
    path.write_text("[\n" + ",\n".join(json.dumps(row) for row in latest.values()) + "\n]\n")


if __name__ == "__main__":
    main()
