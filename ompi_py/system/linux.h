/* System calls that libc does not wrap, or wraps awkwardly for Cython. */
#ifndef OMPI_PY_LINUX_H
#define OMPI_PY_LINUX_H

#include <limits.h>
#include <linux/futex.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14; older kernels answer EINVAL. */
#endif

static inline int64_t ompi_py_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

#define ompi_py_now_ns() ompi_py_clock_ns(CLOCK_MONOTONIC)
#define ompi_py_cpu_ns() ompi_py_clock_ns(CLOCK_THREAD_CPUTIME_ID)

/* Sleeps while *word == expected; a negative time means no limit. Not FUTEX_PRIVATE: peers wake us. */
static inline void ompi_py_futex_wait(uint32_t *word, uint32_t expected, int64_t ns)
{
    struct timespec limit = {ns / 1000000000, ns % 1000000000};
    syscall(SYS_futex, word, FUTEX_WAIT, expected, ns < 0 ? NULL : &limit, NULL, 0);
}

static inline void ompi_py_futex_wake_all(uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

#endif
