# cython: language_level=3, binding=False, always_allow_keywords=False
"""The least that a put called from Python can cost: one memcpy, with no check of bounds, type or PE."""

cimport numpy as cnp
from libc.stddef cimport ptrdiff_t
from libc.string cimport memcpy

cnp.import_array()

cdef extern from "<stdatomic.h>":
    enum: memory_order_seq_cst
    void atomic_thread_fence(int order)

cdef ptrdiff_t stride


def set_stride(ptrdiff_t distance):
    """Say how far apart neighbouring PEs' copies lie in the shared mapping."""
    global stride
    stride = distance


def put(cnp.ndarray target, cnp.ndarray source, int pe):
    """Copy `source` into that PE's `target`. Only PE 0 may call this."""
    # The target is a flat array of bytes, so its length is its size.
    memcpy(cnp.PyArray_BYTES(target) + pe * stride, cnp.PyArray_DATA(source), cnp.PyArray_DIM(target, 0))


def quiet():
    """Make earlier puts visible before anything that follows."""
    atomic_thread_fence(memory_order_seq_cst)
