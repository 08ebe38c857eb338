"""Device arrays. Real ones need CuPy, a GPU, and an MPI that can read its memory, which PyPI's cannot."""

import ctypes

import numpy as np
import pytest
from harness import CHECKED, Layout
from harness.data import MIB, assert_same, neighbours

import ompi_py
from ompi_py import MPI

LAYOUTS = (Layout(2), CHECKED)
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
LEFT, RIGHT = neighbours(RANK, SIZE)


class ByInterface:
    """CuPy's arrays offer DLPack too, which would be preferred."""

    def __init__(self, array):
        self.__cuda_array_interface__ = array.__cuda_array_interface__


class PosingByInterface:
    """Host memory that says that it is a device's."""

    def __init__(self, array):
        self._array, self.__cuda_array_interface__ = array, array.__array_interface__


class PosingByDLPack:
    def __init__(self, array):
        self._array = array

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None, **options):
        return self._array.__dlpack__(**options)


SPELLINGS = {
    "interface": PosingByInterface,
    "DLPack": PosingByDLPack,
    "buffer": lambda array: MPI.buffer(PosingByInterface(array)),
    "buffer_of_DLPack": lambda array: MPI.buffer.frombuffer(PosingByDLPack(array)),
    "buffer_of_buffer": lambda array: MPI.buffer(MPI.buffer(PosingByInterface(array))),
    "memoryview": lambda array: memoryview(MPI.buffer(PosingByInterface(array))),
}

pytestmark = pytest.mark.filterwarnings("ignore:ompi-py.*is not checked")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_engine_moves_a_copy_of_device_memory(world, spelling):
    """Only MPI touches the array: as a send starts, and as a receive is completed."""
    on_device = SPELLINGS[spelling]
    outgoing, incoming = np.ones(MIB, np.uint8), np.zeros(MIB, np.uint8)
    sending = world.Isend(on_device(outgoing), RANK)
    outgoing[:] = 2
    receiving = world.Irecv([on_device(incoming), MPI.BYTE], RANK)
    sending.Wait()
    assert not incoming.any()
    receiving.Wait()
    assert (incoming == 1).all()

    landing = np.zeros(100, np.uint8)
    receiving = world.irecv(on_device(landing), RANK)
    world.ssend("object", RANK)
    assert not landing.any()
    assert receiving.wait() == "object"


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_collectives_know_device_memory_too(world, spelling):
    def device_buffers():
        return ompi_py.stats()["csum_unchecked"].get("device buffer", 0)

    world.Sendrecv_replace(PosingByInterface(np.zeros(1)), RANK)
    is_counted = device_buffers() > 0  # Only under csum.
    for name, expected in (
        ("Allreduce", [sum(range(SIZE))] * SIZE),
        ("Alltoall", range(SIZE)),
        ("Alltoallv", range(SIZE)),
        ("Scan", [sum(range(RANK + 1))] * SIZE),
    ):
        arrays, before = (np.full(SIZE, RANK, "i"), np.zeros(SIZE, "i")), device_buffers()
        getattr(world, name)(*([SPELLINGS[spelling](array), MPI.INT] for array in arrays))
        assert_same(arrays[1], expected)
        assert device_buffers() - before == 2 * is_counted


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
