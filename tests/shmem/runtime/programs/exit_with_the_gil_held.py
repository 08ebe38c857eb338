"""PE 0 ends the job while PE 1 keeps the GIL."""

import ctypes
import sys
import time
from pathlib import Path

from buffered_output import me

from oshmem_py import shmem

if me == 1:
    sys.setswitchinterval(1000)
    Path("holding").touch()
    ctypes.PyDLL(None).sleep(1000)
while not Path("holding").exists():
    time.sleep(0.01)
shmem.global_exit(9)
