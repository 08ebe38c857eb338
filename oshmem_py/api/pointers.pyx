"""What the inline functions of `capi` call. Each describes its pointers to `core`, which does the rest."""

from cpython.object cimport PyObject, PyTypeObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport int64_t
from libc.string cimport strcspn
cimport numpy as cnp

from ompi_py.compiled.argument cimport ABSENT, SIGNED, TEXT, UNSIGNED, CallStatus, set_array, set_item
from ompi_py.compiled.argument cimport set_number, set_object
from ompi_py.compiled.c_types cimport SIGNED_INTEGER, SIZE_BITS
from ompi_py.compiled.failures cimport set_if_failed as end
from oshmem_py.args.checks cimport INCREMENT
from oshmem_py.atomic cimport cpu
from oshmem_py.compiled cimport core
from oshmem_py.compiled.call cimport CALL_VERSION, Call
from oshmem_py.runtime.owners cimport Owner

cnp.import_array()

cdef PyTypeObject* array_type = <PyTypeObject*>cnp.ndarray

ctypedef CallStatus (*Function)(const Call* call) noexcept nogil

cdef int AMOS[8]  # By Update.
AMOS[:] = [cpu.FETCH, cpu.SWAP, cpu.COMPARE_SWAP, INCREMENT, cpu.ADD, cpu.AND, cpu.OR, cpu.XOR]


cdef inline void begin(Call* call, const char* name, int pe, object ctx) noexcept nogil:
    call.version = CALL_VERSION
    call.name, call.result.kind = name, ABSENT
    set_number(&call.pe, SIGNED, <int64_t>pe)
    set_object(&call.ctx, ctx)


cdef inline void set_arrays(
    Call* call, int dtype, void* target, const void* source, Py_ssize_t size
) noexcept nogil:
    cdef size_t count = size if 0 <= size <= PY_SSIZE_T_MAX // SIZE_BITS else 0
    set_array(&call.target, dtype, target, count)
    set_array(&call.source, dtype, source, count)
    set_number(&call.size, SIGNED, size)


cdef inline int answer(Function function, Call* call) noexcept nogil:
    cdef int result = 0
    set_item(&call.result, SIGNED_INTEGER | sizeof(int), &result)
    return end(function(call)) or result


cdef int count_pes(bint before_us) noexcept nogil:
    cdef Call call
    begin(&call, "my_pe" if before_us else "n_pes", 0, None)
    return answer(core.my_pe if before_us else core.n_pes, &call)


cdef int order(bint completes, object ctx) noexcept nogil:
    cdef Call call
    begin(&call, "quiet" if completes else "fence", 0, ctx)
    return end(core.quiet(&call) if completes else core.fence(&call))


cdef int meet(const char* name, bint completes, object team) noexcept nogil:
    cdef Call call
    begin(&call, name, 0, team)
    return end(core.barrier(&call) if completes else core.sync(&call))


cdef int transfer(
    bint is_put, int dtype, void* target, const void* source, int pe, Py_ssize_t size, object ctx
) noexcept nogil:
    cdef Call call
    begin(&call, "put" if is_put else "get", pe, ctx)
    set_arrays(&call, dtype, target, source, size)
    return end(core.put(&call) if is_put else core.get(&call))


cdef int transfer_nbi(
    bint is_put, int dtype, void* target, const void* source, int pe, Py_ssize_t size, object ctx
) noexcept nogil:
    cdef Call call
    begin(&call, "put_nbi" if is_put else "get_nbi", pe, ctx)
    set_arrays(&call, dtype, target, source, size)
    call.owner = Owner(NULL, NULL, NULL)
    return end(core.put_nbi(&call) if is_put else core.get_nbi(&call))


cdef int put_item(int dtype, void* target, const void* value, int pe, object ctx) noexcept nogil:
    cdef Call call
    begin(&call, "p", pe, ctx)
    set_array(&call.target, dtype, target, 1)
    set_item(&call.value, dtype, value)
    return end(core.p(&call))


cdef int get_item(int dtype, void* fetch, const void* source, int pe, object ctx) noexcept nogil:
    cdef Call call
    cdef double complex unwanted
    begin(&call, "g", pe, ctx)
    set_array(&call.source, dtype, source, 1)
    set_item(&call.result, dtype, <void*>&unwanted if fetch == NULL else fetch)
    return end(core.g(&call))


cdef inline void set_operands(
    Call* call, Update how, int dtype, const void* word, const void* cond, const void* value
) noexcept nogil:
    set_array(&call.source if how == FETCH else &call.target, dtype, word, 1)
    set_item(&call.cond, dtype, cond)
    set_item(&call.value, dtype, value)


cdef int update(
    const char* name, Update how, int dtype, void* fetch, const void* word, const void* cond,
    const void* value, int pe, object ctx
) noexcept nogil:
    cdef Call call
    begin(&call, name, pe, ctx)
    set_operands(&call, how, dtype, word, cond, value)
    set_item(&call.result, dtype, fetch)
    call.fetch.kind = ABSENT
    return end(core.atomic(&call, AMOS[<int>how]))


cdef int update_nbi(
    const char* name, Update how, int dtype, void* fetch, const void* word, const void* cond,
    const void* value, int pe, object ctx
) noexcept nogil:
    cdef Call call
    begin(&call, name, pe, ctx)
    set_operands(&call, how, dtype, word, cond, value)
    set_array(&call.fetch, dtype, fetch, 1)
    call.owner = Owner(NULL, NULL, NULL)
    return end(core.atomic(&call, AMOS[<int>how]))


cdef inline bint is_one_word(object signal) noexcept nogil:
    """An element of an array, which can be a signal too."""
    if (<PyObject*>signal).ob_type != array_type:
        return False
    return (
        cnp.PyArray_TYPE(<cnp.ndarray>signal) == cnp.NPY_UINT64 and cnp.PyArray_ISBEHAVED(<cnp.ndarray>signal)
        and cnp.PyArray_NDIM(<cnp.ndarray>signal) == 1 and cnp.PyArray_DIM(<cnp.ndarray>signal, 0) == 1
    )


cdef inline void set_signal(Call* call, object signal, uint64_t value, int op) noexcept nogil:
    if is_one_word(signal):
        set_array(&call.signal, sizeof(uint64_t), cnp.PyArray_DATA(<cnp.ndarray>signal), 1)
    else:
        set_object(&call.signal, signal)
    set_number(&call.value, UNSIGNED, value)
    set_number(&call.op, SIGNED, <int64_t>op)


cdef int put_signal(
    int dtype, void* target, const void* source, int pe, object signal, uint64_t value, int sigop,
    Py_ssize_t size, object ctx
) noexcept nogil:
    cdef Call call
    begin(&call, "put_signal", pe, ctx)
    set_arrays(&call, dtype, target, source, size)
    set_signal(&call, signal, value, sigop)
    return end(core.put_signal(&call))


cdef int put_signal_nbi(
    int dtype, void* target, const void* source, int pe, object signal, uint64_t value, int sigop,
    Py_ssize_t size, object ctx
) noexcept nogil:
    cdef Call call
    begin(&call, "put_signal_nbi", pe, ctx)
    set_arrays(&call, dtype, target, source, size)
    set_signal(&call, signal, value, sigop)
    call.owner = Owner(NULL, NULL, NULL)
    return end(core.put_signal_nbi(&call))


cdef int update_signal(bint adds, object signal, uint64_t value, int pe, object ctx) noexcept nogil:
    cdef Call call
    begin(&call, "signal_add" if adds else "signal_set", pe, ctx)
    set_signal(&call, signal, value, 0)
    return end(core.update_signal(&call, cpu.ADD if adds else cpu.SWAP))


cdef uint64_t read_signal(bint waits, object signal, int cmp, uint64_t value) noexcept nogil:
    cdef Call call
    cdef uint64_t seen = 0
    begin(&call, "signal_wait_until" if waits else "signal_fetch", 0, None)
    set_signal(&call, signal, value, cmp)
    set_item(&call.result, sizeof(seen), &seen)
    return <uint64_t>-1 if end(core.signal_wait_until(&call) if waits else core.signal_fetch(&call)) else seen


cdef int watch(bint waits, int dtype, const void* ivar, int cmp, const void* value) noexcept nogil:
    cdef Call call
    begin(&call, "wait_until" if waits else "test", 0, None)
    set_array(&call.target, dtype, ivar, 1)
    set_number(&call.op, SIGNED, <int64_t>cmp)
    set_item(&call.value, dtype, value)
    return answer(core.wait_until if waits else core.test, &call)


cdef int broadcast(
    int dtype, void* target, const void* source, int root, Py_ssize_t size, object team
) noexcept nogil:
    cdef Call call
    begin(&call, "broadcast", root, team)
    set_arrays(&call, dtype, target, source, size)
    return end(core.broadcast(&call))


cdef int reduce(
    const char* name, int dtype, void* target, const void* source, Py_ssize_t size, object team
) noexcept nogil:
    cdef Call call
    begin(&call, name, 0, team)
    set_arrays(&call, dtype, target, source, size)
    call.op.kind, call.op.address, call.op.count, call.op.item_size = TEXT, <char*>name, strcspn(name, "_"), 1
    return end(core.reduce(&call))
