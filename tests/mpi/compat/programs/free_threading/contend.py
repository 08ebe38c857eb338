"""`contend.py exit|fork`: daemon threads compete for the binding lock, as Python ends or forks."""

import os
import sys
import threading
import time
import warnings

from ompi_py import MPI


def compete():
    requests = [MPI.COMM_SELF.Recv_init(bytearray(1)) for _ in range(20)] * 5000
    while True:
        MPI.Request.Testall(requests)  # It keeps the lock for so long that the next is handed it.


sys.last = MPI.COMM_SELF.Recv_init(bytearray(1))  # Python clears `sys` as it ends, which takes the lock.
for _ in range(3):
    threading.Thread(target=compete, daemon=True).start()
time.sleep(0.1)
warnings.simplefilter("ignore", DeprecationWarning)
for _ in range(20 if sys.argv[1] == "fork" else 0):
    child = os.fork()
    if not child:
        del sys.last
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
