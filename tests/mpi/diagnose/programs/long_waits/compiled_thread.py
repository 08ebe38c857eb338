"""`compiled_thread.py LIBRARY`: waits for the thread of worker.c."""

import ctypes
import sys

import start  # noqa: F401

from oshmem_py import shmem

word = shmem.zeros(1, int)
ctypes.CDLL(sys.argv[1]).start(ctypes.c_void_p(word.ctypes.data))
shmem.wait_until(word, "==", 1)
