"""Locks over all PEs, which get them in order of arrival."""

from libc.stdint cimport uint64_t
cimport cython
cimport numpy as cnp

from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil
from oshmem_py.args.checks cimport check_handle
from oshmem_py.args.handles cimport Words
from oshmem_py.memheap.blocks cimport Place
from oshmem_py.runtime cimport locks
from oshmem_py.runtime.locks cimport DONE, MISUSED, LockResult, LockWords
from oshmem_py.runtime.world cimport World, refuse, running

from oshmem_py.api.memory import allocate_words, free_array, free_words

cnp.import_array()


@cython.final
cdef class LockHandle(Words):
    """What `new_lock` returns."""


cdef LockHandle create(str call):
    return LockHandle(allocate_words(call, sizeof(LockWords) // sizeof(uint64_t)))


cdef bint take(str call, lock, bint waits) except -1:
    cdef World world = running(call)
    cdef const Place* words = check_handle(world, call, "lock", lock, LockHandle)
    cdef LockResult verdict
    cdef Caller caller = python_caller()
    cdef Outcome outcome = locks.acquire(world, &caller, words, waits, &verdict)
    retake_gil(&caller)
    if outcome != OK:
        world.check(call, outcome, None)
    if verdict == MISUSED:
        refuse(world, call, RuntimeError, "this thread has the lock already, and locks are not re-entrant")
    settle_orphans()
    return verdict == DONE


cdef int give_back(str call, lock) except -1:
    cdef World world = running(call)
    cdef const Place* words = check_handle(world, call, "lock", lock, LockHandle)
    cdef LockResult verdict
    cdef Caller caller = python_caller()
    cdef Outcome outcome = locks.release(world, &caller, words, &verdict)
    retake_gil(&caller)
    if outcome != OK:
        world.check(call, outcome, None)
    if verdict == MISUSED:
        refuse(world, call, RuntimeError, "this PE does not hold the lock")
    return world.let_go() if world.kept else 0


def new_lock():
    """A lock that nobody holds. Collective."""
    return create("new_lock")


def del_lock(lock):
    """Free a lock. Collective."""
    free_words("del_lock", "lock", lock, LockHandle)


def set_lock(lock):
    """Wait for the lock, behind the PEs that asked earlier and any thread of this PE that has it.

    If a signal handler raises during the wait, this PE keeps its place in the queue, and must ask again.
    """
    take("set_lock", lock, True)


def test_lock(lock):
    """Take the lock if it is free. As in C, the result is False if it was taken and True if it is busy."""
    return not take("test_lock", lock, False)


def clear_lock(lock):
    """Complete this PE's operations as `quiet` does, then release the lock. Any of its threads may."""
    give_back("clear_lock", lock)


cdef class Lock:
    """A lock as an object, which a `with` block acquires and releases. Creating one is collective."""

    cdef LockHandle handle

    def __init__(self):
        self.handle = create("Lock")

    def destroy(self):
        """Free the lock. Collective; a second call does nothing."""
        if self.handle is not None and self.handle.block.is_live:
            free_array("Lock.destroy", self.handle._array)

    def acquire(self, blocking=True):
        """Take the lock, waiting for it if `blocking`, and tell whether it was taken."""
        return take("Lock.acquire", self.handle, blocking)

    def release(self):
        """Complete this PE's operations as `quiet` does, then release the lock."""
        give_back("Lock.release", self.handle)

    def __enter__(self):
        take("Lock.acquire", self.handle, True)

    def __exit__(self, *args):
        give_back("Lock.release", self.handle)
