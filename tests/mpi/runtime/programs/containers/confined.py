"""Hides memfd and /dev/shm, and feigns a quota of half a CPU. It needs a mount namespace of its own."""

import os
import subprocess
from pathlib import Path

from start import rank, use_both_packages, world

import ompi_py
from ompi_py.channel import backing


def refuse(name):
    raise OSError("no memfd")


zeros = os.open("/dev/zero", os.O_RDONLY)
backing.create_memfd = refuse
if rank == 0:
    for folder in ("/sys/fs/cgroup", "/dev"):
        subprocess.run(["mount", "-t", "tmpfs", "none", folder], check=True)
    Path("/sys/fs/cgroup/cpu").mkdir()
    for name, text in {"cpu.max": "5 10", "cpu/cpu.cfs_quota_us": "5", "cpu/cpu.cfs_period_us": "10"}.items():
        Path("/sys/fs/cgroup", name).write_text(text)
    Path("/dev/zero").symlink_to(f"/proc/{os.getpid()}/fd/{zeros}")  # kernels before 5.14 need it
world.Barrier()
assert not Path("/dev/shm").exists()

use_both_packages()
print(ompi_py.runtime.startup.running().node.crowding)
world.Barrier()
if rank == 0:
    subprocess.run(["umount", "-l", "/dev"], check=True)  # MPI removes its files at the end
