"""Polling Open MPI with no side effects: not yielding, and keeping the helper out of what is not thread-safe.

Any call that polls Open MPI runs every registered progress function. Those of files (OMPIO) and of
partitioned messages share unlocked state with the calls that the program makes, from Python or from a library
such as HDF5. So we register stand-ins that do nothing on the helper thread, which leaves those parts as they
are without us. Names that a library lacks are passed over.

Checked on Open MPI 4.1 and 5.0. We write nothing into a later one, and the helper must then not poll it.
"""

from posix.dlfcn cimport dlopen, dlsym

from ompi_py.system.libmpi cimport module_of

import os

ctypedef int (*Progress)() noexcept nogil
ctypedef int (*Register)(Progress function) noexcept nogil

cdef Progress progress_of_files = NULL
cdef Progress progress_of_partitions = NULL
cdef void** file_requests = NULL  # A list. Its first word is 0 until a file has been opened.
cdef bint is_guarding = False
cdef Predicate is_helper_thread = NULL


cdef int advance_files() noexcept nogil:
    return 0 if file_requests[0] == NULL or is_helper_thread() else progress_of_files()


cdef int advance_partitions() noexcept nogil:
    return 0 if is_helper_thread() else progress_of_partitions()


cdef bint is_known(MPI) except -1:
    vendor, version = MPI.get_vendor()
    return vendor == "Open MPI" and (4,) <= version < (5, 1)


cdef char* find_yield_flag(MPI) except? NULL:
    """Set where ranks outnumber cores, it makes each idle poll give the CPU away. NULL in another library."""
    return <char*>dlsym(module_of(MPI), b"opal_progress_yield_when_idle") if is_known(MPI) else NULL


cdef void* find_ompio(void* module):
    if dlsym(module, b"mca_common_ompio_progress") != NULL:
        return module
    return dlopen(b"libmca_common_ompio.so.41", os.RTLD_LAZY)  # Where Open MPI 4 keeps it.


cdef bint keep_helper_to_transports(MPI, Predicate runs_helper) except -1:
    """Call once, before the helper starts. False if it may not make this library poll."""
    global progress_of_files, progress_of_partitions, file_requests, is_guarding, is_helper_thread
    cdef void* module = module_of(MPI)
    cdef Register register = <Register>dlsym(module, b"opal_progress_register")
    cdef Register unregister = <Register>dlsym(module, b"opal_progress_unregister")
    if register == NULL or unregister == NULL:
        return True
    is_guarding, is_helper_thread = True, runs_helper
    if not is_known(MPI):
        return False

    cdef void* ompio = find_ompio(module)
    cdef char* is_registered = <char*>dlsym(ompio, b"mca_common_ompio_progress_is_registered")
    progress_of_files = <Progress>dlsym(ompio, b"mca_common_ompio_progress")
    file_requests = <void**>dlsym(ompio, b"mca_common_ompio_pending_requests")
    if is_registered != NULL and progress_of_files != NULL and file_requests != NULL:
        is_registered[0] = True
        register(advance_files)
        unregister(progress_of_files)

    cdef Progress* partitions = <Progress*>dlsym(module, b"mca_part")  # That function is its first member.
    if partitions != NULL and partitions[0] != NULL and unregister(partitions[0]) == 0:
        progress_of_partitions = partitions[0]
        partitions[0] = advance_partitions  # This is what Open MPI unregisters at the end.
        register(advance_partitions)
    return True


def is_helper_a_risk() -> bool:
    return is_guarding
