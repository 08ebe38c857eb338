from collections.abc import Container, Sequence

from mpi4py.MPI import Intracomm

from ..channel.segment import Segment
from ..mca.settings import Settings

SEGMENT_LAYOUT: int
MOST_RANKS_PER_NODE: int

def segment_size(ranks: int, cells_per_rank: int) -> int: ...

class Pml:
    def __new__(
        cls,
        settings: Settings,
        wire: Intracomm,
        tag_limit: int,
        segment: Segment,
        members: Sequence[int],
        cells: int,
        transports: Container[str],
        ranks_per_cpu: float,
        hosts: list[str] | None,
    ) -> Pml: ...
    @property
    def hosts(self) -> list[str] | None: ...
    @property
    def damage(self) -> dict[str, int]: ...
    def poll(self) -> None: ...
    def preconnect(self) -> int: ...
    def traffic(self) -> dict[int, tuple[str, dict[str, int]]]: ...
    def counters(self) -> dict[str, int]: ...
