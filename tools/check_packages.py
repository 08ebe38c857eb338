"""Rehearse a release, as far as that goes without containers, on the working tree, committed or not.

As in the release workflow, a wheel is built from the sdist, repaired and tested. The compiler and the glibc
have the versions of those in the manylinux image. The wheel is then used where there is no compiler.
"""

import argparse
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tomli

CHECKOUT = Path(__file__).resolve().parents[1]
PYPROJECT = tomli.loads((CHECKOUT / "pyproject.toml").read_text())
CIBUILDWHEEL = PYPROJECT["tool"]["cibuildwheel"]
MACHINES = ("x86_64", "aarch64")
UNOPTIMIZED = "--config-settings=setup-args=-Doptimization=0"  # The C compiles several times faster.

# All that a job finds on its PATH, beside its own environment.
UTILITIES = ("sh", "bash", "env", "grep", "timeout")
# The jobs share the cores with each other, so they must leave them while they wait. None uses a network.
LAUNCH_OPTIONS = {
    "mpich": "-iface lo -genv UCX_TLS self,sm -genv FI_PROVIDER shm -genv MPIR_CVAR_ENABLE_HEAVY_YIELD 1",
    "openmpi": "--allow-run-as-root --oversubscribe --bind-to none "
    "--mca pml ob1 --mca osc ^ucx --mca btl self,sm --mca mpi_yield_when_idle 1",
}
VARIABLES = {"OMPI_PY_TEST_TIME_LIMIT": "240", "OPENBLAS_NUM_THREADS": "1"} | {
    name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_", "CIBW_"))
}
TIME_LIMIT_SECONDS = 1800


class CheckError(Exception):
    """A step failed, or a package is not as it should be."""


def run(folder: Path, *command: str | Path, **variables: str) -> str:
    words = ["timeout", "--foreground", "--kill-after=10", str(TIME_LIMIT_SECONDS), *map(str, command)]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        done = subprocess.run(
            words, cwd=folder, env=VARIABLES | variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        log.seek(0)
        output = log.read()
    if done.returncode:
        raise CheckError(f"exit status {done.returncode}\n$ {shlex.join(words)}\n{output[-30_000:]}")
    return output


def passed(text: str) -> None:
    print(f"ok      {text}", flush=True)


def check_configuration(tools: Path) -> None:
    """There must be a wheel for each Python that the classifiers promise, on each machine."""
    run(CHECKOUT, tools / "actionlint", "-shellcheck", tools / "shellcheck", ".github/workflows/release.yml")
    classifiers = PYPROJECT["project"]["classifiers"]
    known = run(CHECKOUT, tools / "python", "-m", "trove_classifiers").splitlines()
    if unknown := set(classifiers) - set(known):
        raise CheckError(f"PyPI would refuse the classifiers {sorted(unknown)}")
    pythons = [f"cp3{minor}" for minor in re.findall(r"Python :: 3\.(\d+)", " ".join(classifiers))]
    promised = {f"{tag}-manylinux_{machine}" for tag in (*pythons, f"{pythons[-1]}t") for machine in MACHINES}
    options = "--print-build-identifiers", "--platform=linux", f"--archs={','.join(MACHINES)}"
    built = set(run(CHECKOUT, tools / "cibuildwheel", *options).split())
    if built != promised:
        raise CheckError(f"cibuildwheel and the classifiers differ in {sorted(built ^ promised)}")
    passed(f"the workflow, and cibuildwheel's configuration: {len(built)} wheels")


def compiler_for(machine: str, tools: Path) -> Path:
    return tools / f"{machine}-conda-linux-gnu-gcc"


def check_other_machine(generated: Path, tools: Path, scratch: Path) -> None:
    """Our headers hold all that depends on the processor. Compile a module that uses each."""
    (machine,) = set(MACHINES) - {platform.machine()}
    modules = [
        generated / f"ompi_py.{name}.c" for name in ("btl.shm", "compat.mpi_stack", "pml.csum.checker")
    ]
    text = "".join(module.read_text() for module in modules)
    if missed := [path.name for path in CHECKOUT.glob("o*_py/**/*.h") if f'/{path.name}"' not in text]:
        raise CheckError(f"no module that is compiled for {machine} includes {', '.join(missed)}")
    includes = [f"-I{folder}" for folder in (CHECKOUT, sysconfig.get_path("include"), np.get_include())]
    run(scratch, compiler_for(machine, tools), "-c", "-O1", "-D_GNU_SOURCE=1", *includes, *modules)
    passed(f"our headers compile for {machine}")


def make_sdist(repository: Path) -> Path:
    """From a new repository of the checkout's files, apart from the ignored ones."""
    repository.mkdir()
    author = ("-c", "user.name=check", "-c", "user.email=check@localhost", "-c", "commit.gpgsign=false")
    run(repository, "git", "init")
    run(CHECKOUT, "git", f"--git-dir={repository / '.git'}", "--work-tree=.", "add", "--all")
    run(repository, "git", "checkout-index", "--all")
    run(repository, sys.executable, "tools/absolute_links.py", "README.md", "https://example.invalid", "HEAD")
    run(repository, "git", *author, "commit", "--all", "--no-verify", "--message=The working tree")
    run(repository, sys.executable, "-m", "build", "--sdist", "--no-isolation")
    (sdist,) = repository.glob("dist/*.tar.gz")
    return sdist


def files_of(wheel: Path) -> set[str]:
    with zipfile.ZipFile(wheel) as zipped:
        return {entry.filename for entry in zipped.infolist() if not entry.is_dir()}


def make_wheel(sdist: Path, python: Path, tools: Path, scratch: Path) -> Path:
    print("        building a wheel from the sdist, which takes some minutes", flush=True)
    building = "wheel", "--no-deps", "--no-cache-dir", UNOPTIMIZED, sdist
    run(scratch, python, "-m", "pip", *building, CC=str(compiler_for(platform.machine(), tools)))
    (built,) = scratch.glob("*.whl")
    tag = f"{CIBUILDWHEEL[f'manylinux-{platform.machine()}-image']}_{platform.machine()}"
    run(scratch, tools / "auditwheel", "repair", "--only-plat", "--plat", tag, built)
    (wheel,) = scratch.glob(f"wheelhouse/*{tag}.whl")
    if changed := files_of(built) ^ files_of(wheel):
        raise CheckError(f"the wheel is to need no library, but auditwheel added or took {sorted(changed)}")
    passed(f"auditwheel: {wheel.name}")
    return wheel


def check_contents(repository: Path, wheel: Path, sdist: Path) -> None:
    """Look for what no example would miss: the types, the C interface and the licence."""
    wanted = {"ompi_py/py.typed", "oshmem_py/py.typed", "oshmem_py/capi.pxd", "LICENSE"}
    for pattern in ("o*_py/**/*.pyi", "o*_py/**/*.pxd", "o*_py/**/*.h"):
        wanted |= {str(path.relative_to(repository)) for path in repository.glob(pattern)}
    with tarfile.open(sdist) as tarred:
        contents = {
            wheel: {name.rpartition(".dist-info/licenses/")[2] for name in files_of(wheel)},
            sdist: {name.partition("/")[2] for name in tarred.getnames()},
        }
    for package, names in contents.items():
        if lacking := sorted(wanted - names):
            raise CheckError(f"{package.name} lacks {', '.join(lacking)}")
    passed(f"the wheel and the sdist hold the types, headers and licence: {len(wanted)} files")


def check_description(wheel: Path, sdist: Path, tools: Path, scratch: Path) -> None:
    run(scratch, tools / "twine", "check", "--strict", wheel, sdist)
    (metadata,) = (name for name in files_of(wheel) if name.endswith(".dist-info/METADATA"))
    page = scratch / "description.md"
    page.write_bytes(zipfile.Path(wheel, metadata).read_bytes().partition(b"\n\n")[2])
    links = re.findall(
        r'(?:href|src)="([^"]*)"', run(scratch, tools / "python", "-m", "readme_renderer", page)
    )
    if relative := [link for link in links if not link.startswith(("https://", "#"))]:
        raise CheckError(f"on PyPI, these links of the README would lead nowhere: {relative}")
    passed(f"twine, and the README as PyPI shows it: {len(links)} links")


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


def use_without_compiler(wheel: Path, python: Path, mpi: str, repository: Path) -> None:
    """Run the examples. On cibuildwheel's MPI, run its tests too; on the other, add Numba."""
    home = repository.with_name(mpi)
    run(repository.parent, python, "-m", "venv", home)
    for utility in UTILITIES:
        (home / "bin" / utility).symlink_to(shutil.which(utility) or utility)
    path = str(home / "bin")
    is_tested = [mpi] == CIBUILDWHEEL["test-extras"]
    install = "pip", "install", "--disable-pip-version-check", "--no-compile", "--only-binary=:all:"
    run(home, *install, f"{wheel}[{mpi}]" if is_tested else f"{wheel}[{mpi},numba]", PATH=path)
    version = run(home, "python", "-c", "import ompi_py; print(ompi_py.__version__)", PATH=path).strip()
    if f"-{version}-" not in wheel.name:
        raise CheckError(f"ompi_py.__version__ is {version} in {wheel.name}")
    run(home, "ompi-py", "--help", PATH=path)
    examples = runnable_examples(repository, with_numba=not is_tested)
    for example in examples:
        run(home, "mpiexec", *LAUNCH_OPTIONS[mpi].split(), "-n", "2", "python", example, PATH=path)
    passed(f"with no compiler, on {mpi}: {len(examples)} examples")
    if is_tested:
        run(home, *install, *CIBUILDWHEEL["test-requires"], PATH=path)  # The examples had to do without.
        folder = Path(tempfile.mkdtemp(dir=home))
        run(repository, "cp", "--recursive", "--parents", *CIBUILDWHEEL["test-sources"], folder)
        summary = run(folder, "sh", "-c", CIBUILDWHEEL["test-command"], PATH=path).splitlines()[-1]
        passed(f"with no compiler, on {mpi}, cibuildwheel's tests: {summary}")


def check(tools: Path, python: Path, generated: Path, scratch: Path) -> None:
    repository = scratch / "repository"
    check_configuration(tools)
    check_other_machine(generated, tools, scratch)
    sdist = make_sdist(repository)
    wheel = make_wheel(sdist, python, tools, scratch)
    check_contents(repository, wheel, sdist)
    check_description(wheel, sdist, tools, scratch)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda mpi: use_without_compiler(wheel, python, mpi, repository), LAUNCH_OPTIONS))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path, help="the folder of the compilers, auditwheel and the rest")
    parser.add_argument("python", type=Path, help="to build the wheel for")
    parser.add_argument("generated", type=Path, help="a build folder, for its C")
    paths = [path.absolute() for path in vars(parser.parse_args()).values()]
    if missing := [path for path in paths if not path.exists()]:
        parser.error(f"there is no {missing[0]}; `make packages` makes it, and then runs this")
    tools, python, generated = paths
    try:
        with tempfile.TemporaryDirectory(prefix="ompi-py-packages-") as scratch:
            check(tools, python, generated, Path(scratch))
    except CheckError as error:
        print(f"FAILED  {error}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
