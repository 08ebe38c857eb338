"""`missing_module.py PACKAGE`: imports it, while rank 1 lacks one of our modules."""

import importlib
import sys

from start import rank

if rank == 1:
    sys.modules["ompi_py.pml.create"] = None
importlib.import_module(sys.argv[1])
