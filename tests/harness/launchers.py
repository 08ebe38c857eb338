"""What to tell each MPI's mpiexec so that a job starts anywhere and its traffic stays on this machine."""

import functools
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Launcher:
    command: list
    env: dict = field(default_factory=dict)


@functools.cache
def mpiexec():
    found = shutil.which("mpiexec", path=os.path.dirname(sys.executable)) or shutil.which("mpiexec")
    if found is None:
        raise RuntimeError(f"no mpiexec beside {sys.executable} or on PATH; install the mpich extra")
    return found


@functools.cache
def _version():
    return subprocess.run([mpiexec(), "--version"], capture_output=True, text=True, timeout=60).stdout


def is_intel_mpi():
    return "Intel(R) MPI" in _version()


def is_open_mpi():
    return "HYDRA" not in _version() and not is_intel_mpi()


def open_mpi(*options, btl, interface):
    env = {
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_osc": "^ucx",
        "OMPI_MCA_btl": btl,
        "OMPI_MCA_mpi_yield_when_idle": "1",  # it cannot know that other jobs share the cores
        "OMPI_MCA_btl_tcp_if_include": interface,
    }
    if "OpenRTE" in _version():  # Open MPI 4, whose mpiexec would look for ssh.
        env |= {
            "OMPI_MCA_btl": btl.replace("sm", "vader"),
            "OMPI_MCA_oob_tcp_if_include": interface,
            "OMPI_MCA_plm": "isolated",
        }
    if os.geteuid() == 0:
        env |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    return Launcher([mpiexec(), "--oversubscribe", "--bind-to", "none", *options], env)


def mpich_tcp_env(interface):
    # MPICH's default network module, UCX, refuses TCP on loopback.
    return {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": interface}


def shared_memory():
    """The MPI library sees one node and uses no network."""
    if is_open_mpi():
        return open_mpi(btl="self,sm", interface="lo")
    if is_intel_mpi():
        env = {"I_MPI_FABRICS": "shm", "I_MPI_PIN": "off", "I_MPI_ROOT": sys.prefix}  # The last is for mpicc.
        return Launcher([mpiexec(), "-iface", "lo"], env)
    if "ASAN_OPTIONS" in os.environ:  # With UCX, MPICH's start-up reads past the end of a block.
        return Launcher([mpiexec(), "-iface", "lo"], mpich_tcp_env("lo"))
    return Launcher([mpiexec(), "-iface", "lo"], {"UCX_TLS": "self,sm", "FI_PROVIDER": "shm"})


def loopback_tcp():
    """The MPI library uses TCP. MPICH reports two nodes; Open MPI still reports one."""
    if is_open_mpi():
        return open_mpi(btl="self,tcp", interface="lo")
    return Launcher([mpiexec(), "-iface", "lo"], {"MPIR_CVAR_NUM_CLIQUES": "2", **mpich_tcp_env("lo")})


def able_to_spawn():
    """Like `shared_memory`, but Open MPI reaches another job's processes only by TCP."""
    return open_mpi(btl="self,sm,tcp", interface="lo") if is_open_mpi() else shared_memory()


def napping(ranks):
    """Variables with which MPICH leaves the core while it waits, if the ranks outnumber the cores."""
    return {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1"} if ranks > len(os.sched_getaffinity(0)) else {}


def plain_python():
    """No mpiexec at all: drops the `-n 1` and runs the one rank."""
    return Launcher(["sh", "-c", 'shift 2; exec "$@"', "sh"], shared_memory().env)
