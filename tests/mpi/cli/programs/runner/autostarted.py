"""A plain mpi4py program, whose spawned workers and whose subprocess say whether they have the engine."""

import subprocess
import sys

from harness.observing import carried
from mpi4py import MPI

parent = MPI.Comm.Get_parent()
if parent:
    parent.gather(carried(MPI.COMM_WORLD))
    parent.Disconnect()
elif "child" in sys.argv:
    print(carried(MPI.COMM_WORLD))
else:
    workers = MPI.COMM_SELF.Spawn(sys.executable, [__file__], 2)
    print(carried(MPI.COMM_WORLD), workers.gather(None, MPI.ROOT))
    workers.Disconnect()
    subprocess.run([sys.executable, __file__, "child"], check=True)
