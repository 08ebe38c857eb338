"""Intercommunicators within the job: their messages and barriers are ours, and so are their children."""

import numpy as np
import pytest
from harness import THREE_LAYOUTS, Layout
from harness.observing import carried, sent

import ompi_py
from ompi_py import MPI

LAYOUTS = [*THREE_LAYOUTS, Layout(5)]
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
SIDE = RANK % 2
OTHERS = list(range(1 - SIDE, SIZE, 2))


def bridge(world, parent):
    half = parent.Split(SIDE)
    between = half.Create_intercomm(0, world, 1 - SIDE)
    half.Free()
    return between


@pytest.fixture
def between(world):
    made = bridge(world, world)
    yield made
    made.free()


def is_carried_by_us(comm, tag=0):
    """Every rank greets every remote one, and hears them in any order."""
    before, status = sent(), MPI.Status()
    requests = [comm.isend((comm.rank, RANK), remote, tag) for remote in range(comm.remote_size)]
    is_ours = sent() - before == comm.remote_size
    world_ranks = comm.remote_group.Translate_ranks(None, MPI.COMM_WORLD.group)
    heard = [(comm.recv(tag=tag, status=status), status.source) for _ in requests]
    assert sorted(heard) == [((source, rank), source) for source, rank in enumerate(world_ranks)]
    MPI.Request.waitall(requests)
    comm.Barrier()
    return is_ours


def test_messages_go_to_the_remote_group(between):
    assert is_carried_by_us(between)
    if between.rank == 0:
        between.Sendrecv(np.full(100_000, RANK), 0, recvbuf=(room := np.zeros(100_000, int)), source=0)
        assert (room == OTHERS[0]).all()
    with pytest.raises(MPI.Exception, match=f"dest {len(OTHERS)} is not a rank"):
        between.send(None, len(OTHERS))


def test_barriers_are_ours_and_other_collectives_give_mpis_results(between):
    before = ompi_py.stats()
    between.Barrier()
    between.Ibarrier().Wait()
    assert between.allgather(RANK) == OTHERS
    between.Allreduce(np.array([RANK]), total := np.zeros(1, int))
    assert total[0] == sum(OTHERS)
    after = ompi_py.stats()
    for key, wanted in (
        ("collectives", {"Barrier", "Ibarrier"}),
        ("native_calls", {"allgather", "Allreduce"}),
    ):
        assert {name for name, count in after[key].items() if count != before[key].get(name)} == wanted


def test_a_barrier_waits_for_both_groups(world, between):
    for late in range(SIZE):
        if late == RANK:
            assert not any(world.recv() for _ in range(SIZE - 1))
            between.Ibarrier().Wait()
        else:
            request = between.Ibarrier()
            world.send(request.Test(), late)
            request.Wait()


def test_children_are_ours_and_keep_their_messages_apart(world, between):
    started, request = between.Idup()
    request.Wait()
    children = [
        between.Dup(),
        started,
        between.Split(0, -RANK),
        between.Create(between.group),
        bridge(world, world),
    ]
    requests = [child.isend(index, 0, 7) for index, child in enumerate(children)]
    for index, child in reversed(list(enumerate(children))):
        assert [child.recv(tag=7) for _ in OTHERS * (child.rank == 0)] == [index] * len(OTHERS) * (
            child.rank == 0
        )
        assert is_carried_by_us(child)
    MPI.Request.waitall(requests)
    for child in children:
        child.Disconnect()


@pytest.mark.parametrize("high", [0, 1])
def test_what_is_merged_is_ours(between, high):
    merged = between.Merge(high == SIDE)
    assert carried(merged)
    assert merged.allgather(RANK) == sorted(range(SIZE), key=lambda rank: rank % 2 == high)
    merged.Free()


def test_one_group_that_is_native_keeps_it_native_for_both(world, native):
    halves = world.Split(SIDE), native.Split(SIDE)
    between = halves[SIDE].Create_intercomm(0, world, 1 - SIDE)
    assert not is_carried_by_us(between)
    for comm in (between, *halves):
        comm.Free()


def test_one_that_is_made_from_groups_is_ours(world):
    own, other = world.group.Incl(range(SIDE, SIZE, 2)), world.group.Incl(OTHERS)
    try:
        between = MPI.Intercomm.Create_from_groups(own, 0, other, 0)
    except NotImplementedError:
        pytest.skip("this MPI is older than MPI 4")
    assert is_carried_by_us(between)
    between.Free()
