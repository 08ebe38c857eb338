"""What a deadlock does to a job by default. test_long_waits.py has the table's rows and on_deadlock=abort."""

import re
import signal
from pathlib import Path

import pytest
from harness import Job, run_python
from mpi.diagnose.test_long_waits import await_text, line_of

PROGRAMS = Path(__file__).with_name("programs") / "deadlocks"
HEADING = "deadlock: every rank is waiting"


@pytest.mark.parametrize(
    "mca", [{"ranks_per_node": 2}, {"ranks_per_node": 1, "pml": "csum"}], ids=["ob1", "csum"]
)
@pytest.mark.slow
def test_across_nodes_the_table_names_each_line_and_the_waits_raise(mca):
    program = PROGRAMS / "uncaught.py"
    result = run_python([program], 3, mca=mca)
    assert result.status != 0 and result.stdout == ["finally\n"] * 3, str(result)
    errors = "".join(result.stderr)
    assert errors.count(HEADING) == 1 and "DeadlockError: " in errors, str(result)
    rows = [re.split(r"\s{2,}", line.strip()) for line in result.stderr[0].splitlines()[2:5]]
    assert [row[1].partition(", for")[0] for row in rows] == ["Recv(source=2, tag=7)", *["a collective"] * 2]
    lines = [line_of(program, call) for call in ("world.recv", "world.Alltoallv", "other.Iallreduce")]
    assert [Path(row[2]).name for row in rows] == [f"uncaught.py:{line}" for line in lines]


@pytest.mark.parametrize("ranks_per_node", [2, 1])
@pytest.mark.slow
def test_a_program_that_catches_the_error_can_go_on_but_the_job_still_fails(ranks_per_node):
    result = run_python([PROGRAMS / "caught.py"], mca={"ranks_per_node": ranks_per_node})
    assert result.status != 0 and result.stdout == ["caught 1 2\n", "caught 0 2\n"], str(result)
    assert "The waits raise DeadlockError, and the job will fail." in result.stderr[0]


@pytest.mark.slow
def test_a_program_that_only_tries_again_is_ended_at_the_fifth_time():
    result = run_python([PROGRAMS / "retried.py"])
    assert result.status != 0 and result.stdout == ["caught\n" * 4] * 2, str(result)
    assert (result.stderr[0].count(HEADING), result.stderr[0].count("Ending the job.")) == (5, 1)


@pytest.mark.parametrize(
    ("mca", "ending"),
    [
        (
            {"ranks_per_node": 1},
            "\nThe job goes on, since a signal handler of rank 1 could still end its wait.",
        ),
        ({"on_deadlock": "report"}, "\nSet on_deadlock=abort"),
    ],
    ids=["raise", "report"],
)
@pytest.mark.slow
def test_nothing_raises_while_another_ranks_handler_could_end_it(mca, ending):
    with Job([PROGRAMS / "rescued.py"], 2, mca=mca) as job:
        await_text(job, "0.err", ending)
        job.signal_ranks(signal.SIGUSR2)
        assert job.wait().check().stdout == ["rescued\n", ""]


@pytest.mark.slow
@pytest.mark.parametrize("ranks_per_node", [3, 2])
def test_a_slow_operator_or_a_slow_rank_in_a_collective_is_no_deadlock(ranks_per_node):
    result = run_python([PROGRAMS / "slow_collectives.py"], 3, mca={"ranks_per_node": ranks_per_node})
    assert result.check().stderr == [""] * 3
