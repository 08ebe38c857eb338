"""Two PEs end the job while the third is leaving."""

import atexit
import time
from pathlib import Path

from buffered_output import log, me

from oshmem_py import shmem

if me == 2:
    log.flush()
    atexit.register(Path("leaving").touch)
else:
    while not Path("leaving").exists():
        time.sleep(0.01)
    shmem.global_exit(4 + me)
