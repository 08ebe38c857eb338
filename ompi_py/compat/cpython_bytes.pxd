"""Making a `bytes` or a `bytearray` of a block from malloc, which a thread without the GIL could allocate.

Checked on CPython 3.10 to 3.14. It spares the receiver of a long array a copy. Where Python would not give
such a block back to malloc (with its debug hooks, or mimalloc), `can_adopt` says so, and it is copied.
"""


cdef extern from "Python.h":
    """
    #include <stddef.h>

    enum { OMPI_PY_BYTES_HEAD = offsetof(PyBytesObject, ob_sval) };

    /* An allocator hands out next the block that it has just been given, and no other allocator can. */
    static inline int ompi_py_frees_to_malloc(void *(*allocate)(size_t), void (*release)(void *))
    {
        enum { BEYOND_PYMALLOC = 1000 };
        void *block = allocate(BEYOND_PYMALLOC);
        volatile uintptr_t released = (uintptr_t)block;
        release(block);
        void *volatile next = malloc(BEYOND_PYMALLOC);
        int is_the_same = next && (uintptr_t)next == released;
        free(next);
        return is_the_same;
    }

    static inline int ompi_py_can_adopt(void)
    {
        return PY_VERSION_HEX < 0x030F0000 && ompi_py_frees_to_malloc(PyObject_Malloc, PyObject_Free)
            && ompi_py_frees_to_malloc(PyMem_Malloc, PyMem_Free);
    }

    static inline PyObject *ompi_py_adopt(char *block, size_t size, int is_mutable)
    {
        PyObject *fresh = is_mutable ? PyByteArray_FromStringAndSize(NULL, 0) : PyBytes_FromString("fresh");
        if (!fresh)
            return NULL;
        block[OMPI_PY_BYTES_HEAD + size] = 0;
        if (is_mutable) {
            PyByteArrayObject *array = (PyByteArrayObject *)fresh;
            array->ob_bytes = block;
            array->ob_start = block + OMPI_PY_BYTES_HEAD;
            array->ob_alloc = OMPI_PY_BYTES_HEAD + size + 1;
            Py_SET_SIZE(array, size);
            return fresh;
        }
        memcpy(block, fresh, OMPI_PY_BYTES_HEAD);
        Py_DECREF(fresh);
        return (PyObject *)PyObject_InitVar((PyVarObject *)block, &PyBytes_Type, size);
    }
    """
    const size_t BYTES_HEAD "OMPI_PY_BYTES_HEAD"  # A block has so many bytes before its data, and 1 behind.
    bint can_adopt "ompi_py_can_adopt"()
    object adopt "ompi_py_adopt"(char* block, size_t size, bint is_mutable)
