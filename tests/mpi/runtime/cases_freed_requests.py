"""A freed or dropped request is over by the time that a later call proves it, whichever call that is."""

import itertools
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import CHECKED, Layout
from harness.data import assert_same, neighbours

import ompi_py
from ompi_py import MPI
from oshmem_py import shmem

LAYOUTS = (Layout(2), Layout(2, ranks_per_node=1), CHECKED)
WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.rank, WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)
COUNTS = (3, 30_000)

pytestmark = pytest.mark.filterwarnings("ignore:ompi-py.*is not checked")


class OnDevice:
    def __init__(self, array):
        self.__cuda_array_interface__ = array.__array_interface__


@pytest.fixture(scope="module")
def every_other():
    datatype = MPI.INT.Create_resized(0, 8).Commit()
    yield datatype
    datatype.Free()


@pytest.fixture(scope="module")
def proofs(native):
    """After each, a rank's right neighbour has made the same call."""
    window = MPI.Win.Allocate(8, comm=native)
    ones, counter = np.ones(SIZE), shmem.zeros(1)
    signal, rounds = shmem.new_signal(), itertools.count(1)

    def polling(read):
        def prove():
            awaited = next(rounds)
            shmem.signal_add(signal, 1, LEFT)
            while read() < awaited:
                pass

        return prove

    yield {
        "signal_fetch": polling(lambda: shmem.signal_fetch(signal)),
        "atomic_fetch": polling(lambda: shmem.atomic_fetch(signal._array, RANK)),
        "g": polling(lambda: shmem.g(signal._array, RANK)),
        "Barrier": WORLD.Barrier,
        "Allreduce": lambda: WORLD.Allreduce(ones, np.empty(SIZE)),
        "allreduce": lambda: WORLD.allreduce(1),
        "allgather": lambda: WORLD.allgather(1),
        "Alltoallv": lambda: WORLD.Alltoallv(ones, np.empty(SIZE)),
        "Ibarrier": lambda: WORLD.Ibarrier().Wait(),
        "Split": lambda: WORLD.Split().Free(),
        "native_Barrier": native.Barrier,
        "native_Sendrecv": lambda: native.Sendrecv(b"", LEFT, 0, bytearray(), RIGHT),
        "Fence": lambda: window.Fence(),
        "barrier_all": shmem.barrier_all,
        "sum_reduce": lambda: shmem.sum_reduce(counter, counter),
    }
    window.Free()


PROOFS = (
    *("Barrier", "Allreduce", "allreduce", "allgather", "Alltoallv", "Ibarrier", "Split"),
    *("native_Barrier", "native_Sendrecv", "Fence", "barrier_all", "sum_reduce"),
    *("signal_fetch", "atomic_fetch", "g"),
)


def in_a_thread(function):
    """The main thread, in which the interpreter could release a request for us, sleeps meanwhile."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(function).result()


def numbers(count, rank):
    return np.arange(count, dtype=np.int32) + rank + 1


def check_receive(start, count, prove, every_other):
    """Rank 0 receives, and makes no call of ours between the first barrier and the proof."""
    memory = bytearray(8 * count)
    if RANK == 0:
        start([memory, count, every_other])
    WORLD.Barrier()
    if RANK == 1:
        WORLD.Ssend(numbers(count, 1), 0)
    prove()
    if RANK == 0:
        assert_same(np.frombuffer(bytes(memory), np.int32)[::2], numbers(count, 1))
        memory.clear()


@pytest.mark.parametrize("proof", PROOFS)
def test_a_freed_receive_has_filled_and_released_its_buffer(proofs, proof, every_other):
    def start(spec):
        WORLD.Irecv(spec, 1).Free()

    for count in COUNTS:
        in_a_thread(lambda: check_receive(start, count, proofs[proof], every_other))  # noqa: B023


def start_persistent(spec):
    request = WORLD.Recv_init(spec, 1)
    request.Start()
    request.Free()


@pytest.mark.parametrize(
    "start",
    [
        lambda spec: WORLD.Irecv(spec, 1),
        start_persistent,
        lambda spec: WORLD.Isendrecv(b"", MPI.PROC_NULL, 0, spec, 1),
    ],
    ids=["dropped", "persistent", "Isendrecv"],
)
def test_so_has_every_kind_of_receive(start, every_other):
    for count in COUNTS:
        in_a_thread(lambda: check_receive(start, count, WORLD.Barrier, every_other))  # noqa: B023


@pytest.mark.parametrize("disguise", [np.asarray, OnDevice])
def test_so_has_the_receive_of_a_matched_message(native, disguise):
    def check():
        incoming = np.zeros(COUNTS[1], np.int32)
        sending = WORLD.Issend(numbers(COUNTS[1], RANK), RIGHT)
        WORLD.Mprobe(LEFT).Irecv(disguise(incoming)).Free()
        sending.Wait()
        native.Barrier()
        assert_same(incoming, numbers(COUNTS[1], LEFT))

    in_a_thread(check)


def test_a_freed_receive_is_unpacked_though_the_program_makes_no_further_call(every_other):
    spread = np.zeros(6, np.int32)
    if RANK == 0:
        WORLD.Irecv([spread, 3, every_other], 1).Free()
        WORLD.Send(b"", 1)
        while not spread[4]:  # The time limit catches one that never is.
            time.sleep(0.001)
    elif RANK == 1:
        WORLD.Recv(bytearray(), 0)
        time.sleep(0.01)
        WORLD.Ssend(numbers(3, 1), 0)


@pytest.mark.parametrize("proof", ["Barrier", "allreduce", "barrier_all"])
def test_a_dropped_send_has_released_its_buffer(proofs, proof):
    def check():
        resizable, array = bytearray(8), numbers(3, RANK)
        watch = weakref.ref(array)
        WORLD.Issend(resizable, RIGHT)
        WORLD.Issend(array, RIGHT).Free()
        del array
        WORLD.Recv(bytearray(8), LEFT)
        WORLD.Recv(bytearray(12), LEFT)
        if SIZE > 2:  # Our answers to LEFT do not then share a way with the proof.
            WORLD.Sendrecv(b"", LEFT, 1, bytearray(), RIGHT, 1)
        proofs[proof]()
        assert watch() is None
        resizable.clear()

    in_a_thread(check)


def test_a_freed_send_keeps_a_buffer_with_gaps(every_other):
    WORLD.Issend([numbers(6, RANK), 3, every_other], RIGHT).Free()
    WORLD.Barrier()
    incoming = np.zeros(3, np.int32)
    WORLD.Recv(incoming, LEFT)
    assert_same(incoming, numbers(6, LEFT)[::2])


def test_nothing_is_left_of_them():
    WORLD.Sendrecv(b"", LEFT, 1, bytearray(), RIGHT, 1)
    WORLD.Barrier()
    assert ompi_py.stats()["engine"]["requests_in_use"] == 0
    WORLD.Barrier()
