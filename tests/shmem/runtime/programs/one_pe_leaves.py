"""`one_pe_leaves.py PE ENDING`: that PE exits or finalizes MPI, while the others finalize OpenSHMEM."""

import sys
import time

from mpi4py import MPI

from oshmem_py import shmem

shmem.init()
word = shmem.zeros(1, int)
if shmem.my_pe() == int(sys.argv[1]):
    time.sleep(0.1)  # lets the others start waiting
    for pe in range(shmem.n_pes()):
        shmem.atomic_set(word, 7, pe)
    {"exit": sys.exit, "Finalize": MPI.Finalize}[sys.argv[2]]()
else:
    shmem.finalize()
    print(word[0])
shmem.finalize()
