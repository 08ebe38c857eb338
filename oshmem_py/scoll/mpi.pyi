from collections.abc import Sequence
from typing import final

from mpi4py import MPI

from ompi_py.coll.coll import Collectives
from ompi_py.pml.create import Pml

@final
class NativeCollectives(Collectives):
    def __init__(
        self, pml: Pml, world_ranks: Sequence[int], node_of: Sequence[int], context: int, comm: MPI.Intracomm
    ) -> None: ...
