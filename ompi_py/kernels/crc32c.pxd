"""CRC32C, computed while copying. crc32c.h says how the kernels are called."""

from libc.stdint cimport uint32_t


cdef extern from "ompi_py/kernels/crc32c.h" nogil:
    ctypedef uint32_t (*CopyAndSum "ompi_py_crc_function")(
        uint32_t sum, char* target, const char* source, size_t size
    ) noexcept nogil

    ctypedef struct CrcKernel "ompi_py_crc_kernel":
        const char* name
        CopyAndSum run

    const CrcKernel* crc_kernels "ompi_py_crc_kernels"()
