"""Under pml csum, faults of every kind on every transport change nothing that a program can see."""

import os

import numpy as np
import pytest
from harness import Layout
from harness.data import EAGER_LIMIT, KIB, MIB, SIZES, assert_same, neighbours, noise

import ompi_py
from ompi_py import MPI
from oshmem_py import shmem

# At this rate, five retries would run out by chance alone.
FAULTY = {"pml": "csum", "btl_fault_rate": 0.1, "pml_csum_retries": 100}
FAULTY["btl"] = "^self"  # It would spare a rank's frames to itself.
INSIDE = {"spml": "am", "atomic": "am"}  # Else they would be plain stores.
LAYOUTS = (
    Layout(2, **INSIDE, **FAULTY),
    Layout(2, ranks_per_node=1, **FAULTY),
    Layout(3, ranks_per_node=2, btl_shm_cells=1, **INSIDE, **FAULTY),
)
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)
FAULTS = int(os.environ.get("OMPI_PY_TEST_FAULTS", "100000")) // (1 if SIZE == 2 else 10)


def total(native, counter):
    return native.allreduce(ompi_py.stats()[counter])


@pytest.fixture(autouse=True)
def something_was_repaired(native):
    before = total(native, "csum_resent")
    yield
    assert total(native, "csum_resent") > before


def test_a_soak_delivers_every_message_once_in_order_and_whole(world, native):
    pool = [noise(2 * MIB, rank) for rank in range(SIZE)]
    choices = np.random.default_rng(1)
    goal = total(native, "faults_injected") + FAULTS
    while total(native, "faults_injected") < goal:
        sizes = choices.choice([0, 8, 9, 100, 700, 20 * KIB, 70 * KIB], 300, p=[0.1, *[0.22] * 4, 0.01, 0.01])
        starts, posted_early = choices.integers(0, MIB, len(sizes)), choices.integers(len(sizes))
        incoming = [np.zeros(size + 1, np.uint8) for size in sizes]
        receives = [world.Irecv(room) for room in incoming[:posted_early]]
        sends = [
            world.Isend(pool[RANK][start : start + size], RIGHT, tag)
            for tag, (start, size) in enumerate(zip(starts, sizes, strict=True))
        ]
        receives += [world.Irecv(room) for room in incoming[posted_early:]]
        statuses = []
        MPI.Request.Waitall(receives + sends, statuses)
        for tag, (start, size, room) in enumerate(zip(starts, sizes, incoming, strict=True)):
            assert (statuses[tag].tag, statuses[tag].count) == (tag, size)
            assert room.tobytes() == pool[LEFT][start : start + size].tobytes() + b"\0"
    assert not world.Iprobe()
    assert total(native, "csum_checked") > total(native, "csum_errors") > FAULTS // 10


@pytest.mark.parametrize("peers", [(LEFT, RIGHT), (RANK, RANK)], ids=["neighbour", "self"])
def test_every_size_that_waits_for_its_receive_or_is_cut_short(world, peers):
    source, dest = peers
    for size in SIZES:
        sends = [world.Isend(noise(size, RANK, copy), dest) for copy in range(3)]
        world.Probe(source)
        whole, half = np.empty(size, np.uint8), np.zeros(size + 1, np.uint8)
        world.Recv(whole, source)
        assert_same(whole, noise(size, source, 0))
        for copy in (1, 2):
            if size < 2:
                world.Recv(half, source)
                continue
            with pytest.raises(MPI.Exception, match="bytes"):
                world.Recv(half[: size // 2], source)
            assert_same(half[: size // 2], noise(size, source, copy)[: size // 2])
            assert not half[size // 2 :].any()
        MPI.Request.Waitall(sends)


@pytest.mark.parametrize("peers", [(LEFT, RIGHT), (RANK, RANK)], ids=["neighbour", "self"])
def test_a_synchronous_send_ends_only_when_its_receive_has(world, native, peers):
    source, dest = peers
    for size in [0, 1, 5000, EAGER_LIMIT + 1] * 25 + [MIB]:
        room = np.zeros(size, np.uint8)
        receive = world.Irecv(room, source)
        world.Ssend(noise(size, RANK), dest)
        native.Barrier()
        assert_same(room, noise(size, source))
        receive.Wait()


def test_objects_are_whole_before_they_are_unpickled(world):
    for size in (10, 1000, EAGER_LIMIT, MIB) * 20:
        sent = {"from": RANK, "bytes": noise(size, RANK).tobytes()}
        assert world.sendrecv(sent, RIGHT, source=LEFT) == {
            "from": LEFT,
            "bytes": noise(size, LEFT).tobytes(),
        }


def test_one_sided_operations_are_applied_once_and_whole(symmetric):
    counter, block = symmetric([0]), symmetric(np.zeros(MIB, np.uint8))
    for _ in range(300):
        for pe in range(SIZE):
            shmem.atomic_add(counter, 1, pe)
    for size in (8, 5000, EAGER_LIMIT, MIB):
        for pe in range(SIZE):
            shmem.barrier_all()
            target = (RANK + pe) % SIZE
            shmem.put(block[:size], noise(size, RANK, pe), target)
            shmem.quiet()
            fetched = np.empty(size, np.uint8)
            shmem.get(fetched, block[:size], target)
            assert_same(fetched, noise(size, RANK, pe))
    assert counter[0] == 300 * SIZE
