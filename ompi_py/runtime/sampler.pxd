from libc.stdint cimport uint32_t, uint64_t

from ompi_py.pml.engine cimport Engine


ctypedef void (*Notice)() noexcept nogil

# The last three are called under the engine's lock.
cdef void open_sampler(Engine* engine, Notice when_in_mpi) noexcept
cdef void ask_for_samples() noexcept nogil
cdef uint32_t native_state(uint64_t* activity) noexcept nogil
cdef bint describe_native_call(char* text, size_t room) noexcept nogil
