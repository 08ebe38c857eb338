"""Communicators made from groups alone, on Open MPI.

With no parent to meet on, a peer's first message may come before the communicator exists here. Open MPI puts
it aside without a lock, and loses it if the helper thread receives it just as the communicator is being made.
So for the length of these calls the helper only acts on what their own polling brings in.
"""

from __future__ import annotations

import functools
from typing import Any

from mpi4py import MPI

from ..runtime.open_mpi import call_without_helper, is_helper_a_risk
from .patching import original, replace


def _guard(owner: type, name: str) -> None:
    def create(*args: Any, **kwargs: Any) -> Any:
        return call_without_helper(original(owner, name), *args, **kwargs)

    replace(owner, name, create)


@functools.cache
def guard_group_constructors() -> None:
    if is_helper_a_risk():
        _guard(MPI.Intracomm, "Create_from_group")
        _guard(MPI.Intercomm, "Create_from_groups")
