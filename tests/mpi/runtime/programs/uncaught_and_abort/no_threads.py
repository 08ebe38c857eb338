"""`no_threads.py PACKAGE`: rank 1 fails because it can start no more threads."""

import resource
import threading
import time
from pathlib import Path

from start import meet, rank

meet()
if rank == 0:
    meet()
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (50 << 20), resource.RLIM_INFINITY))
while True:
    threading.Thread(target=time.sleep, args=[1000]).start()
