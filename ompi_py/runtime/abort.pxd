from ompi_py.pml.engine cimport Engine
from ompi_py.runtime.control cimport Control


cdef int open_abort(Engine* engine) except -1
cdef void take_abort_message(int sender, int verb, const Control* header) noexcept nogil
cdef void note_python_is_gone() noexcept nogil
cdef void abort_job(int status) noexcept nogil
cdef void yield_to_abort() noexcept nogil
