"""`sigterm.py PACKAGE`: rank 1 terminates rank 0 once that has long been waiting."""

import os
import signal
import time

from harness.absence import await_nap
from start import meet, rank, world

assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
pid = world.bcast(os.getpid())
if rank == 0:
    meet()
    print("went on", flush=True)
await_nap(pid)
print("terminating", flush=True)
os.kill(pid, signal.SIGTERM)
time.sleep(1000)
