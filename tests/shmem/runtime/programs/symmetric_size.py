"""Starts with the SHMEM_SYMMETRIC_SIZE that it was given, then with NEXT_SIZE, and outgrows that."""

import os

import ompi_py

try:
    from oshmem_py import shmem
except ompi_py.ParameterError as error:
    print(error)
os.environ["SHMEM_SYMMETRIC_SIZE"] = os.environ["NEXT_SIZE"]
from oshmem_py import shmem

shmem.empty(3 << 20, "u1")
