"""The cgroup files are written by the tests, in the kernel's format."""

import os

import pytest

from tfpipe.hardware import limits

VERSION_2 = {
    "proc/self/cgroup": "0::/job/step\n",
    "sys/fs/cgroup/job/step/memory.max": "max\n",
    "sys/fs/cgroup/job/memory.max": "1000\n",
    "sys/fs/cgroup/job/memory.current": "700\n",
    "sys/fs/cgroup/job/memory.stat": "anon 500\ninactive_file 200\n",
}
VERSION_1 = {
    "proc/self/cgroup": "5:cpu,cpuacct:/\n4:memory:/docker/abc\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": "700\n",
    "sys/fs/cgroup/memory/memory.stat": "inactive_file 1\ntotal_inactive_file 200\n",
}


def _write(root, tree):
    for name, text in tree.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize("tree", [VERSION_1, VERSION_2])
def test_a_container_limit_counts_and_its_page_cache_does_not(tmp_path, tree):
    _write(tmp_path, tree)
    assert limits.free_memory(tmp_path) == 500


@pytest.mark.parametrize(
    ("membership", "quota"),
    [
        ("0::/job", {"job/cpu.max": "50000 100000\n", "cpu.max": "max 100000\n"}),
        ("5:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "500\n", "cpu/cpu.cfs_period_us": "1000\n"}),
    ],
)
def test_a_container_quota_limits_the_cores(tmp_path, membership, quota):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in quota.items()}
    _write(tmp_path, {f"proc/{os.getpid()}/cgroup": membership, **tree})
    assert limits.core_allowance(os.getpid(), tmp_path) == 0.5
