"""Reading a table that is dealt out among the PEs: mpiexec -n 4 python examples/index_gather.py

Each PE wants entries from all over the table, and gets them in one call. The owners take no part.
"""

import numpy as np
from verdict import conclude

from oshmem_py import shmem

ENTRIES_PER_PE, READS_PER_PE = 50_000, 200_000
me, pes = shmem.my_pe(), shmem.n_pes()

table = shmem.array(np.sqrt(np.arange(me, ENTRIES_PER_PE * pes, pes)))
wanted = np.random.default_rng(me).integers(0, ENTRIES_PER_PE * pes, READS_PER_PE)
values = shmem.get_at(table, *np.divmod(wanted, pes))

conclude(f"Index-gather of {READS_PER_PE * pes} entries", values, np.sqrt(wanted))
