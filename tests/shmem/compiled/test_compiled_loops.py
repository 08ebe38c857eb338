"""Cython's `capi` from an outside extension, and how Numba comes to know `shmem`."""

import re
from pathlib import Path

import pytest
from harness import run_python, run_script
from harness.extensions import build_as_a_user

PROGRAMS = Path(__file__).with_name("programs")
# The declarations that users' extensions have been compiled with. These copies never change.
FIRST_RELEASE = Path(__file__).with_name("first_release")


def build_extension(folder, *cython_options):
    build_as_a_user(PROGRAMS / "loops.pyx", "oshmem_py", folder, cython_options)


@pytest.mark.slow
def test_an_extension_needs_only_the_installed_package(tmp_path):
    build_extension(tmp_path)
    run_python([PROGRAMS / "use_extension.py", tmp_path], 3, mca={"ranks_per_node": 2}).check()
    ending = run_python([PROGRAMS / "daemons.py", tmp_path], 2, mca={"ranks_per_node": 1}).check()
    assert (ending.stdout, ending.stderr) == (["joined\n"] * 2, [""] * 2)
    ending = run_python([PROGRAMS / "daemons.py", tmp_path], 1).check()
    assert (ending.stdout, ending.stderr) == (["joined\n"], [""])


@pytest.mark.unit
@pytest.mark.slow
def test_an_extension_makes_nonblocking_calls(tmp_path):
    build_as_a_user(PROGRAMS / "nonblocking.pyx", "oshmem_py", tmp_path, ())
    run_python([PROGRAMS / "use_nonblocking.py", tmp_path], 3, mca={"ranks_per_node": 2}).check()


@pytest.mark.unit
@pytest.mark.slow
def test_an_extension_that_was_built_against_the_first_release_still_runs(tmp_path):
    package = tmp_path / "release" / "oshmem_py"
    for folder, name in ((package, "capi.pxd"), (package / "api", "pointers.pxd")):
        folder.mkdir(parents=True)
        (folder / "__init__.py").touch()  # Or Cython would prefer the installed package.
        mark = f"\ncdef extern from *:\n    '/* released {name} */'\n"
        (folder / name).write_text((FIRST_RELEASE / name).read_text() + mark)
    build_extension(tmp_path, f"-I{package.parent}")
    assert (tmp_path / "loops.c").read_text().count("/* released ") == 2, "Cython has not used the copies"
    # Loading it checks the name and the signature of every function, since loops.pyx calls them all.
    run_python([PROGRAMS / "use_extension.py", tmp_path], 3, mca={"ranks_per_node": 2}).check()


def test_numba_alone_starts_nothing_and_can_meet_shmem_later():
    (output,) = run_python([PROGRAMS / "numba_first.py"], 1).check().stdout
    assert re.fullmatch(r"n_pes\(\): OpenSHMEM has not been started.*\n2\n", output)


@pytest.mark.parametrize("order", ["numba, oshmem_py.shmem", "oshmem_py.shmem, numba"])
def test_the_calls_are_known_to_numba_before_any_thread_compiles(order):
    types = "numba.typeof(oshmem_py.shmem.TEAM_WORLD)"
    assert run_script(f"import {order}; print({types})", 1).check().stdout == ["shmem.Team\n"]


def test_global_exit_from_numba_ends_the_job_with_its_status():
    assert run_python([PROGRAMS / "numba_exit.py"]).status == 7


def test_threads_survive_destroy_and_finalize_and_a_handler_cannot_swallow_ctrl_c():
    assert run_python([PROGRAMS / "numba_threads.py"]).check().stdout == ["interrupted\n"] * 2


@pytest.mark.parametrize("is_stale", [False, True], ids=["current", "stale"])
def test_cached_code_in_another_process(tmp_path, is_stale):
    env = {"NUMBA_CACHE_DIR": tmp_path / "cache"}
    results = ["RuntimeError"] * 2 if is_stale else ["21", "ValueError"]
    for hits, arguments in enumerate((["stale"] * is_stale, [])):
        (output,) = run_python([PROGRAMS / "cached.py", *arguments], 1, env=env).check().stdout
        assert output.split() == [*results, str(hits)]
