"""Drives every public call with odd and bad input. `test_fuzz.py` runs it with bounds checks compiled in.

A call may refuse with ValueError or TypeError. It must not crash, hang, or give NaN without a warning. Each
driver's main calls must also succeed a fair share of the time, and every public call at least once.

`python tests/hosts/fuzz EXAMPLES wide|narrow [DRIVER ...]` writes files into the current folder.
"""

import faulthandler
import sys
import time

import numpy as np
import outcomes
from arguments import ArgumentGenerator
from drivers import DRIVERS
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from fastbag_kernels.compiler import kernel, subroutine
from fastbag_kernels.compiler.cache import KERNELS


@subroutine
def _after_last(values):
    return values[len(values)]


def require_bounds_checks():
    def read(values):
        return _after_last(values)

    compiled = kernel(read)
    KERNELS.remove(compiled)
    compiled._cache = type(compiled._cache).__base__()  # This is no kernel of the package's: keep it unsaved.
    try:
        compiled(np.zeros(2)[:1])
    except IndexError:
        return
    sys.exit("bounds are not checked: set NUMBA_BOUNDSCHECK=1")


def run(driver, n_examples, is_wide):
    @settings(
        max_examples=n_examples,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.data())
    def example(data):
        faulthandler.dump_traceback_later(900, exit=True)
        driver(ArgumentGenerator(data, is_wide))

    example()


def main(n_examples, scope, *names):
    require_bounds_checks()
    for name in names or DRIVERS:
        driver, share, main_calls = DRIVERS[name]
        outcomes.N_CALLS.clear()
        outcomes.N_SUCCESSES.clear()
        n_known = len(outcomes.FAULTS)
        run(driver, max(int(int(n_examples) * share), 8), scope == "wide")
        outcomes.check_success_rates(name, main_calls)
        rates = (f"{call} {outcomes.N_SUCCESSES[call]}/{outcomes.N_CALLS[call]}" for call in main_calls)
        print(f"{name} ({time.process_time():.0f} s):", ", ".join(rates))
        for fault, details in list(outcomes.FAULTS.items())[n_known:]:
            print(f"FAULT {fault}\n{details}")
        sys.stdout.flush()
    for each in KERNELS:
        for signature in each.stats.cache_misses:
            print("COMPILED", each.__name__, signature)
    missed = [] if names else sorted(set(outcomes.public_calls()) - outcomes.SUCCEEDED)
    if outcomes.FAULTS or missed:
        sys.exit(f"{len(outcomes.FAULTS)} faults. Never called with success: {missed}")


main(*sys.argv[1:])
