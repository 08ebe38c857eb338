"""Shared memory and single copies where the system grants them and where it does not; signals and forks."""

import functools
import os
from pathlib import Path

import pytest
from harness import run_for_json
from harness.data import KIB, MIB

PROGRAMS = Path(__file__).with_name("programs")
SEGMENT_NAMES = {"memfd": "/memfd:ompi-py-", "posix": "/dev/shm/ompi-py-", "sysv": "/SYSV"}


def run(program, *arguments, ranks=2, **mca):
    return run_for_json([PROGRAMS / program, *arguments], ranks, **mca)


def assert_served_by(component, reports):
    system_v = [line.split()[1] for line in Path("/proc/sysvipc/shm").read_text().splitlines()]
    for report in reports:
        assert report["component"] == component
        assert report["neighbours"] == list(range(len(reports)))
        assert len(report["segments"]) == 2  # The channel's and the heap's.
        for inode, name in report["segments"]:
            assert name.startswith(SEGMENT_NAMES[component])
            assert name.endswith(" (deleted)"), "it would outlive a job that is killed"
            assert not (component == "sysv" and inode in system_v)
        assert not [path for path in report["descriptors"] if path.startswith(tuple(SEGMENT_NAMES.values()))]


@pytest.mark.parametrize("component", SEGMENT_NAMES)
def test_a_segment_component_carries_everything_and_leaves_nothing(component):
    reports, _ = run("use_everything.py", ranks=3, segment=component)
    assert_served_by(component, reports)


@pytest.mark.parametrize(
    ("sabotage", "component"),
    [
        ("memfd_refused", "posix"),
        ("one_rank_cannot_attach_memfd", "posix"),
        ("only_sysv", "sysv"),
    ],
)
def test_the_next_segment_component_steps_in_silently(sabotage, component):
    reports, result = run("use_everything.py", sabotage)
    assert_served_by(component, reports)
    assert result.stderr == ["", ""]


@pytest.mark.parametrize(
    ("sabotage", "nodes", "reason"),
    [
        ("two_containers", [[0, 2], [1, 3]], "refused by the test"),
        ("attaches_to_other_memory", [[0, 2], [1]], "another one"),
        ("no_shared_memory", [[0], [1]], "refused by the test"),
    ],
    ids=["two_containers", "attaches_to_other_memory", "no_shared_memory"],
)
def test_ranks_that_cannot_share_a_segment_are_on_different_nodes(sabotage, nodes, reason):
    reports, result = run("use_everything.py", sabotage, ranks=sum(map(len, nodes)))
    for node in nodes:
        assert [reports[rank]["neighbours"] for rank in node] == [node] * len(node)
    assert "will be reached through MPI" in result.stderr[0]
    assert reason in result.stderr[0]


def test_shared_memory_follows_the_ranks_and_the_pairs_that_talk():
    ranks, pairs = 8, 8 * 7 // 2
    reports, _ = run("touched_pages.py", ranks=ranks, segment="memfd", btl_shm_single_copy="never")
    pages_at_start, touched, _ = reports[0]
    in_cells = 32 * KIB * sum(cells for _, _, cells in reports)
    assert pages_at_start <= ranks
    assert 0 < in_cells < touched <= ranks * 3 * MIB + pairs * 16 * KIB


@functools.cache
def ranks_may_read_each_other():
    return all(run("read_a_neighbour.py")[0])


def require_single_copy():
    if not ranks_may_read_each_other():
        pytest.skip("this system forbids process_vm_readv between ranks")


def failures_per_message(error, has_worked, **mca):
    """Make single copies fail with `error`, and count the attempts for each of three long messages."""
    if has_worked:
        require_single_copy()
    reports, result = run(
        "failing_copies.py", error, has_worked, pml="ob1", btl_shm_single_copy="always", **mca
    )
    if reports[0] is None:
        pytest.skip("this system does not let a process put a seccomp filter on itself")
    assert result.stderr == ["", ""]
    assert reports[0] == reports[1]
    copies, failures = zip(*reports[0], strict=True)
    assert not any(copies)
    return list(failures)


@pytest.mark.parametrize("has_worked", [False, True], ids=["from_the_start", "later"])
def test_a_refused_single_copy_is_dropped_silently_and_for_good(has_worked):
    assert failures_per_message("EPERM", has_worked) == [1, 0, 0]


@pytest.mark.parametrize(("has_worked", "limit"), [(True, 1), (True, 7), (False, 3)])
def test_a_failing_single_copy_is_retried_up_to_the_limit_for_each_message(has_worked, limit):
    assert failures_per_message("ENOMEM", has_worked, pml_rdma_put_retries_limit=limit) == [limit] * 3


SENDERS_SHARES = {"allowed": 0.5, "pull_refused": 0.5, "pull_fails": 0.5, "push_refused": 0, "all_refused": 0}


@pytest.mark.parametrize(("filters", "share"), SENDERS_SHARES.items(), ids=SENDERS_SHARES)
def test_the_copy_of_a_very_long_message_is_shared_as_far_as_the_system_allows(filters, share):
    require_single_copy()
    reports, result = run("shared_copies.py", filters, pml="ob1")
    if reports[0] is None:
        pytest.skip("this system does not let a process put a seccomp filter on itself")
    assert (reports[0], result.stderr) == (pytest.approx(share, abs=0.01), ["", ""])


def test_a_run_of_long_exchanges_stays_whole():
    assert run("long_exchanges.py")[0] == [0, 0]


@pytest.mark.parametrize("single_copy", ["always", "auto"])
def test_long_runs_between_gaps_stay_whole_and_can_be_copied_once(single_copy):
    require_single_copy()
    least, most = zip(*run("long_runs.py", pml="ob1", btl_shm_single_copy=single_copy)[0], strict=True)
    assert min(least if single_copy == "always" else most) > 0.75


CPU = min(os.sched_getaffinity(0))


@pytest.mark.parametrize(("overlaps", "share"), [(True, 1), (False, 0)])
def test_ranks_that_share_a_cpu_copy_a_long_exchange_once_though_one_side_ends_first(overlaps, share):
    require_single_copy()
    assert run("exchange_on_one_cpu.py", CPU, overlaps, pml="ob1")[0] == pytest.approx([share, 0], abs=0.01)


@pytest.mark.parametrize(("ranks", "cells"), [(2, {48}), (3, {1, 2})])
def test_over_two_ranks_to_a_cpu_reuse_their_cells_before_they_touch_more(ranks, cells):
    reports, _ = run("ring_on_one_cpu.py", CPU, ranks=ranks, pml="ob1", pml_send_pipeline_depth=2)
    assert set(reports) <= cells


@pytest.mark.parametrize("ranks_per_node", [2, 1])
def test_an_interrupt_withdraws_an_unmatched_receive(ranks_per_node):
    reports, _ = run("interrupted_receive.py", ranks_per_node=ranks_per_node)
    assert reports == [{"requests": 0, "abandoned": 0, "later": 7}] * 2


@pytest.mark.parametrize("ranks_per_node", [2, 1])
def test_a_forked_child_cannot_communicate_and_its_exit_leaves_the_job_alone(ranks_per_node):
    reports, _ = run("forked_child.py", ranks_per_node=ranks_per_node)
    for status, received, word, errors in reports:
        assert (status, received, word) == (0, 7, 8)
        for call, error in errors.items():
            assert error.startswith(f"{call}() on "), call
            assert "this process is a forked child" in error
