"""Under pml csum every collective travels in frames, and so survives damage to them."""

import numpy as np
import pytest
from harness import Layout
from harness.collectives import forms
from harness.collectives.operators import add
from harness.data import MIB, assert_same, noise

import ompi_py
from ompi_py import MPI
from ompi_py.binding import table

FAULTS = {"btl_fault_kind": "bit", "btl_fault_rate": 0.05, "pml_csum_retries": 100}
LAYOUTS = (
    Layout(1, pml="csum"),
    Layout(3, pml="csum", pml_eager_limit=8),  # Nearly every send waits for its receive.
    Layout(6, pml="csum", ranks_per_node=4, **FAULTS),
)
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size


def counters():
    stats = ompi_py.stats()
    received = sum(counts["bytes_received"] for counts in stats["transports"].values())
    return np.array([received, stats["csum_checked"], stats["csum_errors"]]), stats


def every_collective(count, user_op):
    """Each method, and a function that calls it and returns what it got. MPI may take another form for it."""

    def on_buffers(name, form, op):
        def call(comm, is_ours):
            source, target = noise(16 * count * (SIZE + 2), RANK).view("u8").reshape(2, SIZE + 2, count)
            arguments = forms.plain_arguments(comm, name, source, target, SIZE - 1, op)
            forms.carry_out(comm, name, form if is_ours else "blocking", *arguments)
            return None if name == "Exscan" and RANK == 0 else target.tobytes()

        return forms.method_name(name, form), call

    def on_objects(name):
        part = noise(8 * count, RANK).tobytes()
        return name, lambda comm, _: getattr(comm, name)(*forms.object_arguments(comm, name, part))

    for name in forms.ON_BUFFERS:
        for op in (MPI.BXOR, user_op) if name in forms.REDUCTIONS else (None,):
            yield from (on_buffers(name, form, op) for form in forms.FORMS)
    yield from map(on_objects, forms.ON_OBJECTS)


def count_frames(native, call, *arguments):
    """The result, what all ranks added to the counters, and this rank's statistics before and after."""
    before, earlier = counters()
    native.Barrier()
    result = call(*arguments)
    native.Barrier()
    after, later = counters()
    return result, native.allreduce(after - before), earlier, later


@pytest.mark.parametrize("count", [2, 9000])
def test_every_collective_travels_in_frames_and_agrees_with_mpi(world, native, layout, count):
    ring, operator = world.Create_cart([SIZE], [SIZE > 2]), MPI.Op.Create(add)
    reference, names, errors = ompi_py.native(ring), set(), 0
    for name, call in every_collective(count, operator):
        result, (received, checked, damaged), earlier, stats = count_frames(native, call, ring, True)
        assert result == call(reference, False), name
        assert stats["collectives"][name] == earlier["collectives"].get(name, 0) + 1
        assert stats["native_calls"] == earlier["native_calls"]
        assert stats["csum_unchecked"] == earlier["csum_unchecked"]
        assert received >= 8 * count * (SIZE - 1) or "barrier" in name.lower(), name
        assert checked >= SIZE - 1, name
        names.add(name)
        errors += damaged
    assert names == table.COLLECTIVES
    assert errors > 0 or count == 2 or "btl_fault_rate" not in layout.mca
    for resource in (ring, reference, operator):
        resource.Free()


@pytest.mark.parametrize("name", ["Bcast", "Reduce", "Allreduce", "Allgather", "Alltoall"])
def test_so_do_the_long_calls_that_ob1_leaves_to_mpi(world, native, name):
    source, results = noise(SIZE * MIB, RANK).reshape(SIZE, MIB), np.zeros((2, SIZE, MIB), np.uint8)
    ours, theirs = (forms.plain_arguments(world, name, source, target, op=MPI.BXOR) for target in results)
    _, (received, *_), earlier, stats = count_frames(native, getattr(world, name), *ours)
    getattr(native, name)(*theirs)
    assert_same(*results)
    assert received >= MIB * (SIZE - 1)
    assert stats["native_calls"] == earlier["native_calls"]


@pytest.mark.min_ranks(2)
def test_barriers_are_frames_and_no_communicator_gets_a_collective_segment(world):
    young = world.Dup()
    young.Allreduce(MPI.IN_PLACE, np.zeros(600_000))
    for barrier in (world.Barrier, world.barrier, young.Barrier):
        before = ompi_py.stats()["engine"]["frames_sent"]
        barrier()
        assert ompi_py.stats()["engine"]["frames_sent"] > before
    young.Free()


@pytest.mark.min_ranks(2)
def test_the_collectives_of_pkl5_are_frames_too(world, native):
    from mpi4py.util import pkl5

    comm, before = pkl5.Intracomm(world.Dup()), counters()[0][0]
    native.Barrier()
    for rank, array in enumerate(comm.allgather(noise(5000, RANK))):
        assert_same(array, noise(5000, rank))
    assert counters()[0][0] - before >= 5000 * (SIZE - 1)
    comm.Free()
