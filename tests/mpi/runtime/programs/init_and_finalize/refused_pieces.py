"""`refused_pieces.py ORDER`: the last rank leaves without receiving messages of several pieces, with gaps."""

import numpy as np
from harness.data import MIB
from start import last, rank, world

from ompi_py import PeerError

if rank == 0:
    forgotten = world.Isend(np.zeros(18 * MIB, np.uint8)[::2], last)
    try:
        world.send(np.zeros(9 * MIB, np.uint8), last)
    except PeerError:
        print("told")
elif rank == last:
    world.Probe(0)
