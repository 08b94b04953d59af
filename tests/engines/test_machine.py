import os
import sys

import pytest

import tfqnn
from tfqnn.engines import selection
from tfqnn.engines.machine import Machine

MIB = 2**20
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")


def machine_with(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return Machine(root)


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": 100 * MIB}),
        ("0::/pod/job", {"pod/job/memory.max": 100 * MIB, "pod/memory.max": 200 * MIB}),
        ("0::/pod/job", {"pod/job/memory.max": "max", "pod/memory.max": 100 * MIB, "other/memory.max": MIB}),
        ("4:cpu,cpuacct:/a\n3:memory:/b\n0::/", {"memory/b/memory.limit_in_bytes": 100 * MIB, "a/memory.max": MIB}),
        ("3:memory:/docker/123", {"memory/memory.limit_in_bytes": 100 * MIB}),
    ],
    ids=["container", "own group", "parent", "version 1", "version 1 in a container"],
)
def test_the_tightest_control_group_limits_memory(tmp_path, groups, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    assert machine_with(tmp_path, {"proc/self/cgroup": groups, **files}).memory == 80 * MIB


@on_linux
def test_without_a_limit_the_installed_memory_counts(tmp_path):
    unlimited = machine_with(tmp_path, {"proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.max": "max"})
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert unlimited.memory == Machine(tmp_path / "nothing").memory == 0.8 * installed


@on_linux
@pytest.mark.parametrize(("limit", "statm"), [("RLIMIT_AS", "{} 0 0 0 0 0 0"), ("RLIMIT_DATA", "0 0 0 0 0 {} 0")])
def test_ulimit_leaves_what_the_process_has_not_taken(tmp_path, monkeypatch, limit, statm):
    import resource

    kind, allowed = getattr(resource, limit), 2**44  # so high that the test's own process never meets it
    taken = (allowed - 100 * MIB) // resource.getpagesize()
    monkeypatch.setattr(selection, "MACHINE", machine_with(tmp_path, {"proc/self/statm": statm.format(taken)}))
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (allowed, before[1]))
    try:
        with pytest.raises(ValueError, match=r"too large.*the limit on this machine is 80 MiB"):
            tfqnn.layers.QENN("sim15", 2, engine="state_vector").build((1, 22))
    finally:
        resource.setrlimit(kind, before)


@on_linux
def test_taskset_limits_the_cores():
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(before)})
    try:
        assert Machine().cores == 1
    finally:
        os.sched_setaffinity(0, before)
