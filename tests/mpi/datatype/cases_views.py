"""Views, records and random datatypes as the buffers of messages and collectives, ours and MPI's."""

import random

import numpy as np
import pytest
from harness import THREE_LAYOUTS, Layout
from harness.data import assert_same, neighbours, noise
from harness.typemaps import order_of, random_datatype, random_view, room_for, spec_in
from mpi4py.util.dtlib import from_numpy_dtype

from ompi_py import MPI

FAULTS = {"pml": "csum", "btl_fault_rate": 0.03, "pml_csum_retries": 100}
LAYOUTS = [*THREE_LAYOUTS, Layout(3), Layout(3, ranks_per_node=2, **FAULTS)]
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)
PADDED = np.dtype([("kind", "i1"), ("position", "f8", 3), ("cell", [("i", "i2"), ("j", "i4")])], align=True)


@pytest.fixture(scope="module", autouse=True)
def segment(world):
    """Enough calls for the communicator to get its collective segment, where it can have one."""
    for _ in range(501):
        world.Barrier()


def values(shape, rank):
    return np.arange(np.prod(shape), dtype=float).reshape(shape) + 0.5 * rank


def with_gaps(array):
    """A reversed, strided view with the same elements. The gaps hold -1."""
    view = np.full((2 * len(array), *array.shape[1:]), -1, array.dtype)[::-2]
    view[...] = array
    return view


def test_a_halo_is_a_plain_slice(comm):
    grid = values((6, 5), RANK)
    expected = grid.copy()
    expected[:, -1] = values((6, 5), LEFT)[:, 1]
    comm.Sendrecv(grid[:, 1], RIGHT, recvbuf=grid[:, -1], source=LEFT)
    assert_same(grid, expected)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_view_travels_in_the_order_of_its_indices(comm, seed):
    shape, view_of = random_view(random.Random(seed), 32 if seed % 2 else 5)
    theirs, base, expected = view_of(values(shape, LEFT)), np.zeros(shape), np.zeros(shape)
    flat, status = np.zeros(theirs.size), MPI.Status()
    comm.Sendrecv(view_of(values(shape, RANK)), RIGHT, 0, flat, LEFT)
    assert_same(flat, theirs.ravel(order_of(theirs)))
    sending = comm.Isend(flat, RANK)
    comm.Recv(view_of(base), RANK, status=status)
    sending.Wait()
    view_of(expected)[...] = theirs
    assert_same(base, expected)
    assert status.Get_count(MPI.DOUBLE) == theirs.size


@pytest.mark.parametrize("seed", range(20))
def test_a_random_datatype_gives_what_mpi_gives(world, native, seed):
    draw, made = random.Random(seed), []
    datatype = random_datatype(draw, 3, made).Commit()
    count = draw.choice([20, 5000, 40_000, 300_000]) // datatype.size + 1
    source = noise(room_for(count, datatype), RANK)
    results = []
    for comm in (world, native):
        target, gathered = np.zeros_like(source), np.zeros(room_for(count * SIZE, datatype), np.uint8)
        comm.Sendrecv(spec_in(source, count, datatype), RIGHT, 0, spec_in(target, count, datatype), LEFT)
        comm.Allgather(spec_in(source, count, datatype), spec_in(gathered, count, datatype))
        results.append(np.concatenate([target, gathered]))
    assert_same(*results)
    for each in made:
        each.Free()


def test_a_long_message_between_plain_memory_and_gaps(world):
    sent, expected = values((1_200_000,), RANK), values((1_200_000,), LEFT)
    target = with_gaps(np.zeros_like(sent))
    world.Sendrecv(sent, RIGHT, 0, target, LEFT)
    assert_same(target, expected)
    target[...] = 0
    with pytest.raises(MPI.Exception, match="truncated"):
        world.Sendrecv(sent, RIGHT, 0, target[:600_001], LEFT)
    assert_same(target, np.where(np.arange(len(sent)) <= 600_000, expected, 0))


def test_replacing_buffered_and_persistent_messages(comm, world):
    column = values((5, 3), RANK)[:, 1]
    comm.Sendrecv_replace(column, RIGHT, 0, LEFT)
    assert_same(column, values((5, 3), LEFT)[:, 1])
    target = with_gaps(np.zeros(5))
    requests = [comm.Recv_init(target, RANK), comm.Send_init(column, RANK)]
    for turn in range(2):
        column[...] = turn
        MPI.Prequest.Startall(requests)
        MPI.Request.Waitall(requests)
        assert_same(target, column)
    for request in requests:
        request.Free()
    world.Bsend(column, RANK)
    column[...] = 9
    world.Mprobe(RANK).Recv(target)
    assert target.tolist() == [1] * 5


def subtract(earlier, later, _):
    np.frombuffer(later)[...] -= np.frombuffer(earlier)


CALLS = {
    # The blocks to send and to receive.
    "Allreduce": (1, 1), "Reduce": (1, 1), "Scan": (1, 1), "Exscan": (1, 1),
    "Reduce_scatter_block": (SIZE, 1),
    "Gather": (1, SIZE), "Gatherv": (1, SIZE), "Allgather": (1, SIZE), "Allgatherv": (1, SIZE),
    "Scatter": (SIZE, 1), "Scatterv": (SIZE, 1), "Alltoall": (SIZE, SIZE), "Alltoallv": (SIZE, SIZE),
}  # fmt: skip


@pytest.mark.parametrize("count", [3, 9001, 140_000])
@pytest.mark.parametrize("name", CALLS)
def test_a_collective_on_views_gives_what_it_gives_on_copies(world, native, name, count):
    sent, expected = values((CALLS[name][0] * count,), RANK), np.zeros(CALLS[name][1] * count)
    getattr(world, name)(sent, expected)
    calls = [getattr(world, name), lambda *args: getattr(world, f"I{name.lower()}")(*args).Wait()]
    for call in [*calls, getattr(native, name)]:
        has_gaps = RANK != 1 or call is calls[1]  # Ranks need not be alike.
        target = with_gaps(np.zeros_like(expected)) if has_gaps else np.zeros_like(expected)
        call(with_gaps(sent) if has_gaps else sent, target)
        if (name, RANK) != ("Exscan", 0):
            assert_same(target, expected)
        assert not has_gaps or (target.base[::2] == -1).all()


@pytest.mark.parametrize("count", [3, 140_000])
def test_views_in_place_and_of_one_array(world, count):
    total = sum(values((count, 2), rank) for rank in range(SIZE))
    table = values((count, 2), RANK)
    world.Allreduce(table[:, 0], table[:, 1])
    assert_same(table[:, 1], total[:, 0])
    world.Allreduce(MPI.IN_PLACE, table[:, 0])
    assert_same(table[:, 0], total[:, 0])
    table = values((count, 2), RANK)
    world.Allreduce(table[:, 0], table[::-1, 0])
    assert_same(table[::-1, 0], total[:, 0])
    table = values((count, 2), RANK)
    world.Allreduce(table, table)
    assert_same(table, total)
    world.Bcast(table[:, 1] if RANK else np.ones(count))
    assert RANK == 0 or (table[:, 1] == 1).all()


def test_a_python_operator_on_views(world):
    op, expected, target = MPI.Op.Create(subtract), np.zeros(5), with_gaps(np.zeros(5))
    world.Allreduce(values((5,), RANK), expected, op)
    world.Allreduce(with_gaps(values((5,), RANK)), target, op)
    op.Free()
    assert_same(target, expected)


def records(count, rank):
    array = np.zeros(count, PADDED)
    array["kind"], array["position"], array["cell"]["j"] = rank, values((count, 3), rank), np.arange(count)
    return array


@pytest.mark.parametrize("count", [2, 5000])
def test_records_meet_the_datatype_that_mpi4py_makes_for_them(comm, count):
    datatype, target = from_numpy_dtype(PADDED).Commit(), np.zeros(2 * count, PADDED)
    comm.Sendrecv([records(count, RANK), datatype], RIGHT, 0, target[::2], LEFT)
    comm.Sendrecv(records(2 * count, RANK)[::-2], RIGHT, 0, [target[1::2], datatype], LEFT)
    datatype.Free()
    assert (target[::2] == records(count, LEFT)).all()
    assert (target[1::2] == records(2 * count, LEFT)[::-2]).all()
    gathered = np.zeros((SIZE, count), PADDED)
    comm.Allgather(records(count, RANK), gathered)
    assert (gathered == [records(count, rank) for rank in range(SIZE)]).all()


def test_a_receive_into_some_fields_leaves_the_others(world):
    target = records(4, 77)
    world.Sendrecv(records(4, RANK)[["kind", "cell"]], RIGHT, 0, target[["kind", "cell"]], LEFT)
    assert_same(target["kind"], np.full(4, LEFT))
    assert_same(target["position"], values((4, 3), 77))


def test_an_operator_gets_records_as_they_lie(world):
    def add(earlier, later, _):
        np.frombuffer(later, PADDED)["position"] += np.frombuffer(earlier, PADDED)["position"]

    op, target = MPI.Op.Create(add), np.zeros(4, PADDED)
    world.Allreduce(records(4, RANK), target, op)
    op.Free()
    assert_same(target["position"], sum(values((4, 3), rank) for rank in range(SIZE)))


def test_windows_and_files_take_views(native, tmp_path):
    memory, column = np.zeros(6), values((4, 3), RANK)[:, 1]
    window = MPI.Win.Create(memory, 8, comm=native)
    window.Fence()
    window.Put(column, RIGHT, 1)
    window.Fence()
    assert memory.tolist() == [0, *values((4, 3), LEFT)[:, 1], 0]
    fetched = with_gaps(np.zeros(6))
    window.Get(fetched, RIGHT)
    window.Fence()
    window.Free()
    assert fetched.tolist() == [0, *column, 0]
    file = MPI.File.Open(MPI.COMM_SELF, str(tmp_path / f"{RANK}"), MPI.MODE_CREATE | MPI.MODE_WRONLY)
    file.Write(column)
    file.Close()
    assert_same(np.fromfile(tmp_path / f"{RANK}"), column)


def test_what_cannot_be_a_buffer_is_refused(comm):
    strided = np.lib.stride_tricks.as_strided
    for overlapping in (
        strided(np.zeros(9), (3, 3), (8, 16)),
        strided(np.zeros(99), (2, 2, 2), (80, 160, 240)),
    ):
        with pytest.raises(BufferError, match="overlap"):
            comm.Irecv(overlapping, RANK)
    with pytest.raises(BufferError, match="read-only"):
        comm.Irecv(np.broadcast_to(np.zeros(1), 3), RANK)
    for objects in (np.zeros(4, object), np.zeros(4, object)[::2], np.zeros(2, [("a", "f8"), ("b", object)])):
        with pytest.raises(BufferError, match="holds Python objects"):
            comm.Isend(objects, RANK)


def test_interleaved_and_repeated_elements_are_no_overlap(world):
    target = np.lib.stride_tricks.as_strided(np.zeros(9), (3, 2), (16, 24))
    world.Sendrecv(np.broadcast_to([1.0, 2.0], (3, 2)), RANK, 0, target, RANK)
    assert target.tolist() == [[1, 2]] * 3


@pytest.mark.parametrize("depth", [100, 400])
def test_a_deep_datatype(world, depth):
    made = [MPI.INT]
    for level in range(depth):
        made.append(MPI.Datatype.Create_struct([1, 1], [0, 8 * level + 8], [made[-1], MPI.INT]))
    source, target = np.arange(2 * depth + 1, dtype="i"), np.zeros(depth + 1, "i")
    world.Sendrecv([source, 1, made[-1].Commit()], RANK, 0, target, RANK)
    assert_same(target, source[::2])
    for datatype in made[:0:-1]:
        datatype.Free()


def test_a_call_on_objects_that_fails_is_not_made_again(native):
    def refuse(*_):
        calls.append(None)
        raise ValueError

    calls = []
    pair = native.Split(0 if RANK < 2 else MPI.UNDEFINED)
    if RANK == 0:
        with pytest.raises(ValueError):
            pair.reduce(np.zeros(4)[::2], refuse)
    elif RANK == 1:
        pair.reduce(np.zeros(4)[::2], refuse)
    assert len(calls) == (RANK == 0)
    pair.free()


def test_a_root_broadcasts_a_read_only_view_and_alltoallw_takes_one(comm):
    data = np.broadcast_to(7.0, 3) if RANK == 0 else np.zeros(3)
    comm.Bcast(data)
    assert data.tolist() == [7] * 3
    rest, target = [[1] * SIZE, list(range(0, 8 * SIZE, 8)), [MPI.DOUBLE] * SIZE], np.zeros(SIZE)
    comm.Alltoallw([with_gaps(values((SIZE,), RANK)), *rest], [target, *rest])
    assert_same(target, RANK + 0.5 * np.arange(SIZE))
