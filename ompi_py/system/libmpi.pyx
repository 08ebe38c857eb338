"""The few MPI calls that the engine makes itself, found at run time in the library that mpi4py loaded.

Nothing here needs mpi.h. Handles and constants come from mpi4py. Every handle is passed as a word, which
the 64-bit calling conventions make the same as passing an int: each argument has a register or a word of
stack to itself. Only a handle that MPI stores needs its true width.
"""

from posix.dlfcn cimport dlopen, dlsym

from ompi_py.system.atomics cimport fetch_add, full_fence, load_acquire, store_release
from ompi_py.system.linux cimport sched_yield

import os

ctypedef int (*StartTransfer)(const void*, int, Handle, int, int, Handle, MpiRequest*) noexcept nogil
ctypedef int (*DeleteAttribute)(Handle, int, void*, void*) noexcept nogil


cdef struct Library:
    StartTransfer Isend
    StartTransfer Issend
    StartTransfer Irecv
    int (*Iallreduce)(const void*, void*, int, Handle, Handle, Handle, MpiRequest*) noexcept nogil
    int (*Test)(MpiRequest*, int*, void*) noexcept nogil
    int (*Testany)(int, void*, int*, int*, void*) noexcept nogil
    int (*Testsome)(int, void*, int*, int*, void*) noexcept nogil
    int (*Status_set_elements)(void*, Handle, int64_t) noexcept nogil
    int (*Status_set_cancelled)(void*, int) noexcept nogil
    int (*Session_finalize)(void*) noexcept nogil  # NULL before MPI 4.
    int (*Wait)(MpiRequest*, void*) noexcept nogil
    int (*Cancel)(MpiRequest*) noexcept nogil
    int (*Iprobe)(int, int, Handle, int*, void*) noexcept nogil
    int (*Initialized)(int*) noexcept nogil
    int (*Finalized)(int*) noexcept nogil
    int (*Finalize)() noexcept nogil
    int (*Abort)(Handle, int) noexcept nogil
    int (*Comm_create_keyval)(void*, DeleteAttribute, int*, void*) noexcept nogil
    int (*Comm_set_attr)(Handle, int, void*) noexcept nogil
    int (*Comm_size)(Handle, int*) noexcept nogil
    int (*Comm_group)(Handle, void*) noexcept nogil
    int (*Group_translate_ranks)(Handle, int, const int*, Handle, int*) noexcept nogil
    int (*Group_free)(void*) noexcept nogil
    Handle COMM_WORLD
    Handle BYTE
    Handle INT64_T
    Handle SUM
    int ANY_SOURCE
    int PROC_NULL
    char* yields_when_idle  # The library's own flag, or NULL.


cdef Library mpi


cdef void* module_of(MPI) except? NULL:
    """For `dlsym`. NULL is RTLD_DEFAULT, which is right when mpi4py is linked into the interpreter."""
    if not getattr(MPI, "__file__", None):
        return NULL
    path = os.fsencode(MPI.__file__)
    return dlopen(path, os.RTLD_LAZY | os.RTLD_NOLOAD)


cdef void* find(void* module, bytes name) except NULL:
    cdef void* function = dlsym(module, name)
    if function == NULL:
        raise OSError(f"the MPI library that mpi4py loaded has no {name.decode()}; ompi-py needs MPI 3")
    return function


cdef void* find_wrapped(void* module, bytes name) except NULL:
    """As the linker would for mpi4py, so that a preloaded PMPI tool sees the end of the job.

    The other calls pass such a tool by: they are not the program's, and the helper thread makes them too.
    """
    cdef void* function = dlsym(NULL, name)  # RTLD_DEFAULT
    return function if function != NULL else find(module, name)


def load(MPI, bint has_narrow_handles, size_t yield_flag) -> None:
    """Look up the calls and constants through the module `mpi4py.MPI`. MPI need not have started."""
    global handles_are_narrow
    handles_are_narrow = has_narrow_handles

    cdef void* module = module_of(MPI)
    mpi.Isend = <StartTransfer>find(module, b"MPI_Isend")
    mpi.Issend = <StartTransfer>find(module, b"MPI_Issend")
    mpi.Irecv = <StartTransfer>find(module, b"MPI_Irecv")
    (<void**>&mpi.Iallreduce)[0] = find(module, b"MPI_Iallreduce")
    (<void**>&mpi.Test)[0] = find(module, b"MPI_Test")
    (<void**>&mpi.Testany)[0] = find(module, b"MPI_Testany")
    (<void**>&mpi.Testsome)[0] = find(module, b"MPI_Testsome")
    (<void**>&mpi.Status_set_elements)[0] = find(module, b"MPI_Status_set_elements_x")
    (<void**>&mpi.Status_set_cancelled)[0] = find(module, b"MPI_Status_set_cancelled")
    (<void**>&mpi.Session_finalize)[0] = dlsym(module, b"MPI_Session_finalize")
    (<void**>&mpi.Wait)[0] = find(module, b"MPI_Wait")
    (<void**>&mpi.Cancel)[0] = find(module, b"MPI_Cancel")
    (<void**>&mpi.Iprobe)[0] = find(module, b"MPI_Iprobe")
    (<void**>&mpi.Initialized)[0] = find(module, b"MPI_Initialized")
    (<void**>&mpi.Finalized)[0] = find(module, b"MPI_Finalized")
    (<void**>&mpi.Comm_create_keyval)[0] = find(module, b"MPI_Comm_create_keyval")
    (<void**>&mpi.Comm_set_attr)[0] = find(module, b"MPI_Comm_set_attr")
    (<void**>&mpi.Comm_size)[0] = find(module, b"MPI_Comm_size")
    (<void**>&mpi.Comm_group)[0] = find(module, b"MPI_Comm_group")
    (<void**>&mpi.Group_translate_ranks)[0] = find(module, b"MPI_Group_translate_ranks")
    (<void**>&mpi.Group_free)[0] = find(module, b"MPI_Group_free")
    (<void**>&mpi.Abort)[0] = find_wrapped(module, b"MPI_Abort")
    mpi.COMM_WORLD = handle_of(MPI.COMM_WORLD)
    mpi.BYTE = handle_of(MPI.BYTE)
    mpi.INT64_T = handle_of(MPI.INT64_T)
    mpi.SUM = handle_of(MPI.SUM)
    mpi.ANY_SOURCE = MPI.ANY_SOURCE
    mpi.PROC_NULL = MPI.PROC_NULL
    mpi.yields_when_idle = <char*>yield_flag
    (<void**>&mpi.Finalize)[0] = find_wrapped(module, b"MPI_Finalize")  # Last: it marks the table as whole.


cdef Handle handle_of(object mpi_object) except? 0:
    """The handle as `read_handle` gives it."""
    cdef Handle handle = mpi_object.handle
    return <Handle><int>handle if handles_are_narrow else handle


cdef int mpi_set_status(void* status, int64_t size, bint is_cancelled) noexcept nogil:
    return mpi.Status_set_elements(status, mpi.BYTE, size) or mpi.Status_set_cancelled(status, is_cancelled)


cdef int mpi_isend(
    const void* data, int size, int rank, int tag, Handle comm, MpiRequest* request
) noexcept nogil:
    return mpi.Isend(data, size, mpi.BYTE, rank, tag, comm, request)


cdef int mpi_issend(
    const void* data, int size, int rank, int tag, Handle comm, MpiRequest* request
) noexcept nogil:
    return mpi.Issend(data, size, mpi.BYTE, rank, tag, comm, request)


cdef int mpi_irecv(void* data, int size, int rank, int tag, Handle comm, MpiRequest* request) noexcept nogil:
    return mpi.Irecv(data, size, mpi.BYTE, rank, tag, comm, request)


cdef int mpi_irecv_any(void* data, int size, int tag, Handle comm, MpiRequest* request) noexcept nogil:
    return mpi.Irecv(data, size, mpi.BYTE, mpi.ANY_SOURCE, tag, comm, request)


cdef int mpi_start_nothing(Handle comm, MpiRequest* request) noexcept nogil:
    """A request that is complete from the start."""
    return mpi.Irecv(NULL, 0, mpi.BYTE, mpi.PROC_NULL, 0, comm, request)


cdef int mpi_isum(
    const int64_t* terms, int64_t* sums, int count, Handle comm, MpiRequest* request
) noexcept nogil:
    return mpi.Iallreduce(terms, sums, count, mpi.INT64_T, mpi.SUM, comm, request)


cdef int mpi_test(MpiRequest* request, bint* done) noexcept nogil:
    cdef MpiStatus status
    return mpi.Test(request, <int*>done, &status)


cdef int mpi_test_any(int count, void* handles, int* index) noexcept nogil:
    """`index` is negative if none is complete."""
    cdef MpiStatus status
    cdef int is_done = 0
    return mpi.Testany(count, handles, index, &is_done, &status)


cdef int mpi_test_some(
    int count, void* handles, int* done_count, int* indices, void* statuses
) noexcept nogil:
    cdef int error = mpi.Testsome(count, handles, done_count, indices, statuses)
    done_count[0] = max(done_count[0], 0)  # MPI_UNDEFINED is negative.
    return error


cdef int mpi_set_key(Handle comm, int key) noexcept nogil:
    return mpi.Comm_set_attr(comm, key, <void*>1)


cdef int mpi_size(Handle comm, int* size) noexcept nogil:
    return mpi.Comm_size(comm, size)


cdef int mpi_translate_ranks(Handle comm, int size, const int* ranks, Handle group, int* to) noexcept nogil:
    cdef Handle own_group = 0
    cdef int error = mpi.Comm_group(comm, &own_group)
    if error:
        return error
    error = mpi.Group_translate_ranks(read_handle(&own_group), size, ranks, group, to)
    return mpi.Group_free(&own_group) or error


cdef int mpi_withdraw(MpiRequest* request) noexcept nogil:
    """Cancel a receive and wait until MPI has let go of its buffer."""
    cdef MpiStatus status
    return mpi.Cancel(request) or mpi.Wait(request, &status)


cdef extern from "<pthread.h>" nogil:
    unsigned long pthread_self()


cdef uint32_t is_reserved = False, pokes = 0
cdef unsigned long finalizer


cdef void reserve_mpi() noexcept nogil:
    """This thread is about to finalize MPI. A daemon thread may be in a call of ours, and must stay out."""
    global finalizer
    finalizer = pthread_self()
    store_release(&is_reserved, True)
    full_fence()  # Pairs with the count in `mpi_poke`, and with the taking of btl mpi's turn.
    while load_acquire(&pokes):
        sched_yield()


cdef bint is_shut_out() noexcept nogil:
    return load_acquire(&is_reserved) and finalizer != pthread_self()


cdef inline void probe_without_yielding(Handle comm, int turns) noexcept nogil:
    """The caller may have work to do. Another thread's poll meanwhile at worst yields, or fails to, once."""
    cdef MpiStatus status
    cdef int found = 0, _turn
    cdef bint would_yield = mpi.yields_when_idle != NULL and mpi.yields_when_idle[0]
    if would_yield:
        mpi.yields_when_idle[0] = False
    for _turn in range(turns):
        mpi.Iprobe(mpi.ANY_SOURCE, POKE_TAG, comm, &found, &status)
    if would_yield:
        mpi.yields_when_idle[0] = True


cdef void mpi_poke(Handle comm, int turns) noexcept nogil:
    """Give the library so many turns, with neither the GIL nor an engine lock."""
    if is_shut_out():
        return
    fetch_add(&pokes, 1)
    full_fence()
    if not is_shut_out():
        probe_without_yielding(comm, turns)
    fetch_add(&pokes, <uint32_t>-1)


cdef bint mpi_is_finalized() noexcept nogil:
    cdef int finished = 0
    mpi.Finalized(&finished)
    return finished


cdef int mpi_close_session(Handle session) noexcept nogil:
    cdef int narrow = <int>session
    return mpi.Session_finalize(<void*>&narrow if handles_are_narrow else <void*>&session)


cdef bint mpi_is_running() noexcept nogil:
    cdef int started = 0
    if mpi.Finalize != NULL:
        mpi.Initialized(&started)
    return started and not mpi_is_finalized()


cdef int mpi_finalize_if_running() noexcept nogil:
    return mpi.Finalize() if mpi_is_running() else 0


cdef void mpi_abort_if_running(int status) noexcept nogil:
    if mpi_is_running():
        mpi.Abort(mpi.COMM_WORLD, status)


cdef int copy_no_attribute(
    Handle comm, int key, void* state, void* value, void* copy, int* copied
) noexcept nogil:
    copied[0] = 0
    return 0


cdef int run_hook(Handle comm, int key, void* hook, void* state) noexcept nogil:
    (<Hook>hook)()
    return 0


cdef int call_when_freed(object comm, Hook hook) except -1:
    """Have MPI call `hook` as it frees the communicator, even after the interpreter has gone."""
    cdef Handle handle = handle_of(comm)
    cdef int key = 0, error
    with nogil:
        error = mpi.Comm_create_keyval(<void*>copy_no_attribute, run_hook, &key, NULL)
        if error == 0:
            error = mpi.Comm_set_attr(handle, key, <void*>hook)
    if error:
        raise OSError(f"MPI would not set an attribute on a communicator (error code {error})")
    return 0


cdef int copy_attribute(
    Handle comm, int key, void* state, void* value, void* copy, int* copied
) noexcept nogil:
    (<void**>copy)[0] = value
    copied[0] = 1
    return 0


cdef int run_handle_hook(Handle comm, int key, void* value, void* hook) noexcept nogil:
    (<HandleHook>hook)(<Handle><int>comm if handles_are_narrow else comm)
    return 0


cdef int create_inherited_key(HandleHook when_freed) except? -1:
    """A key for an attribute of communicators that their duplicates inherit."""
    cdef int key = 0, error
    with nogil:
        error = mpi.Comm_create_keyval(<void*>copy_attribute, run_handle_hook, &key, <void*>when_freed)
    if error:
        raise OSError(f"MPI would not create a key for attributes (error code {error})")
    return key


cdef void* address_in_library() noexcept:
    return <void*>mpi.Isend
