"""Replacing methods of mpi4py's compiled classes in place.

This steps outside CPython's documented API: it writes into immutable types.
Subclasses, or a module of our own, would be missed by `Intracomm(comm)`, `f2py` and compiled
extensions, and one side of a message would silently go native.
"""

from cpython.object cimport PyObject

import functools

from ompi_py.comm.settling import communicating_classes, hears_from_ranks, settling
from ompi_py.errors import StartupError


cdef extern from "Python.h":
    ctypedef object (*newfunc)(PyTypeObject* type, PyObject* args, PyObject* kwargs)
    ctypedef struct PyTypeObject:
        PyObject* tp_dict
        newfunc tp_new
        void* tp_vectorcall
    bint PyType_IsSubtype(PyTypeObject* type, PyTypeObject* base)
    void PyType_Modified(PyTypeObject* type)


cdef dict originals = {}
cdef dict callables = {}  # What `original` has given for them.


def unwrapped(type owner, str name):
    """mpi4py's own function, before or after we replace it. That of a class method takes the class first."""
    if (owner, name) not in originals:
        if name not in owner.__dict__:
            raise StartupError(f"this mpi4py has no {owner.__name__}.{name}; ompi-py needs mpi4py 4")
        originals[owner, name] = owner.__dict__[name]
    method = originals[owner, name]
    return method.__func__ if isinstance(method, classmethod) else method


def original(type owner, str name):
    """`unwrapped`, for a call on the program's behalf."""
    if (owner, name) not in callables:
        native = unwrapped(owner, name)
        callables[owner, name] = settling(native) if hears_from_ranks(owner, name) else native
    return callables[owner, name]


@functools.cache
def originals_of(type owner) -> dict:
    """`original` of each of its methods, by name. All callers share one dictionary."""
    return {
        name: original(owner, name)
        for name, member in list(owner.__dict__.items())
        if not name.startswith("_") and (callable(member) or isinstance(member, classmethod))
    }


def forwarding(native, type stand_in, ours):
    """A method that calls `ours` on an instance of `stand_in`, and `native` on anything else."""

    def method(self, *args, **kwargs):
        return (ours if type(self) is stand_in else native)(self, *args, **kwargs)

    return method


def replace(type owner, str name, function) -> None:
    """Put `function` in a method's place, under its name, signature and docstring."""
    functools.update_wrapper(function, unwrapped(owner, name), updated=())
    is_class_method = isinstance(originals[owner, name], classmethod)
    (<dict>(<PyTypeObject*>owner).tp_dict)[name] = classmethod(function) if is_class_method else function
    PyType_Modified(<PyTypeObject*>owner)
    found = getattr(owner, name)
    if (found.__func__ if is_class_method else found) is not function:
        raise StartupError(f"this Python would not let ompi-py replace mpi4py's {owner.__name__}.{name}")


def wrap_original(type owner, str name, function) -> None:
    """Put `function` beneath our replacement, if there is one: from now on it is what `original` gives."""
    functools.update_wrapper(function, unwrapped(owner, name), updated=())
    member = owner.__dict__[name]
    installed = member.__func__ if isinstance(member, classmethod) else member
    if installed is unwrapped(owner, name) or installed is original(owner, name):
        replace(owner, name, function)
    callables[owner, name] = originals_of(owner)[name] = function


def override(type owner, str name, function) -> None:
    """`replace`, for a method that `owner` may only inherit. Its bases keep theirs."""
    if name not in owner.__dict__:
        originals[owner, name] = getattr(owner, name)
    replace(owner, name, function)


cdef as_method(function):
    def method(*args, **kwargs):
        return function(*args, **kwargs)

    return method


def settle_in_remaining_methods() -> None:
    """Route the methods that are still mpi4py's own through `original`, such as those of windows."""
    for owner in communicating_classes():
        for name, member in list(owner.__dict__.items()):
            function = member.__func__ if isinstance(member, classmethod) else member
            if callable(function) and not hasattr(function, "__wrapped__") and hears_from_ranks(owner, name):
                replace(owner, name, as_method(original(owner, name)))


cdef struct Constructor:
    PyTypeObject* owner
    PyTypeObject* stand_in
    newfunc native


cdef Constructor constructors[4]
cdef int constructor_count = 0
cdef tuple NO_ARGUMENTS = ()


cdef object construct(PyTypeObject* wanted, PyObject* args, PyObject* kwargs):
    cdef Constructor* constructor = constructors
    while not PyType_IsSubtype(wanted, constructor.owner):
        constructor += 1
    if kwargs != NULL or len(<tuple>args) == 1:
        given = (*<tuple>args, *(<dict>kwargs).values()) if kwargs != NULL else <tuple>args
        if len(given) == 1 and type(given[0]) is <object>constructor.stand_in:
            if not given[0]:
                return constructor.native(wanted, <PyObject*>NO_ARGUMENTS, NULL)
            if wanted == constructor.owner and isinstance(given[0], <object>wanted):
                return given[0]
    return constructor.native(wanted, args, kwargs)


cdef int inherit_constructor(owner, newfunc native) except -1:
    if (<PyTypeObject*>owner).tp_new == native:
        (<PyTypeObject*>owner).tp_new = construct
        (<PyTypeObject*>owner).tp_vectorcall = NULL  # Cython 3.3 sets one, which passes tp_new by.
        for subclass in owner.__subclasses__():
            inherit_constructor(subclass, native)
    return 0


def copy_by_identity(type owner, type stand_in) -> None:
    """Make `owner(x)` give `x` itself for an instance of `stand_in`. Name a subclass before its base."""
    global constructor_count
    cdef newfunc native = (<PyTypeObject*>owner).tp_new
    constructors[constructor_count] = Constructor(<PyTypeObject*>owner, <PyTypeObject*>stand_in, native)
    constructor_count += 1
    inherit_constructor(owner, native)
