"""Starts and finalizes three times, with arrays left over from the time before."""

import sys

import numpy as np
import pytest

from oshmem_py import rc

rc.initialize = False
from oshmem_py import shmem

assert "mpi4py.MPI" not in sys.modules and rc.finalize is None
assert shmem.info_get_version() == (1, 6) and shmem.info_get_name() == shmem.VENDOR_STRING
stale = None
for _ in range(3):
    assert not shmem.query_initialized()
    with pytest.raises(RuntimeError, match=r"zeros\(\).*shmem.init\(\)"):
        shmem.zeros(1)
    with pytest.raises(ValueError, match="member of THREAD"):
        shmem.init_thread(17)
    assert shmem.init_thread(shmem.THREAD_FUNNELED) is shmem.query_thread() is shmem.THREAD_MULTIPLE
    shmem.init()
    word = shmem.zeros(1, int)
    named = [shmem.ones(size << 20, "u1", align=1 << 16) for size in (1, 5)]
    if stale is not None:
        with pytest.raises(ValueError, match="freed"):
            shmem.atomic_inc(stale, 0)
        stale += 100
        shmem.free(stale)
    for pe in range(3):
        shmem.atomic_inc(word, pe)
    shmem.finalize()
    assert shmem.query_initialized() and word[0] == shmem.atomic_fetch(word, 0) == 3
    assert all(array.all() for array in named)
    shmem.finalize()
    assert all(array.all() for array in named)
    shmem.free(word)
    stale = np.ctypeslib.as_array(np.ctypeslib.as_ctypes(word))
    del word
shmem.finalize()
print(stale[0])
