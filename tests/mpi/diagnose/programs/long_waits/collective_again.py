"""`collective_again.py CALL`: rank 0 times out in a collective, and tries it again."""

import sys

from start import expect, native, rank, room, world

from ompi_py import MPI, WaitTimeout

CALLS = {"gather": (world.gather, rank), "Gatherv": (world.Gatherv, room[:1], room[2:4])}

call = CALLS[sys.argv[1]]
if rank == 0:
    expect(WaitTimeout, "rank 0 waits in a collective", *call)
    expect(MPI.Exception, "an earlier collective of this group failed or was interrupted", *call)
native.Barrier()
