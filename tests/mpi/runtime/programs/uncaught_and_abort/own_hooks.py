"""`own_hooks.py PACKAGE`: rank 1 fails with a hook of its own, set before ompi_py or after oshmem_py."""

import atexit
import sys
import threading


def hook(kind, *_):
    print("hook saw", kind.__name__)


if sys.argv[1] == "ompi_py":
    sys.excepthook = hook

from start import meet, rank

if sys.argv[1] == "oshmem_py":
    sys.excepthook = hook

meet()
if rank == 0:
    meet()
threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
atexit.register(print, "exit handler")
raise KeyboardInterrupt
