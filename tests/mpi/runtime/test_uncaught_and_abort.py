"""What counts as a rank's failure, and `Abort` and SIGTERM. test_endings.py has what follows a failure."""

import signal
from pathlib import Path

import pytest
from harness import Layout, launchers, run_python

PROGRAMS = Path(__file__).with_name("programs") / "uncaught_and_abort"
PACKAGES = ["ompi_py", "oshmem_py"]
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
        ("ompi_py", Layout(3), "thread"),
        ("oshmem_py", Layout(4, ranks_per_node=3), "exit_handler"),
    ],
    ids=["thread", "exit_handler"],
)
def test_an_uncaught_exception_ends_the_job_whatever_is_stuck(package, layout, obstacle):
    result = run_python([PROGRAMS / "uncaught.py", package, obstacle], layout.ranks, mca=layout.mca | BRIEF)
    assert result.status == 1, result
    assert result.stdout == [f"from {n}\n" + "went on\n" * (n == 1) for n in range(layout.ranks)], result
    assert all("logged" in text for text in result.stderr[1:]), result
    assert result.stderr[0].startswith("Traceback (most recent call last):\n")
    assert "KeyError: 'lost'\n" + VERDICT.format(0, "KeyError: 'lost'") in result.stderr[0]
    assert "last words" in result.stderr[0]


def test_a_rank_that_fails_before_the_engine_has_started_ends_the_job():
    result = run_python([PROGRAMS / "before_the_engine.py"], mca=BRIEF)
    assert result.status != 0 and "The job ends after exit_grace=1 s" in result.stderr[1], result


@pytest.mark.slow
def test_the_job_ends_though_the_failed_rank_can_start_no_thread():
    result = run_python([PROGRAMS / "no_threads.py", "ompi_py"], mca=BRIEF)
    assert result.status != 0 and "can't start new thread" in result.stderr[1], result


@pytest.mark.slow
def test_the_job_ends_though_no_rank_lets_go_of_the_gil():
    result = run_python([PROGRAMS / "holding_the_gil.py", "ompi_py"], mca=BRIEF)
    assert result.status != 0 and "ZeroDivisionError" in result.stderr[0], result


@pytest.mark.parametrize("package", PACKAGES)
def test_the_programs_hooks_and_exit_handlers_run_first(package):
    result = run_python([PROGRAMS / "own_hooks.py", package])
    assert result.status == 128 + signal.SIGINT, result
    assert result.stdout[1].splitlines()[1:] == ["hook saw KeyboardInterrupt", "thread", "exit handler"]
    assert result.stderr[1].startswith(VERDICT.format(1, "KeyboardInterrupt"))


def test_ranks_that_all_fail_end_the_job_and_keep_their_output():
    result = run_python([PROGRAMS / "all_fail.py", "ompi_py"], 3, mca={"ranks_per_node": 2})
    assert_flushed(result, 1)
    assert any("has failed with KeyError" in text for text in result.stderr)


def test_with_the_parameter_off_the_others_go_on():
    result = run_python([PROGRAMS / "others_go_on.py", "ompi_py"], mca={"abort_on_exception": "off"})
    assert result.status != 0 and result.stdout[0] == "from 0\nwent on False\n", result
    assert "KeyError: 'lost'" in result.stderr[1] and "has failed" not in result.stderr[1]


def test_exceptions_that_the_program_survives_do_not_end_the_job():
    for text in run_python([PROGRAMS / "survived.py", "ompi_py"]).check().stderr:
        assert all(f"KeyError: 'in a {place}'" in text for place in ("child", "thread", "console"))
        assert "has failed" not in text


def test_an_interactive_session_is_left_alone():
    code = "import os; os.dup2(os.open(os.devnull, 0), 0); from ompi_py import MPI; raise KeyError('lost')"
    result = run_python(["-i", "-c", code])
    assert result.status == 0, result
    assert all("KeyError: 'lost'" in text and "has failed" not in text for text in result.stderr), result


def test_a_job_of_one_rank_ends_as_any_python_program_does():
    result = run_python([PROGRAMS / "alone.py", "oshmem_py"], 1, launcher=launchers.plain_python())
    assert (result.status, result.stdout) == (1, ["from 0\nexit handler\n"])
    assert result.stderr[0].endswith("KeyError: 'lost'\n")


@pytest.mark.parametrize(
    ("layout", "comm"), [(Layout(3), "world"), (Layout(4, ranks_per_node=2), "duplicate_of_self")], ids=str
)
def test_abort_ends_every_rank_with_its_status_and_loses_no_output(layout, comm):
    result = run_python([PROGRAMS / "call_abort.py", "ompi_py", comm], layout.ranks, mca=layout.mca)
    assert_flushed(result, 7)


def test_a_rank_that_has_flushed_for_an_abort_runs_no_further(tmp_path):
    (tmp_path / "count").write_bytes(bytes(8))
    result = run_python([PROGRAMS / "stopped_by_abort.py", tmp_path / "count"])
    assert result.status == 7 and "stopped" in result.stdout[0], result


@pytest.mark.parametrize("package", PACKAGES)
def test_sigterm_ends_a_rank_that_waits(package):
    result = run_python([PROGRAMS / "sigterm.py", package])
    assert result.status != 0 and "went on" not in result.stdout[0], result
    assert "terminating" in result.stdout[1] and "Traceback" not in "".join(result.stderr), result
