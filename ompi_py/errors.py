"""The exception classes that `ompi_py` offers."""

__all__ = ["DeadlockError", "ParameterError", "PeerError", "StartupError", "WaitTimeout"]


class ParameterError(ValueError):
    """A parameter has an unknown name or a bad value, or the ranks disagree on it."""


class StartupError(RuntimeError):
    """The runtime could not start. The text names the step and the cause."""


class PeerError(RuntimeError):
    """A call needs a rank that has exited, has failed or was killed. The text names that rank."""


class DeadlockError(RuntimeError):
    """Every rank waits for another, and nothing is in flight. Standard error has the table of their calls."""


class WaitTimeout(TimeoutError):
    """A wait has lasted `wait_timeout`. The text says what was awaited, and what has come instead."""


class UnknownMpi4pyError(StartupError):
    """Raised on every rank. `ompi_py.MPI` then stays native."""
