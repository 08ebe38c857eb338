"""The real programs run, failures are named, and the figures are worked out rightly.

No timing is asserted and nothing is downloaded: the programs run in the tests' own environment.
"""

import ast
import functools
import math
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from harness import CHECKOUT, run_python

sys.path.append(str(CHECKOUT / "bench"))

import apps
import headline
from apps_harness import catalog, estimates, installer, report
from comparison import environments, processes

BY_NAME = {program.name: program for program in catalog.PROGRAMS}
PRELUDE = f"""
import sys, time
sys.path.append({str(catalog.FOLDER)!r})
from mpi4py import MPI
from stopwatch import measure

last, runner = MPI.COMM_WORLD.rank == 1, "ompi_py" in sys.modules
"""


@functools.cache
def here():
    return environments.mpi_environment(Path(sys.prefix))


@pytest.fixture
def command(monkeypatch, tmp_path, capsys):
    """Runs apps.py, and gives its status and output. schwimmbad fails to install; the rest seems to."""

    def execute(command, variables, limit=None):
        if "schwimmbad" in command:
            raise processes.JobError("exit status 1\n$ pip install\nERROR: No matching distribution\nadvice")
        (tmp_path / "mpich").mkdir(exist_ok=True)

    def run(*arguments):
        wheel = tmp_path / "any.whl"
        wheel.touch()
        options = ["--wheel", wheel, "--home", tmp_path, "--mpi", "mpich", "--pairs", 1, "--seconds", 0.001]
        monkeypatch.setattr(sys, "argv", ["apps.py", *map(str, options), *arguments])
        return apps.main(), capsys.readouterr().out

    monkeypatch.setattr(installer, "execute", execute)
    monkeypatch.setattr(installer, "mpi_environment", lambda path: here())
    monkeypatch.setattr(installer.shutil, "which", lambda name: None)
    return run


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    """Makes a script the only program."""

    def use(body):
        script = tmp_path / "program.py"
        script.write_text(PRELUDE + body)
        monkeypatch.setattr(apps, "PROGRAMS", [replace(BY_NAME["halo"], script=script)])

    return use


def pairs_with(*ratios):
    return [[(ratio, 1.0)] * 2 for ratio in ratios]


def test_the_interval_is_students_on_the_logarithms():
    speedup = estimates.estimate_speedup(pairs_with(1, 2, 4))
    factor = 2 ** (4.303 / math.sqrt(3))
    assert (speedup.low, speedup.value, speedup.high) == pytest.approx((2 / factor, 2, 2 * factor))


def test_more_turns_in_the_same_jobs_do_not_narrow_the_interval():
    pairs = pairs_with(1, 1.1, 1.3)
    assert estimates.estimate_speedup([pair * 50 for pair in pairs]) == estimates.estimate_speedup(pairs)


def test_drift_and_one_stalled_run_do_not_move_the_estimate():
    pair = [(2, 1), (6, 3), (20, 10), (2, 90)]
    assert estimates.estimate_speedup([pair, pair]).value == pytest.approx(2)


def test_a_lone_pair_gets_an_interval_only_from_enough_turns():
    assert estimates.estimate_speedup(pairs_with(2)) == estimates.Speedup(2, 0, math.inf)
    speedup = estimates.estimate_speedup([[(2 + turn / 100, 1) for turn in range(20)]])
    assert 2 < speedup.low < speedup.value < speedup.high < 2.2


def test_the_ceiling_is_mpi4pys_time_over_the_busiest_ranks_work():
    waiting, working = ({"wall_seconds": 5, "communication_seconds": seconds} for seconds in (4.5, 1))
    share = estimates.busiest_share([[waiting, working]])
    assert share == pytest.approx(0.2)
    assert estimates.ceiling(10 / 5, share) == pytest.approx(10 / 4)


@pytest.mark.parametrize(
    ("target", "outcome"), [(1.5, "held"), (1.95, "held?"), (2.05, "missed?"), (3, "missed")]
)
def test_a_target_inside_the_interval_is_in_doubt(target, outcome):
    assert report.outcome(report.Row(BY_NAME["halo"], "MPICH", target, pairs_with(1.9, 2, 2.1))) == outcome


def test_the_table_gives_both_shares_and_admits_what_it_cannot_see():
    rows = [
        report.Row(BY_NAME["halo"], "MPICH", 1, pairs_with(2, 2), share=0.2),
        report.Row(BY_NAME["petsc"], "MPICH", 1, pairs_with(1, 1)),
    ]
    text = report.format_report(rows)
    assert re.search(r"2\.00x +2\.00-2\.00 +20% +60% +2\.50x +1x +held\n", text), text
    assert re.search(r"not seen +- +- ", text) and "compiled code makes (PETSc)" in text, text


def test_no_program_imports_ompi_py():
    for script in catalog.FOLDER.glob("*.py"):
        nodes = ast.walk(ast.parse(script.read_text()))
        imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        assert not any("ompi_py" in line for line in imports), script


def test_a_library_that_does_not_install_is_named_and_the_rest_runs(command, tmp_path):
    status, text = command("--programs", "schwimmbad", "petsc", "futures", "--no-profile")
    assert status == 0, text
    assert "schwimmbad did not install: ERROR: No matching distribution" in text
    assert "advice" in (tmp_path / "mpich-schwimmbad.log").read_text()
    assert re.search("petsc4py did not install: .* micromamba is not on the PATH", text)
    assert re.search(r"mpi4py.futures, .* 10x +(held|missed)", text), text


def test_a_run_that_measures_nothing_fails(command):
    assert command("--programs", "schwimmbad")[0] == 1


def test_the_picture_names_each_program_and_gives_its_speed_up(tmp_path):
    import matplotlib
    from apps_harness import picture

    rows = [
        report.Row(BY_NAME["halo"], "MPICH 5.0", 1, pairs_with(2.5, 2.5)),
        report.Row(BY_NAME["halo"], "Open MPI 5.0", 1, pairs_with(0.75 * 1.1, 0.75 / 1.1)),
        report.Row(BY_NAME["pde"], "MPICH 5.0", 1, pairs_with(12)),
    ]
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        picture.draw(rows, "Two ranks", tmp_path / "apps.svg")
    texts = set(re.findall(r">([^<>]+)</text>", (tmp_path / "apps.svg").read_text()))
    assert {"NumPy halo exchange", "py-pde, 32^2", "MPICH", "Open MPI", "2.5x", "12x", "Two ranks"} <= texts


def test_tcp_and_a_busy_process_have_their_own_target(command, stand_in):
    stand_in(
        "def sent(): return sys.modules['ompi_py'].stats()['transports']['shm']['messages_sent']\n"
        "def swap(): return MPI.COMM_WORLD.sendrecv(7, int(not last))\n"
        "measure(swap, lambda got: got == 7 and not (runner and sent()))"
    )
    status, text = command("--tcp", "--busy", "--no-profile")
    assert status == 0 and "over TCP, beside a busy process" in text and " 0.95x " in text, text


@pytest.mark.parametrize("name", ["halo_solver", "training_loop"])
@pytest.mark.parametrize("runner", [[], ["-m", "ompi_py"]], ids=["plain", "runner"])
def test_a_numpy_program_is_right_on_three_ranks(name, runner):
    result = run_python([*runner, catalog.FOLDER / f"{name}.py"], 3).check()
    assert result.stdout[0].startswith("Correct on 3 ranks"), result


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("measure(int, lambda _: not (last and runner))", "with the runner: its self-check failed"),
        ("sys.exit(3)", "without the runner: exit status 3"),
        ("", "without the runner: it ended early"),
        ("measure(int, lambda _: True); sys.exit(3 * runner)", "with the runner: exit status 3"),
        ("import ompi_py; measure(int, lambda _: True)", "without the runner: ompi-py was loaded"),
    ],
    ids=["self-check", "at-start", "silent", "at-exit", "changed"],
)
def test_a_program_that_fails_fails_the_command(command, stand_in, body, reason):
    stand_in(body)
    status, text = command("--no-profile")
    assert status == 1 and reason in text and "held" not in text, text


@pytest.mark.slow
def test_a_program_that_hangs_is_ended_and_fails_the_command(command, stand_in, tmp_path):
    stand_in(
        f"import os; open(f'{tmp_path}/{{os.getpid()}}.pid', 'w')\n"
        "measure(lambda: time.sleep(1000 * runner), lambda _: True)"
    )
    status, text = command("--time-limit", "3")
    assert status == 1 and "no end within 3 s" in text, text
    for path in tmp_path.glob("*.pid"):
        assert not os.path.exists(f"/proc/{path.stem}/exe")


def test_the_demo_sets_our_slower_mpi_against_mpi4pys_faster():
    text = headline.format_report({"8 B": {"A": 0.25, "B": 0.5}}, {"8 B": {"A": 6, "B": 2}})
    assert re.search(r"mpi4py, A +mpi4py, B +speed-up\n +8 B +0.50 +6.00 +2.00 +4.0x\n", text), text


def test_the_demo_says_when_it_has_one_mpi(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["headline.py", "--env", sys.prefix, "--rounds=1", "--seconds=0.001"])
    assert headline.main() == 0
    assert f"against {here().name} only" in capsys.readouterr().out
