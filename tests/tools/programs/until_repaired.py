"""`until_repaired.py EXAMPLES NAME`: runs that example, and again, until a damaged frame has been resent."""

import runpy
import sys

sys.path.insert(0, sys.argv[1])
import ompi_py
from oshmem_py import shmem

resent = 0
while not resent:
    before = ompi_py.stats()["csum_resent"]
    try:
        runpy.run_module(sys.argv[2], run_name="__main__")
    except SystemExit as ending:
        assert ending.code == 0
    resent = shmem.allreduce(ompi_py.stats()["csum_resent"] - before)
