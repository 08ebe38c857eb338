"""Calibrating frames of 4 MiB on schwimmbad's pool. Checked against a serial map."""

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray
from pools import on_pool
from stopwatch import measure

FRAMES = 8

Frame = NDArray[np.float64]


def calibrate(task: tuple[float, Frame]) -> tuple[float, Frame]:
    gain, frame = task
    return gain, frame * gain


def is_right(results: list[tuple[float, Frame]] | None) -> bool:
    return all(
        gain == expected[0] and np.array_equal(frame, expected[1])
        for (gain, frame), expected in zip(results or [], serial, strict=True)
    )


rng = np.random.default_rng(2)
tasks = [(1 + n / 10, rng.random((512, 1024))) for n in range(FRAMES if MPI.COMM_WORLD.rank == 0 else 0)]
serial = list(map(calibrate, tasks))
measure(lambda: on_pool(lambda pool: pool.map(calibrate, tasks)), is_right)
