"""Data that arrives as another type, or in another order, raises; what programs do on purpose does not."""

import contextlib

import numpy as np
import pytest
from harness import Layout
from harness.data import neighbours

from ompi_py import MPI

LAYOUTS = [
    Layout(3),
    Layout(3, ranks_per_node=2),
    Layout(2, pml="csum"),
    Layout(2, type_check="off"),
]
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)
LAST = SIZE - 1


@pytest.fixture(scope="module", autouse=True)
def segment(world):
    for _ in range(501):
        world.Barrier()


@pytest.fixture
def raises(layout):
    @contextlib.contextmanager
    def check(pattern, on_this_rank=True):
        if not on_this_rank or "type_check" in layout.mca:
            yield
            return
        with pytest.raises(MPI.Exception, match=pattern) as caught:
            yield
        assert caught.value.Get_error_class() in (MPI.ERR_TYPE, MPI.ERR_IN_STATUS)

    return check


def early(comm, target):
    comm.Probe(LEFT)
    comm.Recv(target, LEFT)


RECEIVES = {
    "Recv": lambda comm, target: comm.Recv(target, LEFT),
    "early": early,
    "Wait": lambda comm, target: comm.Irecv(target, LEFT).Wait(),
    "Waitall": lambda comm, target: MPI.Request.Waitall([comm.Irecv(target, LEFT)]),
    "Waitany": lambda comm, target: MPI.Request.Waitany([comm.Irecv(target, LEFT)]),
    "Mprobe": lambda comm, target: comm.Mprobe(LEFT).Recv(target),
}


@pytest.mark.parametrize("count", [1, 500, 5000, 100_000])
@pytest.mark.parametrize("how", RECEIVES)
def test_a_message_of_another_type_raises_and_arrives(world, raises, how, count):
    sent, target = np.arange(1, count + 1), np.zeros(count)
    sending = world.Isend(sent, RIGHT)
    with raises(f"rank {LEFT}, with tag 0, sent int64, but the receive buffer holds float64"):
        RECEIVES[how](world, target)
    sending.Wait()
    assert target.tobytes() == sent.tobytes()


def zeros(dtype, count=4):
    return np.zeros(count, dtype)


LEGAL = [
    (zeros("i8"), zeros("u8")),
    (zeros("l"), zeros("q")),
    (zeros("c16", 2), zeros("f8")),
    (zeros("f8"), [zeros("i8"), MPI.BYTE]),
    ([zeros("f8"), MPI.PACKED], zeros("i8")),
    (zeros("f8"), bytearray(32)),
    (zeros("u1", 32), zeros("f8")),
    (zeros("i8", 0), zeros("f8")),
    (zeros("f8,f8", 2), zeros("f8")),
    (zeros("i4,f8"), zeros("i4,f8,u4,f8", 2)),
    (zeros("i4,f8", 1), zeros("i4,f8,i2", 1)),
    (zeros("i4", 1), zeros("i4,f8")),
    ([zeros("f8", 8), MPI.DOUBLE_INT], zeros("f8,i4", 9)),
    (np.zeros((2, 3), order="F"), zeros("f8", 6)),
    (np.zeros((2, 3), order="F"), np.zeros((3, 2))),
    (np.zeros((219, 429), order="F"), np.zeros((429, 219))),
    (np.zeros((2, 3), order="F"), np.zeros((2, 3), order="F")),
    (np.zeros((2, 3), order="F"), [np.zeros((2, 3)), MPI.BYTE]),
    ([np.zeros((2, 3), order="F"), 2], np.zeros((2, 3))),
    (np.zeros((6, 1), order="F"), np.zeros((6, 1))),
]
WRONG = [
    (zeros("f4"), zeros("f8"), "sent float32, but the receive buffer holds float64"),
    (zeros("i4"), zeros("i8", 8)[::2], "sent int32, but the receive buffer holds int64"),
    (zeros("c8"), zeros("f8"), "sent float32"),
    ([zeros("f8"), MPI.LONG], zeros("f8"), "sent int64"),
    (zeros("i4,f8"), zeros("f8,i4"), "holds other records"),
    (zeros("i8", 3), zeros("i8,f8"), "sent int64, but the receive buffer holds records"),
    (zeros("i8,f8", 2), zeros("f8"), "sent records of mixed types"),
    (np.zeros((2, 3), order="F"), np.zeros((2, 3)), "in Fortran order, but .* in C order"),
    (np.zeros((3, 3), "u1"), np.zeros((3, 3), "u1").T, "in C order, but .* in Fortran order"),
    ([np.zeros((2, 3, 4), order="F"), MPI.DOUBLE], np.zeros((2, 3, 8))[..., ::2], "memory orders differ"),
]


def test_what_programs_do_on_purpose_is_legal(world):
    for sent, target in LEGAL:
        world.Sendrecv(sent, RIGHT, 0, target, LEFT)
        MPI.Request.Waitall([world.Irecv(target, LEFT), world.Isend(sent, RIGHT)])
    world.send(1.5, RIGHT)
    world.Recv(zeros("i8"), LEFT)


@pytest.mark.parametrize("case", range(len(WRONG)))
def test_the_error_names_both_sides(world, raises, case):
    sent, target, pattern = WRONG[case]
    with raises(pattern):
        world.Sendrecv(sent, RIGHT, 0, target, LEFT)


def test_a_derived_type_has_the_types_of_its_parts(world, raises):
    pair = MPI.INT.Create_vector(2, 1, 2).Commit()
    world.Sendrecv([zeros("i4"), 1, pair], RIGHT, 0, zeros("i4"), LEFT)
    with raises("sent int32, but the receive buffer holds float32"):
        world.Sendrecv([zeros("i4"), 1, pair], RIGHT, 0, zeros("f4"), LEFT)
    pair.Free()


# The blocks to send and to receive, and whether this rank receives the last rank's.
COLLECTIVES = {
    "Gather": (1, SIZE, RANK == 0), "Gatherv": (1, SIZE, RANK == 0), "Allgather": (1, SIZE, True),
    "Allgatherv": (1, SIZE, True), "Alltoall": (SIZE, SIZE, True), "Alltoallv": (SIZE, SIZE, True),
    "Scatter": (SIZE, 1, True), "Scatterv": (SIZE, 1, True), "Bcast": (1, 1, RANK != LAST),
}  # fmt: skip


def in_form(comm, name, form):
    if form == "blocking":
        return getattr(comm, name)
    if form == "nonblocking":
        return lambda *args: getattr(comm, f"I{name.lower()}")(*args).Wait()

    def persistent(*args):
        request = getattr(comm, f"{name}_init")(*args)
        try:
            request.Start()
            request.Wait()
        finally:
            request.Free()

    return persistent


@pytest.mark.parametrize("count", [2, 140_000])
@pytest.mark.parametrize("form", ["blocking", "nonblocking", "persistent"])
@pytest.mark.parametrize("name", COLLECTIVES)
def test_whoever_gets_a_part_of_another_type_raises(world, raises, name, form, count):
    blocks_sent, blocks_received, is_reached = COLLECTIVES[name]
    sent, target = (
        zeros("i8" if RANK == LAST else "f8", count * blocks_sent),
        zeros("f8", count * blocks_received),
    )
    arguments = [sent] if name == "Bcast" else [sent, target]
    arguments += [LAST] * name.startswith(("Scatter", "Bcast"))
    with raises("sent int64, but the receive buffer holds float64", is_reached):
        in_form(world, name, form)(*arguments)
    if name != "Bcast":
        in_form(world, name, form)(sent, target.view("u1"), *arguments[2:])


def test_neighbours_of_another_type(world, raises):
    ring = world.Create_cart([SIZE], [True])
    with raises("sent int64, but the receive buffer holds float64"):
        ring.Neighbor_alltoall(zeros("i8"), zeros("f8"))
    ring.Free()


def test_a_rank_that_takes_bytes_hides_nothing_from_the_others(world, raises):
    buffer = zeros("i8") if RANK == 0 else zeros("f8") if RANK == LAST else bytearray(32)
    with raises("sent int64", RANK == LAST):
        world.Bcast(buffer)


@pytest.mark.parametrize("shape", [(2, 3), (400, 400)])
@pytest.mark.parametrize("form", ["blocking", "nonblocking"])
def test_orders_that_differ_in_a_collective(world, raises, form, shape):
    order = "F" if RANK == 0 else "C"
    with raises("in Fortran order, but .* in C order", RANK > 0):
        in_form(world, "Bcast", form)(np.zeros(shape, order=order))
    with raises("memory orders differ"):
        in_form(world, "Allreduce", form)(MPI.IN_PLACE, np.zeros(shape, order=order))
    with raises("in Fortran order, but .* in C order"):
        in_form(world, "Allreduce", form)(np.zeros(shape, order="F"), np.zeros(shape))
    in_form(world, "Allreduce", form)(np.zeros(shape, order="F"), np.zeros(shape, order="F"))


def test_orders_that_differ_in_a_vector_call(world, raises):
    with raises("in Fortran order, but .* in C order"):
        world.Alltoallv(np.zeros((SIZE, 3), order="F"), np.zeros((SIZE, 3)))


def test_parts_of_many_records_each(world):
    counts = list(range(SIZE))
    for name in ("Allgatherv", "Gatherv"):
        target = zeros("i4,f8", sum(counts))
        getattr(world, name)(np.ones(RANK, "i4,f8"), [target, counts, None])
    assert RANK or target.tolist() == [(1, 1)] * sum(counts)
