from collections.abc import Sequence

from ..pml.assembly import Pml
from .coll import Collectives

class Hierarchy(Collectives):
    def __init__(
        self, pml: Pml, rank: int, nodes: Sequence[Sequence[int]], local: Collectives, leaders: Collectives
    ) -> None: ...
