"""The queue, the cells, the doorbell and sleeping, under ThreadSanitizer. `make sanitize` runs this."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness.extensions import CC, INSTALLED, compile_extension

HERE = Path(__file__).parent
MODULES = ("btl/shm", "channel/cells")
FAITHFUL, WITHOUT_ORDERING, WITHOUT_FENCES = range(3)
UNTIL_IT_FAILS = 10**7


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs the probe on a copy of the installed package, in which the channel has been compiled anew."""
    folder = tmp_path_factory.mktemp("threads")
    package = shutil.copytree(INSTALLED / "ompi_py", folder / "ompi_py")
    buffers = folder / "libweak_memory.so"
    subprocess.run([*CC, "-fsanitize=thread", HERE / "weak_memory.c", "-o", buffers], check=True)
    options = ["-fsanitize=thread", "-w", "-include", HERE / "weak_memory.h", buffers]
    builds = [(package / f"{name}.pyx", package / f"{name}.so") for name in MODULES]
    builds.append((HERE / "peers_probe.pyx", folder / "peers_probe.so"))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda build: compile_extension(*build, *options), builds))
    for name in MODULES:
        (package / f"{name}.pyx").unlink()  # Or the module would be taken from its folder's library.
    runtime = subprocess.check_output([*CC, "-print-file-name=libtsan.so"], text=True).strip()

    def run(ranks, rounds, fault=FAITHFUL):
        code = f"import os, peers_probe; print(peers_probe.run({ranks}, {rounds}, {fault})); os._exit(0)"
        settings = [
            f"LD_PRELOAD={runtime}",
            "TSAN_OPTIONS=halt_on_error=1:report_thread_leaks=0:atexit_sleep_ms=0",
        ]
        command = ["env", *settings, sys.executable, "-uc", code]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
        if "unexpected memory mapping" in done.stderr:
            pytest.fail("this ThreadSanitizer needs `setarch -R`, or a lower vm.mmap_rnd_bits")
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize(("ranks", "rounds"), [(2, 20_000), (3, 5000), (36, 200)])
def test_there_is_no_race_and_no_lost_wake_up(run, ranks, rounds):
    output = run(ranks, rounds)
    assert output == "all arrived\n", output


def test_it_finds_missing_ordering(run):
    assert "ThreadSanitizer: data race" in run(2, UNTIL_IT_FAILS, WITHOUT_ORDERING)


def test_it_finds_a_missing_fence(run):
    assert run(2, UNTIL_IT_FAILS, WITHOUT_FENCES) == "a wake-up was lost\n"
