"""The job's report: it comes once however the job ends, and it points at the code that makes ranks late."""

import re
from pathlib import Path

import pytest
from harness import CHECKOUT, Layout, run_python

from ompi_py.diagnose.profile.imbalance import uneven_stretches
from ompi_py.diagnose.profile.report import format_report, name_ranks

PROGRAM = Path(__file__).with_name("programs") / "measured.py"
ONE_NODE, NODES, CHECKED = Layout(3), Layout(3, ranks_per_node=1), Layout(3, ranks_per_node=2, pml="csum")


def profile(layout, *scene, **mca):
    result = run_python([PROGRAM, *scene], layout.ranks, mca={"profile": "on", **layout.mca, **mca})
    assert [text.count("ompi-py profile:") for text in result.stderr] == [1] + [0] * (layout.ranks - 1), (
        result
    )
    assert "Nothing came" not in result.stderr[0], result
    return result, result.stderr[0]


def count_of(call, report):
    return int(re.search(rf"\n  \S+:\d+ +{call} +(\d+) ", report)[1])


def test_the_report_brackets_the_guilty_line_of_the_example():
    example = CHECKOUT / "examples" / "imbalanced.py"
    result = run_python(["-m", "ompi_py", "--mca", "profile", "on", example], 4).check()
    guilty = example.read_text().splitlines().index("    energy = push_particles(particles)") + 1
    stretch = f"imbalanced.py:{guilty - 1} (Sendrecv) and imbalanced.py:{guilty + 1} (allreduce)"
    assert f"  The code between {stretch}:\n    rank 2 takes " in result.stderr[0], result
    assert "Calls that compiled code makes" in result.stderr[0]


@pytest.mark.parametrize(
    ("layout", "way", "status"),
    [
        *((layout, "raise", 1) for layout in (ONE_NODE, NODES)),
        *((layout, "abort", 3) for layout in (ONE_NODE, NODES, CHECKED)),
        (CHECKED, "exit", 3),
        (ONE_NODE, "fatal_error", None),
    ],
    ids=str,
)
def test_a_job_that_fails_reports_too(layout, way, status):
    result, report = profile(layout, "ends", way)
    assert result.status == status or (way in ("abort", "fatal_error") and result.status), result
    assert (count_of("Barrier", report), count_of("recv", report)) == (3, 2), result
    if way == "abort":
        assert re.search(r"At the end, ranks 0, 2 had not left measured.py:\d+ \(recv\)", report), result
        assert "Ours: 3 calls" in report, result


@pytest.mark.parametrize("layout", [ONE_NODE, NODES], ids=str)
def test_a_job_that_mpi4pys_runner_aborts_reports_too(layout):
    mca = {"profile": "on", **layout.mca}
    result = run_python(["-m", "mpi4py", PROGRAM, "ends", "raise"], layout.ranks, mca=mca)
    assert result.status != 0
    assert count_of("Barrier", result.stderr[0]) == 3, result


def test_a_thread_that_listens_does_not_hide_the_main_threads_work():
    _, report = profile(Layout(2), "listens")
    assert "main thread in a call" in report and "busiest" not in report, report
    assert "(Barrier):\n    rank 1 takes " in report


def test_the_programs_modules_cannot_hide_those_of_the_report(tmp_path):
    (tmp_path / "statistics.py").write_text("raise SystemExit")
    start = f"import os, runpy; os.environ['PYTHONPATH'] = {str(tmp_path)!r}; os.chdir({str(tmp_path)!r})"
    result = run_python(["-c", f"{start}; runpy.run_path({str(PROGRAM)!r})", "forks"], mca={"profile": "on"})
    assert count_of("Barrier", result.check().stderr[0]) == 2


@pytest.mark.slow
def test_it_needs_no_gil_on_rank_0():
    result, report = profile(Layout(2), "stuck_with_the_gil", exit_grace="1s")
    assert result.status != 0
    assert count_of("Barrier", report) == 2


@pytest.mark.parametrize("layout", [Layout(1), NODES], ids=str)
def test_finalize_reports(layout):
    result, report = profile(layout, "ends", "finalize")
    assert count_of("Barrier", result.check().stderr[0]) == layout.ranks, report


def test_exit_handlers_and_finalizers_still_communicate_and_are_counted():
    result, report = profile(ONE_NODE, "ends", "handlers")
    result.check()
    assert re.search(r"\(elsewhere\) +bcast +3 ", report), result
    assert count_of("allgather", report) == 3


def test_a_forked_child_reports_nothing():
    profile(Layout(2), "forks")[0].check()


def test_nothing_is_measured_or_said_by_default():
    program = "from ompi_py import MPI, stats; MPI.COMM_WORLD.Barrier(); assert stats()['profile'] == {}"
    assert run_python(["-c", program]).check().stderr == ["", ""]


def made_up(*computing, lines=(1, 2)):
    """A rank that computes so long before each of its calls, and then waits out ten seconds."""
    places = [{"file": "a.py", "line": line, "call": "Barrier"} for line in lines]
    waiting = 10 - sum(computing)
    times = {"late_peer_seconds": waiting, "pickling_seconds": 0, "moving_seconds": 0, "native_seconds": 0}
    sites = [
        {**place, **times, "follows": places[index - 1], "computing_before_seconds": seconds}
        | {"calls": 1, "unfinished_calls": 0, "unfinished_seconds": 0, "bytes": 0, "seconds": waiting}
        for index, (place, seconds) in enumerate(zip(places, computing, strict=True))
    ]
    return {
        **{"wall_seconds": 10, "communication_seconds": waiting, "between_polls_seconds": 0, **times},
        "main_thread_seconds": waiting,
        **{"calls": 2, "sites": sites, "native": [], "last_call": places[-1], "since_last_call_seconds": 0},
    }


@pytest.mark.parametrize(
    ("ranks", "guilty"),
    [
        ([made_up(4, 4), made_up(4.1, 4), made_up(4, 3.9)], []),
        ([made_up(1, 1), made_up(1, 6), made_up(1, 1), made_up(1, 6)], [(2, [1, 3])]),
        ([made_up(5, 1), made_up(1, 4)], [(1, [0]), (2, [1])]),
        ([made_up(4, 4), made_up(4, 4, lines=(3, 4))], []),
        ([made_up(1, 1), made_up(1, 1), made_up(1, 7, lines=(1, 9))], [(9, [2])]),
    ],
    ids=["balanced", "half are slow", "slow by turns", "branches as long", "a branch of its own"],
)
def test_uneven_stretches(ranks, guilty):
    found = uneven_stretches(dict(enumerate(ranks)))
    assert [(stretch.before.line, stretch.slow_ranks) for stretch in found] == guilty


def test_a_large_job_has_every_ranks_share_in_a_short_report():
    profiles = {rank: made_up(1, 8 if rank == 77 else 1) for rank in range(200) if rank not in (5, 6)}
    report = format_report(profiles, 200, [])
    assert (report.count("80%"), report.count(" 10%"), report.count("?")) == (197, 1, 2)
    assert "Nothing came from ranks 5-6." in report
    assert "rank 77 takes 8.000 s, against 1.000 s on the others" in report
    assert report.count("\n") < 50


def test_ranks_are_named_in_runs():
    assert [name_ranks(ranks) for ranks in ([3], [0, 1, 2, 5])] == ["rank 3", "ranks 0-2, 5"]
    assert name_ranks(range(0, 100, 2)).endswith("14 and more (50 in all)")
