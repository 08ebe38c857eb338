"""`coupled.py MODEL`: rank 0 becomes that C program, and the other ranks run the engine among themselves."""

import os
import sys

if os.environ.get("PMIX_RANK", os.environ.get("PMI_RANK")) == "0":
    os.execv(sys.argv[1], sys.argv[1:])

import numpy as np
import pytest
from harness.observing import carried
from mpi4py import MPI

import ompi_py

world, value = MPI.COMM_WORLD, np.zeros(1, "i")
own = ompi_py.accelerate(world.Split(1, -world.rank))
if world.rank == 1:
    world.Recv(value, 0)
own.Bcast(value, own.size - 1)
own.Dup().Allreduce(MPI.IN_PLACE, value)
if world.rank == 1:
    world.Send(value, 0)
assert own.Split(0, world.rank).allgather(world.rank) == [1, 2]
with pytest.raises(ompi_py.StartupError, match="has started it on 2 of them alone"):
    ompi_py.install()
with pytest.raises(ValueError, match="reaches outside the ranks on which the engine was started"):
    ompi_py.accelerate(world)
print(carried(own), carried(world), sum(ompi_py.stats()["collectives"].values()))
