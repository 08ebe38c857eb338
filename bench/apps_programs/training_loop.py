"""Data-parallel training of a small network, whose gradients are a list of arrays.

Checked against the same training on one rank with whole batches.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray
from stopwatch import measure

WIDTHS = (64, 256, 128, 10)
BATCH = 64
STEPS = 60
LEARNING_RATE = 0.05

Arrays = list[NDArray[np.float64]]

comm = MPI.COMM_WORLD
rng = np.random.default_rng(1)
inputs = rng.normal(size=(STEPS, BATCH, WIDTHS[0]))
labels = np.tanh(inputs @ rng.normal(size=(WIDTHS[0], WIDTHS[-1])) / 8)
start: Arrays = []
for fan_in, fan_out in pairwise(WIDTHS):
    start += [rng.normal(size=(fan_in, fan_out)) / np.sqrt(fan_in), np.zeros(fan_out)]


def gradients(parameters: Arrays, x: NDArray[np.float64], y: NDArray[np.float64]) -> Arrays:
    """Return these samples' part of the gradient of the batch's mean squared error."""
    weights, biases = parameters[::2], parameters[1::2]
    activations = [x]
    for weight, bias in zip(weights, biases, strict=True):
        activations.append(np.tanh(activations[-1] @ weight + bias))
    error = (activations[-1] - y) / BATCH
    grads: Arrays = []
    for layer in reversed(range(len(weights))):
        error = error * (1 - activations[layer + 1] ** 2)
        grads[:0] = [activations[layer].T @ error, error.sum(axis=0)]
        error = error @ weights[layer].T
    return grads


def sum_over_ranks(grads: Arrays) -> None:
    for grad in grads:
        comm.Allreduce(MPI.IN_PLACE, grad, op=MPI.SUM)


def train(samples: slice, combine: Callable[[Arrays], None]) -> Arrays:
    parameters = [array.copy() for array in start]
    for x, y in zip(inputs, labels, strict=True):
        grads = gradients(parameters, x[samples], y[samples])
        combine(grads)
        for parameter, grad in zip(parameters, grads, strict=True):
            parameter -= LEARNING_RATE * grad
    return parameters


serial = train(slice(None), lambda grads: None)
measure(
    lambda: train(slice(comm.rank, None, comm.size), sum_over_ranks),
    lambda trained: all(np.allclose(ours, theirs) for ours, theirs in zip(trained, serial, strict=True)),
)
