"""Importing this starts MPI and OpenSHMEM, and leaves output in buffers."""

import sys

from harness.jobs import note_library_files
from mpi4py import MPI  # noqa: F401

from oshmem_py import shmem

me, arrived = shmem.my_pe(), shmem.zeros(1, int)
note_library_files()
sys.stdout = open(1, "w")  # buffered, which the harness's stream is not
log = open(2, "w")
print("from", me)
log.write("logged")
shmem.barrier_all()
