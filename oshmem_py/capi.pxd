"""OpenSHMEM for Cython: `from oshmem_py cimport capi`.

The calls are those of `oshmem_py.shmem`, with pointers for its arrays. They work with or without the GIL, and
raise what it raises. An extension needs no header, library or compiler option.
"""

from libc.stdint cimport uint64_t

from ompi_py.compiled.c_types cimport dtype_of as _dtype
from ompi_py.compiled.c_types cimport element, flag, integer, integral, real, word
from oshmem_py.api cimport pointers as _api


cdef enum:
    CMP_EQ = 1
    CMP_NE = 2
    CMP_GT = 3
    CMP_LE = 4
    CMP_LT = 5
    CMP_GE = 6
    SIGNAL_SET = 1
    SIGNAL_ADD = 2


cdef inline int my_pe() except -1 nogil:
    return _api.count_pes(True)


cdef inline int n_pes() except -1 nogil:
    return _api.count_pes(False)


# `size` counts elements. A result goes to `fetch`, since Cython cannot both return a fused type and raise
# without taking the GIL.

cdef inline int put(
    element* target, const element* source, int pe, Py_ssize_t size, object ctx=None
) except -1 nogil:
    return _api.transfer(True, _dtype(target), target, source, pe, size, ctx)


cdef inline int get(
    element* target, const element* source, int pe, Py_ssize_t size, object ctx=None
) except -1 nogil:
    return _api.transfer(False, _dtype(target), target, source, pe, size, ctx)


cdef inline int p(element* target, element value, int pe, object ctx=None) except -1 nogil:
    return _api.put_item(_dtype(target), target, &value, pe, ctx)


cdef inline int g(element* fetch, const element* source, int pe, object ctx=None) except -1 nogil:
    return _api.get_item(_dtype(fetch), fetch, source, pe, ctx)


cdef inline int fence(object ctx=None) except -1 nogil:
    return _api.order(False, ctx)


cdef inline int quiet(object ctx=None) except -1 nogil:
    return _api.order(True, ctx)


cdef inline int atomic_fetch(word* fetch, const word* source, int pe, object ctx=None) except -1 nogil:
    return _api.update("atomic_fetch", _api.FETCH, _dtype(fetch), fetch, source, NULL, NULL, pe, ctx)


cdef inline int atomic_set(word* target, word value, int pe, object ctx=None) except -1 nogil:
    return _api.update("atomic_set", _api.SWAP, _dtype(target), NULL, target, NULL, &value, pe, ctx)


cdef inline int atomic_swap(word* fetch, word* target, word value, int pe, object ctx=None) except -1 nogil:
    return _api.update("atomic_swap", _api.SWAP, _dtype(target), fetch, target, NULL, &value, pe, ctx)


cdef inline int atomic_compare_swap(
    integer* fetch, integer* target, integer cond, integer value, int pe, object ctx=None
) except -1 nogil:
    return _api.update(
        "atomic_compare_swap", _api.COMPARE_SWAP, _dtype(target), fetch, target, &cond, &value, pe, ctx
    )


cdef inline int atomic_inc(integer* target, int pe, object ctx=None) except -1 nogil:
    return _api.update("atomic_inc", _api.INC, _dtype(target), NULL, target, NULL, NULL, pe, ctx)


cdef inline int atomic_fetch_inc(integer* fetch, integer* target, int pe, object ctx=None) except -1 nogil:
    return _api.update("atomic_fetch_inc", _api.INC, _dtype(target), fetch, target, NULL, NULL, pe, ctx)


cdef inline int atomic_add(integer* target, integer value, int pe, object ctx=None) except -1 nogil:
    return _api.update("atomic_add", _api.ADD, _dtype(target), NULL, target, NULL, &value, pe, ctx)


cdef inline int atomic_fetch_add(
    integer* fetch, integer* target, integer value, int pe, object ctx=None
) except -1 nogil:
    return _api.update("atomic_fetch_add", _api.ADD, _dtype(target), fetch, target, NULL, &value, pe, ctx)


cdef inline int atomic_and(integer* target, integer value, int pe, object ctx=None) except -1 nogil:
    return _api.update("atomic_and", _api.AND, _dtype(target), NULL, target, NULL, &value, pe, ctx)


cdef inline int atomic_fetch_and(
    integer* fetch, integer* target, integer value, int pe, object ctx=None
) except -1 nogil:
    return _api.update("atomic_fetch_and", _api.AND, _dtype(target), fetch, target, NULL, &value, pe, ctx)


cdef inline int atomic_or(integer* target, integer value, int pe, object ctx=None) except -1 nogil:
    return _api.update("atomic_or", _api.OR, _dtype(target), NULL, target, NULL, &value, pe, ctx)


cdef inline int atomic_fetch_or(
    integer* fetch, integer* target, integer value, int pe, object ctx=None
) except -1 nogil:
    return _api.update("atomic_fetch_or", _api.OR, _dtype(target), fetch, target, NULL, &value, pe, ctx)


cdef inline int atomic_xor(integer* target, integer value, int pe, object ctx=None) except -1 nogil:
    return _api.update("atomic_xor", _api.XOR, _dtype(target), NULL, target, NULL, &value, pe, ctx)


cdef inline int atomic_fetch_xor(
    integer* fetch, integer* target, integer value, int pe, object ctx=None
) except -1 nogil:
    return _api.update("atomic_fetch_xor", _api.XOR, _dtype(target), fetch, target, NULL, &value, pe, ctx)


# `signal` is what shmem.new_signal() returned, or a symmetric array of one uint64.

cdef inline int put_signal(
    element* target, const element* source, int pe, object signal, uint64_t value, int sigop,
    Py_ssize_t size, object ctx=None
) except -1 nogil:
    return _api.put_signal(_dtype(target), target, source, pe, signal, value, sigop, size, ctx)


cdef inline int signal_set(object signal, uint64_t value, int pe, object ctx=None) except -1 nogil:
    return _api.update_signal(False, signal, value, pe, ctx)


cdef inline int signal_add(object signal, uint64_t value, int pe, object ctx=None) except -1 nogil:
    return _api.update_signal(True, signal, value, pe, ctx)


cdef inline uint64_t signal_fetch(object signal) except? -1 nogil:
    return _api.read_signal(False, signal, 0, 0)


cdef inline uint64_t signal_wait_until(object signal, int cmp, uint64_t value) except? -1 nogil:
    return _api.read_signal(True, signal, cmp, value)


# These go on until the next quiet. As in C, their local memory has to last until then.

cdef inline int put_nbi(
    element* target, const element* source, int pe, Py_ssize_t size, object ctx=None
) except -1 nogil:
    return _api.transfer_nbi(True, _dtype(target), target, source, pe, size, ctx)


cdef inline int get_nbi(
    element* target, const element* source, int pe, Py_ssize_t size, object ctx=None
) except -1 nogil:
    return _api.transfer_nbi(False, _dtype(target), target, source, pe, size, ctx)


cdef inline int put_signal_nbi(
    element* target, const element* source, int pe, object signal, uint64_t value, int sigop,
    Py_ssize_t size, object ctx=None
) except -1 nogil:
    return _api.put_signal_nbi(_dtype(target), target, source, pe, signal, value, sigop, size, ctx)


cdef inline int atomic_fetch_nbi(
    word* fetch, const word* source, int pe, object ctx=None
) except -1 nogil:
    return _api.update_nbi(
        "atomic_fetch_nbi", _api.FETCH, _dtype(fetch), fetch, source, NULL, NULL, pe, ctx
    )


cdef inline int atomic_swap_nbi(
    word* fetch, word* target, word value, int pe, object ctx=None
) except -1 nogil:
    return _api.update_nbi(
        "atomic_swap_nbi", _api.SWAP, _dtype(fetch), fetch, target, NULL, &value, pe, ctx
    )


cdef inline int atomic_compare_swap_nbi(
    integer* fetch, integer* target, integer cond, integer value, int pe, object ctx=None
) except -1 nogil:
    return _api.update_nbi(
        "atomic_compare_swap_nbi", _api.COMPARE_SWAP, _dtype(fetch), fetch, target, &cond, &value, pe, ctx
    )


cdef inline int atomic_fetch_inc_nbi(
    integer* fetch, integer* target, int pe, object ctx=None
) except -1 nogil:
    return _api.update_nbi(
        "atomic_fetch_inc_nbi", _api.INC, _dtype(fetch), fetch, target, NULL, NULL, pe, ctx
    )


cdef inline int atomic_fetch_add_nbi(
    integer* fetch, integer* target, integer value, int pe, object ctx=None
) except -1 nogil:
    return _api.update_nbi(
        "atomic_fetch_add_nbi", _api.ADD, _dtype(fetch), fetch, target, NULL, &value, pe, ctx
    )


cdef inline int atomic_fetch_and_nbi(
    integer* fetch, integer* target, integer value, int pe, object ctx=None
) except -1 nogil:
    return _api.update_nbi(
        "atomic_fetch_and_nbi", _api.AND, _dtype(fetch), fetch, target, NULL, &value, pe, ctx
    )


cdef inline int atomic_fetch_or_nbi(
    integer* fetch, integer* target, integer value, int pe, object ctx=None
) except -1 nogil:
    return _api.update_nbi(
        "atomic_fetch_or_nbi", _api.OR, _dtype(fetch), fetch, target, NULL, &value, pe, ctx
    )


cdef inline int atomic_fetch_xor_nbi(
    integer* fetch, integer* target, integer value, int pe, object ctx=None
) except -1 nogil:
    return _api.update_nbi(
        "atomic_fetch_xor_nbi", _api.XOR, _dtype(fetch), fetch, target, NULL, &value, pe, ctx
    )


cdef inline int wait_until(const flag* ivar, int cmp, flag value) except -1 nogil:
    return _api.watch(True, _dtype(&value), ivar, cmp, &value)


cdef inline bint test(const flag* ivar, int cmp, flag value) except -1 nogil:
    return _api.watch(False, _dtype(&value), ivar, cmp, &value)


cdef inline int barrier_all() except -1 nogil:
    return _api.meet("barrier_all", True, None)


cdef inline int sync_all() except -1 nogil:
    return _api.meet("sync_all", False, None)


cdef inline int sync(object team=None) except -1 nogil:
    return _api.meet("sync", False, team)


cdef inline int broadcast(
    element* target, const element* source, int root, Py_ssize_t size, object team=None
) except -1 nogil:
    return _api.broadcast(_dtype(target), target, source, root, size, team)


cdef inline int sum_reduce(
    element* target, const element* source, Py_ssize_t size, object team=None
) except -1 nogil:
    return _api.reduce("sum_reduce", _dtype(target), target, source, size, team)


cdef inline int prod_reduce(
    element* target, const element* source, Py_ssize_t size, object team=None
) except -1 nogil:
    return _api.reduce("prod_reduce", _dtype(target), target, source, size, team)


cdef inline int max_reduce(
    real* target, const real* source, Py_ssize_t size, object team=None
) except -1 nogil:
    return _api.reduce("max_reduce", _dtype(target), target, source, size, team)


cdef inline int min_reduce(
    real* target, const real* source, Py_ssize_t size, object team=None
) except -1 nogil:
    return _api.reduce("min_reduce", _dtype(target), target, source, size, team)


cdef inline int and_reduce(
    integral* target, const integral* source, Py_ssize_t size, object team=None
) except -1 nogil:
    return _api.reduce("and_reduce", _dtype(target), target, source, size, team)


cdef inline int or_reduce(
    integral* target, const integral* source, Py_ssize_t size, object team=None
) except -1 nogil:
    return _api.reduce("or_reduce", _dtype(target), target, source, size, team)


cdef inline int xor_reduce(
    integral* target, const integral* source, Py_ssize_t size, object team=None
) except -1 nogil:
    return _api.reduce("xor_reduce", _dtype(target), target, source, size, team)
