"""Four ranks wait for good, each in its own way."""

from start import rank, room, world

from oshmem_py import shmem

word = shmem.zeros(1, int)
if rank == 0:
    world.Recv(room, 1, 7)
elif rank == 1:
    world.Send(room, 0, 8)
    world.Ssend(room, 2, 9)
elif rank == 2:
    shmem.wait_until(word, "==", 1)
elif rank == 3:
    world.Probe(0)
