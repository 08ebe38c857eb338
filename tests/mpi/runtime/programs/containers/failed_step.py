"""`failed_step.py FUNCTION`: starts both packages while that function fails on rank 1."""

import importlib
import sys

from start import rank

import ompi_py.runtime.library

ompi_py.runtime.library.load_mpi()


def fail(*arguments):
    raise MemoryError("refused by the test")


if rank == 1:
    module, _, name = sys.argv[1].rpartition(".")
    setattr(importlib.import_module(module), name, fail)
try:
    ompi_py.install()
    from oshmem_py import shmem  # noqa: F401
except ompi_py.StartupError as error:
    print(error)
