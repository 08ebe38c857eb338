"""Messages move while a rank is inside native MPI, asleep, or holding the GIL.

Each case would deadlock without that progress, so none needs a clock.
"""

from pathlib import Path

import numpy as np
import pytest
from harness import MESSAGE_VARIANTS, THREE_LAYOUTS, Layout
from harness.data import KIB, MIB, assert_same, noise

from ompi_py import MPI

LAYOUTS = (*THREE_LAYOUTS, Layout(5), *MESSAGE_VARIANTS)
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size


class Traffic:
    """Messages from rank 0 to one other rank."""

    def __init__(self, count, size):
        self.outgoing = noise(count * size).reshape(count, size)
        self.incoming = np.zeros_like(self.outgoing)

    def start_sends(self, comm, receiver):
        return [comm.Isend(row, receiver) for row in self.outgoing]

    def start_receives(self, comm):
        return [comm.Irecv(row, 0) for row in self.incoming]

    def send(self, comm, receiver):
        for row in self.outgoing:
            comm.Send(row, receiver)

    def receive(self, comm):
        for row in self.incoming:
            comm.Recv(row, 0)

    def check(self, receiver):
        if receiver == RANK:
            assert_same(self.incoming, self.outgoing)


# The last two are more than a ring, and more than the pool of cells, can hold.
@pytest.fixture(params=[(1, 8), (1, 4 * MIB), (2000, 24), (200, 40 * KIB)], ids="{0[0]}x{0[1]}".format)
def traffic(request):
    return Traffic(*request.param)


# On uneven nodes the next rank is a neighbour and the last is not.
@pytest.fixture(params=["next", "last"])
def receiver(request):
    return 1 if request.param == "next" else SIZE - 1


def test_isend_then_a_native_barrier_that_the_peer_joins_after_recv(world, native, traffic, receiver):
    requests = traffic.start_sends(world, receiver) if RANK == 0 else []
    if receiver == RANK:
        traffic.receive(world)
    native.Barrier()
    MPI.Request.Waitall(requests)
    traffic.check(receiver)


def test_irecv_then_a_native_barrier_that_the_peer_joins_after_send(world, native, traffic, receiver):
    requests = traffic.start_receives(world) if receiver == RANK else []
    if RANK == 0:
        traffic.send(world, receiver)
    native.Barrier()
    MPI.Request.Waitall(requests)
    traffic.check(receiver)


def test_a_native_isend_moves_while_its_sender_waits_in_our_recv(world, native, traffic, receiver):
    if RANK == 0:
        requests = traffic.start_sends(native, receiver)
        world.Recv(bytearray(), receiver)
        MPI.Request.Waitall(requests)
    elif receiver == RANK:
        traffic.receive(native)
        world.Send(b"", 0)
    traffic.check(receiver)


def test_a_native_irecv_moves_while_its_receiver_waits_in_our_barrier(world, native, traffic, receiver):
    requests = traffic.start_receives(native) if receiver == RANK else []
    if RANK == 0:
        traffic.send(native, receiver)
    world.Barrier()
    MPI.Request.Waitall(requests)
    traffic.check(receiver)


BUSY_CALLS = {
    "Sendrecv": lambda: MPI.COMM_SELF.Sendrecv(b"", 0, 0, bytearray(), 0),
    "Waitall": lambda: MPI.Request.Waitall(
        [MPI.COMM_SELF.Isend(b"", 0), MPI.COMM_SELF.Irecv(bytearray(), 0)]
    ),
    "Allreduce": lambda: MPI.COMM_SELF.Allreduce(MPI.IN_PLACE, np.zeros(1)),
    "Iprobe": MPI.COMM_SELF.Iprobe,
}


@pytest.mark.parametrize("call", BUSY_CALLS)
def test_a_native_irecv_moves_while_its_receiver_makes_calls_that_never_wait(native, call):
    done, incoming = Path(f"sent-{call}"), bytearray(MIB)
    if RANK == 0:
        request = native.Irecv(incoming, 1)
        while not done.exists():
            BUSY_CALLS[call]()
        request.Wait()
    elif RANK == 1:
        native.Ssend(bytes(MIB), 0)
        done.touch()


def test_an_absent_senders_messages_arrive(world, traffic, receiver, absence):
    if RANK == 0:
        requests = traffic.start_sends(world, receiver)
        absence.stay_away()
        MPI.Request.Waitall(requests)
    elif receiver == RANK:
        with absence.while_away():
            traffic.receive(world)
    traffic.check(receiver)


def test_sends_to_an_absent_receiver_finish(world, traffic, receiver, absence):
    if RANK == 0:
        with absence.while_away():
            traffic.send(world, receiver)
    elif receiver == RANK:
        requests = traffic.start_receives(world)
        absence.stay_away()
        MPI.Request.Waitall(requests)
    traffic.check(receiver)


@pytest.mark.min_ranks(3)
def test_a_receiver_that_takes_nothing_does_not_hold_up_another(world, absence):
    stuck, flowing = Traffic(200, 40 * KIB), Traffic(3, 2 * MIB)
    if RANK == 0:
        with absence.while_away():
            requests = stuck.start_sends(world, 1)
            flowing.send(world, 2)
        MPI.Request.Waitall(requests)
    elif RANK == 1:
        absence.stay_away()
        stuck.receive(world)
    elif RANK == 2:
        flowing.receive(world)
    stuck.check(1)
    flowing.check(2)
