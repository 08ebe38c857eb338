"""Run one OSU-style microbenchmark: mpiexec -n 2 python bench/osu.py latency --impl mpi4py -m 8:64k"""

import argparse
import json
import math
import os
import sys
import traceback
from collections.abc import Iterable

from suite.catalog import BENCHMARKS, AnyBenchmark, find
from suite.impls import MpiJob
from suite.payload import WrongDataError
from suite.sizes import parse_size, parse_sweep
from suite.timing import GOAL_SECONDS, Options, Result

HEADINGS = {
    "us": "Latency (us)",
    "mb_per_s": "Bandwidth (MB/s)",
    "messages_per_s": "Messages/s",
    "mib": "Memory (MiB)",
    "cpu_percent": "CPU (%)",
    "wait_percent": "In Wait (%)",
    "median_ms": "Median (ms)",
    "worst_ms": "Worst (ms)",
    "iterations": "Iterations",
}


def make_parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:22}{benchmark.summary}" for name, benchmark in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        usage="%(prog)s NAME [options]",
        epilog=f"benchmarks (the prefixes osu_ and oshm_ are optional):\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", metavar="NAME", help="a benchmark from the list below")
    parser.add_argument(
        "--impl", choices=("ours", "mpi4py", "shmem4py", "bare"), help="default: ours, if we run it"
    )
    sizes = parser.add_mutually_exclusive_group()
    sizes.add_argument("-m", "--message-size", metavar="[MIN:]MAX", help="double from MIN to MAX, as 8:64k")
    sizes.add_argument("--sizes", metavar="A,B,...", help="just these sizes, as 8,64KiB,1M (k is 1024)")
    parser.add_argument("--cases", metavar="A,B,...", help="just these cases, as Scan,Gatherv:64k")
    parser.add_argument("-i", "--iterations", type=int, metavar="N", help="default: enough to fill --seconds")
    parser.add_argument(
        "--seconds", type=float, default=GOAL_SECONDS, help="for each size; default: %(default)s"
    )
    parser.add_argument(
        "--slices", type=int, default=1, metavar="N", help="time N shorter runs, and report the fastest"
    )
    parser.add_argument(
        "-W", "--window-size", type=int, metavar="N", help="default: 64, or as many as fit in 64 MiB"
    )
    parser.add_argument("-x", "--warmup", type=int, metavar="N", default=4, help="untimed iterations first")
    parser.add_argument(
        "-f", "--full", action="store_true", help="more columns: time per message, iterations"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, with every column")
    return parser


def read_options(args: argparse.Namespace, benchmark: AnyBenchmark) -> Options:
    sizes = benchmark.sizes
    if not sizes and (args.message_size is not None or args.sizes is not None):
        raise ValueError(f"{benchmark.name} has no message size; leave out -m and --sizes")
    if args.message_size is not None:
        sizes = parse_sweep(args.message_size, benchmark.sizes, benchmark.element)
    elif args.sizes is not None:
        sizes = tuple(parse_size(text) for text in args.sizes.split(","))
    for size in sizes:
        if size == 0 or size % benchmark.element:
            raise ValueError(
                f"{benchmark.name} needs a positive multiple of {benchmark.element} B, not {size}"
            )
    cases = () if args.cases is None else tuple(args.cases.split(","))
    for case in cases:
        if benchmark.cases is None:
            raise ValueError(f"{benchmark.name} has no cases to choose from; leave out --cases")
        benchmark.cases.check(case)
    if args.iterations is not None and args.iterations < 1:
        raise ValueError(f"-i must be 1 or more, not {args.iterations}")
    if args.slices < 1:
        raise ValueError(f"--slices must be 1 or more, not {args.slices}")
    if args.warmup < 0:
        raise ValueError(f"-x must be 0 or more, not {args.warmup}")
    if not 0 < args.seconds < math.inf:
        raise ValueError(f"--seconds must be a positive number, not {args.seconds}")
    if args.window_size is not None and args.window_size < 1:
        raise ValueError(f"-W must be 1 or more, not {args.window_size}")
    return Options(sizes, args.iterations, args.warmup, args.seconds, args.window_size, args.slices, cases)


def print_table(results: Iterable[Result], columns: tuple[str, ...] | None) -> None:
    """Print each line as soon as it is measured. With no `columns`, print all that there are."""
    for index, result in enumerate(results):
        if index == 0:
            columns = columns or tuple(result.metrics)
            axis, width = ("# Size", 12) if isinstance(result.case, int) else ("# Case", 30)
            print(f"{axis:{width}}" + "".join(f"{HEADINGS[column]:>20}" for column in columns))
        figures = [result.metrics[column] for column in columns or () if column in result.metrics]
        cells = [f"{figure:20d}" if isinstance(figure, int) else f"{figure:20.3f}" for figure in figures]
        print(f"{result.case:<{width}}" + "".join(cells), flush=True)


def run(benchmark: AnyBenchmark, options: Options, args: argparse.Namespace) -> None:
    job, results = benchmark.begin(args.impl, options)
    if job.rank != 0:
        list(results)  # takes part, and prints nothing
    elif args.json:
        report = {
            "benchmark": benchmark.name,
            "impl": args.impl,
            "library": job.library,
            "ranks": job.ranks,
            "results": [{"case": result.case, **result.metrics} for result in results],
            "messages_sent": job.messages_sent() if isinstance(job, MpiJob) else {},
            "frames_checked": job.frames_checked() if isinstance(job, MpiJob) else 0,
            "pes_in_reach": 0 if isinstance(job, MpiJob) else job.pes_in_reach(),
        }
        print(json.dumps(report), flush=True)
    else:
        print(f"# {benchmark.name}: {benchmark.summary}\n# {args.impl} on {job.library}, {job.ranks} ranks")
        print_table(results, None if args.full else benchmark.columns)


def main() -> None:
    parser = make_parser()
    args = parser.parse_args()
    try:
        benchmark = find(args.name, args.impl)
        args.impl = args.impl or benchmark.impls[0]
        options = read_options(args, benchmark)
    except ValueError as error:
        parser.error(str(error))
    try:
        run(benchmark, options, args)
    except ModuleNotFoundError as error:
        print(f"osu.py: --impl {args.impl} needs {error.name}, which {sys.executable} lacks", file=sys.stderr)
    except WrongDataError as error:
        print(f"osu.py: {benchmark.name} on {args.impl} failed its check: {error}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    else:
        return
    # A normal exit would wait in finalization for ranks that are waiting for this one.
    sys.stdout.flush()
    os._exit(1)


if __name__ == "__main__":
    main()
