"""Under the runners, unchanged programs reach our engine however they import, and a failure ends the job."""

from pathlib import Path

import pytest
from harness import launchers, run_python

PROGRAMS = Path(__file__).with_name("programs") / "runner"
EXCHANGE = "\n" + (PROGRAMS / "exchange.py").read_text()
BY_HAND = "import mpi4py; mpi4py.rc(initialize=False, finalize=True)\n"
RUNNER = ("-m", "ompi_py")


def text_of(program):
    return (PROGRAMS / program).read_text()


def run(before, code, *arguments, ranks=2, **options):
    return run_python([*before, "-c", code, *arguments], ranks, **options)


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
    assert run(RUNNER, imports + EXCHANGE).check().stdout == ["True\n"] * 2


@pytest.mark.parametrize(
    "imports",
    [
        "from ompi_py.MPI import Init_thread; assert Init_thread(required=2) == 2",
        "from mpi4py.MPI import Init as start; import ompi_py.MPI; start()",
        "import ompi_py.MPI; from oshmem_py import shmem",
    ],
)
def test_importing_our_module_installs_whoever_starts_mpi_later(imports):
    assert run((), BY_HAND + imports + EXCHANGE).check().stdout == ["True\n"] * 2


def test_our_module_is_mpi4pys():
    assert run((), text_of("same_module.py"), ranks=1).check().stdout == ["True True\n"]


def test_the_programs_options_and_the_command_lines_hold():
    to_itself = 'world.sendrecv(1, world.rank); print(ompi_py.stats()["peers"][world.rank]["transport"])'
    code = text_of("own_options.py") + EXCHANGE + to_itself
    assert run([*RUNNER, "--mca", "btl", "^self"], code).check().stdout == ["True\nshm\n"] * 2


def test_mpi4pys_own_runner_runs_under_ours():
    before = [*RUNNER, "-m", "mpi4py", "-rc", "thread_level=funneled"]
    code = EXCHANGE + "print(mpi4py.MPI.Query_thread() == mpi4py.MPI.THREAD_FUNNELED)"
    assert run(before, code).check().stdout == ["True\nTrue\n"] * 2


def test_a_forked_child_ends_alone():
    assert run(RUNNER, text_of("forked_exits.py") + EXCHANGE).check().stdout == ["True\n"] * 2


@pytest.mark.parametrize("runner", ["ompi_py", "oshmem_py"])
@pytest.mark.parametrize(("failure", "status"), [("exception", 1), ("exit", 5)])
def test_a_failure_on_one_rank_ends_the_job(runner, failure, status):
    code = text_of("one_rank_fails.py")
    result = run(["-m", runner], code, runner, failure)
    assert (result.status, result.stdout) == (status, ["", ""]), result
    if status == 1:
        assert result.stderr[1].startswith("Traceback (most recent call last):\n")
        line = code.partition("raise ")[0].count("\n") + 1
        assert f'File "<string>", line {line}, in <module>\n' in result.stderr[1]
        assert "KeyError: 'lost'" in result.stderr[1]


def test_a_spawned_child_of_plain_python_talks_to_us():
    code, child = text_of("spawn_a_child.py") + EXCHANGE, PROGRAMS / "spawned_child.py"
    assert run(RUNNER, code, child, launcher=launchers.able_to_spawn()).check().stdout == ["True\n"] * 2


def test_shmem4py_is_ours_in_every_spelling_and_mpi4py_stays_native(tmp_path):
    (tmp_path / "shmem4py.py").write_text("raise ImportError('the installed one')")
    result = run(["-m", "oshmem_py"], text_of("import_shmem4py.py"), tmp_path)
    assert result.check().stdout == ["0 True\n", "1 True\n"]


def test_a_program_of_both_libraries_runs_under_both_runners():
    code = "from shmem4py import shmem; shmem.barrier_all()" + EXCHANGE
    assert run(["-m", "oshmem_py", *RUNNER], code).check().stdout == ["True\n"] * 2
