"""Forks. A rank's forked child is no rank: it may not communicate, and its exit leaves the job alone."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

FORKED_CHILD = "this process is a forked child; only the rank that mpiexec started can communicate"

_rank_process = os.getpid()
_has_forked = False
_in_child: list[Callable[[], None]] = []


def is_forked_child() -> bool:
    return os.getpid() != _rank_process


def refuse_forked_child(call: str) -> None:
    if is_forked_child():
        raise RuntimeError(f"{call}: {FORKED_CHILD}")


def has_forked_child() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return _has_forked


def call_in_child(function: Callable[[], None]) -> None:
    _in_child.append(function)


def _after_fork_in_parent() -> None:
    global _has_forked
    _has_forked = True


def _after_fork_in_child() -> None:
    global _rank_process
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not mpi.Is_initialized():  # It may yet become a rank.
        _rank_process = os.getpid()
    for function in _in_child:
        function()


os.register_at_fork(after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
