"""The copy kernels. In the engine, timing decides which of them runs."""

from libc.stdint cimport uintptr_t

from ompi_py.channel.copy_tuner cimport CopyTuner, count_copy, learn, times_next
from ompi_py.kernels.copy cimport copy_bypassing_caches, copy_bytes, move_bytes


def copy(str kernel, uintptr_t target, uintptr_t source, size_t size):
    if kernel == "bypassing":
        copy_bypassing_caches(<char*>target, <char*>source, size)
    elif kernel == "moving":
        move_bytes(<char*>target, <char*>source, size)
    else:
        copy_bytes(<char*>target, <char*>source, size)


def judge(cost_of, copies, size):
    """Whether each copy bypasses the caches.

    A copy costs `cost_of(ways)`, where its own way comes last.
    """
    cdef CopyTuner tuner = CopyTuner(0, False, 0, [0, 0])
    taken = []
    for _ in range(copies):
        taken.append(tuner.bypasses)
        is_timed = times_next(&tuner)
        count_copy(&tuner, size)
        if is_timed:
            learn(&tuner, cost_of(taken))
    return taken
