"""Makes each kind of call that no checksum covers, twice, and prints the warnings and the counts."""

import json
import warnings

import numpy as np

import ompi_py
from ompi_py import MPI


class OnDevice:
    def __init__(self, array):
        self._array, self.__cuda_array_interface__ = array, array.__array_interface__


world, one, peer = MPI.COMM_WORLD, np.ones(1), 1 - MPI.COMM_WORLD.rank
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    native, ring = ompi_py.native(world), world.Create_cart([2], [True])
    window = MPI.Win.Allocate(8, comm=world)
    file = MPI.File.Open(MPI.COMM_SELF, f"data-{peer}", MPI.MODE_CREATE | MPI.MODE_RDWR)
    window.Fence()
    for _ in range(2):
        between = MPI.COMM_SELF.Create_intercomm(0, world, peer)
        native.Ibarrier().Wait()
        world.Gatherv(one, np.zeros(2))
        world.Ibarrier().Wait()
        world.Ibcast(one).Wait()
        world.Bcast_init(one).Free()
        assert ring.neighbor_allgather(world.rank) == [peer, peer]
        assert between.sendrecv(world.rank, 0) == peer
        between.Barrier()
        between.Allgather(one, np.zeros(1))
        between.Merge().Free()
        MPI.Intracomm.Create_from_group(world.group).Free()
        window.Put(one, peer)
        window.Fence()
        file.Write_at(0, one)
        world.Sendrecv(OnDevice(one), peer, recvbuf=np.zeros(1))
        parts = [world.Psend_init(one, 1, peer, 0), world.Precv_init(np.zeros(1), 1, peer, 0)]
        MPI.Prequest.Startall(parts)
        parts[0].Pready(0)
        MPI.Request.Waitall(parts)
        for request in parts:
            request.Free()
    assert np.frombuffer(window.tomemory())[0] == 1
    window.Free()
    file.Close()
said = [(entry.category.__name__, entry.filename == __file__, str(entry.message)) for entry in caught]
print(json.dumps([said, ompi_py.stats()["csum_unchecked"]]))
