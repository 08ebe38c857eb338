"""Communicators made from accelerated ones, and the ways to reach them."""

import copy
import ctypes
import gc
import os
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import FOUR_LAYOUTS

import ompi_py
from ompi_py import MPI

LAYOUTS = FOUR_LAYOUTS
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = (RANK - 1) % SIZE, (RANK + 1) % SIZE
CALLS_FOR_A_SEGMENT = 500


def is_ours(comm):
    def sent():
        return ompi_py.stats()["transports"]["self"]["messages_sent"]

    before = sent()
    comm.Sendrecv(b"x", comm.rank, recvbuf=bytearray(1), source=comm.rank)
    return sent() > before


def world_ranks(comm):
    return [int(number) for number in comm.allgather(RANK)]


def completed(pair):
    pair[1].Wait()
    return pair[0]


def with_group(make, ranks):
    world = MPI.COMM_WORLD.Get_group()
    group = world.Incl(ranks)
    try:
        return make(group)
    finally:
        group.Free()
        world.Free()


def row_of_a_grid(comm):
    grid = comm.Create_cart([SIZE, 1])
    row = grid.Sub([True, False])
    grid.Free()
    return row


EVEN_BACKWARDS = list(range(0, SIZE, 2))[::-1]
CONSTRUCTORS = {
    "Dup": lambda comm: comm.Dup(),
    "Dup(info)": lambda comm: comm.Dup(info=MPI.INFO_ENV),
    "Clone": lambda comm: comm.Clone(),
    "Dup_with_info": lambda comm: comm.Dup_with_info(MPI.INFO_NULL),
    "Idup": lambda comm: completed(comm.Idup()),
    "Idup_with_info": lambda comm: completed(comm.Idup_with_info(MPI.INFO_ENV)),
    "Split": lambda comm: comm.Split(RANK % 2, key=-RANK),
    "Split(UNDEFINED)": lambda comm: comm.Split(MPI.UNDEFINED if RANK == 1 else 0),
    "Split_type": lambda comm: comm.Split_type(MPI.COMM_TYPE_SHARED, -RANK),
    "Create": lambda comm: with_group(comm.Create, EVEN_BACKWARDS),
    "Create_group": lambda comm: MPI.COMM_NULL if RANK % 2 else with_group(comm.Create_group, EVEN_BACKWARDS),
    "Create_cart": lambda comm: comm.Create_cart([max(SIZE - 1, 1)], reorder=True),
    "Create_graph": lambda comm: comm.Create_graph(range(1, SIZE + 1), [*range(1, SIZE), 0]),
    "Create_dist_graph": lambda comm: comm.Create_dist_graph([RANK], [1], [RIGHT]),
    "Create_dist_graph_adjacent": lambda comm: comm.Create_dist_graph_adjacent([LEFT], [RIGHT]),
    "Sub": row_of_a_grid,
}


@pytest.mark.parametrize("name", CONSTRUCTORS)
def test_a_child_is_ours_if_its_parent_is_and_otherwise_like_a_native_one(world, native, name):
    child, twin = CONSTRUCTORS[name](world), CONSTRUCTORS[name](native)
    assert (type(child), bool(child)) == (type(twin), bool(twin))
    if not child:
        return
    assert (is_ours(child), is_ours(twin)) == (True, False)
    members = world_ranks(twin)
    assert world_ranks(child) == members
    status = MPI.Status()
    before = (child.rank - 1) % child.size
    assert child.sendrecv(RANK, (child.rank + 1) % child.size, status=status) == members[before]
    assert status.source == before
    grandchild = child.Dup()
    assert is_ours(grandchild)
    child.Free()
    assert grandchild.allreduce(RANK) == sum(members)
    # MPI may give the freed handle to the next communicator.
    successors = [twin.Dup() for _ in range(2)]
    assert not any(map(is_ours, successors))
    for comm in (grandchild, twin, *successors):
        comm.Free()


def test_no_two_communicators_share_messages(world):
    comms = [world, MPI.COMM_WORLD.Dup()]
    for parent in (0, 1, 1, 2, 0):
        comms += [comms[parent].Dup(), comms[parent].Split(), completed(comms[parent].Idup())]
        comms.append(with_group(comms[parent].Create_group, range(SIZE)))
    for number, comm in enumerate(comms):
        comm.send(number, RIGHT)
    assert [comm.recv() for comm in comms[::-1]] == list(range(len(comms)))[::-1]
    for comm in comms[1:]:
        comm.Free()


def test_a_constructor_that_fails_on_one_rank_leaves_the_ranks_in_step(world):
    if RANK == 0:
        with pytest.raises(TypeError):
            world.Split("red")
    child = world.Dup()
    assert child.sendrecv(RANK, RIGHT) == LEFT
    child.Free()


def test_threads_may_create_groups_in_any_order(world):
    def ring(tag):
        comm = with_group(lambda group: world.Create_group(group, tag), range(SIZE))
        received = comm.sendrecv(tag, RIGHT)
        comm.Free()
        return received

    tags = [1, 2] if RANK % 2 else [2, 1]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(ring, tags)) == tags


@pytest.mark.min_ranks(2)
def test_idup_does_not_wait_and_an_early_message_is_kept(world):
    if RANK != 0:
        world.recv(source=0)
    child, request = world.Idup()
    for other in range(1, SIZE if RANK == 0 else 0):
        world.send("Idup has returned", other)
    request.Wait()
    assert child.sendrecv(RANK, RIGHT) == LEFT
    child.Free()


def test_requests_pending_at_free_complete(comm):
    child, sent, received = comm.Dup(), np.full(100_000, RANK), np.zeros(100_000, int)
    requests = [child.Irecv(received, LEFT), child.Isend(sent, RIGHT)]
    child.Free()
    MPI.Request.Waitall(requests)
    assert (received == LEFT).all()


class Labelled(MPI.Intracomm):
    def Bcast(self, buf, root=0):
        self.label = "overridden"
        super().Bcast(buf, root)


def test_subclasses_are_kept_as_mpi4py_keeps_them(comm):
    parent = Labelled(comm)
    children = [parent.Dup(), parent.Clone(), completed(parent.Idup()), parent.Split()]
    assert [type(child) for child in children] == [Labelled, Labelled, Labelled, MPI.Intracomm]
    assert [is_ours(child) for child in children] == [is_ours(comm)] * 4
    children[0].Bcast(number := np.array([RANK + 1]))
    assert (number[0], children[0].label) == (1, "overridden")
    for child in children:
        child.free()


def test_every_way_to_reach_a_communicator_agrees(world):
    child = MPI.Comm.Dup(world)
    for comm in (world, child):
        ways = [comm, MPI.Intracomm(comm), MPI.Comm(comm), Labelled(comm), MPI.Comm.f2py(comm.py2f())]
        ways += [MPI.Comm.fromhandle(comm.handle), MPI.Comm.fromint(comm.toint())]
        if comm is world:
            ways += [pickle.loads(pickle.dumps(way)) for way in ways[:2]] + [copy.deepcopy(comm)]
        assert all(map(is_ours, ways))
        for turn in range(len(ways)):
            way = ways[(RANK + turn) % len(ways)]
            assert MPI.Comm.allreduce(way, 1) == SIZE
            assert way.sendrecv(RANK, RIGHT) == LEFT
    MPI.Comm.fromhandle(child.handle).Free()


def test_what_c_code_duplicates_stays_native_and_what_it_frees_is_forgotten(world, native):
    library = ctypes.CDLL(MPI.__file__)
    handle_type = ctypes.c_int if MPI._sizeof(MPI.Comm) == 4 else ctypes.c_void_p
    parent, private = completed(world.Idup()), MPI.Intracomm()
    assert library.MPI_Comm_dup(handle_type(parent.handle), ctypes.c_void_p(MPI._addressof(private))) == 0
    assert not is_ours(private)
    private.Free()
    assert is_ours(parent)
    assert library.MPI_Comm_free(ctypes.c_void_p(MPI._addressof(parent))) == 0
    successors = [native.Dup() for _ in range(3)]
    assert not any(map(is_ours, successors))
    for comm in successors:
        comm.Free()


def mappings():
    return Path("/proc/self/maps").read_text().count("ompi-py-")


def test_a_collective_segment_comes_with_use_and_goes_with_free(world, layout):
    suits_one = SIZE > 1 and layout.node_of(SIZE - 1) == 0
    before, child = mappings(), world.Dup()
    for _ in range(CALLS_FOR_A_SEGMENT):
        child.Bcast(bytearray(1))
    assert mappings() == before
    child.Barrier()
    assert mappings() == before + (suits_one and not layout.is_checked)
    assert child.allgather(RANK) == list(range(SIZE))
    child.Free()
    assert mappings() == before


def test_ranks_go_on_by_messages_if_one_has_no_room_for_a_segment(world, layout, monkeypatch):
    if RANK == 0:
        monkeypatch.setattr("ompi_py.coll.shm_setup.MOST_SEGMENTS", 0)
    before, child = mappings(), world.Dup()
    for _ in range(CALLS_FOR_A_SEGMENT):
        child.Bcast(bytearray(1))
    assert child.allgather(RANK) == list(range(SIZE))
    if layout.node_of(RANK) == 0:
        assert mappings() == before
    child.Free()


def test_creating_and_freeing_many_leaks_nothing(world):
    def churn(rounds):
        for number in range(rounds):
            child = (world.Dup, world.Split)[number % 2]()
            child.Allreduce(MPI.IN_PLACE, np.ones(1))
            assert child.allreduce(1) == SIZE
            child.Free()

    def holdings():
        world.Barrier()
        gc.collect()
        return mappings(), len(os.listdir("/proc/self/fd")), ompi_py.stats()["engine"]["requests_in_use"]

    rounds = {1: 10_000, 2: 500}.get(SIZE, 20)  # MPI itself is slow at this where ranks outnumber cores
    churn(10)
    before = holdings()
    tracemalloc.start()
    churn(rounds)
    assert holdings() == before
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 10_000
