"""Where in its code a Python frame is. Before Python 3.11 that takes a field, which the C compiler checks."""

from cpython.object cimport PyObject


cdef extern from "Python.h":
    """
    #include <frameobject.h>
    #if PY_VERSION_HEX < 0x030B0000
    #define PyFrame_GetLasti(frame) ((frame)->f_lasti)
    #endif
    """
    ctypedef struct PyFrameObject
    PyFrameObject* current_frame "PyEval_GetFrame"()  # NULL on a thread that runs no Python code.
    int instruction_of "PyFrame_GetLasti"(PyFrameObject* frame)
    int line_of "PyFrame_GetLineNumber"(PyFrameObject* frame)
    object code_of "(PyObject*)PyFrame_GetCode"(PyFrameObject* frame)


cdef inline object frame_object(PyFrameObject* frame):
    return <object><PyObject*>frame
