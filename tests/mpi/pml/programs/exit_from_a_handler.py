"""`exit_from_a_handler.py WAIT`: prints what a signal handler raised inside that wait."""

import signal
import sys

from ompi_py import MPI
from ompi_py.diagnose.introspect import current_wait
from oshmem_py import shmem

WAITS = {
    "Recv": lambda: world.Recv(bytearray(1), 1),
    "Wait": lambda: world.Irecv(bytearray(1), 1).Wait(),
    "Waitall": lambda: MPI.Request.Waitall([world.Irecv(bytearray(1), 1)]),
    "wait_until": lambda: shmem.wait_until(word, "==", 1),
}


def exit_from_a_wait(*_):
    if current_wait():
        signal.setitimer(signal.ITIMER_REAL, 0)
        sys.exit("from the handler")


world, word = MPI.COMM_WORLD, shmem.zeros(1, int)
if world.rank == 0:
    signal.signal(signal.SIGALRM, exit_from_a_wait)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        WAITS[sys.argv[1]]()
    except SystemExit as error:
        print(error)
