"""`holding_the_gil.py PACKAGE`: rank 0 fails, and then both ranks keep the GIL for good."""

import atexit
import ctypes
import sys
import time
from pathlib import Path

from start import rank

if rank == 1:
    sys.setswitchinterval(1000)
    Path("holding").touch()
    ctypes.PyDLL(None).sleep(1000)
while not Path("holding").exists():
    time.sleep(0.01)
atexit.register(ctypes.PyDLL(None).sleep, 1000)
print(1 / 0)
