"""The trace: what its file holds, its bounds, its clocks, and the paths that are refused."""

import json
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import Job, Layout, launchers, run_python
from harness.jobs import TIME_LIMIT

from ompi_py.diagnose.profile.trace import clock_of

PROGRAM = Path(__file__).with_name("programs") / "measured.py"


class Trace:
    def __init__(self, path):
        whole = json.loads(path.read_text())
        self.events, self.about = whole["traceEvents"], whole["otherData"]

    def of_phase(self, phase):
        return [event for event in self.events if event["ph"] == phase]

    def names(self, kind):
        return {
            (each["pid"], each["tid"]): each["args"]["name"] for each in self.events if each["name"] == kind
        }

    def slice_around(self, event):
        (found,) = [
            each
            for each in self.of_phase("X")
            if each["tid"] == event["tid"] and each["ts"] <= event["ts"] <= each["ts"] + each["dur"]
        ]
        return found

    def arrows(self):
        starts = {event["id"]: event for event in self.of_phase("s")}
        assert len(starts) == len(self.of_phase("s"))
        return [(starts[end["id"]], end) for end in self.of_phase("f")]


@pytest.fixture
def trace(tmp_path):
    def run(layout, *scene, fails=False, **options):
        path = tmp_path / "A trace's name.json"
        mca = {"trace": path, **layout.mca, **options.pop("mca", {})}
        result = run_python([PROGRAM, *scene], layout.ranks, mca=mca, **options)
        assert bool(result.status) == fails, result
        assert f"ompi-py: the trace is in {path}" in result.stderr[0], result
        assert "profile" not in result.stderr[0]
        return Trace(path)

    return run


@pytest.mark.parametrize(
    "layout", [Layout(1), Layout(3, ranks_per_node=2), Layout(2, pml="csum", preconnect="on")], ids=str
)
def test_processes_threads_slices_and_arrows(trace, layout):
    found, ranks = trace(layout, "messages"), range(layout.ranks)
    assert [name.split(" on ")[0] for name in found.names("process_name").values()] == [
        f"rank {rank}" for rank in ranks
    ]
    threads = found.names("thread_name")
    assert sorted((pid, name) for (pid, _), name in threads.items()) == [
        (rank, name) for rank in ranks for name in ("MainThread", 'a "thread"\n')
    ]
    assert len({tid for _, tid in threads}) == len(threads)
    calls = ["Isend"] * 3 + ["allreduce"] + ["Recv"] * 3 + ["Waitall", "sendrecv", "Barrier"]
    assert [event["name"] for event in found.of_phase("X")] == calls * layout.ranks
    assert found.of_phase("X")[-1]["args"]["site"] == 'a\\"b\n\\udcff.py:1'

    assert len(found.arrows()) == len(found.of_phase("s")) == 4 * layout.ranks
    for start, end in found.arrows():
        send, receive = found.slice_around(start), found.slice_around(end)
        assert (send["name"], receive["name"]) in {("Isend", "Recv"), ("sendrecv", "sendrecv")}
        assert send["args"]["bytes"] == receive["args"]["bytes"]
        assert (send["pid"] + 1) % layout.ranks == receive["pid"]
    sent = sum(each["args"]["bytes"] for each in found.of_phase("X")[:10] if "send" in each["name"].lower())
    assert found.about["traffic"] == [[rank, (rank + 1) % layout.ranks, sent] for rank in ranks]
    assert (found.about["dropped_events"], found.about["missing_ranks"]) == (0, [])


def test_puts_and_gets_count_in_the_direction_of_their_data(trace):
    found = trace(Layout(2), "one_sided")
    assert found.about["traffic"] == [[0, 1, 800], [1, 0, 80]]
    assert Counter(event["name"] for event in found.of_phase("X")) == {
        "shmem.zeros": 2,
        "shmem.put": 1,
        "shmem.get": 1,
        "shmem.barrier_all": 2,
    }


@pytest.mark.parametrize("layout", [Layout(2), Layout(2, ranks_per_node=1)], ids=str)
@pytest.mark.parametrize("events", [100, 6000])
def test_a_full_buffer_drops_the_oldest_events_and_says_so(trace, layout, events):
    found = trace(layout, "many_messages", 3000, mca={"trace_buffer": 48 * events})
    slices = found.of_phase("X")
    assert events - 3 < 3 * len(slices) / 2 < events + 3
    assert slices[-1]["name"] == "Barrier"
    assert found.about["dropped_events"] == 2 * (3 * 3000 + 1) - (3 * len(slices) - 4)
    assert [event["name"].partition(" ")[2] for event in found.of_phase("i")] == [
        "earlier events were dropped; raise trace_buffer"
    ] * 2
    assert len(found.arrows()) >= len(slices) - 4
    assert found.about["traffic"] == [[0, 1, 24000], [1, 0, 24000]]


def test_an_abort_leaves_a_whole_trace_with_the_calls_that_were_waiting(trace):
    found = trace(Layout(3, ranks_per_node=2), "ends", "abort", fails=True)
    waiting = [(each["pid"], each["name"]) for each in found.of_phase("X") if "unfinished" in each["args"]]
    assert waiting == [(0, "recv"), (2, "recv")]


def test_the_program_stands_still_while_an_abort_writes_the_trace(tmp_path):
    result = run_python(
        [PROGRAM, "aborts_in_a_thread", tmp_path / "t.json"], 1, mca={"trace": tmp_path / "t.json"}
    )
    assert (result.status, result.stdout) == (3, [""]), result
    assert Trace(tmp_path / "t.json").of_phase("X")


def test_a_second_job_is_refused_the_path_of_a_running_one(tmp_path):
    mca = {"trace": tmp_path / "t.json"}
    with Job([PROGRAM, "holds_on", tmp_path / "flag"], 1, mca=mca) as first:
        deadline = time.monotonic() + TIME_LIMIT
        while not first.size_of("0.out") and time.monotonic() < deadline:
            time.sleep(0.01)
        second = run_python([PROGRAM, "forks"], 1, mca=mca)
        (tmp_path / "flag").touch()
        first.wait().check()
    assert "another job is going to write its trace there" in second.stderr[0], second
    assert Trace(tmp_path / "t.json").about["ranks"] == 1


def test_another_nodes_clock_is_aligned(trace):
    ahead = ["unshare", "--time", "--monotonic", "5000"]
    if subprocess.run(["env", *ahead, "true"], capture_output=True).returncode:
        pytest.skip("no right to make a time namespace")
    found = trace(
        Layout(2, ranks_per_node=1), "many_messages", 20, rank_env={1: {"RUN_UNDER": " ".join(ahead)}}
    )
    assert len(found.arrows()) == 40
    assert max(abs(end["ts"] - start["ts"]) for start, end in found.arrows()) < 60e6


def test_drift_is_taken_out_between_the_two_comparisons():
    clock = clock_of([(1_000_000, 500_000), (11_000_000, 600_000)], origin=500)
    assert [clock(ns) for ns in (1_000_000, 6_000_000, 11_000_000)] == [0, 4950, 9900]


def test_a_relative_path_stays_where_it_was_and_an_old_trace_is_replaced(tmp_path):
    (tmp_path / "Run.json").write_text('{"traceEvents":[' + "0," * 100_000)
    start = f"import os, runpy; os.chdir({str(tmp_path)!r}); runpy.run_path({str(PROGRAM)!r})"
    run_python(["-c", start, "changes_folder"], mca={"trace": " Run.json "}).check()
    assert [event["name"] for event in Trace(tmp_path / "Run.json").of_phase("X")] == ["Barrier"] * 2
    assert [path.name for path in tmp_path.iterdir()] == ["Run.json"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("missing/trace.json", "No such file"), ("", "not a regular file"), ("solver.py", "is not a trace")],
)
def test_a_path_that_cannot_be_written_is_refused_on_every_rank_at_start(tmp_path, name, cause):
    (tmp_path / "solver.py").write_text("precious")
    result = run_python(["-c", "from ompi_py import MPI; print('ran')"], mca={"trace": tmp_path / name})
    assert result.status != 0
    assert result.stdout == ["", ""]
    for text in result.stderr:
        assert "ParameterError" in text and "cannot write the trace to" in text and cause in text, result
    assert (tmp_path / "solver.py").read_text() == "precious"


def test_a_spawned_job_writes_a_file_of_its_own(tmp_path):
    usual = launchers.able_to_spawn()
    launcher = launchers.Launcher(usual.command, usual.env | {"OMPI_PY_MCA_trace": str(tmp_path / "t.json")})
    run_python([PROGRAM, "spawns"], 1, launcher=launcher).check()
    calls = {path.name == "t.json": Trace(path).of_phase("X") for path in tmp_path.iterdir()}
    assert [event["name"] for event in calls[True]] == ["Spawn", "Barrier", "Disconnect"]
    assert [event["args"]["native"] for event in calls[False]] == [
        "left to MPI: collectives between groups, and other jobs"
    ] * 2
