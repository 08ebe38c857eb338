"""Fitting a decay curve with emcee on schwimmbad's pool. Checked against the same chain without a pool."""

from typing import Any

import emcee  # type: ignore[import-not-found]
import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray
from pools import on_pool
from stopwatch import measure

WALKERS = 32
STEPS = 15
TRUTH = np.array([2.0, 0.7, 0.1])
NOISE = 0.05

rng = np.random.default_rng(3)
times = np.linspace(0, 5, 50)
noise = NOISE * rng.normal(size=times.size)
walkers = TRUTH + 0.01 * rng.normal(size=(WALKERS, TRUTH.size))


def curve(theta: NDArray[np.float64]) -> Any:
    amplitude, rate, background = theta
    return amplitude * np.exp(-rate * times) + background


observed = curve(TRUTH) + noise


def log_likelihood(theta: NDArray[np.float64]) -> float:
    return float(-0.5 * np.sum(((observed - curve(theta)) / NOISE) ** 2))


def sample(pool: Any) -> Any:
    sampler = emcee.EnsembleSampler(WALKERS, TRUTH.size, log_likelihood, pool=pool)
    sampler.run_mcmc(emcee.State(walkers, random_state=np.random.RandomState(4).get_state()), STEPS)
    return sampler.get_chain()


serial = sample(None) if MPI.COMM_WORLD.rank == 0 else None
measure(lambda: on_pool(sample), lambda chain: serial is None or bool(np.all(chain == serial)))
