"""Uses both packages on one rank."""

from ompi_py import MPI
from oshmem_py import shmem

text, word = bytearray(2), shmem.full(1, 41)
MPI.COMM_WORLD.Sendrecv(b"ok", 0, recvbuf=text)
shmem.atomic_inc(word, 0)
print(MPI.COMM_WORLD.size, shmem.n_pes(), text.decode(), shmem.atomic_fetch(word, 0))
