from typing import Any, final

from mpi4py import MPI

@final
class Spec:
    buffer: Any
    count: Any
    displacement: Any
    datatype: MPI.Datatype

def learn_array_types(type_check: bool) -> None: ...
