"""Rank 2 needs answers from ranks that are already in a group constructor."""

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
