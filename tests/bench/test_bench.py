"""The benchmarks run, notice wrong data, and are judged and reported rightly. No timing is asserted.

Launches are what costs here, so one job runs many benchmarks, and most reports come from made-up figures.
"""

import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
from harness import CHECKOUT, run_python

BENCH = CHECKOUT / "bench"
PROGRAMS = Path(__file__).with_name("programs")
sys.path.append(str(BENCH))

import compare  # noqa: E402
import osu  # noqa: E402
import sweep  # noqa: E402
from comparison import environments, findings, jobs, processes, targets  # noqa: E402
from suite import catalog, sizes  # noqa: E402

OF_MPI = [
    *("latency", "latency_persistent", "bw", "bibw", "bw_persistent", "mbw_mr", "ring", "exchange"),
    *("bcast", "allreduce", "allgather", "alltoall", "matching"),
]
OF_SHMEM = ["put", "put_mr", "get", "atomics", "broadcast", "reduce", "collect"]
ALSO_OF_MPI = ["barrier", "pickled_dict", "pickled_array"]


def in_one_job(program, names, ranks=2, impl="ours"):
    result = run_python([PROGRAMS / program, impl, *names], ranks).check()
    return [json.loads(output) for output in result.stdout]


@pytest.mark.parametrize(
    ("impl", "ranks", "names"),
    [
        ("ours", 3, [*OF_MPI, *ALSO_OF_MPI, *OF_SHMEM, "oshm_barrier", "ping_pong", "shared_memory"]),
        (
            "ours",
            2,
            ["latency_await", "add_at", "histogram", "oshm_histogram", "irregular", "oshm_irregular"],
        ),
        ("mpi4py", 2, [*OF_MPI, *ALSO_OF_MPI, "put"]),
        pytest.param("bare", 2, ["cache_line", "memcpy", "memcpy_bw", "put"], marks=pytest.mark.slow),
        pytest.param("ours", 2, ["put_compiled", "stencil", "oshm_stencil"], marks=pytest.mark.slow),
        pytest.param("ours", 2, ["latency_numba", "latency_cython"], marks=pytest.mark.slow),
    ],
    ids=["ours", "applications", "mpi4py", "limits", "numba", "compiled"],
)
def test_each_benchmark_gives_figures(impl, ranks, names):
    figures = in_one_job("run_each.py", names, ranks, impl)[0]
    for name in names:
        assert figures[name] and all(0 < figure < math.inf for figure in figures[name]), name


def test_each_benchmark_notices_data_that_never_arrived():
    first, second = in_one_job("lose_the_data.py", OF_MPI + OF_SHMEM)
    assert {*first, *second} == {*OF_MPI, *OF_SHMEM}


def test_the_table_has_two_columns_and_a_line_for_each_size():
    result = run_python([BENCH / "osu.py", "osu_bw", "-m", "32k:128k", "-i", 2, "-x", 1]).check()
    title, library, heading, *lines = result.stdout[0].splitlines()
    assert title.startswith("# bw: ")
    assert library.startswith("# ours on ") and library.endswith(", 2 ranks")
    assert heading.split() == ["#", "Size", "Bandwidth", "(MB/s)"]
    assert [int(size) for size, _ in map(str.split, lines)] == [32768, 65536, 131072]
    assert result.stdout[1] == ""


def test_json_names_the_path_that_was_timed():
    arguments = [BENCH / "osu.py", "latency", "--sizes", "8,1MiB", "-i", 3, "--json"]
    report = json.loads(run_python(arguments, mca={"ranks_per_node": 1}).check().stdout[0])
    assert (report["benchmark"], report["impl"], report["ranks"]) == ("latency", "ours", 2)
    assert [(result["case"], result["iterations"]) for result in report["results"]] == [(8, 3), (2**20, 3)]
    assert [name for name, count in report["messages_sent"].items() if count] == ["mpi"]


@pytest.mark.parametrize(("ranks_per_node", "in_reach"), [(1, 0), (2, 1)])
def test_json_tells_whether_puts_were_direct_stores(ranks_per_node, in_reach):
    arguments = [BENCH / "osu.py", "oshm_put", "--sizes", 8, "-i", 3, "--json"]
    report = json.loads(run_python(arguments, mca={"ranks_per_node": ranks_per_node}).check().stdout[0])
    assert report["pes_in_reach"] == in_reach


def test_one_rank_is_told_to_use_mpiexec():
    result = run_python([BENCH / "osu.py", "latency"], ranks=1)
    assert result.status != 0
    assert "needs two ranks or more" in result.stderr[0]


@pytest.mark.skipif(not Path(sys.prefix, "bin/mpiexec").exists(), reason="the MPI is not from a wheel")
def test_compare_measures_a_row():
    options = ["--env", sys.prefix, "--rows", "^Barrier$", "--rounds", "1", "--seconds", "0.001", "--json"]
    command = [sys.executable, BENCH / "compare.py", *options]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, timeout=400, check=True).stdout)
    (row,) = report["rows"]
    assert row["ratio"] == pytest.approx(row["peer"] / row["ours"])
    (other_mpi,) = report["missing"]
    assert "it may be the faster peer" in other_mpi


@pytest.mark.parametrize(
    ("text", "wanted"), [("4", (1, 2, 4)), ("0:2", (1, 2)), ("4:", (4, 8)), ("1.5k:4KiB", (1536, 3072))]
)
def test_a_range_of_sizes(text, wanted):
    assert sizes.parse_sweep(text, default=(1, 2, 4, 8), element=1) == wanted


@pytest.mark.parametrize(
    ("times", "wanted"),
    [
        ({1: 1.0, 2: 1.1, 4: 1.3, 8: 1.7}, []),
        ({2**20: 50.0, 2**21: 100.0}, []),
        ({1: 1.0, 2: 1.0, 4: 2.0, 8: 3.0}, [(2, 4)]),
        ({1: 2.0, 2: 2.0, 4: 1.0}, [(2, 4)]),
        ({}, []),
    ],
)
def test_a_cliff_is_a_step_that_the_bytes_do_not_explain(times, wanted):
    assert findings.cliffs(times) == wanted


def test_every_target_names_a_benchmark_that_its_side_can_run():
    for row in targets.ROWS + targets.FURTHER_ROWS:
        sides = [
            ("ours", row.figure),
            *([(row.peer.impl, row.peer.figure or row.figure)] if row.peer else []),
        ]
        for impl, figure in sides:
            if impl != "c" and figure.benchmark not in ("startup", "build"):
                assert impl in catalog.BENCHMARKS[figure.benchmark].impls, row.name


def test_a_command_that_outlasts_its_limit_is_ended():
    with pytest.raises(processes.JobError, match="no end within 0 s"):
        processes.execute(["sleep", "600"], {}, limit=0)


class Everywhere(dict):
    """Readings with the same value for whatever figure is asked."""

    def __init__(self, value_at):
        self.value_at = value_at

    def __contains__(self, key):
        return True

    def __getitem__(self, key):
        return self.value_at(key[0])


class Pretence:
    """Runs a program of bench/ in this process, with two MPIs whose jobs report `figure(job, case)`."""

    def __init__(self, monkeypatch, capsys):
        self.monkeypatch, self.capsys, self.launched = monkeypatch, capsys, []
        modules = frozenset([*environments.NEEDS["ours"], "numba", "Cython"])
        self.monkeypatch.setattr(
            environments,
            "mpi_environment",
            lambda path: environments.Environment(path, path, path.name, path.name, modules),
        )
        self.monkeypatch.setattr(jobs.Job, "run", lambda job, sizes, options: self.launch(job, sizes))
        self.monkeypatch.setenv("PATH", "")  # so that no oshcc is found

    def figure(self, job, case):
        return 1.0 if job.impl == "ours" else {"MPICH": 8.0, "Open MPI": 4.0}[job.environment.vendor]

    def launch(self, job, sizes):
        self.launched.append((job, set(sizes)))
        self.figure(job, 0)  # may fail the job
        return Everywhere(lambda case: self.figure(job, case))

    def run(self, program, *options):
        mpis = [] if program is osu else ["--env", "MPICH", "--env", "Open MPI"]
        self.monkeypatch.setattr(sys, "argv", [program.__file__, *mpis, *map(str, options)])
        return program.main(), self.capsys.readouterr().out


@pytest.fixture
def pretence(monkeypatch, capsys):
    return Pretence(monkeypatch, capsys)


def test_the_default_table_has_every_row_and_names_what_is_missing(pretence):
    status, table = pretence.run(compare)
    lines = {row.name: line for row in targets.ROWS for line in table.splitlines() if row.name + "  " in line}
    assert (status, list(lines)) == (0, [row.name for row in targets.ROWS])
    assert " ".join(lines["Barrier"].split()).endswith("1.00 us 4.00 us mpi4py, Open MPI 4.00x >= 2x met")
    assert lines["Allreduce 8 B"].endswith("missed")
    assert lines["get 8 B"].endswith("peer missing")
    assert "Missing: shmem4py" in table and "Missing: OpenSHMEM from C" in table
    assert lines["Build and install from source"].endswith("on request: --rows Build")
    assert "build" not in {job.benchmark for job, _ in pretence.launched}


def test_the_build_is_timed_once_when_asked_for(pretence):
    _, table = pretence.run(compare, "--rows", "Build")
    assert "< 180 s  met" in table
    assert [job.benchmark for job, _ in pretence.launched] == ["build"]


def test_shmem4py_without_its_compiler_is_named_as_missing(pretence, tmp_path):
    status, table = pretence.run(compare, "--rows", "^get", "--shmem4py-env", tmp_path, "--install-shmem4py")
    assert status == 0
    assert "Missing: shmem4py: it is built with oshcc" in table


def test_rivals_take_turns_to_go_first(pretence):
    pretence.run(compare, "--rows", "^Barrier$", "--rounds", 2)
    launched = [job for job, _ in pretence.launched]
    assert len(set(launched[:4])) == 4
    assert launched[4:] == launched[1:4] + launched[:1]


def test_the_slower_mpi_cannot_stand_in_for_one_that_failed(pretence):
    def figure(job, case):
        if (job.impl, job.environment.vendor) == ("mpi4py", "Open MPI"):
            raise processes.JobError("failed its check")
        return 1.0

    pretence.figure = figure
    status, output = pretence.run(compare, "--rows", "^Barrier$", "--json")
    assert status == 1
    assert [row["outcome"] for row in json.loads(output)["rows"]] == ["peer FAILED"] * 2


def test_the_curves_are_saved_and_drawn_if_matplotlib_is_there(pretence, tmp_path):
    pretence.run(compare, "--rows", "Plot", "--output", tmp_path)
    labels = {curve["label"] for curve in json.loads((tmp_path / "results.json").read_text())["curves"]}
    assert labels >= {"ompi-py", "mpi4py on MPICH", "C on Open MPI", "memcpy", "a cache line's trip"}
    assert (tmp_path / "speed.png").exists() == ("matplotlib" in sys.modules)


def test_the_sweep_lists_findings_and_measures_only_those_again(pretence):
    pretence.figure = lambda job, size: 2.0 if job.impl != "ours" else 3.0 if size >= 64 else 1.0
    status, table = pretence.run(sweep, "--benchmarks", "ring", "--ranks", 3, "-m", "8:64", "--rounds", 2)
    assert status == 0
    assert table.splitlines()[-2:] == [
        "ring/3: slower at 64 B: 3 us against 2 us",
        "ring/3: cliff from 32 B to 64 B: 1 us, then 3 us",
    ]
    assert [sizes for job, sizes in pretence.launched if job.impl == "ours"] == [{8, 16, 32, 64}, {32, 64}]


@pytest.mark.parametrize(
    ("program", "options", "complaint"),
    [
        (osu, "latancy", "did you mean latency?"),
        (osu, "allreduce --sizes 12", "a positive multiple of 8 B, not 12"),
        (osu, "latency -m 64:8", "holds no size"),
        (osu, "latency -m lots", "'lots' is not a size"),
        (osu, "latency -i 0", "-i must be 1 or more"),
        (osu, "latency -x -1", "-x must be 0 or more"),
        (osu, "barrier -m 8", "has no message size"),
        (osu, "latency --impl shmem4py", "use --impl ours or mpi4py"),
        (compare, "--rows (", "not a regular expression"),
        (compare, "--rows nothing", "no row is chosen"),
        (compare, "--rounds 0", "must be 1 or more"),
        (compare, "--env MPICH", "two --env hold the same MPI"),
        (sweep, "--ranks 1", "--ranks must be 2 or more"),
        (sweep, "--benchmarks bw --ranks 3", "none of these benchmarks runs"),
    ],
)
def test_a_mistake_is_explained(pretence, program, options, complaint):
    with pytest.raises(SystemExit, match="2"):
        pretence.run(program, *options.split())
    assert complaint in pretence.capsys.readouterr().err
