"""Where rights or resources are short, the job works by falling back, or fails on every rank with the cause.

test_channel.py has a missing memfd and forbidden single copies, and shmem/runtime/ a small /dev/shm.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import launchers, run_python
from harness.launchers import Launcher

from ompi_py.channel.backing import BACKINGS

PROGRAMS = Path(__file__).with_name("programs") / "containers"


def unshared(*options):
    """A launcher inside new namespaces."""
    command = ["unshare", *options]
    if not shutil.which("unshare") or subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip(f"needs the right to run {' '.join(command)}")
    launcher = launchers.shared_memory()
    return Launcher([*command, *launcher.command], launcher.env)


def test_no_dev_shm_no_memfd_and_a_cpu_quota():
    result = run_python([PROGRAMS / "confined.py"], launcher=unshared("--mount")).check()
    assert (result.stdout, result.stderr) == (["shm sysv\n4.0\n"] * 2, ["", ""])


def test_an_unprivileged_user():
    launcher = unshared("--map-user=4242", "--map-group=4242") if os.geteuid() == 0 else None
    result = run_python([PROGRAMS / "unprivileged.py"], launcher=launcher).check()
    assert result.stdout == ["shm memfd\n"] * 2


@pytest.mark.parametrize("component", BACKINGS)
def test_another_user_cannot_attach_a_segment(component):
    with BACKINGS[component].create(4096) as (_, locator):
        command = [sys.executable, PROGRAMS / "attach_as.py", component, locator]
        owner, stranger = (
            subprocess.run([*command, str(user)], cwd="/", capture_output=True, text=True, timeout=60).stderr
            for user in (os.getuid(), os.getuid() + 4242)
        )
    if stranger == "no other user\n":
        pytest.skip("needs the right to become another user")
    assert owner == "" and "PermissionError" in stranger


def test_three_spare_descriptors_are_enough():
    assert run_python([PROGRAMS / "few_descriptors.py"]).check().stdout == ["shm memfd\n"] * 2


def test_a_rank_with_no_spare_descriptor_ends_the_job_with_the_cause():
    result = run_python([PROGRAMS / "no_descriptors.py"])
    assert result.status != 0 and "Too many open files" in result.stderr[1], result


@pytest.mark.parametrize("package", ["ompi_py.MPI", "oshmem_py.shmem"])
def test_a_rank_that_cannot_load_a_module_ends_the_job(package):
    result = run_python([PROGRAMS / "missing_module.py", package])
    assert result.status != 0 and "ompi_py.pml.create" in result.stderr[1], result


def test_a_limit_on_addresses_shrinks_the_heap_and_then_raises_on_every_rank():
    # Each of malloc's further arenas would take 64 MiB of the addresses, if it came at the wrong moment.
    result = run_python([PROGRAMS / "few_addresses.py"], env={"MALLOC_ARENA_MAX": 1})
    assert result.check().stdout == ["shm memfd\nTrue\n"] * 2


def test_a_heap_that_was_asked_for_and_cannot_be_mapped_fails_on_every_rank():
    env = {"SHMEM_SYMMETRIC_SIZE": "1G", "MALLOC_ARENA_MAX": 1}
    result = run_python([PROGRAMS / "heap_without_addresses.py"], env=env)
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
        ("ompi_py.coll.select.give_segment", "routing and coll", False),
        ("oshmem_py.runtime.startup.ActiveMessages", "spml", True),
        ("oshmem_py.runtime.startup.Teams", "scoll", False),
        ("oshmem_py.runtime.finalize.begin", "memory keys", True),
    ],
)
def test_a_failed_step_on_one_rank_hangs_no_other_even_if_it_is_caught(function, step, reaches_all):
    # Under csum there is no collective segment.
    result = run_python([PROGRAMS / "failed_step.py", function], mca={"pml": "ob1"})
    assert (result.status == 0) == reaches_all, result
    for text in result.stdout if reaches_all else result.stderr[1:]:
        assert f"in the step {step!r}: " in text and "refused by the test" in text, result
