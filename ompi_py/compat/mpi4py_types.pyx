"""Replacing methods and constructors of mpi4py's compiled classes, by writing into these immutable types.

Subclasses, or a module of our own, would be missed by `Intracomm(comm)`, `f2py` and compiled extensions, and
one side of a message would silently go native. Checked on CPython 3.10 to 3.14, with mpi4py as built by
Cython 3.2 and 3.3. Where `can_replace_methods` fails, every call stays native.
"""

from cpython.object cimport PyObject


cdef extern from "Python.h":
    ctypedef object (*newfunc)(PyTypeObject* type, PyObject* args, PyObject* kwargs)
    ctypedef struct PyTypeObject:
        PyObject* tp_dict
        newfunc tp_new
        void* tp_vectorcall
    bint PyType_IsSubtype(PyTypeObject* type, PyTypeObject* base)
    void PyType_Modified(PyTypeObject* type)


cdef dict originals = {}


def original(type mpi_class, str name):
    """mpi4py's own function, before or after we replace it. That of a class method takes the class first."""
    member = originals.get((mpi_class, name)) or mpi_class.__dict__[name]
    return member.__func__ if isinstance(member, classmethod) else member


cdef set_member(type mpi_class, str name, member):
    (<dict>(<PyTypeObject*>mpi_class).tp_dict)[name] = member
    PyType_Modified(<PyTypeObject*>mpi_class)


def replace(type mpi_class, str name, function) -> None:
    member = originals.setdefault((mpi_class, name), mpi_class.__dict__[name])
    set_member(mpi_class, name, classmethod(function) if isinstance(member, classmethod) else function)


def can_replace_methods(type mpi_class, str name) -> bool:
    """Tries it on one, and puts that back."""
    if (<PyTypeObject*>mpi_class).tp_dict == NULL:
        return False
    member = mpi_class.__dict__[name]

    def trial(*args):
        return member(*args)

    set_member(mpi_class, name, trial)
    works = getattr(mpi_class, name) is trial
    set_member(mpi_class, name, member)
    return works


cdef struct Constructor:
    PyTypeObject* mpi_class
    PyTypeObject* stand_in
    newfunc native


cdef Constructor constructors[4]
cdef int constructor_count = 0
cdef tuple NO_ARGUMENTS = ()


cdef object construct(PyTypeObject* wanted, PyObject* args, PyObject* kwargs):
    cdef Constructor* constructor = constructors
    while not PyType_IsSubtype(wanted, constructor.mpi_class):
        constructor += 1
    if kwargs != NULL or len(<tuple>args) == 1:
        given = (*<tuple>args, *(<dict>kwargs).values()) if kwargs != NULL else <tuple>args
        if len(given) == 1 and type(given[0]) is <object>constructor.stand_in:
            if not given[0]:
                return constructor.native(wanted, <PyObject*>NO_ARGUMENTS, NULL)
            if wanted == constructor.mpi_class and isinstance(given[0], <object>wanted):
                return given[0]
    return constructor.native(wanted, args, kwargs)


cdef int inherit_constructor(mpi_class, newfunc native) except -1:
    if (<PyTypeObject*>mpi_class).tp_new == native:
        (<PyTypeObject*>mpi_class).tp_new = construct
        (<PyTypeObject*>mpi_class).tp_vectorcall = NULL  # Cython 3.3 sets one, which passes tp_new by.
        for subclass in mpi_class.__subclasses__():
            inherit_constructor(subclass, native)
    return 0


def copy_by_identity(type mpi_class, type stand_in) -> None:
    """Make `mpi_class(x)` give `x` itself for an instance of `stand_in`. Name a subclass before its base."""
    global constructor_count
    cdef newfunc native = (<PyTypeObject*>mpi_class).tp_new
    constructors[constructor_count] = Constructor(<PyTypeObject*>mpi_class, <PyTypeObject*>stand_in, native)
    constructor_count += 1
    inherit_constructor(mpi_class, native)
