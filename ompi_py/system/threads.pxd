"""Threads of our own, which take none of the program's signals."""

from libc.signal cimport SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV
from posix.signal cimport SIG_SETMASK, sigdelset, sigfillset, sigset_t

ctypedef void* (*ThreadBody)(void* argument) noexcept nogil


cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned long pthread_t
    int pthread_create(pthread_t* thread, const void* attributes, ThreadBody run, void* argument)
    int pthread_detach(pthread_t thread)
    int pthread_join(pthread_t thread, void** result)
    int pthread_setname_np(pthread_t thread, const char* name)
    int pthread_sigmask(int how, const sigset_t* mask, sigset_t* previous)


cdef inline int create_thread(pthread_t* thread, const char* name, ThreadBody run) noexcept nogil:
    """Returns 0 or an errno. The name begins with "ompi-py", which tells it from the program's threads."""
    cdef sigset_t blocked, previous
    sigfillset(&blocked)  # The thread inherits this mask. Faults must stay deliverable.
    sigdelset(&blocked, SIGABRT)
    sigdelset(&blocked, SIGBUS)
    sigdelset(&blocked, SIGFPE)
    sigdelset(&blocked, SIGILL)
    sigdelset(&blocked, SIGSEGV)
    pthread_sigmask(SIG_SETMASK, &blocked, &previous)
    cdef int failure = pthread_create(thread, NULL, run, NULL)
    pthread_sigmask(SIG_SETMASK, &previous, NULL)
    if not failure:
        pthread_setname_np(thread[0], name)
    return failure


cdef inline bint start_thread(const char* name, ThreadBody run) noexcept nogil:
    """For one that nobody joins."""
    cdef pthread_t thread
    return create_thread(&thread, name, run) == 0 and pthread_detach(thread) == 0
