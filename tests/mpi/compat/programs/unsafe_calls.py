"""`unsafe_calls.py PACKAGE`: loops over the calls that are not thread-safe in Open MPI."""

import sys

import numpy as np

if sys.argv[1] == "ompi_py":
    import ompi_py.MPI  # noqa: F401
else:
    from oshmem_py import shmem

    word = shmem.zeros(1, int)

from mpi4py import MPI

world = MPI.COMM_WORLD
peer, sent, received = 1 - world.rank, np.full(64, world.rank), np.zeros(64, int)


def stir():
    """Frames keep the peer's helper polling flat out."""
    if sys.argv[1] == "ompi_py":
        world.Send(b"", peer)
    else:
        shmem.atomic_inc(word, peer)


file = MPI.File.Open(MPI.COMM_SELF, f"{world.rank}.data", MPI.MODE_CREATE | MPI.MODE_RDWR)
for number in range(1500):
    stir()
    sent[0] = number
    MPI.Request.Waitall([file.Iwrite_at(sent.nbytes * place, sent) for place in range(4)])
    file.Iread_at(0, received).Wait()
    assert (received == sent).all()
file.Close()

if MPI.get_vendor()[1] >= (5,):
    group = world.Get_group()
    for _ in range(60):
        stir()
        MPI.Intracomm.Create_from_group(group).Free()

    parts = [MPI.COMM_SELF.Psend_init(sent, 4, 0, 0), MPI.COMM_SELF.Precv_init(received, 4, 0, 0)]
    for number in range(1500):
        stir()
        sent[0] = number
        MPI.Prequest.Startall(parts)
        parts[0].Pready_range(0, 3)
        MPI.Request.Waitall(parts)
        assert (received == sent).all()
    for part in parts:
        part.Free()
