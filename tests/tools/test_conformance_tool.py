"""`make conformance` can fail: on a wrong answer, a skip, a hang, and traffic that goes round the engine."""

import dataclasses
import importlib
import shutil
from pathlib import Path

import pytest
from harness import CHECKOUT, Layout

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture
def judge(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT / "conformance")
    suites, sessions, verdicts = map(importlib.import_module, ("suites", "sessions", "verdicts"))
    monkeypatch.setattr(suites, "DOWNLOADS", tmp_path)
    monkeypatch.setitem(sessions.EXCLUSIONS, "mpi4py", [("*_is_excluded", "", "")])
    suite = dataclasses.replace(suites.MPI4PY, traffic={"test_sample": lambda layout: {"btl shm"}})
    suite = dataclasses.replace(suite, wholly_ours=("test_sample",))
    suite.folder.mkdir()
    shutil.copy(PROGRAMS / "sample_suite.py", suite.folder / "test_sample.py")
    (suite.folder / "test_unloadable.py").write_text("import ompi_py; assert not ompi_py.stats()['engine']")
    layout = Layout(2, pml="ob1")
    return lambda files, **options: verdicts.judge(sessions.Session(suite, layout, files, **options))


@pytest.mark.slow
def test_only_what_passes_on_the_peer_is_held_against_us(judge, time_only_the_hang):
    time_only_the_hang()
    verdict = judge(["test_unloadable", "test_sample"], time_limit=1)
    problems = {name.removeprefix("test_sample.Sample."): text for name, text in verdict.problems.items()}
    assert list(problems) == [
        "test_unloadable failed",
        "test_a_fails_on_one_of_our_ranks failed",
        "test_d_is_skipped_by_us skipped",
        "test_f_hangs_on_us hung",
        "test_h_leaves_a_call_to_mpi left calls to MPI",
    ]
    assert "the second rank objects" in problems["test_a_fails_on_one_of_our_ranks failed"]
    assert "in test_f_hangs_on_us" in problems["test_f_hangs_on_us hung"].partition("--- rank 1 ---")[2]
    assert verdict.failing_on_the_peer == ["test_sample.Sample.test_b_fails_everywhere"]
    assert verdict.outcomes["test_sample.Sample.test_c_is_excluded"].kind == "excluded"
    assert verdict.outcomes["test_sample.Sample.test_g_sends"].traffic == {"btl shm": 2}


def test_a_file_that_must_be_ours_may_leave_no_call_to_mpi(judge):
    verdict = judge(["test_sample"], only=["test_sample.Sample.test_h_leaves_a_call_to_mpi"])
    details = verdict.problems["test_sample.Sample.test_h_leaves_a_call_to_mpi left calls to MPI"]
    assert "'native Create_intercomm': 2" in details


def test_passing_on_native_mpi_is_not_enough(judge):
    verdict = judge(["test_sample"], only=["test_sample.Sample.test_g_sends"], through_runner=False)
    assert [outcome.kind for outcome in verdict.outcomes.values()] == ["passed"]
    assert list(verdict.problems) == ["test_sample sent nothing through our btl shm"]


@pytest.fixture
def judge_library(tmp_path, judge):
    libraries, sessions, verdicts = map(importlib.import_module, ("libraries", "sessions", "verdicts"))

    def run(**options):
        traffic = {"part/test_sample": lambda layout: {"btl shm", "btl mpi"}}
        library = libraries.Library(name="sample", release="1", traffic=traffic, **options)
        (library.folder / "tests/part").mkdir(parents=True)
        shutil.copy(PROGRAMS / "sample_library.py", library.folder / "tests/part/test_sample.py")
        return verdicts.judge(sessions.Session(library, Layout(2, pml="ob1"), library.files()))

    return run


@pytest.mark.slow
def test_a_librarys_tests_are_judged_in_the_same_way(judge_library):
    verdict = judge_library()
    assert list(verdict.problems) == [
        "part/test_sample.test_fails_on_one_of_our_ranks failed",
        "part/test_sample.test_is_skipped_by_us skipped",
        "part/test_sample sent nothing through our btl mpi",
    ]
    assert verdict.failing_on_the_peer == ["part/test_sample.test_fails_everywhere"]
    assert verdict.outcomes["part/test_sample.test_sends[2]"].traffic == {"btl shm": 2}


@pytest.mark.slow
def test_a_librarys_script_fails_by_its_exit_status(judge_library):
    assert "SystemExit: 1" in judge_library(pytest_options=None).problems["part/test_sample.__main__ failed"]
