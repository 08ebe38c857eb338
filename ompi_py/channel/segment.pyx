"""A mapping of shared memory. It is unmapped when the last reference goes."""

from cpython.buffer cimport PyBuffer_FillInfo
from libc.errno cimport EFAULT, EINTR, EINVAL, ENOMEM, errno
from libc.stdint cimport uintptr_t
from libc.string cimport memset
from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open
from posix.mman cimport MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_SHARED, PROT_READ, PROT_WRITE
from posix.mman cimport madvise, mmap, munmap
from posix.unistd cimport close, read

from ompi_py.system.linux cimport MADV_POPULATE_WRITE, getpagesize

import os


cdef extern from "<sys/syscall.h>" nogil:
    enum: SYS_memfd_create
    enum: MFD_CLOEXEC "1"
    long syscall(long number, ...)


cdef extern from "<sys/shm.h>" nogil:
    enum: IPC_PRIVATE
    enum: IPC_RMID
    enum: SHM_NORESERVE
    cdef struct shmid_ds:
        size_t shm_segsz
    enum: IPC_STAT
    int shmget(int key, size_t size, int flags)
    void* shmat(int id, const void* address, int flags)
    int shmdt(const void* address)
    int shmctl(int id, int command, shmid_ds* state)


cdef int fill_from_dev_zero(char* start, size_t size) noexcept nogil:
    cdef int failure = 0, zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC)
    cdef ssize_t filled
    if zeros < 0:
        return errno
    while size > 0 and failure == 0:
        filled = read(zeros, start, size)
        if filled > 0:
            start += filled
            size -= filled
        elif errno != EINTR:
            failure = errno
    close(zeros)
    return failure


cdef int reserve_pages(char* start, size_t size) noexcept nogil:
    """Back a range with memory, so that touching it cannot raise SIGBUS. Returns 0 or an errno.

    The range must hold nothing yet, since old kernels are made to fault it in by zeroing it.
    """
    cdef size_t skew = <uintptr_t>start % getpagesize()
    cdef int failure = 0
    if madvise(start - skew, size + skew, MADV_POPULATE_WRITE) != 0:
        failure = fill_from_dev_zero(start, size) if errno == EINVAL else errno
    return ENOMEM if failure == EFAULT else failure


cdef os_error(int number, str call):
    return OSError(number, f"{call}: {os.strerror(number)}")


cdef Segment wrap(void* base, size_t size, bint is_sysv):
    if base == MAP_FAILED:
        raise os_error(errno, f"mapping {size} bytes")
    cdef Segment segment = Segment.__new__(Segment)
    segment.base = <char*>base
    segment.size = size
    segment.is_sysv = is_sysv
    return segment


cdef check_range(Segment segment, size_t offset, size_t size):
    if offset > segment.size or size > segment.size - offset:
        raise ValueError(f"{size} bytes at {offset} lie outside a segment of {segment.size}")


cdef class Segment:
    def __dealloc__(self):
        if self.is_sysv:
            shmdt(self.base)
        elif self.base != NULL:
            munmap(self.base, self.size)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.base, self.size, 0, flags)

    @property
    def address(self) -> int:
        return <uintptr_t>self.base

    def reserve(self, size_t offset, size_t size) -> None:
        """Back a range that holds nothing yet with memory, or raise OSError."""
        check_range(self, offset, size)
        with nogil:
            failure = reserve_pages(self.base + offset, size)
        if failure:
            raise os_error(failure, f"reserving {size} bytes of shared memory")

    def clear(self, size_t offset, size_t size) -> None:
        check_range(self, offset, size)
        with nogil:
            memset(self.base + offset, 0, size)


def map_file(int descriptor, size_t size) -> Segment:
    """Map a file. Unlike Python's mmap, this keeps no descriptor open."""
    return wrap(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0), size, False)


def map_anonymous(size_t size) -> Segment:
    cdef int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE
    return wrap(mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0), size, False)


def create_memfd(str name) -> int:
    """Its descriptor. `os` lacks this in a Python built for an old C library, as conda-forge's are."""
    encoded = name.encode()
    cdef long descriptor = syscall(SYS_memfd_create, <const char*>encoded, MFD_CLOEXEC)
    if descriptor < 0:
        raise os_error(errno, "memfd_create")
    return descriptor


def create_sysv(size_t size) -> tuple[Segment, int]:
    """A System V segment and its id. It is marked for removal at once; Linux still lets others attach."""
    cdef int id = shmget(IPC_PRIVATE, size, 0o600 | SHM_NORESERVE)
    if id < 0:
        raise os_error(errno, "shmget")
    try:
        return wrap(shmat(id, NULL, 0), size, True), id
    finally:
        shmctl(id, IPC_RMID, NULL)


def attach_sysv(int id, size_t size) -> Segment:
    cdef shmid_ds state
    if shmctl(id, IPC_STAT, &state) != 0:
        raise os_error(errno, "shmctl")
    if state.shm_segsz != size:
        raise OSError(f"System V segment {id} is another one here")
    return wrap(shmat(id, NULL, 0), size, True)
