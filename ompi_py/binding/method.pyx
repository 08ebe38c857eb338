"""The one wrapper of an mpi4py method. It passes the arguments on unparsed, so a native call pays little.

An implementation of ours is called in one of three ways:

- For an accelerated communicator, with our Communicator in place of `self`. It may return NotImplemented, and
  the call is then native.
- For one of our requests or messages, as that object's own method.
- Around a native call, with mpi4py's function before the arguments.

Every native call ends in `settle_orphans`, since a native barrier proves as much as one of ours.
"""

from cpython.object cimport PyObject
from libc.stdint cimport uint64_t, uintptr_t
cimport cython

from ompi_py.binding.communicator cimport Communicator, ours
from ompi_py.compat.free_threading cimport vectorcall_unlocked
from ompi_py.instrument.meter cimport note_server, this_meter
from ompi_py.instrument.record cimport NATIVE_BY_SELECTION, NATIVE_COMMUNICATOR, NATIVE_INTERCOMMUNICATOR
from ompi_py.instrument.record cimport NATIVE_METHOD, NATIVE_REQUEST, OURS, Server, is_recording
from ompi_py.instrument.wrapper cimport MethodWrapper, PyObject_Vectorcall, PyVectorcall_NARGS, Vectorcall
from ompi_py.instrument.wrapper cimport make_callable
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.atomics cimport load_relaxed, store_relaxed
from ompi_py.system.caller cimport FORKED
from ompi_py.system.libmpi cimport mpi4py_calls

from mpi4py import MPI

from ompi_py.compat.mpi4py_types import original, replace
from ompi_py.diagnose.statistics import call_counts
from ompi_py.runtime.fork import FORKED_CHILD


cdef extern from "Python.h":
    """
    enum { MOST_ARGUMENTS = 15 };  /* More than any method takes. */

    /* A built-in function is entered directly: Python's way there adds 6% to a window of short messages. */
    static inline __attribute__((always_inline)) PyObject *
    ompi_py_call_with(PyObject *function, PyObject *first, PyObject **rest, Py_ssize_t count, PyObject *names)
    {
        PyObject *arguments[MOST_ARGUMENTS + 1];
        Py_ssize_t total = count + (names ? Py_SIZE(names) : 0);
        if (total > MOST_ARGUMENTS)
            return PyErr_Format(PyExc_TypeError, "%R got too many arguments", function);
        arguments[0] = first;
        _Pragma("GCC unroll 15")
        for (int index = 0; index < MOST_ARGUMENTS; index++) {
            if (index == total)
                break;
            arguments[index + 1] = rest[index];
        }
        if (IS_FREE_THREADED && PyFunction_Check(function))
            return vectorcall_unlocked(function, arguments, count + 1, names);
        int flags = PyCFunction_CheckExact(function) ? PyCFunction_GET_FLAGS(function) : 0;
        if (flags != (METH_FASTCALL | METH_KEYWORDS))
            return PyObject_Vectorcall(function, arguments, count + 1, names);
        PyObject *(*enter)(PyObject *, PyObject **, Py_ssize_t, PyObject *);
        enter = (void *)PyCFunction_GET_FUNCTION(function);
        return enter(PyCFunction_GET_SELF(function), arguments, count + 1, names);
    }
    """
    object call_with "ompi_py_call_with"(function, first, PyObject** rest, Py_ssize_t count, PyObject* names)
    # It leaves an error set, like `vectorcall_unlocked`, so that a call which succeeds pays for no `try`.
    PyObject* attempt_with "ompi_py_call_with"(
        function, first, PyObject** rest, Py_ssize_t count, PyObject* names
    )
    object take_reference "(PyObject *)"(PyObject* result)


cdef dict wrappers = {}
cdef object Intercomm = MPI.Intercomm


@cython.final
@cython.no_gc
cdef class Method(MethodWrapper):
    cdef str name
    cdef bint takes_communicator
    cdef uint64_t* counts  # Of the calls that were ours, and of the others. NULL if it is not counted.
    cdef public object on_communicator, on_stand_in, around
    cdef public type stand_in
    cdef public object before_native  # Called with the first argument.
    cdef public bint is_ours_for_stand_ins

    def __init__(self, type mpi_class, str name):
        self.vectorcall = <Vectorcall>call
        self.name = name
        self.wrapped = original(mpi_class, name)
        is_class_method = hasattr(getattr(mpi_class, name), "__func__")
        self.takes_communicator = issubclass(mpi_class, MPI.Comm) and not is_class_method

    @property
    def __doc__(self):
        return self.wrapped.__doc__

    def count_calls(self) -> None:
        self.counts = <uint64_t*><uintptr_t>call_counts[self.name].buffer_info()[0]


cdef Server why_native(Method method, receiver, bint is_accelerated) noexcept:
    if this_meter().usage.server != OURS:  # The implementation has said why.
        return this_meter().usage.server
    if method.takes_communicator and isinstance(receiver, Intercomm):
        return NATIVE_INTERCOMMUNICATOR
    if is_accelerated:
        return NATIVE_BY_SELECTION if method.on_communicator is not None and method.counts else NATIVE_METHOD
    if method.takes_communicator:
        return NATIVE_COMMUNICATOR
    return NATIVE_REQUEST if method.is_ours_for_stand_ins else NATIVE_METHOD


cdef object retry_with_views(Method method, PyObject** args, Py_ssize_t count, PyObject* names):
    """The native call has set an error."""
    try:
        return take_reference(NULL)
    except (BufferError, KeyError, ValueError):
        from ompi_py.binding.native_views import call_with_views, has_views

        keywords = () if names == NULL else <tuple>names
        given = [<object>args[index] for index in range(count + len(keywords))]
        arguments = tuple(given[:count]), dict(zip(keywords, given[count:]))
        if method.name.islower() or not has_views(method.wrapped, *arguments):
            raise
    return call_with_views(method.name, method.wrapped, method.around, *arguments)


cdef object call(Method method, PyObject** args, size_t count_and_flag, PyObject* names):
    cdef Py_ssize_t count = PyVectorcall_NARGS(count_and_flag)
    if count == 0:
        return PyObject_Vectorcall(method.wrapped, args, count_and_flag, names)
    cdef Communicator comm = ours(<object>args[0]) if method.takes_communicator else None
    if comm is not None:
        if load_relaxed(&comm.engine.failure) == FORKED:  # It shares the MPI library's state with its parent.
            comm.fail(method.name, MPI.ERR_OTHER, FORKED_CHILD)
        if method.on_communicator is not None:
            result = call_with(method.on_communicator, comm, args + 1, count - 1, names)
            if result is not NotImplemented:
                if method.counts != NULL:
                    method.counts[0] += 1
                return result
        if method.counts != NULL:
            method.counts[1] += 1
    elif <PyObject*>args[0].ob_type == <PyObject*>method.stand_in:
        return PyObject_Vectorcall(method.on_stand_in, args, count_and_flag, names)

    if is_recording:
        note_server(why_native(method, <object>args[0], comm is not None))
    if method.before_native is not None:
        method.before_native(<object>args[0])
    store_relaxed(&mpi4py_calls, mpi4py_calls + 1)
    cdef PyObject* returned = (
        vectorcall_unlocked(method.wrapped, args, count_and_flag, names) if method.around is None
        else attempt_with(method.around, method.wrapped, args, count, names)
    )
    result = take_reference(returned) if returned != NULL else retry_with_views(method, args, count, names)
    settle_orphans()
    return result


make_callable(Method, True)


def wrap(type mpi_class, str name) -> Method:
    """The method's wrapper, which is put in its place the first time."""
    if (mpi_class, name) not in wrappers:
        wrappers[mpi_class, name] = Method(mpi_class, name)
        replace(mpi_class, name, wrappers[mpi_class, name])
    return wrappers[mpi_class, name]
