"""Sorting keys that are spread over the PEs: mpiexec -n 4 python examples/bucket_sort.py

Each PE owns a range of keys. One exchange brings it those, however many they are, and it sorts them.
"""

import numpy as np
from numpy.typing import NDArray
from verdict import conclude

from oshmem_py import shmem

RANGE_PER_PE, KEYS_PER_PE = 1 << 30, 200_000
me, pes = shmem.my_pe(), shmem.n_pes()


def keys_of(pe: int) -> NDArray[np.int64]:
    return np.random.default_rng(pe).integers(0, RANGE_PER_PE * pes, KEYS_PER_PE)


keys = keys_of(me)
bucket = np.sort(shmem.exchange(keys, keys // RANGE_PER_PE))
total = shmem.allreduce(bucket.size)

serial = np.sort(np.concatenate([keys_of(pe) for pe in range(pes)]))
conclude(f"Bucket sort of {total} keys", bucket, serial[serial // RANGE_PER_PE == me])
