/* CRC32C (Castagnoli), computed while copying.
 *
 *     uint32_t kernel(uint32_t sum, char *target, const char *source, size_t size)
 *
 * copies `source` to `target`, and continues `sum` over the bytes as it reads them back from `target`. With
 * a NULL `target` it only sums `source`. A first piece starts from 0. The ranges do not overlap.
 *
 * ompi_py_crc_kernels() prepares and lists the kernels that this processor can run, the fastest first, up to
 * an entry whose name is NULL. The longest block of any kernel is 1536 bytes, and each
 * takes its widest path from 4096 bytes on.
 */
#ifndef OMPI_PY_CRC32C_H
#define OMPI_PY_CRC32C_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef uint32_t (*ompi_py_crc_function)(uint32_t sum, char *target, const char *source, size_t size);

typedef struct {
    const char *name;
    ompi_py_crc_function run;
} ompi_py_crc_kernel;

/* Keeps the compiler from summing the source in place of the copy. */
#define OMPI_PY_FORGET_MEMORY() __asm__ volatile("" ::: "memory")

/* Remainders are reflected: the top bit stands for x^0. */
static inline uint32_t ompi_py_crc_times_x(uint32_t remainder, size_t times)
{
    while (times--)
        remainder = remainder >> 1 ^ (remainder & 1 ? 0x82F63B78u : 0);
    return remainder;
}

static inline uint64_t ompi_py_crc_word(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, 8);
    return word;
}

/* Copies a piece that fits the first-level cache, and tells where to sum it. */
static inline const char *ompi_py_crc_land(char **target, const char **source, size_t size)
{
    const char *landed = *target ? *target : *source;
    if (*target && size) {
        memcpy(*target, *source, size);
        *target += size;
        OMPI_PY_FORGET_MEMORY();
    }
    *source += size;
    return landed;
}

static uint32_t ompi_py_crc_tables[8][256]; /* [n][b]: byte b, followed by n zero bytes. */

static uint32_t ompi_py_crc_by_table(uint32_t sum, char *target, const char *source, size_t size)
{
    uint32_t (*table)[256] = ompi_py_crc_tables, state = ~sum;
    for (size_t piece; (piece = size < 1024 ? size : 1024); size -= piece) {
        const uint8_t *at = (const uint8_t *)ompi_py_crc_land(&target, &source, piece), *end = at + piece;
        for (; end - at >= 8; at += 8)
            state = table[7][at[0] ^ (state & 255)] ^ table[6][at[1] ^ (state >> 8 & 255)]
                  ^ table[5][at[2] ^ (state >> 16 & 255)] ^ table[4][at[3] ^ state >> 24]
                  ^ table[3][at[4]] ^ table[2][at[5]] ^ table[1][at[6]] ^ table[0][at[7]];
        for (; at < end; at++)
            state = state >> 8 ^ table[0][*at ^ (state & 255)];
    }
    return ~state;
}

#if defined(__x86_64__)
#include <immintrin.h>

#define OMPI_PY_CRC_X86 __attribute__((target("sse4.2,pclmul")))

enum { OMPI_PY_LONG_LANE = 512, OMPI_PY_SHORT_LANE = 64 };

/* By lane length: the factors that move a remainder past one lane, and past two. */
static uint32_t ompi_py_crc_factors[2][2];

/* The instruction takes three cycles and can start every cycle, so a block is summed as three lanes, which
 * carry-less products then join. Meanwhile the next block is copied, in address order, if `target` is given.
 */
OMPI_PY_CRC_X86 static inline __attribute__((always_inline)) uint64_t
ompi_py_crc_block(uint64_t first, const char *block, size_t lane, char *target, const char *source)
{
    const uint32_t *factors = ompi_py_crc_factors[lane == OMPI_PY_LONG_LANE];
    uint64_t second = 0, third = 0;
    for (size_t at = 0; at < lane; at += 64) {
        for (size_t line = 0; target && line < 192; line += 64) {
            __builtin_prefetch(source + 3 * at + line + 1024);
            memcpy(target + 3 * at + line, source + 3 * at + line, 64);
        }
#pragma GCC unroll 8
        for (size_t word = at; word < at + 64; word += 8) {
            first = _mm_crc32_u64(first, ompi_py_crc_word(block + word));
            second = _mm_crc32_u64(second, ompi_py_crc_word(block + lane + word));
            third = _mm_crc32_u64(third, ompi_py_crc_word(block + 2 * lane + word));
        }
    }
    __m128i remainders = _mm_set_epi64x(first, second), by = _mm_set_epi64x(factors[1], factors[0]);
    __m128i moved = _mm_xor_si128(
        _mm_clmulepi64_si128(remainders, by, 0x00), _mm_clmulepi64_si128(remainders, by, 0x11));
    OMPI_PY_FORGET_MEMORY();
    return third ^ _mm_crc32_u64(0, _mm_cvtsi128_si64(moved));
}

OMPI_PY_CRC_X86 static uint32_t ompi_py_crc_by_sse42(uint32_t sum, char *target, const char *source, size_t size)
{
    const size_t block = 3 * OMPI_PY_LONG_LANE;
    const char *at = target ? target : source, *end = at + size;
    uint64_t state = ~sum;
    if (target) {
        size_t copied = size < block ? size : block;
        ompi_py_crc_land(&target, &source, copied);
        for (; size - copied >= block; copied += block, at += block, target += block, source += block)
            state = ompi_py_crc_block(state, at, OMPI_PY_LONG_LANE, target, source);
        if (copied < size)
            ompi_py_crc_land(&target, &source, size - copied);
    }
    for (; end - at >= 3 * OMPI_PY_LONG_LANE; at += 3 * OMPI_PY_LONG_LANE)
        state = ompi_py_crc_block(state, at, OMPI_PY_LONG_LANE, NULL, NULL);
    for (; end - at >= 3 * OMPI_PY_SHORT_LANE; at += 3 * OMPI_PY_SHORT_LANE)
        state = ompi_py_crc_block(state, at, OMPI_PY_SHORT_LANE, NULL, NULL);
    for (; end - at >= 8; at += 8)
        state = _mm_crc32_u64(state, ompi_py_crc_word(at));
    for (; at < end; at++)
        state = _mm_crc32_u8(state, *at);
    return ~state;
}

enum { OMPI_PY_FOLD = 256, OMPI_PY_LEAST_FOLDED = 1024, OMPI_PY_PAIRED_FOLD = 512, OMPI_PY_LEAST_PAIRED = 4096 };

/* The factors that move the first and the second half of 16 bytes past one fold. */
static uint32_t ompi_py_crc_fold_factors[2], ompi_py_crc_paired_fold_factors[2];

/* Keeps 256 bytes that leave the same remainder as all so far, and folds them onto the next 256. */
__attribute__((target("sse4.2,pclmul,avx512f,vpclmulqdq"))) static uint32_t
ompi_py_crc_by_avx512(uint32_t sum, char *target, const char *source, size_t size)
{
    if (size < OMPI_PY_LEAST_FOLDED)
        return ompi_py_crc_by_sse42(sum, target, source, size);
    const char *landed = target ? target : source;
    size_t done = -(uintptr_t)landed % 64;
    const __m512i zero = _mm512_setzero_si512();
    const uint32_t *factors = ompi_py_crc_fold_factors;
    const __m512i by = _mm512_broadcast_i32x4(_mm_set_epi64x(factors[1], factors[0]));
    __m512i start = _mm512_maskz_set1_epi32(1, ~ompi_py_crc_by_sse42(sum, target, source, done));
    __m512i kept[4] = {zero, zero, zero, zero};
    for (; size - done >= OMPI_PY_FOLD; done += OMPI_PY_FOLD) {
#pragma GCC unroll 4
        for (size_t line = 0; line < 4; line++) {
            size_t at = done + 64 * line;
            __builtin_prefetch(source + at + 1024);
            if (target) {
                _mm512_store_si512(target + at, _mm512_loadu_si512(source + at));
                __asm__("" : "+m"(*(char (*)[64])(target + at))); /* To be read back. */
            }
            kept[line] = _mm512_clmulepi64_epi128(kept[line], by, 0x00)
                       ^ _mm512_clmulepi64_epi128(kept[line], by, 0x11)
                       ^ _mm512_load_si512(landed + at) ^ start;
            start = zero;
        }
    }
    __m512i folded[4] = {kept[0], kept[1], kept[2], kept[3]};
    _mm256_zeroupper(); /* Older vector instructions are slow while the wide halves are in use. */
    sum = ompi_py_crc_by_sse42(~0u, NULL, (const char *)folded, OMPI_PY_FOLD);
    return ompi_py_crc_by_sse42(sum, target ? target + done : NULL, source + done, size - done);
}

/* With 32-byte vectors, folding is no faster than the CRC instruction, but the two can run side by side.
 * So of each pair of lines the instruction sums the first, and its remainder joins the second, which is folded.
 */
__attribute__((target("sse4.2,pclmul,avx2,vpclmulqdq"))) static uint32_t
ompi_py_crc_by_avx2(uint32_t sum, char *target, const char *source, size_t size)
{
    if (size < OMPI_PY_LEAST_PAIRED)
        return ompi_py_crc_by_sse42(sum, target, source, size);
    const char *landed = target ? target : source;
    size_t done = -(uintptr_t)landed % 64;
    const uint32_t *factors = ompi_py_crc_paired_fold_factors;
    const __m256i by = _mm256_set_epi64x(factors[1], factors[0], factors[1], factors[0]);
    uint32_t start = ~ompi_py_crc_by_sse42(sum, target, source, done);
    __m256i kept[4][2] = {0};
    for (; size - done >= OMPI_PY_PAIRED_FOLD; done += OMPI_PY_PAIRED_FOLD, start = 0) {
        const __m256i (*pairs)[4] = (const __m256i (*)[4])(landed + done);
        uint64_t remainders[4] = {start};
        if (target) {
#pragma GCC unroll 16
            for (size_t at = 0; at < OMPI_PY_PAIRED_FOLD; at += 32) {
                __m256i bytes = _mm256_loadu_si256((const __m256i *)(source + done + at));
                _mm256_store_si256((__m256i *)(target + done + at), bytes);
            }
        }
        OMPI_PY_FORGET_MEMORY();
#pragma GCC unroll 8
        for (size_t step = 0; step < 8; step++) {
            __builtin_prefetch(source + done + 64 * step + 1024);
#pragma GCC unroll 4
            for (size_t pair = 0; pair < 4; pair++) {
                uint64_t word = ompi_py_crc_word((const char *)pairs[pair] + 8 * step);
                remainders[pair] = _mm_crc32_u64(remainders[pair], word);
            }
            __m256i *half = &kept[step / 2][step % 2];
            *half = _mm256_clmulepi64_epi128(*half, by, 0x00) ^ _mm256_clmulepi64_epi128(*half, by, 0x11)
                  ^ pairs[step / 2][2 + step % 2];
        }
#pragma GCC unroll 4
        for (size_t pair = 0; pair < 4; pair++)
            kept[pair][0] ^= _mm256_set_epi64x(0, 0, 0, remainders[pair]);
    }
    __m256i folded[4][4] = {0};
#pragma GCC unroll 4
    for (size_t pair = 0; pair < 4; pair++)
        folded[pair][2] = kept[pair][0], folded[pair][3] = kept[pair][1];
    _mm256_zeroupper();
    sum = ompi_py_crc_by_sse42(~0u, NULL, (const char *)folded, OMPI_PY_PAIRED_FOLD);
    return ompi_py_crc_by_sse42(sum, target ? target + done : NULL, source + done, size - done);
}

static inline void ompi_py_crc_prepare_fold(uint32_t factors[2], size_t fold)
{
    factors[0] = ompi_py_crc_times_x(1u << 31, 8 * fold + 64 - 33);
    factors[1] = ompi_py_crc_times_x(1u << 31, 8 * fold - 33);
}

static inline ompi_py_crc_kernel *ompi_py_crc_list_hardware(ompi_py_crc_kernel *list)
{
    ompi_py_crc_prepare_fold(ompi_py_crc_fold_factors, OMPI_PY_FOLD);
    ompi_py_crc_prepare_fold(ompi_py_crc_paired_fold_factors, OMPI_PY_PAIRED_FOLD);
    for (int is_long = 0; is_long < 2; is_long++)
        for (int lanes = 1; lanes <= 2; lanes++) {
            size_t bits = 8 * lanes * (is_long ? OMPI_PY_LONG_LANE : OMPI_PY_SHORT_LANE);
            /* The product brings one factor x, and the instruction that reduces it 32. */
            ompi_py_crc_factors[is_long][lanes - 1] = ompi_py_crc_times_x(1u << 31, bits - 33);
        }
    if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("pclmul"))
        return list;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("vpclmulqdq"))
        *list++ = (ompi_py_crc_kernel){"avx512", ompi_py_crc_by_avx512};
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq"))
        *list++ = (ompi_py_crc_kernel){"avx2", ompi_py_crc_by_avx2};
    *list++ = (ompi_py_crc_kernel){"sse4.2", ompi_py_crc_by_sse42};
    return list;
}

#elif defined(__aarch64__) && defined(__AARCH64EL__)
#include <sys/auxv.h>

/* Spelled in assembly, since compilers disagree on how to enable the intrinsics for one function. */
static uint32_t ompi_py_crc_by_arm(uint32_t sum, char *target, const char *source, size_t size)
{
    uint32_t state = ~sum;
    for (size_t piece; (piece = size < 1024 ? size : 1024); size -= piece) {
        const char *at = ompi_py_crc_land(&target, &source, piece), *end = at + piece;
#pragma GCC unroll 4
        for (; end - at >= 8; at += 8)
            __asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(state) : "r"(ompi_py_crc_word(at)));
        for (; at < end; at++)
            __asm__(".arch_extension crc\n\tcrc32cb %w0, %w0, %w1" : "+r"(state) : "r"(*at));
    }
    return ~state;
}

static inline ompi_py_crc_kernel *ompi_py_crc_list_hardware(ompi_py_crc_kernel *list)
{
    if (getauxval(AT_HWCAP) & HWCAP_CRC32)
        *list++ = (ompi_py_crc_kernel){"arm", ompi_py_crc_by_arm};
    return list;
}

#else
static inline ompi_py_crc_kernel *ompi_py_crc_list_hardware(ompi_py_crc_kernel *list)
{
    return list;
}
#endif

static inline const ompi_py_crc_kernel *ompi_py_crc_kernels(void)
{
    static ompi_py_crc_kernel kernels[5];
    for (int byte = 0; byte < 256; byte++)
        for (uint32_t zeros = 0, remainder = byte; zeros < 8; zeros++)
            ompi_py_crc_tables[zeros][byte] = remainder = ompi_py_crc_times_x(remainder, 8);
    *ompi_py_crc_list_hardware(kernels) = (ompi_py_crc_kernel){"table", ompi_py_crc_by_table};
    return kernels;
}

#endif
