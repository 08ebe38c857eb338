"""The calls without the GIL, for Numba and for Cython's `capi`."""

from ompi_py.compiled.hooks import register_after_import


def register_with_numba() -> None:
    register_after_import("numba", f"{__name__}.numba_calls", "shmem's calls will not compile in this Numba")
