"""Replacing methods of mpi4py's compiled classes in place.

This is the one place that steps outside CPython's documented API: it writes into the dict of an immutable
type. Subclasses, or a module of our own, would be missed by `Intracomm(comm)`, `f2py` and compiled
extensions, and one side of a message would silently go native.
"""

from cpython.object cimport PyObject

import functools

from ompi_py.errors import StartupError


cdef extern from "Python.h":
    ctypedef struct PyTypeObject:
        PyObject* tp_dict
    void PyType_Modified(PyTypeObject* type)


cdef dict originals = {}


def original(type owner, str name):
    """mpi4py's own function, before or after we replace it. That of a class method takes the class first."""
    if (owner, name) not in originals:
        if name not in owner.__dict__:
            raise StartupError(f"this mpi4py has no {owner.__name__}.{name}; ompi-py needs mpi4py 4")
        originals[owner, name] = owner.__dict__[name]
    method = originals[owner, name]
    return method.__func__ if isinstance(method, classmethod) else method


def originals_of(type owner) -> dict:
    """`original` of each of its methods, by name."""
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
    functools.update_wrapper(function, original(owner, name), updated=())
    is_class_method = isinstance(originals[owner, name], classmethod)
    (<dict>(<PyTypeObject*>owner).tp_dict)[name] = classmethod(function) if is_class_method else function
    PyType_Modified(<PyTypeObject*>owner)
    found = getattr(owner, name)
    if (found.__func__ if is_class_method else found) is not function:
        raise StartupError(f"this Python would not let ompi-py replace mpi4py's {owner.__name__}.{name}")
