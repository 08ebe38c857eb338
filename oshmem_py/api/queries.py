"""Who and how many we are."""

from __future__ import annotations

from ..runtime.world import started_world


def my_pe() -> int:
    """The number of this PE. It equals its rank in COMM_WORLD."""
    return started_world("my_pe").my_pe


def n_pes() -> int:
    """The number of PEs in the job."""
    return started_world("n_pes").n_pes
