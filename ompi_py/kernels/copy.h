/* Copying kilobytes.
 *
 * glibc copies those sizes with `rep movsb`. On AMD's Zen 3 that is several times slower when source and
 * target lie a few bytes apart within their pages, as a NumPy array and a page-aligned cell do. A plain
 * vector loop has no such cliff. On Zen 5 it is glibc's copy that is faster, by up to a half between cores.
 */
#ifndef OMPI_PY_COPY_H
#define OMPI_PY_COPY_H

#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)
#include <emmintrin.h>

#if __GNUC__ >= 11 || __clang_major__ >= 12
#define OMPI_PY_IS_ZEN_3_OR_4() (__builtin_cpu_is("amdfam19h") && __builtin_cpu_supports("avx2"))
#else
#define OMPI_PY_IS_ZEN_3_OR_4() (__builtin_cpu_is("amd") && __builtin_cpu_supports("avx2"))
#endif

typedef char ompi_py_vector __attribute__((vector_size(32), aligned(1), may_alias));

/* `size` is at least 160. Stores are aligned, but for a head and a tail that overlap the rest. */
__attribute__((target("avx2,prfchw"), unused))
static void ompi_py_copy_avx2(char *target, const char *source, size_t size)
{
    typedef ompi_py_vector vector;
    size_t done = 32 - (uintptr_t)target % 32, last = size - 128;
    *(vector *)target = *(const vector *)source;
    for (;;) {
        size_t at = done < last ? done : last;
        const vector *from = (const vector *)(source + at);
        vector a = from[0], b = from[1], c = from[2], d = from[3], *to = (vector *)(target + at);
        if (at + 1024 < last) { /* Asks early for lines that another core has read. */
            __builtin_prefetch(target + at + 1024, 1);
            __builtin_prefetch(target + at + 1088, 1);
        }
        to[0] = a, to[1] = b, to[2] = c, to[3] = d;
        if (at == last)
            return;
        done += 128;
    }
}

#define OMPI_PY_CAN_BYPASS_CACHES 1

/* `size` is at least 64. Ends with the fence that such stores need before a flag may announce them. */
static inline void ompi_py_copy_bypassing_caches(char *target, const char *source, size_t size)
{
    size_t done = -(uintptr_t)target % 64;
    memcpy(target, source, done);
    for (; done + 64 <= size; done += 64) {
        const __m128i *from = (const __m128i *)(source + done);
        __m128i *to = (__m128i *)(target + done);
        __m128i a = _mm_loadu_si128(from), b = _mm_loadu_si128(from + 1);
        __m128i c = _mm_loadu_si128(from + 2), d = _mm_loadu_si128(from + 3);
        _mm_stream_si128(to, a), _mm_stream_si128(to + 1, b);
        _mm_stream_si128(to + 2, c), _mm_stream_si128(to + 3, d);
    }
    memcpy(target + done, source + done, size - done);
    _mm_sfence();
}
#else
#define OMPI_PY_CAN_BYPASS_CACHES 0
#define ompi_py_copy_bypassing_caches memcpy
#endif

/* The ranges do not overlap. Copies that outgrow the caches are left to glibc, which then bypasses them. */
static inline void ompi_py_copy_block(char *target, const char *source, size_t size)
{
#if defined(__x86_64__)
    if (size >= 2048 && size < (2 << 20) && OMPI_PY_IS_ZEN_3_OR_4()) {
        ompi_py_copy_avx2(target, source, size);
        return;
    }
#endif
    memcpy(target, source, size);
}

#endif
