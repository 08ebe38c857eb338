"""How much more memory this process can take, for threads that may not run Python."""

from libc.stdint cimport INT64_MAX
from libc.stdio cimport FILE, fclose, fgets, fopen
from libc.stdlib cimport strtoll
from libc.string cimport strdup, strlen, strncmp
from posix.resource cimport RLIM_INFINITY, RLIMIT_AS, RLIMIT_DATA, getrlimit, rlimit

import os

from ompi_py.system.limits import memory_cgroups


cdef extern from * nogil:
    """
    #ifdef __GLIBC__
    #include <malloc.h>
    #else
    #define malloc_trim(padding) 0
    #endif
    """
    int malloc_trim(size_t padding)


cdef int64_t cgroup_limit = INT64_MAX
cdef const char* cgroup_usage = NULL  # The path of memory.stat in the cgroup that has that limit.


def find_cgroup() -> None:
    global cgroup_limit, cgroup_usage
    for limit, folder in sorted(memory_cgroups())[:1]:
        cgroup_limit, cgroup_usage = limit, strdup(os.fsencode(f"{folder}/memory.stat"))


cdef int64_t read_field(const char* path, const char* label, int64_t otherwise) noexcept nogil:
    """The number on the line that begins with `label`."""
    cdef char line[256]
    cdef FILE* file = fopen(path, b"re")
    cdef int64_t found = otherwise
    if file == NULL:
        return found
    while fgets(line, sizeof(line), file) != NULL:
        if strncmp(line, label, strlen(label)) == 0:
            found = strtoll(line + strlen(label), NULL, 10)
            break
    fclose(file)
    return found


cdef int64_t spare_under(int resource, const char* label) noexcept nogil:
    cdef rlimit limit
    if getrlimit(resource, &limit) != 0 or limit.rlim_cur == RLIM_INFINITY:
        return INT64_MAX
    return <int64_t>limit.rlim_cur - 1024 * read_field(b"/proc/self/status", label, 0)


cdef int64_t spare_in_cgroup() noexcept nogil:
    """By the labels of either version. The page cache does not count: the kernel gives it up first."""
    if cgroup_usage == NULL:
        return INT64_MAX
    return cgroup_limit - (
        read_field(cgroup_usage, b"anon ", 0) + read_field(cgroup_usage, b"total_rss ", 0)
        + read_field(cgroup_usage, b"total_shmem ", read_field(cgroup_usage, b"shmem ", 0))
    )


cdef int64_t spare_memory(int sharers) noexcept nogil:
    """In bytes. What the machine and the cgroup have left is divided among `sharers` processes."""
    cdef int64_t in_machine = 1024 * read_field(b"/proc/meminfo", b"MemAvailable:", INT64_MAX // 1024)
    cdef int64_t in_process = min(spare_under(RLIMIT_AS, b"VmSize:"), spare_under(RLIMIT_DATA, b"VmData:"))
    return min(min(in_machine, spare_in_cgroup()) // sharers, in_process)


cdef void return_free_memory() noexcept nogil:
    """glibc keeps what is freed below a block that is still in use."""
    malloc_trim(0)
