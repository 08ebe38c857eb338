"""Our latency beside mpi4py's, at a glance: mpiexec -n 2 python examples/ping_pong.py

One loop times both: `ompi_py.native` gives a communicator that stays on the MPI library. For figures to
quote, use bench/compare.py, which runs the peer in a process of its own.
"""

import statistics
import time

import numpy as np

import ompi_py
from ompi_py import MPI

SIZES = {"8 B": 8, "64 KiB": 64 << 10, "1 MiB": 1 << 20}
ROUNDS = 5
ROUND_SECONDS = 0.04


def one_way_time(comm: MPI.Comm, size: int, trips: int) -> float:
    """Bounce a message between ranks 0 and 1, and give both of them rank 0's seconds per crossing."""
    message = np.zeros(size, np.uint8)
    send, recv, rank = comm.Send, comm.Recv, comm.Get_rank()
    seconds = np.zeros(1)
    if rank == 0:
        recv(message, 1)  # wait until rank 1 is ready
        start = time.perf_counter()
        for _ in range(trips):
            send(message, 1)
            recv(message, 1)
        seconds[0] = (time.perf_counter() - start) / (2 * trips)
        send(seconds, 1)
    else:
        send(message, 0)
        for _ in range(trips):
            recv(message, 0)
            send(message, 0)
        recv(seconds, 0)
    return float(seconds[0])


def microseconds(comms: list[MPI.Intracomm], size: int) -> list[float]:
    """Return each communicator's median latency. They take turns, so that noise falls on all alike."""
    trips = [max(1, int(ROUND_SECONDS / (2 * one_way_time(comm, size, 20)))) for comm in comms]
    rounds = [
        [one_way_time(comm, size, count) for comm, count in zip(comms, trips, strict=True)]
        for _ in range(ROUNDS)
    ]
    return [statistics.median(times) * 1e6 for times in zip(*rounds, strict=True)]


def main() -> None:
    """Print the table. Ranks after the first two only wait."""
    world = MPI.COMM_WORLD
    if world.Get_size() < 2:
        print("The latency table needs two ranks: start this under mpiexec -n 2")
        return
    native = ompi_py.native(world)
    if world.Get_rank() < 2:
        table = {label: microseconds([world, native], size) for label, size in SIZES.items()}
    if world.Get_rank() == 0:
        vendor, version = MPI.get_vendor()
        name = f"{vendor} {'.'.join(map(str, version))}"
        print(f"\nSend/Recv latency in microseconds, mpi4py on {name} only (another MPI may be faster)")
        print(f"{'size':>8}{'ompi-py':>10}{'mpi4py':>10}{'speed-up':>10}")
        for label, (ours, peer) in table.items():
            print(f"{label:>8}{ours:10.2f}{peer:10.2f}{peer / ours:9.1f}x", flush=True)
    world.Barrier()
    native.Free()


if __name__ == "__main__":
    main()
