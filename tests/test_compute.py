import math
import os

import pytest

from leafclick import compute
from leafclick.storage import write_text


@pytest.mark.parametrize(
    ("group", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ("3:cpu:/a", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 0.5),
        ("3:cpu:/a", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_a_cpu_quota_limits_the_threads(tmp_path, monkeypatch, group, files, cores):
    write_text(tmp_path / "proc/self/cgroup", f"{group}\n")
    for name, text in files.items():
        write_text(tmp_path / "sys/fs/cgroup" / name, f"{text}\n")
    quota = compute._cpu_quota(tmp_path)
    assert quota == cores
    monkeypatch.setattr(compute, "_cpu_quota", lambda: quota)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert compute.threads() == math.ceil(min(cores, 64))
