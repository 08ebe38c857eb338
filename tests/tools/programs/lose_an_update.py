"""`lose_an_update.py EXAMPLES`: runs the histogram, and PE 1 loses one update."""

import runpy
import sys

sys.path.insert(0, sys.argv[1])
from oshmem_py import shmem

add_at, lost = shmem.atomic_add_at, shmem.my_pe()
shmem.atomic_add_at = lambda bins, indices, one, pes: add_at(bins, indices[lost:], one, pes[lost:])
runpy.run_module("histogram", run_name="__main__")
