"""Keeping the launcher's connection from the programs that a rank starts, so that each is a job of one rank.

An MPI library finds its launcher through a few environment variables. A child that inherited them would
claim to be the rank, and hang or crash. They are hidden once MPI has read them. The variables that merely
give the rank's number and place stay. Checked on MPICH 3.4 to 5.0, Open MPI 4.1 and 5.0, Intel MPI and Slurm;
under another launcher, a child behaves as it does under mpi4py.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

from ..system.import_hooks import intercept

CONNECTION = (
    *(b"PMI_FD", b"PMI_PORT"),  # MPICH and Intel MPI, under their own launchers or `srun --mpi=pmi2`
    b"PMIX_NAMESPACE",  # any client of PMIx, such as Open MPI
    *(b"PMI_SPAWNED", b"OMPI_PARENT_PORT"),  # the way to the parents of a spawned rank
)
OPEN_MPI_4_CONNECTION = (
    *(b"OMPI_MCA_ess", b"OMPI_MCA_orte_launch", b"ORTE_SCHIZO_DETECTION"),  # exported by a singleton too
    *(b"OMPI_MCA_orte_hnp_uri", b"OMPI_MCA_orte_local_daemon_uri"),
    *(b"OMPI_MCA_orte_top_session_dir", b"OMPI_MCA_orte_jobfam_session_dir"),  # the job's own folders
    b"SLURM_STEP_ID",  # taken to mean that srun started the process
)

# For each launcher: the variable with its number of ranks, and those by which it is reached. A rank's child
# has only the former. Slurm comes last, since an mpiexec may run inside it.
_LAUNCHERS = (
    ("Open MPI's mpiexec", "OMPI_COMM_WORLD_SIZE", ("PMIX_NAMESPACE",)),
    (
        "a launcher that speaks PMI, such as MPICH's or Intel MPI's mpiexec",
        "PMI_SIZE",
        ("PMI_FD", "PMI_PORT"),
    ),
    ("Slurm's srun --mpi=pmix", "SLURM_STEP_NUM_TASKS", ("PMIX_NAMESPACE",)),
)
_OF_MPIEXEC = ("OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS")

_hidden: dict[bytes, bytes] = {}
_rank_process = 0


class _Variables(dict[bytes, bytes]):
    """The contents of `os.environ`. A hidden variable can be read by name, but is in no listing or copy."""

    def __missing__(self, name: bytes) -> bytes:
        return _hidden[name]

    def __delitem__(self, name: bytes) -> None:
        if _hidden.pop(name, None) is None or name in self:
            super().__delitem__(name)


def _lacks_pmix(mpi: ModuleType) -> bool:
    """Such an MPICH aborts in MPI_Init, or ignores the launcher."""
    about = mpi.Get_library_version().lower()
    return mpi.get_vendor()[0] == "MPICH" and "mpich configure:" in about and "pmix" not in about


def find_foreign_launcher(mpi: ModuleType) -> str:
    """In words, if the library takes each rank for a whole job. Before MPI starts, only if certain."""
    sizes = {
        launcher: int(os.environ[size])
        for launcher, size, connection in _LAUNCHERS
        if os.environ.get(size, "").isdecimal() and any(name in os.environ for name in connection)
    }
    launcher, size = next(iter(sizes.items()), ("", 1))
    is_slurms_shell = "SLURM_PTY_PORT" in os.environ and not any(name in os.environ for name in _OF_MPIEXEC)
    if size == 1 or is_slurms_shell or 1 in (sizes.get(each) for each, _, _ in _LAUNCHERS[:-1]):
        return ""
    if mpi.Is_initialized():
        if mpi.COMM_WORLD.size > 1 or mpi.Comm.Get_parent():
            return ""
    elif _LAUNCHERS[1][0] in sizes or not _lacks_pmix(mpi):
        return ""
    vendor, version = mpi.get_vendor()
    return (
        f"{size} ranks were started by {launcher}, but mpi4py has loaded {vendor} "
        f"{'.'.join(map(str, version))}, which cannot join them into one job; use the mpiexec that came "
        f"with that library, or give mpi4py the launcher's MPI"
    )


def _connection_of(mpi: ModuleType) -> tuple[bytes, ...]:
    vendor, version = mpi.get_vendor()
    if vendor == "Open MPI" and version < (5,):
        return CONNECTION + OPEN_MPI_4_CONNECTION
    if vendor == "Intel MPI" and "PMI_FD" in os.environ:
        # It cannot run alone on Slurm's PMI-2 library, and a nested `srun --mpi=pmi2` does without that.
        return (*CONNECTION, b"I_MPI_PMI_LIBRARY")
    return CONNECTION


def _hide(names: tuple[bytes, ...]) -> None:
    for name in names:
        if name in os.environb:
            _hidden[name] = os.environb.pop(name)
        os.unsetenv(name)  # What the library has exported is not in `os.environ`.
    # CPython 3.10 to 3.14 keep both mappings' contents in `_data`. On another, the variables are simply gone.
    if _hidden and type(getattr(os.environ, "_data", None)) is dict:
        vars(os.environ)["_data"] = vars(os.environb)["_data"] = _Variables(os.environb)


@contextlib.contextmanager
def connection_exported() -> Iterator[None]:
    """For starting MPI again in the rank's own process, which would otherwise leave the job."""
    variables = dict(_hidden) if os.getpid() == _rank_process else {}
    for name, value in variables.items():
        os.putenv(name, value)
    try:
        yield
    finally:
        for name in variables:
            os.unsetenv(name)


def _keep_connection_across_exec() -> None:
    """A program that replaces the rank is no child, but the rank."""
    plain_execv, plain_execve = os.execv, os.execve  # The other `os.exec*` call these two.

    @functools.wraps(plain_execv)
    def execv(path: Any, argv: Any) -> None:
        with connection_exported():
            plain_execv(path, argv)

    @functools.wraps(plain_execve)
    def execve(path: Any, argv: Any, env: Mapping[Any, Any]) -> None:
        variables = {os.fsencode(name): value for name, value in env.items()}
        # Without a rank's number, the environment is no copy of ours, and is meant to leave the job.
        if os.getpid() == _rank_process and variables.keys() & {b"PMI_RANK", b"PMI_ID", b"PMIX_RANK"}:
            env = _hidden | variables
        plain_execve(path, argv, env)

    vars(os).update(execv=execv, execve=execve)
    if plain_execve in os.supports_fd:
        os.supports_fd.add(execve)


def _prepare_fork_server(forkserver: ModuleType, run_body: Callable[[], None] = lambda: None) -> None:
    """Have each worker of multiprocessing's fork server start MPI for itself, without the connection."""
    run_body()
    # The server's attributes are private, and were checked on CPython 3.10, 3.11 and 3.14.
    server = getattr(forkserver, "_forkserver", None)
    if server is not None and hasattr(server, "_preload_modules"):
        # MPI that the main module started in the server would be of no use to the forked workers.
        forkserver.set_forkserver_preload([name for name in server._preload_modules if name != "__main__"])
        # A server that runs already has the variables. It keeps its workers, and new ones get a new server.
        server._forkserver_pid = None


@functools.cache
def hide_connection(mpi: ModuleType) -> None:
    """Call this when MPI has started, and before any thread of ours: `unsetenv` is not thread-safe."""
    global _rank_process
    _rank_process = os.getpid()
    _hide(_connection_of(mpi))
    if _hidden:
        _keep_connection_across_exec()
    if "multiprocessing.forkserver" in sys.modules:
        _prepare_fork_server(sys.modules["multiprocessing.forkserver"])
    else:
        intercept("multiprocessing.forkserver", _prepare_fork_server)
