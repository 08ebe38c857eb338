"""Users' extensions are linked to these by name, so none may change. This file cimports nothing of ours.

They are not fused and have no optional arguments, since each version of Cython exports those in its own way.
On failure they set an exception and return -1, which the functions of `capi` hand on as it is. A `dtype`
is one of ompi_py/compiled/c_types.pxd.
"""

from libc.stdint cimport uint64_t


cdef enum Update:
    FETCH
    SWAP
    COMPARE_SWAP
    INC
    ADD
    AND
    OR
    XOR


cdef int count_pes(bint before_us) noexcept nogil
cdef int order(bint completes, object ctx) noexcept nogil
cdef int meet(const char* name, bint completes, object team) noexcept nogil
cdef int transfer(
    bint is_put, int dtype, void* target, const void* source, int pe, Py_ssize_t size, object ctx
) noexcept nogil
cdef int put_item(int dtype, void* target, const void* value, int pe, object ctx) noexcept nogil
cdef int get_item(int dtype, void* fetch, const void* source, int pe, object ctx) noexcept nogil
cdef int update(
    const char* name, Update how, int dtype, void* fetch, const void* word, const void* cond,
    const void* value, int pe, object ctx
) noexcept nogil
cdef int put_signal(
    int dtype, void* target, const void* source, int pe, object signal, uint64_t value, int sigop,
    Py_ssize_t size, object ctx
) noexcept nogil
cdef int update_signal(bint adds, object signal, uint64_t value, int pe, object ctx) noexcept nogil
cdef uint64_t read_signal(bint waits, object signal, int cmp, uint64_t value) noexcept nogil
cdef int watch(bint waits, int dtype, const void* ivar, int cmp, const void* value) noexcept nogil
cdef int broadcast(
    int dtype, void* target, const void* source, int root, Py_ssize_t size, object team
) noexcept nogil
cdef int reduce(
    const char* name, int dtype, void* target, const void* source, Py_ssize_t size, object team
) noexcept nogil
cdef int transfer_nbi(
    bint is_put, int dtype, void* target, const void* source, int pe, Py_ssize_t size, object ctx
) noexcept nogil
cdef int update_nbi(
    const char* name, Update how, int dtype, void* fetch, const void* word, const void* cond,
    const void* value, int pe, object ctx
) noexcept nogil
cdef int put_signal_nbi(
    int dtype, void* target, const void* source, int pe, object signal, uint64_t value, int sigop,
    Py_ssize_t size, object ctx
) noexcept nogil
