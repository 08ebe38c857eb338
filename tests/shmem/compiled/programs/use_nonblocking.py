"""`use_nonblocking.py FOLDER`: checks nonblocking.pyx, which is compiled in that folder as `loops`."""

import sys

import numpy as np
from harness.data import assert_same, neighbours
from harness.observing import sent

from oshmem_py import shmem
from oshmem_py.compiled import replay

sys.path.append(sys.argv[1])
import loops

me = shmem.my_pe()
left, right = neighbours(me, shmem.n_pes())
replay.replay = None  # Valid calls need no help from Python.

for size, signal in (2, shmem.zeros(3, np.uint64)[1:2]), (50_000, shmem.new_signal()):
    mine, inbox, fetched = np.arange(size) + me, shmem.zeros((2, size), np.int64), np.zeros(size, np.int64)
    before = sent()
    loops.transfer(inbox, mine, fetched, signal, right)
    assert size == 2 or sent() - before < size / 2
    assert_same(inbox, [np.arange(size) + left] * 2)
    assert_same(fetched, mine)
    assert signal[0] == 1

assert loops.update(shmem.array([7]), right) == [7, 9, 3, 5, 6, 14, 10, 9]
