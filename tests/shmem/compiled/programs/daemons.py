"""Ends while daemon threads are in compiled calls: daemons.py FOLDER, which holds the extension `loops`."""

import atexit
import sys
import threading
import time

import numba
import numpy as np

from oshmem_py import shmem

sys.path.append(sys.argv[1])
import loops

RIGHT = (shmem.my_pe() + 1) % shmem.n_pes()
SIGNAL = shmem.new_signal()


@numba.njit(nogil=True)
def serve(how, stop, laps):
    while not shmem.test(stop, "==", 1):
        laps[0] += 1
        if how == 1:
            shmem.wait_until(stop, "==", 1)
        elif how == 2:
            shmem.atomic_fetch(stop, RIGHT, shmem.CTX_DEFAULT)
            shmem.signal_fetch(SIGNAL)
        elif how == 3:
            shmem.test(stop, "EQ", 1)  # Made through Python.


def start(function, *arguments):
    laps = np.zeros(1, int)
    thread = threading.Thread(target=function, args=(*arguments, laps), daemon=True)
    thread.start()
    while not laps[0]:
        time.sleep(0.001)
    return thread


def stop_at_exit(thread, stop):
    """Calls are served for as long as exit handlers run."""
    shmem.atomic_set(stop, 1, shmem.my_pe())
    thread.join()
    print("joined")


never, at_exit = shmem.zeros(1, int), shmem.zeros(1, int)
for how in range(4):
    start(serve, how, never)
for waits in False, True:
    start(loops.serve, waits, never)
    start(loops.serve_in_a_native_thread, waits, never)
atexit.register(stop_at_exit, start(serve, 3, at_exit), at_exit)
