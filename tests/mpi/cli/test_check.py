"""`ompi-py check`: on a sound machine, with injected faults, and on a terminal."""

import contextlib
import itertools
import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import launchers, run_python
from harness.jobs import TIME_LIMIT

from ompi_py.cli.check import progress
from ompi_py.cli.check.findings import Link, mark_slow, suspect
from ompi_py.cli.check.report import MOST_ROWS, as_text
from ompi_py.cli.check.schedule import partners

PROGRAMS = Path(__file__).with_name("programs")
MAIN = "import sys; from ompi_py.cli.main import main; sys.exit(main())"


def check(ranks, *arguments, **options):
    return run_python(["-c", MAIN, "check", *arguments], ranks, **options)


def findings(result):
    report = json.loads(result.stdout[0])
    assert result.status == (0 if report["passed"] else 1), result
    return report, {tuple(link["ranks"]): link for link in report["links"]}


def faults_on(rank, kind, rate):
    return {rank: {"OMPI_PY_MCA_btl_fault_kind": kind, "OMPI_PY_MCA_btl_fault_rate": rate}}


def test_every_pair_meets_once_in_as_few_rounds_as_can_be():
    for size in (*range(2, 20), 256, 301):
        rounds = list(zip(*(partners(rank, size) for rank in range(size)), strict=True))
        assert len(rounds) == size - 1 + size % 2
        pairs = [(rank, peer) for peers in rounds for rank, peer in enumerate(peers) if peer is not None]
        assert sorted(pairs) == list(itertools.permutations(range(size), 2))
        assert all(
            peers[peer] == rank for peers in rounds for rank, peer in enumerate(peers) if peer is not None
        )


@pytest.mark.parametrize(
    ("ranks", "transports"), [(1, {(0, 0): "self"}), (3, {(0, 1): "shm", (0, 2): "mpi", (1, 2): "mpi"})]
)
def test_a_sound_machine_passes(ranks, transports):
    result = check(ranks, "--json", "--mca", "ranks_per_node", "2").check()
    report, links = findings(result)
    assert (report["pml"], len(report["hosts"])) == ("csum", ranks)
    assert {pair: link["transport"] for pair, link in links.items()} == transports
    for link in links.values():
        assert link["latency_us"] > 0 and link["bandwidth_mb_per_s"] > 0 and link["bytes"] > 10e6
        assert (link["damaged_frames"], link["wrong_messages"], link["failure"]) == (0, 0, None)
    assert result.stdout[1:] + result.stderr == [""] * (2 * ranks - 1)


def test_a_wrong_bit_that_no_checksum_saw_fails_the_check():
    report, links = findings(run_python([PROGRAMS / "check_with_wrong_bits.py"], mca={"pml": "ob1"}))
    assert (report["passed"], report["pml"]) == (False, "ob1")
    assert (links[0, 1]["verdict"], links[0, 1]["wrong_messages"]) == ("corrupt", 2)


def test_the_table_points_at_the_rank_that_damages_frames_though_all_are_repaired():
    result = check(4, mca={"ranks_per_node": 2, "pml_csum_retries": 100}, rank_env=faults_on(2, "bit", 0.02))
    assert result.status == 1
    corrupt = re.findall(r"^(\d-\d) .* 0  CORRUPT$", result.stdout[0], re.MULTILINE)
    assert corrupt == ["0-2", "1-2", "2-3"], result
    assert "FAILED: of 6 links, 3 corrupt" in result.stdout[0]
    assert "Every faulty link involves rank 2 on " in result.stdout[0]


@pytest.mark.parametrize("ranks_per_node", [4, 1])
def test_a_link_that_fails_for_good_is_named_and_the_other_ranks_go_on(ranks_per_node):
    result = check(4, "--json", mca={"ranks_per_node": ranks_per_node}, rank_env=faults_on(3, "bit", 1))
    report, links = findings(result)
    assert not report["passed"]
    verdicts = {pair: link["verdict"] for pair, link in links.items()}
    assert verdicts == {**dict.fromkeys(links, "untested"), (0, 3): "failed", (1, 2): "ok"}, result
    assert re.search("from rank 3 .* to rank 0 .* after 5 retries", links[0, 3]["failure"])


@pytest.mark.parametrize("ranks_per_node", [2, 1])
@pytest.mark.slow
def test_a_link_that_loses_everything_fails(ranks_per_node):
    result = check(2, "--json", mca={"ranks_per_node": ranks_per_node}, rank_env=faults_on(1, "drop", 1))
    _, links = findings(result)
    assert links[0, 1]["verdict"] == "failed"
    assert "it loses every frame" in links[0, 1]["failure"]


@pytest.mark.parametrize("ranks_per_node", [2, 1])
def test_without_checksums_a_link_that_loses_everything_times_out(ranks_per_node):
    mca = {"pml": "ob1", "ranks_per_node": ranks_per_node}
    result = check(2, "--json", "--timeout", "0.5", mca=mca, rank_env=faults_on(1, "drop", 1))
    _, links = findings(result)
    assert (links[0, 1]["verdict"], links[0, 1]["failure"]) == (
        "failed",
        "no exchange was completed for 0.5 s",
    )


def test_a_large_job_shows_its_worst_links_and_the_host_that_they_share():
    hosts = [f"node{rank // 4}" for rank in range(16)]

    def link(first, second):
        is_local = hosts[first] == hosts[second]
        bandwidth = 9000 if is_local else 100 if "node2" in (hosts[first], hosts[second]) else 1000
        ends = (first, second), (hosts[first], hosts[second])
        return Link(*ends, "shm" if is_local else "mpi", 2.0, bandwidth, 0, 0, 0, 0, None, "ok")

    links = [link(*pair) for pair in itertools.combinations(range(16), 2)]
    mark_slow(links)
    assert [link.verdict == "slow" for link in links] == [link.bandwidth_mb_per_s == 100 for link in links]
    assert suspect(links) == "host node2"
    text = as_text(links, hosts, "csum")
    assert text.count("SLOW\n") == MOST_ROWS
    assert text.endswith("Passed: of 120 links, 48 slow, 72 ok.\nEvery slow link involves host node2.")


def test_the_bar_shows_on_a_terminal_and_stays_out_of_the_json(tmp_path):
    launcher, (screen, terminal), shown = launchers.shared_memory(), pty.openpty(), b""
    command = [*launcher.command, "-n", "2", sys.executable, "-c", MAIN, "check", "--json", "--repeat", "2"]
    command.append("--progress")
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": terminal}
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | launcher.env, timeout=TIME_LIMIT, **streams)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as stream, contextlib.suppress(OSError):
        while piece := stream.read(4096):
            shown += piece
    assert re.fullmatch(rb"\r\[\.{30}\] 0 of 2 rounds.*\r\[#{30}\] 2 of 2 rounds\s+", shown), shown
    assert json.loads(done.stdout)["passed"]


def test_a_long_check_shows_its_progress_in_plain_lines_unless_told_not_to(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(progress.time, "monotonic", lambda: now)
    reports = progress.Progress(None), progress.Progress(False)
    for now in range(12):
        for report in reports:
            report.show(now, 11)
    assert capsys.readouterr().err == "5 of 11 rounds\n10 of 11 rounds\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--repeat", "0"], "expected a whole number above 0"),
        (["--mca", "coll", "native"], "contradicts pml=csum"),
    ],
)
def test_a_bad_command_line(arguments, complaint):
    result = check(1, *arguments)
    assert (result.status, result.stdout) == (2, [""])
    assert complaint in result.stderr[0]
