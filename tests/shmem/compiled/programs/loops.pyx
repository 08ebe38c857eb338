"""A user's extension: it knows only `capi`."""

from libc.stdint cimport int16_t, int64_t, uint32_t

from oshmem_py cimport capi


cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned long pthread_t
    int pthread_create(pthread_t* thread, void* options, void* (*run)(void*) noexcept nogil, void* argument)
    int pthread_join(pthread_t thread, void** result)


def transfer(double[:, ::1] inbox, const double[::1] mine, double[::1] fetched, signal):
    cdef int pe = (capi.my_pe() + 1) % capi.n_pes()
    cdef Py_ssize_t size = mine.shape[0]
    cdef double last
    with nogil:
        capi.put(&inbox[0, 0], &mine[0], pe, size)
        capi.p(&inbox[0, 0], -0.5, pe)
        capi.signal_set(signal, 5, pe)
        capi.fence()
        capi.put_signal(&inbox[1, 0], &mine[0], pe, signal, 2, capi.SIGNAL_ADD, size)
        seen = capi.signal_wait_until(signal, capi.CMP_GT, 5)
        capi.quiet()
        capi.get(&fetched[0], &inbox[0, 0], pe, size)
        capi.g(&last, &inbox[1, size - 1], pe)
        capi.sync_all()
        capi.signal_add(signal, 3, pe)
    capi.barrier_all()
    return seen, capi.signal_fetch(signal), last


def update(uint32_t[::1] words, int pe, ctx):
    cdef uint32_t old[8]
    cdef uint32_t* word = &words[1]
    with nogil:
        capi.atomic_set(word, 0xFFFFFFF4U, pe, ctx)
        capi.atomic_add(word, 23, pe, ctx)
        capi.atomic_inc(word, pe, ctx)
        capi.atomic_or(word, 0x105, pe, ctx)
        capi.atomic_and(word, 0x1FE, pe, ctx)
        capi.atomic_xor(word, 0x11, pe, ctx)
        capi.atomic_swap(&old[0], word, 0xFFFFFFFFU, pe, ctx)
        capi.atomic_compare_swap(&old[1], word, 0xFFFFFFFFU, 3, pe, ctx)
        capi.atomic_fetch_add(&old[2], word, 2, pe, ctx)
        capi.atomic_fetch_inc(&old[3], word, pe, ctx)
        capi.atomic_fetch_or(&old[4], word, 12, pe, ctx)
        capi.atomic_fetch_and(&old[5], word, 11, pe, ctx)
        capi.atomic_fetch_xor(&old[6], word, 3, pe, ctx)
        capi.atomic_fetch(&old[7], word, pe, ctx)
    return old


def combine(int16_t[:, ::1] results, int16_t[::1] values, double complex[::1] roots, team):
    with nogil:
        capi.sum_reduce(&results[0, 0], &values[0], 2)
        capi.prod_reduce(&results[1, 0], &values[0], 2)
        capi.max_reduce(&results[2, 0], &values[0], 2)
        capi.min_reduce(&results[3, 0], &values[0], 2)
        capi.and_reduce(&results[4, 0], &values[0], 2)
        capi.or_reduce(&results[5, 0], &values[0], 2)
        capi.xor_reduce(&results[6, 0], &values[0], 2)
        capi.broadcast(&results[7, 0], &values[0], 0, 2, team)
        capi.prod_reduce(&roots[0], &roots[0], 1, team)
        capi.sync(team)


def compare(const int16_t[::1] flag, int16_t value):
    cdef int[6] comparisons = [capi.CMP_EQ, capi.CMP_NE, capi.CMP_GT, capi.CMP_LE, capi.CMP_LT, capi.CMP_GE]
    return [capi.test(&flag[0], cmp, value) for cmp in comparisons]


cdef void* wait_and_answer(void* flags) noexcept nogil:
    capi.wait_until(<int64_t*>flags, capi.CMP_EQ, 1)
    capi.atomic_set(<int64_t*>flags + 1, 1, (capi.my_pe() + 1) % capi.n_pes())
    return NULL


def in_a_native_thread(int64_t[::1] flags):
    """The caller keeps the GIL unless a call releases it."""
    cdef pthread_t thread
    assert pthread_create(&thread, NULL, wait_and_answer, &flags[0]) == 0
    capi.atomic_set(&flags[0], 1, (capi.my_pe() + 1) % capi.n_pes())
    capi.wait_until(&flags[1], capi.CMP_EQ, 1)
    with nogil:
        pthread_join(thread, NULL)


cdef struct Service:
    bint waits
    int64_t* stop
    int64_t* laps


cdef void* run_service(void* argument) noexcept nogil:
    cdef Service* service = <Service*>argument
    while not capi.test(service.stop, capi.CMP_EQ, 1):
        service.laps[0] += 1
        if service.waits:
            capi.wait_until(service.stop, capi.CMP_EQ, 1)
    return NULL


def serve(bint waits, int64_t[::1] stop, int64_t[::1] laps):
    cdef Service service = Service(waits, &stop[0], &laps[0])
    with nogil:
        run_service(&service)


def serve_in_a_native_thread(bint waits, int64_t[::1] stop, int64_t[::1] laps):
    cdef Service service = Service(waits, &stop[0], &laps[0])
    cdef pthread_t thread
    assert pthread_create(&thread, NULL, run_service, &service) == 0
    with nogil:
        pthread_join(thread, NULL)


cdef void* miss(void* word) noexcept nogil:
    capi.atomic_inc(<int64_t*>word, -1)
    return NULL


def fail_in_a_native_thread(int64_t[::1] words):
    cdef pthread_t thread
    assert pthread_create(&thread, NULL, miss, &words[0]) == 0
    with nogil:
        pthread_join(thread, NULL)


def put(int64_t[::1] target, int64_t[::1] source, int pe, Py_ssize_t size, ctx=None):
    cdef const int64_t* data = &source[0] if source is not None else NULL
    with nogil:
        capi.put(&target[0], data, pe, size, ctx)
