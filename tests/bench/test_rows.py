"""The benchmarks made of named cases run and notice wrong data, and their rows are chosen and judged rightly.

No timing is asserted.
"""

import json
import math
import sys
from pathlib import Path

import pytest
from harness import CHECKOUT, run_script

BENCH = CHECKOUT / "bench"
sys.path.append(str(BENCH))

import compare  # noqa: E402
import osu  # noqa: E402
from comparison import environments, jobs, rounds, rows, targets, verdicts  # noqa: E402
from suite import catalog, timing  # noqa: E402

OF_MPI = ["collective", "datatype", "objects", "communicator", "native_call", "overlap", "datatype_memory"]
EVERY_ROW = targets.ROWS + targets.FURTHER_ROWS

PRELUDE = f"""
import json, sys
sys.path.append({str(BENCH)!r})
from suite.catalog import BENCHMARKS
from suite.timing import Options

def options(benchmark, *cases):
    return Options((8, 4096) if benchmark.sizes else (), iterations=2, warmup=1, cases=cases)
"""
RUN_EACH = """
figures = {}
for name in NAMES:
    benchmark = BENCHMARKS[name]
    job, results = benchmark.begin(IMPL, options(benchmark))
    figures[name] = {result.case: result.metrics[benchmark.columns[0]] for result in results}
print(json.dumps(figures))
"""
# Every call is made, but on copies of its arrays, and what comes back is zero. A check that raised would
# strand the other rank, so here the checks only take notes.
LOSE_THE_DATA = """
import copy
import numpy as np
from suite import payload

noticed, copies, expect = set(), [], payload.expect

def note(*arguments):
    try:
        expect(*arguments)
    except payload.WrongDataError:
        noticed.add(f"{name} {case}")

for module in [module for key, module in sys.modules.items() if key.startswith("suite.")]:
    module.expect = note

def copied(value):
    if isinstance(value, list):
        return [copied(each) for each in value]
    copies.append(value.copy() if isinstance(value, np.ndarray) else value)
    return copies[-1]

def zeroed(value):
    if isinstance(value, dict):
        return {key: zeroed(each) for key, each in value.items()}
    return value * 0 if isinstance(value, np.ndarray | np.float64) else value

class LossyComm:
    def __init__(self, comm):
        self.comm = comm

    def __getattr__(self, method):
        def on_copies(*arguments):
            result = getattr(self.comm, method)(*copied(list(arguments)))
            return LossyComm(result) if isinstance(result, job.mpi.Comm) else zeroed(result)
        return on_copies

class LossyShmem:
    def __getattr__(self, call):
        if call in ("get_at", "exchange"):
            return lambda *arguments: zeroed(getattr(job.shmem, call)(*arguments))
        return (lambda *arguments: None) if call in ("put", "atomic_add_at") else getattr(job.shmem, call)

for name, case in map(str.split, NAMES):
    benchmark = BENCHMARKS[name]
    job = benchmark.start(IMPL)
    lossy = copy.copy(job)
    lossy.comm, lossy.shmem = LossyComm(getattr(job, "comm", None)), LossyShmem()
    lossy.largest, lossy.largest_of_pair = job.largest, getattr(job, "largest_of_pair", None)
    list(benchmark.run(lossy, options(benchmark, case)))
print(json.dumps(list(noticed)))
"""


def in_one_job(body, names, ranks=2, impl="ours"):
    result = run_script(f"{PRELUDE}\nNAMES, IMPL = {names!r}, {impl!r}\n{body}", ranks).check()
    return [json.loads(output) for output in result.stdout]


@pytest.mark.parametrize(
    ("impl", "ranks", "names"),
    [
        ("ours", 3, [*OF_MPI, "oshm_scatter"]),
        ("mpi4py", 2, OF_MPI),
        pytest.param("ours", 2, ["oshm_scatter_compiled"], marks=pytest.mark.slow),
    ],
    ids=["ours", "mpi4py", "numba"],
)
def test_each_case_gives_a_figure(impl, ranks, names):
    figures = in_one_job(RUN_EACH, names, ranks, impl)[0]
    for name in names:
        assert figures[name] and all(0 <= figure < math.inf for figure in figures[name].values()), name
        if cases := catalog.BENCHMARKS[name].cases:
            sized = [f"{case}:{size}" for case in cases.sized for size in (8, 4096)]
            assert list(figures[name]) == [*cases.plain, *sized]


def test_each_case_notices_data_that_never_arrived():
    names = [
        "overlap -",
        "datatype_memory -",
        "communicator Dup",
        "communicator Split",
        "native_call python_operator",
    ]
    names += [
        f"{name} {case}"
        for name in ("collective", "datatype", "objects", "oshm_scatter")
        for case in catalog.BENCHMARKS[name].cases.names
        if case not in ("Barrier", "Ibarrier") and not case.startswith("pkl5")  # these move none of it
    ]
    first, second = in_one_job(LOSE_THE_DATA, names)
    assert {*first, *second} == set(names)


def test_every_row_has_its_own_name_and_a_case_that_exists():
    assert len({row.name for row in EVERY_ROW}) == len(EVERY_ROW)
    for row in EVERY_ROW:
        for figure in filter(None, (row.figure, row.peer and row.peer.figure)):
            benchmark = catalog.BENCHMARKS.get(figure.benchmark)
            if benchmark and benchmark.cases:
                benchmark.cases.check(figure.case)
                assert figure.case not in benchmark.cases.sized, f"{row.name} names no size"


def chosen(options):
    return compare.chosen_names(compare.make_parser().parse_args(options.split()))


def test_groups_choose_rows():
    assert set(chosen("--groups native,objects")) == {row.name for row in targets.NATIVE + targets.OBJECTS}
    assert list(chosen("--groups native --rows Free --skip Dup")) == ["Split and Free"]
    assert list(chosen("--groups plot")) == [compare.PLOT]


def test_slow_rows_come_with_all_or_when_their_group_has_no_others():
    assert (
        set(chosen("--groups tcp")) < set(chosen("--groups tcp --all")) == {row.name for row in targets.TCP}
    )
    assert set(chosen("--groups programs")) == {row.name for row in targets.PROGRAMS}
    assert "programs" not in chosen("").values()


def judged(monkeypatch, row, figures):
    """Judge a row whose jobs report, round by round, `figures[impl, parameter]`."""
    home = environments.Environment(Path(), Path(), "MPICH", "MPICH", frozenset(environments.NEEDS["ours"]))
    key, series = (row.figure.case, "us"), {side: iter(values) for side, values in figures.items()}
    monkeypatch.setattr(jobs.Job, "run", lambda job, *_: {key: next(series[job.impl, job.parameter])})
    measured = rounds.Measurements([home], {})
    measured.plan("ours", row.figure)
    measured.plan(row.peer.impl, row.peer.figure or row.figure)
    measured.run(3, [])
    return verdicts.judge(row, home, measured)


@pytest.mark.parametrize(("best", "ratio", "outcome"), [(False, 0.5, "missed"), (True, 1, "met")])
def test_the_median_round_counts_or_the_best(monkeypatch, best, ratio, outcome):
    row = rows.Row("a row", rows.Figure("latency", 8, best=best), targets.MPI4PY_ALIKE, 0.95)
    verdict = judged(monkeypatch, row, {("ours", ""): [4, 1, 5], ("mpi4py", ""): [1, 2, 3]})
    assert (verdict.ratio, verdict.outcome) == (ratio, outcome)


@pytest.mark.parametrize(
    ("on", "ending"), [(1.3, "+0.150 us <= +0.2 us met"), (1.5, "+0.250 us <= +0.2 us missed")]
)
def test_extra_time_is_shared_among_the_calls(monkeypatch, on, ending):
    off = rows.Peer("ours", rows.Figure("latency", 8), same_mpi=True)
    row = rows.Row("a row", rows.Figure("latency", 8, parameter="a=b"), off, 0.2, rows.Goal.EXTRA, calls=2)
    verdict = judged(monkeypatch, row, {("ours", "a=b"): [on] * 3, ("ours", ""): [1.0] * 3})
    assert " ".join(verdicts.format_table([verdict]).split()).endswith(ending)


def test_the_fastest_slice_counts_unless_a_stall_made_the_slices_too_short():
    """The clock is made up: an iteration takes 1 ms, but the first two runs stall."""
    runs = []

    def largest(seconds):
        return seconds and (0.1 if len(runs) <= 2 else runs[-1] * (1e-3 if len(runs) % 3 == 0 else 1.5e-3))

    counted = timing.measure(runs.append, largest, timing.Options((), None, 0, seconds=1, slices=10))
    assert counted.iterations >= 50
    assert counted.seconds == pytest.approx(counted.iterations * 1e-3)


@pytest.mark.parametrize(
    ("program", "options", "complaint"),
    [
        (osu, "collective --cases Gathervv", "there is no case 'Gathervv'; choose from Barrier"),
        (osu, "collective --cases Barrier:8", "Barrier has no message size"),
        (osu, "collective --cases Scan:12", "Scan needs a positive multiple of 8 B, not 12"),
        (osu, "collective --cases Scan:", "'' is not a size"),
        (osu, "latency --cases Scan", "latency has no cases to choose from"),
        (osu, "latency --slices 0", "--slices must be 1 or more"),
        (compare, "--groups objects,nothing", "there is no group 'nothing'; choose from messages"),
    ],
)
def test_a_mistake_is_explained(monkeypatch, capsys, program, options, complaint):
    monkeypatch.setattr(sys, "argv", [program.__file__, *options.split()])
    with pytest.raises(SystemExit, match="2"):
        program.main()
    assert complaint in capsys.readouterr().err
