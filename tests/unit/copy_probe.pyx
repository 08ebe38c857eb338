"""The copy kernels. In the engine, timing decides which of them runs."""

from libc.stdint cimport uintptr_t

from ompi_py.channel.handover cimport Handover, learn
from ompi_py.kernels.copy cimport copy_bypassing_caches, copy_bytes, move_bytes


def copy(str kernel, uintptr_t target, uintptr_t source, size_t size):
    if kernel == "bypassing":
        copy_bypassing_caches(<char*>target, <char*>source, size)
    elif kernel == "moving":
        move_bytes(<char*>target, <char*>source, size)
    else:
        copy_bytes(<char*>target, <char*>source, size)


def choices(samples):
    """After each (bypassed, cost), whether bypassing the caches is in favour."""
    cdef Handover handover = Handover(0, False, [0, 0])
    favoured = []
    for bypassed, cost in samples:
        learn(&handover, bypassed, cost)
        favoured.append(handover.bypasses)
    return favoured
