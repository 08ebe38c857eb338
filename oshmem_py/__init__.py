"""OpenSHMEM on NumPy arrays, with no OpenSHMEM library.

`from oshmem_py import shmem` stands in for `from shmem4py import shmem`. Importing this package alone starts
nothing.
"""

from ompi_py import __version__

__all__ = ["__version__"]
