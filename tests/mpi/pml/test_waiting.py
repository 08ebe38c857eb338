"""Our waits against signal handlers, threads and native windows, each in a fresh process."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import Layout, run_python
from harness.extensions import CC

from ompi_py.system.limits import cpu_quota

PROGRAMS = Path(__file__).parent / "programs"


@pytest.mark.parametrize("wait", ["Recv", "Wait", "Waitall", "wait_until"])
def test_the_first_exception_from_a_signal_handler_comes_out_as_it_is(wait):
    result = run_python([PROGRAMS / "exit_from_a_handler.py", wait])
    assert result.check().stdout == ["from the handler\n", ""]


@pytest.mark.parametrize("layout", [Layout(2), Layout(2, ranks_per_node=1, pml="csum")], ids=str)
def test_the_programs_handlers_run_after_a_collective_and_inside_any_other_wait(layout):
    result = run_python([PROGRAMS / "handlers_in_collectives.py"], mca=layout.mca).check()
    assert result.stdout[0].split() == ["1"] * 7 + ["0"]


def test_ctrl_c_ends_a_collective_and_a_handler_that_was_due_runs_then():
    result = run_python([PROGRAMS / "interrupted_collective.py"]).check()
    assert sorted(result.stdout[0].split()) == ["handler"] * 2 + ["interrupted"] * 2


def test_a_second_thread_in_a_collective_is_refused_and_the_first_goes_on():
    run_python([PROGRAMS / "two_threads_in_a_collective.py"]).check()


def test_a_waiting_rank_serves_a_native_window_and_sleeps_unless_it_has_to():
    """Each wait lasts until it has napped, or has not, between several of its looks at signals in a row."""
    assert run_python([PROGRAMS / "native_window.py"]).check().stdout == ["50 50\n", "0 0\n"]


@pytest.fixture(scope="module")
def slow_yield(tmp_path_factory):
    library = tmp_path_factory.mktemp("preload") / "slow_yield.so"
    subprocess.run([*CC, PROGRAMS / "slow_yield.c", "-o", library], check=True, timeout=60)
    return library


def test_a_call_that_needs_no_wait_keeps_its_cpu_though_mpi_would_yield(slow_yield):
    env = {"LD_PRELOAD": slow_yield, "OMPI_MCA_mpi_yield_when_idle": 1}
    result = run_python([PROGRAMS / "calls_without_waits.py"], ranks=1, env=env).check()
    assert result.stdout == ["0 True\n"]


@pytest.mark.skipif(min(cpu_quota(), len(os.sched_getaffinity(0))) < 2, reason="ranks share a CPU")
def test_a_rank_stops_yielding_its_cpu_to_a_process_that_keeps_it(slow_yield):
    cpus = map(str, sorted(os.sched_getaffinity(0)))
    env = {"LD_PRELOAD": slow_yield, "OMPI_MCA_mpi_yield_when_idle": 0}
    result = run_python([PROGRAMS / "short_waits.py", *cpus], env=env).check()
    assert 0 < int(result.stdout[1]) < 50
