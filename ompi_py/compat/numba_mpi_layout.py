"""How numba-mpi reaches MPI: each of its modules keeps functions of ctypes in globals such as `_MPI_Send`.

Checked on numba-mpi 1.3. Where anything is not as expected, these raise before they have changed anything,
and numba-mpi stays on the library as a whole.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from numba.core.registry import CPUDispatcher

from .numba_cache import variable_holding

_LOCAL = {"Comm_rank", "Comm_size", "Initialized", "Query_thread", "Wtime"}
_FUNCTION: Any = ctypes._CFuncPtr  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Use:
    """One module's use of one function."""

    name: str
    """Without `MPI_`."""
    function: Any
    namespace: dict[str, Any]
    key: str

    @property
    def address(self) -> int:
        return ctypes.cast(self.function, ctypes.c_void_p).value or 0


def _namespaces() -> list[dict[str, Any]]:
    return [vars(module) for name, module in list(sys.modules.items()) if name.startswith("numba_mpi.api.")]


def find_uses(served: Collection[str]) -> list[Use]:
    """Of the functions that communicate. A probe, say, that we did not serve would never see our messages."""
    found = (
        Use(value.__name__.removeprefix("MPI_"), value, namespace, key)
        for namespace in _namespaces()
        for key, value in namespace.items()
        if isinstance(value, _FUNCTION)
    )
    uses = [use for use in found if use.name not in _LOCAL]
    if unknown := sorted({use.name for use in uses} - set(served)):
        raise LookupError(f"it calls MPI_{unknown[0]}, which we do not serve")
    if not {"Send", "Recv"} <= {use.name for use in uses}:
        raise LookupError("it does not reach MPI in the way that we know")
    for use in uses:
        compiled = use.namespace.get(use.name.lower())
        if isinstance(compiled, CPUDispatcher) and compiled.overloads and not variable_holding(use.address):
            raise LookupError(f"its {use.name.lower()}() was compiled before ompi-py started")
    return uses


def datatype_finder() -> Any:
    """Its function from an array to the handle of the datatype, as a value of ctypes."""
    return sys.modules["numba_mpi.utils"]._mpi_dtype


def dtypes() -> list[Any]:
    return list(sys.modules["numba_mpi.common"]._MPI_DTYPES)


def replace_datatype_finder(function: Any) -> None:
    for namespace in _namespaces():
        if "_mpi_dtype" in namespace:
            namespace["_mpi_dtype"] = function
