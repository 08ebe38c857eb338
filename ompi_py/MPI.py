"""`mpi4py.MPI` itself, with the predefined communicators on our engine. Importing this is collective."""

import sys

from .autostart import install_once_started
from .runtime.library import load_mpi

install_once_started(load_mpi())
sys.modules[__name__] = load_mpi()
