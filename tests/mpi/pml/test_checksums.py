"""pml csum when things go wrong: its warnings, its failures, and its end."""

import json
import re
import socket
from pathlib import Path

import pytest
from harness import launchers, run_python
from harness.data import KIB, MIB
from harness.extensions import compile_extension

from ompi_py.mca.table import FAULT_KINDS

HOST = socket.gethostname()
PROGRAMS = Path(__file__).with_name("programs") / "checksums"


@pytest.fixture(params=[0, 1], ids=["shm", "mpi"])
def csum(request):
    return {"pml": "csum", "ranks_per_node": request.param}


def faults(**settings):
    return {f"OMPI_PY_MCA_btl_fault_{name}": value for name, value in settings.items()}


def test_each_kind_of_fault_is_repaired_with_one_warning_for_its_link(csum):
    rank_env = {rank: faults(rate="20%", kind=kind.upper()) for rank, kind in enumerate(FAULT_KINDS, 1)}
    result = run_python(
        [PROGRAMS / "all_to_one.py"], 6, mca=csum | {"pml_csum_retries": 100}, rank_env=rank_env
    ).check()
    receiver, *senders = map(json.loads, result.stdout)
    assert receiver["faults_injected"] == 0
    assert receiver["csum_checked"] >= 1000
    for rank, (kind, sender) in enumerate(zip(FAULT_KINDS, senders, strict=True), 1):
        needs_repair = kind != "duplicate"
        assert sender["faults_injected"] > 10, kind
        assert (sender["csum_resent"] > 0) == needs_repair, kind
        assert (receiver["peers"][str(rank)]["csum_errors"] > 0) == needs_repair, kind
        assert result.stderr[0].count(f"from rank {rank} on {HOST} to rank 0 on {HOST}") == needs_repair, kind


def test_a_ranks_frames_to_itself_are_checked_but_never_damaged_on_purpose():
    program = """
import ompi_py
from ompi_py import MPI
print(MPI.COMM_WORLD.sendrecv("whole", 0), *map(ompi_py.stats().get, ["faults_injected", "csum_checked"]))
"""
    result = run_python(["-c", program], 1, mca={"pml": "csum"}, env=faults(rate=1)).check()
    received, injected, checked = result.stdout[0].split()
    assert (received, injected) == ("whole", "0")
    assert int(checked) > 0


def test_the_same_bit_faults_do_corrupt_under_ob1_where_the_seed_says(csum):
    def wrong(pml, seed):
        mca = csum | {"pml": pml, "pml_csum_retries": 100}
        rank_env = {0: faults(rate=0.1, kind="bit", seed=seed)}
        result = run_python([PROGRAMS / "wrong_messages.py"], mca=mca, rank_env=rank_env).check()
        return json.loads(result.stdout[1])

    assert wrong("csum", 1) == []
    assert [] != wrong("ob1", 1) != wrong("ob1", 2) != []


FAILED_LINK = rf"the link from rank (\d) on {re.escape(HOST)} to rank (\d) on {re.escape(HOST)} has failed: "
SUMS = r"it was sent with CRC32C (0x[0-9a-f]{8}) and has (0x[0-9a-f]{8})"


def test_when_retries_run_out_both_sides_name_the_damage(csum):
    mca, rank_env = csum | {"pml_csum_retries": 3}, {0: faults(rate=1, kind="bit")}
    result = run_python([PROGRAMS / "failed_link.py", 16000], mca=mca, rank_env=rank_env).check()
    (sender, _), (receiver, errors) = (text.splitlines() for text in result.stdout)
    what = "the message with tag 77, in the frame at offset 0, was damaged after 3 retries; "
    found = re.search(FAILED_LINK + what + SUMS, receiver)
    assert found, receiver
    assert found.group(1, 2) == ("0", "1")
    assert found[3] != found[4]
    assert int(errors) >= 4
    assert found[0] in sender


def test_a_link_that_damages_every_frame_both_ways_fails_on_both_sides(csum):
    result = run_python(
        [PROGRAMS / "failed_link.py", 8], mca=csum, env=faults(rate=1, kind="bit,burst")
    ).check()
    for text in result.stdout:
        assert re.search(FAILED_LINK + ".* after 5 retries; " + SUMS, text), text


def test_openshmem_raises_it_too():
    mca = {"pml": "csum", "spml": "am", "pml_csum_retries": 0}
    # The seed spares the few frames of start-up.
    result = run_python(
        [PROGRAMS / "put_until_it_fails.py"], mca=mca, rank_env={0: faults(rate=0.002, kind="bit")}
    ).check()
    for text in result.stdout:
        assert re.match(r"put\(\) on PE \d: " + FAILED_LINK, text), text


def test_the_last_messages_before_exit_are_repaired(csum):
    result = run_python(
        [PROGRAMS / "last_messages.py"], mca=csum | {"pml_csum_retries": 200}, env=faults(rate=0.5)
    ).check()
    assert "is being repaired" in result.stderr[1]


def test_a_stopped_peer_uses_up_no_retry_and_no_more_than_the_window(csum):
    result = run_python([PROGRAMS / "stopped_peer.py"], mca=csum | {"pml_csum_retries": 0}).check()
    sender, receiver = map(json.loads, result.stdout)
    assert sender["csum_resent"] == receiver["csum_errors"] == 0
    assert 0 < sender["engine"]["most_unacknowledged_bytes"] <= 2 * MIB + 65 * KIB
    assert result.stderr == ["", ""]


LOSING = faults(rate=1, kind="drop")


def test_a_link_that_loses_every_frame_fails_on_both_sides(csum):
    rank_env = dict.fromkeys((0, 1, 3, 4), LOSING)
    result = run_python([PROGRAMS / "lost_links.py"], 6, mca=csum, rank_env=rank_env)
    assert result.status == 1, result  # Rank 4 had no call left to raise in.
    assert [bool(text) for text in result.stdout] == [True, True, True, True, False, True], result
    for rank, (raised, printed) in enumerate(zip(result.stdout, result.stderr, strict=True)):
        assert f"ChecksumError on rank {rank}: " in printed, result
        for text in filter(None, (raised, printed)):
            found = re.search(FAILED_LINK + "it loses every frame", text)
            assert found, result
            # A rank that waits also asks after rank 4, which has exited, and may find that link lost first.
            ends = {int(found[1]), int(found[2])}
            assert ends == {rank, rank ^ 1} or ends >= {rank, 4}, result


@pytest.mark.slow
def test_a_link_that_loses_every_frame_is_reported_though_all_programs_have_ended(csum):
    result = run_python([PROGRAMS / "send_and_end.py"], mca=csum, rank_env={0: LOSING})
    assert re.search("ChecksumError on rank 0: " + FAILED_LINK + "it loses every frame", result.stderr[0])
    assert result.status != 0


@pytest.mark.slow
def test_a_peer_that_is_stopped_or_busy_or_full_is_not_taken_for_a_lost_link(csum):
    small_pool = {2: {"OMPI_PY_MCA_pml_free_list_max": 2}}
    result = run_python([PROGRAMS / "silent_peers.py"], 3, mca=csum, rank_env=small_pool).check()
    assert result.stderr == [""] * 3


def test_a_communicator_that_is_native_by_chance_warns_once_and_is_counted():
    for text in run_python([PROGRAMS / "native_by_chance.py"], mca={"pml": "csum"}).check().stdout:
        [warning], counts = json.loads(text)
        assert "sendrecv() on a communicator that ompi_py.accelerate() has not been given" in warning
        names = ("sendrecv", "Sendrecv_replace", "Bcast", "scan", "Iallreduce")
        assert counts == {f"Intracomm.{name}": 2 for name in names}


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoder")
    compile_extension(Path(__file__).with_name("frame_probe.pyx"), folder / "frame_probe.so")
    return folder


def test_a_message_that_is_damaged_while_it_waits_is_not_delivered(decoder):
    for text in run_python([PROGRAMS / "damage_unexpected.py", decoder], mca={"pml": "csum"}).check().stdout:
        assert re.search(FAILED_LINK + "the message with tag 5, .* while it waited for its receive", text)


@pytest.mark.parametrize("in_shape", [False, True], ids=["offset", "shape"])
def test_damage_to_a_queues_own_words_is_repaired_or_named(decoder, in_shape):
    result = run_python([PROGRAMS / "damage_queue.py", decoder, in_shape], mca={"pml": "csum"}).check()
    assert ("is being repaired" in result.stderr[1]) != in_shape
    for text in result.stdout:
        assert bool(re.search(FAILED_LINK + "their queue in shared memory was damaged", text)) == in_shape


def test_frames_that_are_seen_to_be_lost_use_up_retries(csum):
    mca, rank_env = csum | {"pml_csum_retries": 1}, {0: faults(rate=0.5, kind="drop")}
    for text in (
        run_python([PROGRAMS / "exchange_until_it_fails.py"], mca=mca, rank_env=rank_env).check().stdout
    ):
        assert re.search(FAILED_LINK + "a frame was still lost after 1 retries", text), text


@pytest.mark.parametrize("pml", ["csum", "ob1"])
def test_the_decoder_survives_random_and_mutated_frames(decoder, pml):
    """Each payload, and each receive buffer, ends where an inaccessible page begins."""
    mca = {"pml": pml, "pml_csum_retries": 1000, "btl": "^self", "btl_shm_single_copy": "never"}
    result = run_python(
        [PROGRAMS / "fuzz_decoder.py", decoder], 1, mca=mca, launcher=launchers.plain_python()
    )
    counts = json.loads(result.check().stdout[0])
    assert min(counts["taken"], counts["refused"], counts["receives_completed"]) > 100
    if pml == "csum":
        assert counts["damaged"] > 1000
        assert counts["damaged_and_taken"] == 0
