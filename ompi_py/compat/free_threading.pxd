"""What stands in for the GIL on free-threaded Python (free_threading.h). With a GIL it adds nothing.

Checked on CPython 3.14.
"""

from cpython.object cimport PyObject


cdef extern from "ompi_py/compat/free_threading.h":
    enum: IS_FREE_THREADED

    # These leave the binding lock to other threads. They are for what may take long without blocking: the
    # program's own code, pickle, and mpi4py's methods.
    object call_unlocked(function, argument)
    object call_unlocked_on_two(function, first, second)
    object apply_unlocked(function, tuple args, dict keywords)  # `keywords` may be None.
    PyObject* vectorcall_unlocked(function, PyObject** args, size_t count, PyObject* names)  # Never raises.
    int check_signals_unlocked() except -1

    # For an object that no other thread has seen yet, and whose `__dealloc__` must not be late.
    void destroy_promptly(fresh)
    # Of such an object, through a borrowed pointer. False if its `__dealloc__` is waiting for the lock.
    bint try_incref(PyObject* borrowed)
    # For good, as keeping the GIL does. This thread must be in Python.
    void stop_other_threads() nogil
