"""`signalled_child.py HANDLER`: prints how a forked child ends on SIGUSR1, and what its handler wrote."""

import ctypes
import faulthandler
import os
import signal
import sys
from pathlib import Path

import start  # noqa: F401

libc, log = ctypes.CDLL(None), open("log", "w")
HANDLERS = {
    "none": lambda: None,
    "removed": lambda: faulthandler.unregister(signal.SIGUSR1),
    "python": lambda: signal.signal(signal.SIGUSR1, lambda *_: print("own", file=log, flush=True)),
    "faulthandler": lambda: faulthandler.register(signal.SIGUSR1, log),
    "compiled": lambda: libc.signal(signal.SIGUSR1, libc._exit),
}

HANDLERS[sys.argv[1]]()
child = os.fork()
if child == 0:
    signal.raise_signal(signal.SIGUSR1)
    os._exit(0)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), Path("log").read_text())
