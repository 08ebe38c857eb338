"""`wired_peers.py [exchange] [configure]`: prints the transport to each peer that has been wired."""

import json
import sys

import ompi_py

if "configure" in sys.argv:
    ompi_py.configure(preconnect=True, ranks_per_node=2)
from ompi_py import MPI

world = MPI.COMM_WORLD
if "exchange" in sys.argv and world.rank != 1:
    world.Sendrecv(b"x", 2 - world.rank, recvbuf=bytearray(1))
print(json.dumps([(peer, row["transport"]) for peer, row in ompi_py.stats()["peers"].items()]))
ompi_py.native(world).Barrier()  # shutdown may wire more peers
