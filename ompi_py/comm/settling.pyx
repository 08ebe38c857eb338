"""mpi4py's own methods also end in `settle_orphans`: a native barrier proves as much as one of ours."""

from cpython.object cimport PyObject

from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.atomics cimport store_relaxed
from ompi_py.system.libmpi cimport native_calls

import re

from mpi4py import MPI


cdef extern from "Python.h":
    enum:
        METH_FASTCALL
        METH_KEYWORDS
    ctypedef struct PyMethodDef:
        const char* ml_name
        void* ml_meth
        int ml_flags
        const char* ml_doc
    object PyCFunction_New(PyMethodDef* definition, object state)
    object PyObject_Vectorcall(object function, PyObject** args, size_t count, PyObject* names)


cdef tuple COMMUNICATING = (MPI.Comm, MPI.Request, MPI.Message, MPI.Win, MPI.File)
# Methods that tell nothing of other ranks. MPI's callbacks may call them, where no other MPI call is safe.
cdef object LOCAL = re.compile(
    r"_|Get_(?!status)|Is_|(py2f|f2py|from.*|to.*|Abort)$|.*_(attr|keyval|errhandler|name)$"
)


cdef object call_and_settle(object native, PyObject** args, Py_ssize_t count, PyObject* names):
    store_relaxed(&native_calls, native_calls + 1)
    result = PyObject_Vectorcall(native, args, count, names)
    settle_orphans()
    return result


cdef PyMethodDef definition = PyMethodDef("settling", NULL, METH_FASTCALL | METH_KEYWORDS, NULL)
(<void**>&definition.ml_meth)[0] = <void*>call_and_settle


def communicating_classes() -> list:
    return [kind for kind in vars(MPI).values() if isinstance(kind, type) and issubclass(kind, COMMUNICATING)]


def hears_from_ranks(type owner, str name) -> bool:
    return issubclass(owner, COMMUNICATING) and not LOCAL.match(name)


def settling(native):
    """A built-in function, since that passes its arguments on untouched."""
    return PyCFunction_New(&definition, native)
