"""PE 1 ends the job from compiled code, while PE 0 waits for what never comes."""

import numba

from oshmem_py import shmem


@numba.njit(nogil=True)
def run(flag):
    if shmem.my_pe() == 1:
        shmem.global_exit(7)
    shmem.wait_until(flag, "==", 1)


run(shmem.zeros(1, int))
