"""Searching a graph that is dealt out among the PEs: mpiexec -n 4 python examples/breadth_first.py

At each level a PE sends its frontier's neighbours to their owners, who keep those that are new.
"""

import numpy as np
from verdict import conclude

from oshmem_py import shmem

VERTICES_PER_PE, DEGREE = 20_000, 3
me, pes = shmem.my_pe(), shmem.n_pes()
graph = np.random.default_rng(0).integers(0, VERTICES_PER_PE * pes, (VERTICES_PER_PE * pes, DEGREE))

edges, depths = graph[me::pes], np.full(VERTICES_PER_PE, -1)  # Vertex v is number v // pes on PE v % pes.
depths[0], level = 0 if me == 0 else -1, 0
while shmem.allreduce(np.count_nonzero(depths == level)):
    reached = shmem.exchange(*np.divmod(edges[depths == level].ravel(), pes))
    level += 1
    depths[reached[depths[reached] < 0]] = level

serial = np.full(len(graph), -1)
serial[0] = depth = 0
while (neighbours := graph[serial == depth].ravel()).size:
    depth += 1
    serial[neighbours[serial[neighbours] < 0]] = depth
conclude(f"Breadth-first search of {len(graph)} vertices", depths, serial[me::pes])
