"""A container's CPU quota limits the threads."""

import math

import numba
import pytest

from fastbag.parallel import limits

V1 = {"sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, math.inf),
        ({"sys/fs/cgroup/cpu.max": "max 100000\n"}, math.inf),
        ({"sys/fs/cgroup/cpu.max": "200000 100000\n"}, 2),
        ({**V1, "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n"}, math.inf),
        ({**V1, "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "150000\n"}, 1.5),
        (
            {
                "proc/self/cgroup": "0::/jobs/one\n",
                "sys/fs/cgroup/jobs/cpu.max": "300000 100000\n",
                "sys/fs/cgroup/jobs/one/cpu.max": "800000 100000\n",
            },
            3,
        ),
    ],
)
def test_the_quota_is_read(tmp_path, files, expected):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert limits.cpu_quota(tmp_path) == expected


@pytest.mark.parametrize(
    ("quota", "openmp", "expected"),
    [(2, "", 2), (0.5, "", 1), (math.inf, "", 64), (8, "4,2", 4), (2, "16", 2), (8, "0", 8), (8, "many", 8)],
)
def test_threads_on_64_cores(monkeypatch, quota, openmp, expected):
    monkeypatch.setattr(numba.config, "NUMBA_DEFAULT_NUM_THREADS", 64)
    monkeypatch.setattr(limits, "cpu_quota", lambda root: quota)
    monkeypatch.setattr(limits, "_limit", None)
    for name in "count_cpus", "_threads_from_environment":
        monkeypatch.setattr(limits, name, getattr(limits, name).__wrapped__)
    monkeypatch.delenv("NUMBA_NUM_THREADS")
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert limits.default_threads() == expected
