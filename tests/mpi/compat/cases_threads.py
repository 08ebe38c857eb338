"""Threads that use all of the binding's state at once. Without a GIL, the binding lock keeps it whole."""

import collections
import contextlib
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import Layout
from harness.data import assert_same, neighbours
from harness.threads import IS_FREE_THREADED, together

import ompi_py
from ompi_py import MPI
from ompi_py.binding.communicator import is_accelerated

LAYOUTS = (Layout(1), Layout(2), Layout(2, profile="on"), Layout(2, pml="csum", ranks_per_node=1))
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)
THREADS = 4
# A rank alone never waits, so its threads meet most often.
ROUNDS = (2000 if SIZE == 1 else 200) // (1 if IS_FREE_THREADED else 10)

pytestmark = pytest.mark.filterwarnings("ignore:ompi-py.*is not checked")

Point = collections.namedtuple("Point", "x y")


@pytest.fixture
def separate(world):
    comms = [world.Dup() for _ in range(THREADS)]
    yield comms
    for comm in comms:
        comm.Free()


@pytest.fixture(params=["shared", "separate"])
def comms(request, world, separate):
    return separate if request.param == "separate" else [world] * THREADS


def numbers(rank, thread, turn, count):
    return np.arange(count) + (rank * THREADS + thread) * 10**9 + turn * 10**5


def test_buffers_and_views(comms):
    def work(thread):
        for turn in range(ROUNDS):
            count, step = (3, 40, 700, 9000)[turn % 4] if turn % 3 else 1, 1 + turn % 5
            sent, received = np.zeros((2, count * step), int)[:, ::step]
            sent[:] = numbers(RANK, thread, turn, count)
            comms[thread].Sendrecv(sent, RIGHT, thread, received, LEFT, thread)
            assert_same(received, numbers(LEFT, thread, turn, count))

    together(work)


def test_objects(comms):
    def made(rank, thread, turn):
        plain = [rank, thread, turn, {"name": f"{thread}" * (turn % 50)}, (1.5, None)]
        return (plain, Point(plain, turn), numbers(rank, thread, turn, 20_000 if turn % 60 == 2 else 5))[
            turn % 3
        ]

    def work(thread):
        for turn in range(ROUNDS):
            request = comms[thread].isend(made(RANK, thread, turn), RIGHT, thread)
            np.testing.assert_equal(comms[thread].recv(None, LEFT, thread), made(LEFT, thread, turn))
            request.wait()

    together(work)


def test_datatypes_that_come_and_go(comms):
    def work(thread):
        for turn in range(ROUNDS // 2):
            step = 2 + (thread + turn) % 7
            datatype = MPI.INT64_T.Create_vector(6, 1, step).Commit()
            received = np.empty(6, np.int64)
            sent = numbers(RANK, thread, turn, 6 * step)
            comms[thread].Sendrecv([sent, 1, datatype], RIGHT, thread, received, LEFT, thread)
            datatype.Free()
            assert_same(received, numbers(LEFT, thread, turn, 6 * step)[::step])

    together(work)


def test_a_datatype_that_compiled_code_frees_while_its_first_user_sleeps_is_forgotten(world):
    def elements_of(datatype):
        received = np.empty(3, np.int64)
        world.Sendrecv([np.arange(30), 1, datatype], RANK, 0, received, RANK, 0)
        return received.tolist()

    free_unseen = MPI.Datatype.Free.__wrapped__
    with ThreadPoolExecutor(1) as sleeper:
        for step in range(2, 10):
            datatype = MPI.INT64_T.Create_vector(3, 1, step).Commit()
            assert sleeper.submit(elements_of, datatype).result() == [0, step, 2 * step]
            free_unseen(datatype)
            successor = MPI.INT64_T.Create_contiguous(3).Commit()
            assert elements_of(successor) == [0, 1, 2]
            successor.Free()


def test_requests_that_other_threads_complete_free_or_drop(world):
    handed = queue.SimpleQueue()

    def post(thread):
        for turn in range(ROUNDS):
            received = np.zeros(8, int)[::2]
            receive = world.Irecv(received, LEFT, thread)
            handed.put(
                (thread, turn, received, receive, world.Isend(numbers(RANK, thread, turn, 4), RIGHT, thread))
            )
            del receive
        handed.put(None)

    def complete():
        for thread, turn, received, receive, send in iter(handed.get, None):
            if turn % 4 == 0:
                MPI.Request.Waitall([send, receive])
            elif turn % 4 == 1:
                send.Free()
            while not (receive.Test() if turn % 4 == 2 else receive.Wait()):
                pass
            assert_same(received, numbers(LEFT, thread, turn, 4))

    together(lambda thread: post(thread) if thread < 2 else complete())


def test_one_thread_gets_the_object_of_a_request_that_all_test(world):
    requests = [world.irecv(None, LEFT, turn) for turn in range(ROUNDS)]
    MPI.Request.waitall([world.isend(turn, RIGHT, turn) for turn in range(ROUNDS)])

    def work(thread):
        got = []
        for request in requests:
            while request:
                try:
                    got.append(request.test()[1])
                except MPI.Exception as error:
                    assert "another thread is completing it" in str(error)
        return [turn for turn in got if turn is not None]

    assert sorted(turn for got in together(work) for turn in got) == list(range(ROUNDS))


def test_persistent_requests(comms):
    def work(thread):
        sent, received = np.empty((2, 5), int)
        requests = (
            comms[thread].Recv_init(received, LEFT, thread),
            comms[thread].Send_init(sent, RIGHT, thread),
        )
        for turn in range(ROUNDS):
            sent[:] = numbers(RANK, thread, turn, 5)
            MPI.Prequest.Startall(requests)
            MPI.Request.Waitall(requests)
            assert_same(received, numbers(LEFT, thread, turn, 5))
        for request in requests:
            request.Free()

    together(work)


def test_communicators_that_come_and_go_keep_their_messages_apart(separate):
    def work(thread):
        for turn in range(ROUNDS // 20):
            comm = separate[thread].Dup() if turn % 2 else separate[thread].Split(0, RANK)
            for again in range(10):
                assert comm.sendrecv((thread, turn, again), RIGHT, source=LEFT) == (thread, turn, again)
            assert is_accelerated(comm)
            comm.Free()

    together(work)


def test_collectives(separate):
    def add(first, second, datatype):
        np.frombuffer(second, int)[:] += np.frombuffer(first, int)

    def work(thread):
        comm, total, own_sum = separate[thread], np.empty(9, int), MPI.Op.Create(add, True)
        for turn in range(ROUNDS // 4):
            own, all_ranks = (
                numbers(RANK, thread, turn, 9),
                [numbers(rank, thread, turn, 9) for rank in range(SIZE)],
            )
            if turn % 2:
                comm.Allreduce(own, total, own_sum if turn % 4 == 1 else MPI.SUM)
            else:
                comm.Iallreduce(own, total, own_sum if turn % 4 == 0 else MPI.SUM).Wait()
            assert_same(total, sum(all_ranks))
            gathered = np.empty((SIZE, 9), int)
            comm.Allgatherv(own, [gathered, [9] * SIZE])
            assert_same(gathered, all_ranks)
            assert comm.allreduce([thread, turn]) == [thread, turn] * SIZE
        own_sum.Free()

    together(work)


def test_no_call_is_missing_from_the_counts(layout):
    comms = [MPI.COMM_SELF.Dup() for _ in range(THREADS)]

    def counts():
        stats = ompi_py.stats()
        sites = [site for site in stats["profile"].get("sites", ()) if site["call"] == "Barrier"]
        return stats["collectives"].get("Barrier", 0), sum(site["calls"] for site in sites)

    def work(thread):
        for turn in range(20 * ROUNDS):
            comms[thread].Barrier()
            if turn % 1000 == thread:
                counts()

    before, calls = counts(), THREADS * 20 * ROUNDS
    together(work)
    assert counts() == (before[0] + calls, before[1] + calls * ("profile" in layout.mca))
    for comm in comms:
        comm.Free()


def test_lists_that_another_thread_changes_give_a_result_or_an_error():
    sent, is_over = np.arange(4), threading.Event()
    counts, statuses, spec, content = [4], [], [sent, 4, MPI.INT64_T], {"list": [], "more": {}}

    def meddle():
        while not is_over.is_set():
            for changed, items in (counts, [4]), (statuses, [MPI.Status()]), (spec, spec[:]):
                changed.clear()
                changed.extend(items)
            content["list"][:] = [str(number) for number in range(len(content["list"]) % 30 + 1)]
            content["more"].clear()
            content["more"].update({name: [name] for name in content["list"]})

    def use():
        comm, refused = MPI.COMM_SELF, contextlib.suppress(IndexError, ValueError, RuntimeError)
        for _ in range(ROUNDS):
            with refused:
                comm.Allgatherv(spec, [np.empty(4, int), counts])
            with refused:
                MPI.Request.Waitall([comm.Isend(sent, MPI.PROC_NULL)], statuses)
            with refused:
                assert all(name.isdigit() for name in comm.sendrecv(content, 0)["list"])
        is_over.set()

    together(lambda thread: meddle() if thread else use(), 2)
