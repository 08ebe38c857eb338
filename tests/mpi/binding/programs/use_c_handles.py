"""`use_c_handles.py FOLDER`: hands communicators and requests to the extension in that folder."""

import sys

from harness.observing import sent

import ompi_py

sys.path.append(sys.argv[1])
import c_handles  # This is what imports mpi4py.MPI.
from mpi4py import MPI

world, incoming = MPI.COMM_WORLD, bytearray(1)
before, peer = sent(), 1 - world.rank
request = world.Irecv(incoming, peer)
c_handles.wrapped_anew(world).Send(bytes([world.rank + 5]), peer)
print(sent() - before, c_handles.total(world, world.rank + 1))
try:
    c_handles.wait(request)
except TypeError:
    request.Wait()
    print(incoming[0])
c_handles.wait(ompi_py.native(world).Ibarrier())
