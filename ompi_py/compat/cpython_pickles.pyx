"""Telling the functions, classes and instances that pickle handles without any code of the program's.

Checked on CPython 3.10 to 3.14. `datatype/pickling.pyx` compares our pickles of `samples()` with pickle's,
and leaves all three to pickle if they differ.
"""

from cpython.object cimport PyObject

import copyreg
import sys
from types import FunctionType, ModuleType


cdef extern from "Python.h":
    ctypedef struct PyTypeObject:
        Py_ssize_t tp_basicsize, tp_itemsize, tp_dictoffset, tp_weaklistoffset
        void* tp_new
        void* tp_dealloc
        void* tp_finalize
        void* tp_getattro

    PyTypeObject PyGetSetDescr_Type
    PyTypeObject* Py_TYPE(PyObject* obj)
    PyObject* _PyType_Lookup(PyTypeObject* cls, object name)
    object PyObject_GenericGetDict(object obj, void* context)
    PyObject* PyImport_GetModule(object name) except? NULL
    void Py_DECREF(PyObject* obj)


class Sample:
    """Laid out as is any class without `__slots__`, and without a base in C."""


cdef PyTypeObject* USUAL = <PyTypeObject*>Sample
cdef object FUNCTION = FunctionType, MODULE = ModuleType
cdef dict modules = sys.modules, extension_codes = copyreg._extension_registry
# Through these a class has a say in its pickles.
cdef tuple HOOKS = tuple([
    sys.intern(f"__{name}__")
    for name in "reduce_ex reduce getstate setstate getnewargs getnewargs_ex slots class".split()
])


cdef bint has_usual_layout(object obj) noexcept:
    """A quick part of `is_plain_class`, which no built-in type passes."""
    cdef const PyTypeObject* cls = <PyTypeObject*>obj
    return type(obj) is type and (
        cls.tp_basicsize == USUAL.tp_basicsize and cls.tp_itemsize == 0
        and cls.tp_dictoffset == USUAL.tp_dictoffset and cls.tp_weaklistoffset == USUAL.tp_weaklistoffset
        and cls.tp_new == USUAL.tp_new and cls.tp_dealloc == USUAL.tp_dealloc and cls.tp_finalize == NULL
        and cls.tp_getattro == USUAL.tp_getattro
    )


cdef inline bint lists_no_slots(object cls) except -1:
    """pickle leaves an empty list in each class that it has met."""
    names = cls.__dict__.get("__slotnames__")
    return names is None or type(names) is list and not <list>names


cdef bint is_plain_class(object cls) except -1:
    """Whether an instance is no more than its `__dict__`, and nothing runs when it is made or dropped."""
    if not has_usual_layout(cls):
        return False
    for hook in HOOKS:
        if _PyType_Lookup(<PyTypeObject*>cls, hook) != _PyType_Lookup(<PyTypeObject*>object, hook):
            return False
    if _PyType_Lookup(<PyTypeObject*>cls, "__slotnames__") != NULL and not lists_no_slots(cls):
        return False
    cdef PyObject* getter = _PyType_Lookup(<PyTypeObject*>cls, "__dict__")
    return getter != NULL and Py_TYPE(getter) == &PyGetSetDescr_Type


cdef dict attributes_of(object instance):
    """None if they are in a subclass of dict."""
    attributes = PyObject_GenericGetDict(instance, NULL)
    return <dict>attributes if type(attributes) is dict else None


cdef bint overrides_a_hook(dict attributes) except -1:
    """Or may: pickle looks for some on the instance."""
    for name in attributes:
        if type(name) is not str or (<str>name).startswith("__"):
            return True
    return False


cdef inline bint package_is_imported(str module_name) except -1:
    """pickle would import it."""
    return len(module_name) and modules.get(module_name.partition(".")[0]) is not None


cdef inline object member(object module, str name):
    """Only a function or a plain class, and only from the top level of an ordinary module."""
    cdef dict members = attributes_of(module) if type(module) is MODULE else None
    if members is None or not name.isidentifier() or name.startswith("__"):
        return None
    found = members.get(name)
    return found if type(found) is FUNCTION or is_plain_class(found) else None


cdef tuple names_of_global(object obj):
    """The very strings that pickle would meet, since its memo goes by identity. None if it is declined."""
    if extension_codes or not (type(obj) is FUNCTION or type(obj) is type):
        return None
    module_name, name = getattr(obj, "__module__", None), obj.__qualname__
    if type(module_name) is not str or type(name) is not str or not package_is_imported(<str>module_name):
        return None
    return (module_name, name) if member(modules.get(module_name), <str>name) is obj else None


cdef object find_global(str module_name, str name):
    """None if it is declined. As `import` does, this waits for a module that another thread is importing."""
    cdef PyObject* found = PyImport_GetModule(module_name) if package_is_imported(module_name) else NULL
    if found == NULL:
        return None
    module = <object>found
    Py_DECREF(found)
    return member(module, name)


def samples() -> list[object]:
    empty, filled = Sample(), Sample()
    vars(filled).update(function=copyreg.pickle, itself=filled, other=empty, Sample=Sample)
    return [empty, [Sample.__module__, filled, vars(filled), vars(empty), copyreg.pickle.__qualname__]]
