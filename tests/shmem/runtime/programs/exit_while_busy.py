"""`exit_while_busy.py STATUS`: PE 0 ends the job while each other PE is busy in its own way."""

import sys
import time

from buffered_output import arrived, me
from mpi4py import MPI

from oshmem_py import shmem

shmem.atomic_inc(arrived, 0)
try:
    if me == 0:
        shmem.wait_until(arrived, "==", shmem.n_pes())
        shmem.global_exit(int(sys.argv[1]))
    elif me == 1:
        shmem.barrier_all()
    elif me == 2:
        time.sleep(1000)
    elif me == 3:
        MPI.COMM_WORLD.recv()
    while True:
        pass
finally:
    print("went on", flush=True)
