"""Reduces in a team of PEs 0 and 2, and prints whether our frames carried the data."""

import ompi_py
from oshmem_py import shmem

team = shmem.TEAM_WORLD.split_strided(0, 2, 2)  # Its members share no memory.
numbers = shmem.full(1000, shmem.my_pe() + 1)


def received():
    return ompi_py.stats()["transports"]["mpi"]["bytes_received"]


before = received()
shmem.barrier_all()
if team:
    shmem.sum_reduce(numbers, numbers, team=team)
    print(numbers[-1], received() - before >= numbers.nbytes)
