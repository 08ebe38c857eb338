"""A user's extension that makes the nonblocking calls."""

from libc.stdint cimport int64_t

from oshmem_py cimport capi


def transfer(int64_t[:, ::1] inbox, const int64_t[::1] mine, int64_t[::1] fetched, signal, int pe):
    cdef Py_ssize_t index, size = mine.shape[0]
    with nogil:
        capi.put_nbi(&inbox[0, 0], &mine[0], pe, size)
        capi.put_signal_nbi(&inbox[1, 0], &mine[0], pe, signal, 1, capi.SIGNAL_ADD, size)
        capi.quiet()
        for index in range(size):
            capi.get_nbi(&fetched[index], &inbox[1, index], pe, 1)
        capi.barrier_all()


def update(int64_t[::1] word, int pe):
    cdef int64_t old[8]
    with nogil:
        capi.atomic_swap_nbi(&old[0], &word[0], 9, pe)
        capi.atomic_compare_swap_nbi(&old[1], &word[0], 9, 3, pe)
        capi.atomic_fetch_add_nbi(&old[2], &word[0], 2, pe)
        capi.atomic_fetch_inc_nbi(&old[3], &word[0], pe)
        capi.atomic_fetch_or_nbi(&old[4], &word[0], 12, pe)
        capi.atomic_fetch_and_nbi(&old[5], &word[0], 11, pe)
        capi.atomic_fetch_xor_nbi(&old[6], &word[0], 3, pe)
        capi.atomic_fetch_nbi(&old[7], &word[0], pe)
        capi.quiet()
    return old
