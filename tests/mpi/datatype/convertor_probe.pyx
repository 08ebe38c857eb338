"""Moves any range of a buffer's packed form, as a fragment does."""

cimport numpy as cnp

from ompi_py.datatype.convertor cimport copy_data
from ompi_py.datatype.reporter cimport Reporter
from ompi_py.datatype.spec cimport Span, open_spec
from ompi_py.datatype.staging cimport Staging

cnp.import_array()


def move(spec, unsigned char[::1] packed, cuts, bint packs):
    """The fragments between the cuts go last first, so none can lean on the one before."""
    cdef Span span
    cdef size_t start, end
    owner = open_spec(Reporter(), "move", spec, not packs, &span)
    assert type(owner) is not Staging, "MPI would pack it"
    assert span.size == <size_t>len(packed)
    for start, end in reversed(list(zip([0, *cuts], [*cuts, span.size]))):
        if packs:
            copy_data(<char*>&packed[0] + start, span.data + start, end - start)
        else:
            copy_data(span.data + start, <char*>&packed[0] + start, end - start)
