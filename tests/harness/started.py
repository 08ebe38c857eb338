"""For programs: importing this starts `ompi_py.MPI`, and gives the names that most of them want."""

import ompi_py
from ompi_py import MPI

world = MPI.COMM_WORLD
native = ompi_py.native(world)
rank, size = world.rank, world.size
right, left = (rank + 1) % size, (rank - 1) % size
