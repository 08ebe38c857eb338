"""Saying something while this thread is blocked in a call that may hold the GIL."""

from libc.stdint cimport int64_t, uint32_t
from posix.unistd cimport write
cimport cython

from ompi_py.system.atomics cimport load_acquire, store_release
from ompi_py.system.linux cimport futex_wait, futex_wake_all, now_ns
from ompi_py.system.threads cimport create_thread, pthread_join, pthread_t

# Of the alarm that is set. They change only while it has no thread.
cdef pthread_t thread
cdef int64_t due_at
cdef const char* words
cdef size_t length
cdef bint is_taken = False, has_rung = False
cdef uint32_t is_over = False  # Released by `__exit__`.


cdef void* count_down(void* unused) noexcept nogil:
    global has_rung
    cdef int64_t left
    while not (load_acquire(&is_over) or has_rung):
        left = due_at - now_ns()
        if left > 0:
            futex_wait(&is_over, False, left)
        else:
            has_rung = write(2, words, length) != 0
    return NULL


@cython.final
cdef class Alarm:
    """Writes `text` to standard error if its block lasts `seconds`, unless that is 0.

    One rings in a process at most, and one inside another's block does nothing.
    """

    cdef double seconds
    cdef bytes text
    cdef bint is_set

    def __init__(self, double seconds, str text not None):
        self.seconds, self.text = min(seconds, 1e9), text.encode()

    def __enter__(self):
        global due_at, words, length, is_taken, is_over
        if self.seconds and not is_taken:
            due_at, is_over = now_ns() + <int64_t>(self.seconds * 1e9), False
            words, length = self.text, len(self.text)
            self.is_set = is_taken = create_thread(&thread, b"ompi-py-alarm", count_down) == 0

    def __exit__(self, *exception):
        global is_taken
        if self.is_set:
            store_release(&is_over, True)
            futex_wake_all(&is_over)
            with nogil:
                pthread_join(thread, NULL)
            self.is_set = is_taken = False
