"""Prints 1 if the system lets a rank read its neighbour's memory."""

import ctypes
import os
import struct

import numpy as np
from harness.started import native, right

libc = ctypes.CDLL(None, use_errno=True)

word, copy = np.array([1]), np.array([0])
pid, address = native.allgather((os.getpid(), word.ctypes.data))[right]
local, remote = (struct.pack("PN", at, word.nbytes) for at in (copy.ctypes.data, address))
one = ctypes.c_ulong(1)
libc.process_vm_readv(pid, local, one, remote, one, ctypes.c_ulong(0))
native.Barrier()
print(copy[0])
