"""The microbenchmarks run and print well-formed output. What they measure is not judged here."""

import json
import math
from pathlib import Path

import pytest
from harness import run_python

OSU = Path(__file__).resolve().parents[1] / "bench" / "osu.py"


def osu(arguments, ranks=2, **mca):
    return run_python([OSU, *arguments.split(), "-i", 3, "-x", 1], ranks, mca=mca)


def report_of(arguments, ranks=2, **mca):
    first, *others = osu(f"{arguments} --json", ranks, **mca).check().stdout
    assert not any(others)
    report = json.loads(first)
    for result in report["results"]:
        assert result["iterations"] == 3
        assert 0 < result["us"] < math.inf
    return report


def test_a_table_has_a_row_for_each_size():
    lines = osu("osu_bw -m 32k:128k").check().stdout[0].splitlines()
    assert lines[0].startswith("# bw: ")
    assert lines[1].startswith("# ours on ") and lines[1].endswith(", 2 ranks")
    assert lines[2].split() == ["#", "Size", "Bandwidth", "(MB/s)"]
    rows = [line.split() for line in lines[3:]]
    assert [int(size) for size, _ in rows] == [32768, 65536, 131072]
    assert all(float(figure) > 0 for _, figure in rows)


@pytest.mark.parametrize(
    ("impl", "mca", "transports"),
    [("ours", {}, ["shm"]), ("ours", {"ranks_per_node": 1}, ["mpi"]), ("mpi4py", {}, [])],
)
def test_latency_reports_the_path_that_it_timed(impl, mca, transports):
    report = report_of(f"latency --impl {impl} --sizes 8,1MiB", **mca)
    assert (report["benchmark"], report["impl"], report["ranks"]) == ("latency", impl, 2)
    assert [result["case"] for result in report["results"]] == [8, 2**20]
    assert [name for name, count in report["messages_sent"].items() if count] == transports


@pytest.mark.parametrize(
    ("arguments", "ranks", "benchmark", "cases"),
    [
        ("allreduce -m 8:16", 3, "allreduce", [8, 16]),
        ("startall --sizes 8,128k", 2, "startall", [8, 131072]),
        ("pickled_dict", 3, "pickled_dict", ["dict"]),
        ("pickled_array --sizes 1M", 2, "pickled_array", [2**20]),
        ("put --sizes 8,128k", 2, "oshm_put", [8, 131072]),
        ("put --sizes 8 --impl mpi4py", 2, "window_put", [8]),
        ("add_at", 2, "oshm_add_at", ["batched", "loop"]),
        ("histogram --impl mpi4py", 2, "histogram", ["dense", "sparse"]),
        ("oshm_histogram", 2, "oshm_histogram", ["dense", "sparse"]),
        pytest.param("put_compiled --sizes 8", 2, "oshm_put_compiled", [8], marks=pytest.mark.slow),
        pytest.param("stencil --impl mpi4py", 2, "stencil", ["small", "large"], marks=pytest.mark.slow),
        pytest.param("oshm_stencil", 2, "oshm_stencil", ["small", "large"], marks=pytest.mark.slow),
        ("atomics", 3, "oshm_atomics", ["fetch_add"]),
    ],
)
def test_other_benchmarks(arguments, ranks, benchmark, cases):
    report = report_of(arguments, ranks)
    assert (report["benchmark"], report["ranks"]) == (benchmark, ranks)
    assert [result["case"] for result in report["results"]] == cases


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("latancy", "did you mean latency?"),
        ("allreduce --sizes 12", "a positive multiple of 8 B, not 12"),
        ("latency", "needs two ranks or more"),
    ],
)
def test_a_mistake_is_explained(arguments, complaint):
    result = osu(arguments, ranks=1)
    assert result.status != 0
    assert complaint in result.stderr[0]
    assert "Traceback" not in result.stderr[0]
