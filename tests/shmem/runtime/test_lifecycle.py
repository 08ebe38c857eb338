"""OpenSHMEM's starts and ends, the options and variables that steer them, and a heap that runs out."""

import shutil
import subprocess
from pathlib import Path

import pytest
from harness import Layout, launchers, run_python

import oshmem_py
from ompi_py import ParameterError
from ompi_py.mca.settings import Settings
from oshmem_py.runtime import environment

PROGRAMS = Path(__file__).with_name("programs")
UNEVEN = {"ranks_per_node": 2}


def test_rc_takes_only_its_options():
    import oshmem_py.rc as imported

    assert (imported, repr(imported)) == (oshmem_py.rc, "<oshmem_py.rc>")
    rc = oshmem_py.Rc(threads=True)
    with pytest.raises(TypeError, match="no option 'thread'"):
        rc(finalize=False, thread="single")
    with pytest.raises(TypeError, match="no option 'thread'"):
        rc.thread = "single"
    rc(**vars(rc))
    assert (rc.initialize, rc.threads, rc.thread_level, rc.finalize) == (True, True, "multiple", None)


def test_starts_are_counted_and_a_new_one_may_follow_the_last_finalize():
    assert run_python([PROGRAMS / "start_again.py"], 3, mca=UNEVEN).check().stdout == ["3\n"] * 3


@pytest.mark.parametrize(
    ("layout", "leaver", "ending"),
    [(Layout(2), 1, "exit"), (Layout(3, ranks_per_node=2), 0, "Finalize")],
    ids=str,
)
def test_a_pe_may_leave_while_the_others_finalize(layout, leaver, ending):
    result = run_python([PROGRAMS / "one_pe_leaves.py", leaver, ending], layout.ranks, mca=layout.mca).check()
    assert result.stdout == ["" if pe == leaver else "7\n" for pe in range(layout.ranks)]


@pytest.mark.parametrize("module", ["mpi4py", "ompi_py"])
def test_a_program_that_starts_mpi_itself_may_do_so_after_the_import(module):
    assert run_python([PROGRAMS / "init_after_import.py", module]).check().stdout == ["4\n"] * 2


def test_the_environment_overrides_rc_and_mpi_fixes_the_thread_level():
    options = {"INITIALIZE": "Yes", "THREADS": "on", "THREAD_LEVEL": "Funneled", "FINALIZE": ""}
    result = run_python(
        [PROGRAMS / "rc_variables.py"],
        1,
        env={f"SHMEM4PY_RC_{name}": value for name, value in options.items()},
    )
    assert result.check().stdout == ["True True funneled True SERIALIZED\n"]


def test_sizes_are_read_by_the_standards_rules():
    sizes = {"0": 0, "20": 20, "8GB": 2**33, "4kk": 4096, ".25m": 2**18, "1.1k": 1127, " 3. T ": 3 << 40}
    for text, size in (sizes | {"1e3": 1000, "25e-1K": 2560, "0.1": 1, "64 MiB": 2**26, "7B": 7}).items():
        assert environment.parse_size(text) == size, text
    for text in ("k", "-1", "12q", "1,5g", ".", "1.2.3", "nan", "0x10"):
        with pytest.raises(ValueError, match="expected a number of bytes"):
            environment.parse_size(text)


def test_which_setting_sizes_the_first_segment(monkeypatch):
    default, tuned = Settings({}, {}), Settings({"OMPI_PY_MCA_memheap_size": "2m"}, {})
    for variable, value, expected in [
        ("SMA_SYMMETRIC_SIZE", "3m", (3, 3)),
        ("SHMEM_SYMMETRIC_SIZE", "1m", (1, 2)),
        ("SHMEM_SYMMETRIC_SIZE", "", (64, 2)),
    ]:
        monkeypatch.setenv(variable, value)
        assert tuple(environment.first_segment_size(each) / 2**20 for each in (default, tuned)) == expected
    monkeypatch.setenv("SHMEM_SYMMETRIC_SIZE", "lots")
    with pytest.raises(ParameterError, match="'lots' for SHMEM_SYMMETRIC_SIZE"):
        environment.first_segment_size(default)


def test_the_standards_variables():
    first = {"SHMEM_INFO": "0", "SMA_DEBUG": "1", "NEXT_SIZE": "1m"}
    result = run_python(
        [PROGRAMS / "symmetric_size.py"],
        rank_env={0: first, 1: {"SHMEM_SYMMETRIC_SIZE": "2x", "NEXT_SIZE": "2m"}},
    )
    (refusal, version, *info), (same_refusal,) = (text.splitlines() for text in result.check().stdout)
    assert refusal == same_refusal and "on rank 1: bad value '2x' for SHMEM_SYMMETRIC_SIZE" in refusal
    assert version == f"oshmem-py {oshmem_py.__version__}, OpenSHMEM 1.6"
    assert info[2].split()[:2] == ["SHMEM_SYMMETRIC_SIZE", "'1m'"]
    for fact in (f"segment 1 has {2 << 20} bytes", "segment 2 has", "with PEs [0, 1]", "start-up: memheap"):
        assert fact in result.stderr[0]
    assert result.stderr[1] == ""


@pytest.mark.parametrize(
    ("layout", "status"), [(Layout(5), 0), (Layout(5, ranks_per_node=2), 7), (Layout(1), 3)], ids=str
)
def test_global_exit_ends_every_pe_whatever_it_does_and_loses_no_output(layout, status):
    result = run_python([PROGRAMS / "exit_while_busy.py", status], layout.ranks, mca=layout.mca)
    assert (result.status, result.stdout) == (status, [f"from {pe}\n" for pe in range(layout.ranks)]), result
    assert all("logged" in text for text in result.stderr), result


def test_global_exit_from_two_pes_while_the_third_is_leaving():
    result = run_python([PROGRAMS / "exit_from_two.py"], 3, mca=UNEVEN)
    assert result.status in (4, 5), result
    assert result.stdout == [f"from {pe}\n" for pe in range(3)], result


@pytest.mark.slow
def test_global_exit_ends_a_pe_that_never_lets_go_of_the_gil():
    result = run_python([PROGRAMS / "exit_with_the_gil_held.py"])
    assert (result.status, result.stdout[0]) == (9, "from 0\n"), result


@pytest.mark.slow
def test_global_exit_gives_up_on_stuck_streams_and_flushes_the_files_first():
    result = run_python([PROGRAMS / "exit_with_stuck_streams.py"])
    assert (result.status, result.stdout) == (6, ["from 0\n", "from 1\n"]), result
    assert all("late" in text and "logged" in text for text in result.stderr), result


def test_a_real_cgroups_limit_brings_memory_error_and_no_kill():
    limit = 768 << 20
    scope = f"systemd-run --user --scope --quiet -p MemoryMax={limit} -p MemorySwapMax=0".split()
    probe = [*scope, "sh", "-c", "cat /sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)/memory.max"]
    if not shutil.which(scope[0]) or subprocess.run(probe, capture_output=True).stdout != b"%d\n" % limit:
        pytest.skip("needs a user's systemd that gives a job a memory cgroup of its own")
    launcher = launchers.shared_memory()
    launcher = type(launcher)([*scope, *launcher.command], launcher.env)
    result = run_python([PROGRAMS / "cgroup_limit.py", limit], launcher=launcher)
    assert result.check().stdout == ["True\nTrue\n"] * 2


@pytest.mark.parametrize("segment", ["memfd", "posix", "sysv"])
def test_a_small_dev_shm_never_brings_sigbus(segment):
    """The ranks get a /dev/shm of 64 MiB of their own, once MPI has what it needs from the real one."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("needs the right to make a mount namespace")
    launcher = launchers.shared_memory()
    launcher = type(launcher)(["unshare", "--mount", *launcher.command], launcher.env)
    result = run_python([PROGRAMS / "small_dev_shm.py"], mca={"segment": segment}, launcher=launcher).check()
    assert result.stdout == [("True refused" if segment == "posix" else "True") + "\nTrue True\n"] * 2
