"""This package's functions as implementations of mpi4py's methods. Only pml csum imports it."""

from collections.abc import Callable
from typing import Any

from ...compat.cpython_signal import uninterrupted
from ..collectives import reductions_without_kernel
from ..communicator import Communicator
from . import object_scans, reductions, vectors
from .call import CheckedCall


def _on_communicator(function: Callable[..., Any], kind: int) -> Callable[..., Any]:
    def implementation(comm: Communicator, *args: Any, **kwargs: Any) -> Any:
        return function(CheckedCall(comm, function.__name__, kind), *args, **kwargs)

    return uninterrupted(implementation)


_METHODS: list[Callable[..., Any]] = [*vectors.METHODS, *reductions.METHODS, *object_scans.METHODS]
CHECKED = {function.__name__: _on_communicator(function, kind) for kind, function in enumerate(_METHODS)}
reductions_without_kernel.update(CHECKED)
