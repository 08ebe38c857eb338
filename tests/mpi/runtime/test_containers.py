"""Where rights or resources are short, the job works by falling back, or fails on every rank with the cause.

test_channel.py has a missing memfd and forbidden single copies, and test_shmem_lifetime.py a small /dev/shm.
"""

import os
import shutil
import subprocess
import sys

import pytest
from harness import launchers, run_script
from harness.launchers import Launcher

from ompi_py.channel.backing import BACKINGS

NATIVE_START = """
import numpy, os, resource, subprocess, sys
import ompi_py
from pathlib import Path
from mpi4py import MPI
from harness.data import MIB, SHORT_AND_LONG, assert_same, noise
from harness.jobs import note_library_files
world = MPI.COMM_WORLD
rank, peer = world.rank, 1 - world.rank
note_library_files()
world.Dup().Split_type(MPI.COMM_TYPE_SHARED).allgather(noise(MIB))  # MPI takes what it needs for itself
"""
USE_BOTH_PACKAGES = """
ompi_py.install()
from oshmem_py import shmem
for length in SHORT_AND_LONG:
    target, incoming = shmem.zeros(length, "u1"), numpy.empty(length, "u1")
    world.Sendrecv(noise(length, rank), peer, recvbuf=incoming)
    assert_same(incoming, noise(length, peer))
    shmem.put(target, incoming, peer)
    shmem.barrier_all()
    assert_same(target, noise(length, rank))
stats = ompi_py.stats()
print(stats["peers"][peer]["transport"], stats["engine"]["segment"])
"""


def unshared(*options):
    """A launcher inside new namespaces."""
    command = ["unshare", *options]
    if not shutil.which("unshare") or subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip(f"needs the right to run {' '.join(command)}")
    launcher = launchers.shared_memory()
    return Launcher([*command, *launcher.command], launcher.env)


def test_no_dev_shm_no_memfd_and_a_cpu_quota():
    confine = """
del os.memfd_create
if rank == 0:
    for folder in ("/sys/fs/cgroup", "/dev"):
        subprocess.run(["mount", "-t", "tmpfs", "none", folder], check=True)
    Path("/sys/fs/cgroup/cpu").mkdir()
    for name, text in {"cpu.max": "5 10", "cpu/cpu.cfs_quota_us": "5", "cpu/cpu.cfs_period_us": "10"}.items():
        Path("/sys/fs/cgroup", name).write_text(text)
    Path("/dev/zero").symlink_to(f"/proc/{os.getpid()}/fd/{zeros}")  # kernels before 5.14 need it
world.Barrier()
assert not Path("/dev/shm").exists()
"""
    release = """
print(ompi_py.runtime.startup.running().node.crowding)
world.Barrier()
if rank == 0:
    subprocess.run(["umount", "-l", "/dev"], check=True)  # MPI removes its files at the end
"""
    script = (
        NATIVE_START + "zeros = os.open('/dev/zero', os.O_RDONLY)" + confine + USE_BOTH_PACKAGES + release
    )
    result = run_script(script, launcher=unshared("--mount")).check()
    assert (result.stdout, result.stderr) == (["shm sysv\n4.0\n"] * 2, ["", ""])


def test_an_unprivileged_user():
    launcher = unshared("--map-user=4242", "--map-group=4242") if os.geteuid() == 0 else None
    rights = "assert os.geteuid() and 'CapEff:\\t0000000000000000' in Path('/proc/self/status').read_text()"
    result = run_script(NATIVE_START + rights + USE_BOTH_PACKAGES, launcher=launcher).check()
    assert result.stdout == ["shm memfd\n"] * 2


@pytest.mark.parametrize("component", BACKINGS)
def test_another_user_cannot_attach_a_segment(component):
    attach = """
import os, sys
from ompi_py.channel.backing import BACKINGS
try:
    os.setuid(int(sys.argv[3]))
except OSError:
    sys.exit("no other user")
BACKINGS[sys.argv[1]].attach(sys.argv[2], 4096)
"""
    with BACKINGS[component].create(4096) as (_, locator):
        command = [sys.executable, "-c", attach, component, locator]
        owner, stranger = (
            subprocess.run([*command, str(user)], cwd="/", capture_output=True, text=True, timeout=60).stderr
            for user in (os.getuid(), os.getuid() + 4242)
        )
    if stranger == "no other user\n":
        pytest.skip("needs the right to become another user")
    assert owner == "" and "PermissionError" in stranger


LEAVE_DESCRIPTORS = """
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
hoard = []
try:
    while rank in SHORT:
        hoard.append(os.dup(2))
except OSError:
    for _ in range(SPARE):
        os.close(hoard.pop())
"""
LEAVE_ADDRESSES = """
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
if rank == 1:
    resource.setrlimit(resource.RLIMIT_AS, (used + 100 * MIB, resource.RLIM_INFINITY))
"""


def test_three_spare_descriptors_are_enough():
    script = NATIVE_START + "SHORT, SPARE = (0, 1), 3" + LEAVE_DESCRIPTORS + USE_BOTH_PACKAGES
    assert run_script(script).check().stdout == ["shm memfd\n"] * 2


def test_a_rank_with_no_spare_descriptor_ends_the_job_with_the_cause():
    limit = "import ompi_py.runtime\nSHORT, SPARE = (1,), 0" + LEAVE_DESCRIPTORS
    result = run_script(NATIVE_START + limit + USE_BOTH_PACKAGES)
    assert result.status != 0 and "Too many open files" in result.stderr[1], result


@pytest.mark.parametrize("package", ["ompi_py.MPI", "oshmem_py.shmem"])
def test_a_rank_that_cannot_load_a_module_ends_the_job(package):
    missing = "import sys\nif rank == 1:\n    sys.modules['ompi_py.pml.create'] = None\n"
    result = run_script(f"{NATIVE_START}{missing}import {package}")
    assert result.status != 0 and "ompi_py.pml.create" in result.stderr[1], result


def test_a_limit_on_addresses_shrinks_the_heap_and_then_raises_on_every_rank():
    too_much = """
try:
    shmem.empty(200 * MIB, "u1")
except MemoryError as error:
    print("PE 1 cannot map" in str(error))
assert shmem.ones(MIB, "u1").all()
"""
    # Each of malloc's further arenas would take 64 MiB of the addresses, if it came at the wrong moment.
    script = NATIVE_START + LEAVE_ADDRESSES + USE_BOTH_PACKAGES + too_much
    assert run_script(script, env={"MALLOC_ARENA_MAX": 1}).check().stdout == ["shm memfd\nTrue\n"] * 2


def test_a_heap_that_was_asked_for_and_cannot_be_mapped_fails_on_every_rank():
    script = NATIVE_START + LEAVE_ADDRESSES + "from oshmem_py import shmem"
    result = run_script(script, env={"SHMEM_SYMMETRIC_SIZE": "1G", "MALLOC_ARENA_MAX": 1})
    assert result.status != 0
    for text in result.stderr:
        assert "in the step 'memheap': PE 1 cannot map" in text and "Cannot allocate memory" in text, result


@pytest.mark.parametrize(
    ("function", "step", "reaches_all"),
    [
        ("ompi_py.runtime.nodes.cpu_quota", "nodes and segments", True),
        ("ompi_py.runtime.nodes.share", "nodes and segments", False),
        ("ompi_py.runtime.startup.Pml", "btl and pml", True),
        ("ompi_py.runtime.finalize.run_until_finalize", "progress thread", True),
        ("ompi_py.binding.install.route", "routing and coll", True),
        ("ompi_py.coll.select.with_segment", "routing and coll", False),
        ("oshmem_py.runtime.startup.ActiveMessages", "spml", True),
        ("oshmem_py.runtime.startup.Teams", "scoll", False),
        ("oshmem_py.runtime.finalize.begin", "memory keys", True),
    ],
)
def test_a_failed_step_on_one_rank_hangs_no_other_even_if_it_is_caught(function, step, reaches_all):
    module, _, name = function.rpartition(".")
    script = f"""
import importlib, ompi_py.runtime.library
ompi_py.runtime.library.load_mpi()
def fail(*arguments):
    raise MemoryError("refused by the test")
if rank == 1:
    setattr(importlib.import_module({module!r}), {name!r}, fail)
try:
    ompi_py.install()
    from oshmem_py import shmem
except ompi_py.StartupError as error:
    print(error)
"""
    result = run_script(NATIVE_START + script, mca={"pml": "ob1"})  # Under csum there is no board.
    assert (result.status == 0) == reaches_all, result
    for text in result.stdout if reaches_all else result.stderr[1:]:
        assert f"in the step {step!r}: " in text and "refused by the test" in text, result
