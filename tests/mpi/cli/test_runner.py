"""Under the runners, unchanged programs reach our engine however they import, and a failure ends the job."""

import textwrap

import pytest
from harness import launchers, run_python

# Every rank prints True if its message went through the engine.
RING = """
import mpi4py.MPI, ompi_py
world, incoming = mpi4py.MPI.COMM_WORLD, bytearray(1)
world.Sendrecv(bytes([world.rank]), 1 - world.rank, recvbuf=incoming)
assert incoming[0] == 1 - world.rank
print(ompi_py.stats()["peers"][1 - world.rank]["messages_sent"] > 0)
"""
BY_HAND = "import mpi4py; mpi4py.rc(initialize=False, finalize=True)\n"
RUNNER = ("-m", "ompi_py")
ALONE = """
world.sendrecv(1, world.rank)
print(ompi_py.stats()["peers"][world.rank]["transport"])
"""


def run(before, code, ranks=2, **options):
    return run_python([*before, "-c", textwrap.dedent(code)], ranks, **options)


@pytest.mark.parametrize(
    "imports",
    [
        "from mpi4py.MPI import *",
        "import importlib; importlib.import_module('mpi4py.MPI')",
        "from ompi_py import MPI",
        "from oshmem_py import shmem; shmem.barrier_all()",
        BY_HAND + "from mpi4py.MPI import Init, Is_initialized; assert not Is_initialized(); Init()",
        BY_HAND + "from mpi4py import MPI; from oshmem_py import shmem",
    ],
)
def test_the_runner_installs_however_mpi_is_imported_and_started(imports):
    assert run(RUNNER, imports + RING).check().stdout == ["True\n"] * 2


@pytest.mark.parametrize(
    "imports",
    [
        "from ompi_py.MPI import Init_thread; assert Init_thread(required=2) == 2",
        "from mpi4py.MPI import Init as start; import ompi_py.MPI; start()",
        "import ompi_py.MPI; from oshmem_py import shmem",
    ],
)
def test_importing_our_module_installs_whoever_starts_mpi_later(imports):
    assert run((), BY_HAND + imports + RING).check().stdout == ["True\n"] * 2


def test_our_module_is_mpi4pys():
    code = """
        import mpi4py
        mpi4py.rc(threads=False, errors="fatal")
        import ompi_py.MPI
        from ompi_py.MPI import *
        from ompi_py.MPI import _sizeof
        assert ompi_py.MPI is mpi4py.MPI and COMM_WORLD is mpi4py.MPI.COMM_WORLD
        print(Query_thread() == THREAD_SINGLE, COMM_WORLD.Get_errhandler() == ERRORS_ARE_FATAL)
    """
    assert run((), code, 1).check().stdout == ["True True\n"]


def test_the_programs_options_and_the_command_lines_hold():
    code = """
        import mpi4py, ompi_py
        mpi4py.rc.thread_level = "serialized"
        ompi_py.configure(btl="self,shm")
        from mpi4py import MPI
        ompi_py.configure(btl="self,shm")
        assert MPI.Query_thread() == MPI.THREAD_SERIALIZED and mpi4py.rc.initialize is True
    """
    code = textwrap.dedent(code) + RING + ALONE
    assert run([*RUNNER, "--mca", "btl", "^self"], code).check().stdout == ["True\nshm\n"] * 2


def test_mpi4pys_own_runner_runs_under_ours():
    before = [*RUNNER, "-m", "mpi4py", "-rc", "thread_level=funneled"]
    code = RING + "print(mpi4py.MPI.Query_thread() == mpi4py.MPI.THREAD_FUNNELED)"
    assert run(before, code).check().stdout == ["True\nTrue\n"] * 2


def test_a_forked_child_ends_alone():
    code = """
import os, sys
from mpi4py import MPI
for status in (0, 3):
    if os.fork() == 0:
        sys.exit(status)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == status
"""
    assert run(RUNNER, code + RING).check().stdout == ["True\n"] * 2


@pytest.mark.parametrize(
    ("runner", "start", "wait"),
    [
        ("ompi_py", "from mpi4py.MPI import COMM_WORLD as w; rank = w.rank", "w.Recv(bytearray(1))"),
        ("oshmem_py", "from shmem4py import shmem; rank = shmem.my_pe()", "shmem.barrier_all()"),
    ],
    ids=["ompi_py", "oshmem_py"],
)
@pytest.mark.parametrize(("failure", "status"), [("KeyError('lost')", 1), ("SystemExit(5)", 5)])
def test_a_failure_on_one_rank_ends_the_job(runner, start, wait, failure, status):
    code = f"""
        {start}
        from harness.jobs import note_library_files
        note_library_files()
        if rank == 1:
            raise {failure}
        {wait}
        print("went on")
    """
    result = run(["-m", runner], code)
    assert (result.status, result.stdout) == (status, ["", ""]), result
    if status == 1:
        assert result.stderr[1].startswith("Traceback (most recent call last):\n")
        assert 'File "<string>", line 6, in <module>\n' in result.stderr[1]
        assert "KeyError: 'lost'" in result.stderr[1]


def test_a_spawned_child_of_plain_python_talks_to_us(tmp_path):
    child = tmp_path / "child.py"
    child.write_text("""
from mpi4py import MPI
parent = MPI.Comm.Get_parent()
parent.send(parent.recv() + 1, 0)
merged = parent.Merge(True)
merged.send(merged.allreduce(1), 0)
merged.Free()
parent.Disconnect()
""")
    code = f"""
import sys
from mpi4py import MPI
child = MPI.COMM_WORLD.Spawn(sys.executable, [{str(child)!r}])
if child.rank == 0:
    child.send(41, 0)
    assert child.recv() == 42
merged = child.Merge()
assert merged.allreduce(1) == 3 and (merged.rank or merged.recv() == 3)
merged.Free()
child.Disconnect()
"""
    assert run(RUNNER, code + RING, launcher=launchers.able_to_spawn()).check().stdout == ["True\n"] * 2


def test_shmem4py_is_ours_in_every_spelling_and_mpi4py_stays_native(tmp_path):
    (tmp_path / "shmem4py.py").write_text("raise ImportError('the installed one')")
    code = f"""
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        import shmem4py.rc
        shmem4py.rc.initialize = False
        import shmem4py.shmem
        from shmem4py import rc, shmem
        from shmem4py.shmem import init, my_pe
        assert "mpi4py.MPI" not in sys.modules or not sys.modules["mpi4py.MPI"].Is_initialized()
        import ompi_py, oshmem_py.shmem
        assert shmem is shmem4py.shmem is oshmem_py.shmem and rc is oshmem_py.rc
        init()
        from mpi4py import MPI
        before = ompi_py.stats()["transports"]["self"]
        MPI.COMM_SELF.Sendrecv(b"x", 0, recvbuf=bytearray(1))
        print(my_pe(), ompi_py.stats()["transports"]["self"] == before)
    """
    assert run(["-m", "oshmem_py"], code).check().stdout == ["0 True\n", "1 True\n"]


def test_a_program_of_both_libraries_runs_under_both_runners():
    code = "from shmem4py import shmem; shmem.barrier_all()" + RING
    assert run(["-m", "oshmem_py", *RUNNER], code).check().stdout == ["True\n"] * 2
