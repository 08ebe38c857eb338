"""Run mpi4py's and shmem4py's own test suites, or a library's, through our runners, on this Python's MPI."""

import argparse
import fnmatch
import importlib.metadata
import os
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "tests"))

from exclusions import EXCLUSIONS
from harness import Layout, run_python
from libraries import LIBRARIES
from sessions import Session
from suites import FUTURES_TESTS, MPI4PY, SUITES, Suite
from verdicts import Verdict, file_of, judge


def layout(text: str) -> Layout:
    if not re.fullmatch(r"n?[1-9]\d*(-\w+=[^-]+)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not like n2, or n3-ranks_per_node=2")
    ranks, *settings = text.removeprefix("n").split("-")
    pairs = (setting.split("=", 1) for setting in settings)
    return Layout(int(ranks), **{name: int(value) if value.isdigit() else value for name, value in pairs})


def parse_command_line() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", choices=SUITES | LIBRARIES, help="default: the first two")
    parser.add_argument("files", nargs="*", metavar="FILE", help="such as test_p2p_buf, or 'test_cco*'")
    parser.add_argument("-k", dest="text", help="only tests whose FILE.Class.name holds this text or pattern")
    parser.add_argument("-l", "--layout", action="append", type=layout, help="such as n3-ranks_per_node=2")
    parser.add_argument("--every-file", action="store_true", help="the slow ones in every layout too")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="how many run at once")
    parser.add_argument("--slowest", type=int, default=0, metavar="N", help="show the N slowest files")
    return parser.parse_intermixed_args()


def plan(suite: Suite, options: argparse.Namespace) -> list[Session]:
    try:
        suite.fetch()
    except importlib.metadata.PackageNotFoundError:
        sys.exit(f"{suite.name} is not installed; `make libraries` installs it, and then runs this")
    except subprocess.CalledProcessError:
        sys.exit(f"pip could not get the source of {suite.name} {suite.version}, or {suite.packages}")
    files = []
    for pattern in options.files or ["*"]:
        files += fnmatch.filter(suite.files(), pattern.removesuffix(".py")) or sys.exit(
            f"{suite.name} has no file {pattern}; its files are {', '.join(suite.files())}"
        )
    however_slow = options.every_file or bool(options.files)
    patterns = [f"*{options.text}*" if options.text else "*"]
    sessions = []
    for layout in options.layout or suite.layouts:
        suited = sorted({file for file in files if suite.suits(file, layout, however_slow)})
        sessions.append(Session(suite, layout, suited, patterns, time_limit=suite.time_limit))
    return [session for session in sessions if session.files] or sys.exit("Those files need another layout.")


def report(session: Session, slowest: int) -> Verdict:
    started = time.monotonic()
    verdict = judge(session)
    title = f"{session.suite.name} {session.layout}"
    if not verdict.outcomes:
        verdict.problems["no test was chosen"] = ""
    counts, traffic, seconds = Counter(), Counter(), Counter()
    for test, outcome in verdict.outcomes.items():
        counts["failed on the peer too" if test in verdict.failing_on_the_peer else outcome.kind] += 1
        traffic += outcome.traffic
        seconds[file_of(test)] += outcome.seconds
    lines = [f"==== {title}: {headline}\n{details}" for headline, details in verdict.problems.items()]
    lines.append(
        f"{title}: {', '.join(f'{count} {kind}' for kind, count in counts.most_common())} "
        f"in {time.monotonic() - started:.0f} s; our traffic: {dict(sorted(traffic.items()))}"
    )
    lines += [f"    fails on the peer too: {test}" for test in verdict.failing_on_the_peer]
    lines += [f"    {total:6.1f} s  {file}" for file, total in seconds.most_common(slowest)]
    print("\n".join(lines), flush=True)
    return verdict


def unused_exclusions(suite: Suite, tests: set[str]) -> list[str]:
    unused = [pattern for pattern, *_ in EXCLUSIONS.get(suite.name, ()) if not fnmatch.filter(tests, pattern)]
    return [f"{suite.name}: the exclusion {pattern} matches no test" for pattern in unused]


def problems_of_futures() -> list[str]:
    """Its tests time their tasks, so nothing else may run meanwhile."""
    arguments = ["-m", "ompi_py", "-m", "mpi4py.futures", MPI4PY.folder / FUTURES_TESTS]
    result = run_python(arguments, 3, time_limit=300)
    passed = re.search(r"Ran (\d+) tests.*\n\nOK", result.stderr[0])
    if result.status != 0 or passed is None:
        return [f"mpi4py.futures:\n{result}"]
    print(f"mpi4py.futures n3: {passed[1]} passed")
    return []


def main() -> int:
    options = parse_command_line()
    suites = [(SUITES | LIBRARIES)[options.suite]] if options.suite else list(SUITES.values())
    sessions = [session for suite in suites for session in plan(suite, options)]
    sessions.sort(key=lambda session: -session.layout.ranks * len(session.files))  # the longest first
    with ThreadPoolExecutor(max(options.jobs, 1)) as pool:
        verdicts = list(pool.map(lambda session: report(session, options.slowest), sessions))
    problems, tests = [], set()
    for session, verdict in zip(sessions, verdicts, strict=True):
        problems += [f"{session.suite.name} {session.layout}: {headline}" for headline in verdict.problems]
        tests |= verdict.outcomes.keys()
    if not (options.files or options.text or options.layout):
        problems += [problem for suite in suites for problem in unused_exclusions(suite, tests)]
        problems += problems_of_futures() if MPI4PY in suites else []
    print("\n".join(f"FAILED {problem}" for problem in problems) or "All conforms.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
