"""Shared communicators: Python and compiled code meet on them, and their children are accelerated."""

import numpy as np
import pytest
from harness.layouts import Layout
from harness.observing import carried
from harness.solver import solver
from harness.started import MPI, left, rank, right, size, world

import ompi_py

LAYOUTS = (Layout(2, shared_world="on"), Layout(3, ranks_per_node=2, shared_world="on"))
pytestmark = pytest.mark.filterwarnings("ignore:ompi-py. .* is not checked")


def completed(child, request):
    request.Wait()
    return child


CHILDREN = {
    "Dup": lambda comm: comm.Dup(),
    "Idup": lambda comm: completed(*comm.Idup()),
    "Split": lambda comm: comm.Split(rank % 2, -rank),
    "Create_cart": lambda comm: comm.Create_cart([size]),
    "Create_group": lambda comm: comm.Create_group(comm.group, 4),
}


@pytest.fixture(params=["world", "accelerated", "native"])
def shared(request):
    if request.param == "world":
        yield world
    else:
        comm = world.Dup() if request.param == "accelerated" else ompi_py.native(world)
        assert carried(comm) == (request.param == "accelerated")
        yield ompi_py.share(comm)
        comm.Free()


def test_python_and_compiled_code_meet(shared):
    value, number = np.array([rank + 1], "i"), shared.py2f()
    sending = shared.Isend(value, right, 5)
    assert solver.receive_int(number, left, 5) == left + 1
    sending.Wait()
    solver.send_int(number, rank + 7, right, 6)
    shared.Recv(value, left, 6)
    assert value[0] == left + 7
    value[0] = 2
    if rank == 0:
        shared.Allreduce(MPI.IN_PLACE, value)
    assert (solver.total(number, 2) if rank else value[0]) == 2 * size
    assert carried(shared) == 0


@pytest.mark.parametrize("kind", CHILDREN)
def test_children_are_accelerated_and_keep_their_messages_apart(shared, kind):
    children = [CHILDREN[kind](shared) for _ in range(2)]
    children.append(children[0].Dup())
    sendings = [child.isend(index, (child.rank + 1) % child.size) for index, child in enumerate(children)]
    assert [child.recv() for child in children[::-1]] == [2, 1, 0]
    MPI.Request.Waitall(sendings)
    for child in children:
        assert carried(child) == 1 and child.allreduce(1) == child.size
        child.Free()


def test_a_child_that_compiled_code_helps_to_make_does_not_upset_those_of_python_alone():
    parent = ompi_py.share(world.Dup())
    mixed = parent.Dup() if rank else MPI.Comm.f2py(solver.duplicate(parent.py2f()))
    assert solver.total(mixed.py2f(), 1) == size
    reversed_ranks = parent.Split(0, -rank)
    assert reversed_ranks.allgather(rank) == list(range(size))[::-1] and carried(reversed_ranks) == 1


def test_sharing_is_not_inherited_and_ends_with_the_communicator_or_on_request(shared):
    plain = ompi_py.native(shared)
    assert carried(plain.Dup()) == 0
    ompi_py.share(plain).Free()
    successor = ompi_py.native(shared)  # MPI may give it the same handle.
    assert carried(successor.Dup()) == 0
    assert carried(ompi_py.accelerate(ompi_py.share(successor))) == 1


def test_the_parameter_overrides_the_program():
    if rank == 0:
        ompi_py.install()  # There is nothing left to do, so it is not collective.
    assert carried(ompi_py.accelerate(world)) == 0 and carried(MPI.COMM_SELF) == 1
