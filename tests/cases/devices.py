"""Real device arrays. They need CuPy, a GPU, and an MPI that can read its memory, which PyPI's cannot."""

import ctypes

import numpy as np
import pytest
from harness import Layout
from harness.data import MIB, assert_same, neighbours

from ompi_py import MPI

LAYOUTS = (Layout(2), Layout(3, ranks_per_node=2))
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)


class ByInterface:
    """CuPy's arrays offer DLPack too, which would be preferred."""

    def __init__(self, array):
        self.__cuda_array_interface__ = array.__cuda_array_interface__


@pytest.fixture(scope="module")
def cupy():
    query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
    if query is None or not query():
        pytest.skip("this MPI does not know CUDA")
    return pytest.importorskip("cupy")


def test_device_arrays(world, cupy):
    def on_device(values):
        array = cupy.asarray(values)
        cupy.cuda.Device().synchronize()
        return array

    for count in (4, MIB):
        base = np.arange(count, dtype=float)
        for disguise in (lambda array: array, ByInterface):
            outgoing, incoming, on_host = on_device(base + RANK), on_device(0 * base), 0 * base
            world.Sendrecv(disguise(outgoing), RIGHT, 0, disguise(incoming), LEFT)
            assert_same(incoming.get(), base + LEFT)
            MPI.Request.Waitall([world.Irecv(on_host, RIGHT), world.Isend(disguise(outgoing), LEFT)])
            assert_same(on_host, base + RIGHT)
        world.Allreduce(outgoing if RANK else base, incoming)  # One rank's operand is in host memory.
        assert_same(incoming.get(), SIZE * base + sum(range(SIZE)))
        world.Bcast(outgoing, SIZE - 1)
        assert_same(outgoing.get(), base + SIZE - 1)

    column = MPI.DOUBLE.Create_vector(4, 1, 2).Commit()
    outgoing, incoming = on_device(np.arange(8.0) + RANK), on_device(np.zeros(8))
    world.Sendrecv([outgoing, 1, column], RIGHT, 0, [incoming, 1, column], LEFT)
    assert_same(incoming.get(), (np.arange(8) + LEFT) * np.tile([1, 0], 4))
    column.Free()
