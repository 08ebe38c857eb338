"""Prints how much shared memory is in use at the start, and after all pairs have talked."""

import ctypes
import json
import mmap

import numpy as np
from harness.data import MIB, assert_same, noise
from harness.observing import engine, mappings
from harness.started import native, rank, size, world

from ompi_py import MPI
from ompi_py.runtime.startup import running

libc = ctypes.CDLL(None, use_errno=True)


def touched(wanted=lambda span: True):
    native.Barrier()
    total = 0
    for span, _, name in mappings():
        if name.startswith("/memfd:ompi-py-") and wanted(span):
            pages = ctypes.create_string_buffer(len(span) // mmap.PAGESIZE)
            assert libc.mincore(ctypes.c_void_p(span.start), ctypes.c_size_t(len(span)), pages) == 0
            total += mmap.PAGESIZE * sum(page & 1 for page in pages.raw)
    native.Barrier()
    return total


channel_at_start = touched(lambda span: running().node.segment.address in span)
incoming, outgoing = np.empty((size, MIB), np.uint8), [noise(MIB, rank, peer) for peer in range(size)]
requests = [world.Irecv(incoming[peer], peer) for peer in range(size)]
MPI.Request.Waitall(requests + [world.Isend(outgoing[peer], peer) for peer in range(size)])
for peer in range(size):
    assert_same(incoming[peer], noise(MIB, peer, rank))
print(json.dumps([channel_at_start // mmap.PAGESIZE, touched(), engine()["cells_touched"]]))
