"""PE 0 exits in the midst of a burst, with no quiet. PE 1 waits for all of it."""

from oshmem_py import shmem

counter = shmem.zeros(1, int)
if shmem.my_pe() == 0:
    for _ in range(1000):
        shmem.atomic_inc(counter, 1)
else:
    shmem.wait_until(counter, "==", 1000)
    print(counter[0])
