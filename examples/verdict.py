"""How the examples end: the PEs add up their mistakes, and PE 0 says whether there were any."""

import sys
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from oshmem_py import shmem


def conclude(title: str, ours: ArrayLike, serial: ArrayLike) -> NoReturn:
    """Each PE gives its part of the result, and the same part of the serial one. Collective."""
    wrong = shmem.allreduce(np.count_nonzero(np.not_equal(ours, serial)))
    if shmem.my_pe() == 0:
        verdict = f"{wrong} values DIFFER from" if wrong else "matches"
        print(f"{title}, on {shmem.n_pes()} PEs: {verdict} the serial result", flush=True)
    sys.exit(1 if wrong else 0)
