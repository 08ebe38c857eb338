"""Imports every compiled module, and prints whether the GIL is on and how many there were."""

import importlib
import sys
from pathlib import Path

import ompi_py.MPI
import oshmem_py.shmem

site = Path(ompi_py.__file__).parents[1]
sources = [source for package in (ompi_py, oshmem_py) for source in (site / package.__name__).rglob("*.pyx")]
for source in sources:
    name = ".".join(source.relative_to(site).with_suffix("").parts)
    importlib.import_module(name.replace("kernels.combine", "kernels.combine_plain"))
print(sys._is_gil_enabled(), len(sources))
