"""Rank 0 awaits a request for which it needs rank 1, which exits or fails, and prints what it is told."""

import asyncio
import sys

import ompi_py
from ompi_py import MPI

world = MPI.COMM_WORLD
REQUESTS = {
    "receive": lambda: world.irecv(source=1),
    "any source": world.irecv,
    "send": lambda: world.issend(None, 1),
    "collective": world.Ibarrier,
}


async def main():
    if sys.argv[1] == "exits":  # A receive from any source is not hopeless while a timer is due.
        asyncio.get_running_loop().call_later(0.5, world.send, "by a timer", 0)
        assert await world.irecv() == "by a timer"
    for name, start in REQUESTS.items():
        try:
            await start()
        except ompi_py.PeerError as error:
            print(f"{name}: {error}", flush=True)


if world.rank == 0:
    asyncio.run(main())
elif sys.argv[1] == "fails":
    raise ValueError("bad input")
