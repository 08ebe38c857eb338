"""MPICH's ways: its launcher reports dead ranks by SIGUSR1, and an open session puts off its teardown.

Checked on MPICH 3.4 to 5.0. The signal is shared only if its handler lies in the MPI library.
"""

from ompi_py.system.libmpi cimport address_in_library


ctypedef void (*SignalHandler)(int number) noexcept nogil


cdef extern from "Python.h":
    SignalHandler PyOS_getsig(int number)
    SignalHandler PyOS_setsig(int number, SignalHandler handler)


cdef extern from "<dlfcn.h>":
    ctypedef struct Dl_info:
        void* dli_fbase
    int dladdr(const void* address, Dl_info* info)


cdef SignalHandler both_handlers[2]


cdef void run_both_handlers(int number) noexcept nogil:
    both_handlers[0](number)
    both_handlers[1](number)


def handler_address(int number) -> int:
    """Tells apart handlers that compiled code has set, which all look alike to Python."""
    return <size_t>PyOS_getsig(number)


def handles_signal(int number) -> bool:
    """Whether the signal's handler is the library's."""
    cdef Dl_info handler, library
    if not dladdr(<void*>PyOS_getsig(number), &handler) or not dladdr(address_in_library(), &library):
        return False
    return handler.dli_fbase == library.dli_fbase


def share_signal(int number, install) -> None:
    """Call `install` to set a handler for the signal, and keep the library's beside it if it has one."""
    both_handlers[0] = PyOS_getsig(number) if handles_signal(number) else NULL
    install()
    if both_handlers[0] != NULL:
        both_handlers[1] = PyOS_getsig(number)
        PyOS_setsig(number, run_both_handlers)


def return_signal(int number) -> None:
    """Leave a shared signal to the library alone again."""
    if both_handlers[0] != NULL:
        PyOS_setsig(number, both_handlers[0])


def session_defers_teardown(MPI) -> bool:
    """Whether the library takes itself apart only when the last of its world and sessions is finalized."""
    vendor, version = MPI.get_vendor()
    return vendor == "MPICH" and version >= (4,)
