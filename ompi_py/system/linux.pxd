"""The clock, futexes, scheduling and copies to and from another process."""

from libc.stdint cimport int64_t, uint32_t
from posix.uio cimport iovec


cdef extern from "ompi_py/system/linux.h" nogil:
    enum: MADV_POPULATE_WRITE

    int getpagesize()
    int64_t clock_ns "ompi_py_clock_ns"(int clock)
    int64_t now_ns "ompi_py_now_ns"()
    int64_t cpu_ns "ompi_py_cpu_ns"()  # What this thread has used. A system call, unlike now_ns.
    void futex_wait "ompi_py_futex_wait"(uint32_t* word, uint32_t expected, int64_t ns)
    void futex_wake_all "ompi_py_futex_wake_all"(uint32_t* word)
    ssize_t process_vm_readv(
        int pid, const iovec* local, size_t locals, const iovec* remote, size_t remotes, size_t flags
    )
    ssize_t process_vm_writev(
        int pid, const iovec* local, size_t locals, const iovec* remote, size_t remotes, size_t flags
    )


cdef extern from "<sched.h>" nogil:
    int sched_getcpu()
    int sched_yield()


cdef enum:
    MICROSECOND = 1000
    MILLISECOND = 1000000
