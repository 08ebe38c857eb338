"""Importing this starts the package that the first argument names, and leaves output in buffers."""

import sys
import time
from pathlib import Path

from harness.jobs import note_library_files

if sys.argv[1] == "ompi_py":
    from ompi_py import MPI

    meet = MPI.COMM_WORLD.Barrier
else:
    from oshmem_py import shmem

    # isort: split
    from mpi4py import MPI

    meet = shmem.barrier_all

from ompi_py.runtime import abort

world = MPI.COMM_WORLD
rank = world.rank
note_library_files()
abort.TIME_LIMIT_SECONDS = 50  # so that a slow machine loses no output
sys.stdout = open(1, "w")  # buffered, which the harness's stream is not
log = open(2, "w")
print("from", rank)
WAITS = [meet, lambda: time.sleep(1000), world.recv, lambda: sum(1 for _ in iter(int, 1))]


def keep_the_others_busy():
    """Returns on rank 0, once the others are on their way to all kinds of waits."""
    meet()
    if rank:
        log.write("logged")
        Path(f"busy-{rank}").touch()
        try:
            WAITS[rank - 1]()
        finally:
            print("went on", flush=True)
    while len(list(Path().glob("busy-*"))) < world.size - 1:
        time.sleep(0.01)
