"""`mpi4py.MPI`, with COMM_WORLD and COMM_SELF on our engine. Importing this is collective over the world."""

from . import install as _install
from .runtime.library import load_mpi as _load_mpi

_mpi = _load_mpi()
globals().update({name: value for name, value in vars(_mpi).items() if not name.startswith("__")})


def Init() -> None:
    """Initialize the MPI execution environment."""
    Init_thread()  # MPI_Init may provide any level, and the helper thread needs the highest.


def Init_thread(required: int = _mpi.THREAD_MULTIPLE) -> int:
    """Initialize the MPI execution environment, and return the thread level provided."""
    provided: int = _mpi.Init_thread(required)
    _install()
    return provided


if _mpi.Is_initialized():  # Otherwise `mpi4py.rc` says that the program starts MPI itself.
    _install()
