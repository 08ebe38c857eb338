"""What waiting costs, and how soon a PE that is doing something else answers."""

import ctypes
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from .compiled import shared_library
from .impls import MpiJob, ShmemJob
from .payload import Words, addend, expect, pattern, total
from .timing import Options, Result, Results, calls, measure, stand_by

WAIT_SECONDS = 2.0
SETTLE_SECONDS = 0.4  # before the first probe
PAUSE_SECONDS = 0.1  # between probes, so that each finds the target's progress thread backed off
PROBES = 5  # of each operation
TASKS, TASK_SECONDS = 1000, 100e-6
OVERLAP_REPEATS, OVERLAP_SLEEP = 5, 10  # the sleep is so many times as long as an Allreduce
# It ends by itself if its parent is killed.
BUSY_PROCESS = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"


def wait_cpu(job: MpiJob, options: Options) -> Results:
    """Share of a core used by a rank that waits seconds in Recv"""
    message, share = np.zeros(8, np.uint8), 0.0
    job.comm.Barrier()
    if job.rank == 0:
        time.sleep(WAIT_SECONDS)
        job.comm.Send(pattern(8), 1)
    elif job.rank == 1:
        share = _cpu_percent(lambda: job.comm.Recv(message, 0))
        expect("the awaited message", message, pattern(8))
    yield Result("recv", {"cpu_percent": job.largest(share)})


def idle_cpu(job: MpiJob, options: Options) -> Results:
    """Share of a core used by the busiest rank of a job asleep in Python, with both packages started"""
    job.start_shmem()
    # One exchange first, so that there are live connections to watch.
    received = np.zeros(8, np.uint8)
    after, before = (job.rank + 1) % job.ranks, (job.rank - 1) % job.ranks
    job.comm.Sendrecv(pattern(8, job.rank), after, recvbuf=received, source=before)
    expect("the neighbour's message", received, pattern(8, before))
    share = _cpu_percent(lambda: time.sleep(WAIT_SECONDS))
    yield Result("sleep", {"cpu_percent": job.largest(share)})


def busy_neighbour(job: MpiJob, options: Options) -> Results:
    """Time of each of 1,000 tasks 0.1 ms apart, while a busy process shares the worker's core"""
    cpus = job.comm.allgather(sorted(os.sched_getaffinity(0)))
    first = cpus[0][0]
    if job.rank < 2:
        os.sched_setaffinity(0, {first if job.rank == 0 else min(set(cpus[1]) - {first}, default=first)})

    answers: list[int] = []
    options = replace(options, iterations=options.iterations or TASKS)

    def hand_out(tasks: int) -> None:
        for task in range(tasks):
            ready = time.perf_counter() + TASK_SECONDS
            while time.perf_counter() < ready:
                pass
            job.comm.send(task, 1)
            answers.append(job.comm.recv(source=1))

    def work(tasks: int) -> None:
        for _ in range(tasks):
            job.comm.send(job.comm.recv(source=0), 0)

    if job.rank == 0:
        timing = measure(hand_out, job.largest, options, answers.clear)
        expect("the worker's answers", np.array(answers), np.arange(timing.iterations))
    elif job.rank == 1:
        with subprocess.Popen([sys.executable, "-IS", "-c", BUSY_PROCESS]) as busy:
            try:
                timing = measure(work, job.largest, options)
            finally:
                busy.kill()
    else:
        timing = measure(stand_by, job.largest, options)
    yield timing.result("task")


def overlap(job: MpiJob, options: Options) -> Results:
    """Time in Wait after Iallreduce and a sleep of ten Allreduces, as a share of one Allreduce"""
    for size in options.sizes:
        source, target = addend(size, job.rank), np.empty(size // 8)
        timing = measure(partial(calls, job.comm.Allreduce, source, target), job.largest, options)
        blocking, waits = timing.seconds / timing.iterations, []
        for _ in range(options.iterations or OVERLAP_REPEATS):
            target.fill(0)
            job.comm.Barrier()
            request = job.comm.Iallreduce(source, target)
            time.sleep(OVERLAP_SLEEP * blocking)
            start = time.perf_counter()
            request.Wait()
            waits.append(job.largest(time.perf_counter() - start))
            expect("the result", target, total(size, job.ranks))
        yield Result(size, {"wait_percent": 100 * statistics.median(waits) / blocking})


def oshm_response_asleep(job: ShmemJob, options: Options) -> Results:
    """Response time of a PE that sleeps"""
    return _response(job, options, time.sleep)


def oshm_response_busy(job: ShmemJob, options: Options) -> Results:
    """Response time of a PE that runs compiled code and holds the GIL"""
    spin = ctypes.PyDLL(str(shared_library("spin.c"))).spin  # unlike CDLL, PyDLL keeps the GIL
    spin.argtypes, spin.restype = [ctypes.c_double], None
    return _response(job, options, spin)


def _cpu_percent(wait: Callable[[], None]) -> float:
    """Return the CPU time of all this process's threads during `wait`, as a share of the time it took."""
    cpu, wall = time.process_time(), time.perf_counter()
    wait()
    return 100 * (time.process_time() - cpu) / (time.perf_counter() - wall)


def _response(job: ShmemJob, options: Options, be_away: Callable[[float], None]) -> Results:
    shmem = job.shmem
    words = shmem.zeros(2, np.int64)  # the last value put, and the count of atomics
    probing = 3 * (options.iterations or PROBES) * PAUSE_SECONDS
    times: dict[str, list[float]] = {}
    shmem.barrier_all()
    if job.rank == 0:
        time.sleep(SETTLE_SECONDS)
        times = _probe(job, words, probing)
    elif job.rank == 1:
        be_away(SETTLE_SECONDS + probing + 2 * PAUSE_SECONDS)
    shmem.barrier_all()
    shmem.free(words)

    figures = {
        name: {"median_ms": statistics.median(taken) * 1e3, "worst_ms": max(taken) * 1e3}
        for name, taken in times.items()
    }
    for name, metrics in figures.items():
        yield Result(name, {**metrics, "iterations": len(times[name])})
    if figures:
        slowest = {key: max(metrics[key] for metrics in figures.values()) for key in figures["put"]}
        yield Result("slowest", slowest)


def _probe(job: ShmemJob, words: Words, seconds: float) -> dict[str, list[float]]:
    """Time put, get and atomic in turn.

    Probing ends by the clock, before the target returns. So a target that never answers shows as one long
    probe, and not as a good median made of the quick ones that would follow it.
    """
    shmem, value, counter = job.shmem, words[:1], words[1:]
    outgoing, incoming = np.zeros(1, np.int64), np.zeros(1, np.int64)
    times: dict[str, list[float]] = {}
    jitter = random.Random(0)  # a fixed pause could keep in step with the target's polling
    deadline = time.perf_counter() + seconds
    for name in cycle(("put", "get", "atomic")):
        start = time.perf_counter()
        if start > deadline:
            break
        if name == "put":
            outgoing[0] += 1
            shmem.put(value, outgoing, 1)
            shmem.quiet()
        elif name == "get":
            shmem.get(incoming, value, 1)
        else:
            incoming[0] = shmem.atomic_fetch_add(counter, 1, 1) + 1
        times.setdefault(name, []).append(time.perf_counter() - start)
        if name != "put":
            expect(f"the answer to the {name}", incoming, outgoing)
        time.sleep(PAUSE_SECONDS * jitter.uniform(0.9, 1.1))
    return times
