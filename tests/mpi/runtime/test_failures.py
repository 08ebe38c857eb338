"""What counts as a rank's failure, and `Abort` and SIGTERM. test_endings.py has what follows a failure."""

import signal

import pytest
from harness import Layout, launchers, run_python, run_script

STARTS = {
    "ompi_py": "from ompi_py import MPI\nmeet = MPI.COMM_WORLD.Barrier\n",
    "oshmem_py": "from oshmem_py import shmem\nfrom mpi4py import MPI\nmeet = shmem.barrier_all\n",
}
PRELUDE = """
import atexit, ctypes, gc, os, signal, sys, threading, time
from pathlib import Path
from harness.jobs import note_library_files
from ompi_py.runtime import abort
rank = MPI.COMM_WORLD.rank
note_library_files()
abort.TIME_LIMIT_SECONDS = 50  # so that a slow machine loses no output
sys.stdout = open(1, "w")  # buffered, which the harness's stream is not
log = open(2, "w")
print("from", rank)
WAITS = [meet, lambda: time.sleep(1000), MPI.COMM_WORLD.recv, lambda: sum(1 for _ in iter(int, 1))]
"""
# Rank 0 goes on to what follows, once the others are on their way to all kinds of waits.
OTHERS_ARE_BUSY = """
meet()
if rank:
    log.write("logged")
    Path(f"busy-{rank}").touch()
    try:
        WAITS[rank - 1]()
    finally:
        print("went on", flush=True)
while len(list(Path().glob("busy-*"))) < MPI.COMM_WORLD.size - 1:
    time.sleep(0.01)
"""
BRIEF = {"exit_grace": 1}
VERDICT = "ompi-py: rank {} has failed with {}\n"


def assert_flushed(result, status):
    assert (result.status, result.stdout) == (status, [f"from {n}\n" for n in range(len(result.stdout))]), (
        result
    )
    assert all("logged" in text for text in result.stderr[1:]), result


@pytest.mark.parametrize(
    ("package", "layout", "obstacle"),
    [
        ("ompi_py", Layout(3), "threading.Thread(target=time.sleep, args=[1000]).start()"),
        ("oshmem_py", Layout(4, ranks_per_node=3), "atexit.register(threading.Event().wait)"),
    ],
    ids=["thread", "exit_handler"],
)
def test_an_uncaught_exception_ends_the_job_whatever_is_stuck(package, layout, obstacle):
    body = f"{obstacle}\nlog.write('last words')\nraise KeyError('lost')"
    script = STARTS[package] + PRELUDE + OTHERS_ARE_BUSY + body
    result = run_script(script, layout.ranks, mca=layout.mca | BRIEF)
    assert result.status == 1, result
    assert result.stdout == [f"from {n}\n" + "went on\n" * (n == 1) for n in range(layout.ranks)], result
    assert all("logged" in text for text in result.stderr[1:]), result
    assert result.stderr[0].startswith("Traceback (most recent call last):\n")
    assert "KeyError: 'lost'\n" + VERDICT.format(0, "KeyError: 'lost'") in result.stderr[0]
    assert "last words" in result.stderr[0]


def test_a_rank_that_fails_before_the_engine_has_started_ends_the_job():
    script = """
        from mpi4py import MPI
        import ompi_py.runtime
        from harness.jobs import note_library_files
        note_library_files()
        assert MPI.COMM_WORLD.rank == 0
        ompi_py.install()
    """
    result = run_script(script, mca=BRIEF)
    assert result.status != 0 and "The job ends after exit_grace=1 s" in result.stderr[1], result


def test_the_job_ends_though_the_failed_rank_can_start_no_thread():
    body = """
import resource
meet()
if rank == 0:
    meet()
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (50 << 20), resource.RLIM_INFINITY))
while True:
    threading.Thread(target=time.sleep, args=[1000]).start()
"""
    result = run_script(STARTS["ompi_py"] + PRELUDE + body, mca=BRIEF)
    assert result.status != 0 and "can't start new thread" in result.stderr[1], result


def test_the_job_ends_though_no_rank_lets_go_of_the_gil():
    body = """
if rank == 1:
    sys.setswitchinterval(1000)
    Path("holding").touch()
    ctypes.PyDLL(None).sleep(1000)
while not Path("holding").exists():
    time.sleep(0.01)
atexit.register(ctypes.PyDLL(None).sleep, 1000)
1 / 0
"""
    result = run_script(STARTS["ompi_py"] + PRELUDE + body, mca=BRIEF)
    assert result.status != 0 and "ZeroDivisionError" in result.stderr[0], result


@pytest.mark.parametrize("package", STARTS)
def test_the_programs_hooks_and_exit_handlers_run_first(package):
    hook = "import sys\nsys.excepthook = lambda kind, *_: print('hook saw', kind.__name__)\n"
    early, late = (hook, "") if package == "ompi_py" else ("", hook)
    body = """
meet()
if rank == 0:
    meet()
threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
atexit.register(print, "exit handler")
raise KeyboardInterrupt
"""
    result = run_script(early + STARTS[package] + PRELUDE + late + body)
    assert result.status == 128 + signal.SIGINT, result
    assert result.stdout[1].splitlines()[1:] == ["hook saw KeyboardInterrupt", "thread", "exit handler"]
    assert result.stderr[1].startswith(VERDICT.format(1, "KeyboardInterrupt"))


def test_ranks_that_all_fail_end_the_job_and_keep_their_output():
    body = "log.write('logged')\nmeet()\nraise KeyError(rank)"
    result = run_script(STARTS["ompi_py"] + PRELUDE + body, 3, mca={"ranks_per_node": 2})
    assert_flushed(result, 1)
    assert any("has failed with KeyError" in text for text in result.stderr)


def test_with_the_parameter_off_the_others_go_on():
    body = """
from ompi_py import PeerError
if rank == 1:
    raise KeyError("lost")
try:
    MPI.COMM_WORLD.recv(source=1)
except PeerError:
    print("went on", MPI.COMM_WORLD.Iprobe(1), flush=True)
"""
    result = run_script(STARTS["ompi_py"] + PRELUDE + body, mca={"abort_on_exception": "off"})
    assert result.status != 0 and result.stdout[0] == "from 0\nwent on False\n", result
    assert "KeyError: 'lost'" in result.stderr[1] and "has failed" not in result.stderr[1]


def test_exceptions_that_the_program_survives_do_not_end_the_job():
    body = """
import code
sys.stdout.flush()
if os.fork() == 0:
    raise KeyError("in a child")
assert os.waitstatus_to_exitcode(os.wait()[1]) == 1
thread = threading.Thread(target=lambda: {}["in a thread"])
thread.start()
thread.join()
code.InteractiveInterpreter().runsource("{}['in a console']")
meet()
"""
    for text in run_script(STARTS["ompi_py"] + PRELUDE + body).check().stderr:
        assert all(f"KeyError: 'in a {place}'" in text for place in ("child", "thread", "console"))
        assert "has failed" not in text


def test_an_interactive_session_is_left_alone():
    code = "import os; os.dup2(os.open(os.devnull, 0), 0); from ompi_py import MPI; raise KeyError('lost')"
    result = run_python(["-i", "-c", code])
    assert result.status == 0, result
    assert all("KeyError: 'lost'" in text and "has failed" not in text for text in result.stderr), result


def test_a_job_of_one_rank_ends_as_any_python_program_does():
    body = """
atexit.register(lambda: (time.sleep(0.1), print("exit handler")))
raise KeyError("lost")
"""
    result = run_script(STARTS["oshmem_py"] + PRELUDE + body, 1, launcher=launchers.plain_python())
    assert (result.status, result.stdout) == (1, ["from 0\nexit handler\n"])
    assert result.stderr[0].endswith("KeyError: 'lost'\n")


@pytest.mark.parametrize(
    ("layout", "comm"), [(Layout(3), "COMM_WORLD"), (Layout(4, ranks_per_node=2), "COMM_SELF.Dup()")], ids=str
)
def test_abort_ends_every_rank_with_its_status_and_loses_no_output(layout, comm):
    frozen = "gc.freeze()\n"  # It hides the streams from a plain search.
    body = f"atexit.register(print, 'exit handler')\nMPI.{comm}.Abort(errorcode=7)"
    script = STARTS["ompi_py"] + PRELUDE + frozen + OTHERS_ARE_BUSY + body
    assert_flushed(run_script(script, layout.ranks, mca=layout.mca), 7)


@pytest.mark.parametrize("package", STARTS)
def test_sigterm_ends_a_rank_that_waits(package):
    body = """
from harness.absence import await_nap
assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
pid = MPI.COMM_WORLD.bcast(os.getpid())
if rank == 0:
    meet()
    print("went on", flush=True)
await_nap(pid)
print("terminating", flush=True)
os.kill(pid, signal.SIGTERM)
time.sleep(1000)
"""
    result = run_script(STARTS[package] + PRELUDE + body)
    assert result.status != 0 and "went on" not in result.stdout[0], result
    assert "terminating" in result.stdout[1] and "Traceback" not in "".join(result.stderr), result
