"""`forked_start_and_end.py FIRST SECOND`: imports one package, and a forked child the other."""

import importlib
import os
import sys

import ompi_py

importlib.import_module(sys.argv[1])
from mpi4py.MPI import COMM_WORLD, Finalize

if os.fork() == 0:
    for call in lambda: importlib.import_module(sys.argv[2]), ompi_py.install, Finalize:
        try:
            call()
        except RuntimeError as error:
            print("forked child" in str(error))
    raise KeyError("in the child")
assert os.waitstatus_to_exitcode(os.wait()[1]) == 1
print(COMM_WORLD.allreduce(1))
