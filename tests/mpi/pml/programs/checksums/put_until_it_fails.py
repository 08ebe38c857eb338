"""Puts until the link fails, and prints the error."""

import numpy as np

import ompi_py
from oshmem_py import shmem

# isort: split
from mpi4py import MPI

block = shmem.zeros(MIB := 1 << 20, np.uint8)
MPI.COMM_WORLD.Barrier()  # Or the link could fail while a PE is still in zeros().
try:
    while True:
        shmem.put(block, np.ones(MIB, np.uint8), 1 - shmem.my_pe())
except ompi_py.ChecksumError as error:
    print(error)
