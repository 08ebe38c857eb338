"""The helper thread polls MPI beside the program's own calls, some of which are not thread-safe in Open MPI.

Unguarded, the loop on files crashes and that on groups hangs. The race in partitioned messages is too narrow
for this one; mpi4py's `test_p2p_buf_part`, in the conformance run, meets it.
"""

import pytest
from harness import run_script

LOOPS = """
import numpy as np
from mpi4py import MPI
world = MPI.COMM_WORLD
peer, sent, received = 1 - world.rank, np.full(64, world.rank), np.zeros(64, int)

def stir():
    "Frames keep the peer's helper polling flat out."
    {stir}

file = MPI.File.Open(MPI.COMM_SELF, f"{{world.rank}}.data", MPI.MODE_CREATE | MPI.MODE_RDWR)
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
"""
PACKAGES = {
    "ompi_py": ("import ompi_py.MPI\n", "world.Send(b'', peer)"),
    "oshmem_py": (
        "from oshmem_py import shmem\nword = shmem.zeros(1, int)\n",
        "shmem.atomic_inc(word, peer)",
    ),
}


@pytest.mark.unshared
@pytest.mark.parametrize("package", PACKAGES)
def test_files_partitions_and_group_constructors_work_across_nodes(package):
    start, stir = PACKAGES[package]
    run_script(start + LOOPS.format(stir=stir), mca={"ranks_per_node": 1}).check()


@pytest.mark.unshared
def test_a_receive_is_served_while_its_rank_is_in_a_group_constructor():
    script = """
        import time
        from ompi_py import MPI
        world = MPI.COMM_WORLD
        groups = [world.Get_group().Incl(ranks) for ranks in ([0, 1], [2])]
        own, other = reversed(groups) if world.rank == 2 else groups
        for create in (
            lambda: MPI.Intercomm.Create_from_groups(own, 0, other, 0),
            lambda: MPI.Intracomm.Create_from_group(world.Get_group()),
        ):
            request = world.irecv(source=2) if world.rank < 2 else MPI.REQUEST_NULL
            if world.rank == 2:
                time.sleep(0.3)  # lets the others get into the call
                world.ssend("early", 0)
                world.ssend("early", 1)
            create().Free()
            assert request.wait() == ("early" if world.rank < 2 else None)
    """
    run_script(script, 3, mca={"ranks_per_node": 1}).check()
