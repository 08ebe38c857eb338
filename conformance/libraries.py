"""Real libraries' test suites: which of their files use MPI, how they are run, and what they must send."""

from dataclasses import dataclass, field
from pathlib import Path

from harness import Layout
from suites import Suite, between_the_first_two, collectives


@dataclass(frozen=True, kw_only=True)
class Library(Suite):
    """Its files are named by their paths under `tests/`, such as `api/test_bcast`."""

    runner: str = "ompi_py"
    layouts: tuple[Layout, ...] = (Layout(2), Layout(3, ranks_per_node=2))
    patterns: tuple[str, ...] = ("**/test_*",)
    pytest_options: tuple[str, ...] | None = ()
    """None if the files are scripts."""
    variables: dict[str, str] = field(default_factory=dict)

    rank_program = Path(__file__).with_name("library_rank.py")
    time_limit = 5 * Suite.time_limit  # One test may compile for a minute.

    def plan(self) -> dict[str, object]:
        return {
            "folder": str(self.folder),
            "pytest_options": self.pytest_options,
            "variables": self.variables,
        }

    def files(self) -> list[str]:
        tests = self.folder / "tests"
        paths = {path for pattern in self.patterns for path in tests.glob(f"{pattern}.py")}
        return sorted(str(path.relative_to(tests).with_suffix("")) for path in paths)

    def place_of(self, path: Path) -> Path | None:
        return path if path.parts[0] == "tests" else None


_ALL = (
    Library(
        name="numba-mpi",
        traffic={
            **{
                f"api/test_{kind}": between_the_first_two for kind in ("send_recv", "sendrecv", "isend_irecv")
            },
            **{
                f"api/test_{kind}": collectives for kind in ("allreduce", "bcast", "reduce", "scatter_gather")
            },
        },
    ),
    Library(
        name="pylops-mpi",
        pytest_options=("-p", "pytest_mpi", "--with-mpi"),
        traffic={
            **{f"test_{kind}": between_the_first_two for kind in ("derivative", "halo")},
            **{f"test_{kind}": collectives for kind in ("distributedarray", "ffts", "solver")},
        },
    ),
    Library(
        name="py-pde",
        layouts=(Layout(2), Layout(2, ranks_per_node=1)),  # Many of its tests fail on three ranks.
        patterns=(
            *("**/test_*mpi*", "test_integration", "grids/test_grid_mesh", "fields/test_scalar_fields"),
            *("solvers/test_explicit_solvers", "storage/test_generic_storages"),
        ),
        pytest_options=("-p", "pytest_cov.plugin", "-m", "multiprocessing"),
        variables={"NUMBA_DISABLE_JIT": "1"},  # To save time. numba-mpi's own tests are compiled.
        traffic=dict.fromkeys(
            ("grids/test_grid_mesh", "pdes/test_pdes_mpi", "solvers/test_explicit_mpi_solvers"),
            between_the_first_two,
        ),
    ),
    Library(
        name="schwimmbad",
        patterns=("test_mpi", "test_mpi_with_dill"),
        pytest_options=None,
        traffic=dict.fromkeys(("test_mpi", "test_mpi_with_dill"), between_the_first_two),
    ),
    Library(
        name="mpi4py-fft",
        patterns=("test_darray", "test_mpifft", "test_pencil"),
        traffic=dict.fromkeys(("test_darray", "test_mpifft", "test_pencil"), collectives),
    ),
)
LIBRARIES = {library.name: library for library in _ALL}
