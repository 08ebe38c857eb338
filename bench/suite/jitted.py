"""The loops that Numba compiles. Only the benchmarks that need them import this."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from .payload import Bytes, Doubles, Words

Function = TypeVar("Function", bound=Callable[..., None])


def compiled(function: Function) -> Function:
    return cast(Function, numba.njit(nogil=True)(function))


@compiled
def relax(old: Doubles, new: Doubles) -> None:
    """One step of the heat equation, inside the halos."""
    for i in range(1, old.shape[0] - 1):
        for j in range(1, old.shape[1] - 1):
            new[i, j] = 0.25 * (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1])


@compiled
def ping_pong(comm: Any, message: Bytes, iterations: int) -> None:
    rank = comm.rank
    for _ in range(iterations):
        if rank == 0:
            comm.Send(message, 1)
        comm.Recv(message, 1 - rank, 0)
        if rank == 1:
            comm.Send(message, 0)


@functools.cache
def puts(shmem: Any) -> Callable[[Bytes, Bytes, int], None]:
    @compiled
    def loop(target: Bytes, source: Bytes, iterations: int) -> None:
        for _ in range(iterations):
            shmem.put(target, source, 1)
            shmem.quiet()

    return loop


@functools.cache
def increments(shmem: Any) -> Callable[[Words, Words], None]:
    @compiled
    def loop(table: Words, keys: Words) -> None:
        pes = shmem.n_pes()
        for key in keys:
            shmem.atomic_inc(table[key // pes : key // pes + 1], key % pes)
        shmem.barrier_all()

    return loop


@functools.cache
def gets(shmem: Any) -> Callable[[Words, Words, Words], None]:
    @compiled
    def loop(values: Words, table: Words, keys: Words) -> None:
        pes = shmem.n_pes()
        for i, key in enumerate(keys):
            shmem.get_nbi(values[i : i + 1], table[key // pes : key // pes + 1], key % pes)
        shmem.barrier_all()

    return loop


@functools.cache
def stencil(shmem: Any) -> Callable[[Doubles, Any, Any, int], None]:
    @compiled
    def loop(grids: Doubles, from_above: Any, from_below: Any, steps: int) -> None:
        pe, pes = shmem.my_pe(), shmem.n_pes()
        for step in range(steps):
            old = grids[step % 2]
            shmem.put_signal(old[-1], old[1], (pe - 1) % pes, from_below, 1, shmem.SIGNAL_ADD)
            shmem.put_signal(old[0], old[-2], (pe + 1) % pes, from_above, 1, shmem.SIGNAL_ADD)
            shmem.signal_wait_until(from_above, shmem.CMP_GT, step)
            shmem.signal_wait_until(from_below, shmem.CMP_GT, step)
            relax(old, grids[1 - step % 2])

    return loop
