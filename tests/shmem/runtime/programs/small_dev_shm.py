"""Fills a /dev/shm of 64 MiB. It needs a mount namespace of its own."""

import subprocess

from harness.data import MIB
from mpi4py import MPI

MPI.COMM_WORLD.Barrier()  # The other rank may still be opening MPI's files.
if MPI.COMM_WORLD.rank == 0:
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "none", "/dev/shm"], check=True)
MPI.COMM_WORLD.Barrier()
from oshmem_py import shmem

try:
    print(shmem.ones(128 * MIB, "u1", align=2 * MIB).all())
except MemoryError as error:
    print(f"ones() on PE {shmem.my_pe()}: " in str(error), "refused")
stale = shmem.ones(20 * MIB, "u1")
shmem.free(stale)
arrays = []
try:
    while len(arrays) < 40:
        arrays.append(shmem.ones(MIB, "u1"))
except MemoryError:
    pass
stale[:] = 2
del stale
print(all(array.all() for array in arrays), shmem.ones(19 * MIB, "u1").all())
MPI.COMM_WORLD.Barrier()
if shmem.my_pe() == 0:
    subprocess.run(["umount", "-l", "/dev/shm"], check=True)  # MPI removes its files at the end
