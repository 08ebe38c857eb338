/* Atomic operations on plain words, which Cython cannot spell. All work between processes. */
#ifndef OMPI_PY_ATOMICS_H
#define OMPI_PY_ATOMICS_H

#define ompi_py_load_relaxed(word) __atomic_load_n((word), __ATOMIC_RELAXED)
#define ompi_py_load_acquire(word) __atomic_load_n((word), __ATOMIC_ACQUIRE)
#define ompi_py_store_relaxed(word, value) __atomic_store_n((word), (value), __ATOMIC_RELAXED)
#define ompi_py_store_release(word, value) __atomic_store_n((word), (value), __ATOMIC_RELEASE)

/* Read-modify-write operations are sequentially consistent. */
#define ompi_py_exchange(word, value) __atomic_exchange_n((word), (value), __ATOMIC_SEQ_CST)
#define ompi_py_fetch_add(word, value) __atomic_fetch_add((word), (value), __ATOMIC_SEQ_CST)
#define ompi_py_fetch_and(word, value) __atomic_fetch_and((word), (value), __ATOMIC_SEQ_CST)
#define ompi_py_fetch_or(word, value) __atomic_fetch_or((word), (value), __ATOMIC_SEQ_CST)
#define ompi_py_fetch_xor(word, value) __atomic_fetch_xor((word), (value), __ATOMIC_SEQ_CST)
#define ompi_py_compare_swap(word, expected, value) __sync_val_compare_and_swap((word), (expected), (value))

#define ompi_py_acquire_fence() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define ompi_py_release_fence() __atomic_thread_fence(__ATOMIC_RELEASE)

static inline void ompi_py_full_fence(void)
{
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
    /* Orders ordinary memory like mfence, which older compilers emit, at a fraction of its cost. */
    __asm__ __volatile__("lock; addl $0, -8(%%rsp)" ::: "memory", "cc");
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

static inline void ompi_py_prefetch_to_write(const void *line)
{
#if defined(__x86_64__)
    /* The builtin emits this only for chosen processors, though all that lack it ignore it. */
    __asm__("prefetchw %0" : : "m"(*(const char *)line));
#else
    __builtin_prefetch(line, 1);
#endif
}

static inline void ompi_py_cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ __volatile__("isb" ::: "memory");
#else
    __asm__ __volatile__("" ::: "memory");
#endif
}

#endif
