"""Compiles with Numba before OpenSHMEM is imported, before it is started, and after."""

import sys

import numba

assert numba.njit(lambda: 1)() == 1
assert not {"mpi4py", "ompi_py", "oshmem_py"} & set(sys.modules)

import oshmem_py

oshmem_py.rc.initialize = False
from oshmem_py import shmem

count = numba.njit(lambda: shmem.n_pes())
try:
    count()
except RuntimeError as error:
    print(error)
shmem.init()
signal = shmem.new_signal()
numba.njit(lambda: shmem.signal_add(signal, count() + 1, 0))()
print(signal[0])
