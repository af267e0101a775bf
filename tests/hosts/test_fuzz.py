import os
from pathlib import Path

SCOPE = (3000, "wide") if os.environ.get("FASTBAG_LONG") else (100, "narrow")


def test_no_call_crashes_hangs_or_reads_out_of_bounds(python):
    print(python(Path(__file__).with_name("fuzz.py"), *SCOPE, NUMBA_BOUNDSCHECK=1, timeout=7200))
