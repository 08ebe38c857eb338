"""On two ranks: collectives with a count, or a displacement, of more than 2**31."""

import numpy as np
from harness.started import MPI, rank, world

SIZE, STEP = 2**31 + 2**20 + 5, 251 << 16
PATTERN = np.resize(np.arange(251, dtype=np.uint8), STEP)  # Its period divides no power of two.
data = np.zeros(SIZE, np.uint8)


def pieces():
    return ((piece, PATTERN[: piece.size]) for piece in np.split(data, range(STEP, SIZE, STEP)))


def fill(is_giver):
    for piece, pattern in pieces():
        piece[:] = pattern if is_giver else 0


def check(name):
    assert all((piece == pattern).all() for piece, pattern in pieces()), name


fill(rank == 1)
world.Bcast(data, 1)
check("Bcast")

fill(rank == 0)
world.Allreduce(MPI.IN_PLACE, data, MPI.BXOR)
check("Allreduce")

fill(rank == 0)
world.Iscan(MPI.IN_PLACE, data, MPI.BOR).Wait()
check("Iscan")

fill(rank == 0)
data[-9:] = PATTERN[(SIZE - 9) % 251 :][:9] * rank
world.Allgatherv(MPI.IN_PLACE, [data, [SIZE - 9, 9], [0, SIZE - 9], MPI.BYTE])
check("Allgatherv")

fill(rank == 1)
whole, nothing = [data, [SIZE * rank, SIZE * (1 - rank)], [0, 0], MPI.BYTE], [bytearray(), [0, 0], MPI.BYTE]
request = world.Alltoallv_init(*((whole, nothing) if rank else (nothing, whole)))
request.Start()
request.Wait()
request.Free()
check("Alltoallv_init")
print("done")
