from collections.abc import Sequence
from typing import final

from mpi4py import MPI

from ..coll.coll import Collectives
from ..pml.assembly import Pml

@final
class Communicator: ...

def is_accelerated(comm: MPI.Comm) -> bool: ...
def register(
    comm: MPI.Intracomm, pml: Pml, world_ranks: Sequence[int], context: int, collectives: Collectives | None
) -> None: ...
def unregister(comm: MPI.Comm) -> None: ...
