"""The calls without the GIL, for Numba and for Cython's `capi`."""
