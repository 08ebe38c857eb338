"""What the inline functions of `capi` call. Each describes its pointers to `core`, which does the rest.

Importing an extension must not start MPI, so `core` is loaded by the first call.
"""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc

from ompi_py.compat.cpython_gil cimport halt_if_python_is_ending
from ompi_py.compiled cimport call as methods
from ompi_py.compiled.argument cimport ABSENT, DONE, HAS_SHAPE, IS_WRITABLE, NONE, SIGNED, TUPLE, Argument
from ompi_py.compiled.argument cimport CallStatus, set_array, set_item, set_number, set_object
from ompi_py.compiled.c_types cimport SIGNED_INTEGER, SIZE_BITS
from ompi_py.compiled.call cimport Call, Entry, starts_request
from ompi_py.compiled.failures cimport keep_error, set_error


cdef struct Described:
    # What the Argument of a buffer points to.
    Py_ssize_t axis[2]
    Argument parts[2]
    Argument numbers[2]


cdef object BadValue = ValueError, NoMemory = MemoryError
cdef Entry enter = load_and_enter


cdef CallStatus load() noexcept with gil:
    global enter
    try:
        from ompi_py.runtime.library import load_mpi

        load_mpi()
        from ompi_py.compiled import core
    except BaseException as error:
        return keep_error(error, False, False)
    enter = <Entry><uintptr_t>core.ENTRY
    return DONE


cdef CallStatus load_and_enter(const Call* call) noexcept nogil:
    halt_if_python_is_ending()
    cdef CallStatus status = load()
    return enter(call) if status == DONE else status


cdef int fail() noexcept nogil:
    set_error()
    return FAILURE


cdef int refuse(object kind, const char* problem, Py_ssize_t number) noexcept nogil:
    halt_if_python_is_ending()
    with gil:
        keep_error(kind(problem.decode() % number), False, False)
    return fail()


cdef inline int method_of(Name name) noexcept nogil:
    """The two enums run alike, but for the methods that `capi` lacks."""
    if name <= GET_SIZE:
        return name
    if name <= FREE:
        return <int>name - <int>WAIT + <int>methods.Wait
    return <int>name - <int>WAITALL + <int>methods.Waitall


cdef inline void set_choice(Argument* argument, int number) noexcept nogil:
    set_number(argument, ABSENT if number == ANY else SIGNED, <int64_t>number)


cdef inline bint is_possible(const Buffer* buffer) noexcept nogil:
    return buffer == NULL or 0 <= buffer.count <= PY_SSIZE_T_MAX // SIZE_BITS


cdef inline void set_buffer(Argument* argument, const Buffer* buffer, Described* room) noexcept nogil:
    if buffer == NULL or buffer.dtype == 0:
        argument.kind = NONE
        return
    set_array(argument, buffer.dtype, buffer.data, buffer.count)
    if buffer.stride != 1 and buffer.count > 1:
        room.axis[0], room.axis[1] = buffer.count, buffer.stride * argument.item_size
        argument.flags, argument.axes, argument.shape = IS_WRITABLE | HAS_SHAPE, 1, room.axis


cdef inline void set_vector(
    Argument* argument, const Buffer* buffer, int size, Described* room
) noexcept nogil:
    """As `(array, (counts, displs))`."""
    if buffer == NULL or buffer.counts == NULL:
        set_buffer(argument, buffer, room)
        return
    set_buffer(&room.parts[0], buffer, room)
    set_array(&room.numbers[0], SIGNED_INTEGER | sizeof(int), buffer.counts, size)
    set_array(&room.numbers[1], SIGNED_INTEGER | sizeof(int), buffer.displs, size)
    argument.kind, argument.count, argument.address = TUPLE, 2, <char*>room.parts
    room.parts[1].kind, room.parts[1].count, room.parts[1].address = TUPLE, 2, <char*>room.numbers


cdef inline void begin(Call* call, Name name, object comm, int64_t* results, Status* status) noexcept nogil:
    call.method, call.results = method_of(name), results
    set_object(&call.receiver, comm)
    set_item(&call.status, 0, status)


cdef inline int refuse_counts(const Buffer* one, const Buffer* other) noexcept nogil:
    return refuse(BadValue, "message: impossible count %d", other.count if is_possible(one) else one.count)


cdef int64_t on_buffer(
    Name name, object comm, const Buffer* buf, int peer, int tag, Status* status
) noexcept nogil:
    """Also for the calls that have no buffer."""
    cdef Call call
    cdef Described room
    cdef int64_t result = 0
    if not is_possible(buf):
        return refuse_counts(buf, NULL)
    begin(&call, name, comm, &result, status)
    set_buffer(&call.sendbuf, buf, &room)
    set_number(&call.dest, SIGNED, <int64_t>peer)
    set_choice(&call.source, peer)
    set_choice(&call.sendtag, tag)
    if tag == ANY and name != RECV and name != IRECV:
        call.sendtag.kind = SIGNED
    if starts_request(call.method):
        call.owner.owned = NULL
    return result if enter(&call) == DONE else fail()


cdef int sendrecv(
    object comm, const Buffer* sendbuf, int dest, int sendtag, const Buffer* recvbuf, int source, int recvtag,
    Status* status
) noexcept nogil:
    cdef Call call
    cdef Described sent, received
    if not (is_possible(sendbuf) and is_possible(recvbuf)):
        return refuse_counts(sendbuf, recvbuf)
    begin(&call, SENDRECV, comm, NULL, status)
    set_buffer(&call.sendbuf, sendbuf, &sent)
    set_number(&call.dest, SIGNED, <int64_t>dest)
    set_number(&call.sendtag, SIGNED, <int64_t>sendtag)
    set_buffer(&call.recvbuf, recvbuf, &received)
    set_choice(&call.source, source)
    set_choice(&call.recvtag, recvtag)
    return 0 if enter(&call) == DONE else fail()


cdef int collective(
    Name name, object comm, const Buffer* sendbuf, const Buffer* recvbuf, object op, int root
) noexcept nogil:
    cdef Call call
    cdef Described sent, received
    if not (is_possible(sendbuf) and is_possible(recvbuf)):
        return refuse_counts(sendbuf, recvbuf)
    cdef bint has_counts = sendbuf.counts != NULL or recvbuf.counts != NULL
    cdef int size = on_buffer(GET_SIZE, comm, NULL, 0, 0, NULL) if has_counts else 0
    if size == FAILURE:
        return FAILURE
    begin(&call, name, comm, NULL, NULL)
    if name == REDUCE_SCATTER:
        set_buffer(&call.sendbuf, sendbuf, &sent)
        set_array(&call.source, SIGNED_INTEGER | sizeof(int), sendbuf.counts, max(size, 1))
    else:
        set_vector(&call.sendbuf, sendbuf, size, &sent)
    set_vector(&call.recvbuf, recvbuf, size, &received)
    set_number(&call.dest, SIGNED, <int64_t>root)
    set_object(&call.op, op)
    if op is None:
        call.op.kind = ABSENT
    return 0 if enter(&call) == DONE else fail()


cdef int on_some(Call* call, int* indices) noexcept nogil:
    cdef int64_t index
    call.results = <int64_t*>malloc((call.request_count + 1) * sizeof(int64_t))
    if call.results == NULL:
        return refuse(NoMemory, "no memory for %d indices", call.request_count)
    cdef int found = call.results[0] if enter(call) == DONE else fail()
    for index in range(found):
        indices[index] = call.results[1 + index]
    free(call.results)
    return found


cdef int on_requests(Name name, int64_t* requests, int count, int* indices, Status* status) noexcept nogil:
    cdef Call call
    cdef int64_t results[2]
    if count < 0:
        return refuse(BadValue, "the count of requests, %d, is negative", count)
    results[0] = 0
    begin(&call, name, None, results, status)
    call.requests, call.request_count = requests, count
    if name >= WAITSOME:
        return on_some(&call, indices)
    if enter(&call) != DONE:
        return fail()
    if name != TESTANY:
        return max(results[0], <int64_t>UNDEFINED)
    indices[0] = max(results[0], <int64_t>UNDEFINED)
    return results[1]
