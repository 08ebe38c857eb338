"""The send modes, the exchanges, probes, matched probes and objects."""

import gc
import json
import pickle
import threading

import numpy as np
import pytest
from harness import FOUR_LAYOUTS
from harness.data import EAGER_LIMIT, KIB, MIB, assert_same, neighbours, noise

from ompi_py import MPI

LAYOUTS = FOUR_LAYOUTS
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)
SIZES = (0, 8, 300, 40 * KIB, EAGER_LIMIT + 1, MIB + 3)


@pytest.fixture
def attached():
    MPI.Attach_buffer(bytearray(8 * MIB))
    yield
    MPI.Detach_buffer()


@pytest.mark.usefixtures("attached")
def test_every_mode_delivers(comm):
    for name in ("Send", "Ssend", "Bsend", "Rsend", "Isend", "Issend", "Ibsend", "Irsend"):
        for size in SIZES:
            incoming, status = np.zeros(size, np.uint8), MPI.Status()
            receiving = comm.Irecv(incoming, LEFT, 4)
            comm.Barrier()
            sending = getattr(comm, name)(noise(size, RANK), RIGHT, 4)
            assert (sending is None) == (name[0] != "I")
            receiving.Wait(status)
            assert sending is None or sending.Wait()
            assert (status.source, status.tag, status.count) == (LEFT, 4, size)
            assert_same(incoming, noise(size, LEFT))


def test_a_synchronous_send_waits_for_its_receive_and_not_for_a_probe(comm):
    for size in SIZES:
        sending = comm.Issend(noise(size), RIGHT)
        comm.Probe(LEFT)
        comm.Barrier()
        assert not any(sending.Test() for _ in range(50))
        comm.Barrier()
        comm.Recv(bytearray(size), LEFT)
        sending.Wait()


@pytest.mark.usefixtures("attached")
def test_a_buffered_send_needs_no_receive_and_frees_its_buffer(comm):
    outgoing, incoming = noise(MIB, RANK), np.zeros(MIB, np.uint8)
    comm.Bsend(outgoing, RIGHT)
    comm.Ibsend(outgoing, RIGHT).Wait()
    comm.bsend(outgoing, RIGHT)
    outgoing[:] = 0
    for _ in range(2):
        comm.Recv(incoming, LEFT)
        assert_same(incoming, noise(MIB, LEFT))
    assert_same(comm.recv(source=LEFT), noise(MIB, LEFT))


def test_exchanges_in_place_and_without_blocking(world):
    for size in SIZES:
        data, status = noise(size, RANK), MPI.Status()
        world.Sendrecv_replace(data, RIGHT, 1, LEFT, 1, status)
        assert (status.source, status.tag, status.count) == (LEFT, 1, size)
        assert_same(data, noise(size, LEFT))
        world.Isendrecv_replace(data, LEFT, 2, RIGHT, 2).Wait(status)
        assert (status.source, status.tag, status.count) == (RIGHT, 2, size)
        assert_same(data, noise(size, RANK))
        incoming = np.zeros(size, np.uint8)
        MPI.Request.Waitany([world.Isendrecv(data, RIGHT, 3, incoming, LEFT, 3)])
        data[:] = 0
        assert_same(incoming, noise(size, LEFT))


def test_isendrecv_is_complete_only_when_its_send_is(world):
    incoming = bytearray(1)
    request = world.Isendrecv(noise(MIB), RANK, 1, incoming, RANK, 2)
    world.Send(b"x", RANK, 2)
    assert not any(request.Test() for _ in range(50))
    world.Recv(bytearray(MIB), RANK, 1)
    assert request.Wait() and incoming == b"x"


def test_a_probe_tells_of_a_message_and_leaves_it(comm):
    assert not comm.Iprobe() and not comm.iprobe(LEFT, 3)
    comm.Barrier()
    sends = [comm.Isend(noise(size, RANK), RIGHT, tag) for tag, size in enumerate(SIZES)]
    status = MPI.Status()
    for tag, size in reversed(list(enumerate(SIZES))):
        assert comm.Probe(MPI.ANY_SOURCE, tag, status) is True
        assert (status.source, status.tag, status.count) == (LEFT, tag, size)
    for tag, size in enumerate(SIZES):
        assert comm.Iprobe(LEFT, status=status) is True
        assert (status.tag, status.count) == (tag, size)
        comm.Recv(bytearray(size), LEFT)
    MPI.Request.Waitall(sends)
    assert not comm.Iprobe()
    comm.Barrier()


def test_a_matched_message_is_out_of_reach_of_other_receives(comm):
    for size in SIZES:
        sends = [comm.Isend(noise(size, RANK, number), RIGHT) for number in range(3)]
        first, second = comm.Mprobe(LEFT), None
        while second is None:
            second = MPI.Message.Iprobe(comm, LEFT)
        assert isinstance(first, MPI.Message) and first and first != MPI.MESSAGE_NULL
        incoming, status = np.zeros((3, size), np.uint8), MPI.Status()
        comm.Recv(incoming[2], LEFT)
        MPI.Message.Irecv(second, incoming[1]).Wait()
        first.Recv(incoming[0], status)
        assert (status.source, status.count) == (LEFT, size)
        assert not first and first == second == MPI.MESSAGE_NULL
        assert_same(incoming, [noise(size, LEFT, number) for number in range(3)])
        MPI.Request.Waitall(sends)


def test_probing_proc_null(comm):
    status = MPI.Status()
    assert comm.Iprobe(MPI.PROC_NULL, 1, status)
    assert (status.source, status.tag, status.count) == (MPI.PROC_NULL, MPI.ANY_TAG, 0)
    assert comm.mprobe(MPI.PROC_NULL) == MPI.MESSAGE_NO_PROC


def test_a_message_survives_a_bad_buffer_and_is_received_once(world):
    world.Send(b"kept", RANK)
    message, incoming = world.Mprobe(RANK), bytearray(4)
    with pytest.raises(BufferError):
        message.Recv(b"read-only")
    message.Recv(incoming)
    assert incoming == b"kept"
    with pytest.raises(MPI.Exception, match="has been received"):
        message.Recv(incoming)


def test_dropping_a_matched_message_lets_its_sender_finish(world):
    sending = world.Issend(noise(MIB), RIGHT)
    world.Mprobe(LEFT)
    assert sending.Wait()
    assert not world.Iprobe(LEFT)
    world.Barrier()


def test_threads_that_take_by_matched_probe_get_each_message_once(world):
    taken = []

    def take():
        while (number := world.mprobe(LEFT).recv()) is not None:
            taken.append(number)

    threads = [threading.Thread(target=take) for _ in range(4)]
    for thread in threads:
        thread.start()
    for number in [*range(500), *[None] * len(threads)]:
        world.send(number, RIGHT)
    for thread in threads:
        thread.join()
    assert sorted(taken) == list(range(500))


OBJECTS = (None, 0, "", {"a": 1, "b": [2.5, b"x"]}, list(range(20_000)))


@pytest.mark.usefixtures("attached")
def test_objects_arrive_by_every_pair_of_calls(comm):
    receives = (
        lambda: comm.recv(source=LEFT),
        lambda: comm.irecv(MIB, LEFT).wait(),
        lambda: comm.irecv(bytearray(MIB), LEFT).wait(),
        lambda: comm.mprobe(LEFT).recv(),
        lambda: MPI.Message.probe(comm, LEFT).irecv().wait(),
    )
    for obj in OBJECTS:
        for receive in receives:
            for send in (comm.isend, comm.issend, comm.ibsend):
                sending = send((RANK, obj), RIGHT)
                assert receive() == (LEFT, obj)
                assert sending.wait() is None
        for send in (comm.send, comm.ssend, comm.bsend):
            receiving = comm.irecv(MIB, LEFT)
            send(obj, RIGHT)
            assert receiving.wait() == obj
        assert comm.sendrecv(obj, RIGHT, source=LEFT) == obj


def test_irecv_needs_no_size_and_a_dropped_isend_delivers(world):
    early = world.irecv(source=LEFT, tag=1)
    world.Barrier()
    for tag in (1, 2):
        world.isend(noise(10 * MIB, RANK, tag), RIGHT, tag)
    gc.collect()
    world.probe(LEFT, 2)
    assert_same(world.irecv(source=LEFT, tag=2).wait(), noise(10 * MIB, LEFT, 2))
    assert_same(early.wait(), noise(10 * MIB, LEFT, 1))


def test_an_object_is_its_pickle_and_nothing_else(comm):
    obj, status = {"from": "x" * 99}, MPI.Status()
    sending = comm.isend(obj, RIGHT)
    comm.Probe(LEFT, status=status)
    incoming = bytearray(status.count)
    comm.Recv(incoming, LEFT)
    sending.Wait()
    assert incoming == MPI.pickle.dumps(obj)
    sends = [comm.Isend(data, RIGHT) for data in (pickle.dumps(obj), b"")]
    assert (comm.recv(source=LEFT), comm.recv(source=LEFT)) == (obj, None)
    MPI.Request.Waitall(sends)


def test_the_programs_own_pickling_is_used(comm):
    MPI.pickle.__init__(lambda obj: json.dumps(obj).encode(), lambda data: json.loads(data.tobytes()))
    try:
        assert comm.sendrecv((1, 2), RIGHT, source=LEFT) == [1, 2]
    finally:
        MPI.pickle.__init__()


def test_an_object_that_will_not_pickle_or_load_spoils_nothing(comm):
    with pytest.raises((pickle.PicklingError, AttributeError)):
        comm.send(lambda: 0, RIGHT)
    sends = [comm.Isend(b"no pickle", RIGHT), comm.isend("next", RIGHT)]
    with pytest.raises(pickle.UnpicklingError):
        comm.recv(source=LEFT)
    assert comm.recv(source=LEFT) == "next"
    MPI.Request.Waitall(sends)


def test_a_size_given_for_an_object_is_a_limit(world):
    world.send("x" * 100, RANK)
    with pytest.raises(MPI.Exception) as caught:
        world.irecv(10, RANK).wait()
    assert caught.value.Get_error_class() == MPI.ERR_TRUNCATE
    world.send("fits", RANK)
    with pytest.warns(UserWarning, match="deprecated"):
        assert world.recv(bytearray(100), RANK) == "fits"


def test_the_constructor_of_messages_takes_one(comm):
    sending = comm.isend("object", RANK)
    assert MPI.Message(comm.mprobe(RANK)).recv() == "object"
    sending.wait()
