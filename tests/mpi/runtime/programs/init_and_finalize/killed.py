"""Prints the shared mappings that we have added, and kills itself."""

import json
import os
import signal
from pathlib import Path

from harness.jobs import note_library_files
from mpi4py import MPI


def shared_mappings():
    rows = [line.split(maxsplit=5) for line in Path("/proc/self/maps").read_text().splitlines()]
    return {(row[4], row[5]) for row in rows if row[1].endswith("s") and len(row) == 6}


native = MPI.COMM_WORLD.Dup()
native.alltoall(range(native.size))
before = shared_mappings()
import ompi_py
from oshmem_py import shmem

ompi_py.install()
arrays = [shmem.empty(40 << 20, "u1") for _ in range(2)]
for peer in range(native.size):
    MPI.COMM_WORLD.Send(b"wired", peer)
for peer in range(native.size):
    MPI.COMM_WORLD.Recv(bytearray(5), peer)
print(json.dumps(sorted(shared_mappings() - before)))
note_library_files()
native.Barrier()
os.kill(os.getpid(), signal.SIGKILL)
