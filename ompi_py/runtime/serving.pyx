"""A turn of the engine, for Python that waits on something else."""

from ompi_py.pml.assembly cimport Pml
from ompi_py.pml.progress cimport look_around
from ompi_py.system.caller cimport Caller, python_caller, retake_gil


def serve_peers(Pml pml not None) -> None:
    """A failure of the engine is left for its own next call to raise."""
    cdef Caller caller = python_caller()
    look_around(pml.engine, &caller)
    retake_gil(&caller)
