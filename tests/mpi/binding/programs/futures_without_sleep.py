"""Tasks one after another, each of which needs a wake-up on both sides. No rank may sleep by the clock."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from mpi4py import futures

time.sleep = None


def run_tasks():
    with futures.MPICommExecutor() as executor:
        if executor is not None:
            total = sum(executor.submit(abs, -number).result() for number in range(1000))
            return total, executor.submit(np.negative, np.ones(1 << 18)).result().sum()


if __name__ == "__main__":
    if futures._core.SharedPool is None:
        results = [run_tasks()]
    else:
        with ThreadPoolExecutor() as threads:  # Two executors take turns with the workers.
            results = list(threads.map(lambda _: run_tasks(), range(2)))
    for result in filter(None, results):
        print(*result)
