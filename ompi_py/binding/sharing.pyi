from array import array

from mpi4py import MPI

from ..coll.select import Selector
from ..pml.create import Pml

def share(comm: MPI.Intracomm, pml: Pml, selector: Selector, members: array[int], context: int) -> None: ...
