"""`one_rank_fails.py RUNNER FAILURE`: rank 1 fails while rank 0 waits for it."""

import sys

from harness.jobs import note_library_files

FAILURES = {"exception": KeyError("lost"), "exit": SystemExit(5)}

if sys.argv[1] == "ompi_py":
    from mpi4py.MPI import COMM_WORLD

    rank, wait = COMM_WORLD.rank, lambda: COMM_WORLD.Recv(bytearray(1))
else:
    from shmem4py import shmem

    rank, wait = shmem.my_pe(), shmem.barrier_all

note_library_files()
if rank == 1:
    raise FAILURES[sys.argv[2]]
wait()
print("went on")
