"""Native windows, which MPI serves only when it is called. So our waits do not sleep while one is open."""

from ompi_py.runtime.startup import running


cdef enum:
    TESTS_PER_CALL = 8


cdef set open_handles = set()


def create(native, *args, **kwargs):
    window = native(*args, **kwargs)
    open_handles.add(window.handle)
    running().pml.count_native_window(1)
    return window


def Free(native, window):
    handle = window.handle
    native(window)
    if handle in open_handles:
        open_handles.remove(handle)
        running().pml.count_native_window(-1)


def Test(native, window):
    """Programs count on a barrier to have given MPI the turns that this needs, and ours may give it none."""
    for _ in range(TESTS_PER_CALL):
        if native(window):
            return True
    return False
