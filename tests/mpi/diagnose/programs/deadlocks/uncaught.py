"""Three ranks wait for good: in a receive, in a blocking collective, and for a nonblocking one."""

import numpy as np
from harness.started import MPI, native, rank, world

other = world.Dup()
try:
    if rank == 0:
        world.recv(source=2, tag=7)
    elif rank == 1:
        world.Alltoallv(np.ones(3), np.zeros(3))
    else:
        other.Iallreduce(MPI.IN_PLACE, np.ones(1)).Wait()
finally:
    print("finally")
    native.Barrier()  # Or the first rank to fail could end the others before they print.
