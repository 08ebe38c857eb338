from libc.stdint cimport int64_t, uint32_t, uint64_t, uintptr_t


ctypedef uintptr_t Handle  # Any MPI handle: an int in MPICH, a pointer in Open MPI and the standard ABI.


cdef struct MpiRequest:
    uint64_t storage  # MPI writes its handle into the first bytes.


cdef struct MpiStatus:
    # Never read. The value of MPI_STATUS_IGNORE differs between libraries, so we lend room instead.
    uint64_t storage[8]


cdef enum:
    POKE_TAG = 0  # No message may bear it on the communicator of `mpi_poke`: a probe that hits does no work.


cdef bint handles_are_narrow
cdef uint32_t mpi4py_calls  # Counts the program's calls through mpi4py. Written with the GIL.


cdef inline MpiRequest* request_slot(void* handles, size_t index) noexcept nogil:
    """An element of an array of request handles. Only the handle's own width may be touched."""
    return <MpiRequest*>(<char*>handles + index * (4 if handles_are_narrow else 8))


cdef inline void move_request(MpiRequest* target, const MpiRequest* source) noexcept nogil:
    if handles_are_narrow:
        (<int*>target)[0] = (<const int*>source)[0]
    else:
        target[0] = source[0]


cdef inline Handle read_handle(const void* stored) noexcept nogil:
    return <Handle>(<const int*>stored)[0] if handles_are_narrow else (<const Handle*>stored)[0]


ctypedef void* (*AddressOf)(object mpi_object) except NULL

cdef void* module_of(MPI) except? NULL
cdef Handle handle_of(object mpi_object) except? 0
cdef void* address_in_library() noexcept

# Takes no lock of MPI's, so the GIL may be held.
cdef int mpi_set_status(void* status, int64_t size, bint is_cancelled) noexcept nogil

# Each returns MPI's error code. Call them with neither the GIL nor an engine lock.
cdef int mpi_isend(
    const void* data, int size, int rank, int tag, Handle comm, MpiRequest* request
) noexcept nogil
cdef int mpi_issend(
    const void* data, int size, int rank, int tag, Handle comm, MpiRequest* request
) noexcept nogil
cdef int mpi_irecv(void* data, int size, int rank, int tag, Handle comm, MpiRequest* request) noexcept nogil
cdef int mpi_irecv_any(void* data, int size, int tag, Handle comm, MpiRequest* request) noexcept nogil
cdef int mpi_start_nothing(Handle comm, MpiRequest* request) noexcept nogil
cdef int mpi_isum(
    const int64_t* terms, int64_t* sums, int count, Handle comm, MpiRequest* request
) noexcept nogil
cdef int mpi_test(MpiRequest* request, bint* done) noexcept nogil
cdef int mpi_test_any(int count, void* handles, int* index) noexcept nogil
cdef int mpi_test_some(int count, void* handles, int* done_count, int* indices, void* statuses) noexcept nogil
cdef int mpi_set_key(Handle comm, int key) noexcept nogil
cdef int mpi_size(Handle comm, int* size) noexcept nogil
cdef int mpi_translate_ranks(Handle comm, int size, const int* ranks, Handle group, int* to) noexcept nogil
cdef int mpi_withdraw(MpiRequest* request) noexcept nogil

cdef void mpi_poke(Handle comm, int turns) noexcept nogil
cdef void reserve_mpi() noexcept nogil
cdef bint is_shut_out() noexcept nogil
cdef bint mpi_is_finalized() noexcept nogil
cdef bint mpi_is_running() noexcept nogil
cdef int mpi_finalize_if_running() noexcept nogil
cdef int mpi_close_session(Handle session) noexcept nogil

ctypedef void (*Hook)() noexcept nogil
ctypedef void (*HandleHook)(Handle comm) noexcept nogil

cdef int create_inherited_key(HandleHook when_freed) except? -1
cdef int call_when_freed(object comm, Hook hook) except -1
cdef void mpi_abort_if_running(int status) noexcept nogil
