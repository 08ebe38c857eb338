from collections.abc import Sequence
from typing import final

from ..pml.assembly import Pml
from .coll import Collectives

@final
class Hierarchy(Collectives):
    def __init__(
        self, pml: Pml, rank: int, nodes: Sequence[Sequence[int]], local: Collectives, leaders: Collectives
    ) -> None: ...
