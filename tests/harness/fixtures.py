"""Fixtures for files of cases. They import the packages late, so that a file starts only what it uses."""

import itertools

import pytest

from harness.absence import Absence

_absences = itertools.count()


@pytest.fixture(scope="session")
def world():
    """The accelerated world communicator."""
    from ompi_py import MPI

    return MPI.COMM_WORLD


@pytest.fixture(scope="session")
def native(world):
    """A duplicate of the world that the MPI library serves."""
    import ompi_py

    return ompi_py.native(world)


@pytest.fixture(params=["ours", "native"])
def comm(request, world, native):
    """Runs a case on both, which also proves that what it expects is what mpi4py does."""
    return world if request.param == "ours" else native


@pytest.fixture(params=["asleep", "holding_the_gil"])
def absence(request):
    return Absence(f"absence-{next(_absences)}", hold_gil=request.param == "holding_the_gil")


@pytest.fixture
def symmetric():
    """Like `shmem.array`, and frees the arrays after the case."""
    from oshmem_py import shmem

    arrays = []

    def allocate(values, dtype=None):
        arrays.append(shmem.array(values, dtype))
        return arrays[-1]

    yield allocate
    for array in arrays:
        shmem.free(array)
