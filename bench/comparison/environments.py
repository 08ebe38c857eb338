"""A virtual environment to benchmark in: what it can run, and how its launcher starts a job."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .processes import BUILD_LIMIT_SECONDS, JobError, execute

NEEDS = {
    "ours": ("ompi_py", "oshmem_py", "mpi4py", "numpy"),
    "mpi4py": ("mpi4py", "numpy"),
    "bare": ("mpi4py", "numpy"),
    "shmem4py": ("shmem4py", "numpy"),
    "c": (),
}
NEED_CYTHON = {("bare", "oshm_put"), ("ours", "latency_cython")}
NEED_NUMBA = {"latency_numba", "oshm_put_compiled", "oshm_scatter_compiled", "oshm_stencil", "stencil"}
SHMEM4PY_PACKAGES = ("shmem4py==1.0.0", "numpy==1.26.4")  # It breaks under NumPy 2.

_FIND_MODULES = """
import importlib.util, json, sys
print(json.dumps([name for name in sys.argv[1:] if importlib.util.find_spec(name)]))
"""
_NAME_MPI = """
import json, mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
vendor, version = MPI.get_vendor()
print(json.dumps([vendor, ".".join(map(str, version))]))
"""


class UnusableError(Exception):
    """The environment cannot run any job."""


@dataclass(frozen=True)
class Environment:
    """A Python, its launcher, and the library behind them."""

    path: Path
    launcher: Path
    vendor: str  # "MPICH", "Open MPI", or "OSHMEM" for Open MPI's OpenSHMEM
    name: str
    modules: frozenset[str]

    def lacks(self, impl: str, benchmark: str) -> list[str]:
        """Return the modules that `impl` needs for the benchmark, and that are not installed."""
        extras = ["numba"] if benchmark in NEED_NUMBA and impl != "c" else []
        extras += ["Cython"] if (impl, benchmark) in NEED_CYTHON else []
        return [module for module in (*NEEDS[impl], *extras) if module not in self.modules]

    def launch(self, ranks: int, tcp: bool, per_node: int = 1) -> tuple[list[str], dict[str, str]]:
        """Return the command up to and including `python`, and the variables to add.

        Nothing here depends on the implementation, so ours and the peer are placed and connected alike.
        Open MPI cannot be told of pretend nodes, so with `tcp` it uses that inside a node too.
        """
        fits = ranks <= usable_cores()
        flags = f"-n {ranks} --bind-to {'core' if fits else 'none'}"
        # Only ours reads this one.
        variables = {"OMPI_PY_MCA_ranks_per_node": str(per_node)} if tcp else {}
        if self.vendor == "MPICH":
            flags += " -iface lo"
            if tcp:
                variables |= {
                    "MPIR_CVAR_NUM_CLIQUES": str(ranks // per_node),
                    "MPIR_CVAR_CLIQUES_BY_BLOCK": "1",
                    "MPIR_CVAR_CH4_NETMOD": "ofi",
                }
            variables |= {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
        else:
            flags += "" if fits else " --oversubscribe"
            if os.geteuid() == 0:
                variables |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
            if self.vendor == "OSHMEM":
                flags += " --mca btl self,vader --mca oob_tcp_if_include lo"
                variables["OMPI_MCA_memory"] = "^patcher"  # or it crashes at exit
            elif tcp:
                flags += " --mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo --mca osc ^ucx"
            else:
                flags += " --mca btl self,sm"
        variables["UCX_TLS"] = "self,sm"  # keeps UCX off the network interfaces
        return [str(self.launcher), *flags.split(), str(self.path / "bin/python")], variables


def mpi_environment(path: Path) -> Environment:
    """Inspect an environment that holds mpi4py and an MPI."""
    path = path.absolute()
    modules, launcher = _modules(path), path / "bin/mpiexec"
    if not launcher.exists():
        raise UnusableError(f"{launcher} does not exist")
    vendor, version = _ask(path, _NAME_MPI)
    if vendor not in ("MPICH", "Open MPI"):
        raise UnusableError(f"{path} uses {vendor}; only the launchers of MPICH and Open MPI are known")
    return Environment(path, launcher, vendor, f"{vendor} {version}", modules)


def mpi_environments(paths: Sequence[Path]) -> tuple[list[Environment], list[str]]:
    """Return the usable environments, of which there must be one, and what is missing."""
    environments, missing = [], []
    for path in paths:
        try:
            environments.append(mpi_environment(path))
        except UnusableError as error:
            missing.append(f"an MPI: {error}")
    vendors = {environment.vendor for environment in environments}
    if not environments:
        raise UnusableError("; ".join(["no usable --env was given", *missing]))
    if len(vendors) < len(environments):
        raise UnusableError("two --env hold the same MPI; give one for each")
    for vendor in sorted({"MPICH", "Open MPI"} - vendors):
        missing.append(f"mpi4py on {vendor}: no --env holds it, and it may be the faster peer")
    return environments, missing


def best_when_crowded(environments: Sequence[Environment]) -> Environment:
    """Prefer Open MPI, which leaves the core when the ranks outnumber the cores. MPICH spins."""
    return min(environments, key=lambda environment: environment.vendor != "Open MPI")


def install_shmem4py(path: Path) -> None:
    """Make an environment for shmem4py, unless it is there."""
    if (path / "bin/python").exists() and "shmem4py" in _modules(path.absolute()):
        return
    if not shutil.which("oshcc"):
        raise UnusableError("it is built with oshcc, which is not on the PATH; Debian's is in libopenmpi-dev")
    if sys.version_info >= (3, 13):
        raise UnusableError("it needs NumPy 1.26, and so Python 3.12 at most; try PYTHON=python3.12")
    print(f"Building shmem4py in {path}, which takes about a minute", file=sys.stderr)
    try:
        execute([sys.executable, "-m", "venv", path], {})
        execute([path / "bin/python", "-m", "pip", "install", *SHMEM4PY_PACKAGES], {}, BUILD_LIMIT_SECONDS)
    except JobError as error:
        raise UnusableError(f"it did not install: {error}") from None


def shmem4py_environment(path: Path) -> Environment:
    """Inspect an environment whose shmem4py was built on Open MPI's OpenSHMEM."""
    path = path.absolute()
    modules = _modules(path)
    launcher = shutil.which("oshrun", path=path / "bin") or shutil.which("oshrun")
    if launcher is None:
        raise UnusableError("oshrun is not on the PATH")
    return Environment(path, Path(launcher), "OSHMEM", "OSHMEM", modules)


def c_environment() -> Environment:
    """Find Open MPI's OpenSHMEM, for the baselines in C."""
    compiler, launcher = shutil.which("oshcc"), shutil.which("oshrun")
    if compiler is None or launcher is None:
        raise UnusableError("oshcc and oshrun are not both on the PATH; Debian's come with libopenmpi-dev")
    return Environment(Path(compiler).parents[1], Path(launcher), "OSHMEM", "OSHMEM", frozenset())


def usable_cores() -> int:
    """Count the cores that this process may use; hardware threads of one core count once."""
    cores = set()
    for cpu in os.sched_getaffinity(0):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.add(siblings.read_text() if siblings.exists() else str(cpu))
    return len(cores)


def _modules(path: Path) -> frozenset[str]:
    return frozenset(
        _ask(
            path, _FIND_MODULES, "numba", "Cython", *{module for needs in NEEDS.values() for module in needs}
        )
    )


def _ask(path: Path, script: str, *arguments: str) -> list[str]:
    python = path / "bin/python"
    if not python.exists():
        raise UnusableError(f"{python} does not exist")
    # Not from the checkout, whose source folders would pass for installed packages.
    command = [str(python), "-c", script, *arguments]
    done = subprocess.run(command, cwd=path, capture_output=True, text=True, timeout=60, check=False)
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2]
        raise UnusableError(f"{python} failed: {reason}")
    answer: list[str] = json.loads(done.stdout)
    return answer
