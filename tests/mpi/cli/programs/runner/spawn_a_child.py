"""`spawn_a_child.py PROGRAM`: talks to a child, then merges with it."""

import sys

from mpi4py import MPI

child = MPI.COMM_WORLD.Spawn(sys.executable, [sys.argv[1]])
if child.rank == 0:
    child.send(41, 0)
    assert child.recv() == 42
merged = child.Merge()
assert merged.allreduce(1) == 3 and (merged.rank or merged.recv() == 3)
merged.Free()
child.Disconnect()
