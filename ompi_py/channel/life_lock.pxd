"""Telling that a neighbour has been killed.

One of each rank's threads holds a robust mutex in its mailbox, and the kernel marks that when the thread
dies. A process id would not do: it may be reused, and means nothing across PID namespaces.
"""

from libc.errno cimport ESRCH, errno
from libc.stdint cimport uint32_t
from posix.signal cimport kill
from posix.unistd cimport usleep

from ompi_py.channel.layout cimport KILLED, Mailbox, Presence
from ompi_py.channel.node cimport Node, mailbox_of
from ompi_py.system.atomics cimport load_acquire, store_release


cdef extern from "<errno.h>":
    enum:
        ENOTRECOVERABLE
        EOWNERDEAD


cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutexattr_t:
        pass
    ctypedef struct pthread_mutex_t:
        pass
    enum:
        PTHREAD_MUTEX_ROBUST
        PTHREAD_PROCESS_SHARED
    int pthread_mutexattr_init(pthread_mutexattr_t* attributes)
    int pthread_mutexattr_setpshared(pthread_mutexattr_t* attributes, int shared)
    int pthread_mutexattr_setrobust(pthread_mutexattr_t* attributes, int robustness)
    int pthread_mutex_init(pthread_mutex_t* mutex, const pthread_mutexattr_t* attributes)
    int pthread_mutex_lock(pthread_mutex_t* mutex)
    int pthread_mutex_trylock(pthread_mutex_t* mutex)
    int pthread_mutex_unlock(pthread_mutex_t* mutex)


cdef inline pthread_mutex_t* life_lock_of(Mailbox* owner) noexcept nogil:
    return <pthread_mutex_t*>&owner.life_lock[0]


cdef inline void open_life_lock(Mailbox* own) noexcept nogil:
    """Where robust mutexes are missing, it stays a plain one, and a death goes unseen."""
    cdef pthread_mutexattr_t attributes
    pthread_mutexattr_init(&attributes)
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED)
    if pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST) != 0 or pthread_mutex_init(
        life_lock_of(own), &attributes
    ):
        pthread_mutexattr_init(&attributes)
        pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED)
        pthread_mutex_init(life_lock_of(own), &attributes)


cdef inline void hold_life_lock(Mailbox* own) noexcept nogil:
    pthread_mutex_lock(life_lock_of(own))


cdef inline void release_life_lock(Mailbox* own) noexcept nogil:
    pthread_mutex_unlock(life_lock_of(own))


cdef inline Presence presence_of(Mailbox* neighbour) noexcept nogil:
    cdef int error = pthread_mutex_trylock(life_lock_of(neighbour))
    if error == EOWNERDEAD or error == ENOTRECOVERABLE:
        store_release(&neighbour.presence, KILLED)
    if error == 0 or error == EOWNERDEAD:
        pthread_mutex_unlock(life_lock_of(neighbour))
    return <Presence>load_acquire(&neighbour.presence)


cdef inline bint has_lost_a_neighbour(const Node* node) noexcept nogil:
    cdef uint32_t neighbour
    for neighbour in range(node.size):
        if presence_of(mailbox_of(node, neighbour)) == KILLED:
            return True
    return False


cdef inline void outlive_neighbours(const Node* node) noexcept nogil:
    """Return once each has ended or is doing the same. All hold their life locks, and none needs us."""
    cdef uint32_t neighbour
    cdef Mailbox* mailbox
    store_release(&mailbox_of(node, node.rank).presence, KILLED)
    for neighbour in range(node.size):
        mailbox = mailbox_of(node, neighbour)
        # Without robust mutexes, only the process id tells.
        while presence_of(mailbox) != KILLED and (kill(mailbox.pid, 0) == 0 or errno != ESRCH):
            usleep(2000)
