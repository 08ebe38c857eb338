"""Questions about the job and the library. None of them communicates."""

from __future__ import annotations

from typing import Any, SupportsIndex

import numpy
from numpy.typing import NDArray

from ..args.errors import integer, naming
from ..memheap.blocks import find_block
from ..runtime.environment import MAJOR_VERSION, MINOR_VERSION, VENDOR_STRING
from ..runtime.world import started_world


def my_pe() -> int:
    """The number of this PE. It equals its rank in COMM_WORLD."""
    return started_world("my_pe").my_pe


def n_pes() -> int:
    """The number of PEs in the job."""
    return started_world("n_pes").n_pes


def _reaches(call: str, pe: SupportsIndex) -> bool:
    with naming(call):
        return 0 <= integer("pe", pe) < n_pes()


def pe_accessible(pe: SupportsIndex) -> bool:
    """Whether operations can be aimed at PE `pe`. They can at every PE that exists."""
    return _reaches("pe_accessible", pe)


def addr_accessible(addr: NDArray[Any], pe: SupportsIndex) -> bool:
    """Whether PE `pe` exists, and the array `addr` is a view of symmetric memory that has not been freed."""
    is_reached = _reaches("addr_accessible", pe)
    if not isinstance(addr, numpy.ndarray):
        raise TypeError(
            f"addr_accessible() on PE {my_pe()}: addr must be a numpy.ndarray, not {type(addr).__name__}"
        )
    block = find_block(addr)
    return is_reached and block is not None and block.is_live


def info_get_version() -> tuple[int, int]:
    """The edition of the OpenSHMEM standard: `(MAJOR_VERSION, MINOR_VERSION)`."""
    return MAJOR_VERSION, MINOR_VERSION


def info_get_name() -> str:
    """The name and version of this library: `VENDOR_STRING`."""
    return VENDOR_STRING


def pcontrol(level: int = 1) -> None:
    """A call for profilers to wrap. By itself it does nothing."""
