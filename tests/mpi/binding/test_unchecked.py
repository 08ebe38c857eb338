"""Under pml csum, what no checksum covers warns once per kind and is counted. Nothing else is."""

import json
import re

import pytest
from harness import run_script

PROGRAM = """
    import json, warnings
    import numpy as np
    import ompi_py
    from ompi_py import MPI

    class OnDevice:
        def __init__(self, array):
            self.__cuda_array_interface__ = array.__array_interface__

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
            between.Merge().Free()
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
"""
KINDS = {
    "intercommunicators": ["Intracomm.Create_intercomm", "Intercomm.sendrecv", "Intercomm.Barrier"],
    "nonblocking collectives": ["Ibarrier", "Ibcast"],
    "persistent collectives": ["Bcast_init"],
    "neighbourhood collectives": ["neighbor_allgather"],
    "communicators that stay native": ["Intercomm.Merge"],
    "windows": ["Win.Put"],
    "files": ["File.Write_at"],
    "device buffers": ["device buffer"],
    "partitioned messages": ["Psend_init", "Precv_init"],
}


@pytest.mark.parametrize("pml", ["csum", "ob1"])
def test_each_kind_warns_once_at_the_programs_line_and_each_call_is_counted(pml):
    kinds = KINDS if pml == "csum" else {}
    for printed in run_script(PROGRAM, mca={"pml": pml}).check().stdout:
        said, counts = json.loads(printed)
        assert [re.search("does not cover (.*?)[.]", text)[1] for *_, text in said] == list(kinds)
        assert all(entry[:2] == ["RuntimeWarning", True] for entry in said)
        assert counts == {name: 2 for names in kinds.values() for name in names}


def test_openshmem_keeps_its_collectives_from_mpi_though_that_is_the_only_other_choice():
    script = """
        import ompi_py
        from oshmem_py import shmem
        team = shmem.TEAM_WORLD.split_strided(0, 2, 2)  # Its members share no memory.
        numbers = shmem.full(1000, shmem.my_pe() + 1)
        received = lambda: ompi_py.stats()["transports"]["mpi"]["bytes_received"]
        before = received()
        shmem.barrier_all()
        if team:
            shmem.sum_reduce(numbers, numbers, team=team)
            print(numbers[-1], received() - before >= numbers.nbytes)
    """
    mca = {"pml": "csum", "scoll": "^basic", "ranks_per_node": 2}
    assert run_script(script, 3, mca=mca).check().stdout == ["4 True\n", "", "4 True\n"]
