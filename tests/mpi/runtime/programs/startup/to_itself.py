"""Sends itself a long message, and prints the transport and the cells that were touched."""

from harness.data import assert_same, noise

import ompi_py
from ompi_py import MPI

incoming = noise(300_000, 1)
MPI.COMM_WORLD.Sendrecv(noise(300_000), 0, recvbuf=incoming)
assert_same(incoming, noise(300_000))
print(ompi_py.stats()["peers"][0]["transport"], ompi_py.stats()["engine"]["cells_touched"])
