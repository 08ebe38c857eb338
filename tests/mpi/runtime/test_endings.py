"""When a rank leaves, the others unwind, none that runs Python is cut off, and the job still ends."""

from pathlib import Path

import pytest
from harness import Layout, run_python

PROGRAM = Path(__file__).parent / "programs" / "endings.py"
ONE_NODE, NODES = Layout(3), Layout(3, ranks_per_node=1)
CHECKED = Layout(3, ranks_per_node=2, pml="csum")
CAUSE = "OSError: the first cause"


def play(layout, *scene, **mca):
    return run_python([PROGRAM, *scene], layout.ranks, mca=layout.mca | mca)


@pytest.mark.parametrize("layout", [ONE_NODE, NODES], ids=str)
@pytest.mark.slow
def test_no_rank_that_runs_python_is_cut_off(layout):
    result = play(layout, "everybody_saves", exit_grace="2s")
    assert result.status == 1, result
    assert result.stdout == ["finally\n", "daemon\n", "finally\nthread\nexit handler\n"], result
    assert f"{CAUSE}\nompi-py: rank 2 has failed with {CAUSE}\n" in result.stderr[2]
    assert f"PeerError: rank 2 has failed ({CAUSE}), while rank 0 waits in Recv" in result.stderr[0]
    assert result.stderr[0].endswith(f"ompi-py: the first cause was that rank 2 failed with {CAUSE}\n")


@pytest.mark.unshared
@pytest.mark.slow
def test_work_after_finalize_is_not_cut_off():
    result = play(Layout(2), "saves_after_finalize")
    assert (result.status, result.stdout[0]) == (1, "saved\n"), result


def test_a_failed_ranks_exit_handlers_still_communicate():
    result = play(Layout(2), "exit_handlers_communicate")
    assert (result.status, result.stdout[0]) == (1, "last words\n"), result


def test_a_survivor_keeps_its_trace_function():
    result = play(Layout(2), "keeps_its_tracer")
    assert (result.status, result.stdout[0]) == (1, "saved\nTrue True\n"), result


@pytest.mark.parametrize(
    ("layout", "way", "status"),
    [(ONE_NODE, "raise", 1), (NODES, "3", 3), (CHECKED, "interrupt", 130), (ONE_NODE, "finalize", 1)],
    ids=str,
)
@pytest.mark.slow
def test_every_call_that_could_involve_a_failed_rank_raises_and_no_other(layout, way, status):
    result = play(layout, "messages_learn", way)
    assert (result.status, sorted(result.stdout[0].split())) == (status, ["meanwhile", "survivor"]), result


@pytest.mark.parametrize("layout", [ONE_NODE, NODES], ids=str)
@pytest.mark.slow
def test_openshmem_learns_of_a_failed_pe_in_its_polls_too(layout):
    result = play(layout, "shmem_learns")
    assert (result.status, result.stdout[0]) == (1, "learnt\n"), result


def test_polls_and_short_sends_do_not_raise_for_a_rank_that_has_merely_exited():
    assert play(Layout(2), "polls_outlive_a_clean_exit").check().stdout[0] == "False False False None\n"


@pytest.mark.parametrize(
    ("layout", "way", "status", "words"),
    [
        (ONE_NODE, "raise", 1, f"rank 2 has failed ({CAUSE})"),
        (NODES, "finalize", 1, f"rank 2 has failed ({CAUSE})"),
        (CHECKED, "6", 6, "rank 2 has failed (exit status 6)"),
        (NODES, "0", 1, "rank 2 has exited"),
        (ONE_NODE, "0", 1, "rank 2 has exited"),
    ],
    ids=["exception", "finalize", "status", "exit_on_nodes", "exit"],
)
@pytest.mark.slow
def test_survivors_that_wait_for_each_other_unwind(layout, way, status, words):
    result = play(layout, "wait_for_each_other", way)
    assert (result.status, result.stdout[:2]) == (status, ["unwound\n"] * 2), result
    assert f"PeerError: {words} and no rank can go on, while rank" in result.stderr[0] + result.stderr[1]


def test_a_failed_rank_whose_exit_handler_waits_for_the_others_ends_too():
    result = play(Layout(2), "exit_handler_waits_too")
    assert result.status == 1 and "and no rank can go on" in "".join(result.stderr), result


def test_a_failed_ranks_polling_thread_does_not_keep_the_others_waiting():
    result = play(Layout(2), "listener_outlives_its_rank")
    assert (result.status, result.stdout[1]) == (1, "stop\n"), result


@pytest.mark.slow
def test_a_rank_that_waits_in_a_finally_clause_waits_for_a_slow_peer():
    assert play(Layout(2), "slow_peer_of_a_finally_clause").check().stdout[1] == "stop\n"


@pytest.mark.parametrize("layout", [ONE_NODE, NODES], ids=str)
@pytest.mark.slow
def test_a_slow_survivor_is_waited_for(layout):
    assert play(layout, "slow_survivor_after_a_clean_exit").check().stdout[0] == "late\n"


@pytest.mark.parametrize(("layout", "call"), [(ONE_NODE, "holding_the_gil"), (NODES, "native")], ids=str)
@pytest.mark.slow
def test_a_rank_that_is_stuck_in_a_compiled_call_is_ended_after_the_grace_time(layout, call):
    result = play(layout, "stuck", call, exit_grace="3s")
    assert (result.status, result.stdout[0]) == (1, "buffered\nunwound\n"), result
    assert result.stdout[1] == ("buffered\n" if call == "native" else "")
    news = f"ompi-py: rank 2 has failed with {CAUSE}, and rank 1 stays in one compiled call. "
    assert f"{news}Unless it returns, the job ends after exit_grace=3 s.\n" in result.stderr[0]
    assert f"{news}Ending the job after exit_grace=3 s.\n" in result.stderr[0]


@pytest.mark.parametrize(
    ("layout", "call", "others"),
    [
        (NODES, "finalize", "barrier"),
        (ONE_NODE, "finalize", "wait"),
        (ONE_NODE, "free", "barrier"),
        (NODES, "free", "barrier"),
        (NODES, "free", "poll"),
        (ONE_NODE, "free", "wait"),
    ],
    ids=str,
)
@pytest.mark.slow
def test_finalize_and_free_in_a_finally_clause_neither_hang_nor_hide_the_exception(layout, call, others):
    result = play(layout, "unwinds_through", call, others).check()
    assert result.stdout == ["PeerError\n", "PeerError\n", "OSError\n"]


@pytest.mark.parametrize(("layout", "call"), [(NODES, "finalize"), (ONE_NODE, "free")], ids=str)
def test_they_still_do_their_work_if_the_exception_is_caught(layout, call):
    assert play(layout, "unwinds_through", call, "nothing").check().stdout == ["6\n", "6\n", "OSError\n6\n"]
