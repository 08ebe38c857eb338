"""OpenSHMEM on NumPy arrays, with no OpenSHMEM library.

`from oshmem_py import shmem` stands in for `from shmem4py import shmem`. Importing this package alone starts
nothing, so options can be set on `rc` first.
"""

import sys

from ompi_py import __version__

from .runtime.options import Rc, rc

__all__ = ["Rc", "__version__", "rc"]
__author__ = "The ompi-py developers"
__credits__ = "The OpenSHMEM committee for the standard, and shmem4py for the shape of this interface"

sys.modules[f"{__name__}.rc"] = rc  # type: ignore[assignment]  # So that `import oshmem_py.rc` works.
