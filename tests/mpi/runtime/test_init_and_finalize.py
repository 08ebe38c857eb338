"""Start-up and shutdown, whoever starts MPI and whoever ends it."""

import json
from pathlib import Path

import pytest
from harness import Layout, run_python

PROGRAMS = Path(__file__).with_name("programs") / "init_and_finalize"


@pytest.fixture(params=["mpi4py_first", "mpi4py_last"])
def start(request):
    return request.param


@pytest.fixture(params=["exit", "by_hand"])
def ending(request):
    return request.param


def run(layout, program, *arguments):
    return run_python([PROGRAMS / program, *arguments], layout.ranks, mca=layout.mca).check()


def test_what_was_sent_just_before_the_end_still_arrives(layout, start, ending):
    assert run(layout, "last_messages.py", start, ending).stdout[-1] == "got it all\n"


def test_unmatched_calls_and_live_arrays_do_not_spoil_the_exit(layout, start, ending):
    result = run(layout, "unmatched_calls.py", start, ending)
    assert result.stdout == ["at the end\n"] * layout.ranks
    assert not any("Traceback" in text or "Exception" in text for text in result.stderr), result


def test_a_message_that_was_probed_and_never_received_does_not_hold_its_sender(layout):
    assert run(layout, "probed_only.py", "mpi4py_last").stdout[0] == "told\n"


def test_refused_messages_of_several_pieces_do_not_hold_the_exit(layout):
    assert run(layout, "refused_pieces.py", "mpi4py_last").stdout[0] == "told\n"


def test_the_helper_thread_is_gone_after_finalize(layout, start):
    assert run(layout, "count_helpers.py", start).stdout == ["1 0\n"] * layout.ranks


@pytest.mark.parametrize("first", ["mpi4py_first", "without_mpi4py"])
def test_a_shmem_program_exits_with_live_arrays(layout, first):
    assert run(layout, "live_arrays.py", first).stdout == [f"{layout.ranks - 1}\n"] * layout.ranks


def test_messages_go_on_after_shmem_is_finalized(layout, start):
    assert run(layout, "after_shmem.py", start).stdout == [f"{layout.ranks}\n"] * layout.ranks


@pytest.mark.parametrize("level", ["single", "funneled", "serialized"])
def test_lower_thread_levels(layout, level):
    assert run(layout, "thread_level.py", "mpi4py_last", level).stdout == ["True\n"] * layout.ranks


def test_a_killed_job_leaves_no_segment(layout):
    result = run_python([PROGRAMS / "killed.py"], layout.ranks, mca=layout.mca)
    assert result.status != 0
    assert all(result.stdout), result
    segments = [segment for text in result.stdout for segment in json.loads(text)]
    assert segments
    system_v = [line.split()[1] for line in Path("/proc/sysvipc/shm").read_text().splitlines()]
    for number, name in segments:
        assert not (number in system_v if name.startswith("/SYSV") else Path(name).exists()), name


@pytest.mark.unshared
@pytest.mark.parametrize("by_c", [(0, 1), (1,)], ids=["all", "one"])
def test_compiled_code_may_finalize_while_the_helper_is_in_mpi(start, by_c):
    result = run(Layout(2, ranks_per_node=1), "finalize_from_c.py", start, *by_c)
    assert result.stdout == ["True\n"] * 2


def test_a_finalizer_may_free_a_communicator_and_make_another():
    assert run_python([PROGRAMS / "late_finalizer.py"]).check().stdout == ["0\n", "1\n"]
