"""CPU and memory limits, read from made-up trees of /proc and /sys."""

import math

import pytest

from ompi_py.system.limits import available_memory, cpu_quota

pytestmark = pytest.mark.unit

MIB = 2**20
MEMINFO = {
    "proc/meminfo": "MemTotal: 4194304 kB\nMemAvailable:  1048576 kB\nSwapFree: 0 kB\nHugePages_Free: 0\n"
}
V2 = {"proc/self/cgroup": "0::/job/step\n"}
V1 = {
    "proc/self/cgroup": "5:cpuset:/other\n4:memory:/job/step\n3:cpu,cpuacct:/job/step\n1:name=systemd:/a:b\n"
}


def cgroup(folder, **files):
    """The first underscore of a name stands for the dot."""
    return {f"sys/fs/cgroup/{folder}/{name.replace('_', '.', 1)}": text for name, text in files.items()}


def cpu_v1(folder, quota):
    return cgroup(f"cpu/{folder}", cpu_cfs_quota_us=quota, cpu_cfs_period_us=100_000)


def memory_v1(folder, limit, used, stat=""):
    files = {"memory_limit_in_bytes": limit, "memory_usage_in_bytes": used, "memory_stat": stat}
    return cgroup(f"memory/{folder}", **files)


def memory_v2(folder, limit, used, stat=""):
    return cgroup(folder, memory_max=limit, memory_current=used, memory_stat=stat)


def plant(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(str(text).rstrip("\n") + "\n")
    return str(root)


CPU_CASES = {
    "no_files": ({}, math.inf),
    "v2_no_limit": (V2 | cgroup("job/step", cpu_max="max 100000"), math.inf),
    "v2": (V2 | cgroup("job/step", cpu_max="75000 50000"), 1.5),
    "v2_tighter_parent": (V2 | cgroup("job/step", cpu_max="400 100") | cgroup("job", cpu_max="200 100"), 2),
    "v2_looser_parent": (V2 | cgroup("job/step", cpu_max="50 100") | cgroup("job", cpu_max="200 100"), 0.5),
    "v2_sibling": (V2 | cgroup("job/other", cpu_max="100 100"), math.inf),
    "v2_container": ({"proc/self/cgroup": "0::/\n"} | cgroup("", cpu_max="300 100"), 3),
    "v1_no_limit": (V1 | cpu_v1("job/step", -1), math.inf),
    "v1": (V1 | cpu_v1("job/step", 250_000), 2.5),
    "v1_tighter_parent": (V1 | cpu_v1("job/step", -1) | cpu_v1("job", 100_000), 1),
    "v1_cpuset_is_another_controller": (V1 | cpu_v1("other", 100_000), math.inf),
    "v1_container_sees_its_own_as_the_root": (V1 | cpu_v1("", 200_000), 2),
    "hybrid": ({"proc/self/cgroup": "3:cpu:/job\n0::/job\n"} | cpu_v1("job", 200_000), 2),
}

MEMORY_CASES = {
    "no_files": ({}, math.inf),
    "machine": (MEMINFO, 1024),
    "swap_counts": ({"proc/meminfo": "MemAvailable: 1024 kB\nSwapFree: 2048 kB\n"}, 3),
    "v2_no_limit": (MEMINFO | V2 | memory_v2("job/step", "max", 5 * MIB), 1024),
    "v2": (MEMINFO | V2 | memory_v2("job/step", 100 * MIB, 30 * MIB), 70),
    "v2_above_the_machine": (MEMINFO | V2 | memory_v2("job/step", 9000 * MIB, MIB), 1024),
    "v2_fuller_parent": (
        MEMINFO | V2 | memory_v2("job/step", 100 * MIB, 30 * MIB) | memory_v2("job", 500 * MIB, 490 * MIB),
        10,
    ),
    "v2_page_cache_is_available_but_shared_memory_is_not": (
        V2
        | memory_v2("job", 9 * MIB, 9 * MIB, f"shmem {4 * MIB}\nactive_file {MIB}\ninactive_file {2 * MIB}"),
        3,
    ),
    "v2_over_the_limit": (MEMINFO | V2 | memory_v2("job/step", 10 * MIB, 11 * MIB), 0),
    "v1_no_limit": (MEMINFO | V1 | memory_v1("job/step", 2**63 - 4096, MIB), 1024),
    "v1": (MEMINFO | V1 | memory_v1("job/step", 100 * MIB, 30 * MIB), 70),
    "v1_page_cache_of_children_counts": (
        V1 | memory_v1("job", 9 * MIB, 9 * MIB, f"inactive_file {MIB}\ntotal_inactive_file {5 * MIB}"),
        5,
    ),
}


@pytest.mark.parametrize(("files", "cpus"), CPU_CASES.values(), ids=CPU_CASES)
def test_cpu_quota(tmp_path, files, cpus):
    assert cpu_quota(root=plant(tmp_path, files)) == cpus


@pytest.mark.parametrize(("files", "mebibytes"), MEMORY_CASES.values(), ids=MEMORY_CASES)
def test_available_memory(tmp_path, files, mebibytes):
    assert available_memory(root=plant(tmp_path, files)) == mebibytes * MIB
