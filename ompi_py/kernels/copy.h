/* Copying kilobytes.
 *
 * glibc copies those sizes with `rep movsb`. On AMD's Zen 3 and 4 that is up to ten times slower when source and
 * target lie a few bytes apart within their pages, as a NumPy array and a page-aligned cell do. A plain vector
 * loop has no such cliff.
 */
#ifndef OMPI_PY_COPY_H
#define OMPI_PY_COPY_H

#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)
typedef char ompi_py_vector __attribute__((vector_size(32), aligned(1), may_alias));

/* `size` is at least 160. Stores are aligned, but for a head and a tail that overlap the rest. */
__attribute__((target("avx2"), unused)) static void ompi_py_copy_avx2(char *target, const char *source, size_t size)
{
    typedef ompi_py_vector vector;
    size_t done = 32 - (uintptr_t)target % 32, last = size - 128;
    *(vector *)target = *(const vector *)source;
    for (;;) {
        size_t at = done < last ? done : last;
        const vector *from = (const vector *)(source + at);
        vector a = from[0], b = from[1], c = from[2], d = from[3], *to = (vector *)(target + at);
        to[0] = a, to[1] = b, to[2] = c, to[3] = d;
        if (at == last)
            return;
        done += 128;
    }
}
#endif

/* The ranges do not overlap. Copies that outgrow the caches are left to glibc, which then bypasses them. */
static inline void ompi_py_copy_block(char *target, const char *source, size_t size)
{
#if defined(__x86_64__)
    if (size >= 2048 && size < (2 << 20) && __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2")) {
        ompi_py_copy_avx2(target, source, size);
        return;
    }
#endif
    memcpy(target, source, size);
}

#endif
