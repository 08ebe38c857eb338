"""The peers' test suites: where each comes from, its layouts, and the traffic that it must cause."""

import importlib.metadata
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from harness import Layout
from harness.jobs import TIME_LIMIT
from harness.once import make_once

DOWNLOADS = Path(__file__).resolve().parents[1] / "build" / "conformance"

FUTURES_TESTS = "futures_tests.py"  # Not a file of the suite, since only one rank runs it.


def _pip(*arguments: object) -> None:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet", *map(str, arguments)]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL)


def _nodes(layout: Layout) -> int:
    return layout.node_of(layout.ranks - 1) + 1


def _between_nodes(layout: Layout) -> set[str]:
    """For what goes through shared memory without being a message."""
    return {"btl mpi"} if _nodes(layout) > 1 else set()


def _every_transport(layout: Layout) -> set[str]:
    return {"btl self", *["btl shm"] * (_nodes(layout) < layout.ranks), *_between_nodes(layout)}


def between_the_first_two(layout: Layout) -> set[str]:
    return {"btl mpi" if layout.node_of(1) else "btl shm"} if layout.ranks > 1 else {"btl self"}


def collectives(layout: Layout) -> set[str]:
    return {"coll", *_between_nodes(layout)}


def _has_one_rank(layout: Layout) -> bool:
    return layout.ranks == 1


def _is_a_pair_on_one_node(layout: Layout) -> bool:
    return layout.ranks == 2 and _nodes(layout) == 1


def _has_all_peers_alike(layout: Layout) -> bool:
    return _nodes(layout) in (1, layout.ranks)


@dataclass(frozen=True, kw_only=True)
class Suite:
    name: str
    release: str = ""
    """By default, the one that is installed."""
    runner: str
    packages: tuple[str, ...] = ()
    """What its tests need on the path, ahead of what is installed."""
    layouts: tuple[Layout, ...]
    traffic: dict[str, Callable[[Layout], set[str]]]
    """For some files, the parts of our engine that must carry something."""
    needs: dict[str, Callable[[Layout], bool]] = field(default_factory=dict)
    """For some files, the layouts in which they run."""
    has_baseline: bool = True
    """Whether the peer itself is at hand, to show that a test does not pass there either."""
    slow: dict[str, Callable[[Layout], bool]] = field(default_factory=dict)
    """For some files, the layouts in which they are worth their time."""
    checked_files: tuple[str, ...] = ()
    """The only ones that are worth their time in a layout that itself asks for pml csum."""
    wholly_ours: tuple[str, ...] = ()
    """The files that may pass no call on to MPI, on one node or under pml csum."""

    rank_program = Path(__file__).with_name("rank.py")
    time_limit = TIME_LIMIT

    def plan(self) -> dict[str, object]:
        """What the rank program must know of the suite."""
        return {"suite": self.name}

    @property
    def version(self) -> str:
        return self.release or importlib.metadata.version(self.name)

    @property
    def folder(self) -> Path:
        return DOWNLOADS / f"{self.name}-{self.version}"

    @property
    def packages_folder(self) -> Path:
        return DOWNLOADS / "-".join([sys.implementation.cache_tag, *self.packages])

    def fetch(self) -> None:
        DOWNLOADS.mkdir(parents=True, exist_ok=True)
        make_once(self.folder, self._unpack_tests)
        if self.packages:
            make_once(self.packages_folder, self._install_packages)

    def files(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("test_*.py"))

    def suits(self, file: str, layout: Layout, however_slow: bool) -> bool:
        if layout.mca.get("pml") == "csum" and not however_slow:
            return file in self.checked_files
        rules = self.needs if however_slow else self.slow | self.needs
        return file not in rules or rules[file](layout)

    def must_be_ours(self, file: str, layout: Layout) -> bool:
        if layout.is_checked:
            return file in self.wholly_ours
        return file in self.wholly_ours and _nodes(layout) == 1 and not layout.mca.keys() & {"btl", "coll"}

    def place_of(self, path: Path) -> Path | None:
        """Where a file of the source archive goes in `folder`, if anywhere."""
        if path == Path("demo/futures/test_futures.py"):
            return Path(FUTURES_TESTS)
        return Path(path.name) if path.parent == Path("test") else None

    def _install_packages(self, folder: Path) -> None:
        _pip("install", "--upgrade", "--only-binary", ":all:", "--target", folder, *self.packages)

    def _unpack_tests(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            release = f"{self.name}=={self.version}"
            _pip("download", "--no-deps", "--no-binary", self.name, "--dest", scratch, release)
            with tarfile.open(next(Path(scratch).iterdir())) as archive:
                for member in archive:
                    path = Path(*Path(member.name).parts[1:])
                    if member.isfile() and ".." not in path.parts and (place := self.place_of(path)):
                        (folder / place).parent.mkdir(parents=True, exist_ok=True)
                        (folder / place).write_bytes(archive.extractfile(member).read())


# These never look beyond their own process.
_SLOW_AND_LOCAL = ("test_datatype", "test_pack", "test_util_dtlib")
# These test calls that we leave to the MPI library.
_SLOW_AND_NATIVE = ("test_rma", "test_rma_nb", "test_spawn")
_SLOW_COLLECTIVES = tuple(
    f"test_cco_{kind}" for kind in ("vec", "nb_buf", "nb_vec", "ngh_buf", "pr_buf", "pr_vec", "pr_ngh_buf")
)
# The rest are on intercommunicators, whose collectives MPI carries.
_COLLECTIVES = ("test_cco_buf", "test_cco_obj", "test_cco_ngh_obj", *_SLOW_COLLECTIVES)
MPI4PY = Suite(
    name="mpi4py",
    runner="ompi_py",
    packages=("cffi",),
    layouts=(
        *(Layout(ranks) for ranks in (1, 2, 3)),
        Layout(2, ranks_per_node=1),
        Layout(3, ranks_per_node=2),
        Layout(2, pml="csum", btl_fault_rate=0.01, pml_csum_retries=100),
    ),
    traffic={
        **dict.fromkeys(("test_p2p_buf", "test_p2p_obj", "test_util_pkl5"), _every_transport),
        **dict.fromkeys(("test_p2p_buf_matched", "test_p2p_obj_matched"), between_the_first_two),
        **dict.fromkeys(_COLLECTIVES, collectives),
    },
    slow={
        **dict.fromkeys(_SLOW_AND_LOCAL, _has_one_rank),
        **dict.fromkeys((*_SLOW_AND_NATIVE, *_SLOW_COLLECTIVES), _is_a_pair_on_one_node),
        # Native too, but only across nodes does the helper thread poll MPI beside them.
        **dict.fromkeys(("test_io", "test_p2p_buf_part"), lambda layout: layout.ranks == _nodes(layout) == 2),
    },
    checked_files=("test_p2p_buf", "test_p2p_obj", "test_op", *_COLLECTIVES),
    wholly_ours=("test_op", *_COLLECTIVES),
)
SHMEM4PY = Suite(
    name="shmem4py",
    release="1.0.0",
    runner="oshmem_py",
    packages=("cffi", "numpy==1.26.4"),  # Four of its tests rely on what NumPy 2 refuses.
    layouts=(
        *(Layout(ranks) for ranks in (1, 2, 3, 4)),
        Layout(2, ranks_per_node=1),
        Layout(3, ranks_per_node=1),
        Layout(4, ranks_per_node=2),
        Layout(2, pml="csum", ranks_per_node=1),
    ),
    traffic=dict.fromkeys(
        ("test_amo", "test_coll", "test_lock", "test_reduce", "test_rma", "test_signal"), _between_nodes
    ),
    # It calls sync_all() only on the PEs to which ptr() gives an array, which has to be all or none.
    needs={"test_ptr": _has_all_peers_alike},
    has_baseline=False,
    checked_files=("test_amo", "test_coll", "test_reduce", "test_rma", "test_signal"),
)
SUITES = {suite.name: suite for suite in (MPI4PY, SHMEM4PY)}
