"""Calls Init itself. Then a long send must complete while its receiver is in a collective."""

import mpi4py

mpi4py.rc.initialize = False
from harness.data import MIB, assert_same, noise

from ompi_py import MPI

assert not MPI.Is_initialized()
MPI.Init()
world, incoming = MPI.COMM_WORLD, noise(MIB, 1)
if world.rank == 0:
    world.Send(noise(MIB), 1)
    world.bcast(None)
else:
    request = world.Irecv(incoming, 0)
    world.bcast(None)
    request.Wait()
    assert_same(incoming, noise(MIB))
MPI.Finalize()
