"""Usage: start_mpi_again.py STEP...

Takes the first step, which starts MPI anew in this process or another, and leaves the other steps to that.
"""

import os
import subprocess
import sys

step, *rest = sys.argv[1:]
AGAIN = [sys.executable, "-m", "ompi_py", __file__, *rest]

if step == "wrap":  # MPI never starts here, so the child is the rank.
    sys.exit(subprocess.run(AGAIN, close_fds=False).returncode)

from mpi4py import MPI

print(step, MPI.COMM_WORLD.allreduce(1), flush=True)
MPI.Finalize()
if step == "execv":
    os.execv(sys.executable, AGAIN)
elif step == "execve":
    os.execle(sys.executable, *AGAIN, os.environ.copy())
elif step == "session":
    session = MPI.Session.Init()
    group = session.Create_group("mpi://WORLD")
    print("in the session", group.size, flush=True)
    group.Free()
    session.Finalize()
if rest:
    subprocess.run(AGAIN, check=True)
