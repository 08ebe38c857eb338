"""`call_abort.py PACKAGE COMMUNICATOR`: rank 0 aborts while the others are busy."""

import atexit
import gc
import sys

from start import keep_the_others_busy, world

from ompi_py import MPI

gc.freeze()  # It hides the streams from a plain search.
keep_the_others_busy()
atexit.register(print, "exit handler")
(world if sys.argv[2] == "world" else MPI.COMM_SELF.Dup()).Abort(errorcode=7)
