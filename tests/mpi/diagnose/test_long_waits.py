"""Waits that cannot end or may not go on: exited peers, time-outs, deadlocks, and asking a rank its state."""

import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import Job, Layout, run_python
from harness.extensions import CC
from harness.jobs import TIME_LIMIT

PROGRAMS = Path(__file__).with_name("programs") / "long_waits"
CHECKED = Layout(3, ranks_per_node=2, pml="csum")
IMPATIENT = {0: {"OMPI_PY_MCA_wait_timeout": "100 ms"}}


def line_of(program, text):
    return program.read_text().partition(text)[0].count("\n") + 1


@pytest.mark.parametrize("layout", [Layout(3), Layout(3, ranks_per_node=1), CHECKED], ids=str)
def test_every_wait_for_a_rank_that_has_exited_raises_and_what_it_sent_still_arrives(layout):
    result = run_python([PROGRAMS / "exited_peers.py"], layout.ranks, mca=layout.mca)
    assert result.check().stdout[0] == "done\n"


@pytest.mark.slow
def test_an_exited_rank_that_is_slow_or_signalled_and_a_forked_child_are_waited_for():
    mca = {"on_deadlock": "abort", "btl_shm_single_copy": "never"}
    run_python([PROGRAMS / "slow_exited_peer.py"], mca=mca).check()


def test_a_wait_for_a_killed_neighbour_raises():
    """The rank runs as a child of the process that the launcher watches, which outlives it."""
    result = run_python([PROGRAMS / "killed_neighbour.py"], rank_env={0: {"ROLE": ""}, 1: {"ROLE": "victim"}})
    assert result.status != 0
    assert "PeerError: rank 1 was killed, while rank 0 waits in a collective" in result.stderr[0], result


@pytest.mark.parametrize("layout", [Layout(2), Layout(2, ranks_per_node=1, pml="csum")], ids=str)
def test_a_time_out_says_what_was_awaited_and_loses_nothing(layout):
    run_python([PROGRAMS / "time_outs.py"], mca=layout.mca, rank_env=IMPATIENT).check()


@pytest.mark.parametrize(("pml", "call"), [("ob1", "gather"), ("csum", "Gatherv")])
def test_a_collective_made_of_messages_cannot_be_tried_again(pml, call):
    """It would take what the others send in their next call."""
    run_python([PROGRAMS / "collective_again.py", call], mca={"pml": pml}, rank_env=IMPATIENT).check()


def test_receives_that_keep_timing_out_lose_no_message():
    """Messages come at about the moment that the time runs out."""
    run_python(
        [PROGRAMS / "repeated_time_outs.py"], rank_env={0: {"OMPI_PY_MCA_wait_timeout": 0.001}}
    ).check()


def test_an_interrupted_atomic_and_a_lost_object_are_told_of():
    run_python([PROGRAMS / "interrupted_halfway.py"], mca={"ranks_per_node": 1}).check()


def test_ctrl_c_withdraws_a_receive_and_says_that_a_send_goes_on(layout):
    run_python([PROGRAMS / "ctrl_c.py"], layout.ranks, mca=layout.mca).check()


@pytest.mark.parametrize("pml", ["ob1", "csum"])
def test_a_deadlock_gets_one_table_and_can_end_the_job(pml):
    program = PROGRAMS / "deadlock.py"
    result = run_python([program], 4, mca={"on_deadlock": "Abort", "pml": pml})
    assert result.status != 0
    assert "".join(result.stderr).count("deadlock: every rank is waiting") == 1
    rows = [re.split(r"\s{2,}", line.strip()) for line in result.stderr[0].splitlines()[2:6]]
    places = {rank: re.sub(r".*/", "", row.pop(2)) for rank, row in enumerate(rows)}
    assert rows == [
        ["0", "Recv(source=1, tag=7)", "unreceived from rank 1: tag 8, 64 bytes"],
        ["1", "Send(dest=2, tag=9) of 64 bytes"],
        ["2", "a wait for a symmetric variable", "unreceived from rank 1: tag 9, 64 bytes"],
        ["3", "Probe(source=0, tag=ANY_TAG)"],
    ]
    calls = ("world.Recv", "world.Ssend", "shmem.wait_until", "world.Probe")
    assert places == {rank: f"deadlock.py:{line_of(program, call)}" for rank, call in enumerate(calls)}


@pytest.mark.slow
def test_a_slow_rank_or_another_thread_is_no_deadlock():
    assert run_python([PROGRAMS / "no_deadlock.py"], mca={"on_deadlock": "abort"}).check().stderr == ["", ""]


@pytest.mark.slow
def test_a_running_thread_of_compiled_code_is_no_deadlock(tmp_path):
    subprocess.run([*CC, PROGRAMS / "worker.c", "-o", tmp_path / "worker.so"], check=True)
    run_python(
        [PROGRAMS / "compiled_thread.py", tmp_path / "worker.so"], 1, mca={"on_deadlock": "abort"}
    ).check()


def await_text(job, name, text, meanwhile=lambda: None):
    until = time.monotonic() + TIME_LIMIT
    while text not in job.read(name):
        assert time.monotonic() < until, job.read(name)
        meanwhile()
        time.sleep(0.1)
    return job.read(name)


def test_sigusr1_shows_the_state_of_a_rank_that_waits_runs_or_is_in_native_mpi():
    program = PROGRAMS / "three_states.py"
    with Job([program], 2) as job:

        def ask():
            job.signal_ranks(signal.SIGUSR1)

        for name in ("0.out", "1.out"):
            await_text(job, name, "ready")
        state = await_text(job, "0.err", "rank 0 waits", ask)
        assert "rank 0 waits in Recv(source=1, tag=7); unreceived from rank 1: tag 8, 64 bytes; for " in state
        assert f"at {program}:{line_of(program, 'world.Recv(room, 1, 7)')}\n" in state
        state = await_text(job, "1.err", "pending: Recv(source=0, tag=5)", ask)
        assert "ompi-py: rank 1 is running, at " in state

        (job.folder / "go").touch()
        await_text(job, "1.out", "in native MPI")
        await_text(job, "1.err", f'{program}", line {line_of(program, "native.Recv")}', ask)
        assert "deadlock" not in job.read("0.err")


@pytest.mark.slow
def test_a_deadlock_that_a_handler_could_end_is_only_reported_once_and_the_handler_is_kept():
    with Job([PROGRAMS / "own_handler.py"], 1) as job:
        await_text(job, "0.err", "Set on_deadlock=abort")
        time.sleep(1)  # Long enough for a second table.
        job.signal_ranks(signal.SIGUSR1)
        result = job.wait().check()
    assert result.stdout == ["own handler\n"]
    assert result.stderr[0].count("ompi-py:") == 1
    assert "The job goes on, since a signal handler of rank 0 could still end its wait" in result.stderr[0]


@pytest.mark.parametrize("first", ["ours_first", "mpi4py_first"])
def test_sigusr1_looks_free_to_a_library_that_wants_it(first):
    result = run_python([PROGRAMS / "free_signal.py", first], 1).check()
    assert result.stdout == ["checkpoint\n"] and result.stderr[0].count("rank 0 is running") == 1


@pytest.mark.parametrize(
    ("handler", "status", "words"),
    [
        ("none", -signal.SIGUSR1, ""),
        ("removed", -signal.SIGUSR1, ""),
        ("python", 0, "own"),
        ("faulthandler", 0, "most recent call first"),
        ("compiled", int(signal.SIGUSR1), ""),
    ],
    ids=["none", "removed", "python", "faulthandler", "compiled"],
)
def test_a_forked_child_keeps_the_programs_handler_of_sigusr1_and_not_ours(handler, status, words):
    result = run_python([PROGRAMS / "signalled_child.py", handler], 1).check()
    assert int(result.stdout[0].split()[0]) == status
    assert words in result.stdout[0]
    assert "most recent call first" not in result.stderr[0]


@pytest.mark.parametrize("layout", [Layout(2), Layout(2, ranks_per_node=1), CHECKED], ids=str)
def test_past_the_limit_of_unexpected_data_messages_wait_at_the_sender_and_still_match(layout):
    run_python(
        [PROGRAMS / "unexpected_flood.py"], layout.ranks, mca=layout.mca | {"pml_unexpected_total": "4M"}
    ).check()
