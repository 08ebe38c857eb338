"""A virtual environment to benchmark in: what it can run, and how its launcher starts a job."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

NEEDS = {
    "ours": ("ompi_py", "oshmem_py", "mpi4py", "numpy"),
    "mpi4py": ("mpi4py", "numpy"),
    "bare": ("mpi4py", "numpy", "Cython"),
    "shmem4py": ("shmem4py", "numpy"),
    "c": (),
}
NEED_NUMBA = {"oshm_put_compiled", "oshm_stencil", "stencil"}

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
        return [module for module in (*NEEDS[impl], *extras) if module not in self.modules]

    def launch(self, ranks: int, tcp: bool) -> tuple[list[str], dict[str, str]]:
        """Return the command up to and including `python`, and the variables to add.

        Nothing here depends on the implementation, so ours and the peer are placed and connected alike.
        """
        fits = ranks <= usable_cores()
        flags = f"-n {ranks} --bind-to {'core' if fits else 'none'}"
        # Only ours reads this one.
        variables = {"OMPI_PY_MCA_ranks_per_node": "1"} if tcp else {}
        if self.vendor == "MPICH":
            if tcp:
                variables |= {"MPIR_CVAR_NUM_CLIQUES": str(ranks), "MPIR_CVAR_CH4_NETMOD": "ofi"}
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
        raise UnusableError("oshcc and oshrun are not both on the PATH")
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
        _ask(path, _FIND_MODULES, "numba", *{module for needs in NEEDS.values() for module in needs})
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
