"""Long messages with gaps between nodes: they pass through scratch, of which sends hold only so much."""

import numpy as np
import pytest
from harness import Layout
from harness.data import MIB, assert_same, noise

import ompi_py
from ompi_py import MPI

LAYOUTS = [Layout(2, ranks_per_node=1)]
RANK = MPI.COMM_WORLD.rank
OTHER = 1 - RANK
PIECE = 4 * MIB


def counter(name):
    return ompi_py.stats()["engine"][name]


def with_gaps(array):
    view = np.zeros(2 * len(array), array.dtype)[::2]
    view[...] = array
    return view


@pytest.mark.parametrize("size", [65537, PIECE - 1, PIECE, PIECE + 1, 2 * PIECE + 3])
def test_every_piece_arrives(world, size):
    before = counter("direct_sends")
    for target in (np.zeros(size, np.uint8), with_gaps(np.zeros(size, np.uint8))):
        world.Sendrecv(with_gaps(noise(size, RANK)), OTHER, 0, target, OTHER)
        assert_same(target, noise(size, OTHER))
    assert (counter("direct_sends") - before, counter("send_scratch_bytes")) == (2, 0)


def test_a_truncated_message_leaves_the_next_whole(world):
    size, target = PIECE + 5, np.zeros(100, np.uint8)
    sends = [world.Isend(with_gaps(noise(size, RANK + 2 * index)), OTHER) for index in range(2)]
    with pytest.raises(MPI.Exception, match="truncated"):
        world.Recv(target, OTHER)
    assert_same(target, noise(size, OTHER)[:100])
    world.Recv(target := np.zeros(size, np.uint8), OTHER)
    assert_same(target, noise(size, OTHER + 2))
    MPI.Request.Waitall(sends)


def test_sends_that_find_no_scratch_overtake_those_that_hold_it(world, native):
    size, count = 3 * MIB, 5
    sends = [world.Isend(with_gaps(noise(size, RANK + 2 * tag)), OTHER, tag) for tag in range(count)]
    held = counter("send_scratch_bytes")
    native.Barrier()
    for tag in reversed(range(count)):
        world.Recv(target := np.zeros(size, np.uint8), OTHER, tag)
        assert_same(target, noise(size, OTHER + 2 * tag))
    MPI.Request.Waitall(sends)
    assert (held, counter("send_scratch_bytes")) == (2 * size, 0)


def test_later_pieces_follow_while_the_sender_is_in_native_mpi(world, native):
    size = 3 * PIECE
    if RANK == 0:
        send = world.Isend(with_gaps(noise(size, 0)), 1)
        native.Barrier()
        send.Wait()
    else:
        world.Recv(target := np.zeros(size, np.uint8), 0)
        native.Barrier()
        assert_same(target, noise(size, 0))


def test_scratch_is_reused_after_the_sizes_have_changed(world, native):
    sends = [world.Isend(with_gaps(noise(PIECE, RANK)), OTHER) for _ in range(2)]  # All that is kept.
    native.Barrier()
    for _ in sends:
        world.Recv(np.zeros(PIECE, np.uint8), OTHER)
    MPI.Request.Waitall(sends)
    source, target = with_gaps(noise(300_000, RANK)), with_gaps(np.zeros(300_000, np.uint8))
    before = counter("scratch_allocations") - counter("scratch_reused")
    for _ in range(10):
        world.Sendrecv(source, OTHER, 0, target, OTHER)
    fresh = counter("scratch_allocations") - counter("scratch_reused") - before
    assert fresh <= 2  # One block for each direction, unless they never overlapped.
