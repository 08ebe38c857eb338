"""A histogram whose bins are dealt out among the PEs: mpiexec -n 4 python examples/histogram.py

Each PE has keys for anybody's bins, and adds them all in one call. The owners take no part.
"""

import numpy as np
from numpy.typing import NDArray
from verdict import conclude

from oshmem_py import shmem

BINS_PER_PE, KEYS_PER_PE = 50_000, 200_000
me, pes = shmem.my_pe(), shmem.n_pes()


def keys_of(pe: int) -> NDArray[np.int64]:
    return np.random.default_rng(pe).integers(0, BINS_PER_PE * pes, KEYS_PER_PE)


bins = shmem.zeros(BINS_PER_PE, np.int64)
indices, owners = np.divmod(keys_of(me), pes)
shmem.atomic_add_at(bins, indices, 1, owners)
shmem.barrier_all()

serial = np.bincount(np.concatenate([keys_of(pe) for pe in range(pes)]), minlength=BINS_PER_PE * pes)
conclude(f"Histogram of {KEYS_PER_PE * pes} keys", bins, serial[me::pes])
