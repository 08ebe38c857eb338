"""`failing_copies.py ERRNO HAS_WORKED`: prints the single copies and failures of three long messages."""

import errno
import json
import sys

import numpy as np
from filters import fail_reads
from harness.data import MIB, assert_same, noise
from harness.observing import engine
from harness.started import left, native, rank, right, world


def exchange(seed):
    before, incoming = engine(), np.empty(MIB, np.uint8)
    native.Barrier()
    world.Sendrecv(noise(MIB, rank, seed), right, recvbuf=incoming, source=left)
    assert_same(incoming, noise(MIB, left, seed))
    return [engine()[name] - before[name] for name in ("single_copies", "single_copy_failures")]


if sys.argv[2] == "True":
    assert exchange(0) == [1, 0]
is_filtered = all(native.allgather(fail_reads(getattr(errno, sys.argv[1]))))
print(json.dumps([exchange(seed) for seed in (1, 2, 3)] if is_filtered else None))
