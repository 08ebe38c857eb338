"""Traffic on communicators that checksums do not cover. Prints the warnings, and the counts of such calls."""

import json
import warnings

import numpy as np
from mpi4py import MPI

import ompi_py

early = MPI.COMM_WORLD.Dup()
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    ompi_py.install()
    world, peer = MPI.COMM_WORLD, 1 - early.rank
    chosen = ompi_py.native(world)
    for comm in (world, world.Create_group(world.group), chosen, chosen.Dup(), early.Split(early.rank)):
        assert comm.allreduce(1) == comm.size
    assert not caught
    for comm in (early, early.Split()):
        assert comm.sendrecv(comm.rank, peer) == peer
        comm.Sendrecv_replace(np.ones(1), peer)
        comm.Bcast(np.ones(1))
        assert comm.scan(1) == comm.rank + 1
        total = np.ones(1)  # mpi4py's request does not keep it alive.
        comm.Iallreduce(MPI.IN_PLACE, total).Wait()
    ompi_py.accelerate(early).Bcast(np.ones(1))
print(json.dumps([[str(entry.message) for entry in caught], ompi_py.stats()["csum_unchecked"]]))
