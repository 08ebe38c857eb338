"""For programs: importing this builds solver.c in the job's folder, and loads it. It does not start MPI."""

import ctypes
from pathlib import Path

from harness.extensions import compile_with_mpicc
from harness.once import make_once

_SOURCE, _LIBRARY = Path(__file__).with_suffix(".c"), Path("libsolver.so").resolve()
make_once(_LIBRARY, lambda draft: compile_with_mpicc(_SOURCE, draft, "-shared", "-fPIC"))

solver = ctypes.CDLL(str(_LIBRARY), ctypes.RTLD_GLOBAL)
keeping_the_gil = ctypes.PyDLL(str(_LIBRARY))  # As most extensions do.
