"""The counters show that traffic takes our path, by the transport that the layout calls for."""

import contextlib
from collections import Counter

import numpy as np
import pytest
from harness import FOUR_LAYOUTS, Layout
from harness.data import MIB, SHORT_AND_LONG, assert_same, noise

import ompi_py
from ompi_py import MPI

LAYOUTS = (*FOUR_LAYOUTS, Layout(3, ranks_per_node=2), Layout(3, btl="^shm"))
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size


def transport_to(peer, layout):
    if peer == RANK:
        return "self"
    shared = layout.node_of(peer) == layout.node_of(RANK) and layout.mca.get("btl") != "^shm"
    return "shm" if shared else "mpi"


def counters():
    stats = ompi_py.stats()
    flat = Counter({("native", name): count for name, count in stats["native_calls"].items()})
    for owner, values in (stats["transports"] | stats["peers"]).items():
        flat.update({(owner, name): value for name, value in values.items() if name != "transport"})
    return flat


@contextlib.contextmanager
def counting(native):
    """What the block adds, by (transport, peer or "native"; name). No peer starts early or runs ahead."""
    added, before = Counter(), counters()
    native.Barrier()
    yield added
    native.Barrier()
    added.update(counters() - before)
    native.Barrier()


@pytest.mark.parametrize("size", SHORT_AND_LONG)
def test_a_message_is_counted_by_peer_and_transport(world, native, layout, size):
    for distance in range(SIZE):
        dest, source = (RANK + distance) % SIZE, (RANK - distance) % SIZE
        incoming = np.empty(size, np.uint8)
        with counting(native) as added:
            world.Sendrecv(noise(size, RANK), dest, recvbuf=incoming, source=source)
        assert_same(incoming, noise(size, source))
        assert ompi_py.stats()["peers"][dest]["transport"] == transport_to(dest, layout)
        assert not added["native", "Sendrecv"]
        for peer, verb in ((dest, "sent"), (source, "received")):
            for owner in (peer, transport_to(peer, layout)):
                assert (added[owner, f"messages_{verb}"], added[owner, f"bytes_{verb}"]) == (1, size)
            assert sum(added[name, f"messages_{verb}"] for name in ("self", "shm", "mpi")) == 1


def test_one_wildcard_receiver_hears_every_transport_in_order(world, native, layout):
    count = 200
    with counting(native) as added:
        for number in range(count):
            world.Send(np.array([number]), 0)
        if RANK == 0:
            heard, incoming, status = [[] for _ in range(SIZE)], np.zeros(1, int), MPI.Status()
            for _ in range(count * SIZE):
                world.Recv(incoming, status=status)
                heard[status.source].append(int(incoming[0]))
    if RANK == 0:
        assert heard == [list(range(count))] * SIZE
        senders = Counter(transport_to(peer, layout) for peer in range(SIZE))
        for name in ("self", "shm", "mpi"):
            assert added[name, "messages_received"] == count * senders[name]


def test_only_accelerated_communicators_reach_the_engine(world, native):
    def messages_sent(comm):
        with counting(native) as added:
            comm.Sendrecv(b"x", comm.rank, recvbuf=bytearray(1), source=comm.rank)
        return added["self", "messages_sent"]

    child = native.Dup()
    assert [messages_sent(comm) for comm in (world, MPI.COMM_SELF, native, child)] == [1, 1, 0, 0]
    assert messages_sent(ompi_py.accelerate(child)) == 1
    child.Free()
    successor = native.Dup()  # the MPI library may give it the handle just freed
    assert messages_sent(successor) == 0
    successor.Free()


def test_a_call_passed_to_native_mpi_is_counted(world, native, layout):
    is_spread = any(transport_to(peer, layout) == "mpi" for peer in range(SIZE))
    with counting(native) as added:
        world.Bcast(np.zeros(MIB, np.uint8))
    assert added["native", "Bcast"] == (is_spread and not layout.is_checked)


@pytest.mark.min_ranks(2)
@pytest.mark.parametrize("name", ["Barrier", "Allreduce"])
def test_a_short_collective_leaves_each_node_through_one_rank(world, native, layout, name):
    arguments = () if name == "Barrier" else (MPI.IN_PLACE, np.zeros(4))
    with counting(native) as added:
        getattr(world, name)(*arguments)
    assert not added["native", name]
    if "btl" not in layout.mca:
        nodes = sorted({layout.node_of(rank) for rank in range(SIZE)})
        sent = native.allgather(added["mpi", "messages_sent"])
        senders = [layout.node_of(rank) for rank in range(SIZE) if sent[rank]]
        assert senders == (nodes if len(nodes) > 1 else [])
