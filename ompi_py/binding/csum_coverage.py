"""Under pml csum, the calls whose data no checksum covers are counted, and each kind of them warns once.

Only the way to the MPI library is watched, so calls that our engine serves pay nothing.
"""

import functools
import sys
import threading
import warnings
from types import FrameType

from mpi4py import MPI

from ..compat.mpi4py_abi import follow_private_duplicates
from ..compat.mpi4py_types import original
from ..diagnose.statistics import unchecked_calls
from . import table
from .communicator import accelerate_duplicate, create_watching_key, is_accelerated
from .method import wrap

_warned_of: set[str] = set()
_counting = threading.RLock()


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(("ompi_py.", "oshmem_py."))


def note_unchecked(kind: str, name: str, subject: str) -> None:
    with _counting:
        unchecked_calls[name] += 1
        is_first = kind not in _warned_of
        _warned_of.add(kind)
    if is_first:
        frame, level = sys._getframe(), 1
        while frame.f_back is not None and _is_ours(frame):
            frame, level = frame.f_back, level + 1
        warnings.warn(
            f"ompi-py: {subject} is not checked: pml=csum does not cover {kind}. This is said once; "
            'ompi_py.stats()["csum_unchecked"] counts such calls',
            RuntimeWarning,
            stacklevel=level,
        )


@functools.cache
def _chosen_key() -> int:
    return create_watching_key()


def note_as_chosen(comm: MPI.Comm) -> None:
    """The program has asked for the MPI library here. Duplicates inherit that."""
    original(MPI.Comm, "Set_attr")(comm, _chosen_key(), 1)


def _note_traffic(kind: str, name: str, comm: MPI.Comm) -> None:
    caller = sys._getframe().f_back
    # Our own set-up holds none of the program's data.
    if not comm or MPI.Is_finalized() or (caller is not None and _is_ours(caller)):
        return
    if kind and is_accelerated(comm):
        note_unchecked(kind, name, f"{name}()")
    elif comm.Is_inter():
        note_unchecked(table.ON_INTERCOMMUNICATORS, f"Intercomm.{name}", f"Intercomm.{name}()")
    elif is_accelerated(comm):
        pass
    elif comm.Get_size() > 1 and comm.Get_attr(_chosen_key()) is None:
        subject = f"{name}() on a communicator that ompi_py.accelerate() has not been given"
        note_unchecked("communicators that stay native", f"Intracomm.{name}", subject)


def _note_call(kind: str, label: str, _receiver: object) -> None:
    note_unchecked(kind, label, f"{label}()")


def watch_native_calls() -> None:
    _chosen_key()
    follow_private_duplicates(MPI, accelerate_duplicate)  # For the collectives of `mpi4py.util.pkl5`.
    for row in table.ROWS:
        for class_name, name in row if row.is_traffic or row.unchecked else ():
            wrap(getattr(MPI, class_name), name).before_native = (
                functools.partial(_note_traffic, row.unchecked, name)
                if row.is_traffic
                else functools.partial(_note_call, row.unchecked, f"{class_name}.{name}")
            )
