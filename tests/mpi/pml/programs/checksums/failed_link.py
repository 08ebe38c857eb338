"""`failed_link.py LENGTH`: sends over a link that must fail, and prints the error and the count."""

import sys

import numpy as np
from harness.data import noise
from harness.started import native, rank, world

import ompi_py
from ompi_py import MPI

LENGTH = int(sys.argv[1])


def failure_of(call, *arguments):
    try:
        call(*arguments)
    except ompi_py.ChecksumError as error:
        assert isinstance(error, MPI.Exception) and error.Get_error_class() == MPI.ERR_OTHER
        return str(error)


if rank == 0:
    world.Send(noise(LENGTH), 1, 77)
native.Barrier()  # A rank that waited long would send a probe, and the answer would be damaged instead.
print(failure_of(world.Recv, np.empty(LENGTH, np.uint8), 1 - rank, 77))
assert failure_of(world.Send, b"", 1 - rank)
print(ompi_py.stats()["csum_errors"])
