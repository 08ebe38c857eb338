"""Install each kind of package into a clean environment outside the checkout, and use it there.

The given wheel must run the examples on both MPIs. An sdist is built by the oldest Python present, and a
git URL by the newest; those run the core tests too. Both hold the working tree, committed or not.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
OLDEST_SUPPORTED = (3, 10)
CORE_TESTS = (
    "tests/mpi/datatype/test_plain_pickles.py",
    "tests/mpi/datatype/cases_objects.py::n2",
    "tests/mpi/datatype/test_object_memory.py",
    "tests/mpi/binding/cases_await.py::n2",
    "tests/mpi/binding/test_await.py",
    "tests/mpi/pml/cases_messages.py::n2",
    "tests/mpi/binding/cases_object_collectives.py::n3-ranks_per_node=1",
    "tests/shmem/spml/cases_transfers.py::n2",
    "tests/mpi/diagnose/test_long_waits.py::test_a_time_out_says_what_was_awaited_and_loses_nothing[n2]",
    "tests/mpi/diagnose/test_long_waits.py::test_ctrl_c_withdraws_a_receive_and_says_that_a_send_goes_on[n2]",
    "tests/mpi/diagnose/test_long_waits.py::test_a_deadlock_gets_one_table_and_can_end_the_job[ob1]",
    "tests/mpi/diagnose/test_long_waits.py::test_sigusr1_shows_the_state_of_a_rank_that_waits_runs_or_is_in_native_mpi",
)
UNOPTIMIZED = "--config-settings=setup-args=-Doptimization=0"  # The C compiles several times faster.

# The jobs share the cores with a build, so they must leave them while they wait. None uses a network.
LAUNCH_OPTIONS = {
    "mpich": "-iface lo -genv UCX_TLS self,sm -genv FI_PROVIDER shm -genv MPIR_CVAR_ENABLE_HEAVY_YIELD 1",
    "openmpi": "--allow-run-as-root --oversubscribe --bind-to none "
    "--mca pml ob1 --mca osc ^ucx --mca btl self,sm --mca mpi_yield_when_idle 1",
}
VARIABLES = {"OMPI_PY_TEST_TIME_LIMIT": "240", "OPENBLAS_NUM_THREADS": "1"} | {
    name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))
}
TIME_LIMIT_SECONDS = 1800

# Prints the version of a Python that can build us: a released CPython, with the GIL, its headers and pip.
PROBE = """
import ensurepip, os, sys, sysconfig
assert sys.implementation.name == "cpython" and sys.version_info.releaselevel == "final"
assert not sysconfig.get_config_var("Py_GIL_DISABLED")
assert os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h"))
print(*sys.version_info[:3])
"""


class CheckError(Exception):
    """A step failed, or a package lacks a file."""


def run(folder: Path, *command: str | Path) -> str:
    words = ["timeout", "--foreground", "--kill-after=10", str(TIME_LIMIT_SECONDS), *map(str, command)]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        done = subprocess.run(
            words, cwd=folder, env=VARIABLES, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        log.seek(0)
        output = log.read()
    if done.returncode:
        raise CheckError(f"exit status {done.returncode}\n$ {shlex.join(words)}\n{output[-30_000:]}")
    return output


def find_pythons() -> dict[tuple[int, ...], Path]:
    """Return the usable Pythons of pyenv and of the PATH, by version."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    folders = [*pyenv.glob("versions/*/bin"), *map(Path, os.get_exec_path())]
    named = [path for folder in folders if folder != pyenv / "shims" for path in folder.glob("python3.*")]
    candidates = [Path(sys.executable), *(path for path in named if path.suffix[1:].isdigit())]
    found: dict[tuple[int, ...], Path] = {}
    for python in sorted({path.resolve() for path in candidates}):
        try:
            version = tuple(map(int, run(python.parent, python, "-I", "-c", PROBE).split()))
        except (CheckError, OSError, ValueError):
            continue
        if version >= OLDEST_SUPPORTED:
            found.setdefault(version, python)
    if not found:
        raise CheckError("no Python here can build the packages: each lacks its headers or ensurepip")
    return found


def commit_working_tree(repository: Path) -> None:
    """Make a repository of the checkout's files, apart from the ignored ones."""
    repository.mkdir()
    author = ("-c", "user.name=check", "-c", "user.email=check@localhost", "-c", "commit.gpgsign=false")
    run(repository, "git", "init")
    run(CHECKOUT, "git", f"--git-dir={repository / '.git'}", "--work-tree=.", "add", "--all")
    run(repository, "git", *author, "commit", "--no-verify", "--message=The working tree")
    run(repository, "git", "reset", "--hard")


def check_contents(repository: Path, wheel: Path, sdist: Path) -> None:
    """Look for what no example would miss: the types, the C interface and the licence."""
    wanted = {"ompi_py/py.typed", "oshmem_py/py.typed", "oshmem_py/capi.pxd", "LICENSE"}
    for pattern in ("o*_py/**/*.pyi", "o*_py/**/*.pxd", "o*_py/**/*.h"):
        wanted |= {str(path.relative_to(repository)) for path in repository.glob(pattern)}
    with zipfile.ZipFile(wheel) as zipped, tarfile.open(sdist) as tarred:
        contents = {
            wheel: {name.rpartition(".dist-info/licenses/")[2] for name in zipped.namelist()},
            sdist: {name.partition("/")[2] for name in tarred.getnames()},
        }
    for package, names in contents.items():
        if lacking := sorted(wanted - names):
            raise CheckError(f"{package.name} lacks {', '.join(lacking)}")
    print(f"ok      the wheel and the sdist hold the types, headers and licence: {len(wanted)} files")


@dataclass(frozen=True)
class Trial:
    """One package, in an environment of its own."""

    kind: str
    url: str
    python: Path
    mpi: str
    with_numba: bool = False

    def check(self, repository: Path) -> bool:
        title = f"{self.kind} on {self.python.resolve().name} and {self.mpi}"
        try:
            with tempfile.TemporaryDirectory(dir=repository.parent) as folder:
                outcome = self._install_and_use(Path(folder), repository)
        except CheckError as error:
            print(f"FAILED  {title}: {error}", flush=True)
            return False
        print(f"ok      {title}: {outcome}", flush=True)
        return True

    def _install_and_use(self, home: Path, repository: Path) -> str:
        install = (home / "bin/pip", "install", "--disable-pip-version-check", "--no-compile")
        extras = f"{self.mpi},numba" if self.with_numba else self.mpi
        run(home, self.python, "-m", "venv", home)
        run(home, *install, UNOPTIMIZED, f"ompi-py[{extras}] @ {self.url}")
        run(home, home / "bin/ompi-py", "--help")

        launch = (f"{home}/bin/mpiexec", *LAUNCH_OPTIONS[self.mpi].split(), "-n", "2", f"{home}/bin/python")
        examples = runnable_examples(repository, self.with_numba)
        for example in examples:
            run(home, *launch, example)
        if self.kind == "wheel":  # `make test` tests that one.
            return f"{len(examples)} examples"

        run(home, *install, "pytest", "Cython")  # Only now, so that the examples had to do without.
        summary = run(repository, home / "bin/pytest", "-q", f"-ocache_dir={home / 'cache'}", *CORE_TESTS)
        return f"{len(examples)} examples; core tests: {summary.splitlines()[-1]}"


def runnable_examples(repository: Path, with_numba: bool) -> list[Path]:
    """Return the examples whose first line says how to launch them; the others are their modules."""
    texts = {path: path.read_text() for path in sorted(repository.glob("examples/*.py"))}
    examples = [
        path
        for path, text in texts.items()
        if re.match(r".*: mpiexec ", text) and (with_numba or "import numba" not in text)
    ]
    if not examples:
        raise CheckError("no example says how to launch it")
    return examples


def check(wheel: Path, scratch: Path) -> bool:
    pythons = find_pythons()
    oldest, newest = min(pythons), max(pythons)
    if oldest[:2] == newest[:2]:
        print(f"NOTE    Python {oldest[0]}.{oldest[1]} is the only one present, so no other is tested")
    repository = scratch / "repository"
    commit_working_tree(repository)
    run(scratch, sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", scratch, repository)
    (sdist,) = scratch.glob("*.tar.gz")
    check_contents(repository, wheel, sdist)

    trials = (
        Trial("sdist", sdist.as_uri(), pythons[oldest], "openmpi"),
        Trial("git URL", f"git+{repository.as_uri()}", pythons[newest], "mpich"),
        Trial("wheel", wheel.as_uri(), Path(sys.executable), "mpich", with_numba=True),
        Trial("wheel", wheel.as_uri(), Path(sys.executable), "openmpi"),
    )
    print("        building from the sdist and the git URL, which takes some minutes", flush=True)
    with ThreadPoolExecutor(2) as pool:
        return all(list(pool.map(lambda trial: trial.check(repository), trials)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="built for this Python, which must have the build tools")
    wheel = parser.parse_args().wheel.resolve()
    if not wheel.is_file():
        parser.error(f"there is no wheel {wheel}; `make packages` builds one and checks it")
    try:
        with tempfile.TemporaryDirectory(prefix="ompi-py-packages-") as scratch:
            return 0 if check(wheel, Path(scratch)) else 1
    except CheckError as error:
        print(f"FAILED  {error}")
        return 1


if __name__ == "__main__":
    sys.exit(main())
