"""Short tasks on mpi4py.futures: the steps of Collatz sequences. Checked against a serial map."""

from typing import Any

from mpi4py import MPI
from mpi4py.futures import MPICommExecutor
from stopwatch import measure

STARTS = range(1000, 1100)


def collatz_steps(n: int) -> int:
    steps = 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


def farm_out() -> list[int] | None:
    executor: Any  # mpi4py's stubs give it the context manager's type
    with MPICommExecutor() as executor:
        return None if executor is None else list(executor.map(collatz_steps, STARTS))


expected = list(map(collatz_steps, STARTS)) if MPI.COMM_WORLD.rank == 0 else None
measure(farm_out, lambda steps: steps == expected)
