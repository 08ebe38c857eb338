"""Traffic that uses our engine on one side and MPI on the other is explained, and nothing else is."""

from pathlib import Path

import pytest
from harness import launchers, run_python

PROGRAMS = Path(__file__).with_name("programs") / "mixed_traffic"
TABLE = "traffic from Python waits for a rank that is inside MPI"
REMEDIES = ("shared_world=on", "ompi_py.share(comm)")
NODES = {"ranks_per_node": 1}


def hang(name, **mca):
    """What the job has said. It has failed, long before a rank that is merely stuck would be ended."""
    result = run_python(["-m", "ompi_py", PROGRAMS / "hangs.py", name], mca={"exit_grace": 1000, **mca})
    assert result.status != 0 and all(remedy in "".join(result.stderr) for remedy in REMEDIES), result
    return result.stderr


@pytest.mark.parametrize(
    ("ways", "mca"),
    [(["Recv", "child", "Test", "Iprobe"], {}), (["wildcards", "Waitany", "Testall"], NODES)],
    ids=["one_node", "two_nodes"],
)
@pytest.mark.slow
def test_a_receive_raises_beside_a_native_message_that_matches_and_loses_nothing(ways, mca):
    result = run_python([PROGRAMS / "native_messages.py", *ways], mca=mca).check()
    for way, line in zip(ways, result.stdout[0].splitlines(), strict=True):
        sender, name = (0, "its communicator") if way == "child" else (1, "MPI_COMM_WORLD")
        assert f"rank {sender} has sent it a message through the MPI library" in line
        assert f"(tag 5, 4 bytes, on {name})" in line
        assert all(remedy in line for remedy in REMEDIES)


def test_a_sender_that_has_exited_is_not_blamed():
    assert "MixedTrafficError: rank 0 waits in Recv(source=1, tag=5)" in hang("c_sends_and_exits")[0]


@pytest.mark.slow
def test_a_sender_that_awaits_the_answer_in_c_is_ended():
    text = hang("c_asks")[0]
    assert "MixedTrafficError" in text and "rank 1 stays inside MPI, so the job is aborted" in text


@pytest.mark.slow
def test_a_receive_in_c_on_another_node_is_named_when_the_sender_has_exited():
    text = hang("c_receives", exit_grace=0.5, **NODES)[0]
    assert TABLE in text and "rank 0  has exited" in text
    assert "rank 1  MPI_Recv, called from libsolver.so" in text
    assert "unreceived from Python on rank 0: tag 5, 4 bytes" in text


@pytest.mark.slow
def test_rank_0_explains_its_own_receive_in_c_and_the_waits_raise():
    first, second = hang("c_receives_and_python_waits", exit_grace=2)
    assert "the job ends after exit_grace=2 s" in first
    assert "rank 0  MPI_Recv, called from libsolver.so" in first and "(in Barrier)" in first
    assert "MixedTrafficError: rank 0 stays inside MPI" in second


@pytest.mark.slow
def test_ranks_that_could_be_waiting_for_each_other_are_ended_only_on_request():
    assert hang("c_receives_on_both", on_deadlock="abort")[0].count("MPI_Recv, called from") == 2


@pytest.mark.slow
def test_a_native_send_to_a_receive_that_is_only_posted():
    assert "MixedTrafficError: rank 0 waits in Recv(source=1, tag=5)" in hang("native_send_before_barrier")[0]


@pytest.mark.slow
def test_a_long_native_transfer_from_a_rank_that_waits_for_us_ends_well():
    run_python([PROGRAMS / "no_mixing.py", "a_long_transfer"], mca={"pml": "ob1"}).check()


def test_an_engine_whose_thread_has_ended_takes_no_samples():
    run_python([PROGRAMS / "started_in_a_thread.py"]).check()


@pytest.mark.parametrize(
    ("name", "call"), [("c_joins_a_reduction", "Allreduce"), ("c_hears_a_broadcast", "Bcast")]
)
@pytest.mark.slow
def test_a_collective_in_c_is_named(name, call):
    assert f"rank 1  MPI_{call}, called from libsolver.so" in hang(name, exit_grace=0.5)[0]


@pytest.mark.parametrize(
    ("name", "rank", "words"),
    [
        ("only_the_receive_is_native", 0, TABLE),
        ("only_the_polled_receive_is_native", 1, "cannot get, since its handle was asked for"),
        ("only_the_listed_receive_is_native", 1, "cannot get, since its handle was asked for"),
        ("only_one_of_two_receives_is_native", 1, "cannot get, since its handle was asked for"),
    ],
    ids=["Waitall", "Test", "Testall", "Waitany"],
)
@pytest.mark.slow
def test_a_request_with_a_handle_whose_peer_has_none(name, rank, words):
    assert words in hang(name, exit_grace=0.5 if words == TABLE else 1000)[rank]


@pytest.mark.parametrize("name", ["c_receives_and_python_waits", "c_joins_a_reduction"])
def test_the_remedy_needs_no_change_to_the_program(name):
    result = run_python(["-m", "ompi_py", "--mca", "shared_world", "on", PROGRAMS / "hangs.py", name])
    assert result.check().stdout == ["done\n"] * 2


@pytest.mark.parametrize(
    "name",
    [
        "a_slow_sender",
        "a_long_write",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("a_busy_solver", "a_slow_thread")),
    ],
)
@pytest.mark.slow
def test_no_false_alarm(name):
    result = run_python([PROGRAMS / "no_mixing.py", name], 3, env=launchers.napping(3), mca={"pml": "ob1"})
    assert result.check().stderr == [""] * 3


def test_a_communicator_is_not_freed_while_we_probe_it():
    assert run_python([PROGRAMS / "free_during_a_probe.py"], 1).check().stdout == ["in use\n"]
