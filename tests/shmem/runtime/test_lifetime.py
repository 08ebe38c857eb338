"""OpenSHMEM's starts and ends, the options and variables that steer them, and a heap that runs out."""

import shutil
import subprocess

import pytest
from harness import Layout, launchers, run_script

import oshmem_py
from ompi_py import ParameterError
from ompi_py.mca.settings import Settings
from oshmem_py.runtime import environment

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
    script = """
        import sys
        import numpy as np
        import pytest
        from oshmem_py import rc
        rc.initialize = False
        from oshmem_py import shmem
        assert "mpi4py.MPI" not in sys.modules and rc.finalize is None
        assert shmem.info_get_version() == (1, 6) and shmem.info_get_name() == shmem.VENDOR_STRING
        stale = None
        for turn in range(3):
            assert not shmem.query_initialized()
            with pytest.raises(RuntimeError, match=r"zeros\\(\\).*shmem.init\\(\\)"):
                shmem.zeros(1)
            with pytest.raises(ValueError, match="member of THREAD"):
                shmem.init_thread(17)
            assert shmem.init_thread(shmem.THREAD_FUNNELED) is shmem.query_thread() is shmem.THREAD_MULTIPLE
            shmem.init()
            word = shmem.zeros(1, int)
            named = [shmem.ones(size << 20, "u1", align=1 << 16) for size in (1, 5)]
            if stale is not None:
                with pytest.raises(ValueError, match="freed"):
                    shmem.atomic_inc(stale, 0)
                stale += 100
                shmem.free(stale)
            for pe in range(3):
                shmem.atomic_inc(word, pe)
            shmem.finalize()
            assert shmem.query_initialized() and word[0] == shmem.atomic_fetch(word, 0) == 3
            assert all(array.all() for array in named)
            shmem.finalize()
            assert all(array.all() for array in named)
            shmem.free(word)
            stale = np.ctypeslib.as_array(np.ctypeslib.as_ctypes(word))
            del word
        shmem.finalize()
        print(stale[0])
    """
    assert run_script(script, 3, mca=UNEVEN).check().stdout == ["3\n"] * 3


@pytest.mark.parametrize(
    ("layout", "leaver", "ending"),
    [(Layout(2), 1, "sys.exit()"), (Layout(3, ranks_per_node=2), 0, "MPI.Finalize()")],
    ids=str,
)
def test_a_pe_may_leave_while_the_others_finalize(layout, leaver, ending):
    script = f"""
        import sys, time
        from mpi4py import MPI
        from oshmem_py import shmem
        shmem.init()
        word = shmem.zeros(1, int)
        if shmem.my_pe() == {leaver}:
            time.sleep(0.1)  # lets the others start waiting
            for pe in range(shmem.n_pes()):
                shmem.atomic_set(word, 7, pe)
            {ending}
        else:
            shmem.finalize()
            print(word[0])
        shmem.finalize()
    """
    result = run_script(script, layout.ranks, mca=layout.mca).check()
    assert result.stdout == ["" if pe == leaver else "7\n" for pe in range(layout.ranks)]


@pytest.mark.parametrize("module", ["mpi4py", "ompi_py"])
def test_a_program_that_starts_mpi_itself_may_do_so_after_the_import(module):
    script = f"""
        import mpi4py, pytest
        mpi4py.rc.initialize = False
        from {module} import MPI
        from mpi4py.MPI import Init
        from oshmem_py import shmem
        {"Init()" if module == "mpi4py" else "assert MPI.Init_thread() == MPI.THREAD_MULTIPLE"}
        print(MPI.COMM_WORLD.allreduce(shmem.g(shmem.full(1, shmem.my_pe() + 1), 1)))
        MPI.Finalize()
        with pytest.raises(RuntimeError):
            shmem.barrier_all()
        shmem.finalize()
    """
    assert run_script(script).check().stdout == ["4\n"] * 2


def test_the_environment_overrides_rc_and_mpi_fixes_the_thread_level():
    script = """
        import os, sys, mpi4py, pytest, ompi_py
        from oshmem_py import rc
        rc.initialize = False
        mpi4py.rc.thread_level = "serialized"
        for name, value in (("THREAD_LEVEL", "several"), ("INITIALIZE", "perhaps")):
            with pytest.MonkeyPatch.context() as patch, pytest.raises(ompi_py.ParameterError, match=name):
                patch.setenv(f"SHMEM4PY_RC_{name}", value)
                from oshmem_py import shmem
        from oshmem_py import shmem
        print(rc.initialize, rc.threads, rc.thread_level, rc.finalize, shmem.query_thread().name)
    """
    options = {"INITIALIZE": "Yes", "THREADS": "on", "THREAD_LEVEL": "Funneled", "FINALIZE": ""}
    result = run_script(script, 1, env={f"SHMEM4PY_RC_{name}": value for name, value in options.items()})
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
    script = """
        import os, ompi_py
        try:
            from oshmem_py import shmem
        except ompi_py.ParameterError as error:
            print(error)
        os.environ["SHMEM_SYMMETRIC_SIZE"] = os.environ["NEXT_SIZE"]
        from oshmem_py import shmem
        shmem.empty(3 << 20, "u1")
    """
    first = {"SHMEM_INFO": "0", "SMA_DEBUG": "1", "NEXT_SIZE": "1m"}
    result = run_script(script, rank_env={0: first, 1: {"SHMEM_SYMMETRIC_SIZE": "2x", "NEXT_SIZE": "2m"}})
    (refusal, version, *info), (same_refusal,) = (text.splitlines() for text in result.check().stdout)
    assert refusal == same_refusal and "on rank 1: bad value '2x' for SHMEM_SYMMETRIC_SIZE" in refusal
    assert version == f"oshmem-py {oshmem_py.__version__}, OpenSHMEM 1.6"
    assert info[2].split()[:2] == ["SHMEM_SYMMETRIC_SIZE", "'1m'"]
    for fact in (f"segment 1 has {2 << 20} bytes", "segment 2 has", "with PEs [0, 1]", "start-up: memheap"):
        assert fact in result.stderr[0]
    assert result.stderr[1] == ""


ENDING = """
import atexit, ctypes, sys, time
from pathlib import Path
from mpi4py import MPI
from harness.jobs import note_library_files
from oshmem_py import shmem
me, arrived = shmem.my_pe(), shmem.zeros(1, int)
note_library_files()
sys.stdout = open(1, "w")  # buffered, which the harness's stream is not
log = open(2, "w")
print("from", me)
log.write("logged")
shmem.barrier_all()
"""


@pytest.mark.parametrize(
    ("layout", "status"), [(Layout(5), 0), (Layout(5, ranks_per_node=2), 7), (Layout(1), 3)], ids=str
)
def test_global_exit_ends_every_pe_whatever_it_does_and_loses_no_output(layout, status):
    body = f"""
shmem.atomic_inc(arrived, 0)
try:
    if me == 0:
        shmem.wait_until(arrived, "==", shmem.n_pes())
        shmem.global_exit({status})
    elif me == 1:
        shmem.barrier_all()
    elif me == 2:
        time.sleep(1000)
    elif me == 3:
        MPI.COMM_WORLD.recv()
    while True:
        pass
finally:
    print("went on", flush=True)
"""
    result = run_script(ENDING + body, layout.ranks, mca=layout.mca)
    assert (result.status, result.stdout) == (status, [f"from {pe}\n" for pe in range(layout.ranks)]), result
    assert all("logged" in text for text in result.stderr), result


def test_global_exit_from_two_pes_while_the_third_is_leaving():
    body = """
if me == 2:
    log.flush()
    atexit.register(Path("leaving").touch)
else:
    while not Path("leaving").exists():
        time.sleep(0.01)
    shmem.global_exit(4 + me)
"""
    result = run_script(ENDING + body, 3, mca=UNEVEN)
    assert result.status in (4, 5), result
    assert result.stdout == [f"from {pe}\n" for pe in range(3)], result


def test_global_exit_ends_a_pe_that_never_lets_go_of_the_gil():
    body = """
if me == 1:
    sys.setswitchinterval(1000)
    Path("holding").touch()
    ctypes.PyDLL(None).sleep(1000)
while not Path("holding").exists():
    time.sleep(0.01)
shmem.global_exit(9)
"""
    result = run_script(ENDING + body)
    assert (result.status, result.stdout[0]) == (9, "from 0\n"), result


def test_global_exit_gives_up_on_stuck_streams_and_flushes_the_files_first():
    body = """
import os, threading
unread, end = os.pipe()
stuck = open(end, "wb")
late = open(2, "w", closefd=False)  # younger than the pipe
late.write("late")
threading.Thread(target=stuck.write, args=[bytes(4 << 20)], daemon=True).start()
os.read(unread, 1)  # the writer has the stream's lock, for good
shmem.barrier_all()
if me == 0:
    shmem.global_exit(6)
time.sleep(1000)
"""
    result = run_script(ENDING + body)
    assert (result.status, result.stdout) == (6, ["from 0\n", "from 1\n"]), result
    assert all("late" in text and "logged" in text for text in result.stderr), result


def test_a_real_cgroups_limit_brings_memory_error_and_no_kill():
    limit = 768 << 20
    scope = f"systemd-run --user --scope --quiet -p MemoryMax={limit} -p MemorySwapMax=0".split()
    probe = [*scope, "sh", "-c", "cat /sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)/memory.max"]
    if not shutil.which(scope[0]) or subprocess.run(probe, capture_output=True).stdout != b"%d\n" % limit:
        pytest.skip("needs a user's systemd that gives a job a memory cgroup of its own")
    script = f"""
        import pytest
        from oshmem_py import shmem
        with pytest.raises(MemoryError, match="cgroup"):
            shmem.ones({limit // 2}, "u1")  # one PE's would fit
        arrays = []
        with pytest.raises(MemoryError, match="cgroup"):
            while len(arrays) < 24:
                arrays.append(shmem.ones({limit // 48}, "u1"))
        print(len(arrays) > 0)
        arrays.clear()
        print(shmem.ones({limit // 12}, "u1").all())
    """
    launcher = launchers.shared_memory()
    launcher = type(launcher)([*scope, *launcher.command], launcher.env)
    assert run_script(script, launcher=launcher).check().stdout == ["True\nTrue\n"] * 2


@pytest.mark.parametrize("segment", ["memfd", "posix", "sysv"])
def test_a_small_dev_shm_never_brings_sigbus(segment):
    """The ranks get a /dev/shm of 64 MiB of their own, once MPI has what it needs from the real one."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("needs the right to make a mount namespace")
    script = """
        import subprocess
        from mpi4py import MPI
        from harness.data import MIB
        MPI.COMM_WORLD.Barrier()  # The other rank may still be opening MPI's files.
        if MPI.COMM_WORLD.rank == 0:
            subprocess.run("mount -t tmpfs -o size=64m none /dev/shm".split(), check=True)
        MPI.COMM_WORLD.Barrier()
        from oshmem_py import shmem
        try:
            print(shmem.ones(128 * MIB, "u1", align=2 * MIB).all())
        except MemoryError as error:
            print(f"ones() on PE {shmem.my_pe()}: " in str(error), "refused")
        stale = shmem.ones(20 * MIB, "u1")
        shmem.free(stale)
        arrays = []
        try:
            while len(arrays) < 40:
                arrays.append(shmem.ones(MIB, "u1"))
        except MemoryError:
            pass
        stale[:] = 2
        del stale
        print(all(array.all() for array in arrays), shmem.ones(19 * MIB, "u1").all())
        MPI.COMM_WORLD.Barrier()
        if shmem.my_pe() == 0:
            subprocess.run("umount -l /dev/shm".split(), check=True)  # MPI removes its files at the end
    """
    launcher = launchers.shared_memory()
    launcher = type(launcher)(["unshare", "--mount", *launcher.command], launcher.env)
    result = run_script(script, mca={"segment": segment}, launcher=launcher).check()
    assert result.stdout == [("True refused" if segment == "posix" else "True") + "\nTrue True\n"] * 2
