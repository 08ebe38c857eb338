from typing import final

from mpi4py import MPI

from ompi_py.coll.coll import Collectives
from ompi_py.pml.create import Pml

@final
class NativeCollectives(Collectives):
    def __init__(self, pml: Pml, comm: MPI.Intracomm) -> None: ...
