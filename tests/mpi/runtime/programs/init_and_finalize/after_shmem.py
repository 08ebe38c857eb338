"""`after_shmem.py ORDER`: reduces once OpenSHMEM is finalized."""

from start import world

from ompi_py import MPI
from oshmem_py import shmem

word = shmem.zeros(1, int)
shmem.atomic_inc(word, 0)
shmem.barrier_all()
total = word.copy()
shmem.finalize()
world.Allreduce(MPI.IN_PLACE, total)
print(total[0])
