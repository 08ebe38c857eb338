"""Prints the messages of COMM_SELF that the engine has carried."""

from mpi4py import MPI

import ompi_py

ompi_py.accelerate(MPI.COMM_WORLD)
ompi_py.install()
MPI.COMM_SELF.sendrecv(None, 0)
print(ompi_py.stats()["transports"]["self"]["messages_sent"])
