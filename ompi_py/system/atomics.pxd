"""Atomic operations. Unmarked names are for 32 bits. Read-modify-writes are sequentially consistent."""

from libc.stdint cimport uint32_t, uint64_t


cdef extern from "ompi_py/system/atomics.h" nogil:
    uint32_t load_relaxed "ompi_py_load_relaxed"(const uint32_t* word)
    uint32_t load_acquire "ompi_py_load_acquire"(const uint32_t* word)
    void store_relaxed "ompi_py_store_relaxed"(uint32_t* word, uint32_t value)
    void store_release "ompi_py_store_release"(uint32_t* word, uint32_t value)
    uint32_t exchange "ompi_py_exchange"(uint32_t* word, uint32_t value)
    uint32_t fetch_add "ompi_py_fetch_add"(uint32_t* word, uint32_t value)
    uint32_t fetch_and "ompi_py_fetch_and"(uint32_t* word, uint32_t value)
    uint32_t fetch_or "ompi_py_fetch_or"(uint32_t* word, uint32_t value)
    uint32_t fetch_xor "ompi_py_fetch_xor"(uint32_t* word, uint32_t value)
    uint32_t compare_swap "ompi_py_compare_swap"(uint32_t* word, uint32_t expected, uint32_t value)

    uint64_t load_relaxed64 "ompi_py_load_relaxed"(const uint64_t* word)
    uint64_t load_acquire64 "ompi_py_load_acquire"(const uint64_t* word)
    void store_relaxed64 "ompi_py_store_relaxed"(uint64_t* word, uint64_t value)
    void store_release64 "ompi_py_store_release"(uint64_t* word, uint64_t value)
    uint64_t exchange64 "ompi_py_exchange"(uint64_t* word, uint64_t value)
    uint64_t fetch_add64 "ompi_py_fetch_add"(uint64_t* word, uint64_t value)
    uint64_t fetch_and64 "ompi_py_fetch_and"(uint64_t* word, uint64_t value)
    uint64_t fetch_or64 "ompi_py_fetch_or"(uint64_t* word, uint64_t value)
    uint64_t fetch_xor64 "ompi_py_fetch_xor"(uint64_t* word, uint64_t value)
    uint64_t compare_swap64 "ompi_py_compare_swap"(uint64_t* word, uint64_t expected, uint64_t value)

    void* load_pointer "ompi_py_load_acquire"(void** word)
    void store_pointer "ompi_py_store_release"(void** word, void* value)
    void* exchange_pointer "ompi_py_exchange"(void** word, void* value)

    void acquire_fence "ompi_py_acquire_fence"()
    void release_fence "ompi_py_release_fence"()
    void full_fence "ompi_py_full_fence"()
    void cpu_relax "ompi_py_cpu_relax"()
    void prefetch "__builtin_prefetch"(const void* line)
    void prefetch_to_write "ompi_py_prefetch_to_write"(const void* line)

    int lowest_bit "__builtin_ctzll"(uint64_t bits)
    int leading_zeros "__builtin_clzll"(uint64_t bits)
