"""The real programs, as data: what each runs, what it needs, and its target."""

from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / "apps_programs"
# The target of every program beside a busy process or over TCP, and of those that have no other.
NO_LOSS = 0.95


@dataclass(frozen=True)
class Libraries:
    """Packages that are installed together, or not at all."""

    packages: tuple[str, ...]
    from_conda: bool = False
    needs_fftw: bool = False


@dataclass(frozen=True)
class Program:
    """One row of the report."""

    name: str
    title: str
    script: Path
    target: float
    libraries: Libraries | None = None
    arguments: tuple[str, ...] = ()
    compiles: bool = False  # for many seconds in each job, so by default one pair takes all the turns
    unseen: str = ""  # the compiled library that makes its calls, which the profile cannot see


SCHWIMMBAD = Libraries(("schwimmbad", "dill"))
EMCEE = Libraries(("emcee", "schwimmbad", "dill"))
PDE = Libraries(("py-pde", "numba-mpi"))
FFT = Libraries(("mpi4py-fft",), needs_fftw=True)
PYLOPS = Libraries(("pylops-mpi",))
PETSC = Libraries(("petsc4py", "h5py=*=mpi_*"), from_conda=True)

PROGRAMS = (
    Program("schwimmbad", "schwimmbad, 4 MiB arrays", FOLDER / "pool_arrays.py", 4, SCHWIMMBAD),
    Program("futures", "mpi4py.futures, short tasks", FOLDER / "futures_tasks.py", 10),
    Program("pde", "py-pde, 32^2", FOLDER / "pde_diffusion.py", 1.2, PDE, compiles=True),
    Program("fft32", "mpi4py-fft, 32^3", FOLDER / "fft_poisson.py", 1.15, FFT, ("32", "60")),
    Program("fft128", "mpi4py-fft, 128^3", FOLDER / "fft_poisson.py", 1.15, FFT, ("128", "1")),
    Program("emcee", "emcee on schwimmbad", FOLDER / "emcee_fit.py", 1.15, EMCEE),
    Program("pylops", "pylops-mpi, CGLS", FOLDER / "pylops_cgls.py", 1.15, PYLOPS),
    Program("petsc", "petsc4py with h5py", FOLDER / "petsc_h5py.py", 0.97, PETSC, unseen="PETSc"),
    Program("halo", "NumPy halo exchange", FOLDER / "halo_solver.py", NO_LOSS),
    Program("training", "NumPy training loop", FOLDER / "training_loop.py", NO_LOSS),
)
