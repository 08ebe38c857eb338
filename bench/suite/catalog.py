"""The table of benchmarks: what each is called, who can run it, and what it sweeps and prints."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from . import (
    applications,
    atomics,
    awaiting,
    collective_calls,
    collectives,
    communicators,
    datatypes,
    irregular,
    limits,
    memory,
    messages,
    native,
    neighbours,
    objects,
    one_sided,
    progress,
    scatter,
    windows,
)
from .cases import Cases, Job
from .impls import MpiJob, ShmemJob
from .sizes import doubling
from .timing import Options, Results

KIB, MIB = 1 << 10, 1 << 20
MILLION_WORDS = (8_000_000,)
MPI = ("ours", "mpi4py")
SHMEM = ("ours", "shmem4py")
BARE = ("bare",)
BANDWIDTH = ("mb_per_s",)
RATE = ("messages_per_s",)
RESPONSE = ("median_ms", "worst_ms")


@dataclass(frozen=True)
class Benchmark(Generic[Job]):
    """A function, named and described by its own name and docstring, and how to run it."""

    run: Callable[[Job, Options], Results]
    start: Callable[[str], Job]
    impls: tuple[str, ...]
    sizes: tuple[int, ...] = ()  # the default sweep; empty where size has no meaning
    element: int = 1  # sizes are multiples of this
    columns: tuple[str, ...] = ("us",)
    cases: Cases[Job] | None = None  # where they can be chosen by name

    @property
    def name(self) -> str:
        return self.run.__name__

    @property
    def summary(self) -> str:
        return self.run.__doc__ or ""

    def begin(self, impl: str, options: Options) -> tuple[Job, Results]:
        """Start the implementation. The results are measured as they are drawn, which every rank must do."""
        job = self.start(impl)
        if job.ranks < 2:
            raise SystemExit(f"{self.name} needs two ranks or more; start it under mpiexec -n 2")
        return job, self.run(job, options)


AnyBenchmark = Benchmark[MpiJob] | Benchmark[ShmemJob]

_ALL: tuple[AnyBenchmark, ...] = (
    Benchmark(messages.latency, MpiJob, MPI, doubling(1, 4 * MIB)),
    Benchmark(messages.latency_persistent, MpiJob, MPI, doubling(1, 4 * MIB)),
    Benchmark(awaiting.latency_await, MpiJob, ("ours",), (8,)),
    Benchmark(messages.latency_numba, MpiJob, ("ours",), doubling(1, 4 * MIB)),
    Benchmark(messages.latency_cython, MpiJob, ("ours",), doubling(1, 4 * MIB)),
    Benchmark(windows.bw, MpiJob, MPI, doubling(1, 4 * MIB), columns=BANDWIDTH),
    Benchmark(windows.bibw, MpiJob, MPI, doubling(1, 4 * MIB), columns=BANDWIDTH),
    Benchmark(windows.bw_persistent, MpiJob, MPI, doubling(1, 4 * MIB), columns=BANDWIDTH),
    Benchmark(windows.mbw_mr, MpiJob, MPI, doubling(1, 4 * MIB), columns=(*BANDWIDTH, *RATE)),
    Benchmark(neighbours.ring, MpiJob, MPI, doubling(1, 4 * MIB)),
    Benchmark(neighbours.exchange, MpiJob, MPI, doubling(1, 4 * MIB)),
    Benchmark(neighbours.exchange_fresh, MpiJob, MPI, doubling(1, 4 * MIB)),
    Benchmark(neighbours.exchange_threads, MpiJob, MPI, doubling(1, 4 * MIB)),
    Benchmark(messages.pickled_dict, MpiJob, MPI),
    Benchmark(messages.pickled_array, MpiJob, MPI, doubling(1, 4 * MIB)),
    Benchmark(messages.matching, MpiJob, MPI, (1_000, 100_000)),
    Benchmark(collectives.barrier, MpiJob, MPI),
    Benchmark(collectives.allreduce, MpiJob, MPI, doubling(8, MIB), element=8),
    Benchmark(collectives.bcast, MpiJob, MPI, doubling(1, MIB)),
    Benchmark(collectives.allgather, MpiJob, MPI, doubling(1, MIB)),
    Benchmark(collectives.alltoall, MpiJob, MPI, doubling(1, MIB)),
    Benchmark(
        collective_calls.collective, MpiJob, MPI, (8, 64 * KIB, 4 * MIB), 8, cases=collective_calls.CASES
    ),
    Benchmark(datatypes.datatype, MpiJob, MPI, (512, 8 * KIB), 8, cases=datatypes.CASES),
    Benchmark(objects.objects, MpiJob, MPI, (80, 8 * MIB), 8, cases=objects.CASES),
    Benchmark(communicators.communicator, MpiJob, MPI, cases=communicators.CASES),
    Benchmark(native.native_call, MpiJob, MPI, cases=native.CASES),
    Benchmark(memory.shared_memory, MpiJob, ("ours",), (MIB,), columns=("mib",)),
    Benchmark(memory.datatype_memory, MpiJob, MPI, (256 * MIB,), columns=("mib",)),
    Benchmark(one_sided.window_put, MpiJob, ("mpi4py",), doubling(1, MIB)),
    Benchmark(progress.wait_cpu, MpiJob, MPI, columns=("cpu_percent",)),
    Benchmark(progress.busy_neighbour, MpiJob, MPI),
    Benchmark(progress.overlap, MpiJob, MPI, (4 * MIB,), element=8, columns=("wait_percent",)),
    Benchmark(progress.idle_cpu, MpiJob, MPI, columns=("cpu_percent",)),
    Benchmark(one_sided.oshm_put, ShmemJob, (*SHMEM, "bare"), doubling(1, MIB)),
    Benchmark(one_sided.oshm_put_compiled, ShmemJob, ("ours",), doubling(1, MIB)),
    Benchmark(one_sided.oshm_put_mr, ShmemJob, SHMEM, doubling(1, 4 * MIB), columns=RATE),
    Benchmark(one_sided.oshm_get, ShmemJob, SHMEM, doubling(1, MIB)),
    Benchmark(atomics.oshm_atomics, ShmemJob, SHMEM),
    Benchmark(atomics.oshm_add_at, ShmemJob, ("ours",)),
    Benchmark(scatter.oshm_scatter, ShmemJob, ("ours",), MILLION_WORDS, 8, cases=scatter.CASES),
    Benchmark(
        scatter.oshm_scatter_compiled, ShmemJob, ("ours",), MILLION_WORDS, 8, cases=scatter.COMPILED_CASES
    ),
    Benchmark(atomics.oshm_ping_pong, ShmemJob, SHMEM),
    Benchmark(collectives.oshm_barrier, ShmemJob, SHMEM),
    Benchmark(collectives.oshm_reduce, ShmemJob, SHMEM, doubling(8, MIB), element=8),
    Benchmark(collectives.oshm_broadcast, ShmemJob, SHMEM, doubling(4, MIB), element=4),
    Benchmark(collectives.oshm_collect, ShmemJob, SHMEM, doubling(4, MIB), element=4),
    Benchmark(progress.oshm_response_asleep, ShmemJob, SHMEM, columns=RESPONSE),
    Benchmark(progress.oshm_response_busy, ShmemJob, SHMEM, columns=RESPONSE),
    Benchmark(applications.stencil, MpiJob, MPI),
    Benchmark(applications.oshm_stencil, ShmemJob, ("ours",)),
    Benchmark(applications.histogram, MpiJob, MPI),
    Benchmark(applications.oshm_histogram, ShmemJob, ("ours",)),
    Benchmark(irregular.irregular, MpiJob, MPI),
    Benchmark(irregular.oshm_irregular, ShmemJob, ("ours",)),
    Benchmark(limits.cache_line, MpiJob, BARE),
    Benchmark(limits.memcpy, MpiJob, BARE, doubling(1, 4 * MIB)),
    Benchmark(limits.memcpy_bw, MpiJob, BARE, doubling(1, 4 * MIB), columns=BANDWIDTH),
    Benchmark(limits.latency_in_c, MpiJob, BARE, doubling(1, 4 * MIB)),
)
BENCHMARKS = {benchmark.name: benchmark for benchmark in _ALL}

# The same measurement through another interface, for an implementation that lacks this one.
_COUNTERPARTS = {
    "oshm_put": "window_put",
    "barrier": "oshm_barrier",
    "allreduce": "oshm_reduce",
    "bcast": "oshm_broadcast",
    "allgather": "oshm_collect",
}


def find(name: str, impl: str | None) -> AnyBenchmark:
    """Look a benchmark up. The prefixes osu_ and oshm_ are optional."""
    short = name.removeprefix("osu_")
    benchmark = BENCHMARKS.get(short) or BENCHMARKS.get(f"oshm_{short}")
    if benchmark is None:
        nearest = difflib.get_close_matches(short, BENCHMARKS, n=1)
        advice = f"did you mean {nearest[0]}?" if nearest else "--help lists them"
        raise ValueError(f"there is no benchmark {name!r}; {advice}")
    for candidate in (benchmark, BENCHMARKS[_COUNTERPARTS.get(benchmark.name, benchmark.name)]):
        if impl is None or impl in candidate.impls:
            return candidate
    raise ValueError(f"{benchmark.name} does not run on {impl}; use --impl {' or '.join(benchmark.impls)}")
