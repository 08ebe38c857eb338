"""The exception classes that `ompi_py` offers."""

__all__ = ["DeadlockError", "MixedTrafficError", "ParameterError", "PeerError", "StartupError", "WaitTimeout"]

MIXING_REMEDY = (
    "Python's calls on an accelerated communicator never meet those that go straight to the MPI library: "
    "from compiled code, by a request whose handle was asked for, or by a method that was bound before "
    "ompi-py started. For COMM_WORLD, set shared_world=on (OMPI_PY_MCA_shared_world=on); for another "
    "communicator, call ompi_py.share(comm) on all of its ranks."
)


class ParameterError(ValueError):
    """A parameter has an unknown name or a bad value, or the ranks disagree on it."""


class StartupError(RuntimeError):
    """The runtime could not start. The text names the step and the cause."""


class PeerError(RuntimeError):
    """A call needs a rank that has exited, has failed or was killed. The text names that rank."""


class DeadlockError(RuntimeError):
    """Every rank waits for another, and nothing is in flight. Standard error has the table of their calls."""


class MixedTrafficError(RuntimeError):
    """A message or a collective uses our engine on one side, and the MPI library on the other."""


class WaitTimeout(TimeoutError):
    """A wait has lasted `wait_timeout`. The text says what was awaited, and what has come instead."""


class UnknownMpi4pyError(StartupError):
    """Raised on every rank. `ompi_py.MPI` then stays native."""
