"""The exception classes that `ompi_py` offers."""

__all__ = ["ParameterError", "StartupError"]


class ParameterError(ValueError):
    """A parameter has an unknown name or a bad value, or the ranks disagree on it."""


class StartupError(RuntimeError):
    """The runtime could not start. The text names the step and the cause."""
