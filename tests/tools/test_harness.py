"""The harness reports what really happened: no failure, crash or hang can pass, or hold up the run."""

import os
import shutil
from pathlib import Path

import pytest
from harness import (
    EVERY_LAYOUT,
    FOUR_LAYOUTS,
    MESSAGE_VARIANTS,
    Layout,
    batches,
    launchers,
    run_python,
    run_script,
)
from harness.jobs import CHECKOUT, TESTS
from harness.layouts import share_of

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture
def run_cases():
    path = PROGRAMS / "faulty_cases.py"
    return lambda *names, **options: list(batches.run_cases(path, Layout(2), names, **options).values())


def test_each_case_is_a_result_of_its_own(pytester, monkeypatch):
    shutil.copy(PROGRAMS / "sample_cases.py", pytester.path / "cases_sample.py")
    monkeypatch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)
    result = pytester.runpytest_subprocess("-p", "harness.plugin", "-rfs", timeout=120)
    result.assert_outcomes(passed=4, failed=1, skipped=2)
    result.stdout.fnmatch_lines(["--- rank 1 ---", "*only the second rank objects*"])
    result.stdout.fnmatch_lines(["FAILED cases_sample.py::n2-colour=red::test_fails_on_one_rank*"])
    result.stdout.fnmatch_lines(["SKIPPED*for a reason"])


def test_a_hanging_case_is_named_and_the_next_still_runs(run_cases, time_only_the_hang):
    time_only_the_hang()
    hung, after = run_cases("test_hangs", "test_passes", time_limit=1)
    assert (hung.kind, after.kind) == ("failed", "passed")
    assert "test_hangs hung" in hung.text
    assert "in test_hangs" in hung.text.partition("--- rank 1 ---")[2], "the stuck rank's stack is shown"


def test_a_job_that_ends_early_or_badly_fails_a_case(run_cases):
    outcomes = run_cases("test_crashes", "test_exits_quietly", "test_passes", "test_spoils_the_exit")
    assert [outcome.kind for outcome in outcomes] == ["failed", "failed", "passed", "failed"]


def test_cases_that_were_never_run_fail(run_cases, monkeypatch):
    monkeypatch.setattr(batches, "MAX_JOBS", 1)
    _, after = run_cases("test_crashes", "test_passes")
    assert after.kind == "failed"
    assert "Not run" in after.text


def test_a_script_gets_its_settings_and_gives_each_ranks_output(monkeypatch):
    monkeypatch.setenv("OMPI_PY_MCA_stray", "1")
    result = run_python(
        [PROGRAMS / "show_settings.py"],
        mca={"colour": "red"},
        rank_env={1: {"OMPI_PY_MCA_colour": "sky blue"}},
    )
    assert result.check().stdout == ["red False\n", "sky blue False\n"]
    assert result.stderr == ["rank 0\n", "rank 1\n"]


def test_a_failing_script_gives_its_status_and_output():
    result = run_script("print('last words'); raise SystemExit(3)", 1)
    assert result.status == 3
    with pytest.raises(AssertionError, match="last words"):
        result.check()


def test_a_hanging_script_fails_the_test_and_leaves_no_process(tmp_path, time_only_the_hang):
    time_only_the_hang(lambda job: len(list(tmp_path.iterdir())) == 2)
    with pytest.raises(AssertionError, match="time limit"):
        run_python([PROGRAMS / "ignore_sigterm.py", tmp_path], time_limit=1)
    pids = [path.name for path in tmp_path.iterdir()]
    assert len(pids) == 2
    assert not any(Path("/proc", pid, "cwd").exists() for pid in pids)


def test_the_installed_packages_are_tested_and_not_the_checkout(monkeypatch):
    import ompi_py

    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT), prepend=os.pathsep)
    in_job = run_script("import ompi_py; print(ompi_py.__file__)", 1).check().stdout[0].strip()
    assert in_job == ompi_py.__file__
    assert Path(in_job).parents[1] != CHECKOUT


def test_the_two_shares_of_layouts_hold_them_all_and_each_has_one_node_and_several():
    for layouts in (FOUR_LAYOUTS, [*EVERY_LAYOUT, *MESSAGE_VARIANTS]):
        first, second = (share_of(layouts, half) for half in (0, 1))
        assert sorted(map(str, first + second)) == sorted(map(str, layouts))
        for share in (first, second):
            assert {"ranks_per_node" in layout.mca for layout in share} == {False, True}


def test_the_two_mpis_together_run_every_test(pytester, monkeypatch):
    shutil.copy(PROGRAMS / "marked_tests.py", pytester.path / "test_marked.py")

    def names(*options):
        record = pytester.inline_run("--collect-only", "-p", "harness.plugin", *options)
        return {item.name for item in record.getcall("pytest_collection_finish").session.items}

    shares = []
    for answer in (False, True):
        monkeypatch.setattr(launchers, "is_open_mpi", lambda answer=answer: answer)
        shares.append(names("--share-layouts"))
    assert shares[0] | shares[1] == names() == names("--without-slow") ^ {"test_slow"}
    assert shares[0] & shares[1] == {"test_plain", "test_slow"}
