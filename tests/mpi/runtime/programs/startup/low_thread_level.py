"""Starts MPI at the thread level in LEVEL. Prints how many messages our engine sent, or its refusal."""

import os

import mpi4py
import numpy as np

import ompi_py

mpi4py.rc.thread_level = os.environ.get("LEVEL", "multiple")
try:
    from ompi_py import MPI
except ompi_py.ParameterError as error:
    print(error)
else:
    ompi_py.install()
    for comm in (MPI.COMM_WORLD, ompi_py.accelerate(MPI.COMM_WORLD.Split())):
        last, halo = comm.size - 1, np.full(100_000, comm.rank)
        request = comm.Irecv(halo, 0) if comm.rank == last else MPI.REQUEST_NULL
        if comm.rank == 0:
            comm.Send(halo, last)
        total = np.ones(1)  # mpi4py's request does not keep it alive.
        comm.Iallreduce(MPI.IN_PLACE, total).Wait()  # Native, so the last rank's engine would be idle.
        request.Wait()
        assert comm.rank != last or not halo.any()
    print(sum(counts["messages_sent"] for counts in ompi_py.stats()["transports"].values()))
