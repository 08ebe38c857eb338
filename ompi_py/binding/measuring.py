"""Having every method of the table measured, for the profile and the trace."""

from mpi4py import MPI

from ..compat.mpi4py_types import original, replace
from ..instrument.wrapper import MethodWrapper, Trait
from . import table
from .method import wrap
from .probe import Message
from .request import Request

_STAND_INS = {"request:Request": Request, "probe:Message": Message}
_POLLS = ("test", "get_status", "iprobe", "improbe", "parrived")


def _traits(row: table.Row, class_name: str, name: str) -> int:
    is_collective = row.is_counted
    takes_buffers = row.is_traffic or row.unchecked in ("windows", "files") or class_name == "Message"
    return (
        Trait.MESSAGES * (row.served_by == table.OURS and not is_collective)
        | Trait.BUFFERS * (takes_buffers and name[0].isupper() and not name.endswith("_init"))
        | Trait.POLL * name.lower().startswith(_POLLS)
    )


def measure_methods() -> None:
    for row in (*table.COMMUNICATORS, *table.OTHER_CLASSES):
        for class_name, name in row if row.is_measured and row.served_by != table.LOCAL else ():
            label = f"{class_name}.{name}" if class_name in ("Win", "File", "Message") else name
            description = label, row.title.lower(), _traits(row, class_name, name)
            method = wrap(getattr(MPI, class_name), name)
            method.is_ours_for_stand_ins = row.served_by == table.OURS
            method.measure_as(*description)
            if stand_in := _STAND_INS.get(row.implementation):
                own_method = MethodWrapper(original(stand_in, name))
                own_method.measure_as(*description)
                replace(stand_in, name, own_method)
