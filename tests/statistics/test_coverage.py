"""The coverage study, in brief: the right design covers, and the wrong one does not."""

import pytest

from asv_benches.studies.coverage import CASES, coverage


@pytest.mark.parametrize("case", [CASES[k] for k in (1, 4, 5, 6, 7)], ids=lambda c: f"{c.data}, {c.design}")
def test_coverage(case):
    for share in coverage(case, 0.9, n_datasets=200, n_resamples=199).values():
        assert share < 0.72 if "wrong" in case.design else 0.82 < share < 0.96
