"""`free_signal.py FIRST`: raises SIGUSR1 before and after it takes the signal for itself."""

import signal
import sys

if sys.argv[1] == "mpi4py_first":
    import mpi4py.MPI  # noqa: F401
import start  # noqa: F401

assert signal.getsignal(signal.SIGUSR1) is signal.SIG_DFL
signal.raise_signal(signal.SIGUSR1)
assert signal.signal(signal.SIGUSR1, lambda *_: print("checkpoint")) is signal.SIG_DFL
signal.raise_signal(signal.SIGUSR1)
