"""Poisson's equation in a periodic cube with mpi4py-fft: fft_poisson.py SIDE SOLVES

Checked against the exact solution.
"""

import sys
from typing import Any

import numpy as np
from mpi4py import MPI
from mpi4py_fft import PFFT, newDistArray  # type: ignore[import-not-found]
from stopwatch import measure

N, SOLVES = map(int, sys.argv[1:])

# Measured plans differ between jobs, and would pass for a difference in communication.
fft = PFFT(MPI.COMM_WORLD, (N, N, N), dtype=float, grid=(-1,), planner_effort="FFTW_ESTIMATE")
x, y, z = np.ix_(*((2 * np.pi * np.arange(N) / N)[part] for part in fft.local_slice(False)))
exact = np.sin(x + 0.3) * np.cos(2 * y) * np.sin(3 * z)
source = -14 * exact

modes = np.fft.fftfreq(N, 1 / N), np.fft.fftfreq(N, 1 / N), np.fft.rfftfreq(N, 1 / N)
kx, ky, kz = np.ix_(*(axis[part] for axis, part in zip(modes, fft.local_slice(True), strict=True)))
green = -1 / np.maximum(kx**2 + ky**2 + kz**2, 1)
potential = newDistArray(fft, False)


def solve() -> Any:
    for _ in range(SOLVES):
        spectrum = fft.forward(source)
        spectrum *= green
        fft.backward(spectrum, potential)
    return potential


measure(solve, lambda result: np.allclose(np.asarray(result), exact))
