"""Starts and finalizes MPI as compiled code does."""

import ctypes
import importlib.util

library = ctypes.CDLL(importlib.util.find_spec("mpi4py.MPI").origin, ctypes.RTLD_GLOBAL)
library.MPI_Init_thread(None, None, 3, ctypes.byref(ctypes.c_int()))
# The owner finalizes after the interpreter has gone, as a program that embeds Python does.
ctypes.pythonapi.Py_AtExit(library.MPI_Finalize)
from ompi_py import MPI

MPI.COMM_WORLD.Barrier()
print("met")
