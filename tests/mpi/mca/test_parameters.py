"""Each parameter has an effect that shows without a clock, and a bad setting stops every rank clearly."""

import functools
import json
import re
from pathlib import Path

import pytest
from harness import run_for_json, run_script
from harness.data import KIB, MIB
from mpi.channel import test_channel
from mpi.datatype import test_type_check
from mpi.diagnose import test_long_waits, test_mixed_traffic, test_profile, test_trace
from mpi.pml import test_checksums
from mpi.runtime import test_beside_compiled_code, test_endings, test_uncaught_and_abort

from ompi_py.mca.table import PARAMETERS

PROGRAMS = Path(__file__).with_name("programs")
COVERED = {
    "btl_fault_kind": test_checksums.test_each_kind_of_fault_is_repaired_with_one_warning_for_its_link,
    "btl_fault_rate": test_checksums.test_each_kind_of_fault_is_repaired_with_one_warning_for_its_link,
    "btl_fault_seed": test_checksums.test_the_same_bit_faults_do_corrupt_under_ob1_where_the_seed_says,
    "pml_csum_retries": test_checksums.test_when_retries_run_out_both_sides_name_the_damage,
    "on_deadlock": test_long_waits.test_a_deadlock_gets_one_table_and_can_end_the_job,
    "shared_world": test_mixed_traffic.test_the_remedy_needs_no_change_to_the_program,
    "start_warning": test_beside_compiled_code.test_a_long_start_says_why_once_and_goes_on,
    "type_check": test_type_check.test_the_check_can_be_turned_off,
    "wait_timeout": test_long_waits.test_a_time_out_says_what_was_awaited_and_loses_nothing,
    "pml_unexpected_total": (
        test_long_waits.test_past_the_limit_of_unexpected_data_messages_wait_at_the_sender_and_still_match
    ),
    "profile": test_profile.test_the_report_brackets_the_guilty_line_of_the_example,
    "trace": test_trace.test_processes_threads_slices_and_arrows,
    "trace_buffer": test_trace.test_a_full_buffer_drops_the_oldest_events_and_says_so,
    "abort_on_exception": test_uncaught_and_abort.test_with_the_parameter_off_the_others_go_on,
    "exit_grace": test_endings.test_a_rank_that_is_stuck_in_a_compiled_call_is_ended_after_the_grace_time,
    "segment": test_channel.test_a_segment_component_carries_everything_and_leaves_nothing,
    "pml_rdma_put_retries_limit": (
        test_channel.test_a_failing_single_copy_is_retried_up_to_the_limit_for_each_message
    ),
}


def run(program, *arguments, ranks=2, **mca):
    return run_for_json([PROGRAMS / program, *arguments], ranks, **mca)


def covers(*names):
    def note(test):
        COVERED.update(dict.fromkeys(names, test))
        return test

    return note


def test_every_parameter_has_a_test_of_its_effect():
    assert COVERED.keys() == PARAMETERS.keys()


# One program observes every effect, so that a few jobs, each changing unrelated parameters, are enough.
JOBS = {
    "default": {},
    "pulling": {"btl_shm_single_copy": "always", "btl": "^self", "spml": "am", "coll": "p2p"},
    "tuned": {
        "btl_shm_single_copy": "always",
        "preconnect": 1,
        "timing": 1,
        "pml_eager_limit": "4k",
        "pml_rndv_eager_limit": "1k",
        "pml_free_list_num": 10,
        "pml_free_list_inc": 7,
        "pml_send_pipeline_depth": 2,
        "pml_recv_pipeline_depth": 1,
        "pml_unexpected_limit": "1k",
        "pml_allocator": "malloc",
        "memheap_size": "1M",
    },
    "frugal": {"btl_shm_single_copy": "never", "btl_shm_cells": 3, "atomic": "am", "scoll": "basic"},
    "no_cells": {"btl_shm_single_copy": "never", "btl_shm_cells": 0, "coll": "native"},
    "no_shm": {"btl": "^shm"},
    "apart": {"ranks_per_node": 1, "scoll": "mpi", "pml_eager_limit": "4k"},
}
LONG = 2 * MIB


@functools.cache
def observations(job):
    reports, result = run("observe_effects.py", LONG, **{"pml": "ob1", **JOBS[job]})
    return [report | {"stderr": text} for report, text in zip(reports, result.stderr, strict=True)]


def sender(job):
    return observations(job)[0]


def receiver(job):
    return observations(job)[1]


def sends_frames(job, action):
    return sender(job)[action]["frames_sent"] > 0


@covers("btl", "ranks_per_node")
@pytest.mark.parametrize(
    ("job", "to_itself", "to_the_peer"),
    [
        ("default", "self", "shm"),
        ("pulling", "shm", "shm"),
        ("no_shm", "self", "mpi"),
        ("apart", "self", "mpi"),
    ],
)
def test_transports(job, to_itself, to_the_peer):
    assert [seen["transports"] for seen in observations(job)] == [[to_itself, to_the_peer]] * 2


@covers("coll")
@pytest.mark.parametrize(
    ("job", "by_messages", "native_calls"),
    [("default", False, 0), ("pulling", True, 0), ("no_cells", False, 1)],
)
def test_coll(job, by_messages, native_calls):
    assert sends_frames(job, "Barrier") == by_messages
    assert sender(job)["Barrier"]["native_calls"] == native_calls


@covers("spml", "atomic")
@pytest.mark.parametrize(
    ("job", "put", "atomic"), [("default", False, False), ("pulling", True, False), ("frugal", False, True)]
)
def test_puts_and_atomics_as_active_messages(job, put, atomic):
    assert (sends_frames(job, "put"), sends_frames(job, "atomic")) == (put, atomic)


@covers("scoll")
def test_scoll():
    assert [sends_frames(job, "barrier_all") for job in ("default", "frugal")] == [False, True]
    # Without shared memory, only the MPI library's barrier can do without our frames.
    assert [sends_frames(job, "barrier_all") for job in ("no_shm", "apart")] == [True, False]


@covers("preconnect")
def test_preconnect():
    assert [seen["wired_at_start"] for seen in observations("default")] == [[], []]
    assert [seen["wired_at_start"] for seen in observations("tuned")] == [[0, 1], [0, 1]]


@covers("timing")
def test_timing_prints_the_steps_in_order_from_rank_0():
    assert sender("default")["stderr"] == receiver("tuned")["stderr"] == ""
    steps = {"ompi-py": [], "oshmem-py": []}
    for line in sender("tuned")["stderr"].splitlines():
        package, step = re.fullmatch(r"(\S+) start-up: (.*?) +\d+\.\d\d ms", line).groups()
        steps[package].append(step)
    assert steps["ompi-py"] == [
        *("start MPI", "duplicate the world", "parameters", "nodes and segments", "btl and pml"),
        *("progress thread", "preconnect", "routing and coll", "total"),
    ]
    assert steps["oshmem-py"] == [
        *("world communicator", "memheap", "spml", "atomic", "scoll", "memory keys", "total")
    ]


@covers("pml_eager_limit")
@pytest.mark.parametrize(
    ("job", "limit"), [("default", 64 * KIB), ("no_shm", 64 * KIB), ("tuned", 4 * KIB), ("apart", 4 * KIB)]
)
def test_eager_limit(job, limit):
    for length in (4096, 4097, 65536, 65537):
        assert sender(job)[f"send {length}"]["rendezvous_sends"] == (length > limit)


@covers("pml_rndv_eager_limit", "pml_recv_pipeline_depth")
@pytest.mark.parametrize(("job", "with_the_rts", "pieces"), [("pulling", 8 * KIB, 2), ("tuned", KIB, 8)])
def test_what_comes_with_the_rts_and_the_pieces_of_the_rest(job, with_the_rts, pieces):
    test_channel.require_single_copy()
    added = receiver(job)[f"send {LONG}"]
    assert (added["single_copy_bytes"], added["single_copies"]) == (LONG - with_the_rts, pieces)


@covers("btl_shm_single_copy")
@pytest.mark.parametrize(
    ("job", "from_waiting_sender", "from_busy_sender"),
    [("default", False, True), ("pulling", True, True), ("frugal", False, False)],
)
def test_single_copy(job, from_waiting_sender, from_busy_sender):
    def tries(action):
        return receiver(job)[action]["single_copies"] + receiver(job)[action]["single_copy_failures"] > 0

    test_channel.require_single_copy()
    assert (tries(f"send {LONG}"), tries("busy sender")) == (from_waiting_sender, from_busy_sender)


@covers("pml_free_list_num", "pml_free_list_inc")
@pytest.mark.parametrize(("job", "first", "growth"), [("default", 4, 64), ("tuned", 10, 7)])
def test_pools_start_and_grow(job, first, growth):
    for pool, action in (("request_pool_size", "11 receives"), ("unexpected_pool_size", "11 unexpected")):
        assert (receiver(job)["at_start"][pool], receiver(job)[action][pool]) == (first, growth)


@covers("pml_send_pipeline_depth", "btl_shm_cells")
@pytest.mark.parametrize(
    ("job", "pool", "lent"), [("default", 48, 8), ("tuned", 48, 2), ("frugal", 3, 3), ("no_cells", 0, 0)]
)
def test_cells_lent_to_a_receiver_that_takes_nothing(job, pool, lent):
    engine = sender(job)["after_flood"]
    assert engine["most_cells_to_one_peer"] == lent <= engine["cells_touched"] <= pool


@covers("pml_unexpected_limit")
@pytest.mark.parametrize(("job", "limit"), [("default", 128), ("tuned", 1024)])
def test_unexpected_limit(job, limit):
    for length in (128, 129, 1024, 1025):
        assert receiver(job)[f"unexpected {length}"]["allocations"] == (length > limit)


@covers("pml_allocator")
@pytest.mark.parametrize(("job", "reused"), [("default", 1), ("tuned", 0)])
def test_allocator(job, reused):
    added = receiver(job)["unexpected 2000"]  # It follows one of the same size class.
    assert (added["allocations"], added["allocations_reused"]) == (1, reused)


@covers("memheap_size")
def test_memheap_size():
    assert sender("default")["heap_mapping"] - sender("tuned")["heap_mapping"] == 2 * (64 * MIB - MIB)


@covers("pml_free_list_max")
@pytest.mark.parametrize("ranks_per_node", [2, 1])
def test_a_full_pool_raises_and_loses_nothing(ranks_per_node):
    reports, _ = run("full_pool.py", pml_free_list_max=8, ranks_per_node=ranks_per_node)
    for rank, (errors, first, second, pools) in enumerate(reports):
        assert list(errors) == ["Sendrecv", "Irecv", "Isend", "Recv"]
        for call, (is_no_memory, text) in errors.items():
            assert is_no_memory
            assert text.startswith(f"{call}() on rank {rank}: a pool has reached pml_free_list_max=8")
        assert (first, second, pools) == (list(range(1, 10)), list(range(1, 31)), [8, 8])


def test_a_probed_message_that_is_dropped_frees_its_sender_though_the_pool_is_full():
    assert run("dropped_message.py", pml_free_list_max=8)[0][1] == 9


# A value other than the default, for each parameter on which the ranks must agree.
MUST_MATCH = {
    "on_deadlock": "abort",
    "exit_grace": "5",
    "profile": "on",
    "trace": "never-written.json",
    "trace_buffer": "1M",
    "segment": "sysv",
    "btl": "^shm",
    "pml": "csum",
    "coll": "p2p",
    "spml": "am",
    "atomic": "am",
    "scoll": "basic",
    "ranks_per_node": "1",
    "preconnect": "on",
    "shared_world": "on",
    "btl_shm_cells": "3",
    "memheap_size": "1M",
}
EVERY_RANK = [0, 1, 2]
# The ranks that get some settings, and what all ranks must then be told.
BAD_STARTS = {
    **{
        name: ([2], {name: value}, f"on rank 2: {name} is .* on rank 0") for name, value in MUST_MATCH.items()
    },
    "rank_0_differs": ([0], {"btl_shm_cells": "3"}, "btl_shm_cells is 48, but 3 on rank 0"),
    "bad_value": ([1], {"pml_eager_limit": "lots"}, "on rank 1: .*bad value 'lots' for pml_eager_limit"),
    "bad_name": ([0], {"timming": "1"}, "on rank 0: .*no parameter 'timming'; did you mean 'timing'"),
    "no_pml": (EVERY_RANK, {"pml": "^ob1,csum"}, "for pml: that leaves no component"),
    **{
        f"csum_with_{name}_{value}": (
            EVERY_RANK,
            {"pml": "csum", name: value},
            f"{name}={value} .* contradicts pml=csum .* allow {needed}",
        )
        for name, value, needed in (
            ("coll", "shm", "p2p"),
            ("coll", "native", "p2p"),
            ("scoll", "mpi", "basic"),
        )
    },
    "no_btl_for_the_node": (EVERY_RANK, {"btl": "self"}, "btl=self .* leaves no component"),
    "no_btl_between_nodes": (
        EVERY_RANK,
        {"btl": "^mpi", "ranks_per_node": "2"},
        "btl=self,shm .* no component that reaches ranks with which no memory is shared",
    ),
}


@pytest.fixture(scope="module")
def starts():
    """What each rank saw of all the bad starts, and of a good one after them."""
    return run("bad_starts.py", json.dumps(BAD_STARTS), ranks=3, pml="ob1")[0]


def test_every_parameter_that_must_match_is_tried():
    assert MUST_MATCH.keys() == {name for name, parameter in PARAMETERS.items() if parameter.must_match}


@covers("pml")
@pytest.mark.parametrize("case", BAD_STARTS)
def test_a_bad_start_fails_on_every_rank_and_says_why(starts, case):
    for seen in starts:
        assert re.match(f"ompi-py could not start, in the step '.*': .*{BAD_STARTS[case][2]}", seen[case])


def test_configure_beats_the_environment_until_the_start(starts):
    for rank, seen in enumerate(starts):
        assert (seen["engine"]["request_pool_size"], seen["engine"]["segment"]) == (30 + rank, "posix")
        assert "pml_free_list_num cannot change once the engine has started" in seen["too_late"]


def test_ranks_may_differ_on_the_other_parameters(starts):
    assert [seen["rendezvous_sends"] for seen in starts] == [1, 1, 0]


def test_an_uncaught_mistake_on_one_rank_ends_the_job():
    result = run_script("from oshmem_py import shmem", rank_env={1: {"OMPI_PY_MCA_memheap_size": "1"}})
    assert result.status != 0
    for text in result.stderr:
        assert re.search("ParameterError: oshmem-py could not start.*on rank 1: .*memheap_size", text), result
        assert text.count("Traceback") == 1, result


@pytest.mark.parametrize(
    ("framework", "component", "module"),
    [
        ("coll", "shm", "ompi_py.MPI"),
        ("spml", "shm", "oshmem_py.shmem"),
        ("atomic", "cpu", "oshmem_py.shmem"),
        ("scoll", "shm", "oshmem_py.shmem"),
    ],
)
def test_a_component_for_one_node_alone_is_refused_across_nodes(framework, component, module):
    errors, _ = run("refused_import.py", module, ranks_per_node=1, **{framework: component})
    for error in errors:
        assert f"{framework}={component} (environment OMPI_PY_MCA_{framework}) leaves no component" in error
