"""How much CPU and memory this process may use, by its cgroups (version 1 or 2) and the machine."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _numbers(path: str) -> list[int]:
    """The leading numbers in a file. "max" and -1, the two spellings of no limit, give none."""
    words = _read(path).split()
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []


def _fields(path: str) -> dict[str, int]:
    rows = (line.replace(":", " ").split() for line in _read(path).splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


def _cgroup_folders(controller: str, root: str) -> Iterator[str]:
    """The folders of this process's cgroup and of its ancestors, whose limits bind it too."""
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mount = f"{root}/sys/fs/cgroup/{controller if controllers else ''}"
        parts = [part for part in path.split("/") if part]
        for depth in range(len(parts) + 1):
            yield os.path.join(mount, *parts[:depth])


def cpu_quota(root: str = "") -> float:
    """The CPUs' worth of time that the cgroups allow; infinite if they set no quota."""
    quota = math.inf
    for folder in _cgroup_folders("cpu", root):
        limit = _numbers(f"{folder}/cpu.max") or (
            _numbers(f"{folder}/cpu.cfs_quota_us") + _numbers(f"{folder}/cpu.cfs_period_us")
        )
        if len(limit) == 2:
            quota = min(quota, limit[0] / limit[1])
    return quota


def memory_cgroups(root: str = "") -> Iterator[tuple[int, str]]:
    """The limit and the folder of each cgroup that limits this process's memory."""
    for folder in _cgroup_folders("memory", root):
        for limit in _numbers(f"{folder}/memory.max") or _numbers(f"{folder}/memory.limit_in_bytes"):
            yield limit, folder


def available_memory(root: str = "") -> float:
    """The bytes that can still be touched without waking the out-of-memory killer; infinite if unknown."""
    machine = _fields(f"{root}/proc/meminfo")
    available = 1024 * (machine.get("MemAvailable", math.inf) + machine.get("SwapFree", 0))
    for limit, folder in memory_cgroups(root):
        used = _numbers(f"{folder}/memory.current") or _numbers(f"{folder}/memory.usage_in_bytes")
        if used:
            # The page cache counts as used, but the kernel gives it up before it kills.
            usage = _fields(f"{folder}/memory.stat")
            cache = sum(
                usage.get(f"total_{name}", usage.get(name, 0)) for name in ("inactive_file", "active_file")
            )
            available = min(available, limit - used[0] + cache)
    return max(available, 0)
